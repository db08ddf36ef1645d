"""Our own models, registered as anyone's would be, each with how it is trained."""

from dataclasses import replace

from orsa_gym.models.any.model import AnyOrsa
from orsa_gym.models.geo.model import GeoOrsa
from orsa_gym.models.interface.recipe import Recipe, Schedule
from orsa_gym.models.interface.registry import PRESETS as PRESETS
from orsa_gym.models.interface.registry import find_preset as find_preset
from orsa_gym.models.interface.registry import new_model as new_model
from orsa_gym.models.interface.registry import register_model
from orsa_gym.models.lorm.paper import PaperLorm
from orsa_gym.models.lorm.small import SmallLorm
from orsa_gym.models.mulmon.model import Mulmon
from orsa_gym.models.orsa.paper import PaperOrsa
from orsa_gym.models.orsa.small.model import SmallOrsa

DEFAULT_PRESET = "orsa-t-geo"

_GEO = Recipe(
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
)
register_model("orsa-t-geo", GeoOrsa, recipe=_GEO, appearance=True)
register_model("orsa-geo", GeoOrsa, recipe=_GEO, appearance=True, transformer=False, window=1)

_ORSA = Recipe(
    steps=300_000,
    batch_size=2,
    accumulate=16,
    observed=(3, 7),
    queried=None,
    schedule=Schedule(3e-4, warmup_share=10_000 / 300_000),
    max_gradient_norm=5.0,
)
register_model("orsa-t", PaperOrsa, recipe=_ORSA, width=64, window=6)
register_model("orsa", PaperOrsa, recipe=_ORSA, width=64, transformer=False, window=1)

_ORSA_SMALL_RATE = Schedule(2e-3, warmup_steps=50, decay_share=0.9)
_ORSA_SMALL = Recipe(
    steps=12_000,
    batch_size=16,
    accumulate=1,
    observed=(1, 5),
    queried=3,
    schedule=_ORSA_SMALL_RATE,
    part_schedules={
        "decoder": replace(_ORSA_SMALL_RATE, peak=5e-3),
        "heads": replace(_ORSA_SMALL_RATE, peak=5e-4),  # faster heads shake the slots that they teach
    },
    max_gradient_norm=0.1,
    walk_share=0.2,
    muon=True,
    small_operations=True,
)
register_model("orsa-t-small", SmallOrsa, recipe=_ORSA_SMALL)
register_model("orsa-small", SmallOrsa, recipe=_ORSA_SMALL, transformer=False, window=1)

_MULMON = Recipe(
    steps=200_000,
    batch_size=2,
    accumulate=4,
    observed=(3, 7),
    queried=None,
    schedule=Schedule(3e-4, decay_share=1.0, floor=0.82),  # on its way to a tenth at step 1,000,000
    max_gradient_norm=5.0,
)
register_model("mulmon", Mulmon, recipe=_MULMON)

_LORM_STEPS = 500 * 5_000 // 24  # epochs, scenes, batch size
_LORM_DECODER = Schedule(3e-4, warmup_share=30_000 / _LORM_STEPS, halvings=_LORM_STEPS / 250_000)
_LORM = Recipe(
    steps=_LORM_STEPS,
    batch_size=2,
    accumulate=12,
    observed=(6, 6),
    queried=0,
    schedule=replace(_LORM_DECODER, peak=1e-4),
    part_schedules={"decoder": _LORM_DECODER, "dvae": Schedule(3e-4)},
)
register_model("lorm", PaperLorm, recipe=_LORM, image_size=(128, 128), width=64)

_LORM_SMALL = Recipe(
    steps=6_000,
    batch_size=8,
    accumulate=1,
    observed=(6, 6),
    queried=0,
    schedule=Schedule(3e-3, warmup_steps=100, decay_share=0.5),
    max_gradient_norm=1.0,
    muon=True,
    small_operations=True,
)
register_model("lorm-small", SmallLorm, recipe=_LORM_SMALL)

register_model("orsa-t-any", AnyOrsa)
