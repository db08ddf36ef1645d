"""Each example and the tutorial, on a short budget. One that needs a simulator is skipped without it."""

import re
import subprocess
import sys
from importlib.util import find_spec

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support import ROOT

pytestmark = pytest.mark.usefixtures("opengl")


@pytest.mark.parametrize(
    ("command", "needs", "expected"),
    [
        ("single_file_ppo --steps 1024 --n-envs 16", "torch", r"Success: 0\.\d\d over the latest \d+"),
        ("miniworld_ppo --steps 64 --n-envs 2 --episodes 1", "miniworld", r"Mean return: 0\.\d\d"),
        ("fetch_pick_and_place --episodes 2", "gymnasium_robotics", r"Success: 1\.00"),
        ("memory_maze_map --episodes 1 --steps 5", "memory_maze", r"Located \d of the \d targets"),
        ("metaworld_two_cameras --episodes 1", "metaworld", r"median distance is \d\.\d cm"),
    ],
)
def test_an_example_runs_and_reports(command, needs, expected):
    if not find_spec(needs):
        pytest.skip(f"It needs {needs}")
    name, *flags = command.split()
    display = ["xvfb-run", "-a"] if needs == "miniworld" else []
    run = subprocess.run(
        [*display, sys.executable, ROOT / f"examples/{name}.py", *flags], capture_output=True, text=True
    )
    assert re.search(expected, run.stdout), run.stderr


def test_the_tutorial_runs_and_shows_three_pictures(monkeypatch):
    monkeypatch.setenv("TUTORIAL_STEPS", "1024")
    notebook = NotebookClient(nbformat.read(ROOT / "examples/tutorial.ipynb", 4)).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 3
