"""MuJoCo's OpenGL renderer, kept apart from the caller's own OpenGL.

A current context belongs to a thread. All drawing here happens on one thread of its own, so the caller's context stays
current whichever library made it, and any thread may ask for an image.
"""

import ctypes
import gc
import os
import sys
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

from orsa_gym._errors import OrsaError

if TYPE_CHECKING:
    import mujoco

_Result = TypeVar("_Result")
_SOFTWARE_RENDERERS = ("llvmpipe", "softpipe", "swrast", "swiftshader", "software", "gdi generic", "basic render")


class OffscreenRenderer:
    """A `mujoco.Renderer` that starts at its first use, so that a process can still fork until then.

    Args:
        multisample: False turns the model's antialiasing off, which would blend ids and depths at edges.
    """

    def __init__(
        self, model: "mujoco.MjModel", height: int, width: int, max_geom: int = 10_000, multisample: bool = True
    ) -> None:
        self.model, self._settings = model, (height, width, max_geom, multisample)
        self._started: dict[_DrawingThread, mujoco.Renderer] = {}
        # Left to the interpreter's last clean-up, a renderer finds OpenGL gone and prints a traceback.
        weakref.finalize(self, _free, self._started)

    def run(self, job: Callable[["mujoco.Renderer"], _Result]) -> _Result:
        """Call `job` with the renderer, on the drawing thread, and wait for its result."""
        check_not_forked()
        thread = _usable_thread()

        def start_and_run() -> _Result:
            if thread not in self._started:
                self._started[thread] = _start(self.model, *self._settings)
            return job(self._started[thread])

        return thread.call(start_and_run)

    def close(self) -> None:
        """Free the context. A later `run` starts a new one."""
        _free(self._started)

    def __reduce__(self) -> tuple[Any, ...]:
        return OffscreenRenderer, (self.model, *self._settings)


def check_not_forked() -> None:
    """Refuse to draw in a process that was forked from a running OpenGL driver, where drawing would hang."""
    if _drawing.inherited_driver:
        raise OrsaError(
            "OpenGL cannot draw in a process that was forked after it had started. Start workers with 'spawn', as in "
            "AsyncVectorEnv(..., context='spawn') or SubprocVecEnv(..., start_method='spawn')."
        )


def describe_driver() -> str:
    """The renderer and the OpenGL version that MuJoCo gets, and whether it draws in software."""
    import mujoco
    from OpenGL import GL

    def ask(renderer: "mujoco.Renderer") -> list[str]:
        renderer.render()
        return [GL.glGetString(name).decode() for name in (GL.GL_RENDERER, GL.GL_VERSION)]

    name, version = OffscreenRenderer(mujoco.MjModel.from_xml_string("<mujoco/>"), 8, 8).run(ask)
    in_software = any(word in name.lower() for word in _SOFTWARE_RENDERERS)
    return f"{name}, OpenGL {version}" + (", in software on the CPU" if in_software else "")


class _DrawingThread:
    """A daemon, because an executor takes no work once the interpreter exits, when renderers are still to be freed."""

    def __init__(self, inherited_driver: bool = False) -> None:
        self.inherited_driver = inherited_driver
        self.idle_context: Any = None
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="orsa-gym OpenGL", daemon=True)
        self._starting = threading.RLock()

    def call(self, job: Callable[[], _Result]) -> _Result:
        return self._send(lambda: self._isolated(job))

    def has_lost_its_contexts(self) -> bool:
        """Closing one of Gymnasium's viewers terminates GLFW, and so destroys every context in the process."""
        if type(self.idle_context).__module__ != "mujoco.glfw":
            return False
        import glfw

        return not (glfw.init() and self._send(glfw.get_current_context))

    def _send(self, job: Callable[[], _Result]) -> _Result:
        # On macOS only the main thread may open GLFW's windows.
        if threading.current_thread() is self._thread or (sys.platform, _backend()) == ("darwin", "glfw"):
            return job()
        with self._starting:
            if self._thread.ident is None:
                self._thread.start()
        answer: Future[_Result] = Future()
        self._jobs.put((job, answer))
        return answer.result()

    def _serve(self) -> None:
        while True:
            self._answer(*self._jobs.get())

    def _answer(self, job: Callable[[], Any], answer: "Future[Any]") -> None:
        try:
            answer.set_result(job())
        except BaseException as error:
            answer.set_exception(error)

    def _isolated(self, job: Callable[[], Any]) -> Any:
        # Another library's MjrContext, when collected, deletes its textures by number from whichever context is
        # current. So nothing is collected during a job, and between jobs an empty context is current.
        collecting = gc.isenabled()
        gc.disable()
        try:
            return job()
        finally:
            if self.idle_context:
                with suppress(Exception):  # at exit EGL's display may be gone already
                    self.idle_context.make_current()
            if collecting:
                gc.enable()


def _backend() -> str:
    return os.environ.get("MUJOCO_GL", "").strip().lower()


def _start(model: "mujoco.MjModel", height: int, width: int, max_geom: int, multisample: bool) -> "mujoco.Renderer":
    import mujoco

    buffer, quality = model.vis.global_, model.vis.quality
    callers = buffer.offheight, buffer.offwidth, quality.offsamples
    buffer.offheight, buffer.offwidth, quality.offsamples = height, width, quality.offsamples if multisample else 0
    try:
        renderer = mujoco.Renderer(model, height, width, max_geom)
        _drawing.idle_context = _drawing.idle_context or _keep_forever(mujoco.GLContext(1, 1))
    except Exception as error:  # each OpenGL back end fails with types of its own
        raise OrsaError(
            f"MuJoCo's renderer could not start OpenGL with MUJOCO_GL={_backend()!r} "
            f"({' '.join(str(error).split())}). With no display, set MUJOCO_GL=egl or MUJOCO_GL=osmesa "
            "before Python starts and install that library. A room can use renderer='raycast' instead."
        ) from error
    finally:
        buffer.offheight, buffer.offwidth, quality.offsamples = callers
    return renderer


def _free(started: dict[_DrawingThread, "mujoco.Renderer"]) -> None:
    while started:
        thread, renderer = started.popitem()
        if thread is _usable_thread():
            thread.call(renderer.close)
        else:  # its context is the parent process's, or was destroyed
            _keep_forever(renderer)


def _usable_thread() -> _DrawingThread:
    global _drawing
    if _drawing.has_lost_its_contexts():
        _drawing = _DrawingThread()
    return _drawing


def _keep_forever(value: _Result) -> _Result:
    """Its destructor never runs, not even at exit."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


def _driver_is_running() -> bool:
    """Whoever started it. OSMesa alone survives a fork, and only if its rasteriser has no threads."""
    if _drawing.inherited_driver or getattr(sys.modules.get("mujoco.egl"), "EGL_DISPLAY", None) is not None:
        return True
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # a thread may end meanwhile
            if name.read_bytes().startswith(b"llvmpipe"):
                return True
    return _drawing.idle_context is not None and _backend() != "osmesa"


def _before_fork() -> None:
    global _forked_from_driver
    _forked_from_driver = _driver_is_running()


def _in_child() -> None:
    global _drawing
    _drawing = _DrawingThread(_forked_from_driver)


_drawing, _forked_from_driver = _DrawingThread(), False
if sys.platform != "win32":
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
