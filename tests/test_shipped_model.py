"""What the trained default model does, against the room's ground truth."""

import gymnasium as gym
import numpy as np
import pytest
import torch

import orsa_gym
from benchmarks.conventions import OTHER_CAMERA, Z_UP_TO_Y_UP, in_other_world
from tests.support import FULL, PARTIAL, observe_all, stacked


def located(model, memory, dataset):
    """For each object that has covered 40 pixels, whether a present slot is within 0.3 m."""
    found = []
    for slots, episode in zip(memory.slots, dataset, strict=True):
        places = slots[model.presence(slots) > 0.5, :2].numpy()
        for index, position in enumerate(episode.object_positions[0]):
            if (episode.masks == index + 1).sum((1, 2)).max() >= 40:
                found.append(np.linalg.norm(places - position[:2], axis=1).min() < 0.3)
    return found


@pytest.mark.parametrize("env_id", [PARTIAL, FULL])
def test_it_segments_and_predicts_unseen_scenes(model, tmp_path, env_id):
    data = orsa_gym.collect(env_id, tmp_path, episodes=24, split="test", progress=False)
    figures = orsa_gym.evaluate(model, data, progress=False)
    assert figures.miou_observed > 0.93
    assert figures.miou_query > 0.89
    assert min(figures.ari, figures.ari_objects, figures.ami, figures.ami_objects, figures.miou_lorm) > 0.85
    assert min(figures.located, figures.counted, figures.probe_shape) > 0.85
    assert figures.probe_color > 0.5  # chance is 1/8, and so few scenes give it under ten objects of each colour
    assert figures.position_error < 0.05
    assert figures.slot_switches < 0.1


@pytest.mark.parametrize("num_slots", [7, 12])
def test_slots_start_with_the_world_positions_of_the_objects_walked_past(model, walks, num_slots):
    start = model.initial_memory(8, num_slots)
    memory = observe_all(model, stacked(walks, "images", 8), stacked(walks, "poses", 8), start)
    assert np.mean(located(model, memory, walks)) > 0.9
    assert (model.presence(memory.slots)[:, 0] == 0).all()


def test_another_convention_gives_the_same_slots_in_that_world(model, views):
    images, poses = stacked(views, "images", 4)[:, :2], stacked(views, "poses", 4)[:, :2]
    other_poses = in_other_world(poses.reshape(-1, 7)).reshape(poses.shape)
    ours, theirs = observe_all(model, images, poses), observe_all(model, images, other_poses, camera=OTHER_CAMERA)
    turned = Z_UP_TO_Y_UP.apply(ours.slots[..., :3].reshape(-1, 3).numpy()).reshape(4, 7, 3)
    assert theirs.slots.numpy() == pytest.approx(np.dstack([turned, ours.slots[..., 3:]]), abs=1e-3)
    drawn = model.decode(theirs.slots, other_poses[:, 0], camera=OTHER_CAMERA).rgb
    assert (drawn - model.decode(ours.slots, poses[:, 0]).rgb).abs().mean() < 1e-4


def test_a_repeated_view_counts_once_but_a_changed_one_counts(model, views):
    images, poses = stacked(views, "images", 4)[:, :1], stacked(views, "poses", 4)[:, :1]
    once = observe_all(model, images, poses)
    assert torch.equal(observe_all(model, images.repeat(20, 1), poses.repeat(20, 1)).slots, once.slots)
    images[:, :, 30:36, 30:36] = 255
    assert (observe_all(model, images, poses, once).slots != once.slots).flatten(1).any(1).all()


def test_slots_stay_in_their_space_on_noise_and_wild_poses(model):
    rng, space = np.random.default_rng(0), orsa_gym.SlotObservation(gym.make(PARTIAL), model).observation_space
    quaternions = rng.normal(size=(4, 30, 4))
    quaternions[:, ::3] = [1, 0, 0, 0]  # straight down
    poses = np.dstack([rng.normal(0, 100, (4, 30, 3)), quaternions / np.linalg.norm(quaternions, axis=-1)[..., None]])
    slots = observe_all(model, rng.integers(256, size=(4, 30, 64, 64, 3), dtype=np.uint8), poses).slots.numpy()
    assert all(scene in space["slots"] for scene in slots)
    assert np.abs(slots).max() < 25


def test_it_is_differentiable_even_after_use_in_inference_mode(views):
    model, camera = orsa_gym.load_model(device="cpu"), orsa_gym.Camera(61)
    images, poses = views[0].images[:1], views[0].poses[:1]
    with torch.inference_mode():
        model.observe(images, poses, camera=camera)
    memory = model.observe(images, poses, camera=camera)
    model.decode(memory.slots, poses, camera=camera).rgb.sum().backward()
    assert model.encoder.patches[0].weight.grad.any()
    assert not memory.detach().slots.requires_grad


def test_a_scenes_slots_do_not_depend_on_the_size_of_its_batch(model, views):
    images, poses = (
        stacked(views, name, 22).reshape(110, 2, *views[0][name].shape[1:]) for name in ("images", "poses")
    )
    few = [observe_all(model, images[start::10], poses[start::10]).slots for start in range(10)]
    torch.testing.assert_close(
        observe_all(model, images, poses).slots, torch.stack(few, 1).flatten(0, 1), atol=1e-3, rtol=0
    )


def test_the_glimpses_come_in_few_batch_sizes(model, views):
    images, poses = (stacked(views, name, 4).reshape(40, *views[0][name].shape[1:]) for name in ("images", "poses"))
    sizes = set()
    with model.glimpse.cnn.register_forward_pre_hook(lambda _, inputs: sizes.add(len(inputs[0]))):
        for count in range(20, 41):
            model.observe(images[:count], poses[:count])
    assert len(sizes) <= 6
