"""The CUDA jobs of `benchmarks.speed` alone, one after another, as a table for docs/performance.md."""

import sys

import torch
import tyro

from benchmarks.speed import CUDA_JOBS, JOBS, hardware, spread
from benchmarks.worker import Worker

BASELINES = ("64 envs with slots, 2 cores", "640 envs with slots, 2 cores")


def main(rounds: int = 5) -> None:
    if not torch.cuda.is_available():
        raise SystemExit("There is no GPU to measure: this needs an NVIDIA GPU, its driver, and a CUDA build of torch.")
    print(f"{hardware()}\n\n| Job | A second: median (quartiles) |\n|---|---|")
    for name, (cores, job) in ({name: JOBS[name] for name in BASELINES} | CUDA_JOBS).items():
        worker = Worker([sys.executable, "-m", "benchmarks.jobs", *job.split()], cores)
        rates = [worker.measure() for _ in range(rounds)]
        worker.close()
        print(f"| {name} | {spread(rates, ',.0f' if min(rates) > 10 else '.2f')} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
