import itertools
import math

import numpy as np
import pytest
import torch

import orsa_gym
from orsa_gym import Camera, OrsaError
from orsa_gym.metrics.segmentation import matched_ious
from orsa_gym.models.guidance import mask_error, teacher_weight
from orsa_gym.models.loading import model_hash
from orsa_gym.models.presets import new_model
from orsa_gym.sb3 import load_agent
from orsa_gym.training import loop, teacher
from orsa_gym.training.trainer import Trainer
from tests.support import PARTIAL, contents, stacked
from tests.test_pretrain import rewrite

TEACHER = "orsa-t-geo-room-v1"
TINY = {"width": 8, "token_size": 16, "hidden_size": 16, "transformer_size": 16, "decoder_width": 12, "pixels": 16}


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    folder = tmp_path_factory.mktemp("few")
    return orsa_gym.collect(PARTIAL, folder, episodes=3, policy="explore", max_steps=9, progress=False)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


def taught(data, out, **settings):
    usual = {"preset": "orsa-t-small", "teacher": TEACHER, "steps": 6, "batch_size": 2, "model_args": TINY}
    return orsa_gym.pretrain(data, out, progress=False, **usual | settings)


def test_the_teachers_labels_agree_with_the_truth_that_it_never_read(model, views, tmp_path):
    bare = orsa_gym.load_dataset(rewrite(views, tmp_path, views.camera))
    labels = teacher.labels_of(model, bare, bare[:3])
    masks, true = labels["masks"].reshape(3, 10, 64, 64), stacked(views, "masks", 3)
    # One matching for all of a scene's views: an object keeps its number.
    assert np.mean([iou for pair in zip(masks, true, strict=True) for iou in matched_ious(*pair).values()]) > 0.9
    for scene, guessed, places in zip(views, masks, labels["object_positions"][::10], strict=False):
        largest = np.bincount(scene.masks.ravel())[1:].argmax()
        number = np.bincount(guessed[scene.masks == largest + 1]).argmax()
        assert places[number - 1, :2] == pytest.approx(scene.object_positions[0, largest, :2], abs=0.05)


def test_a_teacher_without_poses_or_a_background_slot_gives_the_room_as_label_0(few):
    labels = teacher.labels_of(new_model("lorm-small").eval(), few, few[:1])
    assert np.bincount(labels["masks"].ravel()).argmax() == 0
    assert "object_positions" not in labels


def test_the_mask_error_is_that_of_the_best_matching():
    rng = np.random.default_rng(0)
    masks, labels = torch.tensor(rng.normal(size=(1, 4, 5, 5))).float().softmax(1), rng.integers(3, size=(1, 5, 5))
    errors = [
        -np.log(np.take_along_axis(masks.numpy(), np.array(slots)[labels][:, None], 1)).mean()
        for slots in itertools.permutations(range(4), 3)
    ]
    assert mask_error(masks, torch.tensor(labels)).item() == pytest.approx(min(errors), rel=1e-4)


@pytest.mark.parametrize(("progress", "guided"), [(0.0, True), (0.85, True), (0.9, False), (1.0, False)])
def test_at_the_end_labels_reach_the_read_out_and_nothing_else(views, progress, guided):
    torch.manual_seed(0)
    student = new_model("orsa-t-small", camera=views.camera, read_out=True, **TINY)
    images, poses = (stacked(views, name, 2)[:, :4] for name in ("images", "poses"))
    gradients = []
    for labels in (None, {name: stacked(views, name, 2)[:, :4] for name in ("masks", "object_positions")}):
        student.zero_grad()
        batch = orsa_gym.Batch(images, poses, 2, progress=progress, labels=labels)
        student(batch, rng=torch.Generator().manual_seed(0))[0].backward()
        gradients.append({name: weight.grad.clone() for name, weight in student.named_parameters()})
    moved = {name for name, one in gradients[0].items() if not torch.allclose(one, gradients[1][name], atol=1e-9)}
    assert (teacher_weight(progress) > 0) == guided
    if guided:
        assert {"encoder.cnn.0.weight", "decoder.cnn.0.weight", "heads.bearing.weight"} <= moved
    else:
        assert moved == {"heads.place.weight", "heads.place.bias"}


def test_no_true_label_reaches_a_taught_model(few, cache, tmp_path):
    bare = rewrite(few, tmp_path / "bare", few.camera)
    first, second = (taught(data, tmp_path / str(n), teacher_cache=cache) for n, data in enumerate([few, bare]))
    assert model_hash(first) == model_hash(second)
    assert (first.has_positions, first.made_with["teacher"]) == (True, TEACHER)
    assert not taught(few, tmp_path / "alone", teacher=None, steps=1).has_positions


def test_a_resumed_run_asks_nothing_again_and_ends_as_an_unbroken_one(few, cache, tmp_path, monkeypatch):
    unbroken, step = taught(few, tmp_path / "unbroken", teacher_cache=cache, walk_share=0.7), Trainer.step

    def interrupted(trainer, progress):
        if trainer.steps == 3:
            raise KeyboardInterrupt
        return step(trainer, progress)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "SECONDS_PER_SAVE", 0)
        patch.setattr(Trainer, "step", interrupted)
        with pytest.raises(KeyboardInterrupt):
            taught(few, tmp_path / "broken", walk_share=0.7)
    monkeypatch.setattr(teacher, "labels_of", None)
    assert model_hash(orsa_gym.pretrain(few, tmp_path / "broken", resume=True, progress=False)) == model_hash(unbroken)


def test_a_run_refuses_to_go_on_with_a_teacher_that_has_changed(few, tmp_path):
    new_model("orsa-small", camera=few.camera, **TINY).save(tmp_path / "teacher")
    taught(few, tmp_path / "run", teacher=tmp_path / "teacher", steps=1)
    new_model("orsa-small", camera=few.camera, **TINY).save(tmp_path / "teacher")
    with pytest.raises(OrsaError, match="other weights"):
        orsa_gym.pretrain(few, tmp_path / "run", resume=True, steps=2)


@pytest.mark.parametrize("preset", ["orsa", "mulmon", "lorm-small", "orsa-geo"])
def test_a_teacher_guides_a_student_that_reads_no_labels(few, cache, tmp_path, preset):
    small = {"preset": preset, "model_args": {"width": 16}, "image_size": 16, "accumulate": 1, "observed": 2}
    small |= {"queried": 0, "steps": 2, "warmup_share": 0.0, "teacher_cache": cache}
    alone = taught(few, tmp_path / "alone", **small, teacher=None)
    assert model_hash(taught(few, tmp_path / "taught", **small)) != model_hash(alone)


@pytest.mark.parametrize(
    ("settings", "cause"), [({"labels": True}, "not both"), ({"teacher": "best"}, "Unknown model")]
)
def test_a_bad_teacher_is_refused_before_anything_is_written(few, tmp_path, settings, cause):
    with pytest.raises(OrsaError, match=cause):
        taught(few, tmp_path, **settings)
    assert not contents(tmp_path)


def test_the_small_transformer_layer_is_torchs_own():
    torch.manual_seed(0)
    ours = new_model("orsa-t-small", camera=Camera(60), **TINY).refiner.layers[0]
    theirs = torch.nn.TransformerEncoderLayer(16, 4, 32, 0, torch.nn.SiLU(), batch_first=True, norm_first=True)
    for name in ("weight", "bias"):
        joined = torch.cat([getattr(part, name) for part in (ours.query, ours.key, ours.value)])
        getattr(theirs.self_attn, f"in_proj_{name}").data = joined.detach()
    theirs.self_attn.out_proj, theirs.norm1, theirs.norm2 = ours.mix, ours.norm, ours.mlp[0]
    theirs.linear1, theirs.linear2 = ours.mlp[1][0], ours.mlp[1][2]
    sequence, readable = torch.randn(2, 9, 16), torch.rand(2, 9) < 0.7
    torch.testing.assert_close(ours(sequence, readable, 3), theirs(sequence, src_key_padding_mask=~readable)[:, -3:])


def test_the_read_out_is_linear_in_the_slot_and_the_decoder_ignores_it(views):
    torch.manual_seed(0)
    student = new_model("orsa-t-small", camera=views.camera, read_out=True, **TINY).requires_grad_(False)
    poses = stacked(views, "poses", 24)[:, 0]
    slots = student.observe(stacked(views, "images", 24)[:, 0], poses).slots
    code, position = (slots[..., student.spec.parts[name]].flatten(0, 1).numpy() for name in ("code", "position"))
    inputs = np.pad(code.astype(float), ((0, 0), (0, 1)), constant_values=1)
    assert inputs @ np.linalg.lstsq(inputs, position)[0] == pytest.approx(position, abs=1e-4)
    spoiled = slots[:1].clone()
    spoiled[..., :4] = math.pi
    assert torch.equal(student.decode(spoiled, poses[:1]).rgb, student.decode(slots[:1], poses[:1]).rgb)


def test_the_shipped_agent_on_the_small_models_slots_succeeds_on_unseen_scenes():
    agent = load_agent("OrsaRoom-Partial-v0-small", "cpu")
    assert (agent.model.config.preset, agent.policy.features_extractor.lookup) == ("orsa-t-small", None)
    assert orsa_gym.play("OrsaRoom-Partial-v0-small", episodes=64, progress=False).success_rate >= 0.85
