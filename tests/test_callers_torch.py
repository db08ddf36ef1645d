"""Models and `pretrain` work whatever the caller has done to torch, and leave that as it was."""

from contextlib import contextmanager

import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState

import orsa_gym
from orsa_gym.models.loading import model_hash
from orsa_gym.training import loop
from tests.own_models import Beacons
from tests.support import stacked


@contextmanager
def float64_by_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@contextmanager
def own_accelerator():
    try:
        yield Accelerator(cpu=True, mixed_precision="bf16")
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)


ARITHMETIC = {"autocast": lambda: torch.autocast("cpu", torch.bfloat16), "float64": float64_by_default}
MODES = ARITHMETIC | {"no_grad": torch.no_grad, "inference": torch.inference_mode, "accelerator": own_accelerator}


def torch_state():
    modes = torch.get_default_dtype(), torch.is_autocast_enabled("cpu"), torch.is_grad_enabled()
    return *modes, torch.get_num_threads(), torch.get_rng_state().tolist(), dict(AcceleratorState._shared_state)


def pretrain(data, out, **options):
    options = {"steps": 2, "image_size": 16, "batch_size": 2, "device": "cpu", "progress": False} | options
    return orsa_gym.pretrain(data, out, **options)


@pytest.mark.parametrize("mode", ARITHMETIC)
@pytest.mark.parametrize("name", ["orsa-t-geo-room-v1", "lorm-small-room-v1"])
def test_a_models_results_ignore_the_callers_arithmetic(views, name, mode):
    images, poses = (stacked(views, array, 1)[:, :2] for array in ("images", "poses"))

    def results():
        model, view = orsa_gym.load_model(name, "cpu"), (images[:, 0], poses[:, 0])
        memory = model.observe(*view)
        rendered = model.decode(memory.slots, poses[:, 1]) if model.can_render else ()
        torch.manual_seed(0)
        loss = model.loss({"images": images, "poses": poses})
        return [*memory, model.presence(memory.slots), model.segment(*view, memory), *rendered, loss]

    with ARITHMETIC[mode]():
        found = results()
    torch.testing.assert_close(found, results(), atol=0, rtol=0)


@pytest.fixture(scope="module")
def plain_hash(views, tmp_path_factory):
    return model_hash(pretrain(views, tmp_path_factory.mktemp("plain")))


@pytest.mark.parametrize("mode", MODES)
def test_pretrain_learns_the_same_in_any_mode_and_leaves_torch_as_it_was(views, plain_hash, tmp_path, mode):
    with MODES[mode]():
        before = torch_state()
        model = pretrain(views, tmp_path)
        assert torch_state() == before
    assert model_hash(model) == plain_hash


def test_the_callers_accelerator_can_be_made_after_pretrain(views, tmp_path):
    pretrain(views, tmp_path, preset=Beacons)
    with own_accelerator() as accelerator:
        assert accelerator.mixed_precision == "bf16"


def test_each_call_of_pretrain_takes_its_own_device(views, tmp_path, monkeypatch):
    """The meta device stands in for a GPU. It holds no numbers, so no step is taken."""
    pretrain(views, tmp_path / "first", preset=Beacons)
    monkeypatch.setattr(loop, "resolve_device", torch.device)
    monkeypatch.setattr(loop, "seeded", lambda *_: torch.random.fork_rng([]))
    monkeypatch.setattr(loop, "_train", lambda *_: None)
    for device in ("meta", "cpu"):
        assert pretrain(views, tmp_path / device, preset=Beacons, device=device).paint.weight.device.type == device


def test_a_cpu_run_never_starts_a_gpu_whose_driver_is_too_old(views, plain_hash, tmp_path, monkeypatch):
    def start(*_):
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "_lazy_init", start)
    monkeypatch.setattr(torch.cuda, "get_rng_state", start)
    assert model_hash(pretrain(views, tmp_path)) == plain_hash == model_hash(orsa_gym.load_model(tmp_path, "cpu"))
