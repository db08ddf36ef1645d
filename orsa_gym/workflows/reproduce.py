"""`reproduce`: from the papers' protocols to tables beside the published figures."""

import json
import math
import shutil
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium as gym

from orsa_gym._errors import OrsaError, check_choice, check_integer
from orsa_gym._files import PathLike, check_vacant, read_json, reading, write_atomically
from orsa_gym._long_jobs import claimed
from orsa_gym._progress import progress_bar
from orsa_gym.models.devices import Device, resolve_device
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.loading import model_hash
from orsa_gym.models.presets import find_preset
from orsa_gym.room.settings import RoomSettings
from orsa_gym.training.estimate import seconds_a_step
from orsa_gym.training.loop import pretrain
from orsa_gym.training.settings import PretrainSettings
from orsa_gym.workflows.collect import collect
from orsa_gym.workflows.evaluate import evaluate
from orsa_gym.workflows.protocols import SIZES, Exam, Protocol
from orsa_gym.workflows.tables import Figures, duration, results_table, seeds_in_words

_RESULTS, _MARK = "results.md", "reproduce.json"


@dataclass(frozen=True)
class Study:
    """What to run. `presets` replace each protocol's own, `minutes` and `steps` bound a run, and `scenes` a dataset."""

    protocols: Sequence[str]
    presets: Sequence[str]
    seeds: Sequence[int]
    minutes: float | None = None
    steps: int | None = None
    scenes: int | None = None
    size: str = "paper"

    @classmethod
    def of(cls, size: str, protocols: Sequence[str] | None, seeds: Sequence[int] | None, **others: Any) -> "Study":
        """With all of that size's protocols and seeds, unless some are named."""
        check_choice("size", size, SIZES)
        protocols = tuple(SIZES[size].protocols) if protocols is None else protocols
        return cls(protocols, seeds=SIZES[size].seeds if seeds is None else seeds, size=size, **others)

    def __post_init__(self) -> None:
        for name in ("protocols", "presets", "seeds"):
            if len(set(given := getattr(self, name))) < len(given) or not (given or name == "presets"):
                raise OrsaError(f"{name} must list one or more, each once: got {list(given)}.")
        for protocol in self.protocols:
            check_choice("protocol", protocol, SIZES[self.size].protocols)
        for preset in self.presets:
            if find_preset(preset).network.starts_are_learned and "lorm" in self.protocols:
                raise OrsaError(f"{preset} cannot take the 11 slots of the protocol lorm: choose other protocols.")
        for seed in self.seeds:
            PretrainSettings(seed=seed, **self.budget)
        check_integer("scenes", 1 if self.scenes is None else self.scenes, 1)

    @property
    def budget(self) -> dict[str, Any]:
        return {name: value for name in ("minutes", "steps") if (value := getattr(self, name)) is not None}

    def protocol(self, name: str) -> Protocol:
        protocol = SIZES[self.size].protocols[name]
        return replace(protocol, presets=tuple(self.presets) or protocol.presets)

    def seeds_of(self, name: str) -> Sequence[int]:
        return self.seeds[: self.protocol(name).most_seeds]


def estimate(study: Study, device: Device = "auto", progress: bool = False) -> str:
    """Lines that say how long the training will take on this machine, at the published schedules and as budgeted."""
    target, lines, totals, timed = resolve_device(device), [], [0.0, 0.0], {}
    runs = [(name, preset) for name in study.protocols for preset in study.protocol(name).presets]
    with progress_bar("Timing", progress) as report:
        for done, (name, preset) in enumerate(runs):
            report(done / len(runs), preset)
            protocol = study.protocol(name)
            side = protocol.room.get("image_size", RoomSettings.image_size)
            if (preset, side) not in timed:
                timed[preset, side] = seconds_a_step(preset, side, target)
            step, seeds = timed[preset, side], len(study.seeds_of(name))
            steps = int(60 * protocol.minutes / step) if protocol.minutes else _usual_steps(protocol, preset)
            budgeted = min(60 * (study.minutes or math.inf), step * (study.steps or math.inf))
            totals = [totals[0] + seeds * step * steps, totals[1] + seeds * budgeted]
            lines.append(f"{name}, {preset}: {step:.2f} s a step, {duration(step * steps)} for {steps:,} steps")
        report(1, "")
    whole, as_budgeted = (duration(total) if total < math.inf else "" for total in totals)
    most_seeds = max(len(study.seeds_of(name)) for name in study.protocols)
    lines.append(f"On {target}, the full schedules would take about {whole} for {seeds_in_words(most_seeds)}.")
    return "\n".join([*lines, f"Your budget takes about {as_budgeted}."] if study.budget else lines)


def reproduce(out: PathLike, study: Study, *, device: Device = "auto", say: Callable[[str], None] | None = None) -> str:
    """Give the tables as Markdown, also kept in `out`. What is finished there is kept, and the rest goes on."""
    with claimed(Path(out)):
        return _reproduce(Path(out), study, device, say or (lambda _: None), say is not None)


def _reproduce(out: Path, study: Study, device: Device, say: Callable[[str], None], progress: bool) -> str:
    tables = []
    if not (out / _MARK).exists():
        check_vacant(out)
    if progress:
        say(estimate(study, device, progress=True))
    write_atomically(out / _MARK, json.dumps(asdict(study)).encode())
    for name in study.protocols:
        protocol, folder = study.protocol(name), out / (name if study.size == "paper" else f"{name}-{study.size}")
        data = _dataset(folder / "train", protocol, None, study.scenes, progress)
        tests = [
            _dataset(folder / f"test{n}", protocol, exam, study.scenes, progress)
            for n, exam in enumerate(protocol.exams)
        ]
        results: list[dict[str, list[Figures]]] = [{preset: [] for preset in protocol.presets} for _ in tests]
        teaching = {"teacher": protocol.teacher, "teacher_cache": protocol.teacher and folder / "teacher"}
        for seed in study.seeds_of(name):
            for preset in protocol.presets:
                say(f"{name}, {preset}, seed {seed}")
                usual = {"minutes": protocol.minutes} if protocol.minutes else {"steps": _usual_steps(protocol, preset)}
                run, settings = folder / f"{preset}-{seed}", (study.budget or usual) | teaching
                model = pretrain(
                    data, run, preset=preset, seed=seed, resume=True, device=device, progress=progress, **settings
                )
                for exam, test, result in zip(protocol.exams, tests, results, strict=True):
                    result[preset].append(_figures(model, run, test, exam, progress))
        tables += [results_table(protocol, exam, result) for exam, result in zip(protocol.exams, results, strict=True)]
        write_atomically(out / _RESULTS, "\n".join(tables).encode())
    return "\n".join(tables)


def _usual_steps(protocol: Protocol, preset: str) -> int:
    return protocol.steps or find_preset(preset).recipe.steps


def _dataset(stem: Path, protocol: Protocol, exam: Exam | None, most: int | None, progress: bool) -> Path:
    """A dataset has its name only once it is whole."""
    scenes = min((exam or protocol).scenes, most or math.inf)
    folder, draft = stem.with_name(f"{stem.name}-{scenes}"), stem.with_name(f".{stem.name}")
    if not folder.exists():
        shutil.rmtree(draft, ignore_errors=True)
        arguments: dict[str, Any] = protocol.room | ({"split": "test", **exam.room} if exam else {})
        with gym.make(protocol.env_id, ground_truth=True, **arguments) as env:
            collect(env, draft, episodes=int(scenes), progress=progress)
        draft.rename(folder)
    return folder


def _figures(model: SlotModel, run: Path, test: Path, exam: Exam, progress: bool) -> Figures:
    """Kept beside the model, for as long as its weights stay the same."""
    path, weights = run / f"{test.name}.json", model_hash(model)
    if path.exists():
        with reading(path):
            if (kept := read_json(path))["weights"] == weights:
                return dict(kept)
    scores = evaluate(model, test, num_slots=exam.num_slots, sheet=path.with_suffix(".png"), progress=progress)
    figures = asdict(scores) | model.made_with["spent"] | {"weights": weights}
    write_atomically(path, json.dumps(figures, indent=1).encode())
    return figures
