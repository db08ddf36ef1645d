import shutil

import gymnasium as gym
import numpy as np
import pytest
from matplotlib.colors import rgb_to_hsv
from scipy.optimize import linear_sum_assignment

import orsa_gym
from benchmarks.room import compare_renderers
from orsa_gym.room import physics
from orsa_gym.room.rearranging import remove
from orsa_gym.room.scene import PALETTE
from tests.support import FULL, PARTIAL, ROOT
from tests.test_state import PUSH, ROOMS, check_copies, check_restores, started


def first_views(env_id, count, **arguments):
    observations, infos = gym.make_vec(env_id, count, ground_truth=True, **arguments).reset(seed=0)
    return observations["image"], infos


@pytest.mark.parametrize("env_id", ROOMS)
def test_the_wild_look_changes_the_images_and_nothing_else(env_id):
    plain, wild = (gym.make_vec(env_id, 4, look=look, ground_truth=True, image_size=36) for look in ("plain", "wild"))
    plain.reset(seed=0), wild.reset(seed=0)
    differences = []
    for actions in np.random.default_rng(0).integers(3, size=(30, 4)):
        (seen, *outcome, info), (wild_seen, *wild_outcome, wild_info) = plain.step(actions), wild.step(actions)
        assert np.array_equal(outcome, wild_outcome)
        assert all(np.array_equal(seen[name], wild_seen[name]) for name in seen.keys() - {"image"})
        assert np.mean(info["segmentation"] == wild_info["segmentation"]) > 0.998
        assert np.mean(np.abs(info["depth"] - wild_info["depth"]) <= 0.03 * info["depth"]) > 0.998
        differences.append(np.abs(seen["image"].astype(int) - wild_seen["image"]).mean())
    assert max(differences) > 20


def test_a_single_room_a_vector_with_threads_and_a_toml_file_draw_the_same(tmp_path):
    file = tmp_path / "wild.toml"
    file.write_text((ROOT / "envs/partial.toml").read_text().replace(PARTIAL, "WildRoom-v0") + 'look = "wild"\n')
    single, vector = gym.make(orsa_gym.register_env(file)), gym.make_vec(PARTIAL, 32, look="wild", num_threads=2)
    vector.reset(seed=0)
    images = vector.step(np.ones(32, int))[0]["image"]
    for row in (0, 13, 31):
        single.reset(seed=row)
        assert np.array_equal(single.step(1)[0]["image"], images[row])


def test_a_wild_room_goes_on_from_a_copy_or_a_state_as_it_would_have():
    def single():
        return gym.make(PUSH, look="wild", image_size=16)

    def vector():
        return gym.make_vec(PARTIAL, 3, look="wild", max_episode_steps=10, image_size=16, num_threads=2)

    for make in (single, vector):
        check_copies(started(make(), 15), 30)
        check_restores(make, 30, before=15)


def test_taking_an_object_away_repaints_nothing_else():
    room = gym.make(FULL, look="wild").unwrapped
    before = room.reset(seed=0)[0]["image"]
    room.rearrange(remove(room.scene, (room.target + 1) % 3))
    assert 0 < (room.look()[0]["image"] != before).any(-1).mean() < 0.06


def test_an_objects_main_colour_is_still_its_cue():
    """Under coloured light, so each object is named by the nearest direction in RGB, and a few are misnamed."""
    images, infos = first_views(FULL, 100, look="wild")
    directions, right = PALETTE / np.linalg.norm(PALETTE, axis=1, keepdims=True), []
    for image, mask, colors in zip(images, infos["segmentation"], infos["object_colors"], strict=True):
        for label in np.unique(mask)[1:]:
            right.append(np.argmax(directions @ np.median(image[mask == label], 0)) == colors[label - 1])
    assert np.mean(right) > 0.95


def hue_rule_miou(image, truth):
    """Strict mIoU, the background included, of grouping saturated pixels by hue."""
    hue, saturation, _ = np.moveaxis(rgb_to_hsv(image / 255), -1, 0)
    labels, left = np.zeros(hue.shape, int), saturation > 0.3
    while left.sum() > 3 and labels.max() < 10:
        commonest = (np.bincount((hue[left] * 72).astype(int) % 72).argmax() + 0.5) / 72
        group = left & (np.abs((hue - commonest + 0.5) % 1 - 0.5) < 0.03)
        labels[group], left = labels.max() + 1, left & ~group
    ious = np.array(
        [
            [((truth == a) & (labels == b)).sum() / ((truth == a) | (labels == b)).sum() for b in range(11)]
            for a in np.unique(truth)
        ]
    )
    return ious[linear_sum_assignment(-ious)].mean()


def test_grouping_pixels_by_hue_solves_the_plain_look_and_not_the_wild_one():
    scores = {}
    for look in ("plain", "wild"):
        images, infos = first_views(PARTIAL, 100, look=look)
        scores[look] = np.mean(list(map(hue_rule_miou, images, infos["segmentation"])))
    assert scores["plain"] > 0.9
    assert scores["wild"] < 0.5


def test_the_wild_look_of_a_seed_never_changes():
    """It draws on the sampler's textures and colours, so a change there would change these environments."""
    means = [first_views(FULL, 8, look="wild", split=split)[0].mean((0, 1, 2)) for split in ("train", "test")]
    assert np.allclose(means, [[110.64, 105.17, 99.51], [111.75, 113.01, 140.89]], atol=0.05)


def test_both_renderers_draw_the_wild_look_alike(opengl):
    agreement = compare_renderers(24, seed=1, look="wild")
    assert agreement.mean_difference < 4
    assert agreement.equal_mask_share > 0.995


def test_an_unknown_look_is_refused_with_the_choices():
    with pytest.raises(orsa_gym.OrsaError, match="Unknown look 'fancy': choose one of 'plain', 'wild'"):
        gym.make(PARTIAL, look="fancy")


@pytest.mark.parametrize("look", ["plain", "wild"])
@pytest.mark.parametrize(
    ("attributes", "reason"),
    [('type="capsule" size=".1 .1"', "of type capsule"), ('size=".1" rgba="1 0 0 .5"', "translucent")],
)
def test_the_rooms_ray_caster_refuses_a_geom_that_it_cannot_draw(monkeypatch, tmp_path, look, attributes, reason):
    file = shutil.copy(ROOT / "assets/room.xml", tmp_path / "room.xml")
    file.write_text(
        file.read_text().replace('<body name="agent">', f'<geom name="odd" {attributes}/><body name="agent">')
    )
    monkeypatch.setattr(physics, "bundled", lambda *_: file)
    with pytest.raises(orsa_gym.OrsaError, match=f"geom 'odd' as it is {reason}"):
        gym.make(PARTIAL, look=look)
