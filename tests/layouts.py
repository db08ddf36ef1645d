"""Tiny sources in other people's layouts."""

import json

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

EYES = np.array([[7.0, -6, 3], [0, 9, 4], [-5, 1, 2]])
ORDERS = [[0, 1, 2], [2, 0, 1], [1, 2, 0]]
TRUTH = np.random.default_rng(0).integers(4, size=(3, 16, 16), dtype=np.uint8)

_ENTRY = {"camera": {"location": EYES.tolist()}, "depth_orders": ORDERS, "objects": 3 * [{"3d_coords": [1, 2, 0.5]}]}


def pictures(seed, width=16):
    return np.random.default_rng(seed).integers(256, size=(3, 16, width, 3), dtype=np.uint8)


def _ranks():
    ranks = np.zeros((3, 16, 16, 4), np.float32)
    for view, order in enumerate(ORDERS):
        for rank, index in enumerate(order, 1):
            ranks[view, TRUTH[view] == index + 1, 0] = rank
    return ranks


def write_clevr(folder):
    for part in ("images", "masks", "scenes"):
        (folder / part).mkdir()
    for scene in range(2):
        (folder / f"scenes/scene{scene}.json").write_text(json.dumps(_ENTRY))
        for view, (image, mask) in enumerate(zip(pictures(scene), _ranks(), strict=True)):
            Image.fromarray(image).convert("RGBA").save(folder / f"images/scene{scene}_{view:02d}.png")
            np.save(folder / f"masks/scene{scene}_{view:02d}.npy", mask)


def write_mulmon(folder, pickled=False):
    (folder / "data").mkdir()
    for scene in range(2):
        arrays = {"images": pictures(scene), "masks": _ranks()}
        if pickled:
            np.save(folder / f"data/{scene}.npy", arrays)
        else:
            np.savez(folder / f"data/{scene}.npz", **arrays)
    scenes = [_ENTRY | {"data_path": f"data\\{scene}"} for scene in range(2)]
    (folder / "clevr_mv_train.json").write_text(json.dumps({"scenes": scenes}))


def write_nerf(folder, lens=None, name="./train/r_{}"):
    (folder / "train").mkdir(parents=True, exist_ok=True)
    matrices = np.tile(np.eye(4), (3, 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = Rotation.random(3, rng=0).as_matrix(), EYES
    for view, image in enumerate(pictures(0, 24)):
        Image.fromarray(image).save(folder / f"train/r_{view}.png")
    frames = [{"file_path": name.format(n), "transform_matrix": matrix.tolist()} for n, matrix in enumerate(matrices)]
    (folder / "transforms.json").write_text(json.dumps((lens or {"camera_angle_x": 1}) | {"frames": frames}, indent=2))
    return matrices
