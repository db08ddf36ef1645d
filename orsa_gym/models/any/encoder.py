"""Eq. 1-3: a U-Net gives each pixel a key, and says whether it shows an object."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from orsa_gym.models.any.cameras import Cameras, grid
from orsa_gym.models.any.config import AnyConfig
from orsa_gym.models.layers import MixedPrecision

STRIDE = 4  # an image's sides are multiples of it
KEY_UNIT = 32  # pixels in a unit of a key's first two numbers
LEAST_DESCENT = 0.03  # a ray that falls more slowly is taken to meet the floor as this one does


class Features(NamedTuple):
    """A cell is 2 by 2 pixels. What is known of each pixel has an axis of 4 before the N cells."""

    foreground: Tensor  # (B, 4, N), logits
    keys: Tensor  # (B, C, 4, N)
    seeds: Tensor  # (B, H/2, W/2), logits of being the middle of an object
    sharpness: Tensor  # (B, N), the log gain of a slot that is seeded there
    fine: Tensor  # (B, N, C)
    coarse: Tensor  # (B, N/4, C)
    log_ranges: Tensor  # (B, H/4, W/4), the distance to what each patch shows, in camera heights
    obstacles: Tensor  # (B, H/4, W/4), logits of the share of each patch that is a wall or other fixed obstacle


class _Layer(nn.Module):
    """A convolution, a batch norm and a ReLU. Only learning takes the batch's own statistics."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
        self.scale, self.shift = nn.Parameter(torch.ones(outputs)), nn.Parameter(torch.zeros(outputs))
        self.mean, self.variance = nn.Buffer(torch.zeros(outputs)), nn.Buffer(torch.ones(outputs))

    def forward(self, inputs: Tensor, renormalize: bool, extra: Tensor | None = None) -> Tensor:
        if renormalize:
            sums = self.conv(inputs) if extra is None else self.conv(inputs).add_(extra)
            return functional.batch_norm(sums, self.mean, self.variance, self.scale, self.shift, True, 0.02).relu_()
        gain = self.scale * (self.variance + 1e-5).rsqrt()
        weight, bias = self.conv.weight * gain[:, None, None, None], self.shift - gain * self.mean
        sums = functional.conv2d(inputs, weight, bias, self.conv.stride, self.conv.padding)
        return (sums if extra is None else sums.add_(gain[:, None, None] * extra)).relu_()


class Encoder(MixedPrecision):
    """It is told the slope of each ray, so it knows where the horizon is. It is told no length."""

    def __init__(self, config: AnyConfig) -> None:
        super().__init__()
        widths, self.key_size = config.widths, config.key_size
        steps = list(pairwise(widths))
        self.stem, self.depth_stem = _Layer(3, widths[0], 4, 2), nn.Conv2d(2, widths[0], 4, 2, 1, bias=False)
        self.geometry = nn.Linear(4, widths[1], bias=False)
        self.down = nn.ModuleList(_Layer(finer, coarser, stride=2) for finer, coarser in steps)
        self.deepen = nn.ModuleList(_Layer(width, width) for width in widths)
        self.context = nn.Linear(2 * widths[-1], widths[-1])
        self.lift = nn.ModuleList(nn.Conv2d(coarser, finer, 1) for finer, coarser in steps)
        self.up = nn.ModuleList(_Layer(width, width) for width in widths[:-1])
        self.pixels, self.cells = nn.Linear(widths[0], 4 * (1 + config.key_size)), nn.Linear(widths[0], 2)
        self.guides = nn.Linear(widths[0], 3 * (1 + config.key_size))
        self.range, self.obstacles = nn.Linear(widths[1], 1), nn.Linear(widths[1], 1)
        with torch.no_grad():
            for head in (self.pixels, self.guides, self.cells, self.range, self.obstacles):
                head.weight *= 0.2
                head.bias.zero_()

    def forward(self, images: Tensor, cameras: Cameras, ranges: Tensor | None, renormalize: bool = False) -> Features:
        """Images (B, H, W, 3) in 0..1, and perhaps measured ranges (B, H, W), which are 0 where unknown."""
        scenes, height, width, _ = images.shape
        places = grid(height // 4, width // 4, images.device)
        rise = cameras.rays(places)[..., 2:]
        log_to_floor = -(-rise).clamp(min=LEAST_DESCENT).log()
        geometry = self.geometry(torch.cat([2 * rise, log_to_floor - 1, cameras.on_plane(places)], -1))
        geometry = geometry.unflatten(1, (height // 4, width // 4)).permute(0, 3, 1, 2)

        colors = _standardized(images)
        with self.autocast(images.device):
            levels = [level.float() for level in self._u_net(colors, ranges, geometry, renormalize)]

        fine, coarse = (level.flatten(2).mT for level in levels[:2])
        foreground, keys = self._of_pixels(fine, _contrasts(colors)).split([1, self.key_size], 1)
        own_places = functional.pad(pixel_places(height, width, images.device), (0, 0, 0, 0, 0, self.key_size - 2))
        seeds, sharpness = self.cells(fine).unbind(-1)
        return Features(
            2 * foreground[:, 0] - 2,
            own_places.add(keys, alpha=0.25),
            seeds.view(scenes, height // 2, width // 2) - 3,
            sharpness + 3.5,
            fine,
            coarse,
            (self.range(coarse) + log_to_floor.clamp(max=1.5)).view(scenes, height // 4, width // 4),
            (2 * self.obstacles(coarse) + 4 * rise).view(scenes, height // 4, width // 4),
        )

    def _of_pixels(self, fine: Tensor, contrasts: Tensor) -> Tensor:
        """(B, 1 + C, 4, N). Each cell says how its pixels' numbers vary with their colours, which sharpens edges."""
        pixels, guides = (
            torch.baddbmm(head.bias[:, None], head.weight.expand(len(fine), -1, -1), fine.mT)
            for head in (self.pixels, self.guides)
        )
        pixels = pixels.unflatten(1, (-1, 4))
        for guide, contrast in zip(guides.chunk(3, 1), contrasts.unbind(1), strict=True):
            pixels = pixels.addcmul(guide[:, :, None], contrast[:, None])
        return pixels

    def _u_net(self, colors: Tensor, ranges: Tensor | None, geometry: Tensor, renormalize: bool) -> list[Tensor]:
        """Features (B, C, H, W) at each level, the finest first."""
        planes = self.stem(colors, renormalize, None if ranges is None else self.depth_stem(_relief(ranges)))
        levels = [planes + self.deepen[0](planes, renormalize)]
        for down, deepen in zip(self.down, self.deepen[1:], strict=True):
            planes = down(levels[-1], renormalize, geometry if len(levels) == 1 else None)
            levels.append(planes + deepen(planes, renormalize))
        whole = torch.cat([levels[-1].mean((2, 3)), levels[-1].amax((2, 3))], 1)
        levels[-1] = levels[-1] + self.context(whole)[..., None, None]
        for n in reversed(range(len(self.up))):
            planes = levels[n] + functional.interpolate(self.lift[n](levels[n + 1]), levels[n].shape[2:])
            levels[n] = planes + self.up[n](planes, renormalize)
        return levels


def by_cell(planes: Tensor) -> Tensor:
    """(..., H, W) as (..., 4, N)."""
    cells = planes.unflatten(-1, (-1, 2)).unflatten(-3, (-1, 2))
    return cells.movedim((-3, -1), (-4, -3)).flatten(-2).flatten(-3, -2)


def pixel_places(height: int, width: int, device: torch.device) -> Tensor:
    """(2, 4, N): how far right of and below the image's middle each pixel is, in the keys' unit."""
    across, down = grid(height, width, device).T.unflatten(1, (height, width))
    return by_cell(torch.stack([across * width, down * height]) / (2 * KEY_UNIT))


def _standardized(images: Tensor) -> Tensor:
    """(B, 3, H, W) with the image's own brightness and most of its contrast taken out."""
    centred = images - images.mean((1, 2, 3), keepdim=True)
    return (centred / (centred.square().mean((1, 2, 3), keepdim=True).add(1e-8).sqrt() + 0.1)).permute(0, 3, 1, 2)


def _contrasts(colors: Tensor) -> Tensor:
    """(B, 3, 4, N): each pixel less its cell's mean. A convolution gathers them several times faster than `by_cell`."""
    channels, pixels = (torch.eye(size, device=colors.device) for size in (3, 4))
    kernels = torch.kron(channels, pixels - 1 / 4).view(12, 3, 2, 2)
    return functional.conv2d(colors, kernels, stride=2).reshape(len(colors), 3, 4, -1)


def _relief(ranges: Tensor) -> Tensor:
    """(B, 2, H, W): where a range is known, and how far it stands out from those around it, as a ratio."""
    known = (ranges > 0).float()
    logs = torch.where(ranges > 0, ranges, 1).log()
    sums, counts = functional.avg_pool2d(torch.stack([logs, known], 1), 5, 1, 2).unbind(1)
    return torch.stack([known, known * (20 * (sums / counts.clamp(min=1e-3) - logs)).asinh()], 1)
