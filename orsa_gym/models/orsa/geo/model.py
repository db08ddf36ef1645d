"""ORSA-T with parts that use the camera's geometry, and a loss on a few rays of each view."""

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional

from orsa_gym.models.base import ModelConfig, Views
from orsa_gym.models.frame import Viewpoints
from orsa_gym.models.orsa.algorithm import Orsa
from orsa_gym.models.orsa.geo.attention import SlotAttention
from orsa_gym.models.orsa.geo.decoder import RayDecoder
from orsa_gym.models.orsa.geo.encoder import PATCH, Encoder
from orsa_gym.models.orsa.geo.refiner import Refiner
from orsa_gym.models.orsa.geo.slots import POSITION_LIMIT, SURENESS, code_mask, free_rows, merge, presence

_RAYS_PER_VIEW = 160
_RAYS_PER_PASS = 2**16  # bounds the memory that drawing whole pictures takes
_CHARBONNIER_KNEE = 0.1
_SPARSITY_WEIGHT, _ATTENTION_WEIGHT = 5e-4, 2e-3


class GeoOrsa(Orsa):
    has_positions = True
    ignores_repeats = True

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.initial_codes = nn.Parameter(0.1 * torch.randn(2, config.slot_size - 4))  # background, object
        self.learned_at_first = nn.Buffer(~code_mask(config.slot_size, SURENESS), persistent=False)
        self.encoder = Encoder(config)
        self.decoder = RayDecoder(config)
        self.slot_attention = SlotAttention(config, self.decoder.floor)
        self.refiner = Refiner(config) if config.transformer else None

    def _initial_slots(self, num_slots: int) -> Tensor:
        background, blank = functional.pad(self.initial_codes.tanh() * self.learned_at_first, (3, 1)).split(1)
        return torch.cat([background, blank.expand(num_slots - 1, -1)])

    def _settle(self, slots: Tensor) -> tuple[Tensor, Tensor]:
        """The loss still draws a doubtful slot, so that it can learn to be present. The memory blanks it."""
        slots = merge(slots.clamp(-POSITION_LIMIT, POSITION_LIMIT))
        return slots, torch.where(free_rows(slots), self._initial_slots(slots.shape[1]), slots)

    def _presence(self, slots: Tensor) -> Tensor:
        return presence(slots)[..., 0]

    def _decode(self, slots: Tensor, viewpoints: Viewpoints, height: int, width: int) -> Views:
        passes = viewpoints.rays(height, width).split(max(_RAYS_PER_PASS // len(slots), 1), 1)
        colors, masks = zip(*(self.decoder(slots, viewpoints.positions[:, None], rays) for rays in passes), strict=True)
        return Views(
            torch.cat(colors, 1).unflatten(1, (height, width)), torch.cat(masks, 2).unflatten(2, (height, width))
        )

    def _view_errors(
        self, slots: Tensor, pixels: Tensor, viewpoints: Viewpoints, log_attention: Tensor, rng: Generator | None
    ) -> tuple[Tensor, Tensor]:
        scenes, views, height, width, _ = pixels.shape
        images = pixels.flatten(0, 1)
        chosen = _choose_pixels(images, rng)
        rays = viewpoints.rays(height, width, chosen)
        colors, masks = self.decoder(slots.flatten(0, 1), viewpoints.positions[:, None], rays)
        squared = (colors - images.flatten(1, 2).take_along_dim(chosen[..., None], 1)).square().mean(-1)
        # Charbonnier's error, scaled to match the paper's squared error where that is small.
        errors = 2 * _CHARBONNIER_KNEE * ((squared + _CHARBONNIER_KNEE**2).sqrt() - _CHARBONNIER_KNEE)

        masks = masks.unflatten(0, (scenes, views))
        sparsity = (masks[:, :, 1:].mean((1, 3)) + 1e-3).sqrt().sum(1).mean()
        # The decoder's masks teach the attention which tokens belong to which slot.
        observed = log_attention.shape[1]
        tokens = (chosen // width // PATCH * (width // PATCH) + chosen % width // PATCH).view(scenes, views, 1, -1)
        agreement = masks[:, :observed].detach() * log_attention.take_along_dim(tokens[:, :observed], 3)
        penalty = _SPARSITY_WEIGHT * sparsity - _ATTENTION_WEIGHT * agreement.sum(2).mean()
        return errors.mean(1).view(scenes, views), penalty


def _choose_pixels(images: Tensor, rng: Generator | None) -> Tensor:
    """Flat indices (N, R) into images (N, H, W, 3): half anywhere, half near edges.

    Edges are found between every second pixel, and a ray falls on either side alike, or outlines would drift.
    """
    count, height, width, _ = images.shape
    shape, device = (count, _RAYS_PER_VIEW // 2), images.device
    grid = images[:, ::2, ::2].permute(3, 0, 1, 2).contiguous()
    rising, falling = grid[..., 1:, :-1] - grid[..., :-1, 1:], grid[..., 1:, 1:] - grid[..., :-1, :-1]
    cumulative = (rising.square_().addcmul_(falling, falling).sum(0).flatten(1) + 1e-4).cumsum(1)
    drawn = torch.rand(shape, generator=rng, device=device) * cumulative[:, -1:]
    cells, columns = torch.searchsorted(cumulative, drawn).clamp(max=cumulative.shape[1] - 1), rising.shape[-1]
    down, across = torch.randint(3, (2, *shape), generator=rng, device=device)
    near_edges = (cells // columns * 2 + down) * width + cells % columns * 2 + across
    return torch.cat([torch.randint(height * width, shape, generator=rng, device=device), near_edges], 1)
