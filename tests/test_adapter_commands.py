"""`collect`, `evaluate` and `show` in other people's simulators, and the scores taken there."""

import json
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from PIL import Image

import orsa_gym
from orsa_gym.cli.main import main
from orsa_gym.workflows.object_scores import object_scores
from tests.support import PARTIAL
from tests.test_object_measures import painted
from tests.test_simulators import needs

MODEL, TABLE = "orsa-t-geo-room-v1", "AdaptedTable-v0"
ORBIT = "--camera-position 1 -2 2 --camera-target 0 0 .5 --camera-orbit 20 --floor .4"

gym.register(TABLE, "tests.test_mujoco_adapter:Table")


class Scripted:
    """A model whose masks and slots are given, in a world where y is up."""

    has_positions, spec = True, orsa_gym.SlotSpec(4, {"position": slice(0, 3)}, background=True)

    def __init__(self, labels, slots):
        self.masks = torch.nn.functional.one_hot(torch.tensor(labels).long(), len(slots)).permute(2, 0, 1)[None]
        self.memory = SimpleNamespace(slots=torch.tensor([slots], dtype=torch.float32))

    def initial_memory(self, *_):
        return self.memory

    def observe(self, *_, **__):
        return self.memory

    def segment(self, *_, **__):
        return self.masks

    def presence(self, slots):
        return slots[..., 3]


def test_scores_of_a_scene_worked_by_hand(tmp_path):
    """Object 1 is found. Object 2 is seen in the first view only, and its slot is absent. Object 3 is never seen."""
    masks = np.stack([painted((1, 0, 40), (2, 50, 70))] + 9 * [painted((1, 0, 40))])
    same = {
        "images": np.zeros((64, 64, 3), np.uint8),
        "poses": (0, 1, 0, 1, 0, 0, 0),
        "robot_mask": painted((1, 200, 300)) > 0,
        "object_present": (True, True, True),
        "object_positions": [(1.0, 0, 1), (5, 0, 5), (9, 0, 9)],
        "object_radii": (0.5, 0.5, 0.5),
    }
    camera = orsa_gym.Camera(60, up="y")
    with orsa_gym.DatasetWriter(tmp_path, camera) as writer:
        writer.add_episode(masks=masks, **{name: np.stack(10 * [value]) for name, value in same.items()})
    # The background, object 1 at a wrong height, the absent slot, object 3, the robot, and a ghost.
    slots = [(5, 0, 5, 1), (1, 7, 1.3, 1), (5, 0, 5, 0), (9, 0, 9, 1), (20, 0, 0, 1), (30, 0, 0, 1)]
    model = Scripted(painted((1, 0, 30), (4, 200, 300), (5, 400, 420)), slots)
    scores = object_scores(model, orsa_gym.load_dataset(tmp_path), camera)
    expected = {"object_iou": 10 * 0.75 / 11, "false_masks": 1, "located_in_radius": 0.5, "extra_slots": 1}
    assert scores == pytest.approx(expected)


@pytest.mark.usefixtures("opengl")
def test_collect_stores_what_the_adapter_gives_and_evaluate_scores_it(tmp_path, capsys):
    command = f"collect {TABLE} {ORBIT} --size 32 48 --max-steps 9 --depth-key depth --out {tmp_path}/data"
    assert main(f"{command} --episodes 1".split()) == 0
    dataset, camera = orsa_gym.load_dataset(tmp_path / "data"), orsa_gym.FreeCamera((1, -2, 2), (0, 0, 0.5), 45, 20)
    with orsa_gym.MujocoCameraObservation(gym.make(TABLE), camera, (32, 48), floor=0.4, ground_truth=True) as env:
        env.reset()
        observation, *_, info = env.step(0)
    assert (dataset.camera, len(dataset[0])) == (orsa_gym.Camera(45, floor=0.4), 10)
    for name, key in {"images": "image", "poses": "pose", "masks": "segmentation", "depths": "depth"}.items():
        assert np.array_equal(dataset[0][name][1], (observation | info)[key])
    assert np.array_equal(dataset[0].robot_mask[1], info["robot_mask"])
    assert main(f"{command} --episodes 2 --resume --camera-orbit 5".split()) == 1
    assert main(f"{command} --episodes 2 --resume --fovy 45".split()) == 1
    capsys.readouterr()
    assert main(f"evaluate {MODEL} {tmp_path}/data --json --sheet {tmp_path}/sheet.png".split()) == 0
    figures = json.loads(capsys.readouterr().out)
    expected = object_scores(orsa_gym.load_model(MODEL), dataset, dataset.camera)
    assert (len(expected), {name: figures[name] for name in expected}) == (4, expected)


@pytest.mark.usefixtures("opengl")
@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param("gymnasium_robotics:FetchPush-v4 --camera external_camera_0", marks=needs("gymnasium_robotics")),
        pytest.param("dm_control.suite.reacher:easy --camera fixed --objects target", marks=needs("dm_control")),
    ],
)
def test_collect_finds_the_object_in_a_simulator_given_by_name(tmp_path, arguments):
    assert main(f"collect {arguments} --episodes 1 --max-steps 1 --out {tmp_path}".split()) == 0
    episode = orsa_gym.load_dataset(tmp_path)[0]
    assert (episode.object_present.sum(1).tolist(), episode.masks.max()) == ([1, 1], 1)


@pytest.mark.usefixtures("opengl")
def test_show_films_a_mujoco_scene_from_an_orbiting_camera(tmp_path):
    assert main(f"show {MODEL} {TABLE} {ORBIT} --steps 2 --out {tmp_path}/table.gif".split()) == 0
    with Image.open(tmp_path / "table.gif") as film:
        assert film.n_frames == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (f"{PARTIAL} --floor 0", "--floor is for other simulators"),
        (f"{TABLE} --camera eye --camera-orbit 5", "give one"),
        (f"{TABLE} --camera-position 1 1 1", "needs both"),
        (f"{TABLE} --camera eye --env-kwargs legs=3", "legs"),
        (f"{TABLE} --camera eye --size 8 8 8", "size must be"),
        ("CartPole-v1 --camera eye", "no MuJoCo"),
        ("json:nothing --camera eye", "Unknown environment"),
        ("builtins:dict --camera eye", "no dm_env"),
    ],
)
def test_flags_that_do_not_fit_the_environment_are_refused_in_one_line(tmp_path, capsys, arguments, cause):
    assert main(f"show {MODEL} {arguments} --out {tmp_path}/refused.gif".split()) == 1
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
