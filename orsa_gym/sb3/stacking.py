"""SB3's `VecFrameStack` as JSON, and its stacking for a single environment."""

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import StackedObservations, VecFrameStack

from orsa_gym._errors import check_choice, check_integer

_MOST_FRAMES = 256


def describe_stack(wrapper: VecFrameStack) -> dict[str, Any]:
    """The arguments that make it again. An image's order is left to SB3, which may have transposed it."""

    def order(stack: StackedObservations[Any]) -> Any:
        if isinstance(stack.observation_space, gym.spaces.Dict):
            return {key: order(part) for key, part in stack.sub_stacked_observations.items()}
        return None if is_image_space(stack.observation_space) else "first" if stack.channels_first else "last"

    check_stack(wrapper.stacked_obs.n_stack)
    return {"n_stack": wrapper.stacked_obs.n_stack, "channels_order": order(wrapper.stacked_obs)}


def check_stack(n_stack: Any, channels_order: Any = None) -> None:
    check_integer("n_stack", n_stack, 1, _MOST_FRAMES)
    for order in channels_order.values() if isinstance(channels_order, dict) else [channels_order]:
        check_choice("channels_order", order, (None, "first", "last"))


class StackedFrames(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], n_stack: int, channels_order: Any = None) -> None:
        super().__init__(env)
        self._stack: Any = StackedObservations(1, n_stack, env.observation_space, channels_order)  # type: ignore[arg-type]
        self.observation_space = self._stack.stacked_observation_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return _indexed(self._stack.reset(_indexed(observation, np.newaxis)), 0), info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        stacked, _ = self._stack.update(_indexed(observation, np.newaxis), np.zeros(1, bool), [{}])
        return _indexed(stacked, 0), reward, terminated, truncated, info


def _indexed(observation: Any, index: int | None) -> Any:
    if isinstance(observation, dict):
        return {key: _indexed(value, index) for key, value in observation.items()}
    return np.array(observation)[index]
