"""`import` reads what a source holds, or says what it left out."""

import json
import sys
import warnings

import gymnasium as gym
import h5py
import minari
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from minari.data_collector import EpisodeBuffer
from PIL import Image

import orsa_gym
from orsa_gym import OrsaError
from orsa_gym.cli.main import main
from tests.layouts import EYES, TRUTH, pictures, write_mulmon, write_nerf

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
MILLIMETRES = np.random.default_rng(1).integers(4000, size=(3, 16, 16), dtype=np.uint16)
POSE = np.array([[0, 0, 1, 5], [-1, 0, 0, 0.25], [0, -1, 0, 2], [0, 0, 0, 1]])


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").mkdir()
    return tmp_path / "source"


def convert(source, **options):
    """The dataset, and its warnings as one text."""
    folder = source if source.is_dir() else source.parent
    out = folder.parent / f"out{len(list(folder.parent.iterdir()))}"
    with warnings.catch_warnings(record=True, action="always") as caught:
        data = orsa_gym.import_dataset(source, out, progress=False, **options)
    return data, "\n".join(str(one.message) for one in caught)


def save(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, values) if path.suffix == ".npy" else Image.fromarray(values).save(path)


def write_frames(folder, frames, **shared):
    frames = [{"file_path": f"{n}.png", "transform_matrix": POSE.tolist()} | frame for n, frame in enumerate(frames)]
    for frame, picture in zip(frames, pictures(0), strict=False):
        if not (folder / frame["file_path"]).exists():
            save(folder / frame["file_path"], picture)
    (folder / "transforms.json").write_text(json.dumps({"fl_x": 20, "frames": frames} | shared))


@pytest.mark.parametrize(
    ("photo", "mask", "depth"),
    [
        ("a/{}.png", "a/{}_mask.png", "a/{}_depth.png"),
        ("{}.png", "{}.Mask.png", "{}-depth.tif"),
        ("a/rgba_0{}.png", "a/segmentation_0{}.png", "a/depth_0{}.npy"),
        ("images/{}.png", "masks/{}.png.png", "depth/{}.png"),
        ("a/color/frame{}.png", "a/gt_masks/frame{}.npy", "a/depth_maps/frame{}.png"),
        ("rgb/a/{}.png", "labels/a/00{}.png", "depths/a/{}.png"),
    ],
)
def test_masks_and_depth_beside_photos_come_in_as_such(source, photo, mask, depth):
    for n in range(3):
        for name, values in ((photo, pictures(0)), (mask, TRUTH), (depth, MILLIMETRES)):
            save(source / name.format(n), values[n])
    (episode,), said = convert(source)
    assert np.array_equal(episode.images, pictures(0))
    assert np.array_equal(episode.masks, TRUTH)
    assert (episode.depths, said) == (pytest.approx(MILLIMETRES / 1000), "")


@pytest.mark.parametrize(
    "name", ["0_normal.png", "9_mask.png", "0_mask.png", "0_depth.png", "pose/0.txt", "cameras.npz", "thumbs/0.png"]
)
def test_a_file_that_is_not_read_is_named_and_is_no_frame(source, name):
    for n in range(3):
        save(source / f"a/{n}.png", pictures(0)[n])
    (path := source / "a" / name).parent.mkdir(exist_ok=True)
    save(path, TRUTH[0]) if name.endswith("png") else path.write_text("1 0 0")
    data, said = convert(source)
    assert (list(map(len, data)), data.names) == ([3], ("images", "source_index"))
    assert ("masks were left out" if name == "0_mask.png" else name) in said


def test_alpha_is_kept_beside_a_picture_on_white(source):
    save(source / "a/0.png", np.dstack([pictures(0)[0], 85 * TRUTH[0]]))
    save(source / "a/1.png", pictures(0)[1])
    save(source / "a/1_alpha.png", 85 * TRUTH[1])
    save(source / "b/0.png", pictures(0)[2])
    (first, second), _ = convert(source)
    assert np.array_equal(first.alphas, 85 * TRUTH[:2])
    assert (first.images[TRUTH[:2] == 0] == 255).all()
    assert (second.alphas == 255).all()


@pytest.mark.parametrize("name", ["0_mask.png", "0_mask.jpg"])
def test_a_mask_with_a_soft_edge_is_one_object(source, name):
    save(source / "0.png", np.zeros((8, 256, 3), np.uint8))
    save(source / name, np.tile(np.arange(256, dtype=np.uint8), (8, 1)))
    assert np.bincount(convert(source)[0][0].masks[0, 0]) == pytest.approx([128, 128], abs=2)


def write_uorf(folder, pose_text=None):
    labels = np.pad(TRUTH[:, 2:-2, 2:-2], ((0, 0), (2, 2), (2, 2)))
    labels[0][labels[0] == 1] = 0  # an object that the first view does not show
    colors = np.array([[64, 64, 64], [0, 0, 255], [90, 200, 10], [250, 0, 0]], np.uint8)
    for scene, view in np.ndindex(2, 3):
        stem = f"{3 * scene + view:05d}_sc{scene:04d}_az{view:02d}"
        save(folder / f"{stem}.png", pictures(scene)[view])
        save(folder / f"{stem}_mask.png", colors[labels[view]])
        save(folder / f"{stem}_depth.npy", MILLIMETRES[view, ..., None] / 1000)
        np.savetxt(folder / f"{stem}_azi_rot.txt", np.eye(3))
        np.savetxt(folder / f"{stem}_RT.txt", POSE)
        if pose_text:
            (folder / f"{stem}_RT.txt").write_text(pose_text)
    return labels


def test_uorfs_flat_folder_gives_scenes_with_poses_labels_and_its_lens(source):
    labels = write_uorf(source)
    save(source / "00000_sc0000_az00_moved.png", pictures(5)[0])
    data, said = convert(source)
    assert np.array_equal([episode.images for episode in data], [pictures(0), pictures(1)])
    assert np.array_equal(data[1].masks, labels)
    assert data[1].depths == pytest.approx(MILLIMETRES / 1000)
    assert data[0].poses[0, :3].tolist() == [5, 0.25, 2]
    assert data.camera.intrinsics(width=16, height=16) == pytest.approx((16 * 350 / 320, 16 * 350 / 240, 8, 8))
    assert (data.camera.axes, "_moved.png" in said, "37.8° by 49.1°" in said) == ("opencv", True, True)
    assert convert(source, fovy=50, axes="opengl")[0].camera == orsa_gym.Camera(50)


@pytest.mark.parametrize(
    "text",
    ["\ufeff# pose\r\n0\t0\t1\t5\r\n-1 0 0 .25\r\n0 -1 0 2\r\n\r\n", json.dumps(POSE.tolist())],
    ids=["windows", "json"],
)
def test_a_pose_file_reads_the_same_however_it_was_saved(source, text):
    write_uorf(source, text)
    assert np.abs(convert(source)[0][0].poses[0]) == pytest.approx([5, 0.25, 2, 0.5, 0.5, 0.5, 0.5])


@pytest.mark.parametrize("text", ["0;0;1;5\n-1;0;0;0,25\n0;-1;0;2", "none", json.dumps(POSE.T.tolist())])
def test_a_bad_pose_file_is_named(source, text):
    write_uorf(source, text)
    with pytest.raises(OrsaError, match=r"az00_RT\.txt"):
        convert(source)


@pytest.mark.parametrize(
    "lens",
    [
        {"camera_model": "EQUIRECTANGULAR"},
        {"camera_model": "opencv_fisheye"},
        {"camera_model": "ORTHOPHOTO"},
        {"is_fisheye": True},
        {"latlong": True},
    ],
)
def test_a_camera_that_is_no_pinhole_is_refused_even_in_one_frame_or_with_fovy(source, lens):
    write_frames(source, [{}, lens], camera_model="OPENCV", is_fisheye=False)
    with pytest.raises(OrsaError, match="no pinhole"):
        convert(source, fovy=50)


@pytest.mark.parametrize("key", ["k1", "k2", "p2", "distortion_params", "time", "normal_file_path", "mask_path"])
def test_what_a_nerf_file_holds_and_a_dataset_cannot_is_named(source, key):
    write_frames(source, [{key: "gone.png" if key.endswith("path") else 0.01}], k3=0)
    assert ("gone.png" if key == "mask_path" else key) in convert(source, fovy=50)[1]


@pytest.mark.parametrize(
    ("lens", "expected"),
    [
        ({"fl_x": 240, "fl_y": 200, "cx": 100, "cy": 90, "w": 240, "h": 160}, (24, 20, 10, 9)),
        ({"camera_angle_x": np.pi / 2, "camera_angle_y": np.pi / 2}, (12, 8, 12, 8)),
        ({"fl_x": 240, "w": 240}, (24, 24, 12, 8)),
    ],
)
def test_oblong_pixels_and_an_off_centre_axis_give_true_intrinsics(source, lens, expected):
    write_nerf(source, lens)
    data, said = convert(source)
    assert (data.camera.intrinsics(width=24, height=16), said) == (pytest.approx(expected), "")


lenses = st.tuples(st.integers(90, 130), st.integers(70, 100), st.floats(80, 95), st.floats(80, 95), st.floats(-6, 6))


@settings(max_examples=15)
@given(st.lists(lenses, min_size=2, max_size=3), st.sampled_from([None, 48]))
def test_a_point_lands_where_the_camera_says_whatever_each_photos_size_and_lens(tmp_path_factory, lenses, height):
    source, frames, (x, y) = tmp_path_factory.mktemp("uneven") / "source", [], (0.12, -0.08)
    for n, (w, h, fx, fy, offset) in enumerate(lenses):
        cx, cy = w / 2 + offset, h / 2 - offset
        spot = np.hypot((np.arange(w) + 0.5 - cx) / fx - x, (np.arange(h)[:, None] + 0.5 - cy) / fy - y)
        save(source / f"{n}.png", (255 * np.exp(-((spot / 0.04) ** 2))).astype(np.uint8))
        save(source / f"{n}m.png", spot < 0.06)
        frames.append({"w": w, "h": h, "fl_x": fx, "fl_y": fy, "cx": cx, "cy": cy, "mask_path": f"{n}m.png"})
    write_frames(source, frames)
    data, _ = convert(source, height=height)
    fx, fy, cx, cy = data.camera.intrinsics(width=data.image_size[1], height=data.image_size[0])
    for name, tolerance in (("images", 0.1), ("masks", 1)):
        for frame in data[0].rectified(name, range(len(lenses))):
            weights = np.atleast_3d(frame)[..., 0]
            centre = (np.indices(weights.shape) * weights).sum((1, 2)) / weights.sum() + 0.5
            assert centre == pytest.approx([fy * y + cy, fx * x + cx], abs=tolerance)


def test_scenes_of_a_little_other_size_and_lens_keep_their_own_intrinsics(source):
    write_frames(source / "a", [{}])
    save(source / "b/0.png", pictures(0, 18)[0])
    write_frames(source / "b", [{}], fl_x=19)
    data, said = convert(source)
    assert [episode.intrinsics[0].tolist() for episode in data] == [[20, 20, 8, 8], [19, 19, 8, 8]]
    assert np.array_equal(data[1].images[0], pictures(0, 18)[0, :, 1:-1])
    assert "cropped" in said


@pytest.mark.parametrize(
    ("shared", "options", "scale"),
    [({}, {}, 1e-3), ({"integer_depth_scale": 2}, {}, 2), ({}, {"depth_scale": 0.5}, 0.5)],
)
def test_nerfs_masks_and_depth_are_read_and_missing_depth_is_unknown(source, shared, options, scale):
    for scene, n in np.ndindex(2, 3):
        save(source / f"{scene}/m/{n}.png", 255 * (TRUTH[n] > 0).astype(np.uint8))
        save(source / f"{scene}/d/{n}.png", MILLIMETRES[n])
    write_frames(source / "0", [{"mask_path": f"m/{n}.png"} for n in range(3)])
    write_frames(source / "1", [{"mask_path": f"m\\{n}", "depth_file_path": f"d/{n}.png"} for n in range(3)], **shared)
    data, said = convert(source, **options)
    assert np.array_equal(data[1].masks, TRUTH > 0)
    assert data[1].depths == pytest.approx(MILLIMETRES * float(scale))
    assert (data[0].depths.any(), "unknown" in said) == (False, True)


def test_nerfs_lists_of_files_keep_its_splits_apart(source):
    write_frames(source, 3 * [{}], train_filenames=["./0.png", "2"], test_filenames=["1.png", "7.png"])
    train, said = convert(source)
    assert np.array_equal(train[0].images, pictures(0)[::2])
    assert "1.png" in said
    test, said = convert(source / "transforms.json", split="test")
    assert np.array_equal(test[0].images, pictures(0)[1:2])
    assert "1 listed frame has no file" in said
    with pytest.raises(OrsaError, match="no split 'val'"):
        convert(source, split="val")


@pytest.mark.parametrize(
    "second", ["clevr_multi_viewpoint_1_1.h5", "clevr_multi_1_1_viewpoint.hdf5", "clevr_multi_1_1.h5"]
)
def test_oclocs_poses_are_found_wherever_their_files_name_says_viewpoint(source, second):
    path = source / "clevr_multi_1_1.h5"
    with h5py.File(path, "w") as file, h5py.File(source / "clevr_multi_viewpoint_1_2.h5", "w") as other:
        file["training/image"], other["training/viewpoint"] = pictures(0)[None], np.zeros((1, 3, 5))
    assert "clevr_multi_viewpoint_1_2.h5" in convert(path, fovy=50)[1]
    with h5py.File(source / second, "a") as file:
        file["training/viewpoint"] = [3 * [[0, 1, 0.8, 0.6, 10]]]
    data, said = convert(path, fovy=50)
    assert (data[0].poses[0, :3], said) == (pytest.approx([0, 8, 6]), "")
    with pytest.raises(OrsaError, match="known axes"):
        convert(path, fovy=50, axes="opencv")
    with pytest.raises(OrsaError, match="only viewpoints"):
        convert(source / "clevr_multi_viewpoint_1_2.h5")


def test_mulmons_paths_may_start_from_the_folder_above(source, monkeypatch):
    write_mulmon(source)
    index = source / "clevr_mv_train.json"
    index.write_text(index.read_text().replace("data\\\\", "source/data/"))
    monkeypatch.chdir(source)
    data = orsa_gym.import_dataset(index.name, source / "out", progress=False)
    assert np.array_equal(data[1].images, pictures(1))
    assert data[1].poses[:, :3] == pytest.approx(EYES)


@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
def test_minari_gives_images_masks_and_depth_in_each_of_its_formats(source, monkeypatch, capsys, data_format):
    backend = pytest.importorskip("h5py" if data_format == "hdf5" else "pyarrow").__name__
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(source))
    seen = {"image": pictures(0), "depth": MILLIMETRES.astype(np.float32), "segmentation": TRUTH.astype(np.int32)}
    space = gym.spaces.Dict({key: gym.spaces.Box(0, 255, rows.shape[1:], rows.dtype) for key, rows in seen.items()})
    ends = [False, True]
    episode = EpisodeBuffer(observations=seen, actions=[1, 0], rewards=[0, 1], terminations=ends, truncations=ends)
    with warnings.catch_warnings(action="ignore"):  # of absent authors and links
        minari.create_dataset_from_buffers(
            "a-v0", [episode], observation_space=space, action_space=gym.spaces.Discrete(2), data_format=data_format
        )
    (stored,), said = convert(source / "a-v0")
    assert (stored.actions.tolist(), said) == ([0, 1, 0], "")
    for name, values in {"images": pictures(0), "masks": TRUTH, "depths": MILLIMETRES}.items():
        assert np.array_equal(stored[name], values)
    monkeypatch.setitem(sys.modules, backend, None)
    assert main(["import", str(source / "a-v0"), "--out", str(source / "none")]) == 1
    assert f"needs {backend}" in capsys.readouterr().err


def test_a_resume_from_a_source_that_has_changed_is_refused(source, tmp_path):
    save(source / "b/0.png", pictures(0)[0])
    orsa_gym.import_dataset(source, tmp_path / "out", progress=False)
    save(source / "a/0.png", pictures(0)[1])
    with pytest.raises(OrsaError, match="other scenes"):
        orsa_gym.import_dataset(source, tmp_path / "out", resume=True, progress=False)


def test_an_import_begun_with_one_plain_camera_is_resumed_with_it(source, tmp_path):
    """As release 0.1.0 left it: no intrinsics, and no depth_scale among its settings."""
    for scene in "ab":
        write_frames(source / scene, [{}], cx=8.5)
    settings = {
        "source": "source",
        "layout": "nerf",
        "axes": "opengl",
        "up": "z",
        "image_key": "image",
        "pose_key": "pose",
    }
    with orsa_gym.DatasetWriter(tmp_path / "out", orsa_gym.Camera(43.6), made_with=settings) as writer:
        writer.add_episode(pictures(0)[:1], poses=[POSE], source_index=[0])
    with pytest.warns(UserWarning, match="intrinsics were left out"):
        data = orsa_gym.import_dataset(source, tmp_path / "out", resume=True, progress=False)
    assert [episode.source_index[0] for episode in data] == [0, 1]


@pytest.mark.parametrize("option", [{"fovy": 50}, {"up": "y"}, {"depth_scale": 2}, {"image_key": "rgb"}])
def test_an_option_that_had_no_effect_is_named(source, option):
    save(source / "0.png", pictures(0)[0])
    assert next(iter(option)) in convert(source, **option)[1]
