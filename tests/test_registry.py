import json
import re

import gymnasium as gym
import numpy as np
import pytest

import orsa_gym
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


def test_the_docs_variant_and_task_work_as_written(tmp_path, python):
    text = (ROOT / "docs/environments.md").read_text().split("## Your own variant or task")[1]
    *files, commands = re.findall(r"```\w+\n(.*?)```", text, re.DOTALL)
    for name, content in zip(("crowded.toml", "my_tasks.py", "largest.toml"), files, strict=True):
        (tmp_path / name).write_text(content)
    solve, train = (line.split()[1:] for line in commands.splitlines())
    # -P keeps the current folder off the path, as it is for the installed command.
    assert json.loads(python("-P", "-m", "orsa_gym", *solve, "--json").stdout)["success_rate"] == 1
    assert python("-P", "-m", "orsa_gym", *train, "--steps", "1").returncode == 0

    crowded = gym.spec(orsa_gym.register_env(tmp_path / "crowded.toml"))
    del gym.registry[crowded.id]
    assert (crowded.max_episode_steps, crowded.reward_threshold) == (80, 0.8)
    assert gym.make(crowded, ground_truth=True).reset()[1]["object_present"].sum() in (5, 6)
