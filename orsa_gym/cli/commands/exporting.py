"""The command that writes ONNX."""

from pathlib import Path
from typing import Any

from orsa_gym._errors import OrsaError
from orsa_gym._trust import guarding_imports
from orsa_gym.camera import Camera


def export(
    source: str,
    /,
    *,
    out: Path,
    batch_size: int = 1,
    size: tuple[int, int] | None = None,
    num_slots: int | None = None,
    depth: bool = False,
    fovy: float | None = None,
    axes: str | None = None,
    up: str | None = None,
    floor: float | None = None,
    trust_code: bool = False,
) -> None:
    """Write a model's step, or an agent with its encoder, as ONNX.

    Args:
        source: A shipped model's name, an environment id for its shipped agent, or the folder of either.
        out: A file whose name ends in .onnx.
        batch_size: How many scenes the graph takes at once.
        size: The images' height and width; by default those of an agent's room, or else the model's.
        num_slots: For a model; by default its own number.
        depth: Give depths to a model that reads them.
        fovy: For a model, the camera's vertical field of view in degrees; by default it has its training camera.
        axes: That camera's axes: opengl, the default, or opencv.
        up: Its world's up axis; by default z.
        floor: The height, along up, of what the objects stand on.
        trust_code: Allow Python code from inside the folder.
    """
    given: dict[str, Any] = {"axes": axes, "up": up, "floor": floor}
    given = {name: value for name, value in given.items() if value is not None}
    if given and fovy is None:
        raise OrsaError(f"--{next(iter(given))} describes a camera, which needs --fovy too.")
    camera = None if fovy is None else Camera(fovy, **given)
    with guarding_imports(Path(source), trust_code):  # libraries look for optional modules as they load
        from orsa_gym.workflows.export.run import export

        options: dict[str, Any] = {"batch_size": batch_size, "size": size, "num_slots": num_slots, "depth": depth}
        path = export(source, out, camera=camera, trust_code=trust_code, **options)
    print(f"Wrote {path} ({path.stat().st_size / 1e6:.1f} MB).")
