"""Do time a frame and memory stay level on ten times the data? Each job has a fresh process. Needs Linux."""

import json
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from PIL import Image
from scipy.spatial.transform import Rotation

import orsa_gym
from benchmarks.footprint import ENV_ID, resident_megabytes

_STEPS = 100


def main(scenes: int = 1000) -> None:
    """Scenes have 10 views. It needs about 3 MB of temporary disk for each."""
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with fresh, tempfile.TemporaryDirectory() as scratch:
        for job in ("collect", "import", "pretrain"):
            usual, large = (fresh.submit(_measure, job, Path(scratch), n).result() for n in (scenes, 10 * scenes))
            print(f"{job}: {usual[0]:.3g} and {large[0]:.3g} ms a frame or step, {usual[1]:.0f} and {large[1]:.0f} MB")


def _measure(job: str, scratch: Path, scenes: int) -> tuple[float, float]:
    """Milliseconds, and the most memory apart from mapped files."""
    data, source, out = scratch / f"collect{scenes}", scratch / f"nerf{scenes}", scratch / f"{job}{scenes}"
    if job == "import":
        _write_as_nerf(data, source)
    function: Any
    function, arguments, options = {
        "collect": (orsa_gym.collect, (ENV_ID, out), {"episodes": scenes}),
        "import": (orsa_gym.import_dataset, (source, out), {}),
    }.get(job) or (orsa_gym.pretrain, (data, out), {"steps": _STEPS})
    began, most = time.perf_counter(), 0.0
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(function, *arguments, **options, progress=False)
        while wait([running], 0.05).not_done:
            most = max(most, resident_megabytes())
    running.result()
    return 1000 * (time.perf_counter() - began) / (_STEPS if job == "pretrain" else 10 * scenes), most


def _write_as_nerf(data: Path, source: Path) -> None:
    for number, episode in enumerate(orsa_gym.load_dataset(data)):
        (folder := source / str(number)).mkdir(parents=True)
        rotations, frames = Rotation.from_quat(episode.poses[:, 3:], scalar_first=True).as_matrix(), []
        for view, matrix in enumerate(np.dstack([rotations, episode.poses[:, :3]])):
            Image.fromarray(episode.take("images", [view])[0]).save(folder / f"{view}.png", compress_level=1)
            frames.append({"file_path": str(view), "transform_matrix": matrix.tolist()})
        (folder / "transforms.json").write_text(json.dumps({"camera_angle_x": np.pi / 3, "frames": frames}))


if __name__ == "__main__":
    tyro.cli(main)
