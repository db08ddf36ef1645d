"""The commands that train, score and film a model."""

import os
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import orsa_gym
from orsa_gym.adapters.by_name import SimulatorSettings, adapted
from orsa_gym.cli.output import print_figures
from orsa_gym.cli.settings import AS_FLAGS
from orsa_gym.training.settings import PretrainSettings


def pretrain(
    data: list[Path],
    /,
    *,
    out: Path,
    settings: Annotated[PretrainSettings, *AS_FLAGS],
    config: Path | None = None,
    resume: bool = False,
    trust_code: bool = False,
) -> None:
    """Fit a model to logged images and poses.

    Args:
        data: One or more dataset folders.
        out: A new folder for the model, its checkpoint and its TensorBoard curves.
        config: A TOML file with any of the settings. A flag wins over it.
        resume: Go on from the checkpoint in the folder.
        trust_code: Let a model run Python code from its own folder.
    """
    model = orsa_gym.pretrain(data, out, config=config, resume=resume, trust_code=trust_code, **vars(settings))
    if os.environ.get("RANK", "0") == "0":
        print(f"Trained {model.config.preset} for {model.made_with['spent']['steps']:,} steps. The model is in {out}")


def pretrain_any(
    *,
    out: Path,
    perception_steps: int = 26_500,
    refiner_steps: int = 16_500,
    clips: int = 4_000,
    seed: int = 0,
    device: str = "auto",
) -> None:
    """Train orsa-t-any from nothing, on random worlds and their labels. Run it again to go on.

    Args:
        out: A folder for the model, and for each stage's checkpoint and curves.
        perception_steps: Of the first stage, on 32 views each.
        refiner_steps: Of the second stage, on 288 views each.
        clips: How many clips of 20 frames the second stage learns from.
        seed: Seeds the weights and the worlds.
        device: auto, cpu, cuda or cuda:N.
    """
    from orsa_gym.workflows.pretrain_any.run import pretrain_any

    steps = {"perception_steps": perception_steps, "refiner_steps": refiner_steps}
    pretrain_any(out, **steps, clips=clips, seed=seed, device=device, progress=True)
    print(f"The model is in {out}")


def evaluate(
    model: str,
    data: Path,
    /,
    *,
    observed: int | None = None,
    queried: int | None = None,
    num_slots: int | None = None,
    sheet: Path | None = None,
    json: bool = False,
    device: str = "auto",
    trust_code: bool = False,
) -> None:
    """Score a model on observed and queried views of each scene, and draw a sheet of its work.

    Args:
        model: A shipped name or a folder.
        data: A dataset folder.
        observed: Views that the model is shown; 5 by default, or fewer where scenes are short.
        queried: Views that it must predict; likewise.
        num_slots: By default the number that the model was trained with.
        sheet: Where to write the PNG; by default runs/MODEL-on-DATA.png.
        json: Print the figures as JSON.
        device: auto, cpu, cuda or cuda:N.
        trust_code: Let the model run Python code from its own folder.
    """
    sheet = sheet or Path("runs", f"{Path(model).resolve().name}-on-{data.resolve().name}.png")
    views: dict[str, Any] = {"observed": observed, "queried": queried, "num_slots": num_slots}
    figures = asdict(orsa_gym.evaluate(model, data, **views, sheet=sheet, device=device, trust_code=trust_code))
    first = ("scenes", "skipped_scenes", "miou_query", "miou_objects_query", "mse_query")  # the hardest to come by
    print_figures({**dict.fromkeys(first), **figures, "sheet": str(sheet)}, json)


def show(
    model: str,
    env_id: str,
    /,
    *,
    simulator: Annotated[SimulatorSettings, *AS_FLAGS],
    out: Path | None = None,
    steps: int = 30,
    policy: str | None = None,
    seed: int = 0,
    varied: bool = False,
    image_key: str = "image",
    pose_key: str = "pose",
    device: str = "auto",
    trust_code: bool = False,
) -> None:
    """Film what a model sees and remembers through one episode.

    Args:
        model: A shipped name or a folder.
        env_id: A Gymnasium id, module:id for one that a module registers, a room's TOML file, or module:function for
            a dm_env task.
        out: Where to write the GIF; by default runs/MODEL-in-ENV.gif.
        steps: The episode's time limit, up to 1,000.
        policy: As in collect, but the default in a room is explore, or views for a LORM.
        seed: Seeds the scene and the policy.
        varied: As in collect; rooms only.
        image_key: The observation's key for the image.
        pose_key: The observation's key for the pose.
        device: auto, cpu, cuda or cuda:N.
        trust_code: Let the model run Python code from its own folder.
    """
    from orsa_gym.workflows.show import show

    out = out or Path("runs", f"{Path(model).resolve().name}-in-{Path(env_id.rpartition(':')[2]).name}.gif")
    keys: dict[str, Any] = {"image_key": image_key, "pose_key": pose_key, "trust_code": trust_code}
    env = adapted(env_id, simulator, steps, print) or env_id
    show(model, env, out, steps=steps, policy=policy, seed=seed, varied=varied, device=device, **keys)
    print(f"Watch it: {out}")


def walk(
    env_id: str = "OrsaRoom-Partial-v0",
    /,
    *,
    model: str | None = None,
    look: str | None = None,
    seed: int = 0,
    device: str = "auto",
    trust_code: bool = False,
) -> None:
    """Steer through a room with the arrow keys, and watch the slots. It needs a display and pygame.

    Args:
        env_id: A room's id or TOML file.
        model: A shipped name or a folder; by default orsa-t-geo-room-v1.
        look: plain or wild; by default the room's own.
        seed: Seeds the rooms.
        device: auto, cpu, cuda or cuda:N.
        trust_code: Let the model run Python code from its own folder.
    """
    from orsa_gym.workflows.walk import walk

    walk(env_id, model, look=look, seed=seed, device=device, trust_code=trust_code)


def reproduce(
    *,
    out: Path = Path("runs/reproduce"),
    size: str = "paper",
    protocols: tuple[str, ...] | None = None,
    presets: tuple[str, ...] = (),
    seeds: tuple[int, ...] | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    scenes: int | None = None,
    estimate: bool = False,
    device: str = "auto",
) -> None:
    """Run the papers' experiments, and print tables beside the published figures. Run it again to go on.

    Args:
        out: A folder for the data, the models and results.md.
        size: paper, or small for ORSA-T against ORSA at a size that learns on a CPU.
        protocols: By default all. partial and full are ORSA-T's, and lorm is LORM's; small has partial and untaught.
        presets: Models in place of each paper's own.
        seeds: One run of each model for each; by default 42 to 46, or to 44 for small.
        minutes: A time budget for each run. With no budget, the published schedules take GPU-days.
        steps: A budget of steps for each run.
        scenes: At most so many scenes in a dataset, for a trial.
        estimate: Only say how long it would take.
        device: auto, cpu or cuda.
    """
    from orsa_gym.workflows import reproduce

    study = reproduce.Study.of(size, protocols, seeds, presets=presets, minutes=minutes, steps=steps, scenes=scenes)
    if estimate:
        print(reproduce.estimate(study, device, progress=True))
    else:
        print(reproduce.reproduce(out, study, device=device, say=partial(print, file=sys.stderr)))
