"""A Minari dataset on this machine whose observations hold images."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from orsa_gym._errors import OrsaError, check_choice
from orsa_gym._files import read_json
from orsa_gym._limits import MAX_LABEL
from orsa_gym.data.layouts import pictures
from orsa_gym.data.layouts.base import Frame, Layout, Options, Scene, import_extra
from orsa_gym.data.layouts.views import scaled_depth

_STEPS = {"actions": "actions", "rewards": "rewards", "terminated": "terminations", "truncated": "truncations"}
_MOST_EPISODES = 10**7
_BACKENDS = {"hdf5": "h5py", "arrow": "pyarrow", "parquet": "pyarrow"}
_MASK_KEYS, _DEPTH_KEYS = ("segmentation", "masks", "mask"), ("depth", "depths")
_AS_THEY_ARE = ("agent", "goal")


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
        data_format = metadata.get("data_format", "hdf5")
        check_choice("Minari data format", data_format, _BACKENDS)
        import_extra(_BACKENDS[data_format])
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
        self.notes.left_out("since they are no single array", sorted(steps.keys() - arrays.keys()))
        shown = pictures.as_pictures(seen[image_key])
        given = {**(episode.infos or {}), **seen}
        rows = {key: value for key, value in given.items() if key != image_key and _has_rows(value, len(shown))}
        unread = given.keys() - rows.keys() - {image_key}
        if pose_key in rows:
            arrays["poses"] = rows.pop(pose_key)
        elif self.options.fovy is not None:
            raise OrsaError(f"The observations of {self.source} have no key {pose_key!r}: set pose_key.")
        arrays |= {key: rows.pop(key) for key in _AS_THEY_ARE if key in rows and key in seen}
        masks, depths = self._maps(rows, _MASK_KEYS), self._maps(rows, _DEPTH_KEYS)
        self.notes.left_out("since a dataset has no place for them", sorted(unread | rows.keys()))
        frames = [
            Frame(
                self.source,
                picture,
                mask=None if masks is None else masks[n],
                depth=None if depths is None else scaled_depth(depths[n], self.options.depth_scale),
            )
            for n, picture in enumerate(shown)
        ]
        return Scene(len(frames), frames, arrays)

    def _maps(self, rows: dict[str, Any], keys: tuple[str, ...]) -> Any:
        """Takes from `rows` the first of these that has a number for each pixel."""
        for key in keys:
            with suppress(KeyError, ValueError):
                maps = pictures.as_maps(rows[key])
                if key in _DEPTH_KEYS and maps.dtype == np.uint8:  # a visualisation
                    continue
                if key in _DEPTH_KEYS or 0 <= maps.min() <= maps.max() <= MAX_LABEL:
                    del rows[key]
                    return maps
        return None


def _has_rows(value: object, count: int) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "buif" and value.shape[:1] == (count,)
