"""The settings of `train`. This module needs no torch, so that the command's help is quick."""

import math
from dataclasses import dataclass
from typing import Any

from orsa_gym._errors import OrsaError, check_choice, check_integer
from orsa_gym._limits import MAX_SLOTS

OBSERVATIONS = ("slots", "slots-no-memory", "state", "pixels")

_MOST_ENVS, _MOST_THREADS = 4096, 1024


@dataclass(frozen=True)
class TrainSettings:
    """Each is a keyword of `train`, a flag of the command and a key of its TOML file. None leaves the default.

    Attributes:
        algorithm: ppo (the default), a2c, dqn, sac, ppo-lstm or random.
        observation: slots (the default), slots-no-memory, state or pixels.
        continuous: Use the room's continuous actions, as sac always does.
        steps: Environment steps for the whole run; 200,000 by default.
        n_envs: Environments that run side by side; by default 64 for ppo and random, 32 for the others, and 8 in
            another simulator.
        learning_rate: At the start; by default the algorithm's own for this observation.
        seed: Seeds the environments and the agent; 0 by default.
        model: The encoder, a shipped name or a folder; by default orsa-t-geo-room-v1, and in another simulator
            orsa-t-any-v1.
        num_slots: By default as many as the model was trained with.
        image_key: Where the observation keeps the image; "image" by default.
        pose_key: Where the observation keeps the camera's pose; "pose" by default.
        depth_key: Where it keeps a depth image, for a model that reads one and for record.
        camera: The arguments of a Camera, such as fovy_degrees=45; by default the environment's, or the model's.
        record: A new folder in which to log the agent's episodes as a dataset.
        reload_model: Take up newer weights from the model's folder between episodes.
        algorithm_kwargs: Arguments of the SB3 algorithm, such as gamma=0.9 n_steps=32.
        policy_kwargs: Arguments of its policy, such as net_arch=[128,128] features_extractor_class=module:Class.
        env_kwargs: Arguments of the environment, such as objects=6.
        simulator: How to see another simulator, with the names of show's flags, such as camera=front floor=0.4.
        workers: Run each environment in a process of its own, as is the default for another simulator.
        save_seconds: Time between saves; 60 by default.
        device: auto (the default), cpu, cuda or cuda:N.
        threads: For torch and the encoder. By default torch has 1 (its own choice for pixels), and the fast path all.
    """

    algorithm: str | None = None
    observation: str | None = None
    continuous: bool | None = None
    steps: int | None = None
    n_envs: int | None = None
    learning_rate: float | None = None
    seed: int | None = None
    model: str | None = None
    num_slots: int | None = None
    image_key: str | None = None
    pose_key: str | None = None
    depth_key: str | None = None
    camera: dict[str, Any] | None = None
    record: str | None = None
    reload_model: bool | None = None
    algorithm_kwargs: dict[str, Any] | None = None
    policy_kwargs: dict[str, Any] | None = None
    env_kwargs: dict[str, Any] | None = None
    simulator: dict[str, Any] | None = None
    workers: bool | None = None
    save_seconds: float | None = None
    device: str | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        if self.observation is not None:
            check_choice("observation", self.observation, OBSERVATIONS)
        spans = {
            "steps": (1, None),
            "n_envs": (1, _MOST_ENVS),
            "seed": (0, 2**32 - 1),
            "num_slots": (1, MAX_SLOTS),
            "threads": (1, _MOST_THREADS),
        }
        for name, (lowest, highest) in spans.items():
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name), lowest, highest)
        if self.learning_rate is not None and not 0 < self.learning_rate < math.inf:
            raise OrsaError(f"learning_rate must be a positive number, not {self.learning_rate!r}.")
        if self.save_seconds is not None and not self.save_seconds >= 0:
            raise OrsaError(f"save_seconds must be a number of at least 0, not {self.save_seconds!r}.")
        if "" in (self.record, self.model):
            raise OrsaError(f"{'record' if self.record == '' else 'model'} is empty: name a folder.")
