"""`pretrain-any`: both stages, one after the other."""

import json
from pathlib import Path

from torch import nn

from orsa_gym._errors import OrsaError, check_integer
from orsa_gym._files import PathLike, check_vacant, read_json, versions, write_atomically
from orsa_gym._long_jobs import claimed
from orsa_gym._progress import progress_bar
from orsa_gym.camera import Camera
from orsa_gym.models.any import losses, track_losses
from orsa_gym.models.any.config import AnyConfig
from orsa_gym.models.any.model import AnyOrsa
from orsa_gym.models.devices import Device, has_fast_bfloat16, in_float32, resolve_device
from orsa_gym.models.interface.model import write_model
from orsa_gym.models.interface.recipe import Recipe, Schedule
from orsa_gym.models.layers import use_bfloat16
from orsa_gym.models.seeding import seeded
from orsa_gym.workflows.pretrain_any.episodes import perceive_worlds
from orsa_gym.workflows.pretrain_any.stages import Stage, run_stage
from orsa_gym.workflows.pretrain_any.views import ViewLessons
from orsa_gym.workflows.pretrain_any.walks import WalkLessons

_PERCEPTION = Schedule(4e-3, warmup_steps=100, decay_share=0.5)
_REFINER = Schedule(4e-3, warmup_steps=50, decay_share=0.6)


def perception_stage(model: AnyOrsa, steps: int, seed: int) -> Stage:
    parts = nn.ModuleDict({"perception": model.perception, "decoder": model.decoder})
    return Stage("perception", parts, _recipe(steps, _PERCEPTION), ViewLessons(model, seed), losses.WEIGHTS)


def refiner_stage(model: AnyOrsa, steps: int, clips: int, seed: int, progress: bool) -> Stage:
    with progress_bar("Perceiving clips", progress) as report:
        episodes = perceive_worlds(model, clips, seed, "train", lambda done: report(done, ""))
    lessons = WalkLessons(model, episodes, seed)
    return Stage("refiner", model.refiner, _recipe(steps, _REFINER), lessons, track_losses.WEIGHTS)


def _recipe(steps: int, schedule: Schedule) -> Recipe:
    return Recipe(steps=steps, schedule=schedule, max_gradient_norm=1.0, muon=True)


def pretrain_any(
    out: PathLike,
    *,
    perception_steps: int,
    refiner_steps: int,
    clips: int,
    seed: int = 0,
    device: Device = "auto",
    progress: bool = True,
) -> AnyOrsa:
    """Train in the folder `out`, or go on from what it holds. The model is written there last."""
    plan = {"perception_steps": perception_steps, "refiner_steps": refiner_steps, "clips": clips}
    for name, value in plan.items():
        check_integer(name, value, 1)
    check_integer("seed", seed, 0, 2**20)
    out, target = Path(out), resolve_device(device)
    with claimed(out), seeded(seed, target), in_float32(target):
        _check_plan(out, plan | {"seed": seed})
        model = AnyOrsa(AnyConfig("orsa-t-any", Camera(60))).to(target)
        model.made_with = plan | {"seed": seed, "labels": True, "versions": versions("torch")}
        use_bfloat16(model, has_fast_bfloat16(target))
        run_stage(model, perception_stage(model, perception_steps, seed), out / "perception", progress)
        use_bfloat16(model, False)
        run_stage(model, refiner_stage(model, refiner_steps, clips, seed, progress), out / "refiner", progress)
        write_model(model, out)
    model.refiner.requires_grad_(False)
    return model.eval()


def _check_plan(out: Path, plan: dict[str, int]) -> None:
    """A run may be given more steps, and nothing else may change."""
    path = out / "plan.json"
    if not path.exists():
        check_vacant(out)
    else:
        began = read_json(path)
        if plan != began | {name: max(began[name], plan[name]) for name in ("perception_steps", "refiner_steps")}:
            raise OrsaError(
                f"The run in {out} began with other settings, {began}: give the same or more steps, or another folder."
            )
        if plan["perception_steps"] > began["perception_steps"] and plan["refiner_steps"] == began["refiner_steps"]:
            raise OrsaError("Give more refiner steps as well: the refiner must learn from the new perception.")
    write_atomically(path, json.dumps(plan).encode())
