"""A close look at each slot in view, which corrects its position and its look."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.layers import Heavy, mlp
from orsa_gym.models.orsa.algorithm import Tokens
from orsa_gym.models.orsa.geo.crops import CROP_CHANNELS, CROP_SIDE, PLACEMENT_SIZE, Cropper, slot_colors
from orsa_gym.models.orsa.geo.fusion import fuse
from orsa_gym.models.orsa.geo.slots import (
    LOOK,
    LOOK_SIZE,
    POSITION,
    SHAPE,
    SHAPE_HARMONICS,
    SURENESS,
    TYPICAL_RADIUS,
    turn_to_scene,
)

_LEAST_VISIBILITY = 0.3  # tokens
_BATCH_STEP = 16
_LONGEST_MOVE = 1.7 * TYPICAL_RADIUS
_HIDDEN_SIZE, _QUALITY_SIZE, _SHAPE_SIZE = 96, 16, SHAPE.stop - SHAPE.start


class Glimpse(nn.Module):
    def __init__(self, code_size: int, floor: Callable[[], Tensor]) -> None:
        """`floor` gives the floor's height, which the decoder learns."""
        super().__init__()
        self.floor, self.cropper = floor, Cropper()
        self.cnn = Heavy(
            nn.Conv2d(CROP_CHANNELS, 32, 4, 2, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 32, 3, 2, padding=1),
            nn.ReLU(inplace=True),
            nn.Flatten(),
            nn.Linear(32 * (CROP_SIDE // 4) ** 2, _HIDDEN_SIZE),
        )
        self.placement = nn.Linear(PLACEMENT_SIZE, _HIDDEN_SIZE)
        self.measure = mlp(_HIDDEN_SIZE, _HIDDEN_SIZE, 3 + LOOK_SIZE + _QUALITY_SIZE, start_at_zero=True)
        self.gain = mlp(_QUALITY_SIZE + code_size + 2, 48, 1 + LOOK_SIZE - _SHAPE_SIZE, start_at_zero=True)

    def forward(self, slots: Tensor, visibility: Tensor, log_attention: Tensor, tokens: Tokens) -> Tensor:
        visibility = functional.relu(visibility - _LEAST_VISIBILITY)
        scenes, objects = _worth_a_look(visibility[:, 1:, 0])
        index = (scenes, objects + 1)
        chosen, shown = slots[index], visibility[index]
        with torch.no_grad():
            colors = slot_colors(log_attention, tokens)[index]
            pictures, axes, placement = self.cropper(chosen[:, POSITION], colors, scenes, tokens, self.floor())
        hidden = functional.relu(self.cnn(_rounded_up(pictures))[: len(pictures)] + self.placement(placement))
        move, look, quality = self.measure(hidden).split([3, LOOK_SIZE, _QUALITY_SIZE], 1)
        move = (_LONGEST_MOVE * move.tanh()[..., None] * axes).sum(1)
        look = turn_to_scene(look, axes[:, 2], SHAPE_HARMONICS).tanh()

        weights = (3 * quality[:, :3] - 1).sigmoid() * (0.5 * shown / (shown + 2))
        fused = fuse(chosen[:, SURENESS], weights, axes[:, 0, :2], move[:, :2])
        gain = self.gain(torch.cat([quality, chosen[:, 3:], shown.log1p() / 2], 1)).sigmoid() * (shown / (shown + 1))
        position = chosen[:, POSITION] + torch.cat([fused.move, gain[:, :1] * move[:, 2:]], 1)
        look = torch.lerp(chosen[:, LOOK], look, torch.cat([fused.shape_gain.expand(-1, _SHAPE_SIZE), gain[:, 1:]], 1))
        sureness = torch.where(shown > 0, fused.sureness, chosen[:, SURENESS])  # the cap must spare a slot out of view
        return slots.index_put(index, torch.cat([position, look, sureness, chosen[:, SURENESS.stop :]], 1))


def _rounded_up(pictures: Tensor) -> Tensor:
    """With channels last, and blank pictures added: oneDNN keeps 0.6 MB of kernels for every batch size it meets."""
    count = len(pictures)
    size = count if count < _BATCH_STEP else count + -count % _BATCH_STEP
    batch = torch.empty(size, *pictures.shape[1:], device=pictures.device, memory_format=torch.channels_last)
    batch[:count], batch[count:] = pictures, 0
    return batch


def _worth_a_look(visibility: Tensor) -> tuple[Tensor, ...]:
    """Indices into (B, M). A slot out of view comes back unchanged, so a CPU skips it.

    A GPU looks at them all, since the host would have to wait to learn how many are in view.
    """
    if visibility.is_cpu:
        return visibility.nonzero(as_tuple=True)
    rows = torch.arange(visibility.numel(), device=visibility.device)
    return rows // visibility.shape[1], rows % visibility.shape[1]
