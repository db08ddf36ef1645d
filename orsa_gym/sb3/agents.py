"""Stored agents: a policy together with the environment and the encoder that it was trained on."""

import shutil
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, Unpack, cast

import gymnasium as gym
import msgspec
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, unwrap_vec_wrapper
from torch import Tensor

from orsa_gym._errors import OrsaError, check_choice
from orsa_gym._files import PathLike, bundled, index_path, read_index, reading, versions
from orsa_gym._trust import guarding_imports
from orsa_gym.adapters.packages import make
from orsa_gym.camera import as_camera
from orsa_gym.models.devices import Device, resolve_device
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.loading import ModelSource, load_model, model_hash, obtain_model, shipped_models
from orsa_gym.models.weights import check_replaceable, read_saved, write_weights
from orsa_gym.sb3.description import build_policy, describe_policy
from orsa_gym.sb3.envs import VecSlotObservation, make_plain_env, make_slot_env, refusing_arguments
from orsa_gym.sb3.stacking import StackedFrames
from orsa_gym.sb3.stored_env import StoredEnv, describe_env
from orsa_gym.sb3.values import to_json
from orsa_gym.wrappers.encoder import SlotEncoder, SlotOptions
from orsa_gym.wrappers.single import SlotObservation

_ENCODER_FOLDER = "encoder"
_HYPERPARAMETERS = ("n_steps", "batch_size", "n_epochs", "gamma", "gae_lambda", "ent_coef")


class _StoredOptions(msgspec.Struct, forbid_unknown_fields=True):
    """The options of the slot wrapper that a config may set."""

    image_key: str | list[str]
    pose_key: str | list[str | None] | None
    camera: dict[str, Any] | list[dict[str, Any] | None] | None
    num_slots: int
    keep_image: bool
    memory: bool
    depth_key: str | list[str | None] | None = None
    masks: bool = False


class Agent:
    """What `load_agent` returns.

    Attributes:
        policy: The SB3 policy.
        model: The encoder that it was trained on, or None for an agent on pixels or true state.
        env_id: Its environment, or None if that had no id.
        made_with: The settings, seed and versions of its training.
    """

    def __init__(self, folder: Path, device: Device, model: ModelSource = None, trust_code: bool = False) -> None:
        self._folder, self._trust_code = folder.absolute(), trust_code
        target, (index, weights) = resolve_device(device), read_saved(folder, "agent")
        with self._guard(), reading(index_path(folder, "agent"), RuntimeError, AssertionError, gym.error.Error):
            self.policy = build_policy(index["policy"], weights, index["format_version"]).to(target)
            self._env = msgspec.convert(index["env"], StoredEnv)
            self._env.check()
            self.env_id: str | None = self._env.id
            self.made_with: dict[str, Any] = index["made_with"]
            self._options: SlotOptions = {}
            own = expected = None
            if index["observation"] == "slots":
                stored = msgspec.convert(index["wrapper"], _StoredOptions).camera
                camera = [as_camera(each) for each in stored] if isinstance(stored, list) else as_camera(stored)
                self._options = index["wrapper"] | {"camera": camera}
                name, expected = index["encoder"]["name"], index["encoder"]["hash"]
                check_choice("shipped model", name, (None, *shipped_models()))
                own = name or folder / _encoder_folder(expected, bool(index["encoder"].get("moving")))
        with self._guard():
            self.model = obtain_model(model or own, target, trust_code) if model or own else None
        if self.model and model_hash(self.model) != expected:
            if model:
                raise OrsaError(f"The agent in {folder} was not trained on that encoder: leave the model out.")
            raise OrsaError(f"The agent in {folder} was trained on other weights than {own} has now: train it again.")

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Any, Any]:
        """SB3's `predict`: an action, or one for each row of a batch, and an LSTM's state or None."""
        self._check_observation(observation)
        return self.policy.predict(observation, state, episode_start, deterministic)

    def wrap(self, env: gym.Env[Any, Any], **options: Unpack[SlotOptions]) -> gym.Env[Any, Any]:
        """Give an environment the slots that this agent was trained on, if it has an encoder."""
        return SlotObservation(env, self.model, **self._options | options) if self.model else env

    def make_env(self, **arguments: Any) -> gym.Env[Any, Any]:
        """The agent's own Gymnasium environment, wrapped. `arguments` go to `gym.make`, such as `split="test"`."""
        with self._guard():
            spec = self._env.spec()
            with refusing_arguments(spec):
                env = self._wrap_all(make(spec, **arguments), arguments)
                return StackedFrames(env, **self._env.frame_stack) if self._env.frame_stack else env

    def make_vec_env(self, n_envs: int, seed: int | None = None, **arguments: Any) -> VecEnv:
        """The same as a monitored SB3 `VecEnv`."""
        return self._make_vec_env(n_envs, seed, arguments, workers=False)

    def _make_vec_env(self, n_envs: int, seed: int | None, arguments: dict[str, Any], workers: bool) -> VecEnv:
        with self._guard():
            spec, inside = self._env.spec(), self._env.wrap_inside if self._env.wrappers else None
            options = self._options | self._lens(arguments)
            with refusing_arguments(spec):
                if self.model and self._env.slot_wrappers:
                    envs = make_plain_env(spec, n_envs, arguments, seed, partial(self._wrap_all, arguments=arguments))
                elif self.model and not inside:
                    envs = make_slot_env(spec, n_envs, seed, env_kwargs=arguments, model=self.model, **options)
                else:
                    envs = make_plain_env(spec, n_envs, arguments, seed, inside, workers)
                    envs = VecSlotObservation(envs, self.model, **options) if self.model else envs
                return VecFrameStack(envs, **self._env.frame_stack) if self._env.frame_stack else envs

    @property
    def _in_room(self) -> bool:
        return self._env.room

    def _wrap_all(self, env: gym.Env[Any, Any], arguments: dict[str, Any]) -> gym.Env[Any, Any]:
        return self._env.wrap_outside(self.wrap(self._env.wrap_inside(env), **self._lens(arguments)))

    def _lens(self, arguments: dict[str, Any]) -> SlotOptions:
        """A room on the other side of the shift `camera` has another lens than the stored one, and says which."""
        before, now = (each.get("shifts") for each in (self._env.arguments, self._env.arguments | arguments))
        shifted = [isinstance(shifts, Mapping) and shifts.get("camera") == "test" for shifts in (before, now)]
        return {"camera": None} if self._in_room and shifted[0] != shifted[1] else {}

    def _guard(self) -> AbstractContextManager[None]:
        return guarding_imports(self._folder, self._trust_code)

    def _check_observation(self, observation: Any) -> None:
        space = self.policy.observation_space
        expected = space.spaces if isinstance(space, gym.spaces.Dict) else {"the observation": space}
        given = observation if isinstance(observation, Mapping) else {"the observation": observation}
        if extra := [key for key in given if key not in expected]:
            raise OrsaError(f"The agent in {self._folder} was trained on {', '.join(expected)}, without {extra[0]}.")
        for key, value in given.items():
            shape, trained = np.shape(value), expected[key].shape or ()
            last = shape[max(len(shape) - len(trained), 0) :]
            if last != trained and not (is_image_space(expected[key]) and sorted(last) == sorted(trained)):
                raise OrsaError(f"The agent in {self._folder} was trained on {key} of shape {trained}, not {last}.")


def shipped_agents() -> dict[str, Path]:
    return {path.parent.name: path.parent for path in sorted(bundled("agents").glob("*/config.json"))}


def load_agent(
    env_id_or_folder: PathLike, device: Device = "auto", *, model: ModelSource = None, trust_code: bool = False
) -> Agent:
    """Load the shipped agent of an environment, or any agent from its folder.

    Args:
        env_id_or_folder: Which agent.
        device: "auto", "cpu", "cuda" or "cuda:N".
        model: A copy of the agent's encoder to use, such as one that is loaded already. Any other is refused.
        trust_code: Allow Python code from inside the agent's folder. Other modules that its config names, for its
            task, environment or extractor, are imported in any case.
    """
    name, shipped = env_id_or_folder, shipped_agents()
    folder = shipped[name] if isinstance(name, str) and name in shipped else Path(name)
    if not folder.exists():
        raise OrsaError(f"Unknown agent {str(name)!r}: give an agent's folder, or one of {', '.join(shipped)}.")
    while True:  # a run may be replacing the agent's encoder
        index = read_index(folder, "agent")
        try:
            return Agent(folder, device, model, trust_code)
        except OrsaError:
            if index == read_index(folder, "agent"):
                raise


def save_agent(algorithm: BaseAlgorithm, folder: PathLike) -> None:
    """Store an SB3 algorithm's policy for `load_agent`. It may replace a saved agent, and nothing else.

    An encoder that is not shipped is copied into the folder. Classes of your own are stored by name, as
    `module:Class`. A policy that would not load as it is now is refused.
    """
    check_replaceable(Path(folder), "agent")
    AgentFiles.of(algorithm).write(Path(folder))


def find_encoder(envs: VecEnv | None) -> SlotEncoder | None:
    if envs is None:
        return None
    if isinstance(wrapper := unwrap_vec_wrapper(envs, VecSlotObservation), VecSlotObservation):
        return wrapper._slot_encoder
    return cast(SlotEncoder, envs.get_attr("_slot_encoder", 0)[0]) if envs.has_attr("_slot_encoder") else None


@dataclass(frozen=True)
class AgentFiles:
    """An agent that is known to be storable, before any of it is written."""

    entries: dict[str, Any]
    tensors: dict[str, Tensor]
    model: SlotModel | None

    @classmethod
    def of(cls, algorithm: BaseAlgorithm, settings: dict[str, Any] | None = None) -> "AgentFiles":
        envs = algorithm.get_env()
        if envs is None:
            raise OrsaError("save_agent needs an algorithm with its environment: pass env= when you load it.")
        env, encoder = describe_env(envs), find_encoder(envs)
        policy, tensors = describe_policy(algorithm)
        numbers = {name: getattr(algorithm, name, None) for name in _HYPERPARAMETERS}
        kind = "state" if env.arguments.get("observation") == "state" else "pixels"
        entries = {
            "algorithm": type(algorithm).__name__.lower(),
            "env": asdict(env),
            **(_describe_encoder(encoder) if encoder else {"observation": kind, "encoder": None}),
            "policy": policy,
            "made_with": {
                "steps": algorithm.num_timesteps,
                "seed": algorithm.seed,
                "n_envs": algorithm.n_envs,
                "first_learning_rate": algorithm.lr_schedule(1),
                **{name: value for name, value in numbers.items() if isinstance(value, int | float)},
                "versions": versions("torch", "stable-baselines3", "gymnasium", "mujoco"),
            },
        }
        entries["made_with"] = to_json(entries["made_with"], "made_with") | ({"settings": settings} if settings else {})
        return cls(entries, tensors, encoder.model if encoder else None)

    @property
    def encoder_hash(self) -> str | None:
        return self.entries["encoder"]["hash"] if self.model else None

    def write(self, folder: Path) -> None:
        """Into a folder that the caller owns. Wherever this stops, the config names an encoder that is there."""
        encoder = self.entries["encoder"]
        if self.model and encoder["name"] is None:
            before = read_index(folder, "agent")["encoder"] if index_path(folder, "agent").exists() else None
            if before and before["name"] is None and before["hash"] != encoder["hash"]:
                self.model.save(folder / _encoder_folder(encoder["hash"], moving=True))
                write_weights(folder, "agent", self.tensors, self.entries | {"encoder": encoder | {"moving": True}})
            self.model.save(folder / _ENCODER_FOLDER)
        write_weights(folder, "agent", self.tensors, self.entries)
        for moved in folder.glob(f"{_ENCODER_FOLDER}-" + "[0-9a-f]" * 12):
            shutil.rmtree(moved)


def _encoder_folder(fingerprint: str, moving: bool) -> str:
    """While newer weights replace those in the usual folder, a copy of them is in one of its own."""
    return f"{_ENCODER_FOLDER}-{int(fingerprint[:12], 16):012x}" if moving else _ENCODER_FOLDER


def _describe_encoder(encoder: SlotEncoder) -> dict[str, Any]:
    fingerprint = model_hash(encoder.model)
    return {
        "observation": "slots",
        "encoder": {"name": _shipped_name(encoder.model, fingerprint), "hash": fingerprint},
        "wrapper": encoder.options,
    }


def _shipped_name(model: SlotModel, fingerprint: str) -> str | None:
    candidates = (name for name in shipped_models() if name.startswith(model.config.preset))
    return next((name for name in candidates if model_hash(load_model(name, "cpu")) == fingerprint), None)
