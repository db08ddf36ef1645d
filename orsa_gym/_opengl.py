"""Starting MuJoCo's OpenGL renderer."""

import os
import weakref
from typing import Any

from orsa_gym._errors import OrsaError


def open_renderer(owner: object, model: Any, height: int, width: int, **options: Any) -> Any:
    """A `mujoco.Renderer`, which is closed at the latest when `owner` goes."""
    import mujoco

    buffer = model.vis.global_
    buffer.offheight, buffer.offwidth = max(buffer.offheight, height), max(buffer.offwidth, width)
    try:
        renderer = mujoco.Renderer(model, height, width, **options)
    except Exception as error:  # each OpenGL back end fails with types of its own
        raise OrsaError(
            f"MuJoCo's renderer could not start OpenGL with MUJOCO_GL={os.environ.get('MUJOCO_GL', '')!r} "
            f"({' '.join(str(error).split())}). With no display, set MUJOCO_GL=egl or MUJOCO_GL=osmesa "
            "before Python starts and install that library. A room can use renderer='raycast' instead."
        ) from error
    # Left to the interpreter's last clean-up, a renderer finds OpenGL gone and prints a traceback.
    weakref.finalize(owner, renderer.close)
    return renderer
