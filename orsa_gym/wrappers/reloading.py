"""Watching a model's folder for newer weights."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import torch

from orsa_gym._files import index_path
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.loading import load_model, model_hash

_Stamp = frozenset[tuple[str, int, int, int]]


class Version(NamedTuple):
    model: SlotModel
    hash: str


class ModelWatcher:
    """Knows the newest usable model of a folder. It reads the folder only when the model's files have changed."""

    def __init__(self, folder: Path, first: SlotModel, trust_code: bool) -> None:
        self.folder, self._newest = folder.absolute(), Version(first, model_hash(first))
        self.first_hash, self._trust_code = self._newest.hash, trust_code
        self._read: _Stamp | None = None
        self._failure: str | None = None

    def newest(self, rehearse: Callable[[SlotModel], str | None]) -> Version:
        """`rehearse` tries a model on a real frame, and gives the reason if it is unusable."""
        stamp = self._stamp()
        if stamp != self._read:
            self._failure = self._take_up(rehearse)
            self._read = stamp
        elif self._failure:
            # Only now, since a save that was under way at the last look has changed the files since.
            failure, self._failure = self._failure, None
            warnings.warn(f"reload_model keeps its present weights, and waits for newer ones. {failure}", stacklevel=2)
        return self._newest

    def _stamp(self) -> _Stamp:
        files = set()
        for path in (index_path(self.folder, "model"), *self.folder.glob("weights-*.safetensors")):
            with suppress(OSError):
                status = path.stat()
                files.add((path.name, status.st_ino, status.st_size, status.st_mtime_ns))
        return frozenset(files)

    def _take_up(self, rehearse: Callable[[SlotModel], str | None]) -> str | None:
        if not index_path(self.folder, "model").exists():
            return f"There is no model in {self.folder}."
        present = self._newest.model
        try:
            model = load_model(self.folder, present.device, trust_code=self._trust_code)
        except Exception as error:  # a model's own class may fail in any way
            return f"The newer ones cannot be loaded: {error}"
        if (fingerprint := model_hash(model)) == self._newest.hash:
            return None
        if failure := _difference(present, model) or rehearse(model):
            return f"The model in {self.folder} cannot replace the present one: {failure}"
        self._newest = Version(model, fingerprint)
        return None


def _difference(present: SlotModel, model: SlotModel) -> str | None:
    if model.config.preset != present.config.preset:
        return f"it is {model.config.preset}, not {present.config.preset}."
    if model.spec != present.spec:
        return f"its slots are {model.spec}, not {present.spec}."
    if not all(torch.isfinite(weight).all() for weight in model.parameters()):
        return "its weights are not finite."
    return None
