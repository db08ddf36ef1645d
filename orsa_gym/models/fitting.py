"""Images of one size for a model of another: the middle that has the model's shape is kept, and scaled."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from orsa_gym._errors import check_integer
from orsa_gym._limits import MAX_IMAGE_SIDE
from orsa_gym.camera import Camera, half_extent

Size = tuple[int, int]  # height and width


def as_size(size: int | Size) -> Size:
    height, width = np.broadcast_to(size, 2).tolist()
    for side in (height, width):
        check_integer("size", side, 1, MAX_IMAGE_SIDE)
    return height, width


def resized(planes: Tensor, size: Size) -> Tensor:
    """Floats (B, C, h, w)."""
    return planes if planes.shape[2:] == size else functional.interpolate(planes, size, mode="bilinear")


def unfit(planes: Tensor, target: Size, size: Size) -> Tensor:
    """Floats (B, C, h, w) that cover an image fitted to `target`, over the whole image of `size`."""
    rows, columns = kept = _kept(size, target)
    top, left = (size[0] - rows) // 2, (size[1] - columns) // 2
    margins = left, size[1] - columns - left, top, size[0] - rows - top
    return functional.pad(resized(planes, kept), margins, "replicate") if any(margins) else resized(planes, kept)


def fit_images(images: Tensor, target: Size) -> Tensor:
    """uint8 (..., H, W, 3)."""
    if images.shape[-3:-1] == target:
        return images
    planes = _middle(images.reshape(-1, *images.shape[-3:]).movedim(-1, 1), target).float()
    scaled = functional.interpolate(planes, target, mode="bilinear", antialias=True).round().to(torch.uint8)
    return scaled.movedim(1, -1).reshape(*images.shape[:-3], *target, 3)


def fit_labels(labels: Tensor, target: Size) -> Tensor:
    """(..., H, W) of what must not be blended, such as labels or depths."""
    planes = _middle(labels, target).flatten(0, -3)[None].float()
    return functional.interpolate(planes, target, mode="nearest-exact").view(*labels.shape[:-2], *target).to(labels)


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
