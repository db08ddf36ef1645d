"""The one table of models: each preset's network and how it is trained."""

from dataclasses import dataclass, field, replace
from typing import Any

from orsa_gym._errors import check_choice
from orsa_gym.models.base import ModelConfig, SlotModel
from orsa_gym.models.orsa.geo.model import GeoOrsa
from orsa_gym.models.orsa.paper.model import PaperOrsa


@dataclass(frozen=True)
class Recipe:
    steps: int  # when no budget is given
    batch_size: int  # scenes in one forward pass
    accumulate: int  # forward passes in one step
    observed: tuple[int, int]  # the fewest and the most views shown
    queried: int | None  # None: what is left of ten views, as in the paper
    walk_share: float  # of batches that continue a walk with its memory, if the data has walks
    learning_rate: float
    muon: bool
    warmup_steps: int
    decay_share: float  # the last part of the run, over which the rate falls to zero
    max_gradient_norm: float
    small_operations: bool  # on a CPU, two processes then match or beat threads, and bfloat16 saves nothing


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
        walk_share=0.3,
        learning_rate=3e-3,
        muon=True,
        warmup_steps=100,
        decay_share=0.8,
        max_gradient_norm=0.1,
        small_operations=True,
    ),
)
_PAPER = Preset(
    PaperOrsa,
    Recipe(
        steps=300_000,
        batch_size=2,
        accumulate=16,
        observed=(3, 7),
        queried=None,
        walk_share=0.0,
        learning_rate=3e-4,
        muon=False,
        warmup_steps=10_000,
        decay_share=0.0,
        max_gradient_norm=5.0,
        small_operations=False,
    ),
    {"window": 6, "width": 64},
)
_NO_TRANSFORMER = {"transformer": False, "window": 1}

DEFAULT_PRESET = "orsa-t-geo"
PRESETS = {
    "orsa-t-geo": _GEO,
    "orsa-geo": replace(_GEO, options=_GEO.options | _NO_TRANSFORMER),
    "orsa-t": _PAPER,
    "orsa": replace(_PAPER, options=_PAPER.options | _NO_TRANSFORMER),
}


def find_preset(name: str) -> Preset:
    check_choice("preset", name, PRESETS)
    return PRESETS[name]


def new_model(preset: str, **config: Any) -> SlotModel:
    """An untrained model. `config` holds fields of `ModelConfig`."""
    chosen = find_preset(preset)
    return chosen.network(ModelConfig(preset, **(chosen.options | config)))
