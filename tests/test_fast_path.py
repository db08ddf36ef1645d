"""The wrappers' fast path gives what plain torch gives, and steps aside where it could not."""

import copy

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from torch.nn import functional

import orsa_gym
from orsa_gym.models.any.model import AnyState
from orsa_gym.models.fast import recording
from orsa_gym.models.fast.graph import Untraceable
from orsa_gym.models.fast.runner import FastPath
from orsa_gym.models.fast.tracer import trace

PARTIAL, SMALL = "OrsaRoom-Partial-v0", "orsa-t-small-room-v1"
MODELS = ["orsa-t-geo-room-v1", "orsa-t-any-v1", SMALL]

pytestmark = pytest.mark.filterwarnings("error:The fast path failed")


def played(model, count=3, steps=4, **options):
    envs = orsa_gym.VectorSlotObservation(gym.make_vec(PARTIAL, count), model, device="cpu", **options)
    return np.stack(
        [envs.reset(seed=0)[0]["slots"]] + [envs.step(np.ones(count, int))[0]["slots"] for _ in range(steps)]
    )


def compared(memory):
    """A query of `orsa-t-any` holds a centre times a gain of up to 3,000, which magnifies rounding. Cap it at 50."""
    tensors = list(memory)
    if isinstance(memory.state, AnyState):
        queries = memory.state.last.queries
        products, gains, peak = queries.split(queries.shape[-1] // 2, -1)
        (index,) = (n for n, each in enumerate(tensors) if each is queries)
        tensors[index] = torch.cat([products / (gains.abs() / 50).clamp(min=1), gains, peak], -1)
    return tensors


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("size", [(64, 64), (72, 100)])
def test_each_step_is_torchs_own(name, size):
    """Five frames go through pieces of three, and some show nothing. Both start each step from one memory."""
    model, envs, rng = orsa_gym.load_model(name, "cpu"), gym.make_vec(PARTIAL, 5), np.random.default_rng(0)
    fast, memory, seen = FastPath(3, 2), model.initial_memory(5).detach(), envs.reset(seed=0)[0]
    tolerance = 2e-2 if "geo" in name else 5e-3  # the traces', since the light's filter magnifies rounding
    for step in range(8):
        images = functional.interpolate(torch.from_numpy(seen["image"]).movedim(-1, 1), size).movedim(1, -1) * (
            step != 3
        )
        depths = rng.uniform(2, 3, (5, *size)) if size != (64, 64) else None
        reset = np.arange(5) == step
        with torch.inference_mode():
            ours, presence = fast.observe(model, images, seen["pose"], memory, reset, None, depths)
            memory = model.observe(images, seen["pose"], memory, reset, depths=depths)
        torch.testing.assert_close(compared(ours), compared(memory), atol=tolerance, rtol=5e-3)
        torch.testing.assert_close(presence, model.presence(memory.slots), atol=5e-3, rtol=0)
        seen = envs.step(rng.integers(3, size=5))[0]


def test_threads_change_no_digit():
    np.testing.assert_array_equal(played(SMALL, 20, num_threads=1), played(SMALL, 20, num_threads=2))


@pytest.mark.parametrize("through_data", [False, True])
def test_weights_that_the_caller_changes_take_effect_at_once(through_data):
    model = orsa_gym.load_model(SMALL, "cpu")
    envs = [orsa_gym.SlotObservation(gym.make(PARTIAL), model, fast=fast) for fast in (True, False)]
    before = envs[0].reset(seed=0)[0]["slots"]
    with torch.no_grad():
        (model.initial.data if through_data else model.initial).mul_(-1)
    ours, plain = (env.reset(seed=0)[0]["slots"] for env in envs)
    copied = copy.deepcopy(envs[0]).reset(seed=0)[0]["slots"]
    assert np.abs(ours - before).max() > 0.1
    assert np.array_equal(ours, plain) and np.array_equal(ours, copied)  # noqa: PT018


def test_a_hook_sees_every_frame():
    model, calls = orsa_gym.load_model(SMALL, "cpu"), []
    model.encoder.register_forward_hook(lambda *_: calls.append(1))
    played(model, steps=4)
    assert len(calls) == 5


def test_a_step_that_cannot_be_recorded_warns_and_runs_in_torch(monkeypatch):
    monkeypatch.setattr(recording, "_recordings", {})
    monkeypatch.setattr("orsa_gym.models.fast.tracer._FORMS", {})
    with pytest.warns(UserWarning, match="no form in ONNX"):
        np.testing.assert_array_equal(played(SMALL), played(SMALL, fast=False))


def test_selected_rows_may_be_any_number():
    def doubled_where_positive(inputs):
        rows = (inputs["x"][:, 0] > 0).nonzero()[:, 0]
        chosen = inputs["x"][rows]
        return {"y": inputs["x"].index_copy(0, rows, torch.cat([2 * chosen[:, :1], torch.ones_like(chosen[:, 1:])], 1))}

    session = onnxruntime.InferenceSession(trace(doubled_where_positive, {"x": torch.ones(3, 2)}).SerializeToString())
    for given, expected in [([[1, 5], [-1, 6], [3, 7]], [[2, 1], [-1, 6], [6, 1]]), (3 * [[-1, 0]], 3 * [[-1, 0]])]:
        assert session.run(None, {"x": np.float32(given)})[0].tolist() == expected


@pytest.mark.parametrize("function", [lambda x: x if x.sum() > 0 else -x, lambda x: [x[:1].add_(1), x + 1][1]])
def test_a_branch_on_a_value_and_a_change_through_a_view_are_refused(function):
    with pytest.raises(Untraceable):
        trace(lambda inputs: {"y": function(inputs["x"])}, {"x": torch.ones(3)})
