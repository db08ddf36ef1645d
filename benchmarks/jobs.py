"""What `benchmarks.speed` times. `python -m benchmarks.jobs NAME [ARGUMENT...]` serves one job."""

import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
import torch

import orsa_gym
from benchmarks.worker import Job, serve, stepping
from orsa_gym.models.presets import DEFAULT_PRESET, PRESETS, new_model
from orsa_gym.room.renderers import blank_images
from orsa_gym.room.rooms import COMMANDS, Rooms
from orsa_gym.room.settings import RoomSettings
from orsa_gym.training.processes import Processes
from orsa_gym.training.trainer import Trainer

ENV_ID = "OrsaRoom-Partial-v0"

_rng, _until_exit = np.random.default_rng(0), ExitStack()


def one_env() -> Job:
    return stepping(gym.make(ENV_ID), _rng.integers(3, size=200).tolist())


def one_env_with_slots(model: str | None = None) -> Job:
    env = orsa_gym.SlotObservation(gym.make(ENV_ID), model, device="cpu")
    return stepping(env, _rng.integers(3, size=200).tolist())


def vector(count: str, device: str = "", model: str | None = None) -> Job:
    """With a device, slots are included."""
    envs: Any = gym.make_vec(ENV_ID, int(count))
    envs.reset(seed=0)
    for _ in range(120):  # until episodes no longer end together
        envs.step(_rng.integers(3, size=envs.num_envs))
    if device:
        envs = orsa_gym.VectorSlotObservation(envs, model, device=device)
        envs.reset()
    return lambda: len(envs.step(_rng.integers(3, size=envs.num_envs))[1])


def observe(count: str) -> Job:
    """`model.observe` alone, which is plain torch, on recorded frames."""
    model, envs = orsa_gym.load_model(device="cpu"), gym.make_vec(ENV_ID, int(count))
    envs.reset(seed=0)
    frames = [envs.step(_rng.integers(3, size=envs.num_envs))[0] for _ in range(max(640 // envs.num_envs, 10))]

    @torch.inference_mode()
    def job() -> int:
        memory = None
        for frame in frames[: 200 if envs.num_envs == 1 else None]:
            memory = model.observe(frame["image"], frame["pose"], memory)
        return min(len(frames), 200) * envs.num_envs

    return job


def stage(name: str) -> Job:
    """One part of a step, on 64 rooms."""
    rooms, rows, images = Rooms(64, RoomSettings()), np.arange(64), blank_images(64, 64)
    parts = {
        "reset": lambda: rooms.reset(rows, [_rng] * 64),
        "physics": lambda: rooms.physics.drive(rows, COMMANDS[_rng.integers(3, size=64)]),
        "draw": lambda: rooms.renderer.draw(rows, rooms.camera_id, images),
    }
    parts["reset"]()

    def job() -> int:
        parts[name]()
        return len(rows)

    return job


def pretrain(preset: str, precision: str, device: str = "cpu") -> Job:
    """Scenes. The default preset starts from the shipped weights, since its cost follows the objects it finds."""
    data = orsa_gym.collect(
        ENV_ID, _until_exit.enter_context(tempfile.TemporaryDirectory()), episodes=100, progress=False
    )
    recipe = replace(PRESETS[preset].recipe, accumulate=1, observed=(3, 3))
    model = orsa_gym.load_model(device="cpu") if preset == DEFAULT_PRESET else new_model(preset, camera=data.camera)
    trainer = Trainer(model, recipe, [data], Processes(torch.device(device)), 0, precision == "bfloat16")
    _until_exit.enter_context(trainer)

    def job() -> int:
        trainer.step(0.9999)  # at a rate that barely moves the weights
        return recipe.batch_size

    return job


def arithmetic() -> Job:
    """Float32 operations of a large convolution, the fastest arithmetic that torch offers here."""
    inputs = torch.randn(8, 128, 32, 32).to(memory_format=torch.channels_last)
    weights = torch.randn(128, 128, 3, 3).to(memory_format=torch.channels_last)
    return lambda: 2 * torch.conv2d(inputs, weights).numel() * weights[0].numel()


def bandwidth() -> Job:
    """Bytes read and written by a copy that no cache holds."""
    source, target = torch.ones(2, 2**25)
    return lambda: 2 * target.copy_(source).nbytes


if __name__ == "__main__":
    with _until_exit:
        serve(globals()[sys.argv[1]](*sys.argv[2:]))
