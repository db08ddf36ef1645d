"""`benchmark`: run what a folder lacks of a grid, and sum up all that it holds."""

import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from orsa_gym._errors import OrsaError
from orsa_gym._files import PathLike, check_vacant, read_json, reading, write_atomically
from orsa_gym._long_jobs import claimed
from orsa_gym._progress import progress_bar
from orsa_gym._settings import checked, read_settings, resumed, with_defaults
from orsa_gym.models.devices import resolve_device
from orsa_gym.workflows.benchmark.estimates import Estimate
from orsa_gym.workflows.benchmark.executors import Ended, on_cores, through_submitit
from orsa_gym.workflows.benchmark.grid import Grid
from orsa_gym.workflows.benchmark.job import RESULT, Job, Result
from orsa_gym.workflows.benchmark.report import write_report
from orsa_gym.workflows.benchmark.settings import BenchmarkSettings

_RECORD, _RESULTS = "benchmark.json", f"*/*/seed-*/{RESULT}"
_DEFAULTS = {"seeds": 3, "steps": 1_000_000, "episodes": 500, "shifts": ()}
_KEPT = ("steps", "episodes", "look", "env_kwargs", "shifts")  # what makes the runs in one folder comparable


def benchmark(
    out: PathLike, *, config: PathLike | None = None, trust_code: bool = False, progress: bool = True, **settings: Any
) -> list[Estimate]:
    """Train and score a grid of rooms, encoders, algorithms and seeds, and write its tables and curves.

    A second call with the same folder goes on where the first stopped, and may add to the grid. The figures cover
    every run in the folder.

    Args:
        out: A new folder, or a benchmark's.
        config: A TOML file of settings, which keywords override.
        trust_code: Allow Python code from inside a model's or an agent's folder.
        progress: Show a progress bar.
        **settings: Any field of `BenchmarkSettings`, such as `rooms`, `encoders`, `seeds` or `steps`.
    """
    out = Path(out).absolute()
    stated = read_settings(BenchmarkSettings, config, {name: _as_text(value) for name, value in settings.items()})
    resolve_device("cpu" if stated.executor == "slurm" else stated.device or "auto")  # a node may have what this lacks
    with claimed(out):
        chosen = _with_record(stated, out)
        _check_comparable(grid := Grid(out, chosen, trust_code))
        jobs = grid.jobs()
        left, failures = [job for job in jobs if not job.is_done()], []
        with closing(_execute(left, chosen, out)) as ended, progress_bar("Benchmark", progress) as report:
            write_atomically(out / _RECORD, json.dumps({name: getattr(chosen, name) for name in _KEPT}).encode())
            for count, (job, failure) in enumerate(ended, 1):
                failures += [f"{job.folder.relative_to(out)}: {failure}"] if failure else []
                _report(out, jobs, chosen)
                report(count / len(left), f"{count} of {len(left)} runs, {len(failures)} failed")
            report(1, f"{len(left)} runs, {len(failures)} failed")
        rows = _report(out, jobs, chosen)
    if failures:
        raise OrsaError(f"{len(failures)} of {len(left)} runs failed, and the table in {out} lacks them. {failures[0]}")
    return rows


def _as_text(value: Any) -> Any:
    """Folders in a list may be paths."""
    return (
        [str(each) if isinstance(each, Path) else each for each in value] if isinstance(value, list | tuple) else value
    )


def _with_record(stated: BenchmarkSettings, out: Path) -> BenchmarkSettings:
    """A folder in which no run has begun is bound to nothing."""
    if not (out / _RECORD).exists():
        check_vacant(out)
    if not any(out.glob("*/*/seed-*")):
        return with_defaults(stated, _DEFAULTS)
    with reading(out / _RECORD):
        stored = checked(BenchmarkSettings, {name: read_json(out / _RECORD)[name] for name in _KEPT})
    chosen = resumed(stated, stored, out, vars(stated).keys() - _KEPT | {"shifts"})
    if ("pairs" in (chosen.shifts or ())) != (held := "pairs" in stored["shifts"]):
        raise OrsaError(
            f"The benchmark in {out} began {'with' if held else 'without'} the shift pairs, which changes the "
            "training: keep to that, or choose another folder."
        )
    return with_defaults(replace(chosen, shifts=chosen.shifts or ()), _DEFAULTS)


def _check_comparable(grid: Grid) -> None:
    """Runs may have been copied in from another folder. The table gives one budget for all, and pools the seeds."""
    first_seeds = dict[tuple[str, str], Result]()
    for path in sorted(grid.out.glob(_RESULTS)):
        result = Result.read(path)
        first = first_seeds.setdefault((result.room, result.player), result)
        budget = {name: getattr(grid.settings, name) for name in result.budget}
        for own, expected, whose in (
            (result.terms | result.budget, grid.terms | budget, "this benchmark"),
            (result.made_from, first.made_from, f"seed {first.seed}"),
        ):
            for name in own | expected:
                if own.get(name) != expected.get(name):
                    raise OrsaError(
                        f"The run in {path.parent} differs from {whose} in {name} ({own.get(name)}, not "
                        f"{expected.get(name)}): move it to another folder."
                    )


def _execute(jobs: list[Job], settings: BenchmarkSettings, out: Path) -> Ended:
    if settings.executor in (None, "cores"):
        return on_cores(jobs, settings.jobs)
    local = settings.executor == "submitit-local"
    return through_submitit(jobs, settings.jobs, out / "logs", settings.slurm or {}, local)


def _report(out: Path, jobs: list[Job], settings: BenchmarkSettings) -> list[Estimate]:
    """This call's runs come first, in its order."""
    paths = dict.fromkeys([*(job.folder / RESULT for job in jobs), *sorted(out.glob(_RESULTS))])
    results = [Result.read(path) for path in paths if path.exists()]
    return write_report(out, results, settings.steps or 0, settings.episodes or 0)
