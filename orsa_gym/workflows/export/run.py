"""Choosing what to export, and checking the caller's options."""

import json
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from orsa_gym._errors import OrsaError, check_choice, check_integer
from orsa_gym._files import VERSION, PathLike, check_writable, index_path, read_json, write_atomically
from orsa_gym.camera import Camera, camera_entries
from orsa_gym.models.devices import in_float32
from orsa_gym.models.fitting import Size, as_size
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.loading import model_hash, obtain_model, shipped_models
from orsa_gym.sb3.agents import load_agent, shipped_agents
from orsa_gym.workflows.export.agent import AgentStep, image_size
from orsa_gym.workflows.export.step import Source, Step

_LARGEST_BATCH = 4096


def export(
    source: PathLike | SlotModel,
    out: PathLike,
    *,
    batch_size: int = 1,
    size: int | Size | None = None,
    camera: Camera | None = None,
    num_slots: int | None = None,
    depth: bool = False,
    trust_code: bool = False,
) -> Path:
    """Write a model's step, or an agent with its encoder, as ONNX. It needs the extra `onnx`.

    Args:
        source: A model or its name, an environment id for its shipped agent, or the folder of either.
        out: A file whose name ends in `.onnx`. One that is there is replaced.
        batch_size: How many scenes the graph takes at once.
        size: The images' side, or their height and width. By default those of an agent's room, or else the model's.
        camera: For a model; by default that of its training data.
        num_slots: For a model; by default its own number.
        depth: Whether a model that reads depths is given them.
        trust_code: Allow Python code from inside the folder.
    """
    path = Path(out)
    if path.suffix != ".onnx" or path.is_dir():
        raise OrsaError(f"Cannot export to {path}: name a file that ends in .onnx.")
    check_writable(path.parent)
    check_integer("batch_size", batch_size, 1, _LARGEST_BATCH)
    check_choice("value for depth", depth, (False, True))
    if not find_spec("onnxscript"):
        raise OrsaError("Exporting needs the extra 'onnx': run pip install onnxscript.")
    from orsa_gym.workflows.export.tracing import to_onnx

    graph: Step | AgentStep
    with in_float32(torch.device("cpu")):
        if isinstance(source, SlotModel) or not _is_agent(source):
            model = deepcopy(obtain_model(source, "cpu", trust_code))  # the caller's may be in training mode
            if depth and not model.reads_depths:
                raise OrsaError(f"{model.config.preset} reads no depths: leave depth out.")
            camera = model._inputs.camera(camera)
            graph = step = Step(model, [Source("image", "pose", "depth" if depth else None, camera)], num_slots)
        else:
            if camera is not None or num_slots is not None or depth:
                raise OrsaError("An agent keeps the camera, slots and depths of its training: leave those options out.")
            agent = load_agent(source, "cpu", trust_code=trust_code)
            graph = AgentStep(agent)
            step, size = graph.step, image_size(agent) if size is None else size
        example = graph.example(batch_size, as_size(step.model.config.image_size if size is None else size))
        write_atomically(path, to_onnx(graph, example, {"orsa-gym": json.dumps(_description(step))}))
    return path


def _is_agent(source: PathLike) -> bool:
    agents, models = shipped_agents(), shipped_models()
    if source in agents or source in models:
        return source in agents
    if not Path(source).is_dir():
        raise OrsaError(
            f"Unknown model or agent {str(source)!r}: give a folder, or one of {', '.join([*models, *agents])}."
        )
    index = index_path(Path(source), "agent")
    entries = read_json(index) if index.is_file() else None
    return isinstance(entries, dict) and entries.get("format") == "orsa-gym-agent"


def _description(step: Step) -> dict[str, Any]:
    model, spec = step.model, step.model.spec
    return {
        "version": VERSION,
        "preset": model.config.preset,
        "model_hash": model_hash(model),
        "cameras": [camera_entries(source.camera) for source in step.sources],
        "parts": {name: part.indices(spec.size)[:2] for name, part in spec.parts.items()},
    }
