"""The Markdown that `reproduce` writes."""

from itertools import zip_longest
from typing import Any

import numpy as np

from orsa_gym.models.presets import PRESETS
from orsa_gym.workflows.protocols import FULL_SIZE, Column, Exam, Protocol

Figures = dict[str, Any]  # an `Evaluation`, and what training spent

_UNITS = {"years": 365 * 86_400, "days": 86_400, "hours": 3_600, "minutes": 60}


def duration(seconds: float) -> str:
    name, length = next(((name, length) for name, length in _UNITS.items() if seconds >= 2 * length), ("s", 1))
    return f"{seconds / length:.0f} {name}"


def seeds_in_words(count: int) -> str:
    return f"{count} seed{'s' * (count > 1)}"


def results_table(protocol: Protocol, exam: Exam, results: dict[str, list[Figures]]) -> str:
    """Mean ± standard deviation over the seeds, with each published row under ours."""
    first, header = next(iter(results.values())), ["Model", "Steps", *(column.title for column in protocol.columns)]
    rows, cut_short = [header, len(header) * ["---"]], False
    for preset, runs in results.items():
        steps, name = np.mean([run["steps"] for run in runs]), FULL_SIZE.get(preset, preset)
        rows.append([f"`{preset}`", f"{steps:,.0f}", *(_cell(runs, column) for column in protocol.columns)])
        if name in exam.published:
            full = PRESETS[name].recipe.steps
            rows.append([f"`{name}`, published", f"{full:,}", *exam.published[name]])
            cut_short |= bool(steps < full)
    floor = {
        column.figure: first[0]["mse_mean_image"] if "mse" in column.figure else None for column in protocol.columns
    }
    rows.append(["The mean image", "", *(_cell([floor], column) for column in protocol.columns)])
    lines = [f"| {' | '.join(cell for cell, _ in zip_longest(row, header, fillvalue=''))} |" for row in rows]
    notes = [f"{first[0]['scenes']} unseen scenes, and {seeds_in_words(len(first))}. MSE is in units of 0.0001."]
    if protocol.teacher:
        notes.append(f"Our runs began with `{protocol.teacher}` as a teacher, and the paper's had none.")
    if any(FULL_SIZE.get(preset, preset) in exam.published for preset in results):
        notes.append("The published rows are on the paper's own images.")
    if cut_short:
        notes.append("**These runs are shorter than the paper's, and are no verdict on it.**")
    return "\n".join([f"## {exam.title}", "", *lines, "", " ".join(notes), ""])


def _cell(runs: list[Figures], column: Column) -> str:
    if runs[0][column.figure] is None:
        return ""
    values = column.scale * np.array([run[column.figure] for run in runs])
    spread = f" ± {values.std(ddof=1):.{column.decimals}f}" if len(runs) > 1 else ""
    return f"{values.mean():.{column.decimals}f}{spread}"
