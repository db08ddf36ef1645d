"""From the settings of `pretrain` to a model's config and recipe, and back."""

from dataclasses import fields, replace
from typing import Any

from orsa_gym._errors import OrsaError
from orsa_gym._settings import checked, stated
from orsa_gym.models.interface.config import ModelConfig
from orsa_gym.models.interface.recipe import Recipe
from orsa_gym.training.settings import PretrainSettings

_OF_THE_CONFIG = ("num_slots", "slot_size", "image_size")
_OF_THE_SCHEDULE = ("warmup_steps", "warmup_share", "decay_share")
_OF_THE_RECIPE = ("batch_size", "accumulate", "observed", "queried", "max_gradient_norm", "walk_share")


def recipe_of(settings: PretrainSettings, default: Recipe) -> Recipe:
    given, peak = stated(settings), settings.learning_rate or default.schedule.peak
    schedule = replace(default.schedule, peak=peak, **{name: given[name] for name in given.keys() & _OF_THE_SCHEDULE})
    ratio = peak / default.schedule.peak
    return replace(
        default,
        schedule=schedule,
        part_schedules={name: replace(own, peak=own.peak * ratio) for name, own in default.part_schedules.items()},
        muon=default.muon if settings.optimizer is None else settings.optimizer == "muon",
        **{name: given[name] for name in given.keys() & _OF_THE_RECIPE},
    )


def config_changes(settings: PretrainSettings, kind: type[ModelConfig]) -> dict[str, Any]:
    """The fields of a model's config that the settings state."""
    given, extra = stated(settings), settings.model_args or {}
    for name in extra.keys() & {one.name for one in fields(ModelConfig)}:
        cure = "it is a setting of its own" if name in (*_OF_THE_CONFIG, "preset") else "it comes from the data"
        raise OrsaError(f"model_args cannot hold {name}: {cure}.")
    return checked(kind, extra, " in model_args") | {name: given[name] for name in given.keys() & _OF_THE_CONFIG}


def settings_of(config: ModelConfig, recipe: Recipe) -> dict[str, Any]:
    """The settings that would give this config and recipe, so that a run records those that were left out too."""
    shared = {one.name for one in fields(ModelConfig)}
    return {
        "preset": config.preset,
        "learning_rate": recipe.schedule.peak,
        "optimizer": "muon" if recipe.muon else "adam",
        **{name: getattr(recipe.schedule, name) for name in _OF_THE_SCHEDULE},
        **{name: getattr(recipe, name) for name in _OF_THE_RECIPE},
        **{name: getattr(config, name) for name in _OF_THE_CONFIG},
        "model_args": {name: value for name, value in config.to_json().items() if name not in shared},
    }
