"""`show`: a GIF of what a model sees and remembers through one episode."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from orsa_gym._envs import find_spec, is_room, spread_seeds
from orsa_gym._errors import check_integer
from orsa_gym._files import PathLike, check_picture_path
from orsa_gym._gif import write_gif
from orsa_gym._progress import progress_bar
from orsa_gym.camera import Camera
from orsa_gym.metrics.tracking import PRESENT
from orsa_gym.models.devices import Device
from orsa_gym.models.fitting import fit_camera, fit_images
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.loading import ModelSource, obtain_model
from orsa_gym.room.env import RoomEnv
from orsa_gym.room.picture import INK, PANEL, PAPER, Overview
from orsa_gym.workflows import show_lorm
from orsa_gym.workflows.policies import Frame, make_recorder, prepare_env
from orsa_gym.workflows.storyboard import Panel, as_image, label_colors, lay_out
from orsa_gym.wrappers.inputs import check_view_keys, find_camera

_MOST_STEPS = 1000
_FRAME_MILLISECONDS, _LAST_FRAME_MILLISECONDS = 400, 2000


def show(
    model: ModelSource,
    env_id: str | gym.Env[Any, Any],
    out: PathLike,
    *,
    steps: int = 30,
    policy: PathLike | None = None,
    seed: int = 0,
    varied: bool = False,
    image_key: str = "image",
    pose_key: str = "pose",
    device: Device = "auto",
    trust_code: bool = False,
    progress: bool = True,
) -> None:
    """A room is explored, in a test scene. Another environment takes random actions, and has no view from above.

    An environment that is given in place of an id is closed afterwards.
    """
    check_integer("steps", steps, 1, _MOST_STEPS)
    check_picture_path(Path(out), ".gif")
    env_seed, policy_seed = spread_seeds(seed, 2)
    in_a_room = not isinstance(env_id, gym.Env) and is_room(find_spec(env_id))
    loaded = obtain_model(model, device, trust_code)
    with prepare_env(env_id, None, varied, steps, default_split="test", image_size=loaded.config.image_size[0]) as env:
        check_view_keys(env.observation_space, image_key, pose_key if loaded.needs_poses else None)
        policy = policy or (("views" if loaded.views_at_once else "explore") if in_a_room else "random")
        record = make_recorder(_SeenFromAbove(env) if in_a_room else env, str(policy), policy_seed)
        frames = record(env_seed)
        if loaded.has_view_codes:
            scenes = [[frame.observation[image_key] for frame in scene] for scene in (frames, record(None))]
            boards = show_lorm.boards(loaded, *scenes)
        else:
            boards = _boards(loaded, frames, image_key, pose_key, find_camera(env))

    pictures = []
    with torch.no_grad(), progress_bar("Drawing", progress) as report:
        for board in boards:
            pictures.append(lay_out(board))
            report(len(pictures) / len(frames), f"{len(pictures)} frames")
    durations = (len(pictures) - 1) * [_FRAME_MILLISECONDS] + [_LAST_FRAME_MILLISECONDS]
    write_gif(Path(out), pictures, durations)


class _SeenFromAbove(gym.Wrapper[Any, Any, Any, Any]):
    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        return observation, self._with_overview(info)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, self._with_overview(info)

    def random_view(self) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.get_wrapper_attr("random_view")()
        return observation, self._with_overview(info)

    def _with_overview(self, info: dict[str, Any]) -> dict[str, Any]:
        assert isinstance(self.unwrapped, RoomEnv)
        return info | {"overview": self.unwrapped.overview()}


def _boards(
    model: SlotModel, frames: list[Frame], image_key: str, pose_key: str, env_camera: Camera | None
) -> Iterator[list[list[Panel]]]:
    memory, camera = None, env_camera or model.camera
    for observation, info, _ in frames:
        given = observation[image_key]
        size = model.working_size(given.shape[:2])
        image = fit_images(torch.tensor(given[None].copy()), size).numpy()
        poses = observation[pose_key][None] if model.needs_poses else None
        fitted = camera and fit_camera(camera, given.shape[:2], size)
        memory = model.observe(image, poses, memory, camera=fitted)
        result = model.reconstruct(image, poses, memory, camera=fitted)
        masks, presence = result.masks[0].cpu().numpy(), model.presence(memory.slots)[0].cpu().numpy()
        wholes = [Panel("Input", Image.fromarray(image[0]))]
        if result.rgb is None:
            rgb = image[0] / 255
            wholes.append(Panel("Segmentation", as_image(label_colors(masks.argmax(0)))))
        else:
            wholes.append(Panel("Reconstruction", as_image(rgb := result.rgb[0].cpu().numpy())))
        if overview := info.get("overview"):
            if model.can_render:
                wholes.append(Panel("Remembered room", _from_above(model, memory.slots, presence, overview)))
            wholes.append(Panel("Real room", overview.image))
        parts = [
            Panel(f"Slot {slot}" + (": free" if free else ""), as_image(rgb * mask[..., None]), free)
            for slot, (mask, free) in enumerate(zip(masks, presence <= PRESENT, strict=True))
        ]
        if model.spec.background:
            parts[0] = Panel("Background", parts[0].image)
        yield [wholes, parts]


def _from_above(model: SlotModel, slots: torch.Tensor, presence: NDArray[Any], overview: Overview) -> Image.Image:
    panel = as_image(model.decode(slots, overview.pose[None], PANEL, camera=overview.camera).rgb[0].cpu().numpy())
    pen, font = ImageDraw.Draw(panel), ImageFont.load_default(15)
    for slot in np.flatnonzero((presence > PRESENT) & model.has_positions):
        place = overview.pixel(*slots[0, slot, model.spec.parts["position"]][:2].tolist())
        pen.text(place, str(slot), INK, font, anchor="mm", stroke_width=2, stroke_fill=PAPER)
    return panel
