"""The model that a run starts from, suited to its data's images and cameras."""

import math
import warnings
from dataclasses import replace

import numpy as np
import torch

from orsa_gym._errors import OrsaError
from orsa_gym._limits import MAX_IMAGE_SIDE
from orsa_gym.data.dataset import Dataset, posed_camera
from orsa_gym.models.familiar import CameraRange
from orsa_gym.models.frame import SceneFrame, has_scale
from orsa_gym.models.interface.config import ModelConfig
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.interface.registry import find_preset, preset_of
from orsa_gym.models.orsa.small.config import SmallConfig
from orsa_gym.models.presets import DEFAULT_PRESET
from orsa_gym.training.overrides import config_changes
from orsa_gym.training.settings import PretrainSettings
from orsa_gym.training.sources import shared

_SIDE_STEP = 4  # the side of a patch
_ENOUGH_EPISODES = 2000  # to tell where the cameras stand


def starting_model(
    datasets: list[Dataset], settings: PretrainSettings, earlier: SlotModel | None, teacher: SlotModel | None = None
) -> SlotModel:
    """A new model, with the weights of an earlier one if there is one."""
    if earlier is None:
        preset = find_preset(settings.preset or DEFAULT_PRESET)
        config = preset.network.config_class(preset=preset.name, **preset.options)
    else:
        preset, config = preset_of(type(earlier), earlier.config.preset), earlier.config
        if settings.preset and find_preset(settings.preset).name != config.preset:
            raise OrsaError(f"{settings.init} has the preset {config.preset}: leave that setting out.")
        config = config.for_more_training()
    changes = config_changes(settings, type(config))
    if "image_size" not in changes and (earlier is None or earlier.suits_any_size):
        changes["image_size"] = _image_size(datasets[0])
    has_positions = teacher.has_positions if teacher else settings.labels and "object_positions" in datasets[0].names
    if isinstance(config, SmallConfig) and has_positions:
        changes.setdefault("read_out", True)
    config, is_placed = replace(config, **changes), True
    if settings.labels:
        _check_labels(preset.network, config.preset, datasets)
    if preset.network.suits_any_world:
        config = replace(config, camera=shared(datasets, "a camera", posed_camera))
    elif preset.network.needs_poses:
        config, is_placed = _with_cameras(config, datasets, keep_frame=earlier is not None)
    model = preset.network(config)
    if not is_placed:
        _report_fixed_camera(model, datasets[0])
    if earlier is not None:
        _take_weights(model, earlier, settings)
    return model


def check_preset(settings: PretrainSettings) -> None:
    """Find a mistake in the model's name or sizes before any wait for data."""
    preset = find_preset(settings.preset or DEFAULT_PRESET)
    kind = preset.network.config_class
    kind(preset=preset.name, **preset.options | config_changes(settings, kind))


def _check_labels(network: type[SlotModel], name: str, datasets: list[Dataset]) -> None:
    if not network.learns_from_labels:
        raise OrsaError(f"{name} does not learn from labels: leave that setting out.")
    for dataset in datasets:
        if "masks" not in dataset.names:
            raise OrsaError(f"{dataset.folder} has no masks to learn from: leave out labels, or record them.")


def _image_size(dataset: Dataset) -> tuple[int, int]:
    height, width = dataset.image_size
    if max(height, width) > MAX_IMAGE_SIDE:
        raise OrsaError(
            f"{dataset.folder} has images of {width}x{height}, and a model takes sides up to {MAX_IMAGE_SIDE}: "
            "give a smaller image_size."
        )
    return height - height % _SIDE_STEP, width - width % _SIDE_STEP


def _with_cameras(config: ModelConfig, datasets: list[Dataset], keep_frame: bool) -> tuple[ModelConfig, bool]:
    """An earlier model keeps its origin and scale, unless most of these cameras are in another world.

    Also gives whether the origin and scale mean anything.
    """
    camera = shared(datasets, "a camera", posed_camera)
    episodes = [episode for dataset in datasets for episode in dataset]
    some = episodes[:: math.ceil(len(episodes) / _ENOUGH_EPISODES)]
    poses = torch.from_numpy(np.concatenate([episode["poses"] for episode in some]))
    frame, known, is_placed = config.frame, config.camera_range, True
    if not keep_frame or (known and known.outside(frame.viewpoints(poses, camera)).any(1).mean() > 0.5):
        frame, known, is_placed = SceneFrame.fit(poses.numpy(), camera), None, has_scale(poses.numpy(), camera)
    camera_range = CameraRange.of(frame.viewpoints(poses, camera), known)
    return replace(config, camera=camera, frame=frame, camera_range=camera_range), is_placed


def _report_fixed_camera(model: SlotModel, dataset: Dataset) -> None:
    cause = f"The camera of {dataset.folder} stays in one place, so its poses give no origin or scale"
    if model.has_positions:
        raise OrsaError(f"{cause}, and {model.config.preset} needs both: record a Camera with its floor, or move it.")
    warnings.warn(f"{cause}. The model will not carry over to other viewpoints.", stacklevel=2)


def _take_weights(model: SlotModel, earlier: SlotModel, settings: PretrainSettings) -> None:
    """Parts that the earlier model lacks start anew."""
    own, weights = model.state_dict(), earlier.state_dict()
    for name, weight in weights.items():
        if name not in own or own[name].shape != weight.shape:
            before, after = vars(earlier.config), vars(model.config)
            changed = [key for key in config_changes(settings, type(model.config)) if before[key] != after[key]]
            raise OrsaError(
                f"The weights of {settings.init} do not fit another {' or '.join(changed)}: leave that out."
            )
    model.load_state_dict(own | weights)
