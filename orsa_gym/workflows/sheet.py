"""A picture of a model's work on a few scenes: inputs, predictions and masks."""

import io
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from orsa_gym._files import write_atomically
from orsa_gym.workflows.storyboard import label_colors


class Prediction(NamedTuple):
    """V views of one scene."""

    images: NDArray[Any]  # (V, H, W, 3) in 0..1
    rgb: NDArray[Any] | None  # the same, as the model renders them
    labels: NDArray[Any]  # (V, H, W), the winning slot
    true_labels: NDArray[Any] | None


def write_sheet(path: Path, scenes: list[Prediction], observed: int, together: bool) -> None:
    rows = []
    for scene in scenes:
        rows += [("image", scene.images)] + ([] if scene.rgb is None else [("predicted", scene.rgb)])
        for title, labels in (("slots", scene.labels), ("true masks", scene.true_labels)):
            if labels is not None:
                rows.append((title, label_colors(labels)))
    views, height, width, _ = scenes[0].images.shape
    figure = Figure(figsize=(views + 1, len(rows) * height / width + 0.5), layout="constrained")
    cuts = [observed] if observed < views else []
    axes = figure.subplots(len(rows), len(cuts) + 1, squeeze=False, width_ratios=np.diff([0, *cuts, views]).tolist())
    for (title, pictures), row in zip(rows, axes, strict=True):
        for axis, part in zip(row, np.split(pictures, cuts), strict=True):
            spaced = np.pad(part, ((0, 0), (0, 0), (0, 1), (0, 0)), constant_values=1)
            axis.imshow(np.hstack(list(spaced)), interpolation="nearest")
            axis.set(xticks=[], yticks=[], frame_on=False)
        row[0].set_ylabel(title)
    titles = "Observed together" if together else "Observed, one after another", "Queried: never shown to the model"
    for axis, title in zip(axes[0], titles, strict=False):
        axis.set_title(title)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    write_atomically(path, buffer.getvalue())
