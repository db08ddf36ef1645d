"""Slots for a Stable-Baselines3 `VecEnv`."""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Unpack, cast

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecEnv, VecMonitor, unwrap_vec_normalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from orsa_gym._envs import find_spec, is_room, spread_seeds
from orsa_gym._errors import OrsaError, check_integer
from orsa_gym._files import PathLike
from orsa_gym.adapters.packages import make
from orsa_gym.models.loading import ModelSource, obtain_model
from orsa_gym.sb3.bridge import NativeVecEnv
from orsa_gym.sb3.copying import CopyableVecWrapper
from orsa_gym.wrappers.encoder import Observation, SlotEncoder, SlotOptions
from orsa_gym.wrappers.inputs import as_cameras


class VecSlotObservation(CopyableVecWrapper):
    """`SlotObservation` for a `VecEnv`, in one batched call. It takes the same arguments."""

    def __init__(self, venv: VecEnv, model: ModelSource = None, **options: Unpack[SlotOptions]) -> None:
        if (normalizer := unwrap_vec_normalize(venv)) and normalizer.norm_obs:
            raise OrsaError("VecNormalize would rescale the poses before the model sees them: pass norm_obs=False.")
        found = (venv.get_attr(name, 0)[0] if venv.has_attr(name) else None for name in ("cameras", "camera"))
        self._slot_encoder = SlotEncoder(venv.observation_space, venv.num_envs, as_cameras(*found), model, **options)
        super().__init__(venv, self._slot_encoder.observation_space)
        if self._slot_encoder.gives_masks:
            self.render_mode = "rgb_array"

    def get_images(self) -> Sequence[np.ndarray | None]:
        if not self._slot_encoder.gives_masks:
            return self.venv.get_images()
        return [self._slot_encoder.render(row) for row in range(self.num_envs)]

    def render(self, mode: str | None = None) -> np.ndarray | None:
        return VecEnv.render(self, mode) if self._slot_encoder.gives_masks else self.venv.render(mode)

    def reset(self) -> VecEnvObs:
        observations = cast(Observation, self.venv.reset())
        self._slot_encoder.forget()
        return self._slot_encoder.encode(observations)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, ended, infos = self.venv.step_wait()
        finals = {row: infos[row]["terminal_observation"] for row in np.flatnonzero(ended).tolist()}
        observations, finals = self._slot_encoder.encode_with_finals(cast(Observation, observations), finals)
        for row, final in finals.items():
            infos[row]["terminal_observation"] = final
        return observations, rewards, ended, infos

    @property
    def model_reloads(self) -> int:
        """How often `reload_model` has taken up newer weights."""
        return self._slot_encoder.reloads

    def _layer_settings(self) -> dict[str, Any]:
        return self._slot_encoder.state_settings

    def _layer_state(self) -> Any:
        return self._slot_encoder.recall

    def _restore_layer(self, state: Any) -> None:
        self._slot_encoder.restore(state)


class _SpreadSeeds(CopyableVecWrapper):
    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        return self.venv.seed(None if seed is None else spread_seeds(seed, 1)[0])

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        return self.venv.step_wait()


class _SlotEnv(VecSlotObservation, _SpreadSeeds):
    pass


@contextmanager
def refusing_arguments(spec: EnvSpec) -> Iterator[None]:
    """Name an argument that the environment does not take, or a package that it lacks."""
    try:
        yield
    except (TypeError, ImportError, gym.error.Error) as error:
        cause = str(error).partition(" was raised from the environment creator")[0].rstrip(".")
        raise OrsaError(f"Cannot make {spec.id}: {cause}.") from error


def _is_batched(spec: EnvSpec) -> bool:
    """A user may register a room without its vector form, or with wrappers."""
    return is_room(spec) and spec.vector_entry_point is not None and not spec.additional_wrappers


def make_plain_env(
    spec: EnvSpec,
    n_envs: int,
    arguments: dict[str, Any],
    seed: int | None = None,
    wrap: Callable[[gym.Env[Any, Any]], gym.Env[Any, Any]] | None = None,
    workers: bool = False,
) -> VecEnv:
    """The episodes of `make_slot_env`, with the environment's own observations. `workers` gives each a process."""
    check_integer("n_envs", n_envs, 1)

    def make_one() -> gym.Env[Any, Any]:
        env = make(spec, **arguments)
        return wrap(env) if wrap else env

    with refusing_arguments(spec):
        if workers:
            with make_one() as env:  # an error in a worker would come back as a broken pipe
                env.reset()
            multiprocessing.set_forkserver_preload([SubprocVecEnv.__module__])  # the workers then share one torch
            envs = _SpreadSeeds(make_vec_env(make_one, n_envs, vec_env_cls=SubprocVecEnv))
        elif _is_batched(spec) and wrap is None:
            envs = _SpreadSeeds(VecMonitor(NativeVecEnv(spec, n_envs, arguments)))
        else:
            envs = _SpreadSeeds(make_vec_env(make_one, n_envs))
    envs.seed(seed)
    return envs


def make_slot_env(
    env_id: str | EnvSpec | Callable[..., gym.Env[Any, Any]],
    n_envs: int = 1,
    seed: int | None = None,
    start_index: int = 0,
    monitor_dir: PathLike | None = None,
    wrapper_class: Callable[[gym.Env[Any, Any]], gym.Env[Any, Any]] | None = None,
    env_kwargs: dict[str, Any] | None = None,
    vec_env_cls: Any = None,
    vec_env_kwargs: dict[str, Any] | None = None,
    monitor_kwargs: dict[str, Any] | None = None,
    wrapper_kwargs: dict[str, Any] | None = None,
    *,
    model: ModelSource = None,
    **options: Unpack[SlotOptions],
) -> VecSlotObservation:
    """Monitored environments that give slots. The arguments are those of SB3's `make_vec_env` and of the wrapper.

    Rooms run as one batch, unless an argument asks for single environments. Different seeds share no episodes.
    """
    check_integer("n_envs", n_envs, 1)
    if not options.get("reload_model"):  # which needs the model's folder
        model = obtain_model(model, options.get("device", "auto"), options.get("trust_code", False))
    spec = None if callable(env_id) else find_spec(env_id)
    room = spec if spec and is_room(spec) else None
    if room:
        env_kwargs = {"render_mode": "rgb_array", **(env_kwargs or {})}
        env_id = partial(gym.make, room)  # unlike an id, a spec needs no registration in a spawned worker
    elif isinstance(env_id, EnvSpec):
        env_id = partial(make, env_id)

    venv: VecEnv
    if room and _is_batched(room) and not (wrapper_class or vec_env_cls or vec_env_kwargs or monitor_kwargs):
        log = None if monitor_dir is None else str(Path(monitor_dir) / str(start_index))
        venv = VecMonitor(NativeVecEnv(room, n_envs, env_kwargs or {}), log)
    else:
        venv = make_vec_env(
            cast(Any, env_id),
            n_envs,
            seed,
            start_index,
            None if monitor_dir is None else str(monitor_dir),
            wrapper_class,
            env_kwargs,
            vec_env_cls,
            vec_env_kwargs,
            monitor_kwargs,
            wrapper_kwargs,
        )
    envs = _SlotEnv(venv, model, **options)
    envs.seed(seed)
    envs.action_space.seed(seed)
    return envs
