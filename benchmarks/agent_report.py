"""The agents' finished runs as Markdown tables and a picture of learning curves."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.agent_plan import LEARNERS, ROOMS, STEPS, TUNED_ON, Record, best_rate, trials

_GOOD = 0.9
_TOO_EARLY = 10_000  # steps, before which few episodes have ended, and those the easiest


def print_tables(records: list[Record]) -> None:
    def row(title: str, learner: str, cell: Callable[[list[Record]], str]) -> list[str]:
        return [title, *(cell(runs) if (runs := _runs(records, learner, room)) else "" for room in ROOMS)]

    def success(runs: list[Record]) -> str:
        scores = [run["success"] for run in runs]
        return f"{np.mean(scores):.3f}" + (f" ± {np.std(scores, ddof=1):.3f}" if len(runs) > 1 else "")

    def cost(runs: list[Record]) -> str:
        reached = np.mean([_steps_to_good(run) for run in runs])
        minutes = np.mean([run["seconds"] for run in runs]) / 60
        return f"{f'{reached / 1000:.0f}k' if np.isfinite(reached) else 'never'}, {minutes:.0f} min"

    _print_table(["Success", *ROOMS], (row(each.title, name, success) for name, each in LEARNERS.items()))
    learning = {name: each for name, each in LEARNERS.items() if each.algorithm != "random"}
    _print_table([f"Steps to {_GOOD}, time", *ROOMS], (row(each.title, name, cost) for name, each in learning.items()))
    _print_table(
        ["Slots, seed 0", *ROOMS],
        (
            row(title, "slots", lambda runs, key=key: f"{runs[0][key]:.3f}")  # type: ignore[misc]
            for key, title in {"success": "As trained", "mujoco": "MuJoCo's renderer", "six": "6 objects"}.items()
        ),
    )
    _print_table(
        ["Learner", f"Learning rate: success in training on {TUNED_ON}"],
        (
            [each.title, "; ".join(f"{rate:g}: {share:.3f}" for rate, share in sorted(trials(records, name).items()))]
            for name, each in learning.items()
        ),
    )
    print("Processors:", ", ".join(sorted({run["processor"] for run in records})))


def draw_curves(records: list[Record], path: Path) -> None:
    figure = Figure((10, 5.6), dpi=100, layout="constrained")
    lines = {}
    for room, axes in zip(ROOMS, figure.subplots(2, 3, sharex=True, sharey=True).flat, strict=True):
        for color, (name, learner) in enumerate(LEARNERS.items()):
            for run in _runs(records, name, room):
                if learner.algorithm == "random":
                    lines[learner.title] = axes.axhline(run["success"], color="0.5", linestyle=":")
                else:
                    steps, shares = np.transpose(_curve(run))
                    (lines[learner.title],) = axes.plot(steps / 1000, shares, f"C{color}", linewidth=1.2)
        axes.set(title=room, xlim=(0, STEPS / 1000), ylim=(0, 1.02))
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Thousands of steps")
    figure.supylabel("Success in the last 500 training episodes")
    figure.legend(list(lines.values()), list(lines), loc="outside upper center", ncols=4, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def _steps_to_good(run: Record) -> float:
    return next((steps for steps, share in _curve(run) if share >= _GOOD), np.inf)


def _curve(run: Record) -> list[tuple[int, float]]:
    return [(steps, share) for steps, share in run["curve"] if steps > _TOO_EARLY]


def _runs(records: list[Record], learner: str, room: str) -> list[Record]:
    """Those at the tuned rate, by seed."""
    wanted = learner, room, best_rate(records, learner)
    runs = (run for run in records if (run["learner"], run["room"], run["rate"]) == wanted)
    return sorted(runs, key=lambda run: run["seed"])


def _print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    print(lines[0], "|---" * len(header) + "|", *lines[1:], sep="\n", end="\n\n")
