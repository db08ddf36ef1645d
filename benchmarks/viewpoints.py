"""Does a LORM's view code mean the same camera in every scene?"""

import gymnasium as gym
import numpy as np
import torch
import tyro
from numpy.typing import NDArray

import orsa_gym
from benchmarks.scenes import Setting
from orsa_gym.models.lorm.algorithm import Lorm
from orsa_gym.room.env import RoomEnv


def main(setting: Setting) -> None:
    borrowed, original = swap(setting).T
    print(
        f"{len(borrowed)} pairs: closer to the borrowed camera's true view in {np.mean(borrowed < original):.3f}; "
        f"MSE {borrowed.mean():.4f} from that view, and {original.mean():.4f} from the original"
    )


@torch.no_grad()
def swap(setting: Setting) -> NDArray[np.float64]:
    """Scene A's slots are drawn with a view code of scene B. Errors (N, 2), from A seen from B's camera and its own."""
    model, errors = orsa_gym.load_model(setting.model or "lorm-small-room-v1"), []
    assert isinstance(model, Lorm)
    room = gym.make("OrsaRoom-Full-v0", split=setting.split, image_size=model.config.image_size[0]).unwrapped
    assert isinstance(room, RoomEnv)

    def views() -> NDArray[np.uint8]:
        room.reset()
        return np.stack([room.random_view()[0]["image"] for _ in range(model.config.window)])

    room.reset(seed=setting.seed)
    for _ in range(setting.scenes):
        own, scene, lender = views(), room.scene, views()
        room.rearrange(scene)  # the camera stays where it took the lender's last view
        slots, codes = model.encode(np.stack([own, lender]))
        drawn = model.draw(slots[:1], codes[1:, -1]).rgb[0].cpu().numpy()
        errors.append([np.square(drawn - image / 255).mean() for image in (room.look()[0]["image"], own[-1])])
    return np.array(errors)


if __name__ == "__main__":
    tyro.cli(main, config=(tyro.conf.OmitArgPrefixes,))
