"""The parts of the default model that have no weights."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

from orsa_gym.models.geo import slots as layout
from orsa_gym.models.geo.belief import Belief, Measurements, covariance, packed, variances
from orsa_gym.models.geo.identity import hand_over, merge
from orsa_gym.models.geo.shapes import reach_terms
from orsa_gym.models.geo.solids import Solids
from orsa_gym.models.pixels import choose_pixels

BALL, CYLINDER, CUBE = (1, 1, 1, 0, 0), (1, 1, 0, 0, 0), (4 / math.pi, 1, 0, 1, 0)
RED, BLUE = (0.9, 0.1, 0.1), (0.1, 0.1, 0.9)


def slot(x=0.0, color=RED, evidence=0.5, objectness=1.0, shape=BALL):
    numbers = torch.zeros(64)
    numbers[0], numbers[layout.EVIDENCE], numbers[layout.OBJECTNESS] = x, evidence, objectness
    numbers[layout.ALBEDO], numbers[layout.SHAPE] = torch.tensor(color), 0.3 * torch.tensor(shape)
    return numbers


def scene(*objects):
    return torch.stack([torch.zeros(64), *objects])[None]


def test_two_views_at_right_angles_triangulate():
    """The object is at (1, 2). Each view is right about its bearing, and a metre wrong about its distance."""
    belief = Belief(torch.zeros(1, 8), 10 * torch.eye(8)[None])
    for weights, guess in (([100.0, 1], [1.0, 3]), ([1.0, 100], [2.0, 2])):
        surprises = torch.tensor([guess]) - belief.mean[:, :2]
        belief = belief.corrected(Measurements(torch.eye(8, 2)[None], surprises[None], torch.tensor([[weights]])))
    assert belief.mean[0, :2].tolist() == pytest.approx([1, 2], abs=0.02)


@given(st.integers(0, 10_000))
def test_corrections_in_turn_give_the_least_squares_fit_of_them_all(seed):
    rng, belief = np.random.default_rng(seed), Belief(torch.zeros(1, 8), torch.eye(8)[None])
    rows, values, weights = rng.normal(size=(4, 5, 8)), rng.normal(size=(4, 5)), rng.uniform(0, 9, (4, 5))
    for slopes, value, weight in zip(*(torch.tensor(array).float() for array in (rows, values, weights)), strict=True):
        about = torch.tensor(rng.normal(size=(1, 8))).float()
        surprises = value - about @ slopes.T
        belief = belief.corrected(Measurements(slopes.T[None], surprises[None], weight[None, None]), about)
    system = np.vstack([np.eye(8), (rows * weights[..., None] ** 0.5).reshape(-1, 8)])
    fit = np.linalg.lstsq(system, np.append(np.zeros(8), values * weights**0.5))[0]
    assert belief.mean[0].numpy() == pytest.approx(fit, abs=1e-3)
    assert belief.covariance[0].numpy() == pytest.approx(np.linalg.inv(system.T @ system), abs=1e-4)


def test_a_slot_stores_its_covariance_whole():
    root, slots = torch.randn(3, 8, 8, generator=torch.Generator().manual_seed(0)), torch.zeros(3, 64)
    slots[:, layout.COVARIANCE] = packed(root @ root.mT)
    torch.testing.assert_close(covariance(slots), root @ root.mT)
    torch.testing.assert_close(variances(slots), root.square().sum(2))


def test_shapes_reach_as_far_as_a_ball_a_cylinder_and_a_cube():
    directions = normalize(torch.randn(3, 100, generator=torch.Generator().manual_seed(0)), dim=0)
    x, y, z = directions.abs()
    expected = torch.stack([torch.ones(100), x.hypot(y) + z, x + y + z])
    torch.testing.assert_close(
        torch.tensor([BALL, CYLINDER, CUBE])[:, :4] @ torch.stack(reach_terms(*directions)), expected
    )


@pytest.mark.parametrize(
    ("x", "color", "kept"), [(0.5, RED, False), (0.5, BLUE, True), (0.2, BLUE, False), (1, RED, True)]
)
def test_the_weaker_of_two_slots_in_one_place_is_freed(x, color, kept):
    merged = merge(scene(slot(x, color, evidence=0.2), slot()))
    assert (layout.presence(merged)[0, :, 0] > 0.5).tolist() == [False, kept, True]


@pytest.mark.parametrize(("color", "order"), [(RED, [0, 2, 1]), (BLUE, [0, 1, 2])])
def test_a_slot_that_loses_its_object_takes_over_one_that_looks_the_same(color, order):
    before, after = scene(slot(), slot(2, color)), scene(slot(objectness=-1), slot(2, color))
    assert torch.equal(hand_over(after, before), after[:, order])


def test_rays_fall_on_both_sides_of_an_edge_alike():
    images = torch.zeros(400, 64, 64, 3)
    images[:200, :, 31:], images[200:, :, 32:] = 1, 1
    chosen = choose_pixels(images, torch.Generator().manual_seed(0))
    assert images[..., 0].flatten(1).gather(1, chosen).mean() == pytest.approx(0.5, abs=0.015)
    assert ((chosen % 64 - 31).abs() <= 1).float().mean() == pytest.approx(0.52, abs=0.02)


@pytest.mark.parametrize("shape", [BALL, CYLINDER, CUBE])
def test_solids_have_the_outlines_of_their_shapes_and_no_specks(shape):
    """Against points marched along each ray, for a solid a little smaller and one a little larger."""
    torch.manual_seed(0)
    starts = 3 * normalize(torch.randn(40, 3, 1), dim=1)
    rays = normalize(0.3 * torch.randn(40, 3, 300) - starts, dim=1)
    points = (starts[..., None] + rays[..., None] * torch.linspace(2.3, 3.7, 140)).abs()
    sizes = {
        BALL: points.norm(dim=1),
        CYLINDER: torch.maximum(points[:, :2].norm(dim=1), points[:, 2]),
        CUBE: points.amax(1),
    }[shape].amin(-1)
    solids, ones = Solids(), torch.ones(40, 1, 1)
    met = solids.cross(solids.pose(slot(shape=shape).expand(40, 1, -1)), 0.005 * ones, ones, starts, rays)
    opacity = torch.zeros(40, 1, 300).index_put(met.index, met.opacity)[:, 0]
    assert opacity[sizes < 0.27].min() > 0.9
    assert (opacity[sizes > 0.35] > 0.1).float().mean() < 1e-3
