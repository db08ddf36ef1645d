"""Rooms, models and agents do, step for step, what they did in 0.1.0.

The tolerances allow for another processor's rounding, which the models magnify.
"""

import json

import numpy as np
import pytest

import orsa_gym
from orsa_gym.models.loading import model_hash
from tests import traces
from tests.support import ROOT

RECORDED = dict(np.load(ROOT / "tests/stored/v1/traces.npz"))
PRESETS = json.loads((ROOT / "tests/stored/v1/presets.json").read_text())


def check(name, trace, tolerance, **wider):
    assert {f"{name}/{key}" for key in trace} == {key for key in RECORDED if key.startswith(f"{name}/")}
    for key, values in trace.items():
        np.testing.assert_allclose(values, RECORDED[f"{name}/{key}"], atol=wider.get(key, tolerance), err_msg=key)


@pytest.mark.parametrize("env_id", traces.ROOMS)
def test_a_room_plays_the_episodes_that_it_played(env_id):
    check(f"room/{env_id}", traces.room_trace(env_id), 1e-4, image=1)


@pytest.mark.parametrize("name", traces.MODELS)
def test_a_shipped_model_gives_the_slots_that_it_gave(name):
    trace = traces.model_trace(name)
    check(f"model/{name}", trace, 2e-2)
    assert np.abs(trace["slots"] - RECORDED[f"model/{name}/slots"]).mean() < 2e-4


@pytest.mark.parametrize("env_id", traces.ROOMS)
def test_a_shipped_agent_acts_as_it_acted(env_id):
    check(f"agent/{env_id}", traces.agent_trace(env_id, RECORDED[f"agent/{env_id}/action"]), 2e-2)


@pytest.mark.parametrize("preset", traces.PRESETS)
def test_a_stored_model_of_any_preset_keeps_its_slots_and_its_hash(preset, tmp_path):
    folder = traces.write_preset(tmp_path, PRESETS[preset])
    check(f"preset/{preset}", traces.preset_trace(folder), 2e-3)
    model = orsa_gym.load_model(folder, "cpu")
    model.save(tmp_path / "again")
    assert model_hash(model) == model_hash(orsa_gym.load_model(tmp_path / "again")) == PRESETS[preset]["hash"]
