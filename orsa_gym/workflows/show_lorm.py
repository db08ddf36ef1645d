"""The part of `show` for a model that learns its own view codes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from orsa_gym.workflows.storyboard import Panel, as_image, label_colors

_SHARES = np.linspace(0, 1, 7)


def boards(model: Any, images: list[NDArray[Any]], others: list[NDArray[Any]]) -> Iterator[list[list[Panel]]]:
    """One for each image. `others` are of a second scene, which lends its view codes."""

    def latest(scene: list[NDArray[Any]], frame: int) -> tuple[Image.Image, Tensor, Tensor]:
        window = np.stack(scene[: frame + 1][-model.views_at_once :])
        slots, codes = model.encode(window[None])
        return Image.fromarray(window[-1]), slots, codes[:, -1]

    def drawn(slots: Tensor, code: Tensor) -> Image.Image:
        return as_image(model.draw(slots, code).rgb[0].cpu().numpy())

    room = range(model.spec.background)
    for frame in range(len(images)):
        (image, slots, code), (other, other_slots, other_code) = latest(images, frame), latest(others, frame)
        labels = model.draw(slots, code).masks[0].argmax(0).cpu().numpy()
        yield [
            [
                Panel("Scene A", image),
                Panel("Reconstruction", drawn(slots, code)),
                Panel("Segmentation", as_image(label_colors(labels))),
                Panel("Scene B", other),
                Panel("B from A's viewpoint", drawn(other_slots, code)),
            ],
            [Panel(f"Slot {n} alone", drawn(slots[:, sorted({*room, n})], code)) for n in range(slots.shape[1])],
            [
                Panel(f"A, {share:.0%} to B's view", drawn(slots, torch.lerp(code, other_code, share)))
                for share in _SHARES
            ],
        ]
