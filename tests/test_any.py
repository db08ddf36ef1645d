"""orsa-t-any: its geometry, its indifference to units, its training, and the shipped weights."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import orsa_gym
from benchmarks.any_model import MODEL, changed
from orsa_gym import Camera, OrsaError
from orsa_gym.camera import pixel_rays
from orsa_gym.metrics.objects import object_ious
from orsa_gym.models.any.cameras import Cameras, grid
from orsa_gym.models.any.config import AnyConfig
from orsa_gym.models.any.tracks import Assignment, Measurements, Tracks, Verdict, assign, update
from orsa_gym.models.frame import SceneFrame
from orsa_gym.models.loading import model_hash, shipped_models
from orsa_gym.room.scene import ROOM_HALF_WIDTH
from orsa_gym.workflows.object_scores import object_scores
from orsa_gym.workflows.pretrain_any.run import pretrain_any, refiner_stage
from orsa_gym.workflows.pretrain_any.stages import run_stage
from orsa_gym.workflows.pretrain_any.views import mirrored, shots_of
from orsa_gym.world import sample_clip
from tests.support import PARTIAL, observe_all, rotation, stacked

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def shipped():
    return orsa_gym.load_model(MODEL, "cpu")


@pytest.fixture(scope="module")
def wild(tmp_path_factory):
    with gym.make(PARTIAL, look="wild", split="test", ground_truth=True) as env:
        return orsa_gym.collect(env, tmp_path_factory.mktemp("wild"), episodes=12, depth_key=None, progress=False)


def cameras_of(poses, camera, height, width):
    return Cameras.of(SceneFrame().viewpoints(torch.as_tensor(poses), camera), height, width)


@given(st.integers(0, 2**32 - 1))
def test_rays_are_the_cameras_own_and_project_back_to_their_pixels(seed):
    rng = np.random.default_rng(seed)
    camera = Camera(
        rng.uniform(20, 110), pixel_aspect=rng.uniform(0.8, 1.2), principal_point=tuple(rng.uniform(0.3, 0.7, 2))
    )
    turn = Rotation.random(1, rng)
    cameras = cameras_of(np.float32([[0, 0, 1, *turn.as_quat(scalar_first=True)[0]]]), camera, 6, 10)
    expected, places = turn.apply(pixel_rays(camera, 6, 10)), grid(6, 10, CPU)
    rays = cameras.rays(places)
    assert rays[0].numpy() == pytest.approx(expected / np.linalg.norm(expected, axis=1, keepdims=True), abs=1e-5)
    torch.testing.assert_close(cameras.project(3 * rays)[0], places, atol=1e-4, rtol=0)
    assert cameras.project(-rays).abs().min() > 1


def test_a_mirrored_view_keeps_each_pixels_point_in_the_world():
    clip = sample_clip(3, "test", 2)
    shots = shots_of([clip._replace(camera=replace(clip.camera, principal_point=(0.4, 0.55)))], [np.arange(2)], CPU)
    own, other = (
        each.cameras.rays(grid(64, 64, CPU)).view(2, 64, 64, 3) * each.cameras.ranges(each.truth.depths)[..., None]
        for each in (shots, mirrored(shots))
    )
    torch.testing.assert_close(other.flip(2), own, atol=1e-3, rtol=1e-4)


def sighting(point, ray):
    """Precise across the ray, and all but ignorant along it."""
    one = torch.ones(1, 1)
    return Measurements(
        one.bool(), torch.tensor([[point]]), torch.tensor([[ray]]), 1e-4 * one, 100 * one, one - 3, torch.ones(1, 1, 25)
    )


def test_two_rays_with_wrong_distances_are_triangulated_to_their_crossing():
    tracks, one = Tracks.empty(1, 1, AnyConfig(), CPU), torch.ones(1, 1, 1)
    verdict = Verdict(None, one, 0 * one, one / 2, torch.zeros(1, 1, 1, 2))
    tracks = update(tracks, sighting([4.0, 2.0, 0.5], [1.0, 0, 0]), verdict, Assignment(0 * one, one))
    tracks = update(tracks, sighting([3.0, 0.5, 0.5], [0, 1.0, 0]), verdict, Assignment(one, 0 * one))
    assert tracks.positions.flatten().tolist() == pytest.approx([3, 2, 0.5], abs=1e-3)


def test_a_new_object_takes_a_free_slot_first_and_never_one_that_is_in_view():
    tracks = Tracks.empty(1, 3, AnyConfig(), CPU)
    tracks = tracks._replace(used=torch.tensor([[True, True, False]]), presence=torch.tensor([[-1.0, 5, -12]]))
    choices = torch.nn.functional.one_hot(torch.tensor([[0, 3, 3, 3]]), 5).mT.float()  # the first slot, then three new
    matched, born = assign(tracks, torch.ones(1, 4, dtype=torch.bool), choices)
    assert (matched[0].nonzero().tolist(), born[0].nonzero().tolist()) == ([[0, 0]], [[1, 2], [2, 1]])


@pytest.mark.parametrize("with_depths", [False, True])
def test_slots_are_the_same_in_other_units_with_another_origin_and_y_up(shipped, with_depths):
    to_y_up, origin = Rotation.from_matrix([[1, 0, 0], [0, 0, 1], [0, -1, 0]]), np.array([700, -2500, 4000])
    for seed in range(4):
        clip, ours, theirs = sample_clip(seed, "test", 6), None, None
        turned = (to_y_up * Rotation.from_quat(clip.poses[:, 3:], scalar_first=True)).as_quat(scalar_first=True)
        poses = np.hstack([1000 * to_y_up.apply(clip.poses[:, :3]) + origin, turned])
        camera = replace(clip.camera, floor=None if with_depths else 0)
        other = replace(camera, up="y", floor=None if with_depths else origin[1])
        for view in np.arange(6)[:, None]:
            depths = (clip.depths[view], 1000 * clip.depths[view]) if with_depths else (None, None)
            ours = shipped.observe(clip.images[view], clip.poses[view], ours, camera=camera, depths=depths[0]).detach()
            theirs = shipped.observe(clip.images[view], poses[view], theirs, camera=other, depths=depths[1]).detach()
        converted = to_y_up.inv().apply(theirs.slots[0, :, :3].numpy() - origin) / 1000
        assert converted == pytest.approx(ours.slots[0, :, :3].numpy(), abs=1e-3)
        torch.testing.assert_close(theirs.slots[..., 3:], ours.slots[..., 3:], atol=1e-3, rtol=0)


def test_a_camera_that_is_upside_down_gives_the_same_slots_and_the_turned_masks(shipped, wild):
    images, poses = wild[0].images, wild[0].poses
    rolled = (rotation(poses) * Rotation.from_euler("z", np.pi)).as_quat(scalar_first=True)
    views = (images, poses, (0.45, 0.6)), (images[:, ::-1, ::-1], np.hstack([poses[:, :3], rolled]), (0.55, 0.4))
    slots, masks = [], []
    for *view, centre in views:
        camera = Camera(60, principal_point=centre)
        slots.append((memory := shipped.observe(*view, camera=camera)).slots)
        masks.append(shipped.segment(*view, memory, camera=camera))
    assert shipped.presence(slots[0]).sum() > 5
    torch.testing.assert_close(*slots, atol=1e-3, rtol=0)
    torch.testing.assert_close(masks[0], masks[1].flip(2, 3), atol=1e-3, rtol=0)


@pytest.mark.parametrize(("height", "width", "num_slots"), [(64, 64, 16), (96, 160, 30), (256, 128, 11), (70, 101, 12)])
def test_masks_cover_the_whole_of_an_image_of_any_size_and_aspect(shipped, height, width, num_slots):
    ious = []
    for seed in range(8):
        clip = sample_clip(seed, "test", 1, height, width)
        memory = shipped.observe(clip.images, clip.poses, shipped.initial_memory(1, num_slots), camera=clip.camera)
        masks = shipped.segment(clip.images, clip.poses, memory, camera=clip.camera)
        torch.testing.assert_close(masks.sum(1), torch.ones(1, height, width))
        ious += object_ious(masks[0].argmax(0).numpy(), clip.masks[0], clip.robot_mask[0]).tolist()
    assert masks.shape[1] == num_slots
    assert np.mean(ious) > 0.5


def test_in_a_wild_room_it_beats_the_hue_rule_and_places_the_objects(shipped, wild):
    figures = orsa_gym.evaluate(shipped, wild, progress=False)
    assert figures.miou_observed > 0.75 > figures.floors["miou_observed"]
    assert figures.miou_query > 0.55 > figures.floors["miou_query"]
    assert figures.position_error < 0.2


def test_the_nearest_neighbour_can_stand_in_for_the_transformer(shipped, wild):
    assert object_scores(changed(shipped, transformer=False), wild, wild.camera)["object_iou"] > 0.6


def test_an_agents_slots_lie_in_their_space_and_a_reset_clears_them(shipped):
    envs = orsa_gym.VectorSlotObservation(gym.make_vec(PARTIAL, 4, look="wild"), shipped)
    first = envs.reset(seed=0)[0]
    for _ in range(12):
        assert (observation := envs.step(np.ones(4, int))[0]) in envs.observation_space
    assert observation["presence"].sum() > first["presence"].sum()
    assert np.array_equal(envs.reset(seed=0)[0]["slots"], first["slots"])


def test_the_free_distance_ahead_is_that_to_the_wall(shipped):
    seen = orsa_gym.VectorSlotObservation(gym.make_vec(PARTIAL, 48, look="wild"), shipped).reset(seed=0)[0]
    eyes, ahead = (
        seen["pose"][:, :3],
        Rotation.from_quat(seen["pose"][:, 3:], scalar_first=True).apply([0, 0, -1])[:, :2],
    )
    true = ((np.sign(ahead) * ROOM_HALF_WIDTH - eyes[:, :2]) / ahead).min(1) * np.linalg.norm(ahead, axis=1)
    middle = seen["slots"][:, 0, shipped.spec.parts["free_distance"]][:, 4]
    free = eyes[:, 2] * middle / (1 - middle)
    assert np.median(np.abs(np.log(free / true))) < 0.25
    assert np.corrcoef(free, true)[0, 1] > 0.6


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"camera": Camera(60, floor=5)}, "not above the floor"),
        ({"camera": Camera(60, up="-z")}, "not above the floor at 0"),
        ({"depths": np.ones((1, 32, 32))}, "depths must have the images' shape"),
    ],
)
def test_a_camera_under_the_floor_and_depths_of_another_size_are_named(shipped, wild, arguments, cause):
    with pytest.raises(OrsaError, match=cause):
        shipped.observe(wild[0].images[:1], wild[0].poses[:1], **arguments)


@pytest.mark.parametrize("fill", [0, 255])
@pytest.mark.parametrize("depth", [None, 0.0, np.nan, np.inf])
def test_a_blank_image_and_missing_depths_give_finite_slots_and_no_object(shipped, wild, fill, depth):
    depths = None if depth is None else np.full((2, 64, 64), depth)
    memory = shipped.observe(np.full((2, 64, 64, 3), fill, np.uint8), wild[0].poses[:2], depths=depths)
    assert shipped.presence(memory.slots).max() == 0


def test_observe_never_waits_for_a_value_from_the_device(wild):
    shapes_only = orsa_gym.load_model(MODEL, "cpu").to("meta")
    memory = observe_all(shapes_only, stacked(wild, "images", 2)[:, :2], stacked(wild, "poses", 2)[:, :2])
    assert {part.device.type for part in memory} == {"meta"}


def test_fine_tuning_reads_the_true_masks_only_when_asked(wild, tmp_path):
    with orsa_gym.DatasetWriter(tmp_path / "bare", wild.camera) as writer:
        for episode in wild:
            writer.add_episode(episode.images, poses=episode.poses)

    def tuned(data, name, **settings):
        return model_hash(
            orsa_gym.pretrain(data, tmp_path / name, init=MODEL, steps=2, batch_size=2, progress=False, **settings)
        )

    assert tuned(wild, "a") == tuned(tmp_path / "bare", "b") != tuned(wild, "c", labels=True)
    with pytest.raises(OrsaError, match="no masks"):
        tuned(tmp_path / "bare", "d", labels=True)
    with pytest.raises(OrsaError, match="does not learn from labels"):
        orsa_gym.pretrain(wild, tmp_path / "e", labels=True)


def test_fine_tuning_without_labels_is_taught_by_the_initial_weights_even_when_resumed(wild, tmp_path):
    def tuned(name, **settings):
        return model_hash(orsa_gym.pretrain(wild, tmp_path / name, batch_size=2, progress=False, **settings))

    loaded = orsa_gym.load_model(MODEL, "cpu")
    assert tuned("a", init=loaded, steps=2) == tuned("b", init=MODEL, teacher=MODEL, steps=2)
    assert tuned("a", init=loaded, steps=3, resume=True) == tuned("b", steps=3, resume=True)
    assert tuned("c", init=loaded, steps=1, labels=True) != tuned("c", init=loaded, steps=2, resume=True)


def test_another_model_that_can_read_labels_gets_no_teacher_unasked(wild, tmp_path):
    def tuned(name, **settings):
        return model_hash(
            orsa_gym.pretrain(wild, tmp_path / name, init=small, steps=1, batch_size=2, progress=False, **settings)
        )

    small = "orsa-t-small-room-v1"
    assert tuned("a") != tuned("b", teacher=small)


def test_training_from_nothing_keeps_a_finished_run_and_goes_on_when_given_more_steps(tmp_path):
    plan = {"perception_steps": 12, "refiner_steps": 3, "clips": 6, "device": "cpu", "progress": False}
    trained = pretrain_any(tmp_path, **plan)
    assert (
        model_hash(orsa_gym.load_model(tmp_path)) == model_hash(trained) == model_hash(pretrain_any(tmp_path, **plan))
    )
    torch.manual_seed(0)
    untrained = type(trained)(trained.config).state_dict()
    idle = {name for name, weight in trained.state_dict().items() if torch.equal(weight, untrained[name])}
    assert {name.partition(".")[0] for name in idle} <= {"decoder", "refiner"}  # they wait for objects to be found
    for other in ({"clips": 7}, {"refiner_steps": 2}):
        with pytest.raises(OrsaError, match="began with other settings"):
            pretrain_any(tmp_path, **plan | other)
    with pytest.raises(OrsaError, match="more refiner steps"):
        pretrain_any(tmp_path, **plan | {"perception_steps": 13})
    longer = pretrain_any(tmp_path, **plan | {"perception_steps": 13, "refiner_steps": 4})
    assert [longer.made_with[stage]["steps"] for stage in ("perception", "refiner")] == [13, 4]


def test_the_second_stage_trains_the_whole_refiner_and_nothing_else(shipped, tmp_path):
    model = orsa_gym.load_model(MODEL, "cpu")
    run_stage(model, refiner_stage(model, 2, 6, 0, False), tmp_path, False)
    for name, weight in shipped.state_dict().items():
        assert torch.equal(weight.cpu(), model.state_dict()[name]) != name.startswith("refiner."), name


def test_the_shipped_model_is_small_and_says_that_it_learned_from_labels(shipped):
    assert sum(path.stat().st_size for path in shipped_models()[MODEL].iterdir()) < 8e6
    assert shipped.made_with["labels"] is True
