import shutil

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import orsa_gym
from benchmarks.conventions import OTHER_CAMERA
from orsa_gym import Camera, DatasetWriter, OrsaError
from orsa_gym.models.devices import in_float32
from orsa_gym.models.layers import Heavy, use_bfloat16
from orsa_gym.models.loading import model_hash
from orsa_gym.models.presets import PRESETS
from orsa_gym.training import loop
from orsa_gym.training.batches import Sampler
from orsa_gym.training.checkpoint import Checkpoint
from orsa_gym.training.optimizer import orthogonalize
from orsa_gym.training.trainer import Trainer
from tests.support import PARTIAL, contents


def pretrain(data, out, **options):
    return orsa_gym.pretrain(data, out, progress=False, device="cpu", **options)


def rewrite(dataset, folder, camera, **changes):
    """A copy with images, poses and the arrays in `changes` alone, each passed through its function there."""
    names = {"images", "poses", *changes}
    with DatasetWriter(folder, camera, consecutive=dataset.consecutive) as writer:
        for episode in dataset:
            writer.add_episode(**{name: changes.get(name, np.copy)(episode[name]) for name in names})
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


def test_of_the_simulators_truth_only_arrangement_reaches_the_weights(tmp_path):
    options = {"episodes": 8, "policy": "explore", "varied": True, "max_steps": 40, "progress": False}
    moving = orsa_gym.collect(PARTIAL, tmp_path / "all", **options)
    assert sum(np.ptp(episode.object_positions, axis=0).max() > 0.2 for episode in moving) >= 2
    told = rewrite(moving, tmp_path / "told", moving.camera, arrangement=np.copy)
    bare = rewrite(moving, tmp_path / "bare", moving.camera)
    whole, with_arrangement, without = (
        model_hash(pretrain(data, tmp_path / str(n), steps=4, image_size=16))
        for n, data in enumerate([moving, told, bare])
    )
    assert whole == with_arrangement != without


def test_arrangement_keeps_changes_in_order_and_queries_in_the_latest_state(tmp_path):
    """A frame's shade is its number. The scene changes at frames 4 and 8."""
    images, batches = np.broadcast_to(np.arange(12, dtype=np.uint8)[:, None, None, None], (12, 8, 8, 3)), {}
    for name, arrays in {"told": {"arrangement": np.arange(12) // 4}, "bare": {}}.items():
        with DatasetWriter(tmp_path / name, consecutive=True) as writer:
            writer.add_episode(images, **arrays)
        sampler = Sampler([orsa_gym.load_dataset(tmp_path / name)], PRESETS["orsa-t-geo"].recipe, seed=0)
        batches[name] = [np.split(b.images[..., 0, 0, 0], [b.observed], 1) for b in map(sampler.batch, range(30))]
    for number, ((shown, queried), (bare_shown, _)) in enumerate(zip(*batches.values(), strict=True)):
        assert (queried // 4 == shown[:, -1:] // 4).all()
        assert np.array_equal(np.sort(shown), np.sort(bare_shown))
        assert np.array_equal(shown, bare_shown) if sampler.is_walk(number) else (np.diff(shown // 4 + 0.0) >= 0).all()
    assert any((queried // 4 != shown[:, -1:] // 4).any() for shown, queried in batches["bare"])


def test_another_seed_gives_other_weights(walks, tmp_path):
    first, second = (pretrain(walks, tmp_path / str(seed), steps=1, image_size=16, seed=seed) for seed in range(2))
    assert model_hash(first) != model_hash(second)


def fixed_camera(views, folder, unit, floor):
    """A camera 2 units above a table that is 0.4 units high, looking at a point on it."""
    pose = orsa_gym.look_at(unit * np.array([1, -1, 2.4]), unit * np.array([1, 1, 0.4]))
    return rewrite(views, folder, Camera(60, floor=floor), poses=lambda poses: np.tile(pose, (len(poses), 1)))


def test_a_fixed_camera_without_a_floor_is_refused_by_a_model_that_gives_positions(views, tmp_path):
    data = fixed_camera(views, tmp_path / "data", 1, None)
    with pytest.raises(OrsaError, match=r"stays in one place.*floor"):
        pretrain(data, tmp_path / "model", steps=1)
    assert not (tmp_path / "model").exists()
    with pytest.warns(UserWarning, match="stays in one place"):
        pretrain(data, tmp_path / "model", preset="mulmon", steps=1, image_size=8, accumulate=1)


@pytest.mark.parametrize("unit", [1, 100])
def test_a_fixed_camera_takes_its_origin_and_scale_from_the_floor(views, tmp_path, unit):
    data = fixed_camera(views, tmp_path / "data", unit, 0.4 * unit)
    frame = pretrain(data, tmp_path / "model", steps=1, image_size=8).config.frame
    assert frame.origin == pytest.approx((unit, unit, 0.4 * unit), rel=1e-4)
    assert frame.scale == pytest.approx(unit * 8**0.5 / 3.2, rel=1e-4)  # a model looks 3.2 of its own units far


def test_mulmon_trains_at_its_sizes_for_clevr_multiview(views, tmp_path):
    sizes = {"slot_size": 16, "model_args": {"view_size": 3}, "image_size": 8, "accumulate": 1}
    pretrain(views, tmp_path, preset="mulmon", steps=1, **sizes)
    model = orsa_gym.load_model(tmp_path, "cpu")
    assert model.observe(views[0].images, views[0].poses).slots.shape == (10, 7, 16)
    assert any(weight.shape[1:] == (16 + 3,) for weight in model.parameters())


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


def test_bfloat16_layers_see_each_update_of_their_weights():
    layers = Heavy(torch.nn.Linear(1, 1, bias=False))
    use_bfloat16(layers, True)
    with in_float32(torch.device("cpu")):  # as every run is
        for weight in (2.0, 3.0):
            torch.nn.init.constant_(layers[0].weight, weight)
            assert layers(torch.ones(1)).item() == weight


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


def test_a_run_whose_folder_is_removed_says_so(views, tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "step", lambda *_: shutil.rmtree(tmp_path / "run") or 0.0)
    with pytest.raises(orsa_gym.OrsaError, match="was removed or moved"):
        pretrain(views, tmp_path / "run", steps=1)
    assert not (tmp_path / "run").exists()
