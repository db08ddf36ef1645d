"""How long a preset's steps will take here, before there is any data."""

import time

import numpy as np
import torch

from orsa_gym.camera import Camera
from orsa_gym.models.devices import flushing_denormals
from orsa_gym.models.interface.registry import find_preset, new_model
from orsa_gym.models.interface.tensors import Batch
from orsa_gym.models.seeding import seeded

_ENOUGH_SECONDS = 2


def seconds_a_step(preset: str, side: int, device: torch.device) -> float:
    """From forward and backward passes over random images, in float32, with a middling number of observed views."""
    recipe, rng = find_preset(preset).recipe, np.random.default_rng(0)
    observed = sum(recipe.observed) // 2
    shape = recipe.batch_size, recipe.views(observed)
    poses = np.broadcast_to(np.array([0, 0, 1, 1, 0, 0, 0], np.float32), (*shape, 7))
    batch, times = Batch(rng.integers(256, size=(*shape, side, side, 3), dtype=np.uint8), poses.copy(), observed), [0.0]
    with seeded(0, device), flushing_denormals():
        model = new_model(preset, camera=Camera(60), image_size=(side, side)).to(device)
        # The first pass also sets up kernels.
        while len(times) < 3 or sum(times) < _ENOUGH_SECONDS:
            began = time.monotonic()
            model.loss(batch).backward()
            torch.ones((), device=device).item()  # waits for a GPU
            times.append(time.monotonic() - began)
    return recipe.accumulate * min(times[1:])
