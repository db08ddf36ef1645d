"""MuJoCo rooms, a pretrained object memory (ORSA-T) and agents that learn from its slots.

Importing the package registers the environments. Torch, numba and MuJoCo load when something first needs them.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

from orsa_gym import _opengl  # noqa: F401  (it must hear of every fork from now on)
from orsa_gym._errors import OrsaError
from orsa_gym._files import VERSION as __version__
from orsa_gym._state import get_state, set_state
from orsa_gym.camera import Camera, look_at
from orsa_gym.room.registry import register_bundled_envs as _register_bundled_envs
from orsa_gym.room.registry import register_env
from orsa_gym.room.room_physics import RoomPhysics
from orsa_gym.room.scene import Rectangle, Solid
from orsa_gym.room.tasks import Task
from orsa_gym.spec import SlotSpace, SlotSpec

if TYPE_CHECKING:
    from orsa_gym.adapters.dm_env import DmEnv
    from orsa_gym.adapters.free_camera import FreeCamera
    from orsa_gym.adapters.miniworld import MiniworldCameraObservation
    from orsa_gym.adapters.mujoco_camera import MujocoCameraObservation
    from orsa_gym.data.dataset import load_dataset
    from orsa_gym.data.importing import import_dataset
    from orsa_gym.data.writer import DatasetWriter
    from orsa_gym.models.frame import Viewpoints
    from orsa_gym.models.interface.config import ModelConfig
    from orsa_gym.models.interface.model import SlotModel
    from orsa_gym.models.interface.recipe import Recipe, Schedule
    from orsa_gym.models.interface.registry import register_model
    from orsa_gym.models.interface.tensors import Batch, Clips, Decomposition, Frames, Labels, Memory, Views
    from orsa_gym.models.loading import load_model
    from orsa_gym.training.loop import pretrain
    from orsa_gym.training.settings import PretrainSettings
    from orsa_gym.workflows.benchmark.run import benchmark
    from orsa_gym.workflows.benchmark.settings import BenchmarkSettings
    from orsa_gym.workflows.collect import collect
    from orsa_gym.workflows.evaluate import evaluate
    from orsa_gym.workflows.export.run import export
    from orsa_gym.workflows.play import play
    from orsa_gym.workflows.train import train
    from orsa_gym.workflows.train_settings import TrainSettings
    from orsa_gym.wrappers.cameras import PoseObservation
    from orsa_gym.wrappers.recorder import RecordEpisodes
    from orsa_gym.wrappers.single import SlotObservation
    from orsa_gym.wrappers.vector import VectorSlotObservation

__all__ = [
    "Batch",
    "BenchmarkSettings",
    "Camera",
    "Clips",
    "DatasetWriter",
    "Decomposition",
    "DmEnv",
    "Frames",
    "FreeCamera",
    "Labels",
    "Memory",
    "MiniworldCameraObservation",
    "ModelConfig",
    "MujocoCameraObservation",
    "OrsaError",
    "PoseObservation",
    "PretrainSettings",
    "Recipe",
    "RecordEpisodes",
    "Rectangle",
    "RoomPhysics",
    "Schedule",
    "SlotModel",
    "SlotObservation",
    "SlotSpace",
    "SlotSpec",
    "Solid",
    "Task",
    "TrainSettings",
    "VectorSlotObservation",
    "Viewpoints",
    "Views",
    "__version__",
    "benchmark",
    "collect",
    "evaluate",
    "export",
    "get_state",
    "import_dataset",
    "load_dataset",
    "load_model",
    "look_at",
    "play",
    "pretrain",
    "register_env",
    "register_model",
    "set_state",
    "train",
]

_LAZY_MODULES = {
    "Batch": "models.interface.tensors",
    "Clips": "models.interface.tensors",
    "Decomposition": "models.interface.tensors",
    "Labels": "models.interface.tensors",
    "Frames": "models.interface.tensors",
    "Memory": "models.interface.tensors",
    "ModelConfig": "models.interface.config",
    "Recipe": "models.interface.recipe",
    "Schedule": "models.interface.recipe",
    "SlotModel": "models.interface.model",
    "Views": "models.interface.tensors",
    "register_model": "models.interface.registry",
    "Viewpoints": "models.frame",
    "PretrainSettings": "training.settings",
    "DatasetWriter": "data.writer",
    "DmEnv": "adapters.dm_env",
    "FreeCamera": "adapters.free_camera",
    "MiniworldCameraObservation": "adapters.miniworld",
    "MujocoCameraObservation": "adapters.mujoco_camera",
    "PoseObservation": "wrappers.cameras",
    "RecordEpisodes": "wrappers.recorder",
    "SlotObservation": "wrappers.single",
    "TrainSettings": "workflows.train_settings",
    "VectorSlotObservation": "wrappers.vector",
    "BenchmarkSettings": "workflows.benchmark.settings",
    "benchmark": "workflows.benchmark.run",
    "collect": "workflows.collect",
    "evaluate": "workflows.evaluate",
    "export": "workflows.export.run",
    "import_dataset": "data.importing",
    "load_dataset": "data.dataset",
    "load_model": "models.loading",
    "play": "workflows.play",
    "pretrain": "training.loop",
    "train": "workflows.train",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'orsa_gym' has no attribute {name!r}")
    return getattr(_import_module(f"orsa_gym.{_LAZY_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


_register_bundled_envs()
