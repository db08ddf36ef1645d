"""The settings of `benchmark`. This module needs no torch, so that the command's help is quick."""

from dataclasses import dataclass
from typing import Any

from orsa_gym._errors import OrsaError, check_choice, check_integer
from orsa_gym.room.shifts import SHIFTS

REFERENCES = ("scripted", "random")
EXECUTORS = ("cores", "slurm", "submitit-local")

_MOST_SEEDS = _MOST_JOBS = 1000


@dataclass(frozen=True)
class BenchmarkSettings:
    """Each is a keyword of `benchmark`, a flag of the command and a key of its TOML file. None leaves the default.

    Attributes:
        rooms: Ids or TOML files; by default the Partial, Match, Tour and Sort rooms.
        encoders: Each is state, pixels, a shipped model's name or a model's folder. +no-memory after a model clears its
            memory at every step, and +lstm after any gives ppo an LSTM. By default orsa-t-any-v1 with and without
            memory, orsa-t-geo-room-v1, state and pixels+lstm; with agents, none.
        algorithms: Any of ppo (the default), a2c, dqn, sac and ppo-lstm.
        seeds: How many runs of each learner, with seeds from 0; 3 by default.
        steps: Environment steps for each run; 1,000,000 by default.
        episodes: Unseen episodes for each score; 500 by default.
        references: Players that learn nothing, scripted and random; by default both, and with agents none.
        agents: Stored agents to score in their own rooms: folders, or ids for the shipped ones.
        shifts: Also score under each of these: pairs, textures, count, camera, pose_noise, pose_drift.
        look: wild or plain; by default wild, unless a room's file or a stored agent has its own.
        env_kwargs: Other arguments of every room, such as image_size=96.
        train_kwargs: Other settings of train for every learner, such as learning_rate=0.001 num_slots=24.
        executor: cores (the default) for this machine's, slurm, or submitit-local to try submitit on this machine.
        jobs: How many runs go on at once, each on one core; by default one for each core, and on Slurm its own limit.
        slurm: Submitit's parameters for each job, such as slurm_partition=cpu timeout_min=240 mem_gb=8.
        device: auto (the default), cpu, cuda or cuda:N.
    """

    rooms: tuple[str, ...] | None = None
    encoders: tuple[str, ...] | None = None
    algorithms: tuple[str, ...] | None = None
    seeds: int | None = None
    steps: int | None = None
    episodes: int | None = None
    references: tuple[str, ...] | None = None
    agents: tuple[str, ...] | None = None
    shifts: tuple[str, ...] | None = None
    look: str | None = None
    env_kwargs: dict[str, Any] | None = None
    train_kwargs: dict[str, Any] | None = None
    executor: str | None = None
    jobs: int | None = None
    slurm: dict[str, Any] | None = None
    device: str | None = None

    def __post_init__(self) -> None:
        for name, most in {"seeds": _MOST_SEEDS, "steps": None, "episodes": None, "jobs": _MOST_JOBS}.items():
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name), 1, most)
        for reference in self.references or ():
            check_choice("reference", reference, REFERENCES)
        for shift in self.shifts or ():
            check_choice("shift", shift, SHIFTS)
        if self.look is not None:
            check_choice("look", self.look, ("wild", "plain"))
        if self.executor is not None:
            check_choice("executor", self.executor, EXECUTORS)
        if self.slurm and self.executor in (None, "cores"):
            raise OrsaError("slurm is for submitit: set executor to slurm, or leave it out.")
