"""`pretrain`'s settings, and what a resumed or a following run holds on to."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import orsa_gym
from orsa_gym import Camera, DatasetWriter, OrsaError
from orsa_gym.cli.main import main
from orsa_gym.models.loading import model_hash
from orsa_gym.training import sources
from orsa_gym.training.checkpoint import Checkpoint
from orsa_gym.training.trainer import Trainer
from tests.own_models import Beacons, Palette
from tests.support import ROOT, contents

PALETTE = "tests.own_models:Palette"
KEYWORDS = {
    "preset": PALETTE,
    "minutes": 10,
    "steps": 4,
    "seed": 3,
    "learning_rate": 0.05,
    "warmup_steps": 3,
    "warmup_share": 0.1,
    "decay_share": 0.5,
    "optimizer": "muon",
    "max_gradient_norm": 0.01,
    "batch_size": 3,
    "accumulate": 2,
    "observed": [2, 3],
    "queried": 1,
    "walk_share": 0.5,
    "num_slots": 4,
    "slot_size": 16,
    "image_size": [16, 24],
    "model_args": {"sharpness": 3.0, "momentum": 0.25},
    "save_seconds": 30,
    "device": "cpu",
    "precision": "float32",
    "threads": 1,
}
FLAGS = f"""--preset {PALETTE} --minutes 10 --steps 4 --seed 3 --learning-rate 0.05 --warmup-steps 3 --warmup-share 0.1
--decay-share 0.5 --optimizer muon --max-gradient-norm 0.01 --batch-size 3 --accumulate 2 --observed 2 3 --queried 1
--walk-share 0.5 --num-slots 4 --slot-size 16 --image-size 16 24 --model-args sharpness=3 momentum=0.25
--save-seconds 30 --device cpu --precision float32 --threads 1""".split()


def pretrain(data, out, **options):
    return orsa_gym.pretrain(data, out, progress=False, **options)


def command(data, out, *flags):
    return main(["pretrain", str(data.folder), "--out", str(out), *map(str, flags)])


def copy_of(episodes, folder, camera, **options):
    with DatasetWriter(folder, camera, **options) as writer:
        for images, poses in episodes:
            writer.add_episode(images, poses=poses)
    return folder


@pytest.fixture
def episodes(views):
    return [(episode.images[:, ::4, ::4], episode.poses) for episode in views[:4]]


def test_flags_keywords_and_a_file_give_the_same_run_and_are_saved(walks, tmp_path):
    lines = [f"{name} = {json.dumps(value)}" for name, value in KEYWORDS.items() if name != "model_args"]
    (tmp_path / "run.toml").write_text("\n".join([*lines, "[model_args]", "sharpness = 3", "momentum = 0.25"]))
    expected = model_hash(pretrain(walks, tmp_path / "keywords", **KEYWORDS))
    assert command(walks, tmp_path / "flags", *FLAGS) == 0
    assert command(walks, tmp_path / "file", "--config", tmp_path / "run.toml") == 0
    for way in ("keywords", "flags", "file"):
        model = orsa_gym.load_model(tmp_path / way)
        assert model_hash(model) == expected
        assert {name: model.made_with[name] for name in KEYWORDS} == KEYWORDS


@pytest.mark.parametrize("name", sorted(KEYWORDS.keys() - {"preset", "minutes", "save_seconds", "device", "threads"}))
def test_no_setting_of_what_is_learned_is_ignored(walks, tmp_path, name):
    common = {"preset": "orsa-geo", "image_size": 8, "batch_size": 2, "steps": 1} if name == "precision" else KEYWORDS
    common = common | {"preset": Beacons, "model_args": None} if name == "queried" else common
    other = {"precision": "bfloat16", "queried": 2, "steps": 5}.get(name)
    first = pretrain(walks, tmp_path / "first", **common)
    assert model_hash(first) != model_hash(pretrain(walks, tmp_path / "second", **common | {name: other}))


def test_a_flag_wins_over_the_file_and_the_file_over_the_preset(views, tmp_path):
    file = tmp_path / "run.toml"
    text = f'preset = "{PALETTE}"\r\nsteps = 1\r\nbatch-size = 5\r\nmodel_args = {{sharpness = 3, momentum = 0}}\r\n'
    file.write_text(text, "utf-8-sig")
    assert command(views, tmp_path / "model", "--config", file, "--steps", 2, "--model-args", "sharpness=4") == 0
    saved = orsa_gym.load_model(tmp_path / "model").made_with
    assert (saved["spent"]["steps"], saved["batch_size"], saved["learning_rate"]) == (2, 5, 0.01)
    assert saved["model_args"] == {"sharpness": 4, "momentum": 0}


def test_the_rate_rises_and_falls_as_stated(views, tmp_path):
    pretrain(views, tmp_path, preset=Palette, steps=80, learning_rate=0.1, warmup_steps=40, decay_share=0.4)
    curve = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("train/learning_rate")
    expected = {20: 0.05, 40: 0.1, 60: 0.1 * 21 / 32, 80: 0.1 * 1 / 32}
    assert {point.step: point.value for point in curve} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("learning_rat = 0.1", "did you mean learning_rate?"),
        ('batch_size = "8"', "batch_size"),
        ("batch_size = 2.5", "batch_size"),
        ("batch_size = true", "batch_size"),
        ("batch_size = 5000", "batch_size"),
        ("learning_rate = nan", "learning_rate"),
        ("decay_share = 2", "decay_share"),
        ("observed = [3, 2]", "observed"),
        ("observed = [1, 2, 3]", "observed"),
        ('optimizer = "sgd"', "optimizer"),
        ('device = "tpu"', "device"),
        ("num_slots = 1", "num_slots"),
        ("slot_size = 8", "slot_size"),
        ("image_size = 5000", "side"),
        ("model_args.widht = 8", "did you mean width?"),
        ('model_args.width = "wide"', "width in model_args"),
        ("model_args.num_slots = 3", "a setting of its own"),
        ("steps = ", "as TOML"),
    ],
)
def test_a_bad_entry_gets_one_line_before_anything_is_written(views, tmp_path, capsys, line, cause):
    (tmp_path / "run.toml").write_text(line)
    assert command(views, tmp_path / "runs/model", "--config", tmp_path / "run.toml") == 1
    (said,) = capsys.readouterr().err.splitlines()
    assert cause in said
    assert [path.name for path in tmp_path.iterdir()] == ["run.toml"]


@pytest.mark.parametrize("flags", [["--lr", "1"], ["--batch-size", "many"], ["--model-args", "width"]])
def test_a_bad_flag_gets_one_line(views, tmp_path, capsys, flags):
    assert command(views, tmp_path / "model", *flags) == 1
    (said,) = capsys.readouterr().err.splitlines()
    assert flags[0] in said
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("keyword", [{"lr": 1}, {"steps": "3"}, {"model_args": ["width"]}])
def test_a_bad_keyword_is_named(views, tmp_path, keyword):
    with pytest.raises(OrsaError, match=next(iter(keyword))):
        pretrain(views, tmp_path / "model", **keyword)


@pytest.mark.parametrize(
    "line", ["learning_rate = 0.1", "batch_size = 4", "observed = 2", "num_slots = 3", "model_args.momentum = 0.5"]
)
def test_a_file_that_contradicts_a_resumed_run_gets_one_line(walks, tmp_path, capsys, line):
    pretrain(walks, tmp_path / "model", **KEYWORDS)
    (tmp_path / "run.toml").write_text(line)
    before = contents(tmp_path)
    assert command(walks, tmp_path / "model", "--resume", "--steps", 9, "--config", tmp_path / "run.toml") == 1
    (said,) = capsys.readouterr().err.splitlines()
    assert f"began with {line.split()[0].partition('.')[0]} = " in said
    assert contents(tmp_path) == before


@pytest.mark.parametrize("repeated", [{}, KEYWORDS], ids=["left out", "repeated"])
def test_a_resumed_run_keeps_its_settings(walks, tmp_path, repeated):
    flat = {"warmup_share": 0, "decay_share": 0}  # so that the rates do not depend on the budget
    unbroken = pretrain(walks, tmp_path / "unbroken", **KEYWORDS | flat | {"steps": 6})
    pretrain(walks, tmp_path / "broken", **KEYWORDS | flat | {"steps": 3})
    resumed = pretrain(walks, tmp_path / "broken", resume=True, **repeated | flat | {"steps": 6})
    assert model_hash(resumed) == model_hash(unbroken)


@pytest.mark.parametrize("change", ["one pixel", "poses", "size", "camera", "order", "fewer", "more"])
def test_a_run_is_not_resumed_on_other_data(views, episodes, tmp_path, change):
    pretrain(copy_of(episodes, tmp_path / "first", views.camera), tmp_path / "model", preset=Beacons)
    touched = episodes[-1][0].copy()
    touched[-1, -1, -1, -1] ^= 1
    others = {
        "one pixel": [*episodes[:-1], (touched, episodes[-1][1])],
        "poses": [(images, poses + np.float32([500, 0, 0, 0, 0, 0, 0])) for images, poses in episodes],
        "size": [(images[:, ::2, ::2], poses) for images, poses in episodes],
        "camera": episodes,
        "order": episodes[::-1],
        "fewer": episodes[:-1],
        "more": 2 * episodes,
    }
    other = copy_of(others[change], tmp_path / "other", Camera(30) if change == "camera" else views.camera)
    before = contents(tmp_path)
    with pytest.raises(OrsaError, match="began with other data"):
        pretrain(other, tmp_path / "model", resume=True, steps=5)
    assert contents(tmp_path) == before
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    assert pretrain(moved, tmp_path / "model", resume=True, steps=5).made_with["spent"]["steps"] == 5


def test_init_takes_a_loaded_model_as_it_takes_its_folder_and_leaves_it_unchanged(views, tmp_path):
    loaded = pretrain(views, tmp_path / "first", preset=Beacons)
    before = model_hash(loaded), json.dumps(loaded.made_with)
    tuned = pretrain(views, tmp_path / "loaded", init=loaded)
    assert model_hash(tuned) == model_hash(pretrain(views, tmp_path / "folder", init=tmp_path / "first")) != before[0]
    assert (model_hash(loaded), json.dumps(loaded.made_with)) == before
    assert not any(module.training for module in loaded.modules())
    assert pretrain(views, tmp_path / "loaded", init=loaded, resume=True, steps=4).made_with["spent"]["steps"] == 4


def test_init_refuses_sizes_that_its_weights_do_not_have(views, tmp_path):
    loaded = pretrain(views, tmp_path / "first", preset=Palette)
    with pytest.raises(OrsaError, match="do not fit another slot_size"):
        pretrain(views, tmp_path / "second", init=loaded, slot_size=8)
    assert not (tmp_path / "second").exists()


def test_follow_waits_for_a_dataset_saves_at_once_and_trains_on_episodes_that_come_later(tmp_path, monkeypatch):
    waiting, training, added, shades = threading.Event(), threading.Event(), threading.Event(), []
    is_vacant, loss = sources.is_vacant, Palette.training_loss

    def noted_loss(model, state, clips):
        training.set()
        assert added.wait(60)
        shades.append(set((255 * clips.images).round().unique().tolist()))
        return loss(model, state, clips)

    monkeypatch.setattr(Palette, "training_loss", noted_loss)
    monkeypatch.setattr(sources, "is_vacant", lambda folder: waiting.set() or is_vacant(folder))
    monkeypatch.setattr(sources, "_ENOUGH_EPISODES", 1)

    def write():
        assert waiting.wait(60)
        with DatasetWriter(tmp_path / "data", save_seconds=0) as writer:
            writer.add_episode(np.full((2, 8, 8, 3), 10, np.uint8))
            assert training.wait(60)
            first_save = json.loads((tmp_path / "model/config.json").read_text())
            writer.add_episode(np.full((2, 8, 8, 3), 200, np.uint8))
            added.set()
        return first_save["made_with"]["spent"]["steps"]

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        model = pretrain(tmp_path / "data", tmp_path / "model", preset=Palette, follow=True, steps=40)
    assert writing.result() == 0
    assert (shades[0], set().union(*shades)) == ({10}, {10, 200})
    assert model.made_with["data"][0]["episodes"] == 2


def test_only_follow_resumes_on_a_dataset_that_has_grown(views, episodes, tmp_path):
    data = copy_of(episodes[:2], tmp_path / "data", views.camera)
    pretrain(data, tmp_path / "model", preset=Palette)
    copy_of(episodes[2:], data, views.camera, resume=True)
    with pytest.raises(OrsaError, match=r"grown from 2 episodes to 4.*follow"):
        pretrain(data, tmp_path / "model", resume=True, steps=5)
    assert pretrain(data, tmp_path / "model", resume=True, steps=5, follow=True).made_with["data"][0]["episodes"] == 4


def test_the_first_releases_run_resumes_with_its_weights_and_optimizer(tmp_path, monkeypatch):
    run = shutil.copytree(ROOT / "tests/stored/v1/pretrain-run", tmp_path / "run")
    stored, found, step = Checkpoint.read(run), [], Trainer.step

    def noted_step(trainer, progress):
        found.append({name: tensor.clone() for name, tensor in trainer.checkpoint({}).tensors.items()})
        return step(trainer, progress)

    monkeypatch.setattr(Trainer, "step", noted_step)
    model = pretrain(ROOT / "tests/stored/v1/dataset", run, resume=True, steps=7, device="cpu")
    expected = {name: tensor for name, tensor in stored.tensors.items() if not name.startswith("walkers")}
    torch.testing.assert_close(found[0], expected, atol=0, rtol=0)
    assert (len(found), model.config.preset, model.made_with["spent"]["steps"]) == (2, "orsa-geo", 7)
    assert model_hash(orsa_gym.load_model(run)) == model_hash(model)


def test_the_first_releases_run_refuses_other_data(views, tmp_path):
    run = shutil.copytree(ROOT / "tests/stored/v1/pretrain-run", tmp_path / "run")
    with pytest.raises(OrsaError, match="began with other data"):
        pretrain(views, run, resume=True, steps=7)
