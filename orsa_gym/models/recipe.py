"""How a preset is trained."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Schedule:
    """A learning rate. Shares are of the run, so a short budget goes through the whole schedule sooner."""

    peak: float
    warmup_steps: int = 1
    warmup_share: float = 0.0
    decay_share: float = 0.0  # the last part of the run, over which the rate falls in a line
    floor: float = 0.0  # the share of the peak at which that line ends
    halvings: float = 0.0  # of an exponential decay, over the whole run

    def rate(self, step: int, progress: float) -> float:
        """For step number `step`, from 0, with the share `progress` of the run behind it."""
        rising = min((step + 1) / self.warmup_steps, progress / self.warmup_share if self.warmup_share else 1.0)
        falling = self.floor + (1 - self.floor) * (1 - progress) / self.decay_share if self.decay_share else 1.0
        return self.peak * min(rising, falling, 1.0) * 0.5 ** (self.halvings * progress)


@dataclass(frozen=True)
class Recipe:
    steps: int  # when no budget is given
    batch_size: int  # scenes in one forward pass
    accumulate: int  # forward passes in one step
    observed: tuple[int, int]  # the fewest and the most views shown
    queried: int | None  # None: what is left of ten views
    schedule: Schedule
    part_schedules: dict[str, Schedule] = field(default_factory=dict)  # for the model's attributes of these names
    max_gradient_norm: float | None = None
    walk_share: float = 0.0  # of batches that continue a walk with its memory, if the data has walks
    muon: bool = False
    small_operations: bool = False  # on a CPU, two processes then match or beat threads, and bfloat16 saves nothing

    def views(self, observed: int) -> int:
        """How many a scene gives in all."""
        return 10 if self.queried is None else observed + self.queried
