"""The example, on a tiny random DINOv2, so that nothing is downloaded."""

import ast

import pytest
import torch

import orsa_gym
from tests.support import ROOT


def test_the_example_imports_only_public_names():
    tree = ast.parse((ROOT / "examples/dinov2_slots.py").read_text())
    (ours,) = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and "orsa_gym" in node.module)
    assert ours.module == "orsa_gym"
    assert {name.name for name in ours.names} <= set(orsa_gym.__all__)


def test_the_example_learns_and_leaves_its_backbone_as_it_was(views, tmp_path):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    backbone = transformers.Dinov2Model(
        transformers.Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=56)
    )
    backbone.save_pretrained(tmp_path / "backbone")
    sizes = {"backbone": str(tmp_path / "backbone"), "grid": 4, "width": 32}
    options = {"preset": "examples.dinov2_slots:Dinov2Slots", "model_args": sizes, "progress": False, "device": "cpu"}
    first, last = (orsa_gym.pretrain(views, tmp_path / str(steps), steps=steps, **options) for steps in (1, 60))
    batch = {"images": views[0].images[None, :2]}
    assert last.loss(batch) < 0.7 * first.loss(batch)
    torch.testing.assert_close(last.backbone.state_dict(), backbone.state_dict(), atol=0, rtol=0)
    assert 0 < orsa_gym.evaluate(tmp_path / "60", views, progress=False).miou_observed < 1
