"""The batched core of both environment forms: episodes, observations and rewards of many rooms."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError, check_integer
from orsa_gym.camera import Camera
from orsa_gym.room.drawing import Drawing, Helpers
from orsa_gym.room.furniture import Capacity
from orsa_gym.room.physics import Listener, Physics, Rows
from orsa_gym.room.pose_errors import PoseErrors
from orsa_gym.room.renderers import RENDERERS, Truth
from orsa_gym.room.room_physics import RoomPhysics
from orsa_gym.room.scene import SCENE_SEEDS, Scene, sample_scene, sample_stance
from orsa_gym.room.settings import RoomSettings
from orsa_gym.room.shifts import arrange_pairs, held_out_target
from orsa_gym.room.step_kernels import read_state
from orsa_gym.room.task_checks import (
    check_furniture,
    check_scene,
    checked_cue,
    checked_distances,
    checked_number,
    checked_outcome,
    checked_target,
)
from orsa_gym.room.task_extras import extra_observations, extra_spaces, scores
from orsa_gym.room.tasks import FORWARD, GOAL_SIZE, LEFT, RIGHT, State, Task
from orsa_gym.room.true_slots import TrueSlots
from orsa_gym.room.wild_renderers import WILD_RENDERERS

Arrays = dict[str, NDArray[Any]]

METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 6}
_ACTIONS = {FORWARD, LEFT, RIGHT}

COMMANDS = np.array([[1.0, 0.0], [0.0, 1.0], [0.0, -1.0]])
_REWARD_PER_METRE, _STEP_COST, _FAILURE_COST = 0.1, 0.01, 0.3
_CAMERA_REACH = 2.0  # metres past the walls
_ERROR_REACH = 3.0  # and how much further a wrong pose may lie
_LEAST_MOVE = 0.002  # metres in a step, for `arrangement`


class Transition(NamedTuple):
    rewards: NDArray[np.float64]
    terminated: NDArray[np.bool_]
    succeeded: NDArray[np.bool_]


class RoomsState(NamedTuple):
    physics: list[NDArray[Any]]
    episodes: list[NDArray[Any]]
    scenes: dict[int, Scene]  # shared between states, so a loaded scene is never changed in place
    task: dict[str, Any]
    notes: dict[int, dict[str, Any]]


class Rooms:
    """Most methods take `rows`, the indices of the rooms to act on, and return one entry for each."""

    def __init__(self, count: int, settings: RoomSettings) -> None:
        self.settings, self.all = settings, np.arange(count)
        self.task = task = settings.make_task()
        self._counts = settings.sampled_counts(task)
        self._max_objects = self._counts[1] + task.extra_objects
        if settings.side("textures") and settings.look != "wild":
            raise OrsaError("The shift textures needs look='wild': the plain look has none.")
        renderer = (WILD_RENDERERS if settings.look == "wild" else RENDERERS)[settings.renderer]
        capacity = Capacity(task.bounds, task.most_walls, task.most_marks, task.most_parts)
        shifted_camera = settings.view if settings.side("camera") == "test" else None
        self.physics = Physics(count, self._max_objects, task.movable, renderer.extend, capacity, shifted_camera)
        self.renderer = renderer(self.physics)
        self.renderer.textures = settings.side("textures")
        self.camera_id: int = self.physics.model.camera(settings.view).id
        self.camera = Camera(self.physics.model.cam_fovy[self.camera_id])

        self.scenes: dict[int, Scene] = {}
        self.targets = np.zeros(count, np.int64)
        self._goals = np.zeros((count, GOAL_SIZE), np.float32)
        self._scene_seeds, self._turns_left, self._arrangements = np.zeros((3, count), np.int64)
        self._distances = np.zeros(count)
        self._true_slots = TrueSlots(self.physics, task) if settings.observation == "state" else None
        errors = settings.side("pose_noise") == "test", settings.side("pose_drift") == "test"
        self._pose_errors = PoseErrors(count, *errors) if any(errors) else None

        self.notes: list[dict[str, Any]] = [{} for _ in range(count)]
        self.each: Any = np.array([RoomPhysics(self, row) for row in range(count)])
        self._extra_spaces = extra_spaces(task)
        self._follows_steps = type(task).after_step is not Task.after_step
        self._spaces: Any = self.observation_space()

    def __reduce__(self) -> tuple[Any, ...]:
        """MuJoCo's batch, the views into it and an OpenGL context cannot be copied, so a copy builds its own."""
        return Rooms, (len(self.all), self.settings), self.get_state()

    def __setstate__(self, state: RoomsState) -> None:
        self.set_state(state)

    def get_state(self) -> RoomsState:
        episodes = [values.copy() for values in self._episodes]
        notes = {row: deepcopy(notes) for row, notes in enumerate(self.notes) if notes}
        return RoomsState(self.physics.get_state(), episodes, self.scenes.copy(), _copied(vars(self.task)), notes)

    def set_state(self, state: RoomsState) -> None:
        self.physics.set_state(state.physics)
        for values, saved in zip(self._episodes, state.episodes, strict=True):
            values[...] = saved
        for row, scene in state.scenes.items():
            if scene is not self.scenes.get(row):
                self._show(row, scene)
        self.scenes, self.task.__dict__ = state.scenes.copy(), _copied(state.task)
        self.notes = [deepcopy(state.notes[row]) if row in state.notes else {} for row in range(len(self.all))]

    @property
    def _episodes(self) -> tuple[NDArray[Any], ...]:
        own = self.targets, self._goals, self._scene_seeds, self._turns_left, self._arrangements, self._distances
        return own + self._pose_errors.arrays if self._pose_errors else own

    @property
    def opening(self) -> NDArray[np.bool_]:
        """Which agents (N,) are still being turned, and have no cue yet."""
        return self._turns_left > 0

    @property
    def dark(self) -> NDArray[np.bool_]:
        return self.task.dark & ~self.opening

    def goals(self) -> NDArray[np.float32]:
        return self._goals * ~self.opening[:, None] if self.task.opening_turns else self._goals.copy()

    def scene(self, row: int) -> Scene:
        """With the objects where they are now."""
        scene = self.scenes[row]
        if not self.task.movable:
            return scene
        objects = row, slice(len(scene.shapes))
        return replace(scene, positions=self.physics.centres()[objects], yaws=self.physics.yaws()[objects])

    def observation_space(self) -> spaces.Space[Any]:
        size, reach = self.settings.image_size, max(map(abs, self.task.bounds)) + _ERROR_REACH * bool(self._pose_errors)
        pose = np.array(3 * [reach + _CAMERA_REACH] + 4 * [1], np.float32)
        agent = np.array(2 * [reach] + 2 * [1], np.float32)
        goal = {"goal": spaces.Box(0, 1, (GOAL_SIZE,), np.float32)} if self.task.has_goal else {}
        seen = self._true_slots.spaces if self._true_slots else {"image": spaces.Box(0, 255, (size, size, 3), np.uint8)}
        own = {"pose": spaces.Box(-pose, pose), "agent": spaces.Box(-agent, agent)}
        return spaces.Dict(list((own | goal | seen | self._extra_spaces).items()))

    def action_space(self) -> spaces.Space[Any]:
        return spaces.Box(-1, 1, (2,), np.float32) if self.settings.continuous else spaces.Discrete(len(COMMANDS))

    def commands(self, actions: Any, batch_shape: tuple[int, ...]) -> NDArray[np.float64]:
        """Check actions of either kind, and give them as forward and turn (n, 2)."""
        actions = np.asarray(actions)
        if self.settings.continuous:
            if actions.shape != (*batch_shape, 2) or actions.dtype.kind not in "fiu" or not np.isfinite(actions).all():
                raise OrsaError(f"Actions must be finite (forward, turn), of shape {(*batch_shape, 2)}: got {actions}.")
            return actions.astype(np.float64).clip(-1, 1).reshape(-1, 2)
        if actions.shape != batch_shape or actions.dtype.kind not in "iu" or set(actions.ravel().tolist()) - _ACTIONS:
            raise OrsaError(
                f"Actions must be 0 (forward), 1 (left) or 2 (right), of shape {batch_shape}: got {actions}."
            )
        return COMMANDS.take(actions.ravel(), 0)

    def reset(self, rows: Rows, rngs: Sequence[np.random.Generator]) -> None:
        # All are drawn before any is loaded, so that a refusal leaves the rooms as they were.
        episodes = [self._sample_episode(rng) for rng in rngs]
        for row, (seed, scene, target, cued) in zip(rows.tolist(), episodes, strict=True):
            self._load(row, scene)
            self._scene_seeds[row], self._turns_left[row], self._arrangements[row] = seed, self.task.opening_turns, 0
            self._aim(row, target, cued)
            self.notes[row] = {}
        self.physics.place(rows, self._random_stances(rows, rngs))
        if self._pose_errors:
            self._pose_errors.restart(rows, self.physics.stances)
        for physics, rng in zip(self.each[rows], rngs, strict=True):
            self.task.begin(physics, rng)
        self._measure(rows)

    def retarget(self, row: int, target: int) -> None:
        target = checked_target(self.task, self.scenes[row], target, "set_target")
        self._aim(row, target, checked_cue(self.task, self.task.cue(self.scene(row), target)))

    def drive_alone(self, rows: Rows, action: int) -> NDArray[np.bool_]:
        """A step of one room's physics, and of nothing else."""
        check_integer("The action for drive", action, FORWARD, RIGHT)
        return self.physics.drive(rows, COMMANDS[action : action + 1])[0]

    def scatter_agents(self, rows: Rows, rngs: Sequence[np.random.Generator]) -> None:
        """Put each agent at a random free place and heading."""
        self._place(rows, self._random_stances(rows, rngs))
        if self._pose_errors:
            self._pose_errors.advance(rows)

    def rearrange(self, row: int, scene: Scene) -> None:
        """Swap in a changed scene. The agent and its task stay."""
        self._check_scene(scene, "The rearranged scene")
        rows = np.array([row])
        stances = self.physics.stances[rows]
        self._load(row, scene.copy())
        self._place(rows, stances)

    def step(self, rows: Rows, commands: NDArray[np.float64], moved: Listener | None = None) -> Transition:
        if self.task.opening_turns:
            turned = self.opening[rows]
            commands = np.where(turned[:, None], COMMANDS[LEFT], commands)
            self._turns_left[rows] -= turned
        state = self._state(rows, self._drive(rows, commands, None if self._follows_steps else moved))
        succeeded, failed = checked_outcome(self.task, self.task.outcome(state), len(rows))
        ended, rewards = succeeded | failed, succeeded.astype(np.float64)
        if self.settings.reward == "dense":
            distances = self._distance(state)
            rewards += _REWARD_PER_METRE * (self._distances[rows] - distances) - _STEP_COST - _FAILURE_COST * failed
            self._distances[rows] = distances
        if self._follows_steps:
            rewards += self._follow(rows, state)
            if moved:  # only now, since the task may have changed what is to be rendered
                moved(rows)
        if self._pose_errors:
            self._pose_errors.advance(rows)
        return Transition(rewards, ended, succeeded)

    def start_drawing(self, helpers: Helpers | None = None) -> Drawing:
        settings = self.settings
        return Drawing(self.renderer, self.all, self.camera_id, settings.image_size, settings.ground_truth, helpers)

    def observe(self, drawing: Drawing, succeeded: NDArray[np.bool_] | None = None) -> tuple[Arrays, Arrays]:
        """The observations and infos of all the rooms. It finishes the drawing, to which all must have been added."""
        agents, poses = self.physics.poses(self.all, self.camera_id)
        observations: Arrays = {"agent": agents, "goal": self.goals(), "pose": poses}
        if self._pose_errors:
            self._pose_errors.disturb(agents, poses)
            for key in ("agent", "pose"):
                observations[key] = observations[key].clip(self._spaces[key].low, self._spaces[key].high)
        if not self.task.has_goal:
            del observations["goal"]
        if self._extra_spaces:
            observations |= extra_observations(self.task, self._extra_spaces, self.each)
        observations |= self._true_slots.read() if self._true_slots else {"image": drawing.images}
        # Recorders such as Minari's need the same keys after a reset as after a step.
        succeeded = np.zeros(len(self.all), bool) if succeeded is None else succeeded
        infos: Arrays = {"scene_seed": self._scene_seeds.copy(), "is_success": succeeded}
        if self.task.passing_score is not None:
            infos["score"] = scores(self.task, self.each)
            infos["is_success"] = succeeded | (infos["score"] >= self.task.passing_score)
        if drawing.truth or not self._true_slots:
            drawing.finish()
        if self.task.dark:
            drawing.black_out(self.dark)
        return observations, infos | self._ground_truth(drawing.truth) if drawing.truth else infos

    def _sample_episode(self, rng: np.random.Generator) -> tuple[int, Scene, int, list[int]]:
        """A scene's seed, the scene, the target, and the entries of `goal` that are 1."""
        task, seeds = self.task, self.settings.scene_seeds or SCENE_SEEDS[self.settings.split]
        seed = int(seeds[int(rng.integers(len(seeds)))])
        side, arrange, choose = self.settings.side("pairs"), self._arrange, self._choose_target
        scene = sample_scene(
            seed, *self._counts, partial(arrange_pairs, side, arrange, choose) if side else arrange, task.bounds
        )
        target = held_out_target(choose, scene, rng) if side == "test" else choose(scene, rng)
        return seed, scene, target, checked_cue(task, task.cue(scene, target))

    def _arrange(self, scene: Scene, rng: np.random.Generator) -> Scene:
        scene = self.task.arrange(scene, rng)
        if self.task.arrange.__module__ == Task.__module__:  # those tasks are tested, and spared the time
            return scene
        self._check_scene(scene, f"The scene from {type(self.task).__name__}.arrange")
        return scene.copy()

    def _choose_target(self, scene: Scene, rng: np.random.Generator) -> int:
        return checked_target(self.task, scene, self.task.choose_target(scene, rng))

    def _aim(self, row: int, target: int, cued: list[int]) -> None:
        self.targets[row], self._goals[row] = target, 0
        for index in cued:
            self._goals[row, index] = 1

    def _random_stances(self, rows: Rows, rngs: Sequence[np.random.Generator]) -> NDArray[np.float64]:
        return np.array([sample_stance(self.scene(row), rng) for row, rng in zip(rows.tolist(), rngs, strict=True)])

    def _follow(self, rows: Rows, state: State) -> list[float]:
        """Let the task change each room. Progress is then counted from what it leaves."""
        pairs = zip(state.physics, state.touched, strict=True)
        rewards = [checked_number(self.task, "after_step", self.task.after_step(*pair)) for pair in pairs]
        self._measure(rows)
        return rewards

    def _check_scene(self, scene: Scene, source: str) -> None:
        check_scene(scene, source, self._max_objects, palette_only=self._true_slots is not None)
        check_furniture(self.task, scene, source)

    def _distance(self, state: State) -> NDArray[np.float64]:
        return checked_distances(self.task, self.task.distance(state), len(state.targets))

    def _load(self, row: int, scene: Scene) -> None:
        self.physics.load(row, scene)
        self.scenes[row] = scene
        self._show(row, scene)

    def _show(self, row: int, scene: Scene) -> None:
        self.renderer.load(row, scene)
        if self._true_slots:
            self._true_slots.load(row, scene)

    def _drive(self, rows: Rows, commands: NDArray[np.float64], moved: Listener | None) -> NDArray[np.bool_]:
        if not self.task.movable:
            return self.physics.drive(rows, commands, moved)
        before = self.physics.object_positions[rows, :, :2]
        touched = self.physics.drive(rows, commands, moved)
        self._arrangements[rows] += (
            np.abs(self.physics.object_positions[rows, :, :2] - before).max((1, 2)) > _LEAST_MOVE
        )
        return touched

    def _place(self, rows: Rows, stances: NDArray[np.float64]) -> None:
        self.physics.place(rows, stances)
        self._measure(rows)

    def _measure(self, rows: Rows) -> None:
        self._distances[rows] = self._distance(self._state(rows, np.zeros((len(rows), self._max_objects), bool)))

    def _state(self, rows: Rows, touched: NDArray[np.bool_]) -> State:
        agents, goals = np.empty((len(rows), 2)), np.empty((len(rows), 2))
        read_state(self.physics.stances, self.physics.object_positions, rows, self.targets, agents, goals)
        state = State(agents, goals, self.targets[rows], touched)
        state.physics = self.each[rows]
        return state

    def _ground_truth(self, truth: Truth) -> Arrays:
        colors, shapes = np.full((2, len(self.all), self._max_objects), -1)
        for row, scene in self.scenes.items():
            colors[row, : len(scene.colors)], shapes[row, : len(scene.shapes)] = scene.colors, scene.shapes
        present = (colors >= 0) & (self.physics.object_positions[..., 2] > 0)
        objects = (truth.geoms - self.physics.first_object) // self.physics.object_stride
        return {
            "segmentation": np.maximum(objects + 1, 0).astype(np.uint8),
            "depth": truth.depths,
            "target": self.targets.copy(),
            "object_present": present,
            "object_positions": np.where(present[..., None], self.physics.object_positions, 0).astype(np.float32),
            "object_colors": colors,
            "object_shapes": shapes,
        } | ({"arrangement": self._arrangements.copy()} if self.task.movable else {})


def _copied(attributes: dict[str, Any]) -> dict[str, Any]:
    return deepcopy(attributes) if attributes else {}
