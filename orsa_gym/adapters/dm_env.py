"""DeepMind's `dm_env` interface as a Gymnasium environment."""

import inspect
from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from orsa_gym._errors import OrsaError
from orsa_gym._opengl import check_not_forked

_SEED_KEYWORDS = ("random", "random_state", "seed")  # dm_control's suite, its composer, and Memory Maze
_ADAPTERS_KEYS = ("image", "pose", "depth")


class DmEnv(gym.Env[Any, Any]):
    """A `dm_env` task, such as Memory Maze or one of dm_control's, ready for `MujocoCameraObservation`.

    The task's own `image`, `pose` and `depth` observations become `task_image`, `task_pose` and `task_depth`. Nested
    observations are flattened, with "/" in their names. An episode that ends with a discount of 0 is terminated, and
    any other is truncated.

    Args:
        task: A function that makes the task and takes `random`, `random_state` or `seed`, itself or as
            "module:function". It is called again for each seeded reset, which is the only way to seed some tasks.
            A task that is already made works too, and then a seed only reseeds its generator.
        arguments: Passed to that function.

    Attributes:
        task: The current `dm_env.Environment`.
    """

    def __init__(self, task: Any, **arguments: Any) -> None:
        check_not_forked()  # many tasks draw their own observations, even while they are made
        if isinstance(task, str):
            try:
                task = resolve_name(task)
            except (ImportError, AttributeError, ValueError) as error:
                raise OrsaError(f"Unknown task {task!r}: {error}. Name a function as 'module:function'.") from error
        if not callable(task) and arguments:
            raise OrsaError(f"{next(iter(arguments))} is for a function that makes a task, and this task is made.")
        self._make: Callable[..., Any] | None = task if callable(task) else None
        self._arguments = arguments
        self.task = task(**arguments) if callable(task) else task
        if not hasattr(self.task, "observation_spec"):
            raise OrsaError(f"A {type(self.task).__name__} is no dm_env.Environment: it has no observation_spec.")
        specs = _flattened(self.task.observation_spec())
        self._spaces = {name: _space(spec) for name, spec in specs.items()}
        self.observation_space, self.action_space = spaces.Dict(self._spaces), _space(self.task.action_spec())

    @property
    def physics(self) -> Any:
        """dm_control's `Physics`."""
        return self.task.physics

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        check_not_forked()
        super().reset(seed=seed)
        if seed is not None:
            self._reseed(int(self.np_random.integers(2**31)))
        return self._observation(self.task.reset()), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        step = self.task.step(action)
        terminated = bool(step.last() and step.discount == 0)
        return self._observation(step), float(step.reward or 0), terminated, bool(step.last()) and not terminated, {}

    def close(self) -> None:
        # dm_control leaves its OpenGL context to the interpreter's exit, where freeing it prints tracebacks.
        if hasattr(self.task, "physics"):
            self.task.physics.free()
        self.task.close()

    def _reseed(self, seed: int) -> None:
        if self._make and (keyword := _seed_keyword(self._make)):
            self.close()
            self.task = self._make(**self._arguments | {keyword: seed})
        elif hasattr(self.task, "random_state"):
            self.task.random_state.seed(seed)
        elif hasattr(getattr(self.task, "task", None), "random"):
            self.task.task.random.seed(seed)
        else:
            gym.logger.warn("This task cannot be seeded: give DmEnv a function that takes `seed`.")

    def _observation(self, step: Any) -> dict[str, Any]:
        values = _flattened(step.observation)
        return {name: np.array(values[name], space.dtype).reshape(space.shape) for name, space in self._spaces.items()}


def _seed_keyword(make: Callable[..., Any]) -> str | None:
    parameters = inspect.signature(make).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return next((name for name in _SEED_KEYWORDS if name in parameters), "seed" if takes_any else None)


def _flattened(value: Any, prefix: str = "") -> dict[str, Any]:
    if not isinstance(value, Mapping):
        return {f"task_{prefix}" if prefix in _ADAPTERS_KEYS else prefix or "state": value}
    parts = (_flattened(part, f"{prefix}/{name}" if prefix else name) for name, part in value.items())
    return {name: leaf for part in parts for name, leaf in part.items()}


def _space(spec: Any) -> Any:
    if not hasattr(spec, "dtype"):
        raise OrsaError(f"A task's actions and observations must be arrays, not a {type(spec).__name__}.")
    if hasattr(spec, "num_values"):
        return spaces.Discrete(spec.num_values)
    kind = np.dtype(spec.dtype).kind
    widest = {"f": (-np.inf, np.inf), "b": (0, 1)}.get(kind) or (np.iinfo(spec.dtype).min, np.iinfo(spec.dtype).max)
    bounds = (spec.minimum, spec.maximum) if hasattr(spec, "minimum") else widest
    low, high = (np.broadcast_to(bound, spec.shape).astype(spec.dtype) for bound in bounds)
    return spaces.Box(low, high, spec.shape, spec.dtype)
