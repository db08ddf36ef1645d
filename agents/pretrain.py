"""Log walks, pretrain ORSA-T on them, score it and use it: python agents/pretrain.py [MINUTES [EPISODES]]"""

import sys
import tempfile
from pathlib import Path

import gymnasium as gym

import orsa_gym

ENV_ID = "OrsaRoom-Partial-v0"
minutes = float(sys.argv[1]) if len(sys.argv) > 1 else 5
episodes = int(sys.argv[2]) if len(sys.argv) > 2 else 600

Path("runs").mkdir(exist_ok=True)
run = Path(tempfile.mkdtemp(prefix="pretrain-", dir="runs"))

walks = orsa_gym.collect(ENV_ID, run / "walks", episodes=episodes, policy="explore")
views = orsa_gym.collect(ENV_ID, run / "views", episodes=min(episodes, 100), policy="views", split="test")

model = orsa_gym.pretrain(walks, run / "model", minutes=minutes)
print(orsa_gym.evaluate(model, views, sheet=run / "sheet.png"))

env = orsa_gym.SlotObservation(gym.make(ENV_ID), model=run / "model")
observation, _ = env.reset(seed=0)
print("Objects in view are at", observation["slots"][observation["presence"] > 0.5, :3].round(2).tolist())
print("The model and a sheet of its pictures are in", run)
