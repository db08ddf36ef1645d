"""How well `orsa-t-any` holds on to objects, what its transformer adds, and what fine-tuning gains."""

import tempfile
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tyro

import orsa_gym
from benchmarks.scenes import Setting, Watched
from orsa_gym.data.dataset import posed_camera
from orsa_gym.metrics.objects import locate, seen_objects
from orsa_gym.metrics.tracking import NEAR
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.workflows.object_scores import object_scores
from orsa_gym.world import sample_clip

MODEL = "orsa-t-any-v1"

_CLIP_FRAMES, _HIDDEN_FRAMES = 60, 20


def walk(model: str = MODEL, scenes: int = 100, steps: int = 1000, split: str = "test", seed: int = 0) -> None:
    """Explore wild Partial rooms."""
    watched = Watched(Setting(model, scenes, split, seed), look="wild")
    watched.walk(0)
    for step in range(1, steps + 1):
        watched.observe(watched.step())
        if step not in (40, 200, steps):
            continue
        tracks, located, extra = watched.tracks, [], []
        for room, slots, present, seen in zip(watched.rooms, watched.slots, watched.present, tracks.seen, strict=True):
            places, radii = room.scene.positions[:, :2], room.scene.half_sizes
            located += locate(slots[present, :2], places, radii).located[seen[: len(radii)]].tolist()
            extra.append(locate(slots[present, :2], places, radii).extra_slots)
        print(
            f"step {step}: {len(located)} objects seen, located {np.mean(located):.3f} "
            f"({np.mean(tracks.errors[tracks.seen] <= NEAR):.3f} within {NEAR} m), "
            f"kept one slot {tracks.kept.mean():.3f}, extra slots a scene {np.mean(extra):.2f}"
        )


@torch.no_grad()
def keeps(model: str = MODEL, clips: int = 300, split: str = "test", seed: int = 0) -> None:
    """In random worlds: has an object the same slot after it has moved in view, or has shown no pixel for 20 frames?

    An object's slot is the one with most of its pixels. Only objects that had one beforehand are counted.
    """
    loaded, cases = orsa_gym.load_model(model), defaultdict(list)
    for number in range(seed, seed + clips):
        clip, memory = sample_clip(number, split, _CLIP_FRAMES), None
        owners = np.full(clip.object_present.shape, -1)
        for frame, truth in enumerate(clip.masks):
            view = clip.images[frame, None], clip.poses[frame, None]
            memory = loaded.observe(*view, memory, camera=clip.camera)
            slots = loaded.segment(*view, memory, camera=clip.camera)[0].argmax(0).cpu().numpy()
            for index in np.flatnonzero(seen_objects(truth, len(clip.object_looks))).tolist():
                owners[frame, index] = np.bincount(slots[truth == index + 1]).argmax()
        for index, own in enumerate(owners.T):
            if not (frames := np.flatnonzero(own > 0)).size or not clip.object_present[:, index].all():
                continue
            shown, steps = (clip.masks == index + 1).any((1, 2)), np.diff(frames)
            for before, after in pairwise(frames):
                if np.sum(~shown[before:after]) >= _HIDDEN_FRAMES:
                    cases["hidden for 20 frames"].append(own[before] == own[after])
            moved = np.linalg.norm(np.diff(clip.object_positions[frames[[0, -1]], index], axis=0))
            if moved > clip.object_radii[0, index] and steps.max() < _HIDDEN_FRAMES:
                cases["moved by over its radius"].append(own[frames[0]] == own[frames[-1]])
    for name, kept in cases.items():
        print(f"{name}: {len(kept)} cases, same slot {np.mean(kept):.3f}")


def nearest(folder: Path, /, model: str = MODEL) -> None:
    """Score each dataset in the folder with the transformer, and with nearest-neighbour matching in its place."""
    loaded = orsa_gym.load_model(model)
    for transformer in (True, False):
        for dataset in _datasets(folder):
            name = f"{dataset.folder.name}, {'transformer' if transformer else 'nearest neighbour'}"
            _print(name, object_scores(changed(loaded, transformer=transformer), dataset, posed_camera(dataset)))


def fine_tune(train: Path, test: Path, /, model: str = MODEL, minutes: float = 5, labels: bool = False) -> None:
    """Fine-tune on each dataset in one folder, and score on the dataset of that name in another."""
    for dataset in _datasets(train):
        unseen = orsa_gym.load_dataset(test / dataset.folder.name)
        with tempfile.TemporaryDirectory() as out:
            tuned = orsa_gym.pretrain(dataset, out, init=model, minutes=minutes, labels=labels, progress=False)
        for name, each in (("before", orsa_gym.load_model(model)), ("after", tuned)):
            _print(f"{dataset.folder.name}, {name}", object_scores(each, unseen, posed_camera(unseen)))
        print(f"{tuned.made_with['spent']['steps']} steps")


def changed(model: SlotModel, **settings: Any) -> SlotModel:
    other = type(model)(replace(model.config, **settings))
    other.load_state_dict(model.state_dict())
    return other.to(model.device).eval()


def _datasets(folder: Path) -> list[Any]:
    return [orsa_gym.load_dataset(manifest.parent) for manifest in sorted(folder.glob("*/manifest.json"))]


def _print(name: str, scores: dict[str, float]) -> None:
    print(f"{name}: " + ", ".join(f"{key} {value:.3f}" for key, value in scores.items()), flush=True)


if __name__ == "__main__":
    jobs = {job.__name__.replace("_", "-"): job for job in (walk, keeps, nearest, fine_tune)}
    tyro.extras.subcommand_cli_from_dict(jobs)
