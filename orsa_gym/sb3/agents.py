"""Stored agents: a policy together with the environment and the encoder that it was trained on."""

from pathlib import Path
from typing import Any, Unpack

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_wrapper

from orsa_gym._envs import find_spec, is_room
from orsa_gym._errors import OrsaError, check_choice
from orsa_gym._files import PathLike, bundled, index_path, read_index, reading, versions
from orsa_gym.camera import Camera, camera_entries
from orsa_gym.models.base import SlotModel
from orsa_gym.models.devices import Device, resolve_device
from orsa_gym.models.loading import ModelSource, load_model, model_hash, obtain_model, shipped_models
from orsa_gym.models.weights import check_replaceable, read_weights, write_weights
from orsa_gym.room.registry import ENTRY_POINTS
from orsa_gym.sb3.description import as_json, build_policy, describe_policy
from orsa_gym.sb3.envs import VecSlotObservation, make_plain_env, make_slot_env
from orsa_gym.wrappers.encoder import SlotEncoder, SlotOptions
from orsa_gym.wrappers.single import SlotObservation

_ENCODER_FOLDER = "encoder"
_HYPERPARAMETERS = ("n_steps", "batch_size", "n_epochs", "gamma", "gae_lambda", "ent_coef")
# These choose what is played and how it is watched, so they are not part of an agent.
_NOT_STORED = (
    "render_mode",
    "split",
    "scene_seeds",
    "ground_truth",
    "autoreset_mode",
    "num_envs",
    "vectorization_mode",
)


class Agent:
    """What `load_agent` returns.

    Attributes:
        policy: The SB3 policy.
        model: The encoder that it was trained on, or None for an agent on pixels or true state.
        env_id: Its environment, or None if that had no id.
        made_with: The settings, seed and versions of its training.
    """

    def __init__(self, folder: Path, device: Device, model: ModelSource = None) -> None:
        target, index = resolve_device(device), read_index(folder, "agent")
        with reading(index_path(folder, "agent"), RuntimeError, AssertionError):
            self.policy = build_policy(index["policy"], read_weights(folder, index)).to(target)
            self.env_id: str | None = index["env"]["id"]
            self.made_with: dict[str, Any] = index["made_with"]
            self._env_arguments, self._in_room = dict(index["env"]["arguments"]), index["env"]["room"]
            self._options: SlotOptions = {}
            own = expected = None
            if index["encoder"]:
                camera = index["wrapper"]["camera"]
                self._options = index["wrapper"] | {"camera": camera and Camera(**camera)}
                name, expected = index["encoder"]["name"], index["encoder"]["hash"]
                check_choice("shipped model", name, (None, *shipped_models()))
                own = name or folder / _ENCODER_FOLDER
        self.model = obtain_model(model or own, target) if model or own else None
        if self.model and model_hash(self.model) != expected:
            if model:
                raise OrsaError(f"The agent in {folder} was not trained on that encoder: leave the model out.")
            raise OrsaError(f"The agent in {folder} was trained on other weights than {own} has now: train it again.")

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Any, Any]:
        """SB3's `predict`: an action, or one for each row of a batch, and an LSTM's state or None."""
        return self.policy.predict(observation, state, episode_start, deterministic)

    def wrap(self, env: gym.Env[Any, Any], **options: Unpack[SlotOptions]) -> gym.Env[Any, Any]:
        """Give an environment the slots that this agent was trained on, if it has an encoder."""
        return SlotObservation(env, self.model, **self._options | options) if self.model else env

    def make_env(self, **arguments: Any) -> gym.Env[Any, Any]:
        """The agent's own Gymnasium environment, wrapped. `arguments` go to `gym.make`, such as `split="test"`."""
        return self.wrap(gym.make(self._spec(), **self._env_arguments | arguments))

    def make_vec_env(self, n_envs: int, seed: int | None = None, **arguments: Any) -> VecEnv:
        """The same as a monitored SB3 `VecEnv`."""
        arguments = self._env_arguments | arguments
        if self.model is None:
            return make_plain_env(self._spec(), n_envs, arguments, seed)
        return make_slot_env(self._spec(), n_envs, seed, env_kwargs=arguments, model=self.model, **self._options)

    def _spec(self) -> EnvSpec:
        if self.env_id is None:
            raise OrsaError("This agent's environment had no id: make it yourself, and pass it to agent.wrap.")
        if self._in_room and self.env_id not in gym.registry:  # the stored arguments say all about a room
            return EnvSpec(self.env_id, **ENTRY_POINTS)
        return find_spec(self.env_id)


def shipped_agents() -> dict[str, Path]:
    return {path.parent.name: path.parent for path in sorted(bundled("agents").glob("*/config.json"))}


def load_agent(env_id_or_folder: PathLike, device: Device = "auto", *, model: ModelSource = None) -> Agent:
    """Load the shipped agent of an environment, or any agent from its folder.

    `model` is a copy of the agent's encoder to use, such as one that is loaded already. Any other is refused.
    """
    name, shipped = env_id_or_folder, shipped_agents()
    folder = shipped[name] if isinstance(name, str) and name in shipped else Path(name)
    if not folder.exists():
        raise OrsaError(f"Unknown agent {str(name)!r}: give an agent's folder, or one of {', '.join(shipped)}.")
    return Agent(folder, device, model)


def save_agent(algorithm: BaseAlgorithm, folder: PathLike) -> None:
    """Store an SB3 algorithm's policy for `load_agent`. It may replace a saved agent, and nothing else.

    An encoder that is not shipped is copied into the folder, so the folder is all that another machine needs.
    """
    check_replaceable(Path(folder), "agent")
    write_agent(algorithm, Path(folder))


def write_agent(algorithm: BaseAlgorithm, folder: Path) -> None:
    """Save into a folder that the caller owns."""
    encoder, spec = _training_setup(algorithm)
    policy, tensors = describe_policy(algorithm)
    settings = {name: getattr(algorithm, name, None) for name in _HYPERPARAMETERS}
    arguments = _env_arguments(spec) if spec else {}
    unencoded = {"observation": "state" if arguments.get("observation") == "state" else "pixels", "encoder": None}
    entries = {
        "algorithm": type(algorithm).__name__.lower(),
        "env": {"id": spec.id if spec else None, "room": bool(spec and is_room(spec)), "arguments": arguments},
        **(_describe_encoder(encoder) if encoder else unencoded),
        "policy": policy,
        "made_with": {
            "steps": algorithm.num_timesteps,
            "seed": algorithm.seed,
            "n_envs": algorithm.n_envs,
            "first_learning_rate": algorithm.lr_schedule(1),
            **{name: value for name, value in settings.items() if isinstance(value, int | float)},
            "versions": versions("torch", "stable-baselines3", "gymnasium", "mujoco"),
        },
    }
    entries = as_json(entries, "the environment's arguments")
    if encoder and entries["encoder"]["name"] is None:
        encoder.model.save(folder / _ENCODER_FOLDER)
    write_weights(folder, "agent", tensors, entries)


def _describe_encoder(encoder: SlotEncoder) -> dict[str, Any]:
    fingerprint = model_hash(encoder.model)
    return {
        "observation": "slots",
        "encoder": {"name": _shipped_name(encoder.model, fingerprint), "hash": fingerprint},
        "wrapper": {
            "image_key": encoder.image_key,
            "pose_key": encoder.pose_key,
            "camera": camera_entries(encoder.camera),
            "num_slots": encoder.num_slots,
            "keep_image": encoder.keep_image,
            "memory": encoder.remembers,
        },
    }


def _training_setup(algorithm: BaseAlgorithm) -> tuple[SlotEncoder | None, EnvSpec | None]:
    envs = algorithm.get_env()
    if envs is not None:
        if (normalizer := algorithm.get_vec_normalize_env()) and normalizer.norm_obs:
            raise OrsaError("An agent does not store VecNormalize's statistics: train with norm_obs=False.")
        spec = envs.get_attr("spec", 0)[0]
        if isinstance(wrapper := unwrap_vec_wrapper(envs, VecSlotObservation), VecSlotObservation):
            return wrapper._slot_encoder, spec
        if envs.has_attr("_slot_encoder"):
            return envs.get_attr("_slot_encoder", 0)[0], spec
        if isinstance(envs.observation_space, gym.spaces.Dict):
            return None, spec
    raise OrsaError("save_agent needs an algorithm with its environment, whose observations must be dictionaries.")


def _shipped_name(model: SlotModel, fingerprint: str) -> str | None:
    candidates = (name for name in shipped_models() if name.startswith(model.config.preset))
    return next((name for name in candidates if model_hash(load_model(name, "cpu")) == fingerprint), None)


def _env_arguments(spec: EnvSpec) -> dict[str, Any]:
    """What `gym.make` needs to make this environment again: for a room, even where its id is not registered."""
    registered = gym.registry[spec.id].kwargs if spec.id in gym.registry and not is_room(spec) else {}
    left_out = _NOT_STORED if is_room(spec) else ("render_mode",)
    arguments = {"max_episode_steps": spec.max_episode_steps} | {
        name: value for name, value in spec.kwargs.items() if name not in left_out and value != registered.get(name)
    }
    if isinstance(counts := arguments.get("objects"), range):
        arguments["objects"] = (counts[0], counts[-1])
    return arguments
