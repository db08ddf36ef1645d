"""PPO on slots against PPO on pixels in two of Miniworld's tasks, each with `train`'s defaults and the same steps."""

import json
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from matplotlib.figure import Figure
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import orsa_gym

TASKS, OBSERVATIONS = ("PickupObjects", "FourRooms"), ("slots", "pixels")
SEEDS, STEPS = (0, 1, 2), 100_000
CURVES = Path(__file__).with_suffix(".jsonl")

_WINDOW = 32  # episodes. A run has only a few hundred, so `curve.csv`'s window would hold them all.
_MARKS = np.linspace(0, STEPS, 26)[1:]


def train(
    out: Path,
    /,
    tasks: tuple[str, ...] = TASKS,
    observations: tuple[str, ...] = OBSERVATIONS,
    seeds: tuple[int, ...] = SEEDS,
    curves: Path = CURVES,
) -> None:
    """Make the runs that the file of curves lacks, each on one core, and add them to it."""
    for seed, task, observation in product(seeds, tasks, observations):
        if (task, observation, seed) in _read(curves):
            continue
        run = out / task / observation / f"seed-{seed}"
        settings: dict[str, Any] = {
            "observation": observation,
            "seed": seed,
            "workers": False,
            "threads": 1,
            "algorithm_kwargs": {"stats_window_size": _WINDOW},
        }
        orsa_gym.train(f"miniworld:MiniWorld-{task}-v0", run, steps=STEPS, resume=True, **settings)
        points = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("rollout/ep_rew_mean")
        returns = np.interp(_MARKS, [point.step for point in points], [point.value for point in points])
        with curves.open("a") as file:
            print(json.dumps({"run": [task, observation, seed], "returns": returns.round(3).tolist()}), file=file)


def report(curves: Path = CURVES, picture: Path = Path("docs/miniworld.png")) -> None:
    """Print the final returns, and when each mean curve first reaches that of the pixels."""
    figure, known = Figure((9, 3.2), layout="constrained"), _read(curves)
    for task, axes in zip(TASKS, figure.subplots(1, len(TASKS)), strict=True):
        returns = {name: np.array([known[task, name, seed] for seed in SEEDS]) for name in OBSERVATIONS}
        for name, runs in returns.items():
            reached = _MARKS[runs.mean(0) >= returns["pixels"].mean(0)[-1]]
            when = f"after {reached[0]:,.0f} steps" if reached.size else "never"
            print(f"{task}, {name}: {runs[:, -1].mean():.2f} {runs[:, -1].round(2)}; the pixels' final return {when}")
            axes.plot(_MARKS, runs.mean(0), label=name)
            axes.fill_between(_MARKS, runs.min(0), runs.max(0), alpha=0.2)
        axes.set(title=task, xlabel="Steps", ylabel=f"Return of the last {_WINDOW} episodes")
    axes.legend()
    figure.savefig(picture, dpi=100)


def _read(curves: Path) -> dict[tuple[str, str, int], list[float]]:
    rows = map(json.loads, curves.read_text().splitlines() if curves.exists() else ())
    return {tuple(row["run"]): row["returns"] for row in rows}


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({"train": train, "report": report})
