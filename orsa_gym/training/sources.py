"""A run's datasets: opening them, waiting for those that are still being written, and knowing them again."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from orsa_gym._errors import OrsaError
from orsa_gym._files import PathLike, index_path, is_vacant
from orsa_gym.data.dataset import Dataset, is_being_written, load_dataset
from orsa_gym.models.interface.config import ModelConfig

Sources = PathLike | Dataset | Sequence[PathLike | Dataset]

# A model's origin and scale are fitted to the first episodes, so a few more are worth a short wait.
_ENOUGH_EPISODES, _LONGEST_WAIT_SECONDS = 64, 5.0
_POLL_SECONDS = 0.25


def open_datasets(data: Sources, follow: bool, progress: bool) -> list[Dataset]:
    sources = [data] if isinstance(data, str | os.PathLike | Dataset) else data
    datasets = [_awaited(one, progress) if follow else load_dataset(one) for one in sources]
    if not datasets:
        raise OrsaError("Give at least one dataset to train on.")
    shared(datasets, "an image size", lambda dataset: dataset.image_size)
    return datasets


def _awaited(source: PathLike | Dataset, progress: bool) -> Dataset:
    folder = source.folder if isinstance(source, Dataset) else Path(source)

    def is_to_come() -> bool:
        return not index_path(folder, "dataset").exists() and (is_vacant(folder) or is_being_written(folder))

    if progress and is_to_come():
        print(f"Waiting for the first episodes in {folder}", file=sys.stderr)
    while is_to_come():
        time.sleep(_POLL_SECONDS)
    dataset, deadline = load_dataset(source), time.monotonic() + _LONGEST_WAIT_SECONDS
    while len(dataset) < _ENOUGH_EPISODES and dataset.being_written and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        dataset.refresh()
    dataset.refresh()
    return dataset


def shared(datasets: list[Dataset], what: str, read: Callable[[Dataset], Any]) -> Any:
    first, *others = datasets
    for other in others:
        if read(other) != read(first):
            raise OrsaError(
                f"Datasets must share {what}: {first.folder} has {read(first)}, and {other.folder} has {read(other)}."
            )
    return read(first)


def describe(datasets: list[Dataset]) -> list[dict[str, Any]]:
    return [
        {**dataset.made_with, "episodes": len(dataset), "fingerprint": dataset.fingerprint()} for dataset in datasets
    ]


def check_same(
    datasets: list[Dataset], began: list[dict[str, Any]], config: ModelConfig, may_grow: bool, out: Path
) -> None:
    """Refuse to resume a run on other data than `describe` gave."""
    cure = "give the same, or start anew from it with init"
    if len(datasets) != len(began):
        raise OrsaError(f"The run in {out} began with other data, in {len(began)} datasets: {cure}.")
    for dataset, known in zip(datasets, began, strict=True):
        episodes = known["episodes"]
        if "fingerprint" in known:
            same = len(dataset) >= episodes and dataset.fingerprint(episodes) == known["fingerprint"]
        else:  # a checkpoint of format version 1 knows only this much
            same = {"episodes": len(dataset), **dataset.made_with} == known and config.camera in (None, dataset.camera)
        if not same:
            raise OrsaError(f"The run in {out} began with other data than {dataset.folder}: {cure}.")
        if len(dataset) > episodes and not may_grow:
            raise OrsaError(
                f"The run in {out} began with other data: {dataset.folder} has grown from {episodes} episodes to "
                f"{len(dataset)}. Resume with follow to take them up."
            )
