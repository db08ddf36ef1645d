"""A Minari dataset on this machine whose observations hold images."""

from pathlib import Path

import numpy as np

from orsa_gym._errors import OrsaError
from orsa_gym._files import read_json
from orsa_gym.data.layouts import files
from orsa_gym.data.layouts.base import Layout, Options, Scene, import_extra

_STEPS = {"actions": "actions", "rewards": "rewards", "terminated": "terminations", "truncated": "truncations"}
_MOST_EPISODES = 10**7


class Minari(Layout):
    consecutive = True

    def __init__(self, source: Path, options: Options) -> None:
        super().__init__(source, options)
        folder = source / "data" if (source / "data").is_dir() else source
        metadata = read_json(folder / "metadata.json")
        # Without them Minari would make the environment, and so run whatever code the file names.
        if not {"observation_space", "action_space"} <= metadata.keys():
            raise OrsaError(f"{source} does not store its spaces: save it again with a current Minari.")
        if metadata["total_episodes"] > _MOST_EPISODES:
            raise OrsaError(f"{source} claims more than {_MOST_EPISODES:,} episodes.")
        self._episodes = import_extra("minari").MinariDataset(folder)
        self.places = len(self._episodes) * [folder]

    @staticmethod
    def recognises(source: Path) -> bool:
        paths = source / "metadata.json", source / "data" / "metadata.json"
        return any(path.is_file() and "minari_version" in read_json(path) for path in paths)

    def read(self, index: int) -> Scene:
        episode, image_key, pose_key = self._episodes[index], self.options.image_key, self.options.pose_key
        seen = episode.observations if isinstance(episode.observations, dict) else {image_key: episode.observations}
        if np.ndim(seen.get(image_key, 0)) < 3:
            raise OrsaError(f"The observations of {self.source} have no images under {image_key!r}: set image_key.")
        # Minari has one more observation than steps. Here a frame holds the step that led to it.
        steps = {name: getattr(episode, theirs) for name, theirs in _STEPS.items()}
        arrays = {name: np.insert(rows, 0, 0, 0) for name, rows in steps.items() if isinstance(rows, np.ndarray)}
        poses = {**(episode.infos or {}), **seen}.get(pose_key)
        if poses is None and self.options.fovy is not None:
            raise OrsaError(f"The observations of {self.source} have no key {pose_key!r}: set pose_key.")
        if camera := poses is not None and self.given_camera():
            arrays["poses"] = poses
        return Scene(files.as_pictures(seen[image_key], self.options.height), camera or None, arrays)
