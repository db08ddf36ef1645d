"""Does pretraining depend on its seed, and on the transformer?

Runs go side by side, on one core each. They are kept in `out`, and go on from there if the command is given again.
"""

import multiprocessing
import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tyro

import orsa_gym

Figures = dict[str, float]

_PRESETS = ("orsa-t-geo", "orsa-geo")


@dataclass(frozen=True)
class Setup:
    data: tuple[Path, ...]  # to train on
    partial: Path  # unseen scenes of each room
    full: Path
    out: Path
    at_once: int = 2


def seeds(setup: Setup, minutes: float = 15, numbers: tuple[int, ...] = (42, 43, 44, 45, 46)) -> None:
    runs = _run_all(setup, {f"seed-{seed}": {"seed": seed, "minutes": minutes} for seed in numbers})
    _print("Mean ± standard deviation", runs)


def transformer(setup: Setup, steps: int = 600, numbers: tuple[int, ...] = (0, 1, 2)) -> None:
    """For equal time, `orsa-geo` gets the seconds that `orsa-t-geo` took with the same seed."""
    plans = {f"{p}-{seed}": {"preset": p, "seed": seed, "steps": steps} for seed in numbers for p in _PRESETS}
    runs = _run_all(setup, plans)
    plans = {
        f"orsa-geo-timed-{seed}": {"preset": "orsa-geo", "seed": seed, "minutes": run["seconds"] / 60}
        for seed, run in zip(numbers, runs[::2], strict=True)
    }
    timed = _run_all(setup, plans)
    for name, some in (
        ("orsa-t-geo", runs[::2]),
        ("orsa-geo, equal steps", runs[1::2]),
        ("orsa-geo, equal time", timed),
    ):
        _print(name, some)


def _run_all(setup: Setup, plans: dict[str, dict[str, Any]]) -> list[Figures]:
    os.environ["OMP_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(setup.at_once, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        return list(pool.map(_run, len(plans) * [setup], plans, plans.values()))


def _run(setup: Setup, name: str, plan: dict[str, Any]) -> Figures:
    orsa_gym.pretrain(setup.data, setup.out / name, resume=True, progress=False, **plan)
    model = orsa_gym.load_model(setup.out / name)
    figures = {key: model.made_with["spent"][key] for key in ("steps", "seconds")}
    for room, folder in (("Partial", setup.partial), ("Full", setup.full)):
        scores = orsa_gym.evaluate(model, folder, progress=False)
        for key in ("miou_observed", "miou_query", "mse_query", "probe_shape"):
            figures[f"{room} {key}"] = getattr(scores, key)
    _print(name, [figures])
    return figures


def _print(name: str, runs: Sequence[Figures]) -> None:
    columns = {key: [run[key] for run in runs] for key in runs[0]}
    cells = (
        f"{key} {np.mean(values):.4g}" + (f" ± {np.std(values, ddof=1):.2g}" if len(runs) > 1 else "")
        for key, values in columns.items()
    )
    print(f"{name}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (seeds, transformer)}
    tyro.extras.subcommand_cli_from_dict(jobs, config=(tyro.conf.OmitArgPrefixes,))
