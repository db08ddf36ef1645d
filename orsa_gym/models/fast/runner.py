"""Running a model's recorded step on any number of frames."""

import math
import os
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from orsa_gym.camera import Camera
from orsa_gym.models.devices import in_float32
from orsa_gym.models.fast.recording import Arrays, Recording, Weights, is_recordable, recording_of
from orsa_gym.models.interface.inputs import Checked
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.interface.tensors import Array, Memory, map_state, tensors_of

_PIXELS_A_PIECE = 2**16  # more would push the layers' outputs out of the cache
_LEAST_TO_HALVE = 16  # frames, for two cores to share
_SMALL_PIECE = 4  # frames, for those that are left over


class FastPath:
    """Takes the place of `observe` and `presence` for about `count` scenes at a time.

    A batch is cut into pieces of sizes that follow from `count` alone, so the number of threads changes no result.
    Each piece runs on one thread, and waits for no other.
    """

    def __init__(self, count: int, threads: int, enabled: bool = True) -> None:
        self._count, self._threads, self._enabled = count, threads, enabled
        self._weights = WeakKeyDictionary[SlotModel, Weights | None]()

    def __reduce__(self) -> tuple[Any, ...]:
        return FastPath, (self._count, self._threads, self._enabled)

    def observe(
        self,
        model: SlotModel,
        images: Array,
        poses: Array | None,
        memory: Memory,
        reset: Array | None,
        camera: Camera | None,
        depths: Array | None,
    ) -> tuple[Memory, Tensor | None]:
        """The memory, and its presence if that came with it."""
        if weights := self._unchanged(model):
            with in_float32(model.device):
                views, before = model._checked_step(images, poses, memory, reset, camera, depths)
            if outputs := self._run(model, weights, views, before):
                presence, slots, *parts = map(torch.from_numpy, outputs)
                return Memory(slots, map_state(lambda _: parts.pop(0), before.state)), presence
        return model.observe(images, poses, memory, reset, camera=camera, depths=depths), None

    def _unchanged(self, model: SlotModel) -> Weights | None:
        """Once the caller has changed a model, as in training it, recording it again and again would not pay."""
        if self._enabled and model not in self._weights:
            self._weights[model] = Weights(model) if is_recordable(model) else None
        weights = self._weights.get(model)
        self._enabled &= weights is None or weights.are_unchanged()
        return weights if self._enabled else None

    def _run(self, model: SlotModel, weights: Weights, views: Checked, before: Memory) -> Arrays | None:
        images, (positions, rotations, camera), depths = views
        given = images, positions, rotations, depths, *tensors_of(before.state)
        inputs = [np.ascontiguousarray(part.numpy()) for part in given if part is not None]
        frames, jobs = len(images), list[tuple[Recording, Arrays]]()
        for start, size in self._pieces(frames, math.prod(images.shape[1:3])):
            piece = inputs if size == frames else [_rows(part, start, size) for part in inputs]
            try:
                jobs.append((recording_of(model, weights.hash, camera, before.state, piece), piece))
            except Exception as error:  # another version of torch may use other operators
                warnings.warn(f"The fast path failed, so slots come from plain torch: {error}", stacklevel=1)
                self._enabled = False
                return None
        each = map if min(len(jobs), self._threads) == 1 else _pool(os.getpid(), self._threads).map
        results = list(each(lambda job: job[0].run(job[1]), jobs))
        joined = results[0] if len(results) == 1 else map(np.concatenate, zip(*results, strict=True))
        return [part[:frames] for part in joined]

    def _pieces(self, frames: int, pixels: int) -> Iterator[tuple[int, int]]:
        """The start and size of each. The last may reach past the end."""
        count = max(math.ceil(self._count * pixels / _PIXELS_A_PIECE), 1 + (self._count >= _LEAST_TO_HALVE))
        start, full = 0, math.ceil(self._count / count)
        while start < frames:
            size = full if 2 * (frames - start) > full else min(full, _SMALL_PIECE)
            yield start, size
            start += size


def _rows(values: NDArray[Any], start: int, size: int) -> NDArray[Any]:
    """The last row stands in for those past the end."""
    end = start + size
    return values[start:end] if end <= len(values) else values.take(np.arange(start, end), 0, mode="clip")


@lru_cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads."""
    return ThreadPoolExecutor(threads, "orsa-gym-slots")
