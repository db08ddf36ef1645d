"""The tracker's hand-derived Jacobians, against autograd on what each measurement predicts."""

from dataclasses import replace

import pytest
import torch
from torch.autograd.functional import jacobian
from torch.nn.functional import normalize

from orsa_gym import Camera
from orsa_gym.models.geo.box import Box
from orsa_gym.models.geo.config import GeoConfig
from orsa_gym.models.geo.lighting import LightFilter, Samples
from orsa_gym.models.geo.outline import overlap

CONFIG = GeoConfig(camera=Camera(60))


def support(solid, normals):
    """How far a solid reaches along unit normals (3, ...), with its square as two unit vectors."""
    girth, half_height, roundness, square = *solid[3:6], solid[6:]
    yaw, level, rise = torch.atan2(square[1], square[0]) / 4, normals[:2].norm(dim=0), normals[2].abs()
    faces = sum((angle.cos() * normals[0] + angle.sin() * normals[1]).abs() for angle in (yaw, yaw + torch.pi / 2))
    rounded = girth * level + half_height * rise + roundness * (1 - level - rise)
    return torch.tensordot(solid[:3], normals, 1) + rounded + square.norm() * (faces - 4 / torch.pi * level)


@pytest.mark.parametrize("seed", range(3))
def test_the_outlines_jacobian_is_that_of_the_soft_minimum_over_its_planes(seed):
    """The tracker softens the sign at a face's edge. Here that is sharp, as autograd's is."""
    torch.manual_seed(seed)
    config, softness = replace(CONFIG, face_sharpness=1e9), CONFIG.touch_softness * CONFIG.typical_radius
    solid = torch.tensor([0, 0, 0, 0.3, 0.3, 0.1, 0, 0]).double() + 0.1 * torch.randn(8)
    normals = normalize(torch.randn(3, 1, 24) + 0.1 * torch.randn(3, 11, 24), dim=0).double()
    overlaps, derived = overlap(solid[None], torch.zeros(1, 3), normals[None], config)

    expected = jacobian(lambda solid: -softness * (-support(solid, normals) / softness).logsumexp(0), solid)
    torch.testing.assert_close(derived[0], expected)
    torch.testing.assert_close(overlaps[0], support(solid, normals).amin(0), atol=2 * softness, rtol=0)


@pytest.mark.parametrize("seed", range(3))
def test_the_lights_jacobian_is_that_of_its_predictions(seed):
    """A pixel's tolerance is wide here, and the floor is all in shadow, so that no robust weight moves."""
    torch.manual_seed(seed)
    box, light_filter, numbers = Box(CONFIG), LightFilter(CONFIG), 0.1 * torch.randn(1, 8)
    with torch.no_grad():
        hits = box.meet(torch.tensor([[[0.5], [-1], [1]]]), normalize(torch.randn(1, 3, 200) - 0.5, dim=1))
    hits = hits._replace(on_floor=hits.on_floor.round())
    samples = Samples(torch.full((1, 3, 200), -9.0), torch.ones(1, 1, 200), torch.zeros(1, 1, 200), hits)

    def measure(numbers):
        return light_filter.measure(samples, box.light(numbers), tolerance=1e3)

    expected = -jacobian(lambda numbers: measure(numbers).innovation, numbers, vectorize=True)[0, :, 0]
    derived = measure(numbers).jacobian[0]
    torch.testing.assert_close(derived[:-2], expected[:-2], atol=1e-3, rtol=0)
    # The second tint's axis has a squared length of 0.505, which the tracker takes for one half.
    torch.testing.assert_close(derived[-2:], expected[-2:], atol=1e-2, rtol=0)
