import json

import numpy as np
import pytest

import orsa_gym
from orsa_gym.cli.main import main
from orsa_gym.workflows import reproduce
from orsa_gym.workflows.protocols import PROTOCOLS
from orsa_gym.workflows.tables import results_table
from tests.support import contents


@pytest.fixture(autouse=True)
def two_seconds_a_step(monkeypatch):
    monkeypatch.setattr(reproduce, "seconds_a_step", lambda *_: 2.0)


def run(out, flags):
    return main(["reproduce", "--out", str(out), *flags.split()])


def test_a_stopped_study_goes_on_and_a_finished_one_is_left_as_it_is(tmp_path, monkeypatch, capsys):
    flags = "--protocols partial --presets orsa-geo --seeds 1 2 --steps 2 --scenes 3"
    (tmp_path / "reproduce.json").touch()
    (tmp_path / "partial/.train").mkdir(parents=True)
    (tmp_path / "partial/.train/shard-00000.safetensors").touch()
    assert run(tmp_path, flags) == 0
    table = capsys.readouterr().out
    errors = [
        1e4
        * orsa_gym.evaluate(tmp_path / f"partial/orsa-geo-{n}", tmp_path / "partial/test0-3", progress=False).mse_query
        for n in (1, 2)
    ]
    assert f"| {np.mean(errors):.1f} ± {np.std(errors, ddof=1):.1f} |" in table
    assert (tmp_path / "results.md").read_text() + "\n" == table
    monkeypatch.setattr(reproduce, "evaluate", None)
    monkeypatch.setattr(reproduce, "collect", None)
    assert (run(tmp_path, flags), capsys.readouterr().out) == (0, table)


def test_lorms_protocol_tests_on_more_objects_in_unseen_scenes(tmp_path):
    assert run(tmp_path, "--protocols lorm --presets lorm-small --seeds 1 --steps 1 --scenes 2") == 0
    train, crowded = (orsa_gym.load_dataset(tmp_path / "lorm" / name)[0] for name in ("train-2", "test1-2"))
    assert train.images.shape == (10, 128, 128, 3)
    assert 3 <= train.object_present[0].sum() <= 6 < crowded.object_present[0].sum()
    assert train.scene_seed[0] < 2**30 <= crowded.scene_seed[0]
    assert json.loads((tmp_path / "lorm/lorm-small-1/test1-2.json").read_text())["scenes"] == 2


def test_the_small_study_is_estimated_at_its_own_steps(tmp_path, capsys):
    assert run(tmp_path, "--size small --protocols partial --presets orsa-small --estimate") == 0
    assert "for 4,000 steps" in capsys.readouterr().out


def test_the_small_study_has_a_teacher_for_every_seed_and_one_run_without(tmp_path, capsys):
    assert run(tmp_path, "--size small --presets orsa-small --seeds 1 2 --steps 1 --scenes 2") == 0
    runs = {path.parent.relative_to(tmp_path).as_posix(): path for path in tmp_path.glob("*/*/config.json")}
    assert {name: json.loads(path.read_text())["made_with"]["teacher"] for name, path in runs.items()} == {
        "partial-small/orsa-small-1": "orsa-t-geo-room-v1",
        "partial-small/orsa-small-2": "orsa-t-geo-room-v1",
        "untaught-small/orsa-small-1": None,
    }
    _, taught, untaught = capsys.readouterr().out.split("## ")
    assert ("as a teacher" in taught, "as a teacher" in untaught) == (True, False)
    assert "| `orsa`, published | 300,000 | 9.4 ± 0.8 | 88.8 ± 1.8 | 0.79 ± 0.03 | 0.57 ± 0.02 |" in untaught


@pytest.mark.parametrize("flags", ["--size huge", "--size small --protocols lorm", "--protocols untaught"])
def test_a_size_has_only_its_own_protocols(tmp_path, flags, capsys):
    assert run(tmp_path, flags) == 1
    assert (capsys.readouterr().err.count("\n"), contents(tmp_path)) == (1, {})


def test_a_slow_step_and_a_single_seed_are_written_plainly(monkeypatch):
    monkeypatch.setattr(reproduce, "seconds_a_step", lambda *_: 310.0)
    assert reproduce.estimate(reproduce.Study(["partial"], ["orsa"], [1]), "cpu").splitlines() == [
        "partial, orsa: 310.00 s a step, 3 years for 300,000 steps",
        "On cpu, the full schedules would take about 3 years for 1 seed.",
    ]
    untaught = reproduce.Study.of("small", ["untaught"], None, presets=[])
    assert reproduce.estimate(untaught, "cpu").endswith("for 1 seed.")


def test_the_estimate_covers_the_full_schedules_and_the_budget(tmp_path, capsys):
    assert run(tmp_path, "--estimate --protocols partial --minutes 60") == 0
    printed = capsys.readouterr()
    *_, full, budget = printed.out.splitlines()
    assert "Timing" in printed.err
    assert "Timing" not in printed.out
    assert "about 93 days" in full, "2 s for 800,000 steps and 5 seeds"
    assert "about 15 hours" in budget
    assert not contents(tmp_path)


@pytest.mark.parametrize(("steps", "warned"), [(200_000, False), (500, True)])
def test_a_short_run_stands_beside_the_paper_with_a_warning(steps, warned):
    protocol = PROTOCOLS["partial"]
    figures = dict.fromkeys((column.figure for column in protocol.columns), 0.5) | {"scenes": 9, "mse_mean_image": 0.03}
    table = results_table(protocol, protocol.exams[0], {"mulmon": [figures | {"steps": steps}]})
    assert "| `mulmon`, published | 200,000 | 95.4 ± 5.8 | 173.4 ± 41.0 | 0.45 ± 0.12 | 0.37 ± 0.10 |  |  |  |" in table
    assert "| The mean image |  | 300.0 | 300.0 |  |" in table
    assert ("no verdict" in table) == warned


@pytest.mark.parametrize(
    "flags",
    ["--protocols clevr", "--presets best", "--presets orsa", "--seeds 1 1", "--seeds", "--minutes 0", "--scenes 0"],
)
def test_a_bad_setting_is_one_line_and_writes_nothing(tmp_path, flags, capsys):
    assert run(tmp_path, flags) == 1
    assert (capsys.readouterr().err.count("\n"), contents(tmp_path)) == (1, {})


def test_a_folder_that_holds_something_else_is_refused(tmp_path):
    (tmp_path / "results.md").write_text("Mine")
    assert (run(tmp_path, ""), (tmp_path / "results.md").read_text()) == (1, "Mine")
