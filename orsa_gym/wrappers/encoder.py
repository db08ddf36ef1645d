"""The one batched slot encoder behind all three wrappers: from their options and observations to slots."""

import os
import warnings
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError, check_choice, check_integer
from orsa_gym._files import PathLike
from orsa_gym.camera import Camera, as_camera, camera_entries
from orsa_gym.models.devices import Device
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.loading import ModelSource, model_hash, obtain_model, shipped_models
from orsa_gym.spec import SlotSpace
from orsa_gym.wrappers.inputs import check_depth_key, check_view_keys
from orsa_gym.wrappers.memories import Mask, Memories, Recall, Shots
from orsa_gym.wrappers.process import check_reachable, cuda_is_lost, torch_threads
from orsa_gym.wrappers.reloading import ModelWatcher

Observation = dict[str, Any]

_MOST_THREADS = 1024


class SlotOptions(TypedDict, total=False):
    """The keyword arguments that every wrapper takes after `model`. `SlotObservation` describes them."""

    device: Device
    image_key: str
    pose_key: str
    depth_key: str | None
    camera: Camera | None
    num_slots: int | None
    keep_image: bool
    memory: bool
    reload_model: bool | PathLike
    num_threads: int
    trust_code: bool


class SlotEncoder:
    """Observations come and go batched, one row an environment. A call that fails leaves the memory as it was."""

    def __init__(
        self,
        space: spaces.Space[Any],
        count: int,
        env_camera: Camera | None,
        model: ModelSource = None,
        *,
        device: Device = "auto",
        image_key: str = "image",
        pose_key: str = "pose",
        depth_key: str | None = None,
        camera: Camera | None = None,
        num_slots: int | None = None,
        keep_image: bool = False,
        memory: bool = True,
        reload_model: bool | PathLike = False,
        num_threads: int = 1,
        trust_code: bool = False,
    ) -> None:
        check_choice("value for keep_image", keep_image, (False, True))
        check_choice("value for memory", memory, (False, True))
        check_choice("value for trust_code", trust_code, (False, True))
        check_integer("num_threads", num_threads, 1, _MOST_THREADS)
        watched = _watched_folder(model, reload_model)
        with torch_threads():
            model = _obtain(model, device, trust_code)
            self._watcher = None if watched is None else ModelWatcher(watched, model, trust_code)
        space = check_view_keys(space, image_key, pose_key if model.needs_poses else None)
        if depth_key is not None:
            check_depth_key(space, depth_key, image_key)
            if not model.reads_depths:
                warnings.warn(
                    f"{model.config.preset} reads no depths, so {depth_key!r} will not change its slots.", stacklevel=3
                )
        if taken := sorted({"slots", "presence"} & space.spaces.keys()):
            raise OrsaError(f"Observations already have {taken[0]!r}: wrap an environment only once.")
        self.camera = as_camera(camera) or env_camera or model.camera
        self.image_key, self.pose_key, self.keep_image, self.remembers = image_key, pose_key, keep_image, memory
        self.depth_key = depth_key
        self._keys = image_key, pose_key if model.needs_poses else None, depth_key
        self._shapes = {key: space[key].shape for key in self._keys if key is not None}
        self._rows = np.arange(count)
        self._memories = Memories(
            model,
            count,
            num_slots=num_slots,
            camera=self.camera,
            remembers=memory,
            num_threads=num_threads,
            watcher=self._watcher,
        )
        self.num_slots = self.recall.readout.shape[1]
        slots, presence = SlotSpace(model.spec, self.num_slots), spaces.Box(0, 1, (self.num_slots,), np.float32)
        self.observation_space = spaces.Dict(self._passed(space.spaces) | {"presence": presence, "slots": slots})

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
        return {
            "image_key": self.image_key,
            "pose_key": self.pose_key,
            "camera": camera_entries(self.camera),
            "num_slots": self.num_slots,
            "keep_image": self.keep_image,
            "memory": self.remembers,
        } | ({} if self.depth_key is None else {"depth_key": self.depth_key})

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
            shots = Shots.cat([self._shots(observations), *(self._shots(last, np.newaxis) for last in finals.values())])
            starts = np.append(self.recall.starting | np.isin(self._rows, ended), ends_unseen)
            readout = self._memories.observe(shots, np.append(self._rows, ended), starts, count)
        except BaseException:
            self.forget(np.isin(self._rows, ended))
            raise
        lasts = {row: self._joined(last, readout[n]) for n, (row, last) in enumerate(finals.items(), count)}
        return self._joined(observations, readout[:count]), lasts

    def encode_one(self, observation: Observation) -> Observation:
        """For a single environment, whose observation has no batch axis."""
        self._observe(self._shots(observation, np.newaxis))
        return self._joined(observation, self.recall.readout[0])

    def _observe(self, shots: Shots, only: Mask | None = None) -> None:
        rows = self._rows if only is None else np.flatnonzero(only)
        self._memories.observe(
            shots if only is None else shots.select(rows), rows, self.recall.starting[rows], len(rows)
        )

    def _shots(self, observation: Observation, index: slice | None = slice(None)) -> Shots:
        arrays: dict[str | None, Any] = {None: None}
        for key, shape in self._shapes.items():
            if key not in observation:
                raise OrsaError(f"An observation lacks the key {key!r}, which its space declares.")
            arrays[key] = array = np.asarray(observation[key])[index]
            if array.dtype.kind not in "uif":
                raise OrsaError(f"{key!r} must hold numbers, not {array.dtype}.")
            if key != self.pose_key and array.shape[1:] != shape:
                raise OrsaError(f"{key!r} has shape {array.shape[1:]}, and its space says {shape}.")
        return Shots(*(arrays[key] for key in self._keys))

    def _passed(self, entries: Mapping[str, Any]) -> Observation:
        dropped = () if self.keep_image else (self.image_key, self.depth_key)
        return {key: value for key, value in entries.items() if key not in dropped}

    def _joined(self, entries: Mapping[str, Any], readout: NDArray[np.float32]) -> Observation:
        return self._passed(entries) | {"presence": readout[..., -1].copy(), "slots": readout[..., :-1].copy()}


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
