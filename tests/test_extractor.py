"""The extractor follows the slots' spec, and reads stacked frames."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import StackedObservations, VecFrameStack

from orsa_gym import OrsaError, SlotSpace, SlotSpec
from orsa_gym.models.devices import tracing
from orsa_gym.sb3 import SlotExtractor, SlotPolicy, load_agent, make_slot_env, policy
from tests.support import PARTIAL

POSITION, COLOR, FORM = {"position": slice(0, 3)}, {"chromaticity": slice(3, 6)}, {"form": slice(6, 8)}
SPEC = SlotSpec(9, POSITION | COLOR | FORM, bounded=True)


def space_of(slots):
    rest = {"presence": (0, 1, slots.shape[:1]), "agent": (-1, 1, (4,)), "goal": (0, 1, (2,))}
    return spaces.Dict({"slots": slots} | {key: spaces.Box(*box) for key, box in rest.items()})


def made(space, **options):
    """With no layer at zero, so that every part counts."""
    torch.manual_seed(0)
    extractor = SlotExtractor(space, **options)
    for weight in extractor.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    return extractor


def sample(space, seed):
    space.seed(seed)
    return {key: torch.tensor(value)[None] for key, value in space.sample().items()}


@pytest.mark.parametrize("parts", [{}, POSITION, COLOR, FORM, POSITION | COLOR, {"color": slice(3, 6)}])
def test_the_spec_alone_chooses_the_parts(parts):
    space = space_of(SlotSpace(SlotSpec(64, parts, bounded=True), 5))
    extractor = made(space)
    assert (extractor.place is not None) == ("position" in parts)
    assert (extractor.lookup is not None) == bool(parts.keys() & (COLOR | FORM))
    assert extractor(sample(space, 0)).shape == (1, extractor.features_dim)


def test_bounds_like_a_geo_models_ask_for_nothing():
    bounds = SlotSpace(SlotSpec(64, POSITION, bounded=True), 5)
    extractor = SlotExtractor(space_of(spaces.Box(bounds.low, bounds.high)))
    assert extractor.place is extractor.passage is extractor.lookup is None


def test_parts_are_read_wherever_the_spec_puts_them():
    moved = SlotSpec(9, {"chromaticity": slice(0, 3), "form": slice(3, 5), "position": slice(6, 9)}, bounded=True)
    usual, other = (made(space_of(SlotSpace(spec, 5))) for spec in (SPEC, moved))
    seen = sample(space_of(SlotSpace(SPEC, 5)), 0)
    torch.testing.assert_close(other(seen | {"slots": seen["slots"].roll(-3, -1)}), usual(seen))


@given(st.tuples(st.floats(-3, 3), st.floats(-3, 3)))
def test_moving_the_world_and_the_destination_together_changes_nothing(shift):
    space = space_of(SlotSpace(SPEC, 5))
    seen, moved = sample(space, 0), sample(space, 0)
    moved["slots"][..., :2] += torch.tensor(shift)
    moved["agent"][..., :2] += torch.tensor(shift)
    before, after = made(space)(seen), made(space, destination=shift)(moved)
    torch.testing.assert_close(after[:, :65], before[:, :65], atol=1e-4, rtol=1e-4)
    assert not torch.allclose(
        made(space, destination=(shift[0] + 1, shift[1]))(moved)[:, :65], before[:, :65], atol=1e-3
    )


@given(st.integers(0, 1000), st.integers(2, 4))
def test_both_ways_of_stacking_give_the_same_features_and_earlier_frames_count(seed, count):
    space = space_of(SlotSpace(SPEC, 5))
    frames = [sample(space, seed + n) for n in range(count)]
    on_last = made(StackedObservations(1, count, space).stacked_observation_space, spec=SPEC)
    on_first = made(batch_space(space, count), spec=SPEC)
    joined = {key: torch.cat([frame[key] for frame in frames], -1) for key in space}
    stacked = {key: torch.stack([frame[key] for frame in frames], 1) for key in space}
    torch.testing.assert_close(on_first(stacked), on_last(joined))

    order = torch.tensor([3, 0, 4, 1, 2])
    shuffled = stacked | {key: stacked[key][:, :, order] for key in ("slots", "presence")}
    torch.testing.assert_close(on_first(shuffled), on_first(stacked), atol=1e-4, rtol=1e-4)
    stacked["slots"][:, 0] += 1
    assert not torch.allclose(on_first(stacked), on_last(joined), atol=1e-4)


def test_ppo_trains_on_stacked_slots_and_says_that_the_spec_was_dropped(model):
    envs = VecFrameStack(make_slot_env(PARTIAL, 2, model=model), 2)
    with pytest.warns(UserWarning, match="'spec': model.spec"):
        ppo = PPO(SlotPolicy, envs, n_steps=4, batch_size=8, seed=0)
    before = ppo.policy.features_extractor.history.weight.clone()
    assert not torch.equal(ppo.learn(8).policy.features_extractor.history.weight, before)


def test_a_spec_of_other_slots_is_refused():
    with pytest.raises(OrsaError, match="with 9 numbers"):
        SlotExtractor(space_of(spaces.Box(-np.inf, np.inf, (5, 12))), spec=SPEC)


def test_sb3s_own_zip_from_the_first_release_loads(tmp_path, model):
    """It names the policy by this module, and has a plain Box for the slots."""
    shipped, envs = load_agent(PARTIAL, "cpu", model=model).policy, make_slot_env(PARTIAL, model=model)
    envs.observation_space = shipped.observation_space
    ppo = PPO(policy.SlotPolicy, envs, n_steps=8, batch_size=8)
    ppo.policy.load_state_dict(shipped.state_dict())
    ppo.save(tmp_path / "ppo")
    seen = shipped.obs_to_tensor(envs.reset())[0]
    assert PPO.load(tmp_path / "ppo").policy.predict_values(seen) == shipped.predict_values(seen)


def test_with_relations_it_learns_to_pick_the_twin_of_a_slot_that_stands_apart():
    """The codes are new in every scene, and two other slots are twins as well, so only comparing can tell."""
    torch.manual_seed(0)
    slots = SlotSpace(SlotSpec(9, {"position": slice(0, 3)}), 6)
    extractor = SlotExtractor(spaces.Dict(slots=slots, agent=spaces.Box(-1, 1, (4,))), pushing=False, relations=True)
    head = torch.nn.Linear(extractor.features_dim, 2)
    optimizer = torch.optim.Adam([*extractor.parameters(), *head.parameters()], 5e-3)
    for _ in range(200):
        places, codes = 4 * torch.rand(32, 6, 3) * torch.tensor([1, 1, 0]) - 2, torch.randn(32, 4, 6)
        places[:, 0, 0] -= 7
        seen = {"slots": torch.cat([places, codes[:, [0, 0, 1, 1, 2, 3]]], -1), "agent": torch.eye(4)[32 * [2]]}
        loss = (head(extractor(seen)) - places[:, 1, :2]).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert loss < 0.2 * places[:, 1, :2].var()


@pytest.mark.parametrize("share", [0.0, 0.3, 1.0])
def test_leaving_absent_slots_out_changes_nothing(share):
    space = space_of(SlotSpace(SlotSpec(64, POSITION | {"free_distance": slice(3, 4)}, bounded=True), 24))
    extractor, rows = made(space, relations=True), [sample(space, seed) for seed in range(40)]
    seen = {key: torch.cat([row[key] for row in rows]) for key in space.spaces}
    seen["presence"] *= torch.rand_like(seen["presence"]) < share
    with tracing():
        with_all = extractor(seen)
    torch.testing.assert_close(extractor(seen), with_all, atol=1e-4, rtol=1e-4)


def test_the_policy_sees_a_wall_come_nearer():
    envs = make_slot_env(PARTIAL, seed=0, model="orsa-t-any-v1")
    extractor, seen = made(envs.observation_space), {key: torch.tensor(value) for key, value in envs.reset().items()}
    nearer = seen["slots"].clone()
    nearer[:, 0, envs.observation_space["slots"].spec.parts["free_distance"]] -= 0.1
    assert ((extractor(seen) - extractor(seen | {"slots": nearer})) > 0.1).sum() == 9


def test_a_gain_is_the_same_as_scaling_that_part():
    space = space_of(SlotSpace(SPEC, 5))
    seen, scale = sample(space, 0), torch.tensor([1, 1, 1, 1, 1, 1, 0.25, 0.25, 1])
    with_gain, without = made(space, traits=False, gains={"form": 0.25}), made(space, traits=False)
    torch.testing.assert_close(with_gain(seen), without(seen | {"slots": scale * seen["slots"]}))
    with pytest.raises(OrsaError, match="from"):
        SlotExtractor(space, gains={"from": 0.25})
