"""A task's mistakes are refused by name, infos keep their keys, and an interrupt stays an interrupt."""

import signal
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

from orsa_gym import OrsaError, Task
from orsa_gym.room.solver import Solver
from orsa_gym.room.tasks import PushToMiddle, TouchColor
from tests.support import PARTIAL, PUSH, ROOMS


class Mine(TouchColor):
    """Each test gives it a mistake."""


class Unfinished(Task):
    def choose_target(self, scene, rng):
        return 0


class Demanding(TouchColor):
    def __init__(self, level):
        self.level = level


class PushNorth(PushToMiddle):
    destination = (0.0, 1.5)


MINE = "tests.test_room_faults:Mine"


def returning(value):
    return lambda *_: value


def arranging(**changes):
    return lambda _, scene, rng: replace(scene, **{name: f(getattr(scene, name)) for name, f in changes.items()})


@pytest.mark.parametrize(
    ("name", "mistake", "cause"),
    [
        *(("choose_target", returning(bad), "Mine.choose_target.* 0 to 2") for bad in (3, -1, 1.5, None, [0])),
        *(("cue", returning((bad, None)), "colour index from Mine.cue.* 0 to 7") for bad in (8, -1, "red")),
        *(("cue", returning((None, bad)), "shape index from Mine.cue.* 0 to 2") for bad in (3, -1)),
        *(("cue", returning(bad), "Mine.cue must return") for bad in (1, None, (0, 0, 0))),
        ("arrange", returning(None), "Mine.arrange must be a Scene"),
        ("arrange", arranging(shapes=lambda shapes: shapes - 3), "Mine.arrange: a shape index"),
        ("arrange", arranging(colors=lambda colors: colors - 8), "Mine.arrange: a colour index"),
        ("arrange", arranging(shapes=lambda shapes: np.tile(shapes, 2)), "Mine.arrange has 6 objects"),
        ("arrange", arranging(yaws=lambda yaws: yaws[:1]), r"yaws need the shape \(3,\)"),
        ("arrange", arranging(positions=lambda positions: positions * np.nan), "positions.*not finite"),
        ("arrange", arranging(half_sizes=np.negative), "half_sizes.*above 0"),
        ("arrange", arranging(positions=np.negative), "Mine.choose_target.*below the floor"),
        ("arrange", lambda _, scene, rng: scene.restyled([0, 1, 8]), "colour index.* 0 to 7"),
    ],
)
def test_a_bad_episode_from_a_task_is_refused_and_the_rooms_stay_as_they_were(monkeypatch, name, mistake, cause):
    envs, twins = (gym.make_vec(PARTIAL, 2, task=MINE, objects=3, image_size=8, ground_truth=True) for _ in range(2))
    envs.reset(seed=0), twins.reset(seed=0)
    monkeypatch.setattr(Mine, name, mistake)
    with pytest.raises(OrsaError, match=cause):
        envs.reset(seed=5)
    assert data_equivalence(envs.step([1, 2]), twins.step([1, 2]), exact=True)


@pytest.mark.parametrize(
    ("name", "mistake", "cause"),
    [
        ("opening_turns", -1, "Mine.opening_turns"),
        ("fewest_objects", "two", "Mine.fewest_objects"),
        ("movable", "no", "Mine.movable"),
        ("dark", "no", "Mine.dark"),
        ("destination", (0, 4), "Mine.destination"),
        ("distance", returning(np.array([np.nan, 1])), "Mine.distance"),
        ("distance", lambda _, state: state.agent_positions, "Mine.distance"),
        ("distance", returning(None), "Mine.distance"),
        ("outcome", lambda _, state: state.touched.any(1), "Mine.outcome"),
        ("outcome", lambda _, state: (state.touched, state.touched), "Mine.outcome"),
        ("outcome", returning(None), "Mine.outcome"),
        ("arrange", arranging(half_sizes=lambda sizes: 100 * sizes), "no place to start"),
    ],
)
def test_a_bad_rule_or_score_from_a_task_is_refused(monkeypatch, name, mistake, cause):
    def step_once():
        envs = gym.make_vec(PARTIAL, 2, task=MINE, image_size=8)
        envs.reset(seed=0)
        envs.step([1, 1])

    monkeypatch.setattr(Mine, name, mistake)
    with pytest.raises(OrsaError, match=cause):
        step_once()


@pytest.mark.parametrize(("name", "cause"), [("Unfinished", "must define cue"), ("Demanding", "'level'")])
def test_a_task_that_cannot_be_made_is_refused(name, cause):
    with pytest.raises(OrsaError, match=cause):
        gym.make(PARTIAL, task=f"tests.test_room_faults:{name}")


def test_a_rearranged_scene_is_checked_too():
    room = gym.make(PARTIAL, objects=3).unwrapped
    room.reset(seed=0)
    with pytest.raises(OrsaError, match="rearranged scene: a shape index"):
        room.rearrange(room.scene.restyled(shapes=[0, 1, -1]))


def test_a_pushing_task_ends_at_its_own_destination():
    env = gym.make(PUSH, task="tests.test_room_faults:PushNorth", observation="state", ground_truth=True)
    for seed in range(3):
        info, solver, ended = env.reset(seed=seed)[1], Solver(env.unwrapped), [False]
        assert np.linalg.norm(info["object_positions"][info["target"], :2] - (0, 1.5)) >= 1
        while not any(ended):
            _, _, *ended, info = env.step(solver.act())
        assert info["is_success"]
        assert np.linalg.norm(info["object_positions"][info["target"], :2] - (0, 1.5)) <= 0.5


def layout(info):
    return {key: (type(value), np.shape(value), np.asarray(value).dtype) for key, value in info.items()}


@pytest.mark.parametrize("env_id", ROOMS)
def test_a_resets_info_has_the_layout_of_a_steps(env_id):
    env, envs = gym.make(env_id, ground_truth=True), gym.make_vec(env_id, 2, ground_truth=True, max_episode_steps=1)
    first = env.reset(seed=0)[1]
    assert first["is_success"] is False
    assert layout(first) == layout(env.step(1)[4]) == layout(env.unwrapped.random_view()[1])
    assert layout(envs.reset(seed=0)[1]) == layout(envs.step([1, 1])[4]) == layout(envs.step([1, 1])[4])


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="It needs a POSIX timer")
def test_an_interrupt_within_a_step_is_a_keyboard_interrupt_and_a_state_recovers_from_it():
    envs, actions = gym.make_vec(PARTIAL, 4, image_size=8), np.array([1, 1, 0, 0])
    envs.reset(seed=0)
    state = envs.get_state()
    expected = envs.step(actions)

    def step_until_interrupted(seconds):
        signal.setitimer(signal.ITIMER_REAL, seconds)
        for _ in range(10_000):
            envs.step(actions)

    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for seconds in np.random.default_rng(0).uniform(1e-4, 1e-3, 500):
            with pytest.raises(KeyboardInterrupt):
                step_until_interrupted(seconds)
            envs.set_state(state)
            assert data_equivalence(envs.step(actions), expected, exact=True)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
