"""An agent's environment in another simulator, which renders what the agent's camera sees."""

from typing import Any

import gymnasium as gym
from gymnasium.wrappers import FilterObservation

from orsa_gym.adapters.packages import make
from orsa_gym.sb3.agents import Agent
from orsa_gym.sb3.stacking import StackedFrames


class _ImageAsPicture(gym.ObservationWrapper[Any, Any, Any]):
    def observation(self, observation: Any) -> Any:
        self._image = observation["image"]
        return observation

    def render(self) -> Any:
        return self._image


def agents_view(agent: Agent) -> gym.Env[Any, Any]:
    """With the slots drawn over the image, if the agent has any."""
    stored = agent._env
    env = stored.wrap_inside(make(stored.spec()))
    if agent.model is None:
        env = _ImageAsPicture(env)
    elif not agent._options.get("masks"):
        env = agent.wrap(env, masks=True)
        assert isinstance(env.observation_space, gym.spaces.Dict)
        env = FilterObservation(env, [key for key in env.observation_space if not key.startswith("masks")])
    else:
        env = agent.wrap(env)
    env = stored.wrap_outside(env)
    return StackedFrames(env, **stored.frame_stack) if stored.frame_stack else env
