"""How a model is trained."""

from dataclasses import dataclass, field
from typing import Any, Self

import msgspec


@dataclass(frozen=True)
class Schedule:
    """A learning rate. Shares are of the run, so a short budget goes through the whole schedule sooner.

    Attributes:
        peak: The highest rate.
        warmup_steps: The rate rises in a line for at least so many steps.
        warmup_share: And for at least this share of the run.
        decay_share: The last part of the run, over which the rate falls in a line.
        floor: The share of the peak at which that line ends.
        halvings: Of an exponential decay, over the whole run.
    """

    peak: float
    warmup_steps: int = 1
    warmup_share: float = 0.0
    decay_share: float = 0.0
    floor: float = 0.0
    halvings: float = 0.0

    def rate(self, step: int, progress: float) -> float:
        """For step number `step`, from 0, with the share `progress` of the run behind it."""
        rising = min((step + 1) / self.warmup_steps, progress / self.warmup_share if self.warmup_share else 1.0)
        falling = self.floor + (1 - self.floor) * (1 - progress) / self.decay_share if self.decay_share else 1.0
        return self.peak * min(rising, falling, 1.0) * 0.5 ** (self.halvings * progress)


@dataclass(frozen=True)
class Recipe:
    """A model's defaults for `pretrain`.

    Attributes:
        steps: The budget when none is given.
        batch_size: Scenes in one forward pass.
        accumulate: Forward passes in one step.
        observed: The fewest and the most views of a scene that are shown.
        queried: Further views, to predict. None leaves what remains of ten.
        schedule: The learning rate.
        part_schedules: Other rates, for the model's attributes of these names.
        max_gradient_norm: Longer gradients are scaled down to this.
        walk_share: The share of batches that continue an episode from its memory (truncated backpropagation through
            time), if the data's frames are consecutive.
        muon: Whether Muon steps the weight matrices. Adam steps the rest.
        small_operations: Whether its operations are too small for bfloat16 to save time on a CPU.
    """

    steps: int = 10_000
    batch_size: int = 16
    accumulate: int = 1
    observed: tuple[int, int] = (1, 5)
    queried: int | None = 0
    schedule: Schedule = Schedule(4e-4, warmup_steps=100, decay_share=0.5)
    part_schedules: dict[str, Schedule] = field(default_factory=dict)
    max_gradient_norm: float | None = None
    walk_share: float = 0.0
    muon: bool = False
    small_operations: bool = False

    @classmethod
    def from_json(cls, entries: dict[str, Any]) -> Self:
        return msgspec.convert(entries, cls)

    def views(self, observed: int) -> int:
        """How many a scene gives in all."""
        return max(10, observed) if self.queried is None else observed + self.queried
