"""Each layout, written small and as people really save it."""

import copy
import json
import math
import warnings

import h5py
import minari
import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer
from PIL import Image
from scipy.spatial.transform import Rotation

import orsa_gym
from orsa_gym import OrsaError
from orsa_gym.cli.main import main
from tests.layouts import EYES, ORDERS, TRUTH, pictures, write_clevr, write_mulmon, write_nerf
from tests.support import Foreign, rotation


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").mkdir()
    return tmp_path / "source"


@pytest.fixture
def convert(tmp_path, source):
    numbers = iter(range(99))
    return lambda path=source, **options: orsa_gym.import_dataset(
        path, tmp_path / f"out{next(numbers)}", progress=False, **options
    )


def assert_faces_the_origin(poses, eyes):
    assert poses[:, :3] == pytest.approx(np.array(eyes), abs=1e-5)
    assert rotation(poses).apply([0, 0, -1]) == pytest.approx(-(eyes / np.linalg.norm(eyes, axis=1)[:, None]), abs=1e-5)
    assert rotation(poses).apply([1, 0, 0])[:, 2] == pytest.approx(0, abs=1e-5)
    assert (rotation(poses).apply([0, 1, 0])[:, 2] > 0).all()


@pytest.mark.parametrize("write", [write_clevr, write_mulmon])
def test_a_clevr_object_keeps_its_label_while_its_depth_rank_changes(source, convert, write):
    write(source)
    data = convert()
    assert len({tuple(order) for order in ORDERS}) > 1
    assert (len(data), data.camera.fovy_degrees) == (2, pytest.approx(49.13))
    assert np.array_equal(data[1].images, pictures(1))
    assert np.array_equal(data[1].masks, TRUTH)
    assert_faces_the_origin(data[0].poses, EYES)


def test_absent_frames_are_counted_and_leave_scenes_of_other_lengths(source, convert):
    write_clevr(source)
    (source / "images/scene0_01.png").unlink()
    (source / "masks/scene0_02.npy").unlink()
    with pytest.warns(UserWarning, match="2 listed frames have no file"):
        data = convert()
    assert list(map(len, data)) == [1, 3]
    assert np.array_equal(data[0].masks, TRUTH[:1])


def test_a_pickle_is_read_only_on_request(source, convert):
    write_mulmon(source, pickled=True)
    with pytest.raises(OrsaError, match="--allow-pickle"):
        convert()
    assert np.array_equal(convert(allow_pickle=True)[0].masks, TRUTH)


@pytest.mark.parametrize(
    "lens",
    [
        {"camera_angle_x": math.pi / 2},
        {"fl_x": 120, "w": 240, "h": 160},
        {"fl_x": 12, "fl_y": 12, "w": 24.0, "h": 16.0, "camera_angle_x": 1},
    ],
)
def test_nerfs_lens_gives_the_vertical_field_of_view(source, convert, lens):
    matrices = write_nerf(source, lens)
    data = convert()
    assert data.camera.fovy_degrees == pytest.approx(67.380, abs=1e-3)  # 2 atan(8 / 12)
    assert data[0].poses[:, :3] == pytest.approx(matrices[:, :3, 3])
    assert rotation(data[0].poses).as_matrix() == pytest.approx(matrices[:, :3, :3], abs=1e-6)


@pytest.mark.parametrize(
    "name", ["./train/r_{}", r".\train\r_{}.png", r"C:\scans\train\r_{}.png", "/home/a/train/r_{}"]
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_paths_and_text_from_other_machines_give_the_same_dataset(source, convert, name, encoding):
    write_nerf(source, name=name)
    index = source / "transforms.json"
    index.write_text(index.read_text(), encoding, newline="\r\n")
    assert np.array_equal(convert(index)[0].images, pictures(0, 24))


def test_a_folder_of_nerf_scenes_is_resumed_after_a_bad_one_is_mended(source, tmp_path):
    for scene in "abc":
        write_nerf(source / scene, {"camera_angle_x": 2 if scene == "b" else 1})
    with pytest.raises(OrsaError, match=r"b/transforms\.json.*first scene"):
        orsa_gym.import_dataset(source, tmp_path / "out")
    write_nerf(source / "b")
    data = orsa_gym.import_dataset(source, tmp_path / "out", resume=True)
    assert [episode.source_index[0] for episode in data] == [0, 1, 2]


def test_ocloc_has_its_background_last_and_its_viewpoints_apart(source, convert):
    azimuth, elevation = np.arctan2(EYES[:, 1], EYES[:, 0]), np.arctan2(EYES[:, 2], np.hypot(*EYES.T[:2]))
    angles = [function(angle) for angle in (azimuth, elevation) for function in (np.cos, np.sin)]
    with h5py.File(source / "shop.h5", "w") as file, h5py.File(source / "shop_viewpoint.h5", "w") as second:
        file["test/image"], file["test/segment"] = pictures(0)[None], np.where(TRUTH, TRUTH - 1, 6)[None]
        second["test/viewpoint"] = np.column_stack([*angles, np.linalg.norm(EYES, axis=1)])[None]
    episode = convert(source / "shop.h5", split="test", fovy=50)[0]
    assert np.array_equal(episode.masks, TRUTH)
    assert_faces_the_origin(episode.poses, EYES)
    with pytest.warns(UserWarning, match="give fovy"):
        assert "poses" not in convert(source / "shop.h5", split="test").names
    with pytest.raises(OrsaError, match=r"no split 'train'.*'test'"):
        convert(source / "shop.h5")


def test_pictures_of_any_kind_become_rgb_in_natural_order(source, convert):
    turned = Image.Exif()
    turned[274] = 6
    Image.new("L", (24, 16), 10).save(source / "1.png")
    Image.new("RGBA", (24, 16), (0, 0, 0, 235)).save(source / "2.PNG")
    Image.new("I;16", (24, 16), 30 * 257).save(source / "9.png")
    Image.new("RGB", (16, 24), (40, 40, 40)).save(source / "10.jpeg", exif=turned)
    Image.new("RGB", (48, 32), (50, 50, 50)).quantize().save(source / "11", "PNG")
    for litter in ("README", "notes.txt", "._1.png", "Thumbs.db"):
        (source / litter).write_text("no picture")
    data = convert(height=16)
    assert (data.camera, data[0].images.shape) == (None, (5, 16, 24, 3))
    assert data[0].images.mean((1, 2, 3)) == pytest.approx([10, 20, 30, 40, 50], abs=1)
    with pytest.raises(OrsaError, match="11 has another size"):
        convert()


def test_a_minari_frame_holds_the_step_that_led_to_it(source, convert, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(source))
    env = Foreign(length=3)
    frames = [copy.deepcopy(env.reset()[0]), *(copy.deepcopy(env.step(action)[0]) for action in (1, 0, 1))]
    seen, ends = {key: np.stack([frame[key] for frame in frames]) for key in frames[0]}, [False, False, True]
    episode = EpisodeBuffer(observations=seen, actions=[1, 0, 1], rewards=3 * [0], terminations=ends, truncations=ends)
    with warnings.catch_warnings(action="ignore"):  # of absent authors and links
        minari.create_dataset_from_buffers(
            "foreign-v0", [episode], observation_space=env.observation_space, action_space=env.action_space
        )
    with pytest.warns(UserWarning, match="Left out.*battery"):
        data = convert(source / "foreign-v0", image_key="rgb", pose_key="camera_pose", fovy=60)
    assert data.consecutive
    assert (data[0].actions.tolist(), data[0].terminated.tolist()) == ([0, 1, 0, 1], [False, False, False, True])
    assert data[0].images.mean((1, 2, 3)) == pytest.approx([0, 10, 20, 30], abs=1)
    assert data[0].poses[:, 0] == pytest.approx([0, 0.2, 0.4, 0.6])
    with pytest.raises(OrsaError, match="set image_key"):
        convert(source / "foreign-v0")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"camera_angle_x": 60}, "radians"),
        ({"frames": [{"file_path": "nowhere"}]}, "none of them"),
        ({"frames": [{"file_path": "train/r_0"}]}, "transform_matrix"),
        ({"frames": [{"file_path": "train/r_0", "transform_matrix": (2 * np.eye(4)[:3]).tolist()}]}, "not a rotation"),
        ({"frames": [{"file_path": "transforms.json"}]}, "transforms.json is damaged"),
    ],
)
def test_a_mistake_is_named_in_one_line_and_writes_nothing(source, tmp_path, capsys, change, cause):
    write_nerf(source)
    index = source / "transforms.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | change))
    assert main(["import", str(source), "--out", str(tmp_path / "out")]) == 1
    assert cause in capsys.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "out").exists()


def test_look_at_agrees_with_scipy():
    aim = np.array([1.0, -2, 3])
    expected = Rotation.align_vectors([-aim, [0, 1, 0]], [[0, 0, 1], [0, 1, 0]], [np.inf, 1])[0]
    assert rotation(orsa_gym.look_at([1, 1, 1], 1 + aim, up="y")).approx_equal(expected, 1e-5)
