"""What `get_state` and `set_state` cost together, and a deep copy, in steps of the same environment."""

import copy
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

import orsa_gym
from orsa_gym._envs import is_room

ROUNDS, STEPS_A_ROUND = 40, 20


def seconds(function: Callable[..., Any], *arguments: Any) -> float:
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def measure(env: Any) -> tuple[float, float, float]:
    """Median seconds for a random step, for saving and restoring, and for a deep copy. One room's resets are not timed.

    Each restore goes to another episode than the one before it.
    """
    env.action_space.seed(0)
    env.reset(seed=0)
    earlier, rounds = orsa_gym.get_state(env), []
    for seed in range(1, ROUNDS + 1):
        env.reset(seed=seed)
        step = np.mean([seconds(env.step, env.action_space.sample()) for _ in range(STEPS_A_ROUND)])
        states = orsa_gym.get_state(env), earlier
        save = np.mean([seconds(orsa_gym.get_state, env) for _ in range(STEPS_A_ROUND)])
        restore = np.mean([seconds(orsa_gym.set_state, env, states[n % 2]) for n in range(STEPS_A_ROUND)])
        rounds.append((step, save + restore, seconds(copy.deepcopy, env)))
    return tuple(np.median(np.array(rounds), 0))


if __name__ == "__main__":
    envs: dict[str, Any] = {spec.id: gym.make(spec) for spec in gym.registry.values() if is_room(spec)}
    envs['Partial, observation="state"'] = gym.make("OrsaRoom-Partial-v0", observation="state")
    envs["Partial, 64 rooms"] = gym.make_vec("OrsaRoom-Partial-v0", 64)
    print("| Environment | Step, µs | get_state + set_state, µs | In steps | Deep copy, µs |\n|---|---|---|---|---|")
    for name, one in envs.items():
        step, both, deep = 1e6 * np.array(measure(one))
        print(f"| {name} | {step:.0f} | {both:.0f} | {both / step:.2f} | {deep:.0f} |")
