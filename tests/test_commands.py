import json
import re
import runpy
import shlex
import sys
from importlib.metadata import version

import imageio.v3 as imageio
import pytest

from orsa_gym.cli.main import main
from tests.support import PARTIAL, ROOT, contents


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_whole_path_from_collect_to_play(capsys):
    def run(line):
        assert main(shlex.split(line)) == 0
        return capsys.readouterr().out

    assert "3 episodes, 30 frames" in run(f"collect {PARTIAL} --out 'my [data]' --episodes 3")
    run("pretrain 'my [data]' --out model --steps 2")
    assert "4 steps" in run("pretrain 'my [data]' --out model --steps 4 --resume")
    figures = json.loads(run("evaluate model 'my [data]' --json"))
    assert all(0 < figures[name] < 1 for name in ("mse_observed", "mse_query", "miou_observed", "miou_query"))
    assert imageio.imread(figures["sheet"]).std() > 20
    run(f"train {PARTIAL} --out agent --model model --steps 1")
    score = json.loads(run("play agent --episodes 2 --video film.gif --json"))
    assert (score["episodes"], score["success_rate"] in (0, 0.5, 1)) == (2, True)
    assert len(imageio.imread("film.gif")) > 2


def test_demo_trains_and_films_and_keeps_an_earlier_run(tmp_path, capsys):
    (tmp_path / "runs" / "demo-1").mkdir(parents=True)
    (tmp_path / "runs" / "demo-1" / "demo.gif").write_text("earlier")
    assert main(["demo", "--steps", "1"]) == 0
    assert float(re.search(r"Success rate: ([\d.]+)", capsys.readouterr().out)[1]) < 0.5, "one rollout cannot be enough"
    assert len(imageio.imread("runs/demo-2/demo.gif")) > 10
    assert (tmp_path / "runs" / "demo-1" / "demo.gif").read_text() == "earlier"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("collect OrsaRoom-v0 --out new", "Unknown environment"),
        (f"collect {PARTIAL} --out mine", "already holds"),
        (f"collect {PARTIAL} --out mine/notes.txt/below --episodes 1", "notes.txt"),
        (f"collect {PARTIAL} --out new --up y", "--fovy"),
        ("pretrain nowhere --out new", "no such folder"),
        ("pretrain mine --out new", "no manifest.json"),
        ("train nothing-v0 --out new", "Unknown environment"),
        ("train CartPole-v1 --out new", "must be a Dict"),
        (f"train {PARTIAL} --out new --model other", "Unknown model"),
        (f"train {PARTIAL} --out new --device cuda:99", "not available"),
        (f"train {PARTIAL} --out mine", "already holds"),
        (f"show other {PARTIAL}", "Unknown model"),
        (f"show orsa-t-geo-room-v1 {PARTIAL} --out mine/notes.txt", ".gif"),
        (f"show orsa-t-geo-room-v1 {PARTIAL} --steps 5000", "steps must be"),
        ("show orsa-t-geo-room-v1 CartPole-v1", "must be a Dict"),
        (f"train {PARTIAL} --out new --algorithm td3", "ppo-lstm"),
        (f"train {PARTIAL} --out new --algorithm dqn --continuous", "dqn needs Discrete"),
        (f"train {PARTIAL} --out new --observation pixels --model orsa-t-geo-room-v1", "needs no model"),
        (f"train {PARTIAL} --out new --learning-rate 0", "positive"),
        (f"train {PARTIAL} --out mine --resume", "checkpoint"),
        ("train CartPole-v1 --out new --observation pixels", "must be a Dict"),
        ("train CartPole-v1 --out new --observation state", "only with the rooms"),
        ("train absent.toml --out new", "absent.toml"),
        ("play CartPole-v1 --scripted", "Only the rooms"),
        (f"play {PARTIAL} --objects 11", "objects must be"),
        ("play", "STR"),
        (f"collect {PARTIAL} --out new --episodes many", "--episodes"),
        (f"collect {PARTIAL} --out new --episode 3", "--episodes"),
        ("import mine --out new", "none of the layouts"),
        ("play nobody", "Unknown agent"),
        (f"play {PARTIAL} --video mine/notes.txt", ".gif"),
    ],
)
def test_a_mistake_gives_one_line_and_changes_nothing(tmp_path, capsys, line, cause):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.txt").write_text("precious")
    before = contents(tmp_path)
    assert main(line.split()) == 1
    output, message = capsys.readouterr()
    assert (output, len(message.splitlines())) == ("", 1)
    assert cause in message
    assert (contents(tmp_path), (tmp_path / "new").exists()) == (before, False)


def test_doctor_finds_what_works_and_names_a_cure_for_the_rest(python):
    result = python("-m", "orsa_gym", "doctor", DISPLAY=None, WAYLAND_DISPLAY=None, CUDA_VISIBLE_DEVICES="")
    assert result.returncode == 0
    for line in ("ok +Rooms", "ok +The model on the CPU", "no +The model on CUDA: It needs", "no .*glfw: It needs"):
        assert re.search(f"^{line}", result.stdout, re.MULTILINE)
    assert f"gymnasium {version('gymnasium')}" in result.stdout
    for line in re.findall("^ok .* with (?:egl|osmesa).*", result.stdout, re.MULTILINE):
        assert re.search(r"OpenGL \d", line)
        assert "in software" in line or "llvmpipe" not in line


def test_json_is_alone_on_standard_output(python):
    result = python("-m", "orsa_gym", "play", PARTIAL, "--episodes", "3", "--json")
    assert json.loads(result.stdout)["episodes"] == 3


@pytest.mark.parametrize(
    ("script", "arguments", "last_words"),
    [("quickstart.py", ["1"], "Touched the right object"), ("pretrain.py", ["0.01", "2"], "Objects in view")],
)
def test_the_example_scripts_are_short_and_run(monkeypatch, capsys, script, arguments, last_words):
    path = ROOT / "agents" / script
    assert len(path.read_text().splitlines()) < 40
    monkeypatch.setattr(sys, "argv", [script, *arguments])
    runpy.run_path(str(path))
    assert last_words in capsys.readouterr().out


def test_the_readmes_python_runs():
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    names = {}
    exec(code.replace("learn(200_000)", "learn(1)"), names)
    assert names["envs"].reset(seed=0)[0]["slots"].shape == (32, 7, 64)
