"""LORM, changed to learn on a CPU. docs/papers.md lists the changes."""

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional

from orsa_gym.models.interface.tensors import Views
from orsa_gym.models.layers import Heavy, coordinates, mlp
from orsa_gym.models.lorm.algorithm import PATCH, VIEW_SIZE, Lorm
from orsa_gym.models.lorm.attention import SlotEncoder, paired
from orsa_gym.models.lorm.config import LormConfig
from orsa_gym.models.lorm.dvae import sample_tokens, temperature
from orsa_gym.models.lorm.hues import THUMBNAIL, hue_priors, is_faint, room_tints
from orsa_gym.spec import SlotSpec

_VOCABULARY, _PATCH_SIZE = 128, 3 * PATCH**2
_SAMPLED_PATCHES, _GREY_SHARE = 64, 0.05
_NEARNESS = 10.0
_PIXEL_WEIGHT, _DVAE_WEIGHT, _CENTRE_WEIGHT, _ROOM_WEIGHT, _TOKEN_WEIGHT = 20.0, 10.0, 10.0, 5.0, 0.02
_MASK_WEIGHT = 0.3


class _ViewEncoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.code = mlp(3 * THUMBNAIL**2, 2 * width, width, VIEW_SIZE)

    def forward(self, images: Tensor) -> Tensor:
        return _on_sphere(self.code(room_tints(images)))


class _PlacedEncoder(SlotEncoder):
    """Leans each slot towards a hue, and tells it where in each view its attention lies and how much it has."""

    def __init__(self, config: LormConfig, places: Tensor) -> None:
        width, size = config.width, config.slot_size
        features = Heavy(nn.Conv2d(3, width, PATCH, PATCH), nn.ReLU(), nn.Conv2d(width, width, 3, padding=1))
        features.extend([nn.ReLU(), nn.Conv2d(width, width, 1)])
        super().__init__(features, width, size)
        self.places, self.locate = nn.Buffer(places, persistent=False), mlp(VIEW_SIZE + 3, 2 * size, size)

    def _priors(self, images: Tensor, count: int, weights: Tensor | None) -> Tensor:
        colors = functional.avg_pool2d(images.flatten(0, 1), PATCH).flatten(2).mT.unflatten(0, images.shape[:2])
        equal = images.new_full(images.shape[:2], 1 / images.shape[1])
        return hue_priors(colors, equal if weights is None else weights, count)

    def _inputs(self, full: Tensor, log_attention: Tensor, values: Tensor) -> Tensor:
        weights, mass = log_attention.softmax(3), log_attention.exp().mean(3, keepdim=True)
        where = torch.cat([full[..., :VIEW_SIZE], 2 * weights @ self.places, 4 * (mass + 1e-4).sqrt()], -1)
        return weights @ values + self.locate(where)


class _CentredDecoder(nn.Module):
    """Finds each slot's centre in a view, and decodes patches by their offsets from it."""

    def __init__(self, config: LormConfig) -> None:
        super().__init__()
        size, width = config.slot_size, config.width
        self.project = mlp(VIEW_SIZE + size, 2 * size, 2 * size, 2 + width)
        self.offset = nn.Linear(2, width)
        self.patch = mlp(width, width, width, 1 + width)
        self.heads = mlp(width, 2 * width, _PATCH_SIZE + _VOCABULARY)

    def forward(self, slots: Tensor, codes: Tensor, places: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """At places (B, V, L, 2): pixels (B, V, L, 48) and tokens' logits, masks (B, V, K, L), centres (B, V, K, 2)."""
        full = paired(codes, slots)
        projected, is_object = self.project(full), 1 - _is_background(full)
        centres = projected[..., :2] * is_object
        offsets = places[:, :, None] - centres[..., None, :]
        layers = self.patch((projected[..., None, 2:] + self.offset(offsets * (3 + 3 * is_object[..., None]))).relu())
        masks = (layers[..., 0] - _NEARNESS * is_object * offsets.square().sum(-1)).softmax(2)
        pixels, logits = self.heads((masks[..., None] * layers[..., 1:]).sum(2)).split([_PATCH_SIZE, _VOCABULARY], -1)
        return pixels + 0.5, logits, masks, centres


class SmallLorm(Lorm):
    single_view_share = 0.25

    def __init__(self, config: LormConfig) -> None:
        super().__init__(config)
        width = config.width
        self.places = nn.Buffer(coordinates(*self.patches, torch.device("cpu")).flatten(1).T, persistent=False)
        self.start = nn.Parameter(torch.randn(config.num_slots, config.slot_size))
        self.view_encoder = _ViewEncoder(width)
        self.recall_room = mlp(VIEW_SIZE, width, width, 3 * THUMBNAIL**2)
        self.slot_encoder, self.decoder = _PlacedEncoder(config, self.places), _CentredDecoder(config)
        self.tokenise, self.restore = mlp(_PATCH_SIZE, width, _VOCABULARY), mlp(_VOCABULARY, width, _PATCH_SIZE)

    @property
    def spec(self) -> SlotSpec:
        return SlotSpec(self.config.slot_size, background=True)

    def _starts(self, noise: Tensor) -> Tensor:
        """Each slot has its own. Any that are added after training are drawn from the spread of the objects' starts."""
        learned, added = self.start[: noise.shape[-2]], noise[..., len(self.start) :, :]
        added = self.start[1:].mean(0) + self.start[1:].std(0, correction=0) * added
        return torch.cat([learned.expand(*noise.shape[:-2], -1, -1), added], -2)

    def _draw(self, slots: Tensor, view_codes: Tensor) -> Views:
        pixels, _, masks, _ = self.decoder(slots, _on_sphere(view_codes)[:, None], self.places[None, None])
        rgb = functional.pixel_shuffle(pixels[:, 0].mT.unflatten(2, self.patches), PATCH)
        return Views(rgb.permute(0, 2, 3, 1), masks[:, 0].unflatten(2, self.patches))

    def _errors(self, frames: Tensor, starts: Tensor, progress: float, rng: Generator | None) -> tuple[Tensor, Tensor]:
        images, codes = self._with_codes(frames)
        slots, attention = self.slot_encoder(images, codes, starts)
        patches = functional.pixel_unshuffle(images, PATCH).flatten(3).mT
        colors = patches.unflatten(-1, (3, -1)).mean(-1)
        chances = (colors.amax(-1) - colors.amin(-1) + _GREY_SHARE).flatten(0, 1)
        chosen = torch.multinomial(chances, _SAMPLED_PATCHES, True, generator=rng).unflatten(0, frames.shape[:2])
        patches = patches.take_along_dim(chosen[..., None], 2)
        pixels, logits, masks, centres = self.decoder(slots, codes, self.places[chosen])

        tokens = sample_tokens(self.tokenise(4 * patches.flatten(0, 2) - 2), temperature(2 * progress), rng)
        mass = attention.detach().sum(3, keepdim=True)
        strays = (centres - attention.detach() @ self.places / (mass + 1e-6)).square() * mass.clamp(max=1)
        tints = room_tints(images.flatten(0, 1))
        # Squared, since a patch that an object only partly covers cannot be drawn without that object's slot.
        bare = is_faint(patches.unflatten(-1, (3, -1)), 3).float().mean((3, 4)).square()
        return (
            _PIXEL_WEIGHT * functional.mse_loss(pixels, patches)
            + _DVAE_WEIGHT * functional.mse_loss(self.restore(tokens) + 0.5, patches.flatten(0, 2))
            + _TOKEN_WEIGHT * functional.cross_entropy(logits.flatten(0, 2), tokens.argmax(1))
            + _ROOM_WEIGHT * functional.mse_loss(self.recall_room(codes).flatten(0, 1), tints)
            + _MASK_WEIGHT * functional.binary_cross_entropy_with_logits(masks[:, :, 0].logit(1e-6), bare)
            + _CENTRE_WEIGHT * strays[:, :, 1:].mean()
        ), slots


def _on_sphere(codes: Tensor) -> Tensor:
    """A straight line between two codes then goes round the room, and not through its middle."""
    return 2 * functional.normalize(codes, dim=-1)


def _is_background(full: Tensor) -> Tensor:
    """(K, 1): slot 0 is."""
    return (torch.arange(full.shape[2], device=full.device) == 0).to(full)[:, None]
