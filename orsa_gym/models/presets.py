"""The one table of models: each preset's network and how it is trained."""

from dataclasses import dataclass, field, replace
from typing import Any

from orsa_gym._errors import check_choice
from orsa_gym.models.base import SlotModel
from orsa_gym.models.config import ModelConfig
from orsa_gym.models.lorm.paper import PaperLorm
from orsa_gym.models.lorm.small import SmallLorm
from orsa_gym.models.mulmon.model import Mulmon
from orsa_gym.models.orsa.geo.model import GeoOrsa
from orsa_gym.models.orsa.paper.model import PaperOrsa
from orsa_gym.models.recipe import Recipe, Schedule


@dataclass(frozen=True)
class Preset:
    network: type[SlotModel]
    recipe: Recipe
    options: dict[str, Any] = field(default_factory=dict)  # fields of ModelConfig


_GEO = Preset(
    GeoOrsa,
    Recipe(
        steps=4_000,
        batch_size=12,
        accumulate=1,
        observed=(1, 5),
        queried=3,
        schedule=Schedule(3e-3, warmup_steps=100, decay_share=0.8),
        max_gradient_norm=0.1,
        walk_share=0.3,
        muon=True,
        small_operations=True,
    ),
    {"appearance": True},
)
_ORSA = Preset(
    PaperOrsa,
    Recipe(
        steps=300_000,
        batch_size=2,
        accumulate=16,
        observed=(3, 7),
        queried=None,
        schedule=Schedule(3e-4, warmup_share=10_000 / 300_000),
        max_gradient_norm=5.0,
    ),
    {"window": 6, "width": 64},
)
_MULMON = Preset(
    Mulmon,
    Recipe(
        steps=200_000,
        batch_size=2,
        accumulate=4,
        observed=(3, 7),
        queried=None,
        schedule=Schedule(3e-4, decay_share=1.0, floor=0.82),  # on its way to a tenth at step 1,000,000
        max_gradient_norm=5.0,
    ),
    {"window": 2, "width": 32, "transformer": False},
)
_LORM_STEPS = 500 * 5_000 // 24  # epochs, scenes, batch size
_LORM_DECODER = Schedule(3e-4, warmup_share=30_000 / _LORM_STEPS, halvings=_LORM_STEPS / 250_000)
_LORM = Preset(
    PaperLorm,
    Recipe(
        steps=_LORM_STEPS,
        batch_size=2,
        accumulate=12,
        observed=(6, 6),
        queried=0,
        schedule=replace(_LORM_DECODER, peak=1e-4),
        part_schedules={"decoder": _LORM_DECODER, "dvae": Schedule(3e-4)},
    ),
    {"image_size": (128, 128), "window": 6, "width": 64, "transformer": False},
)
_LORM_SMALL = Preset(
    SmallLorm,
    Recipe(
        steps=6_000,
        batch_size=8,
        accumulate=1,
        observed=(6, 6),
        queried=0,
        schedule=Schedule(3e-3, warmup_steps=100, decay_share=0.5),
        max_gradient_norm=1.0,
        muon=True,
        small_operations=True,
    ),
    {"window": 6, "transformer": False},
)
_NO_TRANSFORMER = {"transformer": False, "window": 1}

DEFAULT_PRESET = "orsa-t-geo"
PRESETS = {
    "orsa-t-geo": _GEO,
    "orsa-geo": replace(_GEO, options=_GEO.options | _NO_TRANSFORMER),
    "orsa-t": _ORSA,
    "orsa": replace(_ORSA, options=_ORSA.options | _NO_TRANSFORMER),
    "mulmon": _MULMON,
    "lorm": _LORM,
    "lorm-small": _LORM_SMALL,
}


def find_preset(name: str) -> Preset:
    check_choice("preset", name, PRESETS)
    return PRESETS[name]


def new_model(preset: str, **config: Any) -> SlotModel:
    """An untrained model. `config` holds fields of `ModelConfig`."""
    chosen = find_preset(preset)
    return chosen.network(ModelConfig(preset, **(chosen.options | config)))
