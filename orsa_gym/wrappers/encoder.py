"""The one batched slot encoder behind all three wrappers: from their options and observations to slots."""

import os
import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict, cast

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError, check_choice, check_integer
from orsa_gym._files import PathLike
from orsa_gym.camera import Camera
from orsa_gym.models.devices import Device
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.loading import ModelSource, model_hash, obtain_model, shipped_models
from orsa_gym.spec import SlotSpace
from orsa_gym.wrappers.inputs import numbered
from orsa_gym.wrappers.memories import Mask, Memories, Readout, Recall, copied
from orsa_gym.wrappers.overlay import overlay
from orsa_gym.wrappers.process import check_reachable, cuda_is_lost, torch_threads
from orsa_gym.wrappers.reloading import ModelWatcher
from orsa_gym.wrappers.rig import Shots, feed_options, find_feeds

Observation = dict[str, Any]

_MOST_THREADS = 1024


class SlotOptions(TypedDict, total=False):
    """The keyword arguments that every wrapper takes after `model`. `SlotObservation` describes them."""

    device: Device
    image_key: str | Sequence[str]
    pose_key: str | Sequence[str]
    depth_key: str | Sequence[str | None] | None
    camera: Camera | Sequence[Camera] | None
    num_slots: int | None
    keep_image: bool
    masks: bool
    memory: bool
    reload_model: bool | PathLike
    fast: bool
    num_threads: int | None
    trust_code: bool


class SlotEncoder:
    """Observations come and go batched, one row an environment. A call that fails leaves the memory as it was."""

    def __init__(
        self,
        space: spaces.Space[Any],
        count: int,
        env_cameras: Sequence[Camera],
        model: ModelSource = None,
        *,
        device: Device = "auto",
        image_key: str | Sequence[str] = "image",
        pose_key: str | Sequence[str] = "pose",
        depth_key: str | Sequence[str | None] | None = None,
        camera: Camera | Sequence[Camera] | None = None,
        num_slots: int | None = None,
        keep_image: bool = False,
        masks: bool = False,
        memory: bool = True,
        reload_model: bool | PathLike = False,
        fast: bool = True,
        num_threads: int | None = None,
        trust_code: bool = False,
    ) -> None:
        for name, flag in {
            "keep_image": keep_image,
            "masks": masks,
            "memory": memory,
            "fast": fast,
            "trust_code": trust_code,
        }.items():
            check_choice(f"value for {name}", flag, (False, True))
        if num_threads is not None:
            check_integer("num_threads", num_threads, 1, _MOST_THREADS)
        watched = _watched_folder(model, reload_model)
        with torch_threads():
            model = _obtain(model, device, trust_code)
            self._watcher = None if watched is None else ModelWatcher(watched, model, trust_code)
        keys = {"image_key": image_key, "pose_key": pose_key, "depth_key": depth_key}
        self._feeds = find_feeds(space, model, env_cameras, **keys, camera=camera)
        if depth_key is not None and not model.reads_depths:
            warnings.warn(
                f"{model.config.preset} reads no depths, so {depth_key!r} will not change its slots.", stacklevel=3
            )
        self.keep_image, self.remembers, self.gives_masks, self._rows = keep_image, memory, masks, np.arange(count)
        self._dropped = () if keep_image else [key for feed in self._feeds for key in (feed.image_key, feed.depth_key)]
        self._memories = Memories(
            model,
            count,
            num_slots=num_slots,
            feeds=self._feeds,
            remembers=memory,
            masks=masks,
            fast=fast,
            num_threads=num_threads,
            watcher=self._watcher,
        )
        self.num_slots = self.recall.memory.slots.shape[1]
        self._added = self._added_spaces()
        own = cast(spaces.Dict, space).spaces
        if taken := sorted(self._added.keys() & own.keys()):
            raise OrsaError(f"Observations already have {taken[0]!r}: wrap an environment only once.")
        self.observation_space = spaces.Dict(self._passed(own) | self._added)

    @property
    def model(self) -> SlotModel:
        """With `reload_model`, the latest that was taken up."""
        return self._memories.model

    @property
    def reloads(self) -> int:
        return self.recall.reloads

    @property
    def options(self) -> dict[str, Any]:
        """The options that give this model's slots again, as JSON values."""
        options = {"num_slots": self.num_slots, "keep_image": self.keep_image, "memory": self.remembers}
        return feed_options(self._feeds) | options | ({"masks": True} if self.gives_masks else {})

    @cached_property
    def state_settings(self) -> dict[str, Any]:
        """A state holds the weights that were taken up, so it needs only the same model to begin with."""
        with torch_threads():
            first = self._watcher.first_hash if self._watcher else model_hash(self.model)
        return self.options | {"model": first, "device": str(self.model.device), "reload_model": bool(self._watcher)}

    @property
    def recall(self) -> Recall:
        return self._memories.recall

    def restore(self, recall: Recall) -> None:
        self._memories.recall = recall

    def forget(self, mask: Mask | bool = True) -> None:
        """The next frame of these environments starts an episode."""
        self._memories.forget(mask)

    def encode(self, observations: Observation, only: Mask | None = None) -> Observation:
        """Observe a frame of each environment, or `only` of some; the others repeat their last slots."""
        self._observe(self._shots(observations), only)
        return self._joined(observations, self.recall.readout)

    def encode_with_finals(
        self, observations: Observation, finals: Mapping[int, Observation]
    ) -> tuple[Observation, dict[int, Observation]]:
        """For a step in which the environments in `finals` ended and were reset at once.

        Their last frames join the same batch, with the memory of the episode that they end.
        """
        if not finals:
            return self.encode(observations), {}
        count, ended = len(self._rows), np.array(list(finals))
        ends_unseen = self.recall.starting[ended]
        try:
            batches = self._shots(observations), *(self._shots(last, batched=False) for last in finals.values())
            shots = [Shots.cat(of_a_camera) for of_a_camera in zip(*batches, strict=True)]
            starts = np.append(self.recall.starting | np.isin(self._rows, ended), ends_unseen)
            readout = self._memories.observe(shots, np.append(self._rows, ended), starts, count)
        except BaseException:
            self.forget(np.isin(self._rows, ended))
            raise
        lasts = {row: self._joined(last, readout, n) for n, (row, last) in enumerate(finals.items(), count)}
        return self._joined(observations, readout, slice(count)), lasts

    def encode_one(self, observation: Observation) -> Observation:
        """For a single environment, whose observation has no batch axis."""
        self._observe(self._shots(observation, batched=False))
        return self._joined(observation, self.recall.readout, 0)

    def render(self, row: int) -> NDArray[np.uint8]:
        """An environment's latest images side by side, each under its masks."""
        if not self.recall.readout:
            raise ResetNeeded("There are no slots to render before the first reset.")
        arrays = {name: torch.as_tensor(part[row]).numpy(force=True) for name, part in self.recall.readout.items()}
        pictures = [
            overlay(arrays[numbered("image", index)], arrays[numbered("masks", index)], self.model.spec.background)
            for index in range(len(self._feeds))
        ]
        height = max(map(len, pictures))
        return np.hstack([np.pad(each, ((0, height - len(each)), (0, 0), (0, 0))) for each in pictures])

    def _added_spaces(self) -> dict[str, spaces.Space[Any]]:
        added: dict[str, spaces.Space[Any]] = {
            "presence": spaces.Box(0, 1, (self.num_slots,), np.float32),
            "slots": SlotSpace(self.model.spec, self.num_slots, self._feeds[0].camera),
        }
        for index, feed in enumerate(self._feeds if self.gives_masks else ()):
            added[numbered("masks", index)] = spaces.Box(0, 1, (self.num_slots, *feed.format.size), np.float32)
        return added

    def _observe(self, shots: list[Shots], only: Mask | None = None) -> None:
        rows = self._rows if only is None else np.flatnonzero(only)
        shots = shots if only is None else [each.select(rows) for each in shots]
        self._memories.observe(shots, rows, self.recall.starting[rows], len(rows))

    def _shots(self, observation: Observation, batched: bool = True) -> list[Shots]:
        return [feed.read(observation, batched) for feed in self._feeds]

    def _passed(self, entries: Mapping[str, Any]) -> Observation:
        return {key: value for key, value in entries.items() if key not in self._dropped}

    def _joined(self, entries: Mapping[str, Any], readout: Readout, rows: int | slice = slice(None)) -> Observation:
        return self._passed(entries) | {name: copied(readout[name][rows]) for name in self._added}


def _obtain(source: ModelSource, device: Device, trust_code: bool) -> SlotModel:
    check_reachable(device)
    if isinstance(source, SlotModel):
        check_reachable(source.device)
    elif device == "auto" and cuda_is_lost():
        device = "cpu"
    return obtain_model(source, device, trust_code)


def _watched_folder(model: ModelSource, reload_model: bool | PathLike) -> Path | None:
    if isinstance(reload_model, str | os.PathLike):
        return Path(reload_model)
    if reload_model not in (None, False, True):
        raise OrsaError(f"reload_model must be True, False or a model's folder, not {reload_model!r}.")
    if not reload_model:
        return None
    if not isinstance(model, str | os.PathLike) or model in shipped_models():
        raise OrsaError(
            "reload_model=True needs a model given by its folder. Or name one to watch: reload_model=FOLDER."
        )
    return Path(model)
