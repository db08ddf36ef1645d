"""What does a trained model's transformer do? `evaluate` with one of its inputs or outputs cut at a time."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tyro
from torch import Tensor

import orsa_gym
from orsa_gym.models.geo.model import GeoOrsa
from orsa_gym.models.geo.readout import PARTS

CUTS = {
    "position": PARTS["position"],
    "shape": PARTS["shape"],
    "colour": PARTS["color"],
    "softness and objectness": slice(PARTS["softness"].start, PARTS["objectness"].stop),
    "code": slice(PARTS["code"].start, None),
    "anything": slice(None),
}


def _without(part: slice, _module: Any, _inputs: Any, change: Tensor) -> None:
    change[..., part] = 0


def _no_history(_module: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    history, filled, *rest = inputs
    return history, torch.zeros_like(filled), *rest


def main(data: Path, model: str | None = None) -> None:
    loaded: Any = orsa_gym.load_model(model)

    def report(name: str) -> None:
        f = orsa_gym.evaluate(loaded, data, progress=False)
        masks, error = f"{f.miou_observed:.3f} | {f.miou_query:.3f}", 1e4 * (f.mse_query or np.nan)
        print(f"| {name} | {masks} | {error:.1f} | {f.probe_shape or np.nan:.1%} |")

    print("| Transformer | mIoU observed | mIoU queried | MSE queried | Shape probe |\n|---|---|---|---|---|")
    report("Whole")
    with loaded.refiner.register_forward_pre_hook(_no_history):
        report("Reads no earlier slots")
    for name, part in CUTS.items() if isinstance(loaded, GeoOrsa) else ():
        with loaded.refiner.read.register_forward_hook(partial(_without, part)):
            report(f"May not change {name}")


if __name__ == "__main__":
    tyro.cli(main)
