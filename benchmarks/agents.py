"""The table of agents and baselines in docs/results.md, and its learning curves.

Each finished run is a line of `record`, and is not run again. An unfinished one goes on from its checkpoint in `out`.
Scoring on MuJoCo's renderer needs OpenGL: set MUJOCO_GL=osmesa.
"""

import csv
import json
import multiprocessing
import os
import re
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any, NamedTuple

import torch
import tyro

from benchmarks.agent_plan import LEARNERS, STEPS, TUNED_ON, Record, best_rate
from benchmarks.agent_report import draw_curves, print_tables
from orsa_gym.workflows.play import play
from orsa_gym.workflows.train import train

_EPISODES, _ROWS_A_POINT = 500, 4
_TESTS: dict[str, dict[str, Any]] = {"success": {}}
_SHIPPED_TESTS: dict[str, dict[str, Any]] = _TESTS | {"mujoco": {"renderer": "mujoco"}, "six": {"objects": 6}}


class Run(NamedTuple):
    room: str
    learner: str
    seed: int
    rate: float

    @property
    def name(self) -> str:
        return "-".join(map(str, self))


def main(out: Path = Path("runs/table"), record: Path | None = None, only: str = "", at_once: int = 2) -> None:
    """Train and score what the record lacks, on one core a run, and print the tables.

    Args:
        out: Where the agents and curves.png go.
        record: By default, record.jsonl in that folder.
        only: A regular expression for the runs to make, which are named ROOM-LEARNER-SEED-RATE.
        at_once: How many run side by side.
    """
    record = record or out / "record.jsonl"
    record.parent.mkdir(parents=True, exist_ok=True)
    record.touch()
    os.environ["OMP_NUM_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = "1"
    for plan in (_tuning, _table):
        records = _read(record)
        done = {Run(*(entry[field] for field in Run._fields)) for entry in records}
        runs = [run for run in plan(records) if run not in done and re.search(only, run.name)]
        with ProcessPoolExecutor(at_once, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            for future in as_completed([pool.submit(_make, run, out / run.name) for run in runs]):
                with record.open("a") as file:
                    print(json.dumps(future.result(), separators=(",", ":")), file=file)
    print_tables(_read(record))
    draw_curves(_read(record), out / "curves.png")


def _tuning(_: list[Record]) -> list[Run]:
    return [Run(TUNED_ON, name, 0, rate) for name, learner in LEARNERS.items() for rate in learner.rates]


def _table(records: list[Record]) -> list[Run]:
    return [
        Run(room, name, seed, rate)
        for name, learner in LEARNERS.items()
        if (rate := best_rate(records, name))
        for seed in range(learner.seeds)
        for room in learner.rooms
    ]


def _make(run: Run, folder: Path) -> Record:
    learner = LEARNERS[run.learner]
    # Every room gets the pushing part, so that the table compares tasks on one network.
    extractor = (
        {} if learner.observation == "pixels" else {"pushing": True} | ({} if learner.traits else {"traits": False})
    )
    train(
        f"OrsaRoom-{run.room}-v0",
        folder,
        algorithm=learner.algorithm,
        observation=learner.observation,
        learning_rate=run.rate,
        policy_kwargs={"features_extractor_kwargs": extractor},
        steps=1 if learner.algorithm == "random" else STEPS,
        seed=run.seed,
        resume=True,
        device="cpu",
        progress=False,
    )
    rows = list(csv.DictReader((folder / "curve.csv").read_text().splitlines()))
    scored = [row for row in rows if row["success_rate"]]  # the others are from before any episode ended
    tests = _SHIPPED_TESTS if run.learner == "slots" and run.seed == 0 else _TESTS
    return {
        **run._asdict(),
        **{key: play(folder, episodes=_EPISODES, room=tests[key], progress=False).success_rate for key in tests},
        "seconds": float(rows[-1]["seconds"]),
        "processor": torch.cpu.get_capabilities()["cpu_name"],
        "curve": [(int(row["steps"]), float(row["success_rate"])) for row in scored[::-_ROWS_A_POINT][::-1]],
    }


def _read(record: Path) -> list[Record]:
    return [json.loads(line) for line in record.read_text().splitlines()]


if __name__ == "__main__":
    tyro.cli(main)
