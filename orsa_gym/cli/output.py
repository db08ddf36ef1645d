"""Figures on standard output, for a person or for a program."""

import json
from typing import Any


def print_figures(figures: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(figures))
        return
    floors = figures.get("floors", {})
    for name, value in figures.items():
        if value is not None and name != "floors":
            beside = f"(a simple rule: {floors[name]:.4g})" if name in floors else ""
            print(f"{name:<22} {value:<8.4g} {beside}".rstrip() if isinstance(value, float) else f"{name:<22} {value}")


def print_dataset(dataset: Any) -> None:
    height, width = dataset.image_size
    sizes = f"{len(dataset):,} episode{'s' * (len(dataset) > 1)}, {sum(map(len, dataset)):,} frames of {width}x{height}"
    print(f"Wrote {sizes}, {'with' if 'poses' in dataset.names else 'without'} poses, to {dataset.folder}")
