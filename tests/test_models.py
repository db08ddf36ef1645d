"""What holds for every preset, trained or not."""

import json
from contextlib import suppress

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import orsa_gym
from benchmarks.conventions import OTHER_CAMERA, in_other_world
from orsa_gym import Camera, OrsaError
from orsa_gym.metrics.segmentation import matched_ious
from orsa_gym.models.frame import SceneFrame
from orsa_gym.models.presets import new_model
from tests.support import FULL, WITH_A_WIDTH, contents, stacked


@pytest.fixture(params=WITH_A_WIDTH)
def untrained(request):
    torch.manual_seed(0)
    model = new_model(
        request.param, camera=Camera(60), width=16, image_size=(64, 64), frame=SceneFrame((0.1, 0.2, 0), 1.2)
    )
    with torch.no_grad():  # layers that start at zero would hide what lies before them
        for weight in model.parameters():
            weight += 0.02 * torch.randn_like(weight)
    return model


@pytest.fixture
def scenes(views):
    return stacked(views, "images", 2), stacked(views, "poses", 2)


def test_the_loss_reaches_every_weight(untrained, views):
    images, poses = stacked(views, "images", 4), stacked(views, "poses", 4)
    images[:, 2], poses[:, 2] = 128, poses[:, 1]  # all that was in view has gone
    untrained.loss({"images": images[:, :4], "poses": poses[:, :4], "observed": 3}).backward()
    assert [name for name, weight in untrained.named_parameters() if weight.grad is None or not weight.grad.any()] == []


def test_memory_keeps_its_shape_and_is_never_changed_in_place(untrained, scenes):
    memory = untrained.initial_memory(2)
    with torch.no_grad():
        for view in range(10):
            kept = [part.clone() for part in memory]
            following = untrained.observe(scenes[0][:, view], scenes[1][:, view], memory)
            assert [part.shape for part in following] == [part.shape for part in memory]
            assert all(map(torch.equal, kept, memory))
            memory = following
    assert memory.slots.shape == (2, 7, 64)


def test_reset_forgets_only_the_marked_rows(untrained, scenes):
    images, poses = scenes
    memory = untrained.observe(images[:, 0], poses[:, 0])
    kept, fresh = (untrained.observe(images[:, 1], poses[:, 1], start).slots for start in (memory, None))
    mixed = untrained.observe(images[:, 1], poses[:, 1], memory, reset=np.array([True, False])).slots
    torch.testing.assert_close(mixed, torch.stack([fresh[0], kept[1]]))
    assert not torch.allclose(fresh, kept, atol=1e-3)


def test_a_scenes_slots_need_no_gradients_and_ignore_the_rest_of_the_batch(untrained, scenes):
    images, poses = (array[:, 0] for array in scenes)
    with torch.inference_mode():
        alone = untrained.observe(images[1:], poses[1:]).slots
    assert (untrained.observe(images, poses).slots[1:] - alone).abs().mean() < 1e-3
    assert [name for name, weight in untrained.named_parameters() if weight.grad is not None] == []


def test_a_quaternion_and_its_negative_give_the_same_slots(untrained, scenes):
    images, poses = (array[:, 0] for array in scenes)
    flipped = torch.tensor(poses) * torch.tensor([1, 1, 1, -1, -1, -1, -1])
    assert torch.equal(untrained.observe(images, poses).slots, untrained.observe(torch.tensor(images), flipped).slots)


def test_decode_gives_pictures_and_masks_at_any_size(untrained, scenes):
    images, poses = (array[:, 0] for array in scenes)
    slots = untrained.observe(images, poses).slots
    views = (
        untrained.decode(slots, poses, (20, 30))
        if untrained.needs_poses
        else untrained.draw(slots, poses[:, :4], (20, 30))
    )
    assert (views.rgb.shape, views.masks.shape) == ((2, 20, 30, 3), (2, 7, 20, 30))
    assert 0 <= views.rgb.min() < views.rgb.max() <= 1
    torch.testing.assert_close(views.masks.sum(1), torch.ones(2, 20, 30))


@pytest.mark.parametrize("size", [(64, 64), (24, 24), (33, 50), (90, 40)])
def test_segment_shares_out_every_pixel_of_an_image_of_any_size(untrained, scenes, size):
    images, poses = (array[:, 0] for array in scenes)
    images = images[:, np.arange(size[0]) * 64 // size[0]][:, :, np.arange(size[1]) * 64 // size[1]]
    with torch.no_grad():
        masks = untrained.segment(images, poses, untrained.observe(images, poses))
    assert (masks.shape, masks.min() >= 0) == ((2, 7, *size), True)
    torch.testing.assert_close(masks.sum(1), torch.ones(2, *size))


@pytest.mark.parametrize("name", ["orsa-t-geo-room-v1", "lorm-small-room-v1"])
@pytest.mark.parametrize(("side", "margin"), [(64, 0), (128, 0), (96, 20)])
def test_a_shipped_models_masks_lie_on_the_true_objects_at_any_size(name, side, margin):
    model = orsa_gym.load_model(name, "cpu")
    seen, info = gym.make_vec(FULL, 4, image_size=side, ground_truth=True).reset(seed=0)
    images = np.pad(seen["image"], [(0, 0), (0, 0), (margin, margin), (0, 0)], "edge")
    with torch.no_grad():
        masks = model.segment(images, seen["pose"], model.observe(images, seen["pose"]))
    pairs = zip(masks.argmax(1).numpy()[..., margin : margin + side], info["segmentation"], strict=True)
    assert np.mean([iou for pair in pairs for label, iou in matched_ious(*pair).items() if label]) > 0.7


@pytest.mark.parametrize("distance", [1e11, 1e20])
def test_a_huge_pose_never_leaves_nan_in_a_memory(untrained, scenes, distance):
    images, poses = (array[:, 0] for array in scenes)
    far = poses.copy()
    far[0, 0] = distance
    with torch.no_grad():
        memory = untrained.observe(images, poses)
        with suppress(OrsaError):
            memory = untrained.observe(images, far, memory)
        memory = untrained.observe(images, poses, memory)
    assert all(part.isfinite().all() for part in (*memory, untrained.presence(memory.slots)))


def test_a_saved_model_loads_the_same_and_leaves_the_generator_alone(untrained, scenes, tmp_path):
    images, poses = (array[:, 0] for array in scenes)
    new_model("orsa-geo", camera=Camera(30)).save(tmp_path)
    untrained.save(tmp_path)
    state = torch.get_rng_state()
    loaded = orsa_gym.load_model(tmp_path, "cpu")
    assert torch.equal(state, torch.get_rng_state())
    assert (loaded.config, len(list(tmp_path.iterdir()))) == (untrained.config, 2)
    torch.testing.assert_close(loaded.observe(images, poses).slots, untrained.observe(images, poses).slots)


@given(st.integers(0, 2**32 - 1))
def test_poses_become_the_rotations_that_scipy_gives(seed):
    turn = Rotation.random(3, np.random.default_rng(seed))
    poses = np.hstack([np.ones((3, 3)), turn.as_quat(scalar_first=True)]).astype(np.float32)
    for given_poses, camera in ((poses, Camera(60)), (in_other_world(poses), OTHER_CAMERA)):
        viewpoints = SceneFrame().viewpoints(torch.tensor(given_poses), camera)
        assert viewpoints.rotations.numpy() == pytest.approx(turn.as_matrix(), abs=1e-5)
        assert viewpoints.positions.numpy() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("up", ["x", "y", "z", "-x", "-y", "-z"])
def test_every_up_axis_becomes_z_without_mirroring(up):
    turned = SceneFrame().to_scene(torch.eye(3), Camera(60, up=up))
    assert turned["xyz".index(up[-1])].tolist() == [0, 0, -1 if "-" in up else 1]
    assert torch.det(turned) == 1


def test_the_scene_frame_removes_a_worlds_units_axes_and_origin(views):
    poses = stacked(views, "poses", 20).reshape(-1, 7)
    ours, theirs = (
        SceneFrame.fit(world, camera).viewpoints(torch.tensor(world), camera).vectors()
        for world, camera in (
            (poses, Camera(60)),
            (in_other_world(poses, 10) + np.float32([50, -7, 3, 0, 0, 0, 0]), OTHER_CAMERA),
        )
    )
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        ("images", lambda images: images / 255, "uint8"),
        ("images", lambda images: images.transpose(0, 3, 1, 2), r"\(B, H, W, 3\)"),
        ("images", lambda images: images[0], r"\(B, H, W, 3\)"),
        ("poses", lambda poses: poses[:1], r"\(2, 7\)"),
        ("poses", lambda poses: poses * np.nan, "not finite"),
        ("poses", lambda poses: poses + np.float32([1e20, 0, 0, 0, 0, 0, 0]), "pose"),
        ("poses", lambda poses: poses * 0, "unit quaternion"),
        ("reset", lambda reset: reset[:1], "reset must be"),
        ("memory", lambda memory: memory.slots, "memory must be"),
    ],
)
def test_bad_input_is_named(model, scenes, name, spoil, cause):
    good = {"images": scenes[0][:, 0], "poses": scenes[1][:, 0], "memory": model.initial_memory(2), "reset": np.ones(2)}
    with pytest.raises(OrsaError, match=cause):
        model.observe(**good | {name: spoil(good[name])})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["nothing"], "orsa-t-geo-room-v1"), ([None, "tpu"], "Unknown device"), ([None, "cuda:99"], "not available")],
)
def test_an_unknown_model_or_device_is_named(arguments, cause):
    with pytest.raises(OrsaError, match=cause):
        orsa_gym.load_model(*arguments)


def test_one_flipped_bit_in_the_weights_is_noticed(model, tmp_path):
    model.save(tmp_path)
    (path,) = tmp_path.glob("*.safetensors")
    content = bytearray(path.read_bytes())
    content[-100] ^= 1
    path.write_bytes(content)
    with pytest.raises(OrsaError, match=path.name):
        orsa_gym.load_model(tmp_path)


@pytest.mark.parametrize("change", [{"width": 32}, {"width": 10**9}, {"preset": "other"}, {"frame": {"scale": 0}}])
def test_a_config_that_does_not_fit_is_named(model, tmp_path, change):
    model.save(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    config["model"] |= change
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(OrsaError, match=r"config\.json"):
        orsa_gym.load_model(tmp_path)


@pytest.mark.parametrize("name", ["notes.txt", "config.json"])
def test_save_refuses_a_folder_that_holds_something_else(model, tmp_path, name):
    (tmp_path / name).write_text("{}")
    before = contents(tmp_path)
    with pytest.raises(OrsaError):
        model.save(tmp_path)
    assert contents(tmp_path) == before
