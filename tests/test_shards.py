import numpy as np
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from orsa_gym.data.shards import read_offsets, write_shard

TYPES = ["bool", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8", ">i4", ">f8"]
LAYOUTS = st.dictionaries(
    st.text(min_size=1, max_size=5), st.tuples(st.sampled_from(TYPES), st.lists(st.integers(0, 3), max_size=2))
)


@given(LAYOUTS, st.lists(st.integers(1, 4), min_size=1, max_size=3))
def test_the_safetensors_library_reads_a_shard_as_the_joined_episodes(tmp_path_factory, layout, lengths):
    rng, layout = np.random.default_rng(0), layout | {"images": ("u1", [1, 1, 3])}
    episodes = [
        {name: rng.integers(100, size=(length, *shape)).astype(kind) for name, (kind, shape) in layout.items()}
        for length in lengths
    ]
    write_shard(path := tmp_path_factory.mktemp("shard") / "shard.safetensors", episodes)
    read = safetensors.numpy.load_file(path)
    assert (read.keys(), np.diff(read_offsets(path)).tolist()) == (layout.keys(), lengths)
    for name, array in read.items():
        joined = np.concatenate([episode[name] for episode in episodes])
        assert np.array_equal(array, joined)
        assert array.dtype.name == joined.dtype.name
