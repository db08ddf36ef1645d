"""One room as a Gymnasium environment."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from orsa_gym._state import Restorable
from orsa_gym.room.picture import Overview, draw_overview, draw_picture
from orsa_gym.room.room_physics import RoomPhysics
from orsa_gym.room.rooms import METADATA, Arrays, Rooms, RoomsState
from orsa_gym.room.scene import Scene
from orsa_gym.room.settings import RoomSettings
from orsa_gym.room.streams import StreamState, rewound
from orsa_gym.room.tasks import Task

_ONLY_ROW = np.array([0])


class RoomEnv(gym.Env[Arrays, Any], Restorable):
    """Takes the arguments of `RoomSettings`. `gym.make` adds the time limit.

    It can be deep-copied and pickled at any step.
    """

    metadata = METADATA

    def __init__(self, **arguments: Any) -> None:
        self._rooms = Rooms(1, RoomSettings.from_arguments(arguments))
        self.camera = self._rooms.camera
        self.render_mode = self._rooms.settings.render_mode
        self.observation_space = self._rooms.observation_space()
        self.action_space = self._rooms.action_space()
        # Gymnasium's vector envs write their autoreset mode into their first env's metadata.
        self.metadata = {**METADATA, "renderer": self._rooms.settings.renderer}

    @property
    def scene(self) -> Scene:
        return self._rooms.scene(0).copy()

    @property
    def task(self) -> Task:
        return self._rooms.task

    @property
    def physics(self) -> RoomPhysics:
        """What the task's methods are given."""
        return self._rooms.each[0]

    @property
    def opening(self) -> bool:
        """Whether the next action will be ignored, and the agent turned."""
        return bool(self._rooms.opening[0])

    @property
    def target(self) -> int:
        return int(self._rooms.targets[0])

    @property
    def stance(self) -> NDArray[np.float64]:
        """The agent's x, y and heading."""
        return self._rooms.physics.stances[0].copy()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Arrays, dict[str, Any]]:
        super().reset(seed=seed)
        self._rooms.reset(_ONLY_ROW, [self.np_random])
        return self.look()

    def step(self, action: Any) -> tuple[Arrays, float, bool, bool, dict[str, Any]]:
        transition = self._rooms.step(_ONLY_ROW, self._rooms.commands(action, ()))
        observation, info = self.look()
        # Any step may be the last, since the time limit is applied outside.
        info["is_success"] |= bool(transition.succeeded[0])
        return observation, float(transition.rewards[0]), bool(transition.terminated[0]), False, info

    @property
    def state_settings(self) -> dict[str, Any]:
        return self._rooms.settings.episode_settings

    def get_own_state(self) -> tuple[RoomsState, StreamState, int]:
        return self._rooms.get_state(), self.np_random.bit_generator.state, self.np_random_seed

    def set_own_state(self, state: tuple[RoomsState, StreamState, int]) -> None:
        rooms, stream, seed = state
        self._rooms.set_state(rooms)
        self._np_random, self._np_random_seed = rewound(self.np_random, stream), seed

    def random_view(self) -> tuple[Arrays, dict[str, Any]]:
        """Move the agent to a random free place and heading in the same scene, and look."""
        self._rooms.scatter_agents(_ONLY_ROW, [self.np_random])
        return self.look()

    def rearrange(self, scene: Scene) -> None:
        self._rooms.rearrange(0, scene)

    def destination(self, action: Any) -> NDArray[np.float64]:
        """The x and y that an action would reach with nothing in the way."""
        motions = self._rooms.physics.motions(_ONLY_ROW, self._rooms.commands(action, ()))
        return self.stance[:2] + motions[0, :2]

    def render(self) -> NDArray[np.uint8] | None:
        return draw_picture(self._rooms, 0) if self.render_mode else None

    def overview(self) -> Overview:
        return draw_overview(self._rooms, 0)

    def close(self) -> None:
        self._rooms.renderer.close()

    def look(self) -> tuple[Arrays, dict[str, Any]]:
        drawing = self._rooms.start_drawing()
        drawing.add(_ONLY_ROW)
        observations, infos = self._rooms.observe(drawing)
        return (
            {key: values[0] for key, values in observations.items()},
            {key: values[0] if values.ndim > 1 else values.item() for key, values in infos.items()},
        )
