import json
import re
from dataclasses import fields

import gymnasium as gym
import numpy as np
import pytest

import orsa_gym
from orsa_gym.room.settings import RoomSettings
from tests.support import ROOT

TOML = """id = "Mine-v0"
task = "tests.test_registry:TouchLargest"
max_episode_steps = 5

[arguments]
objects = [5, 5]
ground_truth = true
"""


class TouchLargest(orsa_gym.Task):
    def choose_target(self, scene, rng):
        return int(scene.half_sizes.argmax())

    def cue(self, scene, target):
        return None, int(scene.shapes[target])


@pytest.fixture(autouse=True)
def _unregister():
    yield
    gym.registry.pop("Mine-v0", None)


@pytest.mark.parametrize("text", [TOML, "\ufeff" + TOML.replace("\n", "\r\n")], ids=["plain", "notepad"])
def test_a_toml_file_and_a_class_add_an_environment(tmp_path, text):
    (tmp_path / "mine.toml").write_bytes(text.encode())
    env = gym.make(orsa_gym.register_env(tmp_path / "mine.toml"))
    observation, info = env.reset(seed=0)
    assert info["object_present"].sum() == 5
    assert info["target"] == info["object_positions"][:, 2].argmax()
    assert np.flatnonzero(observation["goal"]).tolist() == [8 + info["object_shapes"][info["target"]]]
    assert [env.step(1)[3] for _ in range(5)] == [False] * 4 + [True]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TOML.replace("Mine-v0", "OrsaRoom-Full-v0").encode(), "taken"),
        (TOML.replace("id =", "name =").encode(), "Unknown key 'name'"),
        (TOML.replace("[5, 5]", "50").encode(), "objects must be"),
        (TOML.replace("true", "True").encode(), "line 7"),
        (TOML.encode("utf-16"), "UTF-8"),
    ],
    ids=["taken", "key", "value", "syntax", "encoding"],
)
def test_a_bad_toml_file_is_refused_by_name(tmp_path, content, cause):
    (tmp_path / "mine.toml").write_bytes(content)
    with pytest.raises(orsa_gym.OrsaError, match=rf"mine\.toml.*{cause}"):
        orsa_gym.register_env(tmp_path / "mine.toml")
    assert "Mine-v0" not in gym.registry


def registered(tmp_path, top="", arguments=""):
    (tmp_path / "mine.toml").write_text(f'id = "Mine-v0"\n{top}\n' + (arguments and f"[arguments]\n{arguments}\n"))
    return orsa_gym.register_env(tmp_path / "mine.toml")


ILL_TYPED = ['"high"', "{a = 1, b = 2}", "[[1], [2]]", "2020-01-01", "nan"]


@pytest.mark.parametrize("name", ["task", "max_episode_steps", "reward_threshold", "arguments"])
def test_an_ill_typed_entry_is_refused_by_name(tmp_path, name):
    for value in ["true", *ILL_TYPED[name == "task" :]]:
        with pytest.raises(orsa_gym.OrsaError, match=rf"mine\.toml.*{name.removesuffix('s')}"):
            registered(tmp_path, f"{name} = {value}")


@pytest.mark.parametrize(
    "name", [*(one.name for one in fields(RoomSettings)), "max_episode_steps", "disable_env_checker", "num_envs"]
)
def test_an_ill_typed_argument_is_refused_by_name(tmp_path, name):
    name = name.removeprefix("default_")
    for value in ["2.5", *ILL_TYPED[name == "task" :]]:
        with pytest.raises(orsa_gym.OrsaError, match=rf"mine\.toml.*{name}"):
            registered(tmp_path, arguments=f"{name} = {value}")


def test_a_toml_file_sets_the_vector_forms_arguments_and_a_keyword_wins(tmp_path):
    env_id = registered(tmp_path, arguments='num_threads = 3\nautoreset_mode = "SameStep"\nimage_size = 8')
    plain, told = gym.make_vec(env_id, 4), gym.make_vec(env_id, 4, num_threads=2, autoreset_mode="NextStep")
    assert (plain.num_threads, plain.metadata["autoreset_mode"].value) == (3, "SameStep")
    assert (told.num_threads, told.metadata["autoreset_mode"].value) == (2, "NextStep")
    assert gym.make(env_id).reset()[0]["image"].shape == (8, 8, 3)
    assert gym.make(env_id, image_size=9).reset()[0]["image"].shape == (9, 9, 3)
    with pytest.raises(orsa_gym.OrsaError, match=r"autoreset_mode.*vector_kwargs"):
        gym.make_vec(env_id, 2, "sync", autoreset_mode="Disabled")


def test_a_toml_file_takes_the_keywords_of_gym_make(tmp_path):
    arguments = 'max_episode_steps = 2\ndisable_env_checker = true\nrender_mode = "rgb_array_list"'
    env = gym.make(registered(tmp_path, arguments=arguments))
    env.reset(seed=0)
    assert [env.step(1)[3] for _ in range(2)] == [False, True]
    assert len(env.render()) == 3
    assert "PassiveEnvChecker" not in str(env)


def test_a_step_limit_of_minus_one_means_none(tmp_path):
    env_id = registered(tmp_path, "max_episode_steps = -1", "image_size = 8")
    env, envs = gym.make(env_id), gym.make_vec(env_id, 1)
    env.reset(seed=0), envs.reset(seed=0)
    assert not any(env.step(1)[3] or envs.step([1])[3][0] for _ in range(70))


def test_two_step_limits_that_differ_are_refused(tmp_path):
    with pytest.raises(orsa_gym.OrsaError, match="max_episode_steps is 5 at the top and 6"):
        registered(tmp_path, "max_episode_steps = 5", "max_episode_steps = 6")


def test_the_docs_variant_and_task_work_as_written(tmp_path, python):
    text = (ROOT / "docs/environments.md").read_text().split("## Your own variant or task")[1]
    *files, commands, next_door = re.findall(r"```\w+\n(.*?)```", text, re.DOTALL)
    for name, content in zip(("crowded.toml", "my_tasks.py", "largest.toml"), files, strict=True):
        (tmp_path / name).write_text(content)
    assert python("-c", next_door).stdout == "[0.]\n"
    solve, train = (line.split()[1:] for line in commands.splitlines())
    # -P keeps the current folder off the path, as it is for the installed command.
    assert json.loads(python("-P", "-m", "orsa_gym", *solve, "--json").stdout)["success_rate"] == 1
    assert python("-P", "-m", "orsa_gym", *train, "--steps", "1").returncode == 0

    crowded = gym.spec(orsa_gym.register_env(tmp_path / "crowded.toml"))
    del gym.registry[crowded.id]
    assert (crowded.max_episode_steps, crowded.reward_threshold) == (80, 0.8)
    assert gym.make(crowded, ground_truth=True).reset()[1]["object_present"].sum() in (5, 6)
