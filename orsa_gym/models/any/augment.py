"""Changes of colour and light that leave a view's labels true."""

import torch
from torch import Generator, Tensor


def recolored(images: Tensor, rng: Generator | None, strength: float = 1.0) -> Tensor:
    """For clips (B, V, H, W, 3) in 0..1. A scene's views change alike, but for a little exposure and their noise."""
    (scenes, views), device = images.shape[:2], images.device

    def noise(*shape: int) -> Tensor:
        return strength * torch.randn(*shape, generator=rng, device=device)

    identity = torch.eye(3, device=device)
    mix = torch.lerp(torch.full_like(identity, 1 / 3), identity, (0.3 * noise(scenes, 1, 1)).exp()) + 0.05 * noise(
        scenes, 3, 3
    )
    gains = (0.15 * noise(scenes, 1, 1, 1) + 0.03 * noise(scenes, views, 1, 1)).exp()
    mixed = (images.flatten(2, 3) @ (mix[:, None] * gains) + 0.03 * noise(scenes, 1, 1, 1)).view_as(images)
    grain = noise(1, views, *images.shape[2:]) * (0.012 * noise(scenes, 1, 1, 1, 1)).clamp(min=0)
    return (mixed + grain).clamp_(0, 1)
