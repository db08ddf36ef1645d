"""The online loop from nothing: an agent learns on the slots of a model that is being fitted to its own episodes.

It runs `train --record --reload-model` beside `pretrain --follow`, and then `play`, as commands.
"""

import json
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

import tyro

from orsa_gym._files import check_vacant

_COMMAND = (sys.executable, "-m", "orsa_gym")
_HEAD_START_SECONDS = 5


def main(
    out: Path = Path("runs/online"),
    env_id: str = "OrsaRoom-Partial-v0",
    steps: int = 200_000,
    pretrain_steps: int | None = None,
    first: Literal["train", "pretrain"] = "train",
    episodes: int = 500,
    seed: int = 0,
) -> None:
    """Print the success on unseen episodes, and the minutes from the first command's start to the end of `train`.

    Args:
        out: A new folder for the episodes, the model, the agent and the two logs. A step takes 12 kB.
        env_id: The environment.
        steps: The agent's environment steps.
        pretrain_steps: The model's updates; by default its preset's. It is stopped when the agent has finished.
        first: Which command starts first.
        episodes: How many to score.
        seed: For both commands.
    """
    check_vacant(out)
    out.mkdir(parents=True, exist_ok=True)
    data, model, agent = (out / name for name in ("episodes", "model", "agent"))
    budget = () if pretrain_steps is None else ("--steps", pretrain_steps)
    arguments = {
        "train": (env_id, "--out", agent, "--record", data, "--model", model, "--reload-model", "--steps", steps),
        "pretrain": (data, "--out", model, "--follow", "--preset", "orsa-t-geo", *budget),
    }
    jobs: dict[str, subprocess.Popen[bytes]] = {}
    began = time.monotonic()
    with ExitStack() as running:
        for name in sorted(arguments, key=lambda name: name != first):
            time.sleep(_HEAD_START_SECONDS * len(jobs))
            log = running.enter_context((out / f"{name}.log").open("w"))
            line = [*_COMMAND, name, *map(str, (*arguments[name], "--seed", seed))]
            jobs[name] = running.enter_context(subprocess.Popen(line, stdout=log, stderr=log))
            running.callback(jobs[name].terminate)
        while jobs["train"].poll() is None and not jobs["pretrain"].poll():
            time.sleep(1)
        if failed := [name for name, job in jobs.items() if job.returncode]:
            sys.exit(f"{failed[0]} failed: see {out / failed[0]}.log")
        minutes = (time.monotonic() - began) / 60
    line = [*_COMMAND, "play", str(agent), "--episodes", str(episodes), "--json"]
    score = json.loads(subprocess.run(line, stdout=subprocess.PIPE, check=True).stdout)
    updates = json.loads((agent / "encoder/config.json").read_text())["made_with"].get("spent", {}).get("steps", 0)
    print(f"Success {score['success_rate']:.3f} on {episodes} unseen episodes, after {minutes:.1f} minutes.")
    print(f"The agent took {steps:,} steps, and its last model had had {updates:,} updates.")


if __name__ == "__main__":
    tyro.cli(main)
