"""Speed against a checkout of an earlier release, whose jobs take turns with ours. Needs Linux and two cores."""

import sys
from pathlib import Path

import numpy as np
import tyro

from benchmarks.speed import hardware, spread
from benchmarks.worker import Worker

# The cores, then the job there and here. Release 0.1.0 pretrained on two cores with a helper process.
JOBS = {
    "pretraining scenes, 2 cores": (2, "pretrain orsa-t-geo float32 cpu processes", "pretrain orsa-t-geo float32"),
    "pretraining scenes, 1 core": (1, "pretrain orsa-t-geo float32", "pretrain orsa-t-geo float32"),
    "1 env": (1, "one_env", "one_env"),
    "64 envs, 2 cores": (2, "vector 64", "vector 64"),
}
for _model in ("orsa-t-geo-room-v1", "orsa-t-any-v1", "orsa-t-small-room-v1"):
    JOBS[f"1 env with slots, here of {_model}"] = (1, "one_env_with_slots", f"one_env_with_slots {_model}")
    JOBS[f"64 envs with slots, 2 cores, here of {_model}"] = (2, "vector 64 cpu", f"vector 64 cpu {_model}")


def main(checkout: Path, /, rounds: int = 7, only: tuple[str, ...] = ("",)) -> None:
    """`only` picks the jobs whose names hold one of these texts."""
    print(hardware())
    for name, (cores, *jobs) in JOBS.items():
        if not any(text in name for text in only):
            continue
        workers = [
            Worker(["env", f"--chdir={tree}", sys.executable, "-m", "benchmarks.jobs", *job.split()], cores)
            for tree, job in zip((checkout, Path(__file__).parents[1]), jobs, strict=True)
        ]
        theirs, ours = np.array([[worker.measure() for worker in workers] for _ in range(rounds)]).T
        for worker in workers:
            worker.close()
        rates = f"{np.median(ours):,.0f} a second against {np.median(theirs):,.0f}"
        print(f"{name}: {rates}, {spread(ours / theirs, '.2f')} times", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
