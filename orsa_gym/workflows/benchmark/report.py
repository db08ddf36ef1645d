"""A benchmark's results as tables and learning curves."""

import csv
import io
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from orsa_gym._files import write_atomically
from orsa_gym.workflows.benchmark.estimates import ALL_ROOMS, Estimate, estimates, iqm_with_interval
from orsa_gym.workflows.benchmark.job import AS_TRAINED, Result

TABLE = "table.md"

_TITLES = {"success_rate": "Success", "mean_score": "Score"}
_POINTS, _PANELS_A_ROW, _LONGEST_LABEL = 50, 4, 28


def write_report(out: Path, results: Sequence[Result], steps: int, episodes: int) -> list[Estimate]:
    rows = estimates(results)
    _write_csv(out / "table.csv", [one.name for one in fields(Estimate)], map(astuple, rows))
    trained = any("steps" in result.budget for result in results)
    note = (
        f"Interquartile means over runs [95% bootstrap intervals] (runs). Each run is scored on {episodes:,} unseen "
        + (f"episodes, a learner's after {steps:,} steps." if trained else "episodes.")
    )
    write_atomically(out / TABLE, "\n\n".join([*_tables(rows), note + "\n"]).encode())
    if curves := _curves(results, steps):
        points = ((*key, *point) for key, curve in curves.items() for point in curve.T.round(4).tolist())
        _write_csv(out / "curves.csv", ["room", "player", "steps", "iqm", "low", "high"], points)
        _draw(out / "curves.png", curves)
    return rows


def _tables(rows: Sequence[Estimate]) -> Iterable[str]:
    plain = [row for row in rows if row.condition == AS_TRAINED]
    for measure, title in _TITLES.items():
        if cells := {(row.player, _short(row.room)): row for row in plain if row.measure == measure}:
            yield _table(title, cells)
    successes = [row for row in rows if row.measure == "success_rate" and row.room != ALL_ROOMS]
    if shifted := dict.fromkeys(row.room for row in successes if row.condition != AS_TRAINED):
        by_room = (row for room in shifted for row in successes if row.room == room)
        yield _table(
            "Success under shifts", {(f"{_short(row.room)}: {row.player}", row.condition): row for row in by_room}
        )


def _table(title: str, cells: dict[tuple[str, str], Estimate]) -> str:
    names = dict.fromkeys(name for name, _ in cells)
    columns = sorted(dict.fromkeys(column for _, column in cells), key=ALL_ROOMS.__eq__)
    lines = [[title, *columns], ["---"] * (1 + len(columns))]
    lines += [[name, *(_cell(cells.get((name, column))) for column in columns)] for name in names]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(row: Estimate | None) -> str:
    if row is None:
        return ""
    return f"{row.iqm:.3f}" + ("" if row.low is None else f" [{row.low:.3f}, {row.high:.3f}] ({row.runs})")


def _short(room: str) -> str:
    return room.removeprefix("OrsaRoom-").removesuffix("-v0") if room.startswith("OrsaRoom-") else room


def _curves(results: Sequence[Result], steps: int) -> dict[tuple[str, str], np.ndarray]:
    """For each room and learner, rows (4, points): steps, the interquartile mean and the ends of its interval."""
    runs = defaultdict(list)
    for result in results:
        if result.curve and result.player != "random":
            runs[result.room, result.player].append(np.transpose(result.curve))
    curves = {}
    for key, each in runs.items():
        first = max(run[0, 0] for run in each)
        at = np.unique(np.linspace(first, max(first, steps), _POINTS).round())
        iqm, low, high = iqm_with_interval([[np.interp(at, *run) for run in each]])
        curves[key] = np.array([at, iqm, iqm if low is None else low, iqm if high is None else high])
    return curves


def _draw(path: Path, curves: dict[tuple[str, str], np.ndarray]) -> None:
    rooms, players = (list(dict.fromkeys(names)) for names in zip(*curves, strict=True))
    columns, rows = min(len(rooms), _PANELS_A_ROW), math.ceil(len(rooms) / _PANELS_A_ROW)
    figure, lines = Figure((3 + 3 * columns, 0.6 + 2.8 * rows), dpi=100, layout="constrained"), {}
    for number, room in enumerate(rooms, 1):
        axes = figure.add_subplot(rows, columns, number, title=_short(room), ylim=(0, 1.02))
        axes.spines[["top", "right"]].set_visible(False)
        for color, player in enumerate(players):
            if (room, player) in curves:
                steps, iqm, low, high = curves[room, player]
                (lines[player],) = axes.plot(steps / 1000, iqm, f"C{color}", linewidth=1.4)
                axes.fill_between(steps / 1000, low, high, color=f"C{color}", alpha=0.2, linewidth=0)
    figure.supxlabel("Thousands of steps", fontsize="medium")
    figure.supylabel("Success in training", fontsize="medium")
    labels = [name if len(name) <= _LONGEST_LABEL else "…" + name[-_LONGEST_LABEL:] for name in lines]
    figure.legend(list(lines.values()), labels, loc="outside right upper", frameon=False)
    figure.savefig(picture := io.BytesIO(), format="png")
    write_atomically(path, picture.getvalue())


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([header, *rows])
    write_atomically(path, text.getvalue().encode())
