import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file

from benchmarks.conventions import OTHER_CAMERA
from orsa_gym import Camera, DatasetWriter, OrsaError, load_dataset
from orsa_gym.data import writer as writer_module
from tests.support import contents


def episode(length, seed=0):
    rng = np.random.default_rng(seed)
    return {
        "images": rng.integers(256, size=(length, 8, 12, 3), dtype=np.uint8)[:, ::-1],
        "poses": np.hstack([rng.random((length, 3)), np.tile([1, 0, 0, 0], (length, 1))]).astype(np.float32),
        "flags": rng.random(length) < 0.5,
    }


def write(folder, *episodes):
    with DatasetWriter(folder, OTHER_CAMERA) as writer:
        for arrays in episodes:
            writer.add_episode(**arrays)
    return folder


@given(st.lists(st.integers(1, 9), min_size=1, max_size=6))
def test_episodes_of_any_lengths_come_back_exactly_across_shards(tmp_path_factory, lengths):
    episodes = [episode(length, seed) for seed, length in enumerate(lengths)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer_module, "_SHARD_BYTES", 2000)
        dataset = load_dataset(write(tmp_path_factory.mktemp("data"), *episodes))
    assert (dataset.camera, [len(stored) for stored in dataset]) == (OTHER_CAMERA, lengths)
    for stored, given_arrays in zip(dataset, episodes, strict=True):
        for name, array in given_arrays.items():
            np.testing.assert_array_equal(getattr(stored, name), array, strict=True)
        assert np.array_equal(stored.take("images", [-1, 0]), given_arrays["images"][[-1, 0]])


def test_shards_are_plain_safetensors(tmp_path):
    write(tmp_path, episode(3))
    assert np.array_equal(load_file(tmp_path / "shard-00000.safetensors")["images"], episode(3)["images"])


def test_only_images_are_required(tmp_path):
    with DatasetWriter(tmp_path) as writer:
        writer.add_episode(episode(2)["images"])
    (stored,) = load_dataset(tmp_path)
    assert stored.keys() == ["images"]
    assert not hasattr(stored, "poses")


def test_a_dataset_can_go_to_a_worker_process(tmp_path):
    copy = pickle.loads(pickle.dumps(load_dataset(write(tmp_path, episode(3)))))
    assert np.array_equal(copy[0].poses, episode(3)["poses"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"images": np.zeros((3, 8, 12, 3))}, "uint8"),
        ({"images": np.zeros((3, 3, 8, 12), np.uint8)}, "shape"),
        ({"images": np.zeros((3, 9, 9, 3), np.uint8)}, "same arrays"),
        ({"poses": np.full((3, 7), np.nan)}, "not finite"),
        ({"poses": np.zeros((3, 7))}, "unit quaternion"),
        ({"poses": np.zeros((3, 3, 3))}, "3x4 or 4x4"),
        ({"flags": np.zeros(2, bool)}, "a row for each"),
        ({"flags": ["a", "b", "c"]}, "numbers"),
        ({"extra": np.zeros(3)}, "same arrays"),
    ],
)
def test_a_bad_episode_is_refused_and_the_good_ones_are_kept(tmp_path, change, cause):
    with pytest.raises(OrsaError, match=cause):
        write(tmp_path, episode(4), episode(3) | change)
    assert [len(stored) for stored in load_dataset(tmp_path)] == [4]


def test_a_writer_refuses_a_folder_in_use(tmp_path):
    before = contents(write(tmp_path, episode(2)))
    with pytest.raises(OrsaError, match="already holds"):
        DatasetWriter(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["manifest.json", "shard-00000.safetensors"])
@pytest.mark.parametrize("keep", [0, 20, -10, None], ids=["empty", "head", "cut", "deleted"])
def test_a_damaged_file_is_named(tmp_path, name, keep):
    path = write(tmp_path, episode(3)) / name
    if keep is None:
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(OrsaError, match=name):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 99}, "upgrade orsa-gym"),
        ({"format": "orsa-gym-model"}, "not an orsa-gym dataset"),
        ({"shards": [{"file": "shard-00000.safetensors", "offsets": [0, 99]}]}, "shard-00000"),
        ({"shards": [{"file": "shard-00000.safetensors", "offsets": [0, 5, 3]}]}, "offsets"),
        ({"camera": {"fovy_degrees": -1}}, "manifest.json.*fovy_degrees"),
    ],
)
def test_a_manifest_that_does_not_fit_is_refused(tmp_path, change, cause):
    path = write(tmp_path, episode(3)) / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(OrsaError, match=cause):
        load_dataset(tmp_path)


@pytest.mark.parametrize("arguments", [(0,), (180,), (float("nan"),), ("60",), (60, "unity"), (60, "opengl", "w")])
def test_an_impossible_camera_is_refused(arguments):
    with pytest.raises(OrsaError):
        Camera(*arguments)
