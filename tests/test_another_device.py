"""Every preset on a stand-in for a GPU, against the same weights on the CPU."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch

import orsa_gym
from orsa_gym.models.presets import PRESETS, new_model
from tests.fake_device import DEVICE, fake_device
from tests.support import PARTIAL, stacked

OURS = [name for name, preset in PRESETS.items() if preset.network.__module__.startswith("orsa_gym.")]


@pytest.fixture(params=OURS)
def untrained(request):
    torch.manual_seed(0)
    narrow = {"width": 16} if hasattr(PRESETS[request.param].network.config_class, "width") else {}
    return new_model(request.param, camera=orsa_gym.Camera(60, floor=-1), image_size=(32, 32), **narrow).eval()


def test_the_stand_in_refuses_what_cuda_refuses():
    with fake_device():
        there = torch.ones(3).to(DEVICE)
        assert (there * torch.tensor(2.0))[torch.tensor([0, 1])].cpu().tolist() == [2, 2]
        for mistake in (lambda: there + torch.ones(3), lambda: torch.ones(3)[there.long()], there.numpy):
            with pytest.raises((RuntimeError, TypeError)):
                mistake()


def test_a_wrapper_gives_the_slots_that_it_gives_on_the_cpu(untrained):
    """The episodes end, so that final frames are observed and memories forgotten."""

    def slots(model):
        torch.manual_seed(0)
        rooms = gym.make_vec(PARTIAL, 2, autoreset_mode="SameStep", max_episode_steps=2)
        envs = orsa_gym.VectorSlotObservation(rooms, model, masks=True)
        return np.array([envs.reset(seed=0)[0]["slots"], *(envs.step([1, 2])[0]["slots"] for _ in range(2))])

    expected, moved = slots(untrained), copy.deepcopy(untrained)
    with fake_device():
        np.testing.assert_allclose(slots(moved.to(DEVICE)), expected, atol=2e-2)


def test_the_loss_and_its_gradient_are_those_on_the_cpu(untrained, views):
    batch = orsa_gym.Batch(stacked(views, "images", 2)[:, :3], stacked(views, "poses", 2)[:, :3])

    def loss_and_gradient(model):
        torch.manual_seed(0)
        (loss := model.loss(batch)).backward()
        return loss.item(), torch.cat(
            [each.grad.cpu().flatten() for each in model.parameters() if each.grad is not None]
        )

    moved = copy.deepcopy(untrained)
    expected_loss, expected = loss_and_gradient(untrained)
    with fake_device():
        loss, gradient = loss_and_gradient(moved.to(DEVICE))
    assert loss == pytest.approx(expected_loss, rel=1e-3)
    assert (gradient - expected).norm() < 0.05 * expected.norm()
