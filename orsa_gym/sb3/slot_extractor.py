"""Features of a set of slots, for any Stable-Baselines3 algorithm or plain torch code."""

import math
import warnings
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_flattened_obs_dim, is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym._errors import OrsaError, check_choice, check_integer
from orsa_gym.camera import is_pose_shape
from orsa_gym.models.devices import is_eager_on_cpu
from orsa_gym.models.layers import mlp
from orsa_gym.sb3.layout import SlotLayout
from orsa_gym.sb3.lookup import CUE_SIZES, GoalLookup, slot_cues
from orsa_gym.sb3.places import PASSAGE_SIZE, PLACE_SIZE, in_agents_axes, passage_to, seen_from
from orsa_gym.sb3.relations import Relations
from orsa_gym.sb3.viewer import Standpoint, Viewer
from orsa_gym.spec import SlotSpace, SlotSpec

_HEADS = 2
_TYPICAL_COUNT = 4
_DIFFERENCES_A_PASS = 2**18  # so that they stay in the cache
# A logit whose weight is exactly 0. A tiny weight would make denormal gradients, which are slow on Intel processors.
_ABSENT = -1e3
# With these PPO learns early to tell slots by their content, and is slow to lean on where in the room it stands.
_CONTENT_GAIN, _MATCH_GAIN, _CONTEXT_GAIN = 2.0, 4.0, 0.2
_CUE_GAIN, _DETAIL_GAIN = 2.0, 0.1
_USUAL_FREE, _FREE_GAIN = 2 / 3, 4.0  # free_distance is squashed, and varies little about twice the camera's height
_GOAL_GAIN = 4.0  # a goal is reached within a small share of the camera's height


class SlotExtractor(BaseFeaturesExtractor):
    """Lets the slots attend to each other, then pools the one that matches `goal` and, apart from it, the rest.

    The order and number of the slots do not matter, and a slot counts as much as its `presence`. Other keys are
    appended as they are. Images and masks are left out, and so is `pose` when there is an `agent` (x, y, cosine and
    sine of the heading). Of stacked frames it reads the newest, and how each slot has changed since the earlier ones.

    With no `agent` it sees the slots from the camera's `pose`. A `desired_goal` of three numbers is then taken for a
    position, and each slot's way to it is seen too.

    Args:
        observation_space: A `Dict` with `slots`.
        width: The size of a slot's embedding, an even number.
        positions: Whether to see the slots' places from the agent. By default it does if the spec has a `position`.
            For slots without one, True says that their first three numbers are a position.
        traits: Whether to look the goal up by the slots' hue and form, and let their other numbers count for less. By
            default it does if the spec has a `chromaticity` or a `form`.
        pushing: Whether, with positions, to see the matching slot against its line to `destination`.
        destination: Where objects are to be pushed: x and y.
        relations: Whether, with positions, to see where in the world the slots are, and to compare each with one
            that it learns to choose. A task with no `goal`, or with inner walls, needs this.
        gains: What the named parts of a slot are multiplied by, as in `{"code": 0.1}`. A policy is slow to learn from a
            few telling numbers among many that vary as much.
        spec: What the slots' numbers mean. By default it is the space's own, which frame stacking drops.
    """

    _gains: Tensor
    _content: Tensor

    def __init__(
        self,
        observation_space: spaces.Dict,
        width: int = 32,
        positions: bool | None = None,
        traits: bool | None = None,
        *,
        pushing: bool = True,
        destination: tuple[float, float] = (0.0, 0.0),
        relations: bool = False,
        gains: dict[str, float] | None = None,
        spec: SlotSpec | None = None,
    ) -> None:
        layout = SlotLayout(observation_space, spec)
        check_integer("width", width, _HEADS)
        if width % _HEADS:
            raise OrsaError(f"The extractor's width must be even, not {width}.")
        keys, size, frames = observation_space.spaces, layout.spec.size, layout.frames
        has_agent = "agent" in keys and keys["agent"].shape in ((4 * frames,), (frames, 4))
        left_out = {"slots", "presence", "pose" if has_agent else ""}
        context = sorted(key for key in keys if key not in left_out and not _is_picture(key, keys[key]))
        parts = layout.parts(bool(positions), bool(traits))
        self._free = parts.get("free_distance", slice(0))
        context_size = len(range(size)[self._free]) + sum(get_flattened_obs_dim(keys[key]) for key in context)
        super().__init__(observation_space, 2 * width + 1 + context_size)

        camera = slots.camera if isinstance(slots := keys["slots"], SlotSpace) else None
        posed = camera is not None and "pose" in keys and is_pose_shape(keys["pose"].shape)
        self._layout, self._context_keys, self._has_goal = layout, context, "goal" in keys
        self._position = parts.get("position") if (has_agent or posed) and positions is not False else None
        self.viewer = Viewer(camera) if camera and self._position and not has_agent else None
        self._has_target = bool(self.viewer) and "desired_goal" in keys and keys["desired_goal"].shape == (3,)
        self._traits = {name: parts[name] for name in CUE_SIZES if name in parts and traits is not False}
        self._destination = tuple(destination)
        factors = torch.full((size,), _DETAIL_GAIN if self._traits else 1.0)
        for part in (parts.get("position", slice(0)), *self._traits.values()):
            factors[part] = 1
        for name, gain in (gains or {}).items():
            check_choice("A part in gains", name, parts)
            factors[parts[name]] = gain
        content = torch.ones(size, dtype=torch.bool)
        if self._position:  # in a room, everything stands on the floor
            content[self._position.start : self._position.stop - bool(self.viewer)] = False
        self.register_buffer("_gains", factors, persistent=False)
        self.register_buffer("_content", content.nonzero()[:, 0], persistent=False)

        cue_size = sum(CUE_SIZES[name] for name in self._traits)
        content_size = len(self._content) + cue_size + 4 * self._has_target
        self.embed, self.contrast = nn.Linear(content_size, width), nn.Linear(content_size + 1, width, bias=False)
        # No linear score picks out orange, which lies between red and yellow.
        self.bend = nn.Sequential(nn.LayerNorm(width), mlp(width, 2 * width, width))
        # A place means one thing for the slot that is sought, and another for the slots that are in the way.
        self.place = mlp(PLACE_SIZE, 2 * width, 2 * width) if self._position else None
        self.passage = mlp(PASSAGE_SIZE, 2 * width, width, start_at_zero=True) if self._position and pushing else None
        self.norm, self.query_key_value = nn.LayerNorm(width), nn.Linear(width, 3 * width)
        self.mix = mlp(width, width, start_at_zero=True)
        goal_size = get_flattened_obs_dim(keys["goal"]) // frames if self._has_goal else 1
        self.wanted = nn.Linear(goal_size, width + 1, bias=False)
        self.lookup = GoalLookup(self.wanted, cue_size) if self._traits else None
        self.value = mlp(width, width, start_at_zero=bool(self._position))
        self.history = nn.Linear((frames - 1) * (size + 1), width, bias=False) if frames > 1 else None
        self.relations = Relations(content_size, width) if self._position and relations else None

    def forward(self, observations: dict[str, Tensor]) -> Tensor:
        all_slots, all_presence = self._read_slots(observations)
        agent = unit = all_slots.new_empty(0)
        if is_eager_on_cpu(all_slots):
            all_slots, all_presence = _packed(all_slots, all_presence)
        if self._position:
            all_slots, (agent, unit) = self._from_the_agent(observations, all_slots, all_presence)
        slots, presence = all_slots[:, -1], all_presence[:, -1]
        log_presence = torch.where(presence > 0, presence.clamp(min=1e-9).log(), _ABSENT)
        goal = self._layout.split(observations["goal"])[:, -1] if self._has_goal else presence.new_ones(len(slots), 1)

        numbers, by_cue = (self._gains * slots).index_select(-1, self._content), slots.new_zeros(())
        if self.lookup:
            cues = slot_cues(slots, self._traits)
            numbers, by_cue = torch.cat([numbers, _CUE_GAIN * cues], -1), self.lookup(cues, goal)
        if self.viewer and self._has_target:
            way = self.viewer.place(observations["desired_goal"], unit)[:, None] - slots[..., self._position]
            way = torch.cat([in_agents_axes(agent, way[..., :2]), way[..., 2:], way.norm(dim=-1, keepdim=True)], -1)
            numbers = torch.cat([numbers, (_GOAL_GAIN * way).tanh()], -1)
        content = self.embed(_CONTENT_GAIN * numbers) + self.contrast(_CONTENT_GAIN * _contrasts(numbers, presence))
        if self.history:
            content = content + self.history(self._changes(all_slots, all_presence, agent))
        content = content + self.bend(content)
        as_sought = as_other = torch.zeros_like(content)
        if self.place:
            places = slots[..., self._position][..., :2]
            as_sought, as_other = self.place(seen_from(agent, places)).chunk(2, -1)
        content = content + self._attend(self.norm(content + as_sought), log_presence)

        wanted, bias = self.wanted(goal)[..., None].split([content.shape[-1], 1], 1)
        match = (
            _MATCH_GAIN * (content @ wanted / math.sqrt(content.shape[-1]) + bias) + by_cue + log_presence[..., None]
        )
        if self.relations:
            related, scores = self.relations(numbers, content, log_presence, agent, slots[..., self._position])
            as_sought, match = as_sought + related, match + scores
        # A null slot with a score of 0 takes the weight when no slot fits, as when the goal is not yet seen.
        weights, unseen = functional.pad(match, (0, 0, 0, 1)).softmax(1).split([slots.shape[1], 1], 1)

        value = self.value(content)
        if self.passage:
            as_sought = as_sought + self.passage(passage_to(unit.new_tensor(self._destination) / unit, agent, places))
        sought = (weights * (as_sought + value)).sum(1)
        others = (presence[..., None] * (1 - weights) * functional.relu(as_other + value)).amax(1)
        context = (_CONTEXT_GAIN * observations[key].flatten(1) for key in self._context_keys)
        free = self._layout.slots(observations["slots"])[:, -1, 0, self._free]  # the background has no presence
        return torch.cat([sought, unseen[:, 0], others, _FREE_GAIN * (free - _USUAL_FREE), *context], 1)

    def _read_slots(self, observations: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Slots (B, frames, K, D), zero where absent, and their presence (B, frames, K)."""
        slots = self._layout.slots(observations["slots"])
        presence = self._layout.split(observations.get("presence", torch.ones_like(slots[..., 0]).flatten(1)))
        if not (torch.is_grad_enabled() or torch.compiler.is_compiling()) and (presence < 0).any():
            message = "presence is negative, so observations were rescaled. With VecNormalize, pass norm_obs=False."
            warnings.warn(message, stacklevel=3)
        return torch.where(presence[..., None] > 0, slots, 0), presence

    def _from_the_agent(
        self, observations: dict[str, Tensor], slots: Tensor, presence: Tensor
    ) -> tuple[Tensor, Standpoint]:
        """The slots with their positions in the standpoint's world."""
        assert self._position is not None
        if self.viewer is None:
            agent = self._layout.split(observations["agent"])[:, -1]
            return slots, Standpoint(agent, torch.ones_like(agent[:, :1]))
        standpoint = self.viewer(observations["pose"].flatten(1))
        before, positions, after = slots.tensor_split([self._position.start, self._position.stop], -1)
        positions = self.viewer.place(positions, standpoint.unit) * (presence[..., None] > 0)
        return torch.cat([before, positions, after], -1), standpoint

    def _changes(self, slots: Tensor, presence: Tensor, agent: Tensor) -> Tensor:
        """For each earlier frame, how a slot has changed since then, and its presence then: (B, K, N)."""
        changes = self._gains * (slots[:, -1:] - slots[:, :-1]) * presence[:, :-1, :, None]
        if self._position:
            x = self._position.start
            before, moves, after = changes.tensor_split([x, x + 2], -1)
            moves = in_agents_axes(agent, moves.flatten(1, 2)).view_as(moves)
            changes = torch.cat([before, moves, after], -1)
        return torch.cat([changes, presence[:, :-1, :, None]], -1).transpose(1, 2).flatten(2)

    def _attend(self, slots: Tensor, log_presence: Tensor) -> Tensor:
        query, key, value = self.query_key_value(slots).unflatten(-1, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        weights = (query @ key.mT / math.sqrt(key.shape[-1]) + log_presence[:, None, None]).softmax(-1)
        return self.mix((weights @ value).transpose(1, 2).flatten(2))


def _is_picture(key: str, space: spaces.Space[Any]) -> bool:
    stacked = isinstance(space, spaces.Box) and len(space.shape) == 4
    masks = key.startswith("masks") and len(space.shape or ()) >= 3
    return masks or is_image_space(space) or (stacked and space.dtype == "uint8")


def _packed(slots: Tensor, presence: Tensor) -> tuple[Tensor, Tensor]:
    """Without as many absent slots as every row can spare. They count for nothing, and pairs of slots are dear."""
    absent = (presence <= 0).all(1)
    kept = absent.argsort(dim=1, stable=True)[:, None, : max(int((~absent).sum(1).max()), 1)]
    return slots.take_along_dim(kept[..., None], 2), presence.take_along_dim(kept, 2)


def _contrasts(numbers: Tensor, presence: Tensor) -> Tensor:
    """How far, up to 1, each of a slot's numbers is from the nearest like it in another slot. Then, how many others."""
    others = presence[:, None, :, None] * (1 - torch.eye(presence.shape[1], device=presence.device))[..., None]
    passes = [(numbers, others)]
    if is_eager_on_cpu(numbers):
        rows = _DIFFERENCES_A_PASS // (numbers[0].numel() * numbers.shape[1]) + 1
        passes = list(zip(numbers.split(rows), others.split(rows), strict=True))
    likeness = torch.cat([(weights - (some[:, :, None] - some[:, None]).abs()).amax(2) for some, weights in passes])
    return torch.cat([others.amax(2) - likeness, others.sum(2) / _TYPICAL_COUNT], -1)
