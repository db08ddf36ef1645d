"""The one log of running episodes behind all three recorders."""

import weakref
from collections.abc import Mapping
from typing import Any, TypedDict

from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from orsa_gym._errors import OrsaError, check_integer
from orsa_gym._files import PathLike
from orsa_gym._limits import MAX_EPISODE_FRAMES
from orsa_gym.camera import Camera, as_camera
from orsa_gym.data.writer import DatasetWriter
from orsa_gym.wrappers.frames import Arrays, FrameReader, arrival, episode_arrays


class RecordOptions(TypedDict, total=False):
    """The keyword arguments that every recorder takes after `folder`. `RecordEpisodes` describes them."""

    camera: Camera | None
    image_key: str
    pose_key: str | None
    depth_key: str | None
    max_frames: int
    save_seconds: float
    made_with: Mapping[str, Any] | None
    resume: bool


class EpisodeLog:
    """Holds each environment's running episode, and gives it to a `DatasetWriter` when it ends."""

    def __init__(
        self,
        folder: PathLike,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        count: int,
        spec: EnvSpec | None,
        env_camera: Camera | None,
        *,
        camera: Camera | None = None,
        image_key: str = "image",
        pose_key: str | None = "pose",
        depth_key: str | None = None,
        max_frames: int = 1000,
        save_seconds: float = 10,
        made_with: Mapping[str, Any] | None = None,
        resume: bool = False,
    ) -> None:
        if isinstance(observation_space, spaces.Dict) and observation_space.keys() & {"slots", image_key} == {"slots"}:
            raise OrsaError("These observations have slots and no image: put the recorder inside the slot wrapper.")
        self.reader = FrameReader(observation_space, image_key, pose_key, depth_key)
        check_integer("max_frames", max_frames, 2, MAX_EPISODE_FRAMES)
        camera = as_camera(camera) or env_camera
        if camera is None and pose_key is not None:
            raise OrsaError("This environment has no `camera`: give its field of view as camera=Camera(fovy_degrees).")
        self._action_space, self._max_frames = action_space, max_frames
        self._running: list[list[Arrays]] = [[] for _ in range(count)]
        made_with = {"env": spec and spec.id, **(made_with or {})}
        writer = DatasetWriter(
            folder, camera, consecutive=True, made_with=made_with, resume=resume, save_seconds=save_seconds
        )
        self._writer: DatasetWriter | None = writer
        # A script that never closes its environment still keeps the episodes that ended.
        self._close_writer = weakref.finalize(self, writer.close)

    def start(self, row: int, frame: Arrays) -> None:
        """The first frame of an episode."""
        self.cut(row)
        self._append(row, frame | arrival(self._action_space))

    def add(self, row: int, frame: Arrays, action: Any, reward: Any, terminated: Any, truncated: Any) -> None:
        self._append(row, frame | arrival(self._action_space, action, reward, terminated, truncated))
        if terminated or truncated or len(self._running[row]) >= self._max_frames:
            self._store(row)

    def cut(self, row: int) -> None:
        """The next frame does not follow the last one. An episode with no step in it is dropped."""
        if len(self._running[row]) == 1:
            self._running[row] = []
        self._store(row)

    def cut_all(self) -> None:
        for row in range(len(self._running)):
            self.cut(row)

    def close(self) -> None:
        if self._writer is not None:
            try:
                self.cut_all()
            finally:
                self._writer = None
                self._close_writer()

    def __getstate__(self) -> dict[str, Any]:
        """A folder has one writer, so a copy records nothing."""
        return vars(self) | {"_writer": None, "_close_writer": None, "_running": [[] for _ in self._running]}

    def _append(self, row: int, frame: Arrays) -> None:
        if self._writer is not None:
            self._running[row].append(frame)

    def _store(self, row: int) -> None:
        frames, self._running[row] = self._running[row], []
        if frames and self._writer is not None:
            self._writer.add_episode(**episode_arrays(frames))
