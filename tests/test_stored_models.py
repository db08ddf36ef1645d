"""A model and a checkpoint in format version 2. They must open for good, so never write them again."""

import json
import shutil

import pytest
import torch

import orsa_gym
from tests.support import ROOT, observe_all

STORED = ROOT / "tests/stored/v2"
DATA = ROOT / "tests/stored/v1/dataset"
EXPECTED = json.loads((STORED / "expected-slots.json").read_text())


def assert_gives_slots(model, name):
    episode = orsa_gym.load_dataset(DATA)[0]
    slots = observe_all(model, episode.images[None], episode.poses[None]).slots[0]
    torch.testing.assert_close(slots, torch.tensor(EXPECTED[name]), atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", ["model", "own-model"])
def test_a_stored_model_gives_the_slots_that_it_gave(name):
    assert json.loads((STORED / name / "config.json").read_text())["format_version"] == 2
    assert_gives_slots(orsa_gym.load_model(STORED / name, "cpu"), name)


def test_a_stored_run_ends_as_the_unbroken_one_did(tmp_path):
    """It stopped after 3 of 6 steps, with a memory carried over."""
    run = shutil.copytree(STORED / "pretrain-run", tmp_path / "run")
    model = orsa_gym.pretrain(DATA, run, resume=True, device="cpu", progress=False)
    assert (model.made_with["spent"]["steps"], model.made_with["learning_rate"]) == (6, 0.05)
    assert_gives_slots(model, "pretrain-run")
