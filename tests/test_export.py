"""Exported graphs, run by ONNX Runtime, against plain torch."""

import json
import re

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from stable_baselines3 import PPO, SAC

import orsa_gym
from orsa_gym import Camera, OrsaError
from orsa_gym.cli.main import main
from orsa_gym.models.interface.tensors import tensors_of
from orsa_gym.models.presets import new_model
from orsa_gym.sb3 import SlotExtractor, SlotPolicy, load_agent, make_slot_env, save_agent
from orsa_gym.workflows.export.rewrites import Rewrites
from tests.own_models import Palette
from tests.support import FOREIGN_KEYS, PARTIAL, ROOT, Foreign, stacked


class Graph:
    """It carries its own memory."""

    def __init__(self, path):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(path, options)
        self.inputs = {each.name: each.shape for each in self.session.get_inputs()}
        self.memory = np.zeros(self.inputs["memory"], np.float32)

    def __call__(self, **inputs):
        names = [each.name for each in self.session.get_outputs()]
        outputs = dict(zip(names, self.session.run(None, inputs | {"memory": self.memory}), strict=True))
        self.memory = outputs["next_memory"].copy()
        return outputs


def step_both(graph, agent, seen):
    """The graph's outputs for one observation, and the probabilities that the agent's policy has in torch."""
    outputs = graph(**{name: seen[name][None] for name in graph.inputs if name != "memory"})
    tensors = agent.policy.obs_to_tensor({key: seen[key] for key in seen if key != "image"})[0]
    return outputs, agent.policy.get_distribution(tensors).distribution.probs.detach()


@pytest.fixture(scope="module")
def agent_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "agent.onnx"
    assert main(["export", PARTIAL, "--out", str(path)]) == 0
    return path


def test_an_agent_has_the_slots_and_the_policy_that_it_has_in_torch(agent_file, capfd):
    """The filters magnify rounding: in torch alone, a pose's last digit can move an object's `form` by 0.08."""
    graph, agent, errors = Graph(agent_file), load_agent(PARTIAL, "cpu"), []
    assert not capfd.readouterr().err
    with agent.wrap(gym.make(PARTIAL), keep_image=True, fast=False) as env:
        seen = env.reset(seed=1)[0]
        for _ in range(80):
            outputs, expected = step_both(graph, agent, seen)
            np.testing.assert_allclose(outputs["probabilities"], expected, atol=2e-2)
            np.testing.assert_allclose(outputs["presence"][0], seen["presence"], atol=2e-2)
            errors.append(np.abs(outputs["slots"][0] - seen["slots"]))
            assert outputs["action"] == outputs["probabilities"].argmax()
            seen, _, *ends, _ = env.step(outputs["action"][0])
            if any(ends):
                seen, graph.memory = env.reset()[0], 0 * graph.memory
    assert np.array(errors)[:, 1:, :3].max() < 1e-2  # the objects' positions
    assert np.quantile(errors, 0.999) < 1e-2
    assert np.mean(errors) < 2e-4


def test_an_agent_with_relations_on_the_small_model_has_the_policy_that_it_has_in_torch(tmp_path):
    envs = make_slot_env(PARTIAL, 1, model="orsa-t-small-room-v1", device="cpu", fast=False)
    learner = PPO(SlotPolicy, envs, policy_kwargs={"features_extractor_kwargs": {"relations": True}}, device="cpu")
    torch.manual_seed(0)
    for weight in (*learner.policy.features_extractor.relations.parameters(), learner.policy.action_net.weight):
        torch.nn.init.normal_(weight, std=0.2)  # they start at or near zero
    save_agent(learner, tmp_path / "agent")
    graph, agent = (
        Graph(orsa_gym.export(tmp_path / "agent", tmp_path / "a.onnx")),
        load_agent(tmp_path / "agent", "cpu"),
    )
    with agent.wrap(gym.make(PARTIAL), keep_image=True, fast=False) as env:
        for seen in [env.reset(seed=1)[0], *(env.step(1)[0] for _ in range(6))]:
            outputs, expected = step_both(graph, agent, seen)
            np.testing.assert_allclose(outputs["probabilities"], expected, atol=1e-3)


def test_a_file_describes_its_slots_and_holds_no_paths(agent_file):
    described = json.loads(Graph(agent_file).session.get_modelmeta().custom_metadata_map["orsa-gym"])
    assert (described["parts"]["position"], described["parts"]["evidence"]) == ([0, 3], [63, 64])
    assert (
        described["model_hash"] == json.loads((ROOT / f"agents/{PARTIAL}/config.json").read_text())["encoder"]["hash"]
    )
    assert str(ROOT).encode() not in agent_file.read_bytes()


def test_the_example_plays_well_without_torch(agent_file, python):
    run = python(ROOT / "examples/onnx_agent.py", agent_file, "--episodes", "10")
    assert re.search(r"Success: (1\.00|0\.[89]0) over 10 episodes. Imported torch: False", run.stdout), run


def test_the_small_model_fits_images_and_forgets_one_scene_as_in_torch(views, tmp_path):
    model, memory = orsa_gym.load_model("orsa-t-small-room-v1", "cpu"), None
    graph = Graph(orsa_gym.export(model, tmp_path / "small.onnx", batch_size=2, size=(96, 128)))
    images = stacked(views, "images", 2).repeat(3, 2).repeat(2, 3)[:, :, ::2]
    for view, poses in enumerate(stacked(views, "poses", 2).swapaxes(0, 1)):
        reset = np.array([False, view == 5])
        graph.memory[reset] = 0
        with torch.no_grad():
            memory = model.observe(images[:, view], poses, memory, reset)
        outputs = graph(image=images[:, view], pose=poses)
        np.testing.assert_allclose(outputs["slots"], memory.slots, atol=2e-2)
        np.testing.assert_allclose(outputs["presence"], model.presence(memory.slots), atol=2e-2)


def test_the_general_model_keeps_the_state_that_it_keeps_in_torch(views, tmp_path):
    """It is untrained, so its thresholds are lowered until it holds tracks. The images are noise, which has no ties."""
    torch.manual_seed(0)
    model = new_model("orsa-t-any", camera=Camera(60), least_objectness=1e-6, forget_below=1e-6).eval()
    model.refiner.unmatched[-1].bias.data[0] += 1
    camera, rng, memory = Camera(50, floor=-1), np.random.default_rng(0), model.initial_memory(2, 5)
    graph = Graph(orsa_gym.export(model, tmp_path / "any.onnx", batch_size=2, camera=camera, num_slots=5, depth=True))
    for poses in stacked(views, "poses", 2).swapaxes(0, 1)[:4]:
        images, depths = rng.integers(256, size=(2, 64, 64, 3), dtype=np.uint8), 1 + rng.random((2, 64, 64), np.float32)
        depths[:, :8], depths[:, 8:12], depths[:, 12:16] = np.nan, np.inf, 0
        with torch.no_grad():
            memory = model.observe(images, poses, memory, camera=camera, depths=depths)
        outputs = graph(image=images, pose=poses, depth=depths)
        state = np.hstack([part.reshape(2, -1) for part in tensors_of(memory.state)])
        np.testing.assert_allclose(outputs["next_memory"][:, 1:], state, atol=1e-3, rtol=1e-3)
        np.testing.assert_allclose(outputs["slots"], memory.slots.detach(), atol=1e-3)
    assert memory.state.tracks.used.any()


@pytest.mark.parametrize("algorithm", [PPO, SAC])
def test_a_continuous_agent_on_a_users_model_acts_as_it_predicts(algorithm, tmp_path):
    torch.manual_seed(0)
    env = Foreign(size=(16, 16))
    env.action_space = gym.spaces.Box(np.float32([-3, 1]), np.float32([1, 2]))
    model = Palette(Palette.config_class(preset="tests.own_models:Palette", image_size=(16, 16), slot_size=8))
    options = {"policy_kwargs": {"features_extractor_class": SlotExtractor}, "device": "cpu"}
    options |= {"buffer_size": 10} if algorithm is SAC else {}
    save_agent(algorithm("MultiInputPolicy", orsa_gym.SlotObservation(env, model, **FOREIGN_KEYS), **options), tmp_path)
    agent, graph = load_agent(tmp_path, "cpu"), Graph(orsa_gym.export(tmp_path, tmp_path / "agent.onnx"))
    seen = agent.wrap(env, keep_image=True).reset()[0]
    image = seen.pop("rgb")[None]
    outputs = graph(rgb=image, **{key: np.float32(seen[key])[None] for key in ("camera_pose", "battery")})
    np.testing.assert_allclose(outputs["action"][0], agent.predict(seen, deterministic=True)[0], atol=1e-4)


def test_the_policy_alone_goes_through_torchs_own_exporter(model, monkeypatch):
    class Greedy(torch.nn.Module):
        def __init__(self, policy):
            super().__init__()
            self.policy = policy

        def forward(self, seen):
            return self.policy(seen, deterministic=True)[:2]

    monkeypatch.setattr(torch.distributions.Distribution, "_validate_args", False)
    envs = make_slot_env(PARTIAL, 2, seed=0, model=model)
    greedy = Greedy(PPO(SlotPolicy, envs, device="cpu").policy).eval()
    seen = greedy.policy.obs_to_tensor(envs.reset())[0]
    program = torch.onnx.export(greedy, (), kwargs={"seen": seen}, dynamo=True, verbose=False)
    torch.testing.assert_close(tuple(program(seen=seen)), greedy(seen), atol=1e-4, rtol=0)


def test_the_written_out_solve_pivots():
    torch.manual_seed(0)
    matrices, sides = torch.randn(50, 8, 8).double() * (1 - torch.eye(8)), torch.randn(50, 8, 3).double()
    with Rewrites():
        solved = torch.linalg.solve_ex(matrices, sides).result
    np.testing.assert_allclose(solved, np.linalg.solve(matrices, sides), atol=1e-8)


def test_a_step_that_reads_a_value_is_refused_in_one_line(tmp_path, capfd):
    class Peeking(Palette):
        def step(self, state, frames):
            return super().step(state, frames) if frames.images.sum() > 0 else state

    model = Peeking(Palette.config_class())
    with pytest.raises(OrsaError, match=r"^This cannot be written as ONNX \(.*data-dependent.*$"):
        orsa_gym.export(model, tmp_path / "model.onnx")
    assert model.training
    assert not list(tmp_path.iterdir())
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("nothing --out a.onnx", "Unknown model or agent 'nothing'.*orsa-t-geo-room-v1.*OrsaRoom-Full-v0"),
        (". --out a.onnx", "config.json"),
        ("orsa-t-geo-room-v1 --out a.pt", "ends in .onnx"),
        ("orsa-t-geo-room-v1 --out a.onnx --batch-size 0", "batch_size"),
        ("orsa-t-geo-room-v1 --out a.onnx --num-slots 1", "num_slots"),
        ("orsa-t-geo-room-v1 --out a.onnx --size 4 4", "side"),
        ("orsa-t-geo-room-v1 --out a.onnx --depth", "reads no depths"),
        ("orsa-t-geo-room-v1 --out a.onnx --floor 0", "needs --fovy"),
        (f"{PARTIAL} --out a.onnx --fovy 50", "keeps the camera"),
    ],
)
def test_a_bad_option_is_named(arguments, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["export", *arguments.split()]) == 1
    assert re.fullmatch(f"orsa-gym: .*{cause}.*\n", capsys.readouterr().err)


def test_an_agent_without_an_encoder_is_refused(tmp_path):
    save_agent(PPO("MultiInputPolicy", gym.make(PARTIAL, observation="state"), device="cpu"), tmp_path)
    with pytest.raises(OrsaError, match="has no encoder"):
        orsa_gym.export(tmp_path, tmp_path / "agent.onnx")
