import copy
import json
import pickle

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import orsa_gym
from orsa_gym import OrsaError, SlotSpace, SlotSpec
from orsa_gym.spec import spec_entries, spec_from_entries
from tests.support import PARTIAL

SPEC = SlotSpec(8, {"position": slice(2, 5), "mass": slice(-1, None)}, bounded=True, background=True)
ENDS = st.none() | st.integers(-10, 10)


@given(ENDS, ENDS)
def test_a_part_picks_the_numbers_of_its_slice_or_is_refused(start, stop):
    numbers = np.arange(8)[start:stop]
    if len(numbers) == 0 or (stop or 0) > 8:
        with pytest.raises(OrsaError, match="'code' must be a slice"):
            SlotSpec(8, {"code": slice(start, stop)})
    else:
        assert SlotSpec(8, {"code": slice(start, stop)}).parts == {"code": slice(numbers[0], numbers[-1] + 1)}


@pytest.mark.parametrize(
    ("size", "parts", "cause"),
    [
        (0, {}, "size"),
        (8, {"position": slice(2)}, "must have 3 numbers"),
        (8, {"code": slice(0, 8, 2)}, "must be a slice"),
        (8, {"code": (0, 3)}, "must be a slice"),
    ],
)
def test_a_bad_spec_is_named(size, parts, cause):
    with pytest.raises(OrsaError, match=cause):
        SlotSpec(size, parts)


def test_a_bounded_space_leaves_only_the_position_free():
    space = SlotSpace(SPEC, 2)
    assert space.high.tolist() == (-space.low).tolist() == 2 * [[1, 1, np.inf, np.inf, np.inf, 1, 1, 1]]
    assert np.isinf(SlotSpace(SlotSpec(8), 2).high).all()


def test_a_spec_survives_json_copying_and_pickling():
    space = gym.spaces.Dict(slots=SlotSpace(SPEC, 2))
    assert spec_from_entries(json.loads(json.dumps(spec_entries(SPEC)))) == SPEC
    assert copy.deepcopy(space)["slots"].spec == pickle.loads(pickle.dumps(space))["slots"].spec == SPEC


def test_the_spec_of_a_vector_env_finds_the_objects_positions(model):
    envs = orsa_gym.VectorSlotObservation(gym.make_vec("OrsaRoom-Full-v0", 4, ground_truth=True), model)
    observation, info = envs.reset(seed=0)
    spec = envs.single_observation_space["slots"].spec
    positions = observation["slots"][:, int(spec.background) :, spec.parts["position"]]
    apart = np.linalg.norm(info["object_positions"][:, :, None] - positions[:, None], axis=-1).min(2)
    assert np.median(apart[info["object_present"]]) < 0.1
    assert orsa_gym.SlotObservation(gym.make(PARTIAL), model).observation_space["slots"].spec == spec
