"""A picture of a model's work on a few scenes: inputs, predictions and masks."""

import io
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import NDArray

from orsa_gym._files import write_atomically

_LABEL_COLORS = np.array([(0.12, 0.12, 0.14, 1), *colormaps["Set3"](range(12))])[:, :3]


class Prediction(NamedTuple):
    """V views of one scene."""

    images: NDArray[Any]  # (V, H, W, 3) in 0..1
    rgb: NDArray[Any]  # the same, as the model draws them
    labels: NDArray[Any]  # (V, H, W), the winning slot
    true_labels: NDArray[Any] | None


def write_sheet(path: Path, scenes: list[Prediction], observed: int) -> None:
    rows = []
    for scene in scenes:
        rows += [("image", scene.images), ("predicted", scene.rgb)]
        for title, labels in (("slots", scene.labels), ("true masks", scene.true_labels)):
            if labels is not None:
                rows.append((title, _LABEL_COLORS.take(labels, axis=0, mode="wrap")))
    views, height, width, _ = scenes[0].images.shape
    figure = Figure(figsize=(views + 1, len(rows) * height / width + 0.5), layout="constrained")
    axes = figure.subplots(len(rows), 2, squeeze=False, width_ratios=(observed, views - observed))
    for (title, pictures), pair in zip(rows, axes, strict=True):
        for axis, part in zip(pair, np.split(pictures, [observed]), strict=True):
            spaced = np.pad(part, ((0, 0), (0, 0), (0, 1), (0, 0)), constant_values=1)
            axis.imshow(np.hstack(list(spaced)), interpolation="nearest")
            axis.set(xticks=[], yticks=[], frame_on=False)
        pair[0].set_ylabel(title)
    axes[0, 0].set_title("Observed, one after another")
    axes[0, 1].set_title("Queried: never shown to the model")
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    write_atomically(path, buffer.getvalue())
