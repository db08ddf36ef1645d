import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import orsa_gym
from benchmarks.conventions import OTHER_CAMERA
from orsa_gym import DatasetWriter, OrsaError
from orsa_gym.models.loading import model_hash
from orsa_gym.models.presets import PRESETS
from orsa_gym.training import loop
from orsa_gym.training.batches import Sampler
from orsa_gym.training.checkpoint import Checkpoint
from orsa_gym.training.optimizer import orthogonalize
from orsa_gym.training.trainer import Trainer
from tests.support import contents


def pretrain(data, out, **options):
    return orsa_gym.pretrain(data, out, progress=False, device="cpu", **options)


def rewrite(dataset, folder, camera, **changes):
    """A copy with images and poses alone, each passed through its function in `changes`."""
    with DatasetWriter(folder, camera, consecutive=dataset.consecutive) as writer:
        for episode in dataset:
            writer.add_episode(**{name: changes.get(name, np.copy)(episode[name]) for name in ("images", "poses")})
    return folder


def test_a_short_run_beats_the_mean_image_and_logs_its_loss(views, tmp_path):
    model = pretrain(views, tmp_path, steps=120)
    images = np.concatenate([episode.images for episode in views]) / 255
    assert orsa_gym.evaluate(tmp_path, views, progress=False).mse_observed < 0.6 * images.var(0).mean()
    assert model_hash(model) == model_hash(orsa_gym.load_model(tmp_path))
    curve = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("train/loss")
    assert curve[-1].step == 120
    assert curve[-1].value < curve[0].value


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_trains_on_small_oblong_images(views, tmp_path, preset):
    data = rewrite(views, tmp_path / "data", views.camera, images=lambda images: images[:, 8:56:6, :48:4])
    pretrain(data, tmp_path / "model", preset=preset, steps=1)
    assert orsa_gym.evaluate(tmp_path / "model", data, progress=False).mse_observed < 0.4


def test_ground_truth_never_reaches_the_weights(walks, tmp_path):
    bare = rewrite(walks, tmp_path / "bare", walks.camera)
    hashes = [model_hash(pretrain(data, tmp_path / str(n), steps=5)) for n, data in enumerate([walks, bare])]
    assert hashes[0] == hashes[1] != model_hash(pretrain(walks, tmp_path / "other", steps=5, seed=1))


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(views, walks, tmp_path, monkeypatch):
    unbroken, step = pretrain([views, walks], tmp_path / "unbroken", steps=12), Trainer.step

    def interrupted(trainer, progress):
        if trainer.steps == 5:
            raise KeyboardInterrupt
        return step(trainer, progress)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "SECONDS_PER_SAVE", 0)
        patch.setattr(Trainer, "step", interrupted)
        with pytest.raises(KeyboardInterrupt):
            pretrain([views, walks], tmp_path / "broken", steps=12)
    assert orsa_gym.load_model(tmp_path / "broken").made_with["spent"]["steps"] == 5
    assert model_hash(pretrain([views, walks], tmp_path / "broken", resume=True)) == model_hash(unbroken)


def test_bfloat16_is_for_training_alone_and_barely_moves_the_loss(views, tmp_path):
    losses = []
    for precision in ("float32", "bfloat16"):
        model = pretrain(views, tmp_path / precision, init="orsa-t-geo-room-v1", steps=1, precision=precision)
        losses += [EventAccumulator(str(tmp_path / precision / "tensorboard")).Reload().Scalars("train/loss")[0].value]
    assert losses[0] != losses[1] == pytest.approx(losses[0], rel=0.1)
    view, loaded = (views[0].images, views[0].poses), orsa_gym.load_model(tmp_path / "bfloat16", "cpu")
    assert torch.equal(model.observe(*view).slots, loaded.observe(*view).slots)


def test_init_starts_from_a_models_weights(model, views, tmp_path):
    tuned = pretrain(views, tmp_path, init="orsa-t-geo-room-v1", steps=2)
    assert (tuned.config.frame, tuned.config.appearance) == (model.config.frame, True)
    assert 0 < (tuned.encoder.ray.weight - model.encoder.ray.weight).abs().max() < 1e-3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "resume that run"),
        ({"resume": True, "seed": 4}, "seed = 0"),
        ({"resume": True, "preset": "orsa"}, "preset = 'orsa-t-geo'"),
    ],
)
def test_an_earlier_run_is_not_overwritten(views, tmp_path, options, cause):
    pretrain(views, tmp_path, steps=1)
    before = contents(tmp_path)
    with pytest.raises(OrsaError, match=cause):
        pretrain(views, tmp_path, steps=2, **options)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "options",
    [{"preset": "best"}, {"steps": 0}, {"minutes": -1}, {"init": "none"}, {"seed": -1}, {"precision": "half"}],
)
def test_a_bad_setting_writes_nothing(views, tmp_path, options):
    with pytest.raises(OrsaError):
        pretrain(views, tmp_path / "model", **options)
    assert not (tmp_path / "model").exists()


def test_unsuitable_data_is_refused(views, tmp_path):
    with DatasetWriter(tmp_path / "unposed") as writer:
        writer.add_episode(views[0].images)
    with pytest.raises(OrsaError, match="no camera poses"):
        pretrain(tmp_path / "unposed", tmp_path / "model")
    with pytest.raises(OrsaError, match="share a camera"):
        pretrain([views, rewrite(views, tmp_path / "other", OTHER_CAMERA)], tmp_path / "model")


def test_a_walk_batch_goes_on_where_the_last_stopped_and_queries_its_past(walks):
    sampler = Sampler([walks], PRESETS["orsa-t-geo"].recipe, seed=0)
    numbers = list(filter(sampler.is_walk, range(1000)))[:21]
    batches = [sampler.batch(number) for number in numbers]
    assert list(map(sampler.goes_on, numbers)) == [False] + 19 * [True] + [False]
    path = np.concatenate([batch.poses[:, :4] for batch in batches[:20]], 1)
    assert np.linalg.norm(np.diff(path[..., :3], axis=1), axis=-1).max() < 0.41
    assert (batches[2].poses[:, 4:, None] == path[:, None, :12]).all(-1).any(-1).all()


@pytest.mark.parametrize("shape", [(20, 50), (50, 20)])
def test_muons_direction_is_close_to_the_svds(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalize(matrix) - left @ right, 2) < 0.35


@pytest.mark.parametrize("name", ["init", "teacher", "preset"])
def test_a_network_in_the_wrong_place_is_named_in_one_line(views, tmp_path, name):
    with pytest.raises(orsa_gym.OrsaError, match=r"\A[^\n]*Sequential[^\n]*\Z"):
        pretrain(views, tmp_path, **{name: torch.nn.Sequential(torch.nn.Linear(2, 2))})


def test_a_checkpoint_of_a_later_format_is_refused_by_name(views, tmp_path):
    Checkpoint({"format_version": 3}, {}).write(tmp_path)
    with pytest.raises(orsa_gym.OrsaError, match=r"format version 3.*upgrade"):
        pretrain(views, tmp_path, resume=True)
