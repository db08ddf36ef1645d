"""A close look at each slot in view. A network guesses its solid and its look, and the outline refines the solid."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.geo.belief import SIZE, Belief, Measurements, covariance, packed, variances
from orsa_gym.models.geo.box import Light, unit
from orsa_gym.models.geo.crops import CROP_CHANNELS, CROP_SIDE, Cropper, Facing
from orsa_gym.models.geo.outline import OutlineFit
from orsa_gym.models.geo.shapes import TYPICAL_SHAPE
from orsa_gym.models.geo.sight import Sight
from orsa_gym.models.geo.slots import (
    ALBEDO,
    COVARIANCE,
    EVIDENCE,
    LOOK,
    OBJECTNESS,
    POSITION,
    SOLID,
    TYPICAL_RADIUS,
    hue,
    lowered_slowly,
)
from orsa_gym.models.layers import Heavy, mlp
from orsa_gym.models.orsa.algorithm import Tokens

# Standard deviations of a solid not yet seen, and of how far one may have been moved between two views.
FIRST_SPREAD = tuple(TYPICAL_RADIUS * share for share in (2, 2, 1.5, 0.7, 0.7, 1, 1, 1))
_MOVED_SPREAD = tuple(TYPICAL_RADIUS * share for share in (2, 2, 0, 0, 0, 0, 1, 1))

_LEAST_VISIBILITY = 0.3  # tokens
_BATCH_STEP = 16
_LONGEST_MOVE = 2 * TYPICAL_RADIUS
_HIDDEN_SIZE, _QUALITY_SIZE, _CONTEXT_SIZE = 128, 16, 10
# Of a guess's sideways place, its distance, its gap to the floor, its size, its stoutness, and the rest of its shape.
_GUESS_SPREAD = tuple(TYPICAL_RADIUS * share for share in (0.3, 0.4, 0.05, 0.3, 0.15, 0.4, 0.4, 0.4))


class Glimpse(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cropper, self.outline = Cropper(), OutlineFit()
        self.cnn = Heavy(
            nn.Conv2d(CROP_CHANNELS, 32, 4, 2, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 48, 3, 2, padding=1),
            nn.ReLU(inplace=True),
            nn.Flatten(),
            nn.Linear(48 * (CROP_SIDE // 4) ** 2, _HIDDEN_SIZE),
        )
        self.context = nn.Linear(_CONTEXT_SIZE, _HIDDEN_SIZE)
        self.measure = mlp(_HIDDEN_SIZE, _HIDDEN_SIZE, SIZE + 6 + _QUALITY_SIZE, start_at_zero=True)
        self.weigh = mlp(_QUALITY_SIZE + 7, 48, SIZE + 5, start_at_zero=True)
        self.typical_shape = nn.Buffer(torch.tensor(TYPICAL_SHAPE), persistent=False)
        self.guess_weights = nn.Buffer(torch.tensor(_GUESS_SPREAD) ** -2, persistent=False)
        self.moved_variances = nn.Buffer(torch.tensor(_MOVED_SPREAD) ** 2, persistent=False)
        self.guess_axes = nn.Buffer(_guess_axes(), persistent=False)

    def forward(
        self, objects: Tensor, evidence: Tensor, sight: Sight, tokens: Tokens, light: Light, floor: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Object slots (B, M, D) after the view, and the guesses (B, M, 8). `evidence` is from before the view."""
        shown = functional.relu(sight.shown - _LEAST_VISIBILITY)
        index = _worth_a_look(shown[..., 0])
        scenes = index[0]
        slots, evidence, shown = objects[index], evidence[index], shown[index]
        sight = Sight(shown, sight.colors[index], sight.own, sight.hidden[index])
        views = tokens._replace(
            pixels=tokens.pixels.index_select(0, scenes), viewpoints=tokens.viewpoints.select(scenes)
        )
        with torch.no_grad():
            centres = slots[:, POSITION].detach()
            facing = Facing.along(centres - views.viewpoints.positions)
            pictures = _rounded_up(self.cropper(facing, sight.colors, floor, views))
            to_lamp = unit(light.lamp[scenes, :, 0] - centres)
            lamp = torch.stack([facing.right, facing.away], 1) @ (3 * to_lamp[..., None])
            context = [facing.distance.log(), 3 * facing.forward[:, 2:], 4 * (centres[:, 2:] - floor), lamp[..., 0]]
            context += [3 * light.ambient[scenes, 0], facing.away[:, :2], centres[:, :2] / 2]
        hidden = functional.relu(self.cnn(pictures)[: len(slots)] + self.context(torch.cat(context, 1)))
        solid, brighter, look, quality = self.measure(hidden).split([SIZE, 1, 5, _QUALITY_SIZE], 1)
        guess = self._solid(solid, centres, facing, floor)
        albedo = (sight.colors * brighter.clamp(-2, 2).exp()).add(look[:, :3], alpha=0.1)
        look = torch.cat([albedo, look[:, 3:].tanh()], 1)

        with torch.no_grad():
            spread = variances(slots)
            jump = (guess[:, :2] - centres[:, :2]).square().sum(1, keepdim=True)
            surprise = (jump / (spread[:, :2].sum(1, keepdim=True) + 0.003)).add_(0.1).log_()
            stranger = (hue(sight.colors) - hue(slots[:, ALBEDO])).abs().sum(1, keepdim=True) * (evidence > 0)
            clues = [surprise / 2, 3 * stranger, spread[:, :4:3].log() / 4 + 1, shown.log1p() / 2, evidence]
        logits = self.weigh(torch.cat([quality, *clues, facing.distance.log()], 1))
        weights, trust, moved, gains = (4 * (0.5 * logits).tanh()).split([SIZE, 1, 1, 3], 1)
        gate = shown / (shown + 1)

        room_to_move = (self.moved_variances - spread).clamp_(min=0)
        belief = Belief(slots[:, SOLID], covariance(slots)).loosened(
            room_to_move * gate * (2 * (moved + surprise) - 10).sigmoid()
        )
        slopes = (functional.pad(facing.away[:, :2], (1, 0), value=1.0) @ self.guess_axes).view(-1, SIZE, SIZE)
        weights = self.guess_weights * weights.exp() * (shown / (shown + 0.1))
        belief = belief.corrected(Measurements(slopes, (guess - belief.mean)[:, None] @ slopes, weights[:, None]))
        belief = self.outline(belief, trust.exp() * gate, sight, views)

        gains = gains.exp() * shown
        gains = gains / (gains + 30 * evidence + 1e-3)
        look = torch.lerp(slots[:, LOOK], look, torch.cat([gains[:, :1].expand(-1, 2), gains], 1))
        look = [look[:, :-1], lowered_slowly(slots[:, OBJECTNESS], look[:, -1:], evidence)]
        rest = slots[:, LOOK.stop : COVARIANCE.start]
        after = torch.cat([belief.mean, *look, rest, packed(belief.covariance), slots[:, EVIDENCE]], 1)
        after, guess = torch.where(shown > 0, after, slots), torch.where(shown > 0, guess, slots[:, SOLID].detach())
        return objects.index_put(index, after), objects[..., SOLID].detach().index_put(index, guess)

    def _solid(self, readings: Tensor, centres: Tensor, facing: Facing, floor: Tensor) -> Tensor:
        """Readings (n, 8), which are relative to the viewer, as a solid in the scene."""
        right, away, lift, size, stout, round_, first, second = readings.split(1, 1)
        place = centres.addcmul(right.tanh(), facing.right, value=_LONGEST_MOVE)
        place = place.addcmul(away.tanh(), facing.away, value=_LONGEST_MOVE)
        angle = 4 * torch.atan2(facing.away[:, 1:2], facing.away[:, :1])
        cos, sin = angle.cos(), angle.sin()
        changes = [size + 0.3 * stout, size - 0.3 * stout, 2 * round_, 2 * (first * cos - second * sin)]
        changes.append(2 * (first * sin + second * cos))
        shape = self.typical_shape.add(torch.cat(changes, 1), alpha=0.3 * TYPICAL_RADIUS).clamp(-1, 1)
        return torch.cat([place[:, :2], floor + shape[:, 1:2] + 0.03 * lift, shape], 1)


def _guess_axes() -> Tensor:
    """Times (1, x, y) of the way ahead, the axes (8, 8) along which a guess errs independently: see _GUESS_SPREAD."""
    axes = torch.zeros(3, SIZE, SIZE)
    axes[2, 0, 0], axes[1, 1, 0], axes[1, 0, 1], axes[2, 1, 1] = 1, -1, 1, 1
    axes[0, 2:5, 2:5] = torch.tensor([[1, 0, 0], [0, 0.5, 1], [-1, 0.5, -1]])
    axes[0, 5:, 5:] = torch.eye(3)
    return axes.flatten(1)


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
