"""A dataset can be read while it is written, and knows its own content."""

import json
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orsa_gym import Camera, DatasetWriter, OrsaError, load_dataset
from orsa_gym.data.dataset import is_being_written
from tests.support import ROOT

V1 = ROOT / "tests/stored/v1/dataset"
# It forks a child that outlives it, as the workers of a vector environment may.
WRITER = """
import os, sys, numpy as np, orsa_gym
writer = orsa_gym.DatasetWriter(sys.argv[1], save_seconds=0)
if not os.fork():
    sys.stdin.read()
    os._exit(0)
for number in range(10**6):
    writer.add_episode(np.full((1 + number % 3, 4, 4, 3), number % 256, np.uint8))
    if not number:
        print(flush=True)
"""


def images(number):
    return np.full((1 + number % 3, 4, 4, 3), number % 256, np.uint8)


def write(folder, numbers, camera=None, **options):
    with DatasetWriter(folder, camera, **options) as writer:
        for number in numbers:
            writer.add_episode(images(number))
    return load_dataset(folder)


def holds_in_order(dataset):
    return all(np.array_equal(episode.images, images(number)) for number, episode in enumerate(dataset))


def test_a_reader_follows_another_process_until_it_is_killed(tmp_path):
    command = [sys.executable, "-c", WRITER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            dataset = load_dataset(tmp_path)
            while len(dataset) < 50:
                assert dataset.being_written
                dataset.refresh()
                assert len(load_dataset(tmp_path)) >= len(dataset)
        finally:
            process.send_signal(signal.SIGKILL)
        process.wait()
        assert not dataset.being_written
    dataset.refresh()
    kept = len(dataset)
    write(tmp_path, range(kept, kept + 2), resume=True)
    assert dataset.refresh() == 2
    assert holds_in_order(dataset)
    assert not any(tmp_path.glob(".*"))


def test_episodes_show_once_saved_and_a_copy_sees_the_same_ones(tmp_path):
    assert not is_being_written(tmp_path / "data")
    with DatasetWriter(tmp_path / "data") as writer:
        assert is_being_written(tmp_path / "data")
        writer.add_episode(images(0))
        writer.flush()
        dataset = load_dataset(tmp_path / "data")
        writer.add_episode(images(1))
        assert dataset.refresh() == 0
    copy = pickle.loads(pickle.dumps(dataset))
    assert (len(copy), copy.refresh(), copy.refresh(), copy.being_written) == (1, 1, 0, False)
    with pytest.raises(OrsaError, match="closed"):
        writer.add_episode(images(2))


def test_a_writer_saves_when_its_seconds_have_passed(tmp_path, monkeypatch):
    now = [0]
    monkeypatch.setattr("orsa_gym.data.writer.time.monotonic", lambda: now[0])
    with DatasetWriter(tmp_path, save_seconds=5) as writer:
        for now[0] in range(1, 13):
            writer.add_episode(images(0))
        assert len(load_dataset(tmp_path)) == 10


@pytest.mark.parametrize("seconds", [-1, float("nan"), "5"])
def test_an_impossible_time_between_saves_is_refused(tmp_path, seconds):
    with pytest.raises(OrsaError, match="save_seconds"):
        DatasetWriter(tmp_path, save_seconds=seconds)


def test_bytes_written_are_linear_in_the_shards_and_memory_is_flat(tmp_path, monkeypatch):
    written, held = [0], []
    monkeypatch.setattr(os, "fsync", lambda file: written.append(written.pop() + os.fstat(file).st_size))
    monkeypatch.setattr(sys, "intern", str)  # pathlib interns each name, in a table that grows in rare leaps
    with DatasetWriter(tmp_path, save_seconds=0) as writer:
        tracemalloc.start()
        for _ in range(2):
            for number in range(150):
                writer.add_episode(images(number))
            held.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert written[0] < 1.1 * sum(path.stat().st_size for path in tmp_path.iterdir())
    assert held[1] - held[0] < 15_000


@settings(max_examples=15)
@given(st.lists(st.integers(0, 255), min_size=2, max_size=6))
def test_a_fingerprint_depends_on_the_content_alone(tmp_path_factory, numbers):
    folder = tmp_path_factory.mktemp("data")
    start = write(folder / "start", numbers[:-1]).fingerprint()
    whole = write(folder / "whole", numbers, save_seconds=0, made_with={"by": "another tool"})
    assert whole.fingerprint(len(numbers) - 1) == start != whole.fingerprint()
    assert write(folder / "camera", numbers[:-1], Camera(60)).fingerprint() != start
    assert write(folder / "other", [*numbers[:-1], (numbers[-1] + 3) % 256]).fingerprint() != whole.fingerprint()
    with pytest.raises(OrsaError, match="episodes"):
        whole.fingerprint(len(numbers) + 1)


def test_a_version_1_dataset_grows_under_its_reader_and_keeps_its_fingerprint(tmp_path):
    folder = shutil.copytree(V1, tmp_path / "old")
    shutil.copy(folder / "shard-00000.safetensors", folder / "shard-00001.safetensors")  # as a killed job left it
    old = load_dataset(folder)
    count, fingerprint = len(old), load_dataset(V1).fingerprint()
    episodes = [{name: episode[name] for name in old.names} for episode in old]
    for out in (folder, tmp_path / "new"):
        with DatasetWriter(out, old.camera, consecutive=True, resume=True, save_seconds=0) as writer:
            for arrays in episodes:
                writer.add_episode(**arrays)
    assert old.refresh() == count
    assert old.fingerprint(count) == fingerprint == load_dataset(tmp_path / "new").fingerprint()
    assert np.array_equal(old[-1].images, episodes[-1]["images"])
    assert json.loads((folder / "manifest.json").read_text())["format_version"] == 2


@pytest.mark.parametrize("more", [0, 1])
@pytest.mark.parametrize(
    "harm",
    [
        shutil.rmtree,
        lambda folder: folder.rename(folder.with_name("moved")),
        lambda folder: (shutil.rmtree(folder), folder.mkdir()),
        *(lambda folder, n=n: (folder / f"shard-0000{n}.safetensors").unlink() for n in range(3)),
    ],
    ids=["removed", "moved", "emptied", "first shard", "middle shard", "last shard"],
)
def test_a_writer_says_when_its_work_has_vanished(tmp_path, harm, more):
    writer = DatasetWriter(tmp_path / "data", save_seconds=0)
    for number in range(3):
        writer.add_episode(images(number))
    harm(tmp_path / "data")
    with pytest.raises(OrsaError, match=r"removed|missing"), writer:
        [writer.add_episode(images(3)) for _ in range(more)]


def test_a_change_of_directory_moves_neither_writer_nor_reader(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with DatasetWriter("data", save_seconds=0) as writer:
        writer.add_episode(images(0))
        dataset = load_dataset("data")
        monkeypatch.chdir(tmp_path / "data")
        writer.add_episode(images(1))
    assert dataset.refresh() == 1


def test_a_reader_says_when_its_dataset_was_replaced(tmp_path):
    dataset = write(tmp_path / "data", [0])
    shutil.rmtree(tmp_path / "data")
    write(tmp_path / "data", [5, 6], save_seconds=0)
    with pytest.raises(OrsaError, match="replaced"):
        dataset.refresh()


def test_a_gap_among_unlisted_shards_is_named(tmp_path):
    with DatasetWriter(tmp_path / "data", save_seconds=0) as writer:
        for number in range(3):
            writer.add_episode(images(number))
        copy = shutil.copytree(tmp_path / "data", tmp_path / "copy", ignore=shutil.ignore_patterns("shard-00001*"))
    with pytest.raises(OrsaError, match="shard-00001"):
        load_dataset(copy)


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/datasets.md").read_text(), re.DOTALL)), {})
    assert load_dataset("data/mine").has_depths
    assert len(load_dataset("data/growing")) == 2
