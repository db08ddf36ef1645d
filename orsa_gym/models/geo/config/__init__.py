"""The settings of the tracker, in one group for each stage.

Lengths are in scene units, or where a comment says "radii", in multiples of `typical_radius`. A `*_ramp` is the pair of
values at which a soft threshold gives 0 and 1. A `*_half` is the amount at which a saturating gate is half open.

A file that lacks a field means its default, so no default may ever change. A preset can state other values.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from orsa_gym._errors import OrsaError, check_choice, check_integer
from orsa_gym._limits import MAX_IMAGE_SIDE
from orsa_gym.models.geo.config.association import AssociationConfig, EncoderConfig
from orsa_gym.models.geo.config.lifecycle import AbsenceConfig, BirthConfig, IdentityConfig
from orsa_gym.models.geo.config.measurement import GlimpseConfig, LightConfig, OutlineConfig
from orsa_gym.models.geo.config.rendering import LossConfig, RendererConfig
from orsa_gym.models.geo.config.tracks import TrackConfig, UpdateConfig
from orsa_gym.models.orsa.config import OrsaConfig

SMALLEST_SLOT = 60


@dataclass(frozen=True)
class Tuning(
    LossConfig,
    RendererConfig,
    IdentityConfig,
    AbsenceConfig,
    BirthConfig,
    UpdateConfig,
    LightConfig,
    OutlineConfig,
    GlimpseConfig,
    AssociationConfig,
    EncoderConfig,
    TrackConfig,
):
    """Every number that tunes the tracker and is not learned."""


@dataclass(frozen=True)
class GeoConfig(Tuning, OrsaConfig):
    appearance: bool = False  # whether the renderer learns textures

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer(f"slot_size of {self.preset}", self.slot_size, SMALLEST_SLOT)
        check_integer("rays_per_view", self.rays_per_view, 2, MAX_IMAGE_SIDE**2)
        check_choice("value for appearance", self.appearance, (False, True))
        for name, default in _DEFAULTS.items():
            if getattr(self, name) != default:
                _check_number(name, getattr(self, name), default)

    def for_more_training(self) -> Self:
        return replace(self, appearance=True)

    def hashed(self) -> dict[str, Any]:
        """The weights show `appearance`. A default is left out, since the hashes of 0.1.0 were taken without it."""
        left_out = {"appearance", *(name for name, default in _DEFAULTS.items() if getattr(self, name) == default)}
        return {name: value for name, value in super().hashed().items() if name not in left_out}


_DEFAULTS: dict[str, Any] = {field.name: field.default for field in fields(Tuning)}


def _check_number(name: str, value: Any, default: Any) -> None:
    if np.shape(value) != np.shape(default) or not np.isfinite(value).all():
        raise OrsaError(f"{name} must be {np.size(default)} finite number(s), such as {default}: got {value}.")
    if name.endswith("_ramp"):
        if np.sign(value[1] - value[0]) != np.sign(default[1] - default[0]):
            raise OrsaError(f"The two ends of {name} must differ, in the same order as {default}: got {value}.")
    elif name.endswith(("_weight", "_gain")):
        if value < 0:
            raise OrsaError(f"{name} cannot be negative: got {value}.")
    elif not name.endswith(("_gains", "_offsets", "_offset", "_bias")) and np.min(default) > 0 >= np.min(value):
        raise OrsaError(f"{name} must be positive: got {value}.")
