"""Shards: safetensors files of whole episodes. Each header says where they start, and what they hash to."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from orsa_gym._errors import OrsaError, check_integer
from orsa_gym._files import reading, write_atomically
from orsa_gym._limits import MAX_EPISODE_BYTES, MAX_EPISODE_FRAMES, MAX_STORED_SIDE

Arrays = Mapping[str, NDArray[Any]]
Layout = Mapping[str, Mapping[str, Any]]  # each array's "dtype", and its "shape" for one frame


class Shard(NamedTuple):
    arrays: dict[str, Any]  # memory-mapped
    offsets: list[int]
    digests: Sequence[str | None]  # None in format version 1


def shard_name(number: int) -> str:
    return f"shard-{number:05d}.safetensors"


def layout_of(episode: Arrays) -> Layout:
    return {name: {"dtype": array.dtype.name, "shape": list(array.shape[1:])} for name, array in episode.items()}


def digest_of(episode: Arrays) -> str:
    """A hash of an episode's values."""
    digest = hashlib.sha256()
    for name in sorted(episode):
        digest.update(np.ascontiguousarray(episode[name]).data)
    return digest.hexdigest()[:16]


def write_shard(path: Path, episodes: Sequence[Arrays]) -> None:
    """The episodes go straight into the file. The library would copy them twice, which a recording agent waits for."""
    offsets = np.cumsum([0, *(len(episode["images"]) for episode in episodes)]).tolist()
    notes = json.dumps({"offsets": offsets, "digests": list(map(digest_of, episodes))})
    header: dict[str, Any] = {"__metadata__": {"episodes": notes}}
    pieces, end = [], 0
    # The widest types come first, so that every array is aligned.
    for name, first in sorted(episodes[0].items(), key=lambda item: (-item[1].itemsize, item[0])):
        parts = [np.ascontiguousarray(episode[name], first.dtype.newbyteorder("<")) for episode in episodes]
        start, end = end, end + sum(part.nbytes for part in parts)
        kind = "BOOL" if first.dtype == bool else f"{first.dtype.kind.upper()}{8 * first.itemsize}"
        header[name] = {"dtype": kind, "shape": [offsets[-1], *first.shape[1:]], "data_offsets": [start, end]}
        pieces += [part.data for part in parts]
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    write_atomically(path, len(text).to_bytes(8, "little"), text, *pieces)


def read_offsets(path: Path) -> list[int]:
    with reading(path, SafetensorError), safe_open(path, "numpy") as file:
        return list(json.loads(file.metadata()["episodes"])["offsets"])


def open_shard(path: Path, layout: Layout, offsets: list[int] | None) -> Shard:
    """`offsets` are the manifest's, if it lists the shard."""
    with reading(path, SafetensorError):
        file = safe_open(path, "numpy")
        header = json.loads((file.metadata() or {}).get("episodes", "{}"))
        if offsets is None:
            check_offsets(offsets := header["offsets"], layout)
        arrays = {name: file.get_slice(name) for name in layout}
        for name, array in arrays.items():
            shape, kind = [offsets[-1], *layout[name]["shape"]], layout[name]["dtype"]
            if array.get_shape() != shape or array[:1].dtype != kind:
                raise ValueError(f"{name!r} is not what the manifest describes")
        if header.get("offsets") != offsets:
            return Shard(arrays, offsets, (len(offsets) - 1) * [None])
        if len(header["digests"]) != len(offsets) - 1:
            raise ValueError("it needs a hash for each episode")
        return Shard(arrays, offsets, list(map(str, header["digests"])))


def check_offsets(offsets: list[int], layout: Layout) -> None:
    if offsets[0] != 0 or min(np.diff(offsets)) < 1:
        raise ValueError("episode offsets must rise from 0")
    check_episode_size(max(end - start for start, end in pairwise(offsets)), layout)


def check_episode_size(frames: int, layout: Layout) -> None:
    check_integer("The number of frames in an episode", frames, 1, MAX_EPISODE_FRAMES)
    height, width, channels = layout["images"]["shape"]
    for side in (height, width):
        check_integer("An image's side", side, 1, MAX_STORED_SIDE)
    if np.dtype(layout["images"]["dtype"]) != np.uint8 or channels != 3:
        raise OrsaError("images must be uint8, with 3 channels.")
    frame_bytes = sum(np.dtype(one["dtype"]).itemsize * np.prod(one["shape"], dtype=float) for one in layout.values())
    if frames * frame_bytes > MAX_EPISODE_BYTES:
        raise OrsaError(f"An episode is over the limit of {MAX_EPISODE_BYTES >> 30} GB: split it.")
