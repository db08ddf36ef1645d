"""`demo`: train an agent from nothing on a model's slots, then score and film it."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path

from orsa_gym._files import PathLike, is_vacant
from orsa_gym.models.devices import Device
from orsa_gym.workflows.play import Score, play
from orsa_gym.workflows.train import Training, train

DEMO_ENV = "OrsaRoom-Partial-v0"

_EPISODES = 200


@dataclass(frozen=True)
class Demo:
    folder: Path
    video: Path
    training: Training
    score: Score


def demo(
    out: PathLike | None = None, *, steps: int, model: str | None = None, seed: int = 0, device: Device = "auto"
) -> Demo:
    """With no `out`, each run takes the first free folder of runs/demo-1, runs/demo-2 and so on."""
    folder = next(filter(is_vacant, (Path("runs", f"demo-{n}") for n in count(1)))) if out is None else Path(out)
    training = train(DEMO_ENV, folder, steps=steps, model=model, seed=seed, device=device)
    video = folder / "demo.gif"
    return Demo(folder, video, training, play(folder, episodes=_EPISODES, video=video, seed=seed, device=device))
