"""Batches that worker processes read ahead. They are those that the sampler would give."""

import sys
from collections.abc import Generator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only
from torch.utils.data import DataLoader, Dataset

from orsa_gym._errors import OrsaError
from orsa_gym.models.interface.tensors import Batch
from orsa_gym.training.batches import Sampler


class _Batches(Dataset[Batch | OrsaError]):
    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler

    def __getitem__(self, number: int) -> Batch | OrsaError:
        try:
            return self._sampler.batch(number)
        except OrsaError as error:  # raised here, its message would be buried in the worker's traceback
            return error


def prefetched(sampler: Sampler, first: int, workers: int, device: torch.device) -> Generator[Batch, None, None]:
    """From batch number `first` on, and on the device but for the poses, which the host checks."""
    loader: DataLoader[Any] = DataLoader(
        _Batches(sampler),
        batch_size=None,
        sampler=range(first, sys.maxsize),
        num_workers=workers,
        pin_memory=device.type == "cuda",
        multiprocessing_context="fork",  # the workers share the mapped files
        generator=torch.Generator(),
    )
    for batch in loader:
        if isinstance(batch, OrsaError):
            raise batch
        moved = tree_map_only(Tensor, partial(Tensor.to, device=device, non_blocking=True), batch._replace(poses=None))
        yield moved._replace(poses=batch.poses)
