"""Features of a set of slots, for any Stable-Baselines3 algorithm or plain torch code."""

import math
import warnings

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_flattened_obs_dim, is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym._errors import OrsaError
from orsa_gym.models.geo.slots import POSITION, SMALLEST_SLOT, TRAITS
from orsa_gym.models.layers import mlp
from orsa_gym.sb3.lookup import HUES, GoalLookup, near_hues

_HEADS = 2
_PLACE_SIZE, _PASSAGE_SIZE = 8, 6
_TYPICAL_COUNT = 4
# A logit whose weight is exactly 0. A tiny weight would make denormal gradients, which are slow on Intel processors.
_ABSENT = -1e3
_LENGTH = 2.0  # metres that count as 1 in the network's inputs
# With these PPO learns early to tell slots by their content, and is slow to lean on where in the room it stands.
_CONTENT_GAIN, _MATCH_GAIN, _CONTEXT_GAIN = 2.0, 4.0, 0.2
_FORM_GAIN, _CUE_GAIN, _DETAIL_GAIN = 0.5, 2.0, 0.1
_CUES = HUES + 2


class SlotExtractor(BaseFeaturesExtractor):
    """Lets the slots attend to each other, then pools the one that matches `goal` and, apart from it, the rest.

    The order and number of the slots do not matter, and a slot counts as much as its `presence`. Where slots have
    positions and there is an `agent` (x, y, cosine and sine of the heading), places are seen from the agent, and so
    is the matching slot's way to the origin. Other keys are appended as they are. Images are left out, and so is
    `pose` when there is an `agent`.

    Args:
        width: The size of a slot's embedding.
        positions: Whether slots start with a position. By default they do if the space bounds all numbers but three.
        traits: Whether slots are a geo model's. The goal is then looked up by their hue and form, and their other
            numbers count for less. By default they are if the space is such a model's.
    """

    def __init__(
        self,
        observation_space: spaces.Dict,
        width: int = 32,
        positions: bool | None = None,
        traits: bool | None = None,
    ) -> None:
        keys = observation_space.spaces if isinstance(observation_space, spaces.Dict) else {}
        slots = keys.get("slots")
        if not isinstance(slots, spaces.Box) or len(slots.shape) != 2:
            raise OrsaError(
                "SlotExtractor needs 'slots' (K, D) in the observation: use make_slot_env or SlotObservation."
            )
        placed = bool(np.isinf(slots.high[:, :3]).all() and np.isfinite(slots.high[:, 3:]).all())
        geo = placed and slots.shape[1] >= SMALLEST_SLOT
        positions, traits = placed if positions is None else positions, geo if traits is None else traits
        if traits and not geo:
            raise OrsaError("traits needs the slots of a geo model, such as the shipped one: leave it out.")
        has_agent = "agent" in keys and keys["agent"].shape == (4,)
        left_out = {"slots", "presence", "pose" if has_agent else ""}
        context = sorted(key for key in keys if key not in left_out and not is_image_space(keys[key]))
        super().__init__(observation_space, 2 * width + 1 + sum(get_flattened_obs_dim(keys[key]) for key in context))

        self._context_keys, self._from_agent, self._has_goal = context, positions and has_agent, "goal" in keys
        content_size = slots.shape[1] - 3 * self._from_agent + _CUES * traits
        self.embed, self.contrast = nn.Linear(content_size, width), nn.Linear(content_size + 1, width, bias=False)
        # No linear score picks out orange, which lies between red and yellow.
        self.bend = nn.Sequential(nn.LayerNorm(width), mlp(width, 2 * width, width))
        # A place means one thing for the slot that is sought, and another for the slots that are in the way.
        self.place = mlp(_PLACE_SIZE, 2 * width, 2 * width) if self._from_agent else None
        self.passage = mlp(_PASSAGE_SIZE, 2 * width, width, start_at_zero=True) if self._from_agent else None
        self.norm, self.query_key_value = nn.LayerNorm(width), nn.Linear(width, 3 * width)
        self.mix = mlp(width, width, start_at_zero=True)
        goal_size = get_flattened_obs_dim(keys["goal"]) if self._has_goal else 1
        self.wanted = nn.Linear(goal_size, width + 1, bias=False)
        self.lookup = GoalLookup(self.wanted, _CUES) if traits else None
        self.value = mlp(width, width, start_at_zero=self._from_agent)

    def forward(self, observations: dict[str, Tensor]) -> Tensor:
        slots = observations["slots"]
        presence = observations.get("presence", torch.ones_like(slots[..., 0]))
        if not torch.is_grad_enabled() and (presence < 0).any():
            message = "presence is negative, so observations were rescaled. With VecNormalize, pass norm_obs=False."
            warnings.warn(message, stacklevel=2)
        slots = torch.where(presence[..., None] > 0, slots, 0)
        log_presence = torch.where(presence > 0, presence.clamp(min=1e-9).log(), _ABSENT)

        goal = observations["goal"].flatten(1) if self._has_goal else presence.new_ones(len(slots), 1)
        numbers, by_cue = slots[..., 3 * self._from_agent :], slots.new_zeros(())
        if self.lookup:
            cues, gains = _cues(slots), torch.full_like(slots[0, 0], _DETAIL_GAIN)
            gains[POSITION] = gains[TRAITS] = 1
            numbers = torch.cat([(gains * slots)[..., 3 * self._from_agent :], _CUE_GAIN * cues], -1)
            by_cue = self.lookup(cues, goal)
        content = self.embed(_CONTENT_GAIN * numbers) + self.contrast(_CONTENT_GAIN * _contrasts(numbers, presence))
        content = content + self.bend(content)
        as_sought = as_other = torch.zeros_like(content)
        if self.place:
            as_sought, as_other = self.place(_seen_from(observations["agent"], slots)).chunk(2, -1)
        content = content + self._attend(self.norm(content + as_sought), log_presence)

        wanted, bias = self.wanted(goal)[..., None].split([content.shape[-1], 1], 1)
        match = (
            _MATCH_GAIN * (content @ wanted / math.sqrt(content.shape[-1]) + bias) + by_cue + log_presence[..., None]
        )
        # A null slot with a score of 0 takes the weight when no slot fits, as when the goal is not yet seen.
        weights, unseen = functional.pad(match, (0, 0, 0, 1)).softmax(1).split([slots.shape[1], 1], 1)

        value = self.value(content)
        if self.passage:
            as_sought = as_sought + self.passage(_towards_origin(observations["agent"], slots))
        sought = (weights * (as_sought + value)).sum(1)
        others = (presence[..., None] * (1 - weights) * functional.relu(as_other + value)).amax(1)
        context = (_CONTEXT_GAIN * observations[key].flatten(1) for key in self._context_keys)
        return torch.cat([sought, unseen[:, 0], others, *context], 1)

    def _attend(self, slots: Tensor, log_presence: Tensor) -> Tensor:
        query, key, value = self.query_key_value(slots).unflatten(-1, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        weights = (query @ key.mT / math.sqrt(key.shape[-1]) + log_presence[:, None, None]).softmax(-1)
        return self.mix((weights @ value).transpose(1, 2).flatten(2))


def _cues(slots: Tensor) -> Tensor:
    """How near a slot's colour is to each of 16 hues round the circle, and then its form: (B, K, 18)."""
    colors, forms = slots[..., TRAITS].split([3, 2], -1)
    return torch.cat([near_hues(colors), _FORM_GAIN * forms], -1)


def _seen_from(agent: Tensor, slots: Tensor) -> Tensor:
    """Each slot's bearing, scaled by 1, by its distance and by its closeness, and then those two: (B, K, 8)."""
    x, y = ((slots[..., :2] - agent[:, None, :2]) / _LENGTH).unbind(-1)
    cos, sin = agent[:, 2:3], agent[:, 3:4]
    offset = torch.stack([x * cos + y * sin, y * cos - x * sin], -1)
    distance = (offset.square().sum(-1, keepdim=True) + 1e-6).sqrt()
    bearing, closeness = offset / distance, 4 * torch.exp(-2 * distance)
    return torch.cat([bearing, offset, bearing * closeness, distance, closeness], -1)


def _towards_origin(agent: Tensor, slots: Tensor) -> Tensor:
    """Against each slot's line to the origin: the agent's heading and place, and the two distances: (B, K, 6)."""
    place, (body, heading) = torch.complex(slots[..., 0], slots[..., 1]), agent.split(2, 1)
    inwards = -place.sgn()
    offset = (place - torch.complex(*body.split(1, 1))) * inwards.conj() / _LENGTH
    turn, distance = inwards * torch.complex(*heading.split(1, 1)).conj(), offset.abs()
    side = offset / (distance + 0.15)
    return torch.stack([turn.real, turn.imag, side.real, side.imag, distance, place.abs() / _LENGTH], -1)


def _contrasts(numbers: Tensor, presence: Tensor) -> Tensor:
    """How far, up to 1, each of a slot's numbers is from the nearest like it in another slot. Then, how many others."""
    others = presence[:, None, :, None] * (1 - torch.eye(presence.shape[1], device=presence.device))[..., None]
    likeness = (others - (numbers[:, :, None] - numbers[:, None]).abs()).amax(2)
    return torch.cat([others.amax(2) - likeness, others.sum(2) / _TYPICAL_COUNT], -1)
