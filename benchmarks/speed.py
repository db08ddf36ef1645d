"""Steps a second, each beside its peer or baseline. Needs Linux, two cores and Xvfb.

The jobs take turns, round after round, so that a machine whose speed drifts treats them all alike.
"""

import os
import platform
import re
import sys
from pathlib import Path

import numpy as np
import torch
import tyro
from matplotlib.figure import Figure
from numpy.typing import NDArray

from benchmarks.worker import Worker
from orsa_gym.models.devices import has_fast_bfloat16

PEER = "Miniworld, 1 core"
# Each job's cores, then its name and arguments in benchmarks.jobs.
JOBS = {
    "1 env, 1 core": (1, "one_env"),
    "64 envs, 1 core": (1, "vector 64"),
    "64 envs, 2 cores": (2, "vector 64"),
    "640 envs, 2 cores": (2, "vector 640"),
    "1 env with slots, 1 core": (1, "one_env_with_slots"),
    "observe alone, 1 frame, 1 core": (1, "observe 1"),
    "observe alone, 64 frames, 1 core": (1, "observe 64"),
    "64 envs with slots, 2 cores": (2, "vector 64 cpu"),
    "640 envs with slots, 2 cores": (2, "vector 640 cpu"),
    "physics alone, 1 core": (1, "stage physics"),
    "drawing alone, 1 core": (1, "stage draw"),
    "resets alone, 1 core": (1, "stage reset"),
    "pretraining scenes, 1 core": (1, "pretrain orsa-t-geo float32"),
    "pretraining scenes, 1 core, bfloat16": (1, "pretrain orsa-t-geo bfloat16"),
    "pretraining scenes, 2 threads": (2, "pretrain orsa-t-geo float32"),
    "orsa-t scenes, 2 threads": (2, "pretrain orsa-t float32"),
    "orsa-t scenes, 2 threads, bfloat16": (2, "pretrain orsa-t bfloat16"),
    "float32 operations, 1 core": (1, "arithmetic"),
    "float32 operations, 2 cores": (2, "arithmetic"),
    "bytes copied, 1 core": (1, "bandwidth"),
}
CUDA_JOBS = {f"{count} envs with slots, 2 cores and CUDA": (2, f"vector {count} cuda") for count in (64, 640)} | {
    f"{preset} scenes, CUDA, {precision}": (2, f"pretrain {preset} {precision} cuda")
    for preset in ("orsa-t-geo", "orsa-t")
    for precision in ("float32", "bfloat16")
}

Rates = dict[str, NDArray[np.float64]]


def hardware() -> str:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    return (
        f"{', '.join(set(processor))} ({torch.backends.cpu.get_cpu_capability()}), {os.cpu_count()} cores, "
        f"{gpu}, Python {platform.python_version()}, torch {torch.__version__}"
    )


def spread(values: NDArray[np.float64] | list[float], style: str) -> str:
    """The median, then the quartiles."""
    low, median, high = np.percentile(values, [25, 50, 75])
    return f"{median:{style}} ({low:{style}} to {high:{style}})"


def ratios(rates: Rates) -> Rates:
    """Each is taken within a round."""
    return {
        "1 env against Miniworld": rates["1 env, 1 core"] / rates[PEER],
        "64 envs on 2 cores against Miniworld": rates["64 envs, 2 cores"] / rates[PEER],
        "64 envs, 2 cores against 1": rates["64 envs, 2 cores"] / rates["64 envs, 1 core"],
        "arithmetic, 2 cores against 1": rates["float32 operations, 2 cores"] / rates["float32 operations, 1 core"],
        "1 env with slots against observe alone": (
            rates["1 env with slots, 1 core"] / rates["observe alone, 1 frame, 1 core"]
        ),
        "time a step, 640 envs against 64": rates["64 envs, 2 cores"] / rates["640 envs, 2 cores"],
        "the same with slots": rates["64 envs with slots, 2 cores"] / rates["640 envs with slots, 2 cores"],
    }


def draw_plot(rates: Rates, path: Path) -> None:
    names = [name for name in rates if name == PEER or name[0].isdigit()]
    low, median, high = np.percentile([rates[name] for name in names], [25, 50, 75], axis=1)
    figure = Figure((7, 3.4), dpi=110, layout="constrained")
    axes = figure.subplots()
    colors = ["0.6" if name == PEER else "C1" if "slots" in name else "C0" for name in names]
    bars = axes.barh(names, median, xerr=[median - low, high - median], color=colors)
    axes.bar_label(bars, [f"{value:,.0f}" for value in median], padding=4)
    axes.set(xlabel="Steps a second at 64 by 64 pixels: median and quartiles", xlim=(0, 1.15 * high.max()))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def main(rounds: int = 7, plot: Path = Path("runs/performance.png")) -> None:
    screen = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1024x768x24"]
    workers = {PEER: Worker([*screen, sys.executable, "-m", "benchmarks.peer"], 1)}
    for name, (cores, job) in (JOBS | CUDA_JOBS if torch.cuda.is_available() else JOBS).items():
        if "bfloat16" not in job or "cuda" in job or has_fast_bfloat16(torch.device("cpu")):
            workers[name] = Worker([sys.executable, "-m", "benchmarks.jobs", *job.split()], cores)
    table = np.array([[worker.measure() for worker in workers.values()] for _ in range(rounds)])
    for worker in workers.values():
        worker.close()

    rates = dict(zip(workers, table.T, strict=True))
    print(hardware())
    for name, values in rates.items():
        print(f"{name}: {spread(values, ',.0f' if values.min() > 10 else '.2f')} a second")
    for name, values in ratios(rates).items():
        print(f"{name}: {spread(values, '.2f')}")
    draw_plot(rates, plot)


if __name__ == "__main__":
    tyro.cli(main)
