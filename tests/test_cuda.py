"""The CUDA path, and as much of it as can be checked without a GPU."""

import copy
import warnings

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import orsa_gym
from orsa_gym.models import devices
from tests.support import PARTIAL, observe_all, stacked

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
SHIPPED = ("orsa-t-geo-room-v1", "orsa-t-small-room-v1", "orsa-t-any-v1")


@pytest.fixture
def scenes(views):
    return stacked(views, "images", 8)[:, :3], stacked(views, "poses", 8)[:, :3]


def test_observe_never_waits_for_a_value_from_the_device(model, scenes):
    """Tensors on the meta device have no values, so reading one, or letting one decide a shape, fails."""
    images, poses = (array[:, 0] for array in scenes)
    shapes_only = copy.deepcopy(model).to("meta")
    memory = shapes_only.observe(images, poses, shapes_only.observe(images, poses), np.arange(8) < 3)
    assert {part.device.type for part in (*memory, shapes_only.presence(memory.slots))} == {"meta"}


def test_looking_at_every_slot_as_a_gpu_does_gives_the_same_slots(model, scenes, monkeypatch):
    expected = observe_all(model, *scenes)
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: True)
    torch.testing.assert_close(observe_all(model, *scenes).slots, expected.slots, atol=1e-4, rtol=0)


class Float64Watch(TorchDispatchMode):
    """Notes each operation that leaves float64 on another device than the CPU."""

    def __init__(self):
        super().__init__()
        self.operations = set()

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        result = operation(*arguments, **keywords or {})
        tensors = (leaf for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor))
        if any(tensor.dtype == torch.float64 and not tensor.is_cpu for tensor in tensors):
            self.operations.add(str(operation))
        return result


@pytest.mark.parametrize("has_float64", [True, False])
def test_a_device_without_float64_is_given_none(model, scenes, monkeypatch, has_float64):
    """The meta device stands in for Apple's. What is copied from it to the CPU is zeros."""
    assert not devices.has_float64(torch.device("mps"))
    monkeypatch.setattr(devices, "has_float64", lambda device: has_float64 or device.type == "cpu")
    monkeypatch.setattr(torch.Tensor, "cpu", lambda x: torch.zeros_like(x, device="cpu") if x.is_meta else x)
    images, poses, elsewhere = scenes[0][:, 0], scenes[1][:, 0].astype(np.float64), copy.deepcopy(model).to("meta")
    with Float64Watch() as watch:
        memory = elsewhere.observe(images, poses, elsewhere.observe(images, poses), np.zeros(8))
    assert memory.slots.is_meta
    assert bool(watch.operations) == has_float64


@needs_cuda
@pytest.mark.parametrize("name", SHIPPED)
def test_cuda_agrees_with_the_cpu(name, scenes):
    on_gpu, model = orsa_gym.load_model(name), orsa_gym.load_model(name, "cpu")
    assert on_gpu.device.type == "cuda"
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        difference = observe_all(on_gpu, *scenes).slots.cpu() - observe_all(model, *scenes).slots
    assert difference.abs().flatten(1).amax(1).median() < 1e-3


@needs_cuda
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("name", SHIPPED)
def test_a_step_on_cuda_synchronises_once(name, mode):
    envs = orsa_gym.VectorSlotObservation(gym.make_vec(PARTIAL, 4, autoreset_mode=mode, max_episode_steps=3), name)
    envs.reset(seed=0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            for _ in range(8):
                envs.step([1, 1, 2, 2])
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert sum("called a synchronizing" in str(warning.message) for warning in caught) == 8


@needs_cuda
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_model_pretrained_on_cuda_beats_the_mean_image_on_the_cpu(views, tmp_path, precision):
    orsa_gym.pretrain(views, tmp_path / "model", steps=200, device="cuda", precision=precision, progress=False)
    images = np.concatenate([episode.images for episode in views]) / 255
    figures = orsa_gym.evaluate(tmp_path / "model", views, device="cpu", progress=False)
    assert figures.mse_observed < 0.6 * images.var(0).mean()


@needs_cuda
def test_the_general_model_is_fine_tuned_on_cuda(walks, tmp_path):
    settings = {"init": "orsa-t-any-v1", "steps": 4, "progress": False, "device": "cuda"}
    before = orsa_gym.load_model("orsa-t-any-v1", "cuda").state_dict()
    for labels in (True, False):
        after = orsa_gym.pretrain(walks, tmp_path / str(labels), labels=labels, **settings).state_dict()
        assert 0 < max((after[name] - before[name]).abs().max() for name in before) < 0.05


@needs_cuda
@pytest.mark.parametrize("observation", ["slots", "pixels"])
def test_an_agent_trained_on_cuda_plays_on_the_cpu(tmp_path, observation):
    orsa_gym.train(PARTIAL, tmp_path / "agent", steps=512, observation=observation, device="cuda", progress=False)
    assert orsa_gym.play(tmp_path / "agent", episodes=2, device="cpu", progress=False).episodes == 2


def weights_of(model):
    return torch.cat([weight.detach().cpu().flatten() for weight in model.parameters()])


@needs_cuda
@pytest.mark.parametrize("preset", ["orsa-t-geo", "orsa-t", "orsa-t-small", "mulmon", "lorm", "lorm-small"])
def test_a_run_on_cuda_resumes_on_the_cpu(views, walks, tmp_path, preset):
    settings = {"preset": preset, "batch_size": 1, "accumulate": 1, "image_size": 64, "progress": False}
    model = orsa_gym.pretrain([views, walks], tmp_path / "run", steps=6, device="cuda", **settings)
    assert np.isfinite(orsa_gym.evaluate(model, walks, progress=False).mse_observed)
    resumed = orsa_gym.pretrain([views, walks], tmp_path / "run", steps=7, device="cpu", resume=True, **settings)
    assert resumed.made_with["spent"]["steps"] == 7
    assert 0 < (weights_of(resumed) - weights_of(model)).abs().max() < 0.05
