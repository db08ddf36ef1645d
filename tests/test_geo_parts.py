"""The parts of the default model that have no weights."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from orsa_gym.models.orsa.geo.fusion import fuse
from orsa_gym.models.orsa.geo.model import _choose_pixels
from orsa_gym.models.orsa.geo.solids import Solids


def test_two_views_at_right_angles_triangulate():
    """The object is at (1, 2). Each view is right about its bearing, and a metre wrong about its distance."""
    place, sureness, weights = torch.zeros(1, 2), torch.zeros(1, 4), torch.tensor([[0.5, 0.005, 0.2]])
    for right, guess in (([1.0, 0.0], [1.0, 3.0]), ([0.0, 1.0], [2.0, 2.0])):
        fused = fuse(sureness, weights, torch.tensor([right]), torch.tensor([guess]) - place)
        place, sureness = place + fused.move, fused.sureness
    assert place[0].tolist() == pytest.approx([1, 2], abs=0.03)
    assert fused.shape_gain.item() == pytest.approx(0.5, abs=0.01)


@given(st.integers(0, 10_000))
def test_fusion_is_weighted_least_squares_and_stays_bounded(seed):
    rng, sureness = np.random.default_rng(seed), torch.zeros(1, 4, dtype=torch.float64)
    for _ in range(12):
        angle, weights, offset = rng.uniform(0, 7), rng.uniform(0, 0.5, 3), rng.normal(size=2)
        axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        new, old = axes.T @ np.diag(weights[:2]) @ axes, sureness[0, [0, 1, 1, 2]].view(2, 2).numpy()
        move, _, sureness = fuse(sureness, *(torch.tensor(array)[None] for array in (weights, axes[0], offset)))
        assert move[0].numpy() == pytest.approx(np.linalg.solve(old + new + 0.004 * np.eye(2), new @ offset))
        assert sureness.abs().max() <= 1


def test_rays_fall_on_both_sides_of_an_edge_alike():
    images = torch.zeros(400, 64, 64, 3)
    images[:200, :, 31:], images[200:, :, 32:] = 1, 1
    chosen = _choose_pixels(images, torch.Generator().manual_seed(0))
    assert images[..., 0].flatten(1).gather(1, chosen).mean() == pytest.approx(0.5, abs=0.015)
    assert ((chosen % 64 - 31).abs() <= 1).float().mean() == pytest.approx(0.52, abs=0.02)


def test_rays_that_clearly_miss_a_solid_leave_no_specks():
    solid = torch.zeros(1, 1, 64)  # a ball of radius 0.31 at the origin, within a hull of flat faces
    torch.manual_seed(0)
    rays = torch.nn.functional.normalize(torch.randn(1, 100_000, 3), dim=-1)
    aside = torch.nn.functional.normalize(torch.linalg.cross(rays, torch.randn_like(rays)), dim=-1)
    hits, misses = (Solids().cross(solid, torch.ones(1, 1, 1), gap * aside - 3 * rays, rays) for gap in (0.2, 0.44))
    assert len(hits.opacity) == len(misses.opacity) == 100_000
    assert hits.opacity.min() > 0.95
    assert (misses.opacity > 0.1).float().mean() < 1e-3
