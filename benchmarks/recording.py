"""What `train --record` costs in time and memory. Each run is a fresh process. Needs Linux."""

import multiprocessing
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import tyro

import orsa_gym
from benchmarks.footprint import ENV_ID, resident_megabytes

_SECONDS_PER_SAMPLE = 0.25


def run(steps: int, record: bool, scratch: Path | None) -> tuple[float, list[float]]:
    """Seconds for the whole call, and the median megabytes in each quarter of it."""
    sizes, finished = [], threading.Event()

    def sample() -> None:
        while not finished.wait(_SECONDS_PER_SAMPLE):
            sizes.append(resident_megabytes())

    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        orsa_gym.train(ENV_ID, Path(folder, "warm-up"), steps=1, device="cpu", progress=False)
        threading.Thread(target=sample, daemon=True).start()
        data, began = Path(folder, "episodes") if record else None, time.perf_counter()
        orsa_gym.train(ENV_ID, Path(folder, "agent"), steps=steps, record=data, device="cpu", progress=False)
        seconds = time.perf_counter() - began
        finished.set()
    return seconds, [float(np.median(quarter)) for quarter in np.array_split(sizes, 4)]


def main(steps: int = 40_000, repeats: int = 3, scratch: Path | None = None) -> None:
    """Train with and without recording, side by side on a core each, so that a drift in speed falls on both alike.

    Args:
        steps: Environment steps in each run.
        repeats: Runs of each kind.
        scratch: A folder on the disk to test; by default the system's temporary one.
    """
    seconds: dict[bool, list[float]] = {False: [], True: []}
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        for _ in range(repeats):
            for record, job in [(record, fresh.submit(run, steps, record, scratch)) for record in seconds]:
                took, sizes = job.result()
                seconds[record].append(took)
                quarters = ", ".join(f"{size:.0f}" for size in sizes)
                print(f"{'Recording' if record else 'Plain':9}  {took:6.1f} s, {quarters} MB by quarter", flush=True)
    print(f"Recording takes {np.median(np.divide(seconds[True], seconds[False])):.3f} times as long.")


if __name__ == "__main__":
    tyro.cli(main)
