"""Images of one size for a model of another: the middle that has the model's shape is kept, and scaled."""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from orsa_gym.camera import Camera, half_extent

Size = tuple[int, int]  # height and width


def fit_images(images: Tensor, target: Size) -> Tensor:
    """uint8 (..., H, W, 3)."""
    if images.shape[-3:-1] == target:
        return images
    planes = _middle(images.reshape(-1, *images.shape[-3:]).movedim(-1, 1), target).float()
    scaled = functional.interpolate(planes, target, mode="bilinear", antialias=True).round().to(torch.uint8)
    return scaled.movedim(1, -1).reshape(*images.shape[:-3], *target, 3)


def fit_labels(labels: Tensor, target: Size) -> Tensor:
    """Integers (N, H, W)."""
    return functional.interpolate(_middle(labels, target)[None].float(), target, mode="nearest-exact")[0].to(labels)


def fit_camera(camera: Camera, size: Size, target: Size) -> Camera:
    """The camera of the fitted images. It sees less where rows were cut."""
    rows, columns = (kept / whole for kept, whole in zip(_kept(size, target), size, strict=True))
    fovy = 2 * math.degrees(math.atan(rows * half_extent(camera, *size)[1])) if rows < 1 else camera.fovy_degrees
    across, down = camera.principal_point
    return replace(
        camera, fovy_degrees=fovy, principal_point=(0.5 + (across - 0.5) / columns, 0.5 + (down - 0.5) / rows)
    )


def _kept(size: Size, target: Size) -> Size:
    scale = min(size[0] / target[0], size[1] / target[1])
    return max(1, round(scale * target[0])), max(1, round(scale * target[1]))


def _middle(planes: Tensor, target: Size) -> Tensor:
    height, width = planes.shape[-2:]
    rows, columns = _kept((height, width), target)
    return planes.narrow(-2, (height - rows) // 2, rows).narrow(-1, (width - columns) // 2, columns)
