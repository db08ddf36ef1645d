"""Features of an image, for the baselines that have no slots."""

import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_flattened_obs_dim, is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym._errors import OrsaError
from orsa_gym.sb3.lookup import HUES, GoalLookup, near_hues

_PATCH, _WIDTH, _MAPS, _FEATURES = 4, 32, 4, 128
_GAIN, _CONTEXT_GAIN = 4.0, 0.2


class PixelExtractor(BaseFeaturesExtractor):
    """A CNN that compares each patch of `image` with `goal`, by hue too, as `SlotExtractor` does each slot.

    SB3's own CNN meets the goal only after it has pooled the image, and is very slow to learn which object is meant.
    Other keys are appended, but not other images. `traits=False` leaves out the comparison by hue.
    """

    def __init__(self, observation_space: spaces.Dict, traits: bool = True) -> None:
        keys = observation_space.spaces
        if "image" not in keys or not is_image_space(image := keys["image"]):
            raise OrsaError(f"To learn from pixels, the observation needs a uint8 'image'. It has {', '.join(keys)}.")
        context = sorted(key for key in keys if not is_image_space(keys[key]))
        super().__init__(observation_space, _FEATURES + sum(get_flattened_obs_dim(keys[key]) for key in context))

        self._context_keys, self._has_goal = context, "goal" in context
        channels, height, width = image.shape or ()
        self.see = nn.Sequential(nn.Conv2d(channels, _WIDTH, _PATCH, _PATCH), nn.ReLU(), nn.Conv2d(_WIDTH, _WIDTH, 1))
        self.wanted = nn.Linear(get_flattened_obs_dim(keys["goal"]) if self._has_goal else 1, _WIDTH * _MAPS, False)
        self.lookup = GoalLookup(self.wanted, HUES) if traits else None
        self.plain = nn.Conv2d(_WIDTH, _MAPS, 1)
        cells = (height // (2 * _PATCH)) * (width // (2 * _PATCH))
        self.read = nn.Sequential(
            nn.Conv2d(2 * _MAPS, 16, 4, 2, 1), nn.ReLU(), nn.Flatten(), nn.Linear(16 * cells, _FEATURES), nn.ReLU()
        )

    def forward(self, observations: dict[str, Tensor]) -> Tensor:
        image = observations["image"].contiguous(memory_format=torch.channels_last)
        patches = self.see(_GAIN * (image - 0.5))
        goal = observations["goal"].flatten(1) if self._has_goal else patches.new_ones(len(patches), 1)
        matches = _GAIN * patches.flatten(2).mT @ self.wanted(goal).unflatten(1, (_WIDTH, _MAPS))
        if self.lookup:
            colors = functional.avg_pool2d(image, _PATCH).flatten(2).mT
            vividness = (_GAIN * (colors.amax(-1, True) - colors.amin(-1, True))).clamp(max=1)
            matches = matches + self.lookup(vividness * near_hues(colors), goal)
        maps = torch.cat([matches.mT.unflatten(2, patches.shape[2:]), self.plain(patches)], 1)
        context = (_CONTEXT_GAIN * observations[key].flatten(1) for key in self._context_keys)
        return torch.cat([self.read(functional.relu(maps)), *context], 1)
