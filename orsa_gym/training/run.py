"""Beginning a run, or reopening one from its checkpoint."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from orsa_gym._errors import OrsaError
from orsa_gym._files import check_vacant, reading
from orsa_gym._settings import resumed, with_defaults
from orsa_gym.data.dataset import Dataset
from orsa_gym.models.interface.model import SlotModel, model_entries
from orsa_gym.models.interface.recipe import Recipe
from orsa_gym.models.interface.registry import find_preset, preset_of
from orsa_gym.models.loading import build_stored
from orsa_gym.training.checkpoint import CHECKPOINT, Checkpoint
from orsa_gym.training.overrides import recipe_of, settings_of
from orsa_gym.training.settings import CHANGEABLE, PretrainSettings
from orsa_gym.training.sources import check_same, describe
from orsa_gym.training.start import starting_model
from orsa_gym.training.teacher import Teacher, open_teacher

# These suit one machine or one sitting, so a resumed run does not inherit them.
_NOT_INHERITED = ("device", "threads", "follow", "save_seconds", "teacher_cache")


class Run(NamedTuple):
    model: SlotModel
    settings: PretrainSettings  # complete
    recipe: Recipe
    teacher: Teacher | None

    def notes(self, datasets: list[Dataset]) -> dict[str, Any]:
        """What `reopen` needs."""
        run = {**asdict(self.settings), "data": describe(datasets), "teacher_hash": self.teacher and self.teacher.hash}
        return {"run": run, "recipe": asdict(self.recipe), **model_entries(self.model)}


def check_free(out: Path) -> None:
    check_vacant(out, "resume that run, or choose another folder" if (out / CHECKPOINT).exists() else "choose another")


def begin(
    datasets: list[Dataset], settings: PretrainSettings, earlier: SlotModel | None, teacher: Teacher | None
) -> Run:
    model = starting_model(datasets, settings, earlier, teacher.model if teacher else None)
    recipe = recipe_of(settings, preset_of(type(model), model.config.preset).recipe)
    budget = {} if settings.minutes else {"steps": recipe.steps}
    return Run(
        model,
        replace(with_defaults(settings, budget | {"seed": 0, "labels": False}), **settings_of(model.config, recipe)),
        recipe,
        teacher,
    )


def reopen(
    checkpoint: Checkpoint,
    datasets: list[Dataset],
    given: PretrainSettings,
    out: Path,
    trust_code: bool,
    teacher: Teacher | None,
) -> Run:
    notes = checkpoint.notes
    with reading(out / CHECKPOINT):
        model = build_stored(notes, out, trust_code)
        # Format version 1 had no settings for the recipe, so it was the preset's.
        recipe = Recipe.from_json(notes["recipe"]) if "recipe" in notes else find_preset(model.config.preset).recipe
        stored = {"labels": False} | settings_of(model.config, recipe) | notes["run"]
        check_same(datasets, stored.pop("data"), model.config, bool(given.follow), out)
    taught_by = stored.pop("teacher_hash", None)
    dropped = _NOT_INHERITED + (("minutes", "steps") if given.minutes or given.steps else ())
    given = replace(given, preset=given.preset and find_preset(given.preset).name)
    settings = resumed(given, stored | dict.fromkeys(dropped), out, CHANGEABLE)
    if settings.teacher and teacher is None:
        teacher = open_teacher(settings.teacher, settings, out, trust_code)
    if teacher and teacher.hash != taught_by:
        raise OrsaError(f"The run in {out} began with other weights than {settings.teacher} has now: start a new run.")
    return Run(model, settings, recipe, teacher)
