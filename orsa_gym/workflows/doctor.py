"""`doctor`: what works on this machine. Each trial has a process of its own, since a bad driver can crash one."""

import os
import platform
import subprocess
import sys
from collections.abc import Iterator
from importlib import metadata
from typing import NamedTuple

_SECONDS = 300  # the first trial compiles the ray caster
_ROOM = "import gymnasium, orsa_gym; seen, _ = gymnasium.make('OrsaRoom-Partial-v0', renderer={!r}).reset(); "
_MODEL = _ROOM.format("raycast") + "orsa_gym.load_model(device={!r}).observe(seen['image'][None], seen['pose'][None]); "
_DRIVER = "from orsa_gym._opengl import describe_driver; print(describe_driver() + '. Set MUJOCO_GL={} to use it.')"
_PACKAGES = ("orsa-gym", "gymnasium", "mujoco", "numba", "numpy", "stable-baselines3", "torch")
_REINSTALL = "Install orsa-gym again, in a new environment."
_OPENGL = {
    "glfw": "It needs a display. Without one, use osmesa or egl.",
    "egl": "It needs a GPU's driver, or Debian's libegl1 and libegl-mesa0.",
    "osmesa": "It needs Debian's libosmesa6.",
}


class Finding(NamedTuple):
    name: str
    works: bool
    detail: str
    needed: bool

    def __str__(self) -> str:
        return f"{'ok' if self.works else 'FAILS' if self.needed else 'no':<6}{self.name}: {self.detail}"


def examine() -> Iterator[Finding]:
    yield Finding("Versions", True, _versions(), needed=False)
    room, cpu = _ROOM.format("raycast") + "import mujoco; ", _MODEL.format("cpu") + "import torch; "
    yield _try("Rooms, with the ray caster", room + "print('MuJoCo', mujoco.__version__)", _REINSTALL, needed=True)
    threads = "print('torch', torch.__version__, 'with', torch.get_num_threads(), 'threads')"
    yield _try("The model on the CPU", cpu + threads, _REINSTALL, needed=True)
    cuda = _MODEL.format("cuda") + "import torch; print(torch.cuda.get_device_name())"
    yield _try("The model on CUDA", cuda, "It needs an NVIDIA GPU, its driver, and a CUDA build of torch.")
    for name, cure in _OPENGL.items():
        if sys.platform == "linux" or name == "glfw":
            code = _ROOM.format("mujoco") + _DRIVER.format(name)
            yield _try(f"MuJoCo's renderer with {name}", code, cure, MUJOCO_GL=name)
    for extra, modules in (
        ("import", "h5py, minari"),
        ("lstm", "sb3_contrib"),
        ("onnx", "onnx, onnxruntime, onnxscript"),
    ):
        code = f"from importlib.metadata import version; print(*(n + ' ' + version(n) for n in {modules.split(', ')}))"
        yield _try(f"The extra {extra!r}", code, f"Run pip install {modules.replace(',', '').replace('_', '-')}.")


def _versions() -> str:
    def installed(package: str) -> str:
        try:
            return f"{package} {metadata.version(package)}"
        except metadata.PackageNotFoundError:
            return f"no {package}"

    return ", ".join([*map(installed, _PACKAGES), f"Python {platform.python_version()}", platform.platform()])


def _try(name: str, code: str, cure: str, needed: bool = False, **variables: str) -> Finding:
    # A back end that the user has chosen must not decide the trials of the others.
    inherited = {key: value for key, value in os.environ.items() if not (variables and key == "PYOPENGL_PLATFORM")}
    try:
        ended = subprocess.run(
            [sys.executable, "-c", code], env=inherited | variables, capture_output=True, text=True, timeout=_SECONDS
        )
    except subprocess.TimeoutExpired:
        return Finding(name, False, f"{cure} (No answer in {_SECONDS} s.)", needed)
    if ended.returncode == 0:
        return Finding(name, True, ended.stdout.strip().rpartition("\n")[2], needed)
    errors = [line for line in ended.stderr.splitlines() if "Error: " in line and not line.startswith(" ")]
    cause = errors[0].partition(": ")[2][:160] if errors else f"It ended with status {ended.returncode}."
    return Finding(name, False, f"{cure} ({cause})", needed)
