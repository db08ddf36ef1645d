"""Where a model's training cameras stood and how they were tilted, to tell when it is given others."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from orsa_gym.models.frame import Viewpoints

# How far beyond the training range each may go: in scene units, and then as the sine of an angle.
_MARGINS = np.array([1.0, 1.0, 0.3, 0.25, 0.25, 0.25])
_NAMES = np.array(["place", "place", "height", "tilt", "tilt", "tilt"])


@dataclass(frozen=True)
class CameraRange:
    """Of a position in the scene frame, and then of the upward parts of the camera's three axes."""

    lowest: tuple[float, ...]
    highest: tuple[float, ...]

    def __post_init__(self) -> None:
        for name in ("lowest", "highest"):
            object.__setattr__(self, name, tuple(np.reshape(getattr(self, name), 6).astype(float).round(3).tolist()))

    @classmethod
    def of(cls, viewpoints: Viewpoints, earlier: "CameraRange | None" = None) -> "CameraRange":
        traits = np.vstack([_traits(viewpoints), *([earlier.lowest, earlier.highest] if earlier else [])])
        return cls(traits.min(0), traits.max(0))

    def outside(self, viewpoints: Viewpoints) -> NDArray[np.bool_]:
        """(N, 6), for viewpoints on the CPU."""
        traits = _traits(viewpoints)
        return (traits < self.lowest - _MARGINS) | (traits > self.highest + _MARGINS)

    def differences(self, viewpoints: Viewpoints) -> list[str]:
        return sorted(set(_NAMES[self.outside(viewpoints).any(0)].tolist()))


def _traits(viewpoints: Viewpoints) -> NDArray[np.float32]:
    return torch.cat([viewpoints.positions, viewpoints.rotations[:, 2]], 1).detach().numpy()
