"""Both ends of a timed worker: a process pinned to some cores, which measures once for each line that it reads.

The peer's environment imports this too, so it needs only the standard library.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

Job = Callable[[], int]  # does some work, and says how many units it was


def serve(job: Job) -> None:
    """Answer each line with the job's units a second, over about a second."""
    for _ in sys.stdin:
        began, units = time.perf_counter(), 0
        while (seconds := time.perf_counter() - began) < 1:
            units += job()
        print("rate", units / seconds, flush=True)


def stepping(env: Any, actions: Sequence[int]) -> Job:
    """Steps of one Gymnasium env, resets included."""
    env.reset(seed=0)

    def job() -> int:
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()
        return len(actions)

    return job


class Worker:
    def __init__(self, command: Sequence[str], cores: int) -> None:
        chosen = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
        self._process: Any = subprocess.Popen(
            ["taskset", "--cpu-list", chosen, *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.measure()  # waits for the start, and warms the caches

    def measure(self) -> float:
        print(file=self._process.stdin, flush=True)
        for line in self._process.stdout:
            if line.startswith("rate "):
                return float(line.split()[1])
        raise SystemExit(f"This benchmark failed: {' '.join(self._process.args)}")

    def close(self) -> None:
        self._process.communicate()
