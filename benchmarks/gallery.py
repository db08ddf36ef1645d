"""The pictures of a model's slots in other simulators. It needs the validation sets of `benchmarks.simulators`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
import tyro
from PIL import Image

import orsa_gym
from orsa_gym.data.dataset import posed_camera
from orsa_gym.metrics.objects import object_ious
from orsa_gym.workflows.storyboard import Panel, lay_out
from orsa_gym.wrappers.overlay import overlay

_TITLES = {"fetch-push": "Fetch", "memory-maze": "Memory Maze", "miniworld": "Miniworld"}
_FAILURES = 2  # of each simulator


class Shot(NamedTuple):
    ious: Any
    picture: Image.Image


def main(folder: Path, /, model: str = "orsa-t-any-v1", out: Path = Path("docs")) -> None:
    """Of each set's last frames, the best goes into simulators.png, and the worst into failures.png."""
    shown, failures = [], []
    for name, title in _TITLES.items():
        shots = [shot for shot in _last_frames(model, orsa_gym.load_dataset(folder / name)) if len(shot.ious)]
        shown.append(Panel(title, max(shots, key=lambda shot: shot.ious.sum()).picture))
        failures.append([Panel(title, shot.picture) for shot in sorted(shots, key=lambda shot: shot.ious.mean())])
    room = gym.make("OrsaRoom-Full-v0", look="wild", split="test")
    with orsa_gym.SlotObservation(room, model, masks=True) as env:
        env.reset(seed=0)
        shown.append(Panel("Our wild room", Image.fromarray(env.render())))
    Image.fromarray(lay_out([shown])).save(out / "simulators.png")
    Image.fromarray(lay_out([list(row) for row in zip(*failures, strict=False)][:_FAILURES])).save(out / "failures.png")


@torch.no_grad()
def _last_frames(name: str, dataset: Any) -> Iterator[Shot]:
    model, camera = orsa_gym.load_model(name), posed_camera(dataset)
    for episode in dataset:
        memory = None
        for frame in range(len(episode)):
            view = episode.images[frame, None], episode.poses[frame, None]
            memory = model.observe(*view, memory, camera=camera)
        assert memory is not None
        masks = model.segment(*view, memory, camera=camera)[0].cpu().numpy()
        ious = object_ious(masks.argmax(0), episode["masks"][-1], episode["robot_mask"][-1])
        yield Shot(ious, Image.fromarray(overlay(np.asarray(episode.images[-1]), masks, background=True)))


if __name__ == "__main__":
    tyro.cli(main)
