"""A native Gymnasium vector environment as the `VecEnv` that Stable-Baselines3 requires."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from orsa_gym._errors import OrsaError


class NativeVecEnv(VecEnv):
    """There are no single environments inside, so attributes are those of the whole batch."""

    def __init__(self, spec: EnvSpec, count: int, arguments: dict[str, Any]) -> None:
        self._envs = gym.make_vec(spec, count, autoreset_mode=AutoresetMode.SAME_STEP, **arguments)
        super().__init__(count, self._envs.single_observation_space, self._envs.single_action_space)
        self.metadata["render_fps"] = self._envs.metadata["render_fps"]

    def reset(self) -> VecEnvObs:
        observations, infos = self._envs.reset(seed=self._seeds)  # type: ignore[arg-type]
        self._reset_seeds()
        self._reset_options()
        self.reset_infos = [_row(infos, row) for row in range(self.num_envs)]
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, batched = self._envs.step(self._actions)
        infos = [{**_row(batched, row), "TimeLimit.truncated": False} for row in range(self.num_envs)]
        ended = terminated | truncated
        for row in np.flatnonzero(ended):
            self.reset_infos[row] = _row(batched, row)
            infos[row] = _row(batched["final_info"], row) | {
                "terminal_observation": batched["final_obs"][row],
                "TimeLimit.truncated": not terminated[row],
            }
        return observations, rewards.astype(np.float32), ended, infos

    def close(self) -> None:
        self._envs.close()

    def get_images(self) -> Any:
        return self._envs.render()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self._envs, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise OrsaError("These rooms are one batch. For set_attr, pass vec_env_cls=DummyVecEnv to make_slot_env.")

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        raise OrsaError("These rooms are one batch. For env_method, pass vec_env_cls=DummyVecEnv to make_slot_env.")

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]


def _row(infos: dict[str, Any], row: Any) -> dict[str, Any]:
    present = [key for key in infos if not key.startswith(("_", "final_")) and infos[f"_{key}"][row]]
    return {key: infos[key][row] if infos[key].ndim > 1 else infos[key][row].item() for key in present}
