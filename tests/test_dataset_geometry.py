"""Depth, each frame's own intrinsics, and arrays that lack the form for their name."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orsa_gym import Camera, DatasetWriter, OrsaError, load_dataset
from tests.support import ROOT

HEIGHT, WIDTH = 24, 32
CAMERA = Camera.from_intrinsics(40, 36, 15, 13, width=WIDTH, height=HEIGHT, axes="opencv", up="y", floor=0.4)
BLANK = np.zeros((2, HEIGHT, WIDTH, 3), np.uint8)


def write(folder, images=BLANK, **arrays):
    with DatasetWriter(folder, CAMERA) as writer:
        writer.add_episode(images, **arrays)
    return load_dataset(folder)


def photograph(fx, fy, cx, cy):
    """A slanted wall with a ramp of colour and a painted square, in closed form."""
    x, y = np.meshgrid((np.arange(WIDTH) + 0.5 - cx) / fx, (np.arange(HEIGHT) + 0.5 - cy) / fy)
    image = (128 + 120 * np.stack([x, y, 0 * x], -1)).round().astype(np.uint8)
    return {"images": image, "depths": 2 / (1 - x / 4), "masks": 7 * ((abs(x) < 0.2) & (y > 0)).astype(np.uint8)}


def test_a_camera_keeps_its_floor_and_intrinsics_and_can_be_resumed(tmp_path):
    assert write(tmp_path).camera == CAMERA
    DatasetWriter(tmp_path, CAMERA, resume=True).close()
    with pytest.raises(OrsaError, match="another camera"):
        DatasetWriter(tmp_path, Camera(CAMERA.fovy_degrees, "opencv", "y"), resume=True)


@settings(max_examples=20)
@given(st.floats(24, 30), st.floats(22, 27), st.floats(14, 17), st.floats(11, 14), st.booleans())
def test_a_frame_with_its_own_intrinsics_is_read_as_the_datasets_camera_would_see_it(
    tmp_path_factory, fx, fy, cx, cy, as_matrix
):
    own, expected = photograph(fx, fy, cx, cy), photograph(40, 36, 15, 13)
    intrinsics = [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] if as_matrix else [fx, fy, cx, cy]
    (episode,) = write(tmp_path_factory.mktemp("data"), intrinsics=[intrinsics], **{n: [v] for n, v in own.items()})
    assert np.array_equal(episode.images[0], own["images"])
    assert episode.rectified("images", [0])[0].astype(int) == pytest.approx(expected["images"].astype(int), abs=1)
    assert episode.rectified("depths", [0])[0] == pytest.approx(expected["depths"], abs=0.015)
    masks = episode.rectified("masks", [0])[0]
    assert set(masks.flat) == {0, 7}
    assert (masks == expected["masks"]).mean() > 0.93


def test_depth_is_unknown_where_a_narrower_frame_saw_nothing(tmp_path):
    intrinsics = [[80, 72, 15, 13], [40, 36, 15, 13]]
    (episode,) = write(tmp_path, depths=np.ones(BLANK.shape[:3]), intrinsics=intrinsics)
    assert episode.rectified("depths", [0, 1]).mean((1, 2)) == pytest.approx([0.25, 1], abs=0.04)


def test_every_mark_of_a_gap_in_depth_reads_as_zero(tmp_path):
    depths = np.full(BLANK.shape[:3], 1.5, np.float16)
    depths[0, 0, :4] = np.nan, np.inf, -1, 0
    data = write(tmp_path, depths=depths)
    read = data[0].rectified("depths", [0])
    assert (data.has_depths, read.dtype, read[0, 0, :5].tolist()) == (True, np.float32, [0, 0, 0, 0, 1.5])


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"intrinsics": 2 * [[40, 0, 16, 12]]}, "positive focal"),
        ({"intrinsics": 2 * [[40, 40, np.nan, 12]]}, "finite"),
        ({"intrinsics": 2 * [[[40, 0, 0], [0, 40, 0], [16, 12, 1]]]}, "matrix"),
        ({"ragged": [[1], [1, 2]]}, "'ragged' must have the same shape"),
        ({"__metadata__": [1, 2]}, "choose another"),
    ],
)
def test_an_impossible_array_is_refused_before_anything_is_written(tmp_path, arrays, cause):
    with pytest.raises(OrsaError, match=cause):
        write(tmp_path / "out", **arrays)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("masks", np.full(BLANK.shape[:3], -1.5)),
        ("masks", np.full(BLANK.shape[:3], -1)),
        ("masks", BLANK),
        ("depths", np.ones(BLANK.shape[:3], np.uint16)),
        ("arrangement", np.zeros((2, 2), int)),
        ("object_present", np.ones(2, bool)),
        ("object_positions", np.ones((2, 4, 2))),
    ],
)
def test_an_array_of_another_form_is_stored_with_a_warning_and_refused_for_a_model(tmp_path, name, values):
    with pytest.warns(UserWarning, match=name):
        data = write(tmp_path, **{name: values})
    assert np.array_equal(data[0][name], values)
    assert not data.has_depths
    with pytest.raises(OrsaError, match=f"{tmp_path}: '{name}' must be"):
        data[0].arrangements() if name == "arrangement" else data[0].rectified(name, [0])


def test_the_stored_version_2_dataset_opens_whole():
    """Its writer was never closed, so the manifest lists only the first of its two shards."""
    data = load_dataset(ROOT / "tests/stored/v2/dataset")
    assert data.camera == Camera(50, "opencv", "y", floor=0.4, pixel_aspect=1.25, principal_point=(0.5, 0.25))
    assert [(len(episode), episode.images.max(), episode.depths.max()) for episode in data] == [(1, 1, 1), (2, 2, 2)]
    assert data[1].intrinsics.tolist() == 2 * [[4, 5, 2, 1]]
    assert data.fingerprint()[:16] == "2ab06b509919f760"
