"""What makes pretraining fast on a GPU must not change what it learns."""

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_map_only

import orsa_gym
from orsa_gym.models.guidance import greedy_slots
from orsa_gym.models.orsa.algorithm import Orsa
from orsa_gym.models.orsa.small.model import SmallOrsa
from orsa_gym.models.presets import PRESETS, new_model
from orsa_gym.training.batches import Sampler
from orsa_gym.training.optimizer import orthogonalize, orthogonalize_together
from orsa_gym.training.replay import Replays
from tests.fake_device import HostWatch

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
TEACHER = "orsa-t-geo-room-v1"


def weights_of(model):
    return torch.cat([weight.detach().cpu().flatten() for weight in model.parameters()])


def test_stacked_matrices_are_orthogonalised_as_each_is_alone():
    rng = torch.Generator().manual_seed(0)
    matrices = [torch.randn(shape, generator=rng) for shape in [(16, 48), (200, 130), (64, 17), (32, 32), (140, 150)]]
    torch.testing.assert_close(
        orthogonalize_together(matrices), [orthogonalize(matrix) for matrix in matrices], atol=1e-4, rtol=0
    )


def test_the_strongest_pair_is_matched_first():
    affinities = torch.tensor([[[0.5, 0.4], [0.9, 0.8], [0.1, 0.0]], [[0.0, 0.0], [0.0, 0.0], [0.0, 0.2]]])
    assert greedy_slots(affinities).tolist() == [[1, 0, -1], [0, -1, 1]]
    assert greedy_slots(affinities[:, :0]).shape == (2, 0)


def test_workers_give_the_same_run_also_when_it_is_resumed(views, walks, tmp_path):
    settings = {"preset": "orsa-t-small", "teacher": TEACHER, "teacher_cache": tmp_path / "labels", "batch_size": 2}
    settings |= {"device": "cpu", "progress": False, "walk_share": 0.5, "walk_frames": 8, "accumulate": 2}
    for name, workers in (("alone", 0), ("helped", 2)):
        orsa_gym.pretrain([views, walks], tmp_path / name, steps=3, workers=workers, **settings)
        orsa_gym.pretrain([views, walks], tmp_path / name, steps=5, workers=workers, resume=True, **settings)
    alone, helped = (weights_of(orsa_gym.load_model(tmp_path / name, "cpu")) for name in ("alone", "helped"))
    assert torch.equal(alone, helped)


def test_workers_cannot_follow_a_dataset(views, tmp_path):
    with pytest.raises(orsa_gym.OrsaError, match="follow"):
        orsa_gym.pretrain(views, tmp_path / "run", workers=1, follow=True)


@pytest.mark.parametrize(("preset", "labels"), [("orsa-t", False), ("orsa-small", False), ("orsa-t-small", True)])
def test_a_replayable_loss_exchanges_nothing_with_the_host(views, preset, labels):
    """Tensors on the meta device have no values, so reading one fails."""
    model = new_model(preset, camera=views.camera, **{"read_out": True} if labels else {})
    sampler = Sampler([views], PRESETS[preset].recipe, 0, labels=labels)
    assert model._is_replayable(sampler.label_names)
    clips = model._inputs.clips(sampler.batch(0), None, None)._replace(progress=torch.tensor(0.5))
    model, clips = model.to("meta"), tree_map_only(torch.Tensor, lambda x: x.to("meta"), clips)
    for watch in (HostWatch(), HostWatch()):  # the first pass may send constants
        with watch:
            model.training_loss(model.initial_state(len(clips.images), 7), clips)[0].backward()
    assert watch.operations == set()


@needs_cuda
@pytest.mark.parametrize(("preset", "teacher"), [("orsa-t-small", TEACHER), ("orsa", None)])
def test_replayed_steps_learn_what_plain_ones_do(views, walks, tmp_path, monkeypatch, preset, teacher):
    settings = {"preset": preset, "teacher": teacher, "device": "cuda", "precision": "float32", "progress": False}
    settings |= {"batch_size": 4, "accumulate": 2, "observed": (2, 3), "walk_share": 0.5, "optimizer": "adam"}
    replays, replay = [], Replays.backpropagate
    monkeypatch.setattr(Replays, "backpropagate", lambda *arguments: replays.append(1) or replay(*arguments))

    def trained(name, steps=6, **more):
        return weights_of(orsa_gym.pretrain([views, walks], tmp_path / name, steps=steps, **settings | more))

    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        replayed = trained("replayed", workers=2)
        for kind in (Orsa, SmallOrsa):
            monkeypatch.setattr(kind, "_is_replayable", lambda *_: False)
        plain, start = trained("plain"), trained("start", steps=1, learning_rate=1e-12)
    assert len(replays) == 12
    assert (replayed - plain).norm() < 0.02 * (plain - start).norm()


@needs_cuda
@pytest.mark.parametrize("preset", ["orsa-t-geo", "orsa-t", "orsa-t-small", "mulmon", "lorm", "lorm-small"])
def test_a_run_on_cuda_resumes_on_the_cpu(views, walks, tmp_path, preset):
    settings = {"preset": preset, "batch_size": 1, "accumulate": 1, "image_size": 64, "progress": False}
    model = orsa_gym.pretrain([views, walks], tmp_path / "run", steps=6, device="cuda", **settings)
    assert np.isfinite(orsa_gym.evaluate(model, walks, progress=False).mse_observed)
    resumed = orsa_gym.pretrain([views, walks], tmp_path / "run", steps=7, device="cpu", resume=True, **settings)
    assert resumed.made_with["spent"]["steps"] == 7
    assert 0 < (weights_of(resumed) - weights_of(model)).abs().max() < 0.05
