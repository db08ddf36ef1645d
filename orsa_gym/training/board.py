"""A run's curves for TensorBoard."""

from collections.abc import Mapping
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from orsa_gym._files import writing


class Board:
    """What an earlier, stopped run logged after `steps_done` is dropped from the curves."""

    def __init__(self, run: Path, steps_done: int) -> None:
        self._folder = run / "tensorboard"
        with writing(self._folder):
            self._writer = SummaryWriter(self._folder, purge_step=steps_done + 1)
            self._writer.flush()

    def add(self, step: int, scalars: Mapping[str, float]) -> None:
        with writing(self._folder):
            for name, value in scalars.items():
                self._writer.add_scalar(name, value, step)
            self._writer.flush()

    def close(self) -> None:
        self._writer.close()
