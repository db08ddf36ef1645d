"""What the shipped model remembers of unseen rooms, as they are explored, darkened and changed."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.memory import move_and_show
from benchmarks.robustness import CHANGES, score
from benchmarks.scenes import Setting, Watched
from orsa_gym.metrics.tracking import NEAR
from orsa_gym.room.rearranging import remove


@pytest.fixture
def watched():
    watched = Watched(Setting(scenes=30, seed=1), objects=(1, 6))
    watched.walk(40)
    return watched


def test_objects_are_located_and_counted_and_keep_their_slots(watched):
    watched.walk(40)
    tracks = watched.tracks
    assert np.mean(tracks.errors[tracks.seen] <= NEAR) > 0.95
    assert tracks.kept.mean() > 0.93
    assert tracks.counted.mean() >= 0.9


def test_black_frames_change_nothing(watched):
    before = watched.slots
    for _ in range(6):
        watched.observe([(seen | {"image": 0 * seen["image"]}, info) for seen, info in watched.step()])
    assert np.array_equal(watched.slots, before)


def test_a_slot_follows_an_object_that_is_moved(watched):
    found, left_behind, in_own_slot = move_and_show(watched, "last")
    assert np.mean(found & ~left_behind) > 0.8
    assert in_own_slot.mean() > 0.75


def test_a_slot_cannot_escape_doubt_by_turning_grey_within_the_view(watched):
    calls = []
    watched.model.absence.register_forward_hook(lambda _, given, judged: calls.append((given, judged)))
    for room in watched.rooms:
        room.rearrange(remove(room.scene, 0))
    watched.observe([room.random_view() for room in watched.rooms])
    (tracks, *rest), judged = calls[0]
    grey = tracks._replace(color=0 * tracks.color + 0.5)
    assert (judged.objectness - tracks.objectness).min() < -0.5
    assert watched.model.absence(grey, *rest).objectness.equal(judged.objectness)


def test_a_slot_is_freed_when_its_object_is_seen_to_be_gone(watched):
    owners = watched.tracks.owners[:, 0]
    for room in watched.rooms:
        room.rearrange(remove(room.scene, 0))
    for _ in range(30):
        watched.observe([room.random_view() for room in watched.rooms])
    tracks = watched.tracks
    assert np.mean(owners >= 0) > 0.8
    assert np.mean(watched.present.sum(1) == tracks.seen.sum(1)) >= 0.9


@pytest.mark.parametrize("change", ["Repeated colours", "Colours outside the palette", "Light tinted by up to 25%"])
def test_it_copes_with_other_colours(change):
    assert score(CHANGES[change], Setting(scenes=16, seed=1)).miou_query > 0.85


@pytest.mark.usefixtures("opengl")
def test_mujocos_pictures_serve_as_well_as_the_ray_casters():
    ours, theirs = (score(CHANGES[change], Setting(scenes=8, seed=1)) for change in ("Nothing", "MuJoCo's renderer"))
    assert 0 < abs(ours.miou_query - theirs.miou_query) < 0.015


@pytest.mark.parametrize("factor", [1 / 3, 3])
def test_a_wrong_belief_about_the_light_is_given_up(factor):
    watched = Watched(Setting(scenes=12, seed=1))
    for room in watched.rooms:
        room.rearrange(replace(room.scene, floor_brightness=room.scene.floor_brightness * factor))
    for _ in range(3):
        watched.observe([room.random_view() for room in watched.rooms])
    for room in watched.rooms:
        room.rearrange(replace(room.scene, floor_brightness=room.scene.floor_brightness / factor))
    for _ in range(3):
        watched.observe([room.random_view() for room in watched.rooms])
    images, poses = (np.stack([seen[key] for seen, _ in watched.looks]) for key in ("image", "pose"))
    drawn = watched.model.decode(watched.slots, poses).rgb.detach().cpu().numpy()
    assert np.median(np.square(drawn - images / 255).mean((1, 2, 3))) < 0.002
