"""The parts of the default model that have no weights."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

from orsa_gym import Camera
from orsa_gym.models.geo import kalman
from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.identity import hand_over, merge
from orsa_gym.models.geo.kalman import Gaussian, Measurement
from orsa_gym.models.geo.readout import PARTS, from_slots, to_slots
from orsa_gym.models.geo.shapes import support_terms
from orsa_gym.models.geo.solids import Solids
from orsa_gym.models.geo.state import is_present
from orsa_gym.models.pixels import choose_pixels

BALL, CYLINDER, CUBE = (1, 1, 1, 0, 0), (1, 1, 0, 0, 0), (4 / math.pi, 1, 0, 1, 0)
RED, BLUE = (0.9, 0.1, 0.1), (0.1, 0.1, 0.9)
CONFIG = GeoConfig(camera=Camera(60))


def slot(x=0.0, color=RED, evidence=0.5, objectness=1.0, shape=BALL):
    numbers = torch.zeros(64)
    numbers[0], numbers[PARTS["evidence"]], numbers[PARTS["objectness"]] = x, evidence, objectness
    numbers[PARTS["color"]], numbers[PARTS["shape"]] = torch.tensor(color), 0.3 * torch.tensor(shape)
    return numbers


def tracks(*objects, scenes=1):
    return from_slots(torch.stack([torch.zeros(64), *objects]).expand(scenes, -1, -1)).tracks


def test_two_views_at_right_angles_triangulate():
    """The object is at (1, 2). Each view is right about its bearing, and a metre wrong about its distance."""
    belief = Gaussian(torch.zeros(1, 8), 10 * torch.eye(8)[None])
    for precision, guess in (([100.0, 1], [1.0, 3]), ([1.0, 100], [2.0, 2])):
        innovation = torch.tensor([guess]) - belief.mean[:, :2]
        belief = kalman.update(belief, Measurement(torch.eye(2, 8)[None], innovation, torch.tensor([precision])), 0)
    assert belief.mean[0, :2].tolist() == pytest.approx([1, 2], abs=0.02)


@given(st.integers(0, 10_000))
def test_updates_in_turn_give_the_least_squares_fit_of_them_all(seed):
    rng, belief = np.random.default_rng(seed), Gaussian(torch.zeros(1, 8), torch.eye(8)[None])
    rows, values, weights = rng.normal(size=(4, 5, 8)), rng.normal(size=(4, 5)), rng.uniform(0, 9, (4, 5))
    for jacobian, value, weight in zip(*(torch.tensor(each).float() for each in (rows, values, weights)), strict=True):
        about = torch.tensor(rng.normal(size=(1, 8))).float()
        measurement = Measurement(jacobian[None], value - about @ jacobian.T, weight[None])
        mean, belief = kalman.updated_mean(belief, measurement, about), kalman.update(belief, measurement, 0, about)
    system = np.vstack([np.eye(8), (rows * weights[..., None] ** 0.5).reshape(-1, 8)])
    fit = np.linalg.lstsq(system, np.append(np.zeros(8), values * weights**0.5))[0]
    assert belief.mean[0].numpy() == pytest.approx(fit, abs=1e-3)
    assert mean[0].numpy() == pytest.approx(fit, abs=1e-3)
    assert belief.covariance[0].numpy() == pytest.approx(np.linalg.inv(system.T @ system), abs=1e-4)


def test_a_slot_holds_the_upper_triangle_of_its_covariance_row_by_row():
    slots = torch.randn(2, 3, 64, generator=torch.Generator().manual_seed(0))
    scene, (rows, columns) = from_slots(slots), np.triu_indices(8)
    assert torch.equal(scene.tracks.covariance, scene.tracks.covariance.mT)
    assert torch.equal(scene.tracks.covariance[..., rows, columns], slots[:, 1:, 27:63])
    assert torch.equal(to_slots(scene)[:, 1:], slots[:, 1:])


def test_shapes_reach_as_far_as_a_ball_a_cylinder_and_a_cube():
    directions = normalize(torch.randn(3, 100, generator=torch.Generator().manual_seed(0)), dim=0)
    x, y, z = directions.abs()
    expected = torch.stack([torch.ones(100), x.hypot(y) + z, x + y + z])
    torch.testing.assert_close(
        torch.tensor([BALL, CYLINDER, CUBE])[:, :4] @ torch.stack(support_terms(*directions)), expected
    )


@pytest.mark.parametrize(
    ("x", "color", "kept"), [(0.5, RED, False), (0.5, BLUE, True), (0.2, BLUE, False), (1, RED, True)]
)
def test_the_weaker_of_two_slots_in_one_place_is_freed(x, color, kept):
    merged = merge(tracks(slot(x, color, evidence=0.2), slot()), CONFIG)
    assert is_present(merged, CONFIG).flatten().tolist() == [kept, True]


@pytest.mark.parametrize(("color", "places"), [(RED, [2, 0]), (BLUE, [0, 2])])
def test_a_slot_that_loses_its_object_takes_over_one_that_looks_the_same(color, places):
    before, after = tracks(slot(), slot(2, color)), tracks(slot(objectness=-1), slot(2, color))
    assert hand_over(after, before, is_present(before, CONFIG), CONFIG).position[0, :, 0].tolist() == places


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
    solids, ones = Solids(CONFIG), torch.ones(40, 1, 1)
    met = solids.cross(solids.pose(tracks(slot(shape=shape), scenes=40)), 0.005 * ones, ones, starts, rays)
    opacity = torch.zeros(40, 1, 300).index_put((met.view, met.solid, met.ray), met.opacity)[:, 0]
    assert opacity[sizes < 0.27].min() > 0.9
    assert (opacity[sizes > 0.35] > 0.1).float().mean() < 1e-3
