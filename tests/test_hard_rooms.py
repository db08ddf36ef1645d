"""Match, Tour and Sort, and what a task of the user's own can do in the same way."""

from collections import Counter
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from scipy import ndimage

import orsa_gym
from orsa_gym import OrsaError, Rectangle, Solid
from orsa_gym.room.solver import Solver
from orsa_gym.room.tasks import TouchColor
from tests.support import MATCH, PARTIAL, SORT, TOUR


def solved(env, seed):
    """The steps of an episode of the scripted solver."""
    env.reset(seed=seed)
    solver, steps = Solver(env.unwrapped), []
    while not (steps and any(steps[-1][2:4])):
        steps.append(env.step(solver.act()))
    return steps


def test_match_shows_the_sample_alone_and_then_never_again_whatever_the_agent_does():
    env, rng = gym.make(MATCH, ground_truth=True, image_size=32), np.random.default_rng(0)
    for seed in range(8):
        observation, info = env.reset(seed=seed)
        sample, looks = info["object_present"].sum(), [(observation, info)]
        for action in [*rng.integers(3, size=4), *12 * [1]]:
            observation, reward, ended, _, info = env.step(action)
            looks.append((observation, info))
            assert (reward, ended) == (pytest.approx(-0.01, abs=1e-4), False)
        assert "goal" not in observation
        assert [seen["showing"][0] for seen, _ in looks] == 4 * [1] + 13 * [0]
        assert all(set(np.unique(info["segmentation"])) == {0, sample} for _, info in looks[:4])
        assert not any(sample in info["segmentation"] for _, info in looks[4:])


def test_in_match_only_colours_and_form_together_name_the_twin_and_the_room_alone_gives_no_hint():
    env, ranks = gym.make(MATCH, observation="state"), []
    for seed in range(100):
        env.reset(seed=seed)
        *looks, sample = [
            (tuple(part.color for part in parts), tuple(part[:3] for part in parts))
            for parts in env.unwrapped.scene.parts
        ]
        assert 6 <= len(looks) == len(set(looks)) <= 8
        assert looks[env.unwrapped.target] == sample
        alike = [Counter(each) for each in zip(*looks, strict=True)]
        assert min(min(counts.values()) for counts in alike) >= 2
        rarities = [alike[0][colors] + alike[1][form] for colors, form in looks]
        ranks.append(rarities[env.unwrapped.target] - np.mean(rarities))
    assert abs(np.mean(ranks)) < 3 * np.std(ranks) / np.sqrt(len(ranks))


def test_a_tour_has_three_to_five_rooms_that_a_body_can_walk_between():
    env, counts = gym.make(TOUR, observation="state"), set()
    x, y = np.meshgrid(np.arange(-5.95, 6, 0.1), np.arange(-3.95, 4, 0.1), indexing="ij")
    for seed in range(12):
        observation, _ = env.reset(seed=seed)
        scene, free = env.unwrapped.scene, np.ones(x.shape, bool)
        for west, south, east, north in scene.walls:
            free &= ~((west - 0.25 < x) & (x < east + 0.25) & (south - 0.25 < y) & (y < north + 0.25))
        regions = ndimage.label(free)[0]
        places = (np.add([observation["agent"][:2], *scene.positions[:, :2]], (6, 4)) * 10).astype(int)
        (region,) = set(regions[*places.T])
        counts.add(int((regions[20::40, 20::40] == region).sum()))
        assert len(scene.shapes) == 6
    assert counts == {3, 4, 5}


def test_a_tours_score_is_the_count_over_the_solvers_on_the_same_episode():
    steps = solved(gym.make(TOUR, observation="state", reward="sparse"), 3)
    rewards, cues = np.array([step[1] for step in steps]), [step[0]["goal"].argmax() for step in steps]
    assert (len(steps), steps[-1][2:4]) == (400, (False, True))
    assert rewards.sum() > 10
    assert np.array_equal(np.diff(cues) != 0, rewards[1:] == 1)
    assert [step[4]["score"] for step in steps] == pytest.approx(rewards.cumsum() / rewards.sum())
    assert [step[4]["is_success"] for step in steps] == list(rewards.cumsum() / rewards.sum() >= 0.6)


def test_no_inner_wall_can_be_walked_through_and_the_true_state_says_how_far_it_is():
    env = gym.make(MATCH, observation="state", scene_seeds=[0])
    env.reset(seed=0)
    for _ in range(4):
        env.step(1)
    env.unwrapped.physics.place_agent(-5, 1.5, 0)
    assert env.unwrapped.look()[0]["free_distance"][::3] == pytest.approx([1.3, 2, 5.7, 5], abs=1e-4)
    observation = [env.step(0)[0] for _ in range(10)][-1]
    assert observation["agent"][0] == pytest.approx(-3.7 - 0.25, abs=0.06)


def test_sort_succeeds_when_each_object_lies_on_the_paint_of_its_colour():
    env = gym.make(SORT, ground_truth=True, reward="sparse", image_size=8)
    steps = solved(env, 2)
    corners = {mark.color: mark.position[:2] for mark in env.unwrapped.scene.marks}
    own = np.array([corners[color] for color in steps[0][4]["object_colors"]])
    home = np.array([np.hypot(*(step[4]["object_positions"][:, :2] - own).T) <= 1.5 for step in steps])
    assert len(np.unique(own, axis=0)) == 3
    assert np.abs(own).min() == 3
    assert [step[1] for step in steps] == home.all(1).tolist() == (len(steps) - 1) * [0] + [1]
    assert [step[4]["score"] for step in steps] == pytest.approx(home.mean(1))
    for (observation, *_, info), there in zip(steps[:-1], home, strict=False):
        x, y, cos, sin = observation["agent"]
        assert not there[info["target"]]
        assert (x, y) + observation["corner"] @ [[cos, sin], [-sin, cos]] == pytest.approx(
            own[info["target"]], abs=1e-3
        )


def test_sort_fails_when_an_object_is_pushed_to_a_wall_away_from_its_corner():
    env = gym.make(SORT, observation="state", reward="sparse")
    env.reset(seed=0)
    room = env.unwrapped
    away = -np.sign(room.scene.marks[0].position[0])
    positions = np.column_stack([[(1.5 * away, 0), (0, 1.5), (0, -1.5)], room.scene.half_sizes])
    room.rearrange(replace(room.scene, positions=positions, yaws=np.zeros(3)))
    room.physics.place_agent(0.7 * away, 0, 0 if away > 0 else np.pi)
    ends = [env.step(0)[1:3] for _ in range(5)]
    assert (ends[0], ends[-1]) == ((0, False), (0, True))


@pytest.mark.parametrize("look", ["plain", "wild"])
@pytest.mark.parametrize("env_id", [MATCH, TOUR, SORT])
def test_mujocos_renderer_shows_the_same_walls_parts_and_marks(opengl, env_id, look):
    arguments = {"look": look, "ground_truth": True, "shifts": {"camera": "test"}}
    with gym.make(env_id, **arguments) as ours, gym.make(env_id, renderer="mujoco", **arguments) as theirs:
        views = [[env.reset(seed=1), *(env.unwrapped.random_view() for _ in range(2))] for env in (ours, theirs)]
    for (seen, info), (other, other_info) in zip(*views, strict=True):
        assert np.mean(info["segmentation"] == other_info["segmentation"]) > 0.99
        assert np.mean(np.abs(info["depth"] - other_info["depth"]) < 0.05 * info["depth"]) > 0.99
        assert np.abs(seen["image"].astype(int) - other["image"]).mean() < (5 if look == "plain" else 20)


class BehindAWall(TouchColor):
    bounds, most_walls, most_marks = Rectangle(-3, -3, 7, 3), 1, 1

    def arrange(self, scene, rng):
        mark = Solid("cube", (0.5, 0.5, 0.01), (5, 0, 0), 0)
        return replace(scene, walls=(Rectangle(3, -3, 3.2, 1.5),), starts=(Rectangle(4, -3, 7, 0),), marks=(mark,))


def test_the_solver_finds_its_way_round_a_users_wall():
    steps = solved(gym.make(PARTIAL, task=f"{__name__}:BehindAWall", observation="state"), 0)
    assert steps[-1][4]["is_success"]
    assert max(step[0]["agent"][1] for step in steps) > 1.5 + 0.25


def restyling(**changes):
    return lambda self, scene, rng: replace(scene, **changes)


_ONE = {"observation_spaces": lambda self: {"charge": gym.spaces.Box(0, 1, (1,))}}


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"most_walls": 0}, "has 1 walls: raise Faulty.most_walls"),
        ({"bounds": (-3, -3, 3, 3)}, "Faulty.bounds must be a Rectangle"),
        ({"bounds": Rectangle(-3, -3, 300, 3)}, "6.0 to 30.0 m a side"),
        ({"arrange": restyling(walls=(Rectangle(1, 1, 0, 2),))}, "west and south are below"),
        ({"arrange": restyling(marks=(Solid("cone", (1, 1, 1), (0, 0, 0), 0),))}, "shape of a Solid 'cone'"),
        ({"arrange": restyling(marks=(Solid("sphere", (1, 2, 1), (0, 0, 0), 0),))}, "same across a round shape"),
        ({"arrange": restyling(parts=((),))}, "its parts must be that many tuples"),
        ({"observation_spaces": lambda self: {"pose": gym.spaces.Box(0, 1)}}, "cannot add 'pose'"),
        (_ONE, r"Faulty.observe must return a dictionary with the keys \['charge'\]"),
        (_ONE | {"observe": lambda *_: {"charge": [1, 1]}}, r"charge as numbers of shape \(1,\)"),
        (_ONE | {"observe": lambda *_: {"charge": [np.nan]}}, "not within its space"),
        ({"after_step": lambda *_: None}, "Faulty.after_step must give a finite number"),
        ({"passing_score": 1, "score": lambda *_: np.inf}, "Faulty.score must give a finite number"),
        ({"begin": lambda self, physics, rng: physics.set_target(9)}, "Faulty.set_target"),
        ({"begin": lambda self, physics, rng: physics.place_agent(9, 0, 0)}, "within the task's bounds"),
        ({"solve": lambda *_: [3]}, "An action from Faulty.solve"),
    ],
)
def test_a_tasks_mistake_is_refused_by_name(monkeypatch, members, message):
    monkeypatch.setitem(globals(), "Faulty", type("Faulty", (BehindAWall,), members))
    with pytest.raises(OrsaError, match=message):
        solved(gym.make(PARTIAL, task=f"{__name__}:Faulty", observation="state"), 0)


@pytest.mark.parametrize(
    ("env_id", "arguments", "message"),
    [(MATCH, {"objects": 10}, "at most 9"), (MATCH, {"objects": 5}, "at least 6"), (TOUR, {"view": "full"}, "'full'")],
)
def test_what_a_room_cannot_be_is_refused(env_id, arguments, message):
    with pytest.raises(OrsaError, match=message):
        gym.make(env_id, **arguments)


def test_a_walk_through_a_tour_is_collected_but_not_varied(tmp_path):
    data = orsa_gym.collect(TOUR, tmp_path / "walk", episodes=1, policy="explore", max_steps=60, progress=False)
    assert np.ptp(data[0]["poses"][:, :2], axis=0).max() > 1
    with pytest.raises(OrsaError, match="cannot vary"):
        orsa_gym.collect(TOUR, tmp_path / "varied", episodes=1, varied=True, progress=False)
