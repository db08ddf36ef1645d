"""An agent as a function of named tensors: its encoder's step, and then its policy."""

from typing import Any, cast

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import nn

from orsa_gym._errors import OrsaError
from orsa_gym.models.fitting import Size
from orsa_gym.sb3.agents import Agent
from orsa_gym.workflows.export.step import Source, Step, Tensors


class AgentStep(nn.Module):
    def __init__(self, agent: Agent) -> None:
        super().__init__()
        if reason := _obstacle(agent):
            raise OrsaError(f"This agent cannot be exported, since {reason}.")
        assert agent.model is not None
        options = agent._options
        self.step, self.policy = Step(agent.model, _sources(agent), options["num_slots"]), agent.policy
        self._spaces, self._remembers = cast(spaces.Dict, self.policy.observation_space).spaces, options["memory"]

    def example(self, batch_size: int, size: Size) -> Tensors:
        others = {
            key: torch.zeros(batch_size, *space.shape or (), dtype=torch.float32 if _is_box(space) else torch.int64)
            for key, space in self._spaces.items()
            if key not in ("slots", "presence")
        }
        return others | self.step.example(batch_size, size)

    def forward(self, inputs: Tensors) -> Tensors:
        outputs = self.step(inputs if self._remembers else inputs | {"memory": torch.zeros_like(inputs["memory"])})
        return self._act({key: (inputs | outputs)[key] for key in self._spaces}) | outputs

    def _act(self, seen: Any) -> Tensors:
        """As `predict` does when it is deterministic."""
        policy, space = self.policy, self.policy.action_space
        if isinstance(policy, ActorCriticPolicy) and isinstance(space, spaces.Discrete):
            probabilities = cast(Any, policy.get_distribution(seen).distribution).probs
            return {"action": probabilities.argmax(1), "probabilities": probabilities}
        action = policy._predict(seen, deterministic=True).reshape(-1, *space.shape or ())
        if not isinstance(space, spaces.Box):
            return {"action": action}
        low, high = torch.tensor(space.low).float(), torch.tensor(space.high).float()
        return {"action": low + (action + 1) / 2 * (high - low) if policy.squash_output else action.clamp(low, high)}


def image_size(agent: Agent) -> Size | None:
    """That of its room. Another simulator might not be installed, and is not asked."""
    if not agent._in_room or agent._env.wrappers:
        return None
    with agent.make_env() as env:
        height, width, _ = cast(Any, env.unwrapped.observation_space)["image"].shape
    return height, width


def _sources(agent: Agent) -> list[Source]:
    values: list[Any] = [agent._options.get(name) for name in Source._fields]
    count = len(values[0]) if isinstance(values[0], list) else 1
    lists = (value if isinstance(value, list) else count * [value] for value in values)
    return [Source(*each) for each in zip(*lists, strict=True)]


def _obstacle(agent: Agent) -> str | None:
    if agent.model is None:
        return "it has no encoder: it was trained on pixels or on true state"
    if hasattr(agent.policy, "lstm_actor"):
        return "its policy has an LSTM"
    if agent._env.frame_stack or agent._env.slot_wrappers:
        return "a wrapper stacks or changes its slots before its policy sees them"
    if agent._options["keep_image"] or agent._options.get("masks"):
        return "its policy is given images or masks beside the slots"
    keys = cast(spaces.Dict, agent.policy.observation_space).spaces
    if agent.model.needs_poses and any(keys[each.pose_key].shape != (7,) for each in _sources(agent)):
        return "its poses are matrices, and a graph takes a position and a quaternion"
    return None


def _is_box(space: spaces.Space[Any]) -> bool:
    return isinstance(space, spaces.Box)
