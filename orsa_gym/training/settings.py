"""Every setting of `pretrain`: its keywords, its flags and the entries of its TOML file."""

import math
from dataclasses import dataclass
from typing import Any

from orsa_gym._errors import OrsaError, check_choice, check_integer
from orsa_gym._limits import MAX_BATCH_SIZE, MAX_TRAINING_VIEWS
from orsa_gym._settings import stated

_WHOLE_NUMBERS = {
    "steps": (1, None),
    "seed": (0, 2**32 - 1),
    "warmup_steps": (1, None),
    "batch_size": (1, MAX_BATCH_SIZE),
    "accumulate": (1, MAX_BATCH_SIZE),
    "queried": (0, MAX_TRAINING_VIEWS),
    "threads": (1, 1024),
}

# How a run is carried out, and for how long. The other settings decide what it learns, so a resumed run keeps them.
CHANGEABLE = ("minutes", "steps", "teacher_cache", "follow", "save_seconds", "device", "precision", "threads")


@dataclass(frozen=True)
class PretrainSettings:
    """The settings of `pretrain`. One that is left out takes the preset's value, or a resumed run's.

    Attributes:
        preset: orsa-t-geo (the default), another of docs/papers.md, or your own model as module:Class.
        init: Start from the weights of this shipped model or folder.
        minutes: Stop after this much training time.
        steps: Stop after this many steps. With no budget, the preset's own number.
        seed: Seeds the weights and the batches; 0 by default.
        labels: Learn from the datasets' true masks and positions, for a model that can, such as orsa-t-any.
        teacher: A shipped model or a folder, whose masks and positions guide the first part of the run.
        teacher_cache: A folder in which runs share the teacher's outputs. By default each keeps its own.
        follow: Wait for datasets that are still being written, and take up their new episodes as they come.
        learning_rate: The peak rate. Parts of a model with rates of their own keep their ratio to it.
        warmup_steps: The rate rises for at least so many steps.
        warmup_share: And for at least this share of the run.
        decay_share: The last share of the run, over which the rate falls.
        optimizer: adam, or muon for Muon on the weight matrices and Adam on the rest.
        max_gradient_norm: Longer gradients are scaled down to this; 0 for no limit.
        batch_size: Scenes in one forward pass of one process.
        accumulate: Forward passes in one step.
        observed: The fewest and the most views of a scene that the model is shown.
        queried: Further views, which it must predict.
        walk_share: The share of batches that continue an episode from its memory.
        num_slots: Slots in a memory.
        slot_size: Numbers in a slot.
        image_size: The model's height and width; by default the data's.
        model_args: Other fields of the model's config, such as width=32 window=2.
        save_seconds: Time between saves; 60 by default, and 15 with follow.
        device: auto, cpu, cuda, cuda:N or mps.
        precision: auto, float32, or bfloat16 for the convolutions.
        threads: Torch's threads on the CPU; by default as the caller has them, and half as many with follow.
    """

    preset: str | None = None
    init: str | None = None
    minutes: float | None = None
    steps: int | None = None
    seed: int | None = None
    labels: bool | None = None
    teacher: str | None = None
    teacher_cache: str | None = None
    follow: bool | None = None
    learning_rate: float | None = None
    warmup_steps: int | None = None
    warmup_share: float | None = None
    decay_share: float | None = None
    optimizer: str | None = None
    max_gradient_norm: float | None = None
    batch_size: int | None = None
    accumulate: int | None = None
    observed: int | tuple[int, int] | None = None
    queried: int | None = None
    walk_share: float | None = None
    num_slots: int | None = None
    slot_size: int | None = None
    image_size: int | tuple[int, int] | None = None
    model_args: dict[str, Any] | None = None
    save_seconds: float | None = None
    device: str | None = None
    precision: str | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        for name in ("observed", "image_size"):
            if isinstance(value := getattr(self, name), int):
                object.__setattr__(self, name, (value, value))
        given = stated(self)
        for name in given.keys() & _WHOLE_NUMBERS:
            check_integer(name, given[name], *_WHOLE_NUMBERS[name])
        for name in given.keys() & {"minutes", "learning_rate"}:
            if not 0 < given[name] < math.inf:
                raise OrsaError(f"{name} must be a positive number, not {given[name]!r}.")
        for name in given.keys() & {"max_gradient_norm", "save_seconds"}:
            if not 0 <= given[name] < math.inf:
                raise OrsaError(f"{name} must be 0 or a positive number, not {given[name]!r}.")
        for name in given.keys() & {"warmup_share", "decay_share", "walk_share"}:
            if not 0 <= given[name] <= 1:
                raise OrsaError(f"{name} must be a share from 0 to 1, not {given[name]!r}.")
        if self.labels and self.teacher:
            raise OrsaError("Learn from true labels or from a teacher's: give labels or teacher, not both.")
        fewest, most = given.get("observed", (1, 1))
        check_integer("The fewest observed views", fewest, 1, MAX_TRAINING_VIEWS)
        check_integer("The most observed views", most, fewest, MAX_TRAINING_VIEWS)
        check_choice("optimizer", given.get("optimizer", "adam"), ("adam", "muon"))
        check_choice("precision", given.get("precision", "auto"), ("auto", "float32", "bfloat16"))


def progress_of(settings: PretrainSettings, steps: int, seconds: float) -> float:
    """The share of the budget that is spent."""
    return max(steps / (settings.steps or math.inf), seconds / 60 / (settings.minutes or math.inf))
