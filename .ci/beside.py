"""Runs a simulator's snippet from docs/simulators.md, and checks that it gives slots. .ci/beside calls it."""

import re
import sys
from importlib.metadata import version
from pathlib import Path

import gymnasium as gym

package, page = sys.argv[1], (Path(__file__).parent.parent / "docs/simulators.md").read_text()
(snippet,) = re.findall(rf"```python\n(# pip install {re.escape(package)}\b.*?)```", page, re.DOTALL)
names: dict = {}
exec(snippet, names)
with names["env"] as env:
    env.reset(seed=0)
    found = sum((env.step(env.action_space.sample())[0]["presence"][1:] > 0.5).sum() for _ in range(5))
    assert found or package == "memory-maze", "no object has a slot"  # a maze may start with no target in view
    assert env.observation_space["slots"].contains(env.reset()[0]["slots"])
print({name: version(name) for name in (package, "mujoco", "numpy", "torch", "gymnasium")})

if version("mujoco").startswith("3."):
    try:
        gym.make("OrsaRoom-Partial-v0")
    except names["orsa_gym"].OrsaError as error:
        print(error)
    else:
        sys.exit("A room should have said which MuJoCo it needs.")
