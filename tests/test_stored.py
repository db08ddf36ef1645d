"""The folders in stored/ were written in format version 1. They must open for good, so never write them again."""

import json
import shutil
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import orsa_gym
from orsa_gym import OrsaError
from orsa_gym.sb3 import load_agent
from tests.layouts import write_clevr, write_mulmon, write_nerf
from tests.support import ROOT, observe_all

STORED = ROOT / "tests/stored/v1"
EXPECTED = json.loads((STORED / "expected.json").read_text())
OPENERS = {
    "dataset": lambda folder: orsa_gym.load_dataset(folder)[-1].images,
    "model": orsa_gym.load_model,
    "agent": load_agent,
}
WRITERS = {"clevr": write_clevr, "mulmon": write_mulmon, "nerf": write_nerf}
ODD_VALUES = st.sampled_from([None, True, -1, 0, 0.5, 3, 10**9, 10**400, np.nan, "", "../x", [], [[]], 3 * [10**6], {}])


def test_the_dataset_opens_whole():
    data = orsa_gym.load_dataset(STORED / "dataset")
    sums = {name: [float(episode[name].sum(dtype=float)) for episode in data] for name in data.names}
    assert sums == {name: pytest.approx(values) for name, values in EXPECTED["sums"].items()}
    assert (data.camera, data.consecutive) == (orsa_gym.Camera(60), True)


def test_the_model_draws_what_it_drew():
    model, episode = orsa_gym.load_model(STORED / "model", "cpu"), orsa_gym.load_dataset(STORED / "dataset")[0]
    slots = observe_all(model, episode.images[None, :1], episode.poses[None, :1]).slots
    drawn = model.decode(slots, episode.poses[:1], 4).rgb.flatten().tolist()
    assert drawn == pytest.approx(EXPECTED["drawn"], abs=5e-3)


def test_the_agent_values_its_first_observation_as_it_did():
    agent = load_agent(STORED / "agent", "cpu")
    with agent.make_env() as env:
        seen = agent.policy.obs_to_tensor(env.reset(seed=0)[0])[0]
    assert agent.policy.predict_values(seen).item() == pytest.approx(EXPECTED["value"], abs=5e-3)


@pytest.mark.parametrize("kind", OPENERS)
def test_a_format_from_the_future_is_named(tmp_path, kind):
    index = next(shutil.copytree(STORED / kind, tmp_path / kind).glob("*.json"))
    index.write_text(json.dumps(json.loads(index.read_text()) | {"format_version": 99}))
    with pytest.raises(OrsaError, match=f"{index} has format version 99.*upgrade"):
        OPENERS[kind](index.parent)


@pytest.mark.parametrize(
    ("kind", "path", "value"),
    [
        ("dataset", ["arrays", "images", "shape"], [9000, 16, 3]),
        ("dataset", ["arrays", "poses", "shape"], [2**40]),
        ("dataset", ["shards", 0, "offsets"], [0, 10**6]),
        ("model", ["model", "width"], 10**6),
        ("model", ["model", "image_size"], [16, 10**6]),
        ("agent", ["policy", "arguments", "net_arch"], [10**6]),
        ("agent", ["policy", "arguments", "net_arch"], 99 * [8]),
    ],
)
def test_a_size_past_the_limits_is_refused(tmp_path, kind, path, value):
    index = next(shutil.copytree(STORED / kind, tmp_path / kind).glob("*.json"))
    entries = parent = json.loads(index.read_text())
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    index.write_text(json.dumps(entries))
    with pytest.raises(OrsaError, match=r"limit|whole number from"):
        OPENERS[kind](index.parent)


def places(value):
    for key, part in value.items() if isinstance(value, dict) else enumerate(value[:2]):
        yield value, key
        if isinstance(part, dict | list) and key != "made_with":
            yield from places(part)


def damage(folder, data):
    """Change one entry of a JSON file, or some bytes of any file."""
    if data.draw(st.integers(0, 3)):
        path = data.draw(st.sampled_from(sorted(folder.rglob("*.json"))))
        entries = json.loads(path.read_text())
        parent, key = data.draw(st.sampled_from(list(places(entries))))
        parent[key] = data.draw(ODD_VALUES)
        if data.draw(st.integers(0, 7)) == 7:
            del parent[key]
        path.write_text(json.dumps(entries))
    else:
        path = data.draw(st.sampled_from(sorted(folder.rglob("*.*"))))
        content, start = path.read_bytes(), data.draw(st.integers(0, 200))
        patch = data.draw(st.binary(min_size=1, max_size=4))
        path.write_bytes(content[:start] + patch + content[start + len(patch) :] * data.draw(st.booleans()))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", OPENERS | WRITERS)
@settings(max_examples=120)
@given(data=st.data())
def test_a_damaged_folder_opens_or_is_refused_clearly(tmp_path_factory, kind, data):
    folder = tmp_path_factory.mktemp(kind)
    shutil.copytree(STORED / kind, folder, dirs_exist_ok=True) if kind in OPENERS else WRITERS[kind](folder)
    damage(folder, data)
    with suppress(OrsaError):
        OPENERS[kind](folder) if kind in OPENERS else orsa_gym.import_dataset(folder, folder / "out", progress=False)
    shutil.rmtree(folder)
