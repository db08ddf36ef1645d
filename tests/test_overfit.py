"""Each network can learn at all: with enough steps on four scenes, it draws them."""

import numpy as np
import pytest
import torch

import orsa_gym
from orsa_gym.models.devices import flushing_denormals
from orsa_gym.models.frame import SceneFrame
from orsa_gym.models.lorm.algorithm import Lorm
from orsa_gym.models.presets import new_model
from tests.support import WITH_A_WIDTH, observe_all, stacked

SIZE, VIEWS, MOST_STEPS = (32, 32), 2, 3000


def drawn(model, images, poses):
    if isinstance(model, Lorm):
        slots, codes = model.encode(images)
        return torch.stack([model.draw(slots, code).rgb for code in codes.unbind(1)], 1)
    slots = observe_all(model, images, poses).slots
    return torch.stack([model.decode(slots, poses[:, view]).rgb for view in range(VIEWS)], 1)


@pytest.mark.slow
@pytest.mark.parametrize("preset", WITH_A_WIDTH)
@flushing_denormals()
def test_four_scenes_are_drawn_with_a_tenth_of_the_mean_images_error(views, preset):
    images = np.ascontiguousarray(
        stacked(views, "images", 4)[:, :VIEWS].reshape(4, VIEWS, 32, 2, 32, 2, 3).mean((3, 5)), np.uint8
    )
    poses, pixels = stacked(views, "poses", 4)[:, :VIEWS], torch.tensor(images / 255)
    frame = SceneFrame.fit(stacked(views, "poses", 24).reshape(-1, 7), views.camera)
    torch.manual_seed(0)
    model = new_model(preset, camera=views.camera, frame=frame, image_size=SIZE, width=32)
    optimizer, floor = torch.optim.Adam(model.parameters(), 1e-3), pixels.flatten(0, 1).var(0, correction=0).mean()
    # The views are also the queries, or the loss would never ask the last slots to draw the first view.
    order = [*range(VIEWS)] * (1 if isinstance(model, Lorm) else 2)
    for step in range(1, MOST_STEPS + 1):
        optimizer.zero_grad()
        progress = 0.25 + 0.75 * step / MOST_STEPS
        model.loss(orsa_gym.Batch(images[:, order], poses[:, order], VIEWS, progress=progress)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        if step % 50 == 0:
            with torch.no_grad():
                share = (drawn(model.eval(), images, poses) - pixels).square().mean() / floor
            print(f"{preset}, step {step}: {share:.3f} of the mean image's error")
            if share < 0.1:
                return
            model.train()
    pytest.fail(f"It reached {share:.3f} of the mean image's error.")
