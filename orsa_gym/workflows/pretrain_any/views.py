"""The first stage: perception and the decoder learn from pairs of views of endless worlds."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from orsa_gym.models.any.augment import recolored
from orsa_gym.models.any.cameras import Cameras
from orsa_gym.models.any.losses import Truth, view_losses
from orsa_gym.models.any.model import AnyOrsa
from orsa_gym.models.frame import SceneFrame
from orsa_gym.world import Clip, sample_clip

SCENES = 16  # in a batch, with two views each
DEPTH_SHARE = 0.2  # of the scenes, whose depths the model is given

_FRAMES = 8
# A world is rendered once and used about four times, within a window that moves along the seeds.
_NEW_A_STEP, _WINDOW = 4, 3_000
_OBLONG_EVERY, _OBLONG_SIZES = 8, ((64, 96), (64, 96), (88, 64))
_ROBOT_STRICTNESS = 0.3  # an arm is no object, but taking one for an object is better than missing a real one


class Shots(NamedTuple):
    """Frames of clips, one after another."""

    images: Tensor  # (B, H, W, 3) in 0..1
    cameras: Cameras
    truth: Truth


def shots_of(clips: Sequence[Clip], frames: Sequence[np.ndarray], device: torch.device) -> Shots:
    """So many frames of each clip."""

    def joined(name: str) -> Tensor:
        parts = [getattr(clip, name)[chosen] for clip, chosen in zip(clips, frames, strict=True)]
        return torch.from_numpy(np.concatenate(parts)).to(device)

    views, size = len(frames[0]), clips[0].masks.shape[1:]
    cameras = [
        Cameras.of(SceneFrame().viewpoints(poses, clip.camera), *size)
        for clip, poses in zip(clips, joined("poses").split(views), strict=True)
    ]
    looks = torch.from_numpy(np.stack([clip.object_looks for clip in clips])).to(device).repeat_interleave(views, 0)
    masks = torch.where(joined("robot_mask"), -1, joined("masks").long())
    truth = Truth(
        views, masks, joined("object_positions"), joined("object_radii"), joined("depths"), looks, _ROBOT_STRICTNESS
    )
    return Shots(joined("images") / 255, Cameras(*map(torch.cat, zip(*cameras, strict=True))), truth)


def mirrored(shots: Shots) -> Shots:
    """A mirrored image is that of a camera whose first axis is reversed."""
    images, cameras, truth = shots
    assert truth.depths is not None
    lenses = cameras.lenses * cameras.lenses.new_tensor([[1, 1], [-1, 1]])
    cameras = cameras._replace(rotations=cameras.rotations * lenses.new_tensor([-1, 1, 1]), lenses=lenses)
    return Shots(images.flip(2), cameras, truth._replace(masks=truth.masks.flip(2), depths=truth.depths.flip(2)))


class ViewLessons:
    """Each step's losses are a function of the seed, the step's number and the weights."""

    def __init__(self, model: AnyOrsa, seed: int) -> None:
        self._model, self._seed = model, seed
        self._clip = lru_cache(2 * _WINDOW)(self._sample)

    def _sample(self, number: int, size: tuple[int, int]) -> Clip:
        return sample_clip(self._seed << 40 | (size != (64, 64)) << 39 | number, "train", _FRAMES, *size)

    def __call__(self, step: int) -> dict[str, Tensor]:
        model, rng = self._model, np.random.default_rng([self._seed, step])
        newest, sparseness, size = _NEW_A_STEP * step + _WINDOW // 4, 1, (64, 64)
        if step % _OBLONG_EVERY == _OBLONG_EVERY - 1:
            sparseness, size = 2 * _OBLONG_EVERY, _OBLONG_SIZES[rng.integers(len(_OBLONG_SIZES))]
        numbers = rng.choice(
            np.arange(max(0, newest - _WINDOW), newest, sparseness) // sparseness, SCENES, replace=False
        )
        clips = [self._clip(int(number), size) for number in numbers]
        shots = shots_of(clips, [rng.choice(_FRAMES, 2, replace=False) for _ in clips], model.device)
        images, cameras, truth = mirrored(shots) if rng.random() < 0.5 else shots

        generator = torch.Generator(model.device).manual_seed(int(rng.integers(2**63)))
        images = recolored(images[..., rng.permutation(3)].unflatten(0, (SCENES, 2)), generator).flatten(0, 1)
        assert truth.depths is not None
        depths = (
            truth.depths * (torch.arange(2 * SCENES, device=model.device) // 2 < DEPTH_SHARE * SCENES)[:, None, None]
        )
        percept = model.perception(images, cameras, depths, model.config.view_slots, renormalize=True)
        return view_losses(percept, model.decoder, cameras, truth, generator)
