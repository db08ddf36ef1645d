"""The commands that train, score and film a model."""

import os
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import orsa_gym
from orsa_gym.cli.output import print_figures


def pretrain(
    data: list[Path],
    /,
    *,
    out: Path,
    preset: str | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    resume: bool = False,
    init: str | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> None:
    """Fit a model to logged images and poses.

    Args:
        data: One or more dataset folders.
        out: A new folder for the model, its checkpoint and its TensorBoard curves.
        preset: orsa-t-geo (the default), or another of docs/papers.md, such as orsa-t, mulmon or lorm-small.
        minutes: Stop after this much training time.
        steps: Stop after this many steps. With no budget, the preset's own number.
        seed: Seeds the weights and the batches; 0 by default.
        resume: Go on from the checkpoint in the folder.
        init: Start from the weights of this shipped model or folder.
        device: auto, cpu or cuda.
        precision: auto, float32, or bfloat16 for the convolutions.
    """
    model = orsa_gym.pretrain(
        data,
        out,
        preset=preset,
        minutes=minutes,
        steps=steps,
        seed=seed,
        resume=resume,
        init=init,
        device=device,
        precision=precision,
    )
    if os.environ.get("RANK", "0") == "0":
        print(f"Trained {model.config.preset} for {model.made_with['spent']['steps']:,} steps. The model is in {out}")


def evaluate(
    model: str,
    data: Path,
    /,
    *,
    num_slots: int | None = None,
    sheet: Path | None = None,
    json: bool = False,
    device: str = "auto",
) -> None:
    """Score a model on 5 observed and 5 queried views of each scene, and draw a sheet of its work.

    Args:
        model: A shipped name or a folder.
        data: A dataset folder.
        num_slots: By default the number that the model was trained with.
        sheet: Where to write the PNG; by default runs/MODEL-on-DATA.png.
        json: Print the figures as JSON.
        device: auto, cpu, cuda or cuda:N.
    """
    sheet = sheet or Path("runs", f"{Path(model).resolve().name}-on-{data.resolve().name}.png")
    figures = orsa_gym.evaluate(model, data, num_slots=num_slots, sheet=sheet, device=device)
    print_figures({**asdict(figures), "sheet": str(sheet)}, json)


def show(
    model: str,
    env_id: str,
    /,
    *,
    out: Path | None = None,
    steps: int = 30,
    policy: str | None = None,
    seed: int = 0,
    varied: bool = False,
    image_key: str = "image",
    pose_key: str = "pose",
    device: str = "auto",
) -> None:
    """Film what a model sees and remembers through one episode.

    Args:
        model: A shipped name or a folder.
        env_id: A Gymnasium id, module:id for one that a module registers, or a room's TOML file.
        out: Where to write the GIF; by default runs/MODEL-in-ENV.gif.
        steps: The episode's time limit, up to 1,000.
        policy: As in collect, but the default in a room is explore, or views for a LORM.
        seed: Seeds the scene and the policy.
        varied: As in collect; rooms only.
        image_key: The observation's key for the image.
        pose_key: The observation's key for the pose.
        device: auto, cpu, cuda or cuda:N.
    """
    from orsa_gym.workflows.show import show

    out = out or Path("runs", f"{Path(model).resolve().name}-in-{Path(env_id.rpartition(':')[2]).name}.gif")
    keys: dict[str, Any] = {"image_key": image_key, "pose_key": pose_key}
    show(model, env_id, out, steps=steps, policy=policy, seed=seed, varied=varied, device=device, **keys)
    print(f"Watch it: {out}")


def reproduce(
    *,
    out: Path = Path("runs/reproduce"),
    protocols: tuple[str, ...] = ("partial", "full", "lorm"),
    presets: tuple[str, ...] = (),
    seeds: tuple[int, ...] = (42, 43, 44, 45, 46),
    minutes: float | None = None,
    steps: int | None = None,
    scenes: int | None = None,
    estimate: bool = False,
    device: str = "auto",
) -> None:
    """Run the papers' experiments, and print tables beside the published figures. Run it again to go on.

    Args:
        out: A folder for the data, the models and results.md.
        protocols: partial and full are ORSA-T's, and lorm is LORM's.
        presets: Models in place of each paper's own.
        seeds: One run of each model for each.
        minutes: A time budget for each run. With no budget, the published schedules take GPU-days.
        steps: A budget of steps for each run.
        scenes: At most so many scenes in a dataset, for a trial.
        estimate: Only say how long it would take.
        device: auto, cpu or cuda.
    """
    from orsa_gym.workflows import reproduce

    study = reproduce.Study(protocols, presets, seeds, minutes, steps, scenes)
    if estimate:
        print(reproduce.estimate(study, device, progress=True))
    else:
        print(reproduce.reproduce(out, study, device=device, say=partial(print, file=sys.stderr)))
