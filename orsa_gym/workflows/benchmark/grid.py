"""From a benchmark's settings to its jobs. Whatever can be refused is refused here, before any of them starts."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from orsa_gym._envs import env_fingerprint, find_spec, is_room
from orsa_gym._errors import OrsaError, check_choice
from orsa_gym._settings import as_json, read_settings, stated, with_defaults
from orsa_gym.models.loading import load_model, model_hash
from orsa_gym.models.weights import digest, serialize
from orsa_gym.room.settings import RoomSettings
from orsa_gym.sb3.agents import load_agent
from orsa_gym.sb3.recipes import RECIPES
from orsa_gym.sb3.values import to_json
from orsa_gym.workflows.benchmark.job import AS_TRAINED, Job, Result
from orsa_gym.workflows.benchmark.settings import REFERENCES, BenchmarkSettings
from orsa_gym.workflows.train_run import new_run
from orsa_gym.workflows.train_settings import TrainSettings

_ROOMS = tuple(f"OrsaRoom-{name}-v0" for name in ("Partial", "Match", "Tour", "Sort"))
_ENCODERS = ("orsa-t-any-v1", "orsa-t-any-v1+no-memory", "orsa-t-geo-room-v1", "state", "pixels+lstm")
_ALGORITHMS = tuple(name for name in RECIPES if name != "random")
_ENCODER = re.compile(r"(.*?)(\+no-memory)?(\+lstm)?", re.DOTALL)
_SET_BY_THE_GRID = ("algorithm", "observation", "model", "steps", "seed", "env_kwargs", "device")
_NOT_FOR_A_GRID = ("record", "reload_model", "simulator")
_SET_BY_THE_BENCHMARK = ("look", "shifts", "split", "scene_seeds", "observation")
# One network for every room, with nothing that knows of colours or of where things are to be pushed.
_EXTRACTOR = {"traits": False, "pushing": False, "relations": True}
# For a model that reads out a colour. At full strength these longer parts drown it.
_GAINS = {"code": 0.1, "covariance": 0.1, "shape": 0.3}
_ON_PIXELS = {"features_extractor_kwargs": {"traits": False}}
# `train`'s own were tuned on plain Partial. With them PPO takes several times the steps to begin learning Match.
_PPO = {"learning_rate": 1e-3, "algorithm_kwargs": {"gae_lambda": 0.9}}
_SPARE_SLOTS = 6  # for the background, false objects and the shift `count`
_WITH_TWO_SIDES = ("pairs", "textures")  # the other shifts' training side is the room as it is


@dataclass(frozen=True)
class Grid:
    out: Path
    settings: BenchmarkSettings
    trust_code: bool

    @cached_property
    def terms(self) -> dict[str, Any]:
        """What the settings change in every room."""
        look, arguments, shifts = self.settings.look, self.settings.env_kwargs, self.settings.shifts
        terms = {"look": look, "env_kwargs": arguments, "pairs": "pairs" in (shifts or ())}
        return _as_stored({name: value for name, value in terms.items() if value})

    def jobs(self) -> list[Job]:
        settings, alone = self.settings, bool(self.settings.agents)
        rooms = _or(settings.rooms, _ROOMS)
        encoders = _or(settings.encoders, () if alone else _ENCODERS)
        references = _or(settings.references, () if alone else REFERENCES)
        for table, names in {
            "env_kwargs": _SET_BY_THE_BENCHMARK,
            "train_kwargs": _SET_BY_THE_GRID + _NOT_FOR_A_GRID,
        }.items():
            if misplaced := sorted((getattr(settings, table) or {}).keys() & names):
                raise OrsaError(
                    f"{misplaced[0]} does not belong in {table}: the benchmark sets it, or has no use for it."
                )
        jobs = [self._stored(agent) for agent in settings.agents or ()]
        for room in rooms if encoders or references else ():
            base = self._in_room(room)
            jobs += [self._reference(base, name) for name in references]
            for encoder, algorithm in product(encoders, _or(settings.algorithms, ("ppo",))):
                jobs += self._learners(base, encoder, algorithm)
        # By seed, so that a benchmark that is cut short has a run of every learner.
        return sorted({job.folder: job for job in jobs}.values(), key=lambda job: job.blank.seed)

    def _in_room(self, room: str) -> Job:
        if not is_room(spec := find_spec(room)):
            raise OrsaError(f"A benchmark runs in the rooms, and {room} is not one.")
        arguments = {"look": spec.kwargs.get("look", "wild"), "shifts": dict(spec.kwargs.get("shifts") or {})}
        if "pairs" in self.terms:
            arguments["shifts"]["pairs"] = "train"
        return self._job(room, spec, arguments)

    def _job(self, source: str, spec: EnvSpec, own: Mapping[str, Any]) -> Job:
        """One that still lacks its player."""
        settings = self.settings
        arguments = {**own, "num_threads": 1, **(settings.env_kwargs or {})}
        arguments |= {"look": settings.look} if settings.look else {}
        conditions = {AS_TRAINED: arguments}
        for shift in settings.shifts or ():
            for side in ("train", "test") if shift in _WITH_TWO_SIDES else ("test",):
                shifted = arguments | {"shifts": arguments["shifts"] | {shift: side}}
                conditions[f"{shift}: {side}"] = shifted | ({"look": "wild"} if shift == "textures" else {})
        for each in conditions.values():
            gym.make(spec, **each).close()
        made_from = {"room": env_fingerprint(spec)}
        blank, device = Result(spec.id, "", 0, made_from, self.terms), settings.device or "auto"
        return Job(self.out, blank, source, conditions, settings.episodes or 1, device, self.trust_code)

    def _named(self, job: Job, player: str, seed: int = 0, **made_from: Any) -> Job:
        made_from = job.blank.made_from | _as_stored(made_from)
        folder = self.out / _folder_name(job.blank.room) / _folder_name(player) / f"seed-{seed}"
        return replace(job, folder=folder, blank=replace(job.blank, player=player, seed=seed, made_from=made_from))

    def _stored(self, source: str) -> Job:
        agent = load_agent(source, "cpu", trust_code=self.trust_code)
        if not agent._in_room:
            raise OrsaError(f"A benchmark runs in the rooms, and the agent {source} was trained elsewhere.")
        spec = agent._env.spec()
        job = self._job(source, spec, {"shifts": dict(spec.kwargs.get("shifts") or {})})
        player = "shipped agent" if source == agent.env_id else f"agent {source}"
        return self._named(job, player, weights=digest(serialize(_copied(agent.policy.state_dict()))))

    def _reference(self, base: Job, name: str) -> Job:
        if name == "scripted":
            return replace(self._named(base, name), scripted=True)
        training = {"algorithm": name, "observation": "state", "steps": 1, "n_envs": 1, "env_kwargs": _trained_in(base)}
        return replace(self._named(base, name), training=training)

    def _learners(self, base: Job, encoder: str, algorithm: str) -> Iterator[Job]:
        check_choice("algorithm", algorithm, _ALGORITHMS)
        name, forgets, recurrent = _ENCODER.fullmatch(encoder).groups()  # type: ignore[union-attr]
        if recurrent and not algorithm.startswith("ppo"):
            raise OrsaError(f"Only ppo can have an LSTM, so {encoder} cannot learn with {algorithm}.")
        defaults: dict[str, Any] = {
            "algorithm": "ppo-lstm" if recurrent else algorithm,
            "observation": name,
            "steps": self.settings.steps,
            "threads": 1,
            "policy_kwargs": _ON_PIXELS if name == "pixels" else _on_slots({}),
            **(_PPO if algorithm.startswith("ppo") else {}),
        }
        spec, weights = find_spec(base.source), None
        given = read_settings(TrainSettings, None, self.settings.train_kwargs or {})
        if name not in ("state", "pixels"):
            model = load_model(name, "cpu", trust_code=self.trust_code)
            needed = 0 if model.starts_are_learned else _things(spec, _trained_in(base)) + _SPARE_SLOTS
            slots = max(model.config.num_slots, needed)
            model.initial_memory(1, given.num_slots or slots)
            defaults |= {"observation": "slots-no-memory" if forgets else "slots", "model": name, "num_slots": slots}
            defaults["policy_kwargs"], weights = _on_slots(model.spec.parts), model_hash(model)
        elif forgets:
            raise OrsaError(f"{name} has no memory to clear: +no-memory goes after a model.")
        if "features_extractor_class" in (given.policy_kwargs or {}):
            del defaults["policy_kwargs"]
        given = given if weights else replace(given, num_slots=None)
        training = with_defaults(given, defaults | {"env_kwargs": _trained_in(base)})
        new_run(spec, training)
        player = encoder if algorithm == "ppo" else f"{encoder}, {algorithm}"
        for seed in range(self.settings.seeds or 1):
            job = self._named(base, player, seed, training=stated(training), encoder=weights)
            yield replace(job, training=stated(training) | {"seed": seed})


def _or(given: tuple[str, ...] | None, default: tuple[str, ...]) -> tuple[str, ...]:
    return default if given is None else given


def _as_stored(settings: dict[str, Any]) -> dict[str, Any]:
    return dict(as_json(to_json(settings, "The settings")))


def _on_slots(parts: Collection[str]) -> dict[str, Any]:
    gains = {name: gain for name, gain in _GAINS.items() if name in parts and "color" in parts}
    return {"net_arch": [128, 128], "features_extractor_kwargs": _EXTRACTOR | ({"gains": gains} if gains else {})}


def _trained_in(job: Job) -> dict[str, Any]:
    return {name: value for name, value in job.conditions[AS_TRAINED].items() if value != {}}


def _things(spec: EnvSpec, arguments: Mapping[str, Any]) -> int:
    """How many slots a room's objects may need: a model may take each part for an object."""
    room = spec.kwargs | dict(arguments)
    settings = RoomSettings(**{name: room[name] for name in ("task", "objects") if name in room})
    task = settings.make_task()
    return (settings.object_counts[1] + task.extra_objects) * max(task.most_parts, 1)


def _copied(tensors: Mapping[str, Any]) -> dict[str, Any]:
    """A policy's extractors share their tensors, which cannot be serialised so."""
    return {name: tensor.clone() for name, tensor in tensors.items()}


def _folder_name(name: str) -> str:
    """A path is no folder's name, and two that differ must not get the same."""
    if re.fullmatch(r"\w[\w.+, -]*", name) and "_" not in name:
        return name.replace(", ", "_").replace(" ", "_")
    return re.sub(r"[^\w+-]+", "_", name).strip("_")[-60:] + "-" + digest(name.encode())[:8]
