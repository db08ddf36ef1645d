"""The tracker's thresholds are settings like any other."""

import re
from dataclasses import fields, replace

import pytest
import torch

import orsa_gym
from orsa_gym.models.geo.config import Tuning
from orsa_gym.models.loading import model_hash
from tests.support import ROOT, observe_all, stacked


def test_a_threshold_changes_the_slots_and_the_hash_and_is_saved(model, views, tmp_path):
    tuned = type(model)(replace(model.config, evidence_half=5.0, occlusion_ramp=(0.0, 0.2)))
    tuned.load_state_dict(model.state_dict())
    tuned.save(tmp_path / "tuned")
    loaded, scenes = orsa_gym.load_model(tmp_path / "tuned", "cpu"), [stacked(views, n, 2) for n in ("images", "poses")]
    assert model_hash(loaded) == model_hash(tuned) != model_hash(model)
    before, after, again = (observe_all(each, *(s[:, :1] for s in scenes)).slots for each in (model, tuned, loaded))
    assert torch.equal(after, again)
    assert (after - before)[..., -1].max() > 0.1


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("typical_radius", 0.0, "must be positive"),
        ("gate_sizes", float("nan"), "finite"),
        ("guess_std", (0.3, 0.4), "must be 8 finite"),
        ("shadow_ramp", (-0.4, -0.35), "same order"),
        ("point_weight", -1.0, "cannot be negative"),
    ],
)
def test_a_threshold_that_makes_no_sense_is_named(model, name, value, cause):
    with pytest.raises(orsa_gym.OrsaError, match=f"{name}.*{cause}"):
        replace(model.config, **{name: value})


def test_every_threshold_is_read_and_the_manual_names_no_other():
    names = {field.name for field in fields(Tuning)}
    source = "".join(path.read_text() for path in (ROOT / "orsa_gym/models/geo").glob("*.py"))
    assert names <= set(re.findall(r"config\.(\w+)", source))
    quoted = set(re.findall(r"`([a-z]+(?:_[a-z]+)+)`", (ROOT / "docs/tracker.md").read_text()))
    assert quoted - names <= {"model_args", "last_view"}
