"""The few pixels of a view on which the loss is taken."""

import torch
from torch import Generator, Tensor


def choose_pixels(images: Tensor, rng: Generator | None, per_view: int = 160) -> Tensor:
    """Flat indices (N, R) into images (N, H, W, 3): half anywhere, half near edges.

    Edges are found between every second pixel, and a ray falls on either side alike, or outlines would drift.
    """
    count, height, width, _ = images.shape
    shape, device = (count, per_view // 2), images.device
    grid = images[:, ::2, ::2].permute(3, 0, 1, 2).contiguous()
    rising, falling = grid[..., 1:, :-1] - grid[..., :-1, 1:], grid[..., 1:, 1:] - grid[..., :-1, :-1]
    cumulative = (rising.square_().addcmul_(falling, falling).sum(0).flatten(1) + 1e-4).cumsum(1)
    drawn = torch.rand(shape, generator=rng, device=device) * cumulative[:, -1:]
    cells, columns = torch.searchsorted(cumulative, drawn).clamp(max=cumulative.shape[1] - 1), rising.shape[-1]
    down, across = torch.randint(3, (2, *shape), generator=rng, device=device)
    near_edges = (cells // columns * 2 + down) * width + cells % columns * 2 + across
    return torch.cat([torch.randint(height * width, shape, generator=rng, device=device), near_edges], 1)
