"""What a model without poses offers."""

import gymnasium as gym
import imageio.v3 as imageio
import numpy as np
import pytest
import torch
from gymnasium.wrappers import FilterObservation
from sklearn.metrics import adjusted_rand_score

import orsa_gym
from benchmarks.scenes import Setting
from benchmarks.viewpoints import swap
from orsa_gym import DatasetWriter, OrsaError, SlotObservation
from orsa_gym.cli.main import main
from orsa_gym.models.presets import new_model
from tests.support import FULL, stacked

SHIPPED = "lorm-small-room-v1"


@pytest.fixture(params=["lorm", "lorm-small"])
def lorm(request):
    torch.manual_seed(0)
    return new_model(request.param, width=8, image_size=(64, 64)).requires_grad_(False)


def test_the_memory_is_the_encoding_of_the_latest_six_frames(lorm, views):
    images, memory = stacked(views, "images", 2), None
    for view in range(8):
        memory = lorm.observe(images[:, view], memory=memory)
        torch.testing.assert_close(memory.slots, lorm.encode(images[:, : view + 1][:, -6:]).slots, atol=1e-4, rtol=0)


def test_the_order_of_the_views_does_not_matter(lorm, views):
    images = stacked(views, "images", 2)[:, :3]
    forwards, backwards = lorm.encode(images), lorm.encode(images[:, ::-1].copy())
    torch.testing.assert_close(forwards.slots, backwards.slots, atol=1e-4, rtol=0)
    torch.testing.assert_close(forwards.view_codes, backwards.view_codes.flip(1))


def test_any_number_of_slots_is_drawn_from_a_view_code_and_never_from_a_pose(lorm, views):
    slots, codes = lorm.encode(stacked(views, "images", 2)[:, :2], num_slots=11)
    drawn = lorm.draw(slots, codes[:, 0], (20, 30))
    assert (drawn.rgb.shape, drawn.masks.shape) == ((2, 20, 30, 3), (2, 11, 20, 30))
    torch.testing.assert_close(lorm.draw(slots[:, 3:4], codes[:, 1]).masks, torch.ones(2, 1, 64, 64))
    with pytest.raises(OrsaError, match="cannot render its slots from a pose"):
        lorm.decode(slots, views[0].poses[:2])
    with pytest.raises(OrsaError, match=r"\(2, 4\)"):
        lorm.draw(slots, views[0].poses[:2])


def test_an_environment_without_poses_can_be_wrapped(lorm):
    env = SlotObservation(FilterObservation(gym.make(FULL), ["image"]), lorm, keep_image=True)
    seen = [env.reset(seed=0)[0], env.step(1)[0]]
    expected = lorm.encode(np.stack([each["image"] for each in seen])[None]).slots[0]
    assert seen[1]["slots"] == pytest.approx(expected.numpy(), abs=1e-4)


def test_it_trains_without_poses_and_is_scored_on_six_views_at_once(views, tmp_path):
    images, masks = views[0].images[:6], views[0].masks[:6]
    with DatasetWriter(tmp_path / "data") as writer:
        writer.add_episode(images, masks=masks)
    model = orsa_gym.pretrain(tmp_path / "data", tmp_path / "model", preset="lorm-small", steps=8, progress=False)
    figures = orsa_gym.evaluate(tmp_path / "model", tmp_path / "data", sheet=tmp_path / "sheet.png", progress=False)
    slots, codes = model.encode(images[None])
    labels = model.draw(slots.expand(6, -1, -1), codes[0]).masks.argmax(1).numpy()
    assert figures.ari_objects == pytest.approx(adjusted_rand_score(masks[masks > 0], labels[masks > 0]), abs=1e-3)
    assert figures.mse_mean_image == pytest.approx((images / 255).var(0).mean())
    assert (figures.mse_query, figures.miou_query) == (None, None)
    assert "cannot draw a queried pose" in figures.note


def test_show_films_it_in_a_room_of_its_own_image_size(tmp_path):
    new_model("lorm", width=8, image_size=(32, 32)).save(tmp_path / "model")
    assert main(["show", str(tmp_path / "model"), FULL, "--out", str(tmp_path / "film.gif")]) == 0
    assert len(imageio.imread(tmp_path / "film.gif")) == 10


def test_the_shipped_one_segments_unseen_scenes_and_draws_an_object_alone(tmp_path):
    data = orsa_gym.collect(FULL, tmp_path, episodes=24, split="test", progress=False)
    figures = orsa_gym.evaluate(SHIPPED, data, progress=False)
    assert figures.ari_objects > 0.88
    assert figures.ari > 0.8
    model = orsa_gym.load_model(SHIPPED, "cpu")
    slots, codes = model.encode(stacked(data, "images", 24)[:, :6])
    alone, among = (model.draw(some, codes[:, 0]).masks.argmax(1) == 1 for some in (slots[:, :2], slots))
    assert (alone & among).sum() / (alone | among).sum() > 0.9


def test_the_shipped_ones_view_codes_mean_the_same_camera_in_another_scene():
    borrowed, original = swap(Setting(SHIPPED, scenes=20)).T
    assert (borrowed < original).mean() >= 0.9
