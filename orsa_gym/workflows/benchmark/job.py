"""One player in one room: its training if it learns, its scores, and the file that keeps them."""

import csv
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from orsa_gym._errors import OrsaError
from orsa_gym._files import read_json, reading, versions, write_atomically
from orsa_gym.workflows.play import Score, play
from orsa_gym.workflows.train import train

RESULT = "result.json"
AS_TRAINED = "as trained"


@dataclass(frozen=True)
class Result:
    """What a job's `result.json` holds. `curve` has steps and the success in training, and `terms` is `Grid.terms`."""

    room: str
    player: str
    seed: int
    made_from: dict[str, Any]
    terms: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, Score] = field(default_factory=dict)
    curve: list[tuple[int, float]] = field(default_factory=list)
    seconds: float = 0.0
    versions: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Result":
        with reading(path):
            return msgspec.convert(read_json(path), cls)

    @property
    def budget(self) -> dict[str, int]:
        """The episodes of each score, and the steps of a player that was trained."""
        budget = {"episodes": self.scores[AS_TRAINED].episodes} if AS_TRAINED in self.scores else {}
        return budget | ({"steps": self.made_from["training"]["steps"]} if "training" in self.made_from else {})


@dataclass(frozen=True)
class Job:
    """It is all plain data, so that another process or machine can be given it.

    Attributes:
        folder: Its own.
        blank: Its result, with no scores yet.
        source: A room's id or file, or a stored agent.
        conditions: For each score, the room's arguments.
        training: The settings of `train`, for a player that has to be trained.
    """

    folder: Path
    blank: Result
    source: str
    conditions: dict[str, dict[str, Any]]
    episodes: int
    device: str
    trust_code: bool
    training: dict[str, Any] | None = None
    scripted: bool = False

    def result(self) -> Result:
        """What is done so far. It must come from the same room, settings and weights."""
        if not (self.folder / RESULT).exists():
            return self.blank
        result = Result.read(self.folder / RESULT)
        for name, value in self.blank.made_from.items():
            if (before := result.made_from.get(name)) != value:
                raise OrsaError(
                    f"The result in {self.folder} was made with the {name} {before}, and now that is {value}: "
                    "give the same, or delete that folder."
                )
        return result

    def is_done(self) -> bool:
        return self.conditions.keys() <= self.result().scores.keys()

    def __call__(self) -> None:
        """Go on from wherever an earlier call stopped."""
        shared: dict[str, Any] = {"device": self.device, "trust_code": self.trust_code, "progress": False}
        entries, scores = asdict(self.result()), dict[str, Any]()
        agent = self.folder / "agent" if self.training else self.source
        if self.training and not entries["scores"]:
            entries["seconds"] = train(self.source, agent, resume=True, **self.training, **shared).seconds
            entries["curve"] = _read_curve(self.folder / "agent" / "curve.csv")
        for name, room in self.conditions.items():
            if name not in entries["scores"]:
                if (key := json.dumps(room, sort_keys=True)) not in scores:
                    scores[key] = play(agent, episodes=self.episodes, scripted=self.scripted, room=room, **shared)
                entries["scores"][name] = asdict(scores[key])
                entries["versions"] = versions("torch", "stable-baselines3", "gymnasium", "mujoco")
                write_atomically(self.folder / RESULT, json.dumps(entries).encode())


def _read_curve(path: Path) -> list[tuple[int, float]]:
    """Without the rows from before any episode ended."""
    rows = csv.DictReader(path.read_text().splitlines())
    return [(int(row["steps"]), float(row["success_rate"])) for row in rows if row["success_rate"]]
