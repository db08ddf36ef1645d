"""From the settings that a user states to all those of a run, new or resumed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gymnasium.envs.registration import EnvSpec

from orsa_gym._envs import check_same_env, env_fingerprint, is_room
from orsa_gym._errors import OrsaError, check_choice
from orsa_gym._files import index_path, read_index, reading
from orsa_gym._settings import checked, resumed, stated, with_defaults
from orsa_gym.adapters.by_name import always_adapted
from orsa_gym.camera import as_camera, camera_entries
from orsa_gym.room.settings import RoomSettings
from orsa_gym.room.tasks import Task
from orsa_gym.sb3.recipes import RECIPES, SIMULATOR_RECIPES
from orsa_gym.sb3.stored_env import NOT_STORED
from orsa_gym.sb3.values import from_json, to_json
from orsa_gym.training.checkpoint import CHECKPOINT
from orsa_gym.workflows.train_settings import TrainSettings

_TABLES = ("algorithm_kwargs", "policy_kwargs", "env_kwargs", "camera", "simulator")
# The model is compared by its weights, so that its folder may move.
_CHANGEABLE = ("steps", "model", "record", "reload_model", "workers", "save_seconds", "device", "threads")
_DEFAULTS = {"algorithm": "ppo", "steps": 200_000, "seed": 0, "image_key": "image", "pose_key": "pose"}
_SIMULATOR_ENVS = 8


@dataclass(frozen=True)
class Run:
    """`TrainSettings`, with the defaults filled in and checked against each other."""

    algorithm: str
    observation: str
    continuous: bool
    steps: int
    n_envs: int
    learning_rate: float
    seed: int
    model: str | None
    num_slots: int | None
    image_key: str
    pose_key: str
    depth_key: str | None
    camera: dict[str, Any] | None
    record: str | None
    reload_model: bool
    algorithm_kwargs: dict[str, Any]
    policy_kwargs: dict[str, Any]
    env_kwargs: dict[str, Any]
    simulator: dict[str, Any] | None
    workers: bool
    save_seconds: float | None
    device: str | None
    threads: int | None

    @property
    def encoded(self) -> bool:
        return self.observation.startswith("slots")

    def entries(self) -> dict[str, Any]:
        return {name: to_json(value, name) for name, value in stated(self).items()}


def new_run(spec: EnvSpec, settings: TrainSettings) -> Run:
    run = _completed(spec, settings)
    if run.policy_kwargs["features_extractor_class"] != "SlotExtractor":
        return run
    own = run.policy_kwargs.get("features_extractor_kwargs", {})
    task = room_task(spec, run)
    asked = (
        {"pushing": True, "destination": task.destination}
        if task and task.movable and task.destination is not None
        else {}
    )
    asked |= {"relations": True} if task and (task.most_walls or not task.has_goal) else {}
    asked |= {"traits": False} if run.simulator is not None else {}  # the lookup by hue is for the rooms' goals
    extractor = {"pushing": "destination" in own} | asked | own
    return _completed(spec, with_defaults(settings, {"policy_kwargs": {"features_extractor_kwargs": extractor}}))


def resumed_run(spec: EnvSpec, settings: TrainSettings, notes: Mapping[str, Any], out: Path) -> Run:
    """`notes` are the checkpoint's."""
    with reading(out / CHECKPOINT):
        stored = from_json(dict(notes["run"]))
        env_id, fingerprint = stored.pop("env_id"), stored.pop("env", None)
        del stored["encoder"]
        stored = checked(TrainSettings, stored | {"device": None})  # this may be another machine
    if env_id != spec.id:
        raise OrsaError(f"The run in {out} began with the env_id {env_id}: give the same, or choose another folder.")
    if fingerprint is not None:
        check_same_env(fingerprint, env_fingerprint(spec), out)
    elif is_room(spec) and index_path(out, "agent").exists():
        _check_same_room(spec, out)
    before = stated(_completed(spec, TrainSettings(**stored)))
    resumed(replace(settings, **dict.fromkeys(_TABLES)), before, out, _CHANGEABLE)
    run = _completed(spec, with_defaults(settings, before))
    old, new = (dict(_leaves({name: each.get(name) or {} for name in _TABLES})) for each in (before, vars(run)))
    for name, value in new.items():
        if name not in old or to_json(old[name], name) != to_json(value, name):
            began = f"with {name} = {old[name]!r}" if name in old else f"without {name}"
            raise OrsaError(
                f"The run in {out} began {began}, so it cannot be resumed with {value!r}: "
                "leave that setting out, or start a new run."
            )
    return run


def room_task(spec: EnvSpec, run: Run) -> Task | None:
    if not is_room(spec):
        return None
    arguments = spec.kwargs | run.env_kwargs
    return RoomSettings(**{name: arguments[name] for name in ("task", "objects") if name in arguments}).make_task()


def _completed(spec: EnvSpec, settings: TrainSettings) -> Run:
    given: dict[str, Any] = vars(with_defaults(settings, _DEFAULTS))
    check_choice("algorithm", given["algorithm"], RECIPES)
    env_kwargs = given["env_kwargs"] or {}
    room = spec.kwargs | env_kwargs if is_room(spec) else {}
    observation = given["observation"] or ("state" if room.get("observation") == "state" else "slots")
    continuous = is_room(spec) and (given["algorithm"] == "sac" or bool(room.get("continuous")))
    simulator = given["simulator"] or ({} if always_adapted(spec) else None)
    foreign, pixels = simulator is not None, observation == "pixels"
    recipe = (RECIPES | SIMULATOR_RECIPES if foreign else RECIPES)[given["algorithm"]]
    n_envs = given["n_envs"] or (_SIMULATOR_ENVS if foreign else recipe.envs)
    algorithm_kwargs = recipe.algorithm_arguments(given["algorithm_kwargs"] or {}, n_envs)
    filled: dict[str, Any] = {
        "observation": observation,
        "continuous": continuous if given["continuous"] is None else given["continuous"],
        "n_envs": n_envs,
        "learning_rate": given["learning_rate"] or recipe.learning_rate(pixels),
        "camera": camera_entries(as_camera(given["camera"])),
        "reload_model": bool(given["reload_model"]),
        "algorithm_kwargs": algorithm_kwargs,
        "policy_kwargs": recipe.policy_arguments(given["policy_kwargs"] or {}, algorithm_kwargs, pixels),
        "env_kwargs": env_kwargs,
        "simulator": simulator,
        "workers": foreign if given["workers"] is None else given["workers"],
    }
    run = Run(**given | filled)
    _check(spec, run)
    return run


def _check(spec: EnvSpec, run: Run) -> None:
    run.entries()
    if not is_room(spec) and (run.continuous or run.observation == "state"):
        raise OrsaError(f"{'continuous' if run.continuous else 'state'} works only with the rooms: leave it out.")
    if is_room(spec) and run.env_kwargs.keys() & {"continuous", "observation"}:
        raise OrsaError("continuous and observation do not belong in env_kwargs: give them to train itself.")
    if not run.encoded and (run.model or run.reload_model or run.num_slots):
        name = "num_slots" if run.num_slots else "model" if run.model else "reload_model"
        raise OrsaError(f"The observation {run.observation!r} needs no model: leave {name} out.")
    if run.record and run.observation == "state":
        raise OrsaError("The observation 'state' has no images to record: leave record out.")
    keys = run.image_key, run.pose_key, run.depth_key
    if not (run.encoded or run.record) and (run.camera or keys != ("image", "pose", None)):
        raise OrsaError("camera, image_key, pose_key and depth_key are for the slots and for record: leave them out.")
    if run.reload_model and not run.model:
        raise OrsaError("reload_model needs model to name the folder that gets newer weights.")


def _check_same_room(spec: EnvSpec, out: Path) -> None:
    """A run of 0.1.0 has no fingerprint, but its agent has most of the room's arguments."""
    with reading(index_path(out, "agent")):
        arguments = dict(read_index(out, "agent")["env"]["arguments"])
        before = replace(spec, max_episode_steps=arguments.pop("max_episode_steps"), kwargs=arguments)
        both = [env_fingerprint(each) for each in (before, spec)]
    unknown = (*NOT_STORED, "continuous", "observation")
    old, new = ({name: value for name, value in each.items() if name not in unknown} for each in both)
    check_same_env(old, new, out)


def _leaves(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        yield from _leaves(value, f"{prefix}{name}.") if isinstance(value, dict) else [(f"{prefix}{name}", value)]
