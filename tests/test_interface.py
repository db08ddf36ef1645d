"""What a user's own model gets from `SlotModel`, with no file of ours edited."""

import json
import shutil

import gymnasium as gym
import numpy as np
import pytest
import torch
from PIL import Image

import orsa_gym
from orsa_gym import Camera, DatasetWriter, ModelConfig, OrsaError, Recipe, SlotModel, SlotSpec
from orsa_gym.cli.main import main
from orsa_gym.models.frame import SceneFrame
from orsa_gym.models.loading import model_hash
from orsa_gym.models.presets import PRESETS
from tests.own_models import Beacons, Palette, PaletteConfig
from tests.support import PARTIAL, ROOT, rotation, stacked

PALETTE, BEACONS = "tests.own_models:Palette", "tests.own_models:Beacons"
PRINT_HASH = "import sys, orsa_gym.models.loading as m; print(m.model_hash(m.load_model(sys.argv[1])))"


class Blind(Palette):
    decompose = SlotModel.decompose


class Unfinished(SlotModel):
    read_slots, decompose = Palette.read_slots, Palette.decompose


class Untyped(Palette):
    config_class = dict


def pretrain(data, out, preset, **options):
    return orsa_gym.pretrain(data, out, preset=preset, progress=False, device="cpu", **options)


@pytest.fixture(autouse=True)
def registry():
    before = dict(PRESETS)
    yield
    PRESETS.clear()
    PRESETS.update(before)


@pytest.fixture
def view(views):
    return views[0].images[:3], views[0].poses[:3]


@pytest.fixture
def palette():
    torch.manual_seed(0)
    return Palette(PaletteConfig()).eval()


@pytest.fixture
def beacons():
    torch.manual_seed(0)
    return Beacons(ModelConfig(camera=Camera(60), frame=SceneFrame((0.3, -0.2, 0.1), 2.5), num_slots=2, slot_size=8))


@pytest.mark.parametrize("preset", [PALETTE, BEACONS])
def test_the_commands_pretrain_evaluate_show_and_train_on_a_users_model(views, tmp_path, monkeypatch, capsys, preset):
    monkeypatch.chdir(tmp_path)
    assert main(["pretrain", str(views.folder), "--out", "model", "--preset", preset]) == 0
    capsys.readouterr()
    assert main(["evaluate", "model", str(views.folder), "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert 0 < figures["miou_observed"] < figures["floors"]["miou_observed"]
    absent = [figures[name] is None for name in ("miou_query", "mse_observed", "located")]
    assert absent == 3 * [preset == PALETTE]
    assert main(["show", "model", PARTIAL, "--steps", "2", "--out", "show.gif"]) == 0
    assert Image.open("show.gif").n_frames > 1
    briefly = ["--steps", "16", "--n-envs", "2", "--algorithm-kwargs", "n_steps=8", "batch_size=16"]
    assert main(["train", PARTIAL, "--model", "model", "--out", "agent", *briefly]) == 0
    shutil.rmtree("model")
    assert main(["play", "agent", "--episodes", "1"]) == 0


@pytest.mark.parametrize("name", ["palette", "beacons"])
def test_the_wrapper_gives_a_users_slots_and_their_spec(request, name):
    model, bare = request.getfixturevalue(name), gym.make(PARTIAL)
    env, (frame, _) = orsa_gym.SlotObservation(gym.make(PARTIAL), model), bare.reset(seed=0)
    expected = model.observe(frame["image"][None], frame["pose"][None]).slots[0]
    np.testing.assert_allclose(env.reset(seed=0)[0]["slots"], expected.detach(), atol=1e-6)
    assert env.observation_space["slots"].spec == model.spec


def test_a_model_without_poses_learns_from_bare_images_and_refuses_to_render(views, view, tmp_path):
    with DatasetWriter(tmp_path / "data") as writer:
        writer.add_episode(views[0].images)
    first, last = (pretrain(tmp_path / "data", tmp_path / str(steps), Palette, steps=steps) for steps in (1, 60))
    batch = {"images": views[0].images[None, :2]}
    assert last.loss(batch) < 0.3 * first.loss(batch)
    assert (last.camera, last.can_render, last.spec) == (None, False, SlotSpec(4))
    with pytest.raises(OrsaError, match="cannot render"):
        last.decode(last.observe(view[0]).slots, view[1])
    with pytest.raises(OrsaError, match="no camera poses"):
        pretrain(tmp_path / "data", tmp_path / "posed", Beacons)


def test_a_frozen_backbone_keeps_its_weights_and_statistics_and_stays_in_evaluation_mode(views, tmp_path, palette):
    modes = set()

    def note(module, *_):
        if isinstance(module, torch.nn.Dropout | torch.nn.Linear):
            modes.add((type(module).__name__, module.training))

    with torch.nn.modules.module.register_module_forward_hook(note):
        tuned = pretrain(views, tmp_path, None, init=palette).state_dict()
    assert modes == {("Dropout", False), ("Linear", True)}
    changed = {name for name, weight in palette.state_dict().items() if not torch.equal(weight, tuned[name])}
    assert changed == {"starts", "head.weight", "head.bias"}


def test_a_model_with_every_weight_frozen_is_refused(views, tmp_path):
    class Frozen(Palette):
        def __init__(self, config):
            super().__init__(config)
            self.requires_grad_(False)

    with pytest.raises(OrsaError, match="no weight to train"):
        pretrain(views, tmp_path / "model", Frozen)
    assert not (tmp_path / "model").exists()


def test_a_registered_name_brings_its_config_and_recipe(views, tmp_path):
    orsa_gym.register_model("sharp", Palette, recipe=Recipe(steps=2, batch_size=3), sharpness=9, num_slots=5)
    for folder, preset in (("name", "sharp"), ("module", "tests.own_models:sharp")):
        model = pretrain(views, tmp_path / folder, preset, num_slots=4)
        assert model.config == PaletteConfig("sharp", sharpness=9.0, num_slots=4)
        assert (model.made_with["spent"]["steps"], model.made_with["batch_size"]) == (2, 3)


@pytest.mark.parametrize(
    ("name", "network", "config", "cause"),
    [
        ("orsa-t", Palette, {}, "is taken"),
        ("a:b", Palette, {}, "without a colon"),
        ("mine", torch.nn.Linear, {}, "no SlotModel"),
        ("mine", Palette, {"sharpnes": 1}, "did you mean sharpness"),
        ("mine", Palette, {"sharpness": "high"}, "sharpness cannot be 'high'"),
    ],
)
def test_a_bad_registration_is_refused(name, network, config, cause):
    before = dict(PRESETS)
    with pytest.raises(OrsaError, match=cause):
        orsa_gym.register_model(name, network, **config)
    assert before == PRESETS


@pytest.mark.parametrize(
    ("preset", "cause"),
    [
        ("torch.nn:Linear", "torch.nn:Linear is no SlotModel"),
        ("json:loads", "json:loads is no SlotModel"),
        ("tests.own_models:Missing", "has no model 'Missing'"),
        ("no_such_module:Model", "Cannot import"),
        ("tests.own_models", "module:Class"),
        (f"{__name__}:Blind", "lacks render or decompose"),
        (f"{__name__}:Unfinished", "lacks initial_state, step, training_loss"),
        (f"{__name__}:Untyped", "config_class"),
    ],
)
def test_a_preset_that_is_no_whole_model_gets_one_line(views, tmp_path, capsys, preset, cause):
    assert main(["pretrain", str(views.folder), "--out", str(tmp_path / "model"), "--preset", preset]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert list(tmp_path.iterdir()) == []


def test_a_module_that_is_no_slot_model_is_refused_wherever_a_model_is_taken(views, tmp_path):
    module = torch.nn.Linear(2, 2)
    for call in (
        lambda: orsa_gym.evaluate(module, views),
        lambda: orsa_gym.SlotObservation(gym.make(PARTIAL), module),
        lambda: orsa_gym.pretrain(views, tmp_path, init=module),
        lambda: orsa_gym.pretrain(views, tmp_path, preset=type(module)),
    ):
        with pytest.raises(OrsaError, match="no SlotModel"):
            call()


def test_a_fresh_process_loads_a_registered_model_by_its_stored_class(views, tmp_path, python):
    orsa_gym.register_model("sharp", Palette, sharpness=9)
    model = pretrain(views, tmp_path / "model", "sharp")
    result = python("-c", PRINT_HASH, "model", PYTHONPATH=str(ROOT))
    assert result.stdout.strip() == model_hash(model), result.stderr


def test_code_inside_a_models_folder_runs_only_when_trusted(views, palette, tmp_path, monkeypatch):
    folder = tmp_path / "download"
    palette.save(folder)
    (folder / "came_along.py").write_text(f"from tests.own_models import Palette\nopen({str(tmp_path / 'ran')!r}, 'w')")
    config = folder / "config.json"
    config.write_text(config.read_text().replace("tests.own_models", "came_along"))
    monkeypatch.syspath_prepend(folder)
    for call in (
        lambda: orsa_gym.load_model(folder),
        lambda: orsa_gym.evaluate(folder, views),
        lambda: orsa_gym.SlotObservation(gym.make(PARTIAL), folder),
        lambda: orsa_gym.pretrain(views, tmp_path / "tuned", init=folder),
    ):
        with pytest.raises(OrsaError, match="--trust-code"):
            call()
    assert not (tmp_path / "ran").exists()
    assert model_hash(orsa_gym.load_model(folder, trust_code=True)) == model_hash(palette)
    assert (tmp_path / "ran").exists()


def test_a_stored_class_that_is_gone_is_named(palette, tmp_path):
    palette.save(tmp_path)
    config = tmp_path / "config.json"
    config.write_text(config.read_text().replace("tests.own_models", "long_gone"))
    with pytest.raises(OrsaError, match=r"needs its class.*long_gone:Palette"):
        orsa_gym.load_model(tmp_path)


def test_a_reset_clears_the_state_that_no_slot_shows(palette, view):
    images = view[0]
    memory = palette.observe(images, memory=palette.observe(images[::-1]))
    after = palette.observe(images, memory=memory, reset=np.array([False, True, False]))
    assert after.state.views.tolist() == [3, 1, 3]
    torch.testing.assert_close(after.slots[1], palette.observe(images).slots[1])


def test_another_models_memory_is_refused(palette, beacons, view):
    with pytest.raises(OrsaError, match="memory must be"):
        palette.observe(*view, beacons.observe(*view))


def test_positions_and_depths_are_in_the_callers_unit_and_a_missing_depth_is_zero(beacons, view):
    images, poses = view
    depths = np.full(images.shape[:3], 3.0)
    depths[1, :32], depths[2, :16], depths[2, 16:32] = np.nan, np.inf, -1
    ahead = rotation(poses).apply([0, 0, -1]) * [[3.0], [1.5], [1.5]]
    positions = beacons.observe(images, poses, depths=depths).slots[..., beacons.spec.parts["position"]]
    np.testing.assert_allclose(positions.detach(), poses[:, None, :3] + ahead[:, None] * [[1], [2]], atol=1e-5)
    with pytest.raises(OrsaError, match="depths must have"):
        beacons.observe(images, poses, depths=depths[:, 1:])


def test_decode_takes_slots_in_the_callers_world(beacons, view):
    """Slot 0 is put on the optical axis, and slot 1 to its right."""
    poses, slots = view[1][:1], np.zeros((1, 2, 8), np.float32)
    slots[0, :, 3:6] = poses[0, :3] + rotation(poses[0]).apply([[0, 0, -2], [1, 0, -2]])
    middle_row = beacons.decode(slots, poses, 16).masks[0, :, 8].argmax(0)
    # They meet at half the angle between them: 8 + 8 tan(13.3°) / tan(30°) = 11.3 pixels from the left.
    assert middle_row.tolist() == 11 * [0] + 5 * [1]


@pytest.mark.parametrize("reads_depths", [True, False])
def test_pretrain_and_evaluate_give_depths_only_to_a_model_that_reads_them(views, tmp_path, monkeypatch, reads_depths):
    with DatasetWriter(tmp_path / "data", views.camera) as writer:
        for episode in views[:2]:
            writer.add_episode(episode.images, poses=episode.poses, depths=episode.images[..., 0] / np.float32(255))
    seen, step = [], Beacons.step
    monkeypatch.setattr(Beacons, "reads_depths", reads_depths)
    monkeypatch.setattr(Beacons, "step", lambda *arguments: seen.append(arguments[2]) or step(*arguments))
    model = pretrain(tmp_path / "data", tmp_path / "model", Beacons, steps=1, observed=2)
    orsa_gym.evaluate(model, tmp_path / "data", progress=False)
    assert [frames.depths is not None for frames in seen] == (2 + 5) * [reads_depths]
    for frames in seen if reads_depths else ():
        torch.testing.assert_close(frames.depths * model.config.frame.scale, frames.images[..., 0])


@pytest.mark.parametrize("labels", [True, False])
def test_a_loss_gets_the_true_masks_only_when_the_user_asks(views, tmp_path, labels):
    seen = []

    class Supervised(Beacons):
        learns_from_labels = True

        def training_loss(self, state, clips):
            seen.append(clips)
            return super().training_loss(state, clips)

    pretrain(views, tmp_path / "model", Supervised, steps=1, labels=labels)
    (clips,) = seen
    assert (clips.labels is not None) == labels
    if labels:
        masks = {image.tobytes(): mask for one in views for image, mask in zip(one.images, one.masks, strict=True)}
        images = (255 * clips.images).round().byte().flatten(0, 1).numpy()
        assert np.array_equal(clips.labels.masks.flatten(0, 1), [masks[image.tobytes()] for image in images])
        with pytest.raises(OrsaError, match="does not learn from labels"):
            pretrain(views, tmp_path / "other", Beacons, labels=True)


def test_memories_can_be_split_joined_and_patched(palette, views):
    memory = palette.observe(stacked(views, "images", 4)[:, 0]).detach()
    joined = orsa_gym.Memory.cat([memory.select(slice(1)), memory.select(torch.tensor([1, 2, 3]))])
    assert all(map(torch.equal, joined, memory))
    assert memory.put(torch.tensor([2]), palette.initial_memory(1)).state.views.tolist() == [1, 1, 0, 1]
    assert memory.state.views.tolist() == [1, 1, 1, 1]
