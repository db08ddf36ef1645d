"""The memory of each of a wrapper's environments, and the model that it belongs to."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError
from orsa_gym.models.devices import upload
from orsa_gym.models.fast.runner import FastPath
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.interface.tensors import Memory
from orsa_gym.wrappers.inputs import numbered
from orsa_gym.wrappers.process import check_reachable, return_free_pages, torch_threads, usable_cores
from orsa_gym.wrappers.reloading import ModelWatcher, Version
from orsa_gym.wrappers.rig import Feed, Shots, concatenated

Mask = NDArray[np.bool_]
Rows = NDArray[np.int64]
Readout = dict[str, Any]  # arrays, or tensors where the frames are tensors

_FRAMES_PER_TRIM = 6400  # seconds of work on a CPU, against the 5 ms that a trim takes


@dataclass(frozen=True)
class Recall:
    """All that a step changes, for N environments. Nothing in it is changed in place, so it serves as a saved state.

    Attributes:
        memory: N rows.
        readout: N rows of `slots` and `presence`, and if masks are wanted, of each camera's `masks` and `image`.
        starting: (N,), whose next frame starts an episode.
        behind: (N,), whose episode began before `newest` was taken up, and so goes on with `older`.
        newest: The latest model that was taken up, or None while it is the one that the wrapper began with.
        older: The model before that, while an episode still needs it.
        reloads: How often weights were taken up.
    """

    memory: Memory
    readout: Readout
    starting: Mask
    behind: Mask
    newest: Version | None = None
    older: SlotModel | None = None
    reloads: int = 0


class Memories:
    """Folds frames into the memories of their environments. A call that fails leaves them as they were.

    At most two models are in use at a time, so a step costs at most two calls however often weights are saved.
    """

    def __init__(
        self,
        model: SlotModel,
        count: int,
        *,
        num_slots: int | None,
        feeds: Sequence[Feed],
        remembers: bool,
        masks: bool,
        fast: bool,
        num_threads: int | None,
        watcher: ModelWatcher | None,
    ) -> None:
        self._first, self._feeds, self._remembers, self._masks = model, feeds, remembers, masks
        self._num_threads, self._watcher = num_threads or 1, watcher
        self._untrimmed = _FRAMES_PER_TRIM  # the first call leaves most behind
        self._fast = FastPath(count, num_threads or usable_cores(), fast)
        with torch_threads(), _frozen(model):
            memory = model.initial_memory(count, num_slots).clone()  # it may be a view of the weights
        self.recall = Recall(memory, {}, np.ones(count, bool), np.zeros(count, bool))

    @property
    def model(self) -> SlotModel:
        """The one that the latest episodes use."""
        return self.recall.newest.model if self.recall.newest else self._first

    def forget(self, mask: Mask | bool) -> None:
        self.recall = replace(self.recall, starting=self.recall.starting | mask)

    def observe(self, shots: Sequence[Shots], rows: Rows, starts: Mask, keep: int) -> Readout:
        """The readout after each camera's frames of these rows. Only the first `keep` frames are remembered."""
        check_reachable(self._first.device)
        with torch_threads(self._num_threads):
            if starts.any():
                self._take_up_newer(shots, rows)
            before = self.recall
            behind, forget = before.behind[rows] & ~starts, starts | (not self._remembers)
            if before.older is None or not behind.any():
                memory, readout = self._fold_in(self.model, shots, rows, forget)
            else:
                memory, readout = self._fold_in_both(before.older, behind, shots, rows, forget)
            kept = _select(memory, np.arange(keep)), {name: part[:keep] for name, part in readout.items()}
            self.recall = _updated(before, rows[:keep], *kept, behind[:keep])
        self._untrimmed += len(rows)
        if self._untrimmed >= _FRAMES_PER_TRIM and memory.slots.is_cpu:
            self._untrimmed = 0
            return_free_pages()
        return readout

    def _fold_in(self, model: SlotModel, shots: Sequence[Shots], rows: Rows, forget: Mask) -> tuple[Memory, Readout]:
        readout, given = {}, shots[0].images
        with _frozen(model):
            memory, reset = _select(self.recall.memory, rows), forget if forget.any() else None
            for index, (feed, (images, poses, depths)) in enumerate(zip(self._feeds, shots, strict=True)):
                memory, presence = self._fast.observe(model, images, poses, memory, reset, feed.camera, depths)
                reset = None
                if self._masks:
                    readout[numbered("masks", index)] = model.segment(
                        images, poses, memory, camera=feed.camera, depths=depths
                    )
            readout |= {
                "slots": memory.slots,
                "presence": model.presence(memory.slots) if presence is None else presence,
            }
        shown = {numbered("image", index): copied(each.images) for index, each in enumerate(shots) if self._masks}
        if isinstance(given, torch.Tensor):
            return memory, {name: part.float().to(given.device) for name, part in readout.items()} | shown
        # The one place where the host waits for the device.
        arrays = {name: part.float().cpu().numpy() for name, part in readout.items()}
        if not (finite := np.isfinite(arrays["slots"]).all((1, 2)) & np.isfinite(arrays["presence"]).all(1)).all():
            raise OrsaError(
                f"The frame of environment {rows[~finite][0]} gives slots that are not finite: check its pose, and "
                "the poses' units."
            )
        return memory, arrays | shown

    def _fold_in_both(
        self, older: SlotModel, behind: Mask, shots: Sequence[Shots], rows: Rows, forget: Mask
    ) -> tuple[Memory, Readout]:
        groups = np.flatnonzero(behind), np.flatnonzero(~behind)
        parts = [
            self._fold_in(model, [each.select(group) for each in shots], rows[group], forget[group])
            for model, group in zip((older, self.model), groups, strict=True)
            if len(group)
        ]
        memories, readouts = zip(*parts, strict=True)
        order = np.concatenate(groups).argsort()
        readout = {name: concatenated([each[name] for each in readouts])[order] for name in readouts[0]}
        return _select(Memory.cat(memories), order), readout

    def _take_up_newer(self, shots: Sequence[Shots], rows: Rows) -> None:
        before = self.recall
        if self._watcher is None or (before.behind & ~before.starting).any():
            return
        newest = self._watcher.newest(partial(self._rehearse, [each.select(slice(1)) for each in shots], rows[:1]))
        if newest.hash != (before.newest.hash if before.newest else self._watcher.first_hash):
            behind = np.ones_like(before.behind)
            self.recall = replace(before, behind=behind, newest=newest, older=self.model, reloads=before.reloads + 1)

    def _rehearse(self, shot: Sequence[Shots], row: Rows, model: SlotModel) -> str | None:
        start = np.ones(1, bool)
        self._fold_in(self.model, shot, row, start)  # a bad frame is not the new model's fault
        try:
            Memory.cat([self.recall.memory, self._fold_in(model, shot, row, start)[0]])
        except Exception as error:  # anyone's model may fail in any way
            return f"it fails on this memory and frame ({error})"
        return None


def _updated(before: Recall, rows: Rows, memory: Memory, readout: Readout, behind: Mask) -> Recall:
    def put(old: Any, values: Any) -> Any:
        new = copied(old)
        new[rows] = values
        return new

    if len(rows) < len(before.starting):
        memory = before.memory.put(upload(rows, memory.slots.device), memory)
        blank = np.zeros_like(before.starting, np.int64)
        readout = {name: put(before.readout.get(name, 0 * part[blank]), part) for name, part in readout.items()}
    behind = put(before.behind, behind)
    return replace(
        before,
        memory=memory,
        readout=readout,
        starting=put(before.starting, False),
        behind=behind,
        older=before.older if behind.any() else None,
    )


def copied(values: Any) -> Any:
    return values.clone() if isinstance(values, torch.Tensor) else values.copy()


def _select(memory: Memory, rows: Rows) -> Memory:
    if np.array_equal(rows, np.arange(len(memory.slots))):
        return memory
    return memory.select(upload(rows, memory.slots.device))


@contextmanager
def _frozen(model: SlotModel) -> Iterator[None]:
    """No gradients, dropout or batch statistics, even if the caller is training the model between steps."""
    training = [module for module in model.modules() if module.training] if model.training else []
    for module in training:
        module.training = False
    try:
        with torch.inference_mode():
            yield
    finally:
        for module in training:
            module.training = True
