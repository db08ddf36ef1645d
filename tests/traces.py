"""Multi-step traces of the rooms, the models and the agents.

`stored/v1/traces.npz` holds what 0.1.0 gave. Only names that 0.1.0 exported are used here, so that any release can run
these functions.
"""

import hashlib
import json
import zlib

import gymnasium as gym
import numpy as np
import safetensors.torch
import torch

import orsa_gym
from orsa_gym.sb3 import load_agent

ROOMS = [f"OrsaRoom-{name}-v0" for name in ("Partial", "Full", "Shape", "OddOneOut", "Recall", "Push")]
MODELS = {"orsa-t-geo-room-v1": "OrsaRoom-Partial-v0", "lorm-small-room-v1": "OrsaRoom-Full-v0"}
PRESETS = ["orsa-t-geo", "orsa-geo", "orsa-t", "orsa", "mulmon", "lorm", "lorm-small"]


def columns(rows):
    return {name: np.array([row[name] for row in rows], np.float32) for name in rows[0]}


def room_trace(env_id):
    """120 steps of two rooms, which outlast every time limit. An image is kept as the means of its 16x16 blocks."""
    envs, rows = gym.make_vec(env_id, 2), []
    envs.reset(seed=5)
    for actions in np.random.default_rng(0).choice(3, (120, 2), p=[0.6, 0.3, 0.1]):
        seen, reward, terminated, truncated, info = envs.step(actions)
        seen["image"] = seen["image"].reshape(2, 4, 16, 4, 16, 3).mean((2, 4))
        ends = {"terminated": terminated, "truncated": truncated, "scene": info["scene_seed"] % 2**20}
        rows.append(seen | ends | {"reward": reward})
    return columns(rows)


def model_trace(name):
    """16 steps of two rooms, of which the second is forgotten halfway."""
    model, envs, memory, rows = orsa_gym.load_model(name, "cpu"), gym.make_vec(MODELS[name], 2), None, []
    envs.reset(seed=3)
    for step in range(16):
        seen = envs.step(np.full(2, int(step % 5 < 4)))[0]
        with torch.no_grad():
            memory = model.observe(seen["image"], seen["pose"], memory, np.array([False, step == 8]))
        rows.append({"slots": memory.slots.numpy(), "presence": model.presence(memory.slots).numpy()})
    return columns(rows)


def agent_trace(env_id, actions=None):
    """20 of a shipped agent's likeliest actions. Given `actions`, it takes those, so that a near tie is harmless."""
    agent, rows = load_agent(env_id, "cpu"), []
    with agent.make_env() as env, torch.no_grad():
        seen = env.reset(seed=1)[0]
        for step in range(20):
            tensors = agent.policy.obs_to_tensor(seen)[0]
            chances = agent.policy.get_distribution(tensors).distribution.probs[0].numpy()
            action = int(chances.argmax() if actions is None else actions[step])
            rows.append({"chances": chances, "value": agent.policy.predict_values(tensors).item(), "action": action})
            seen, _, *ends, _ = env.step(action)
            if any(ends):
                seen = env.reset()[0]
    return columns(rows)


def made_up_weights(shapes):
    """Weights that depend on their names and shapes alone, so that a test need not store them."""
    return {
        name: torch.tensor(np.random.default_rng(zlib.crc32(name.encode())).integers(-64, 65, shape) / 512).float()
        for name, shape in shapes.items()
    }


def preset_trace(folder):
    """Three views through a stored model."""
    model, memory, rows = orsa_gym.load_model(folder, "cpu"), None, []
    images = np.random.default_rng(0).integers(256, size=(3, 1, 4, 4, 3), dtype=np.uint8).repeat(4, 2).repeat(4, 3)
    for image, pose in zip(images, orsa_gym.look_at([[2, 0, 1], [0, 2, 1], [-2, 1, 1]], (0, 0, 0)), strict=True):
        with torch.no_grad():
            memory = model.observe(image, pose[None], memory)
        rows.append({"slots": memory.slots.numpy()})
    return columns(rows)


def write_preset(folder, entry):
    """A model's folder in format version 1, from an entry of `stored/v1/presets.json`."""
    content = safetensors.torch.save(made_up_weights(entry["shapes"]))
    sha256 = hashlib.sha256(content).hexdigest()
    (folder / f"weights-{sha256[:12]}.safetensors").write_bytes(content)
    index = {"format": "orsa-gym-model", "format_version": 1, "model": entry["model"], "made_with": {}}
    (folder / "config.json").write_text(json.dumps(index | {"sha256": sha256}))
    return folder
