"""`show`: a GIF of what a model sees and remembers through one episode."""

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
from orsa_gym.models.base import SlotModel
from orsa_gym.models.devices import Device
from orsa_gym.models.loading import ModelSource, obtain_model
from orsa_gym.room.env import RoomEnv
from orsa_gym.room.picture import INK, PANEL, PAPER, Overview
from orsa_gym.workflows.policies import Frame, make_recorder, prepare_env
from orsa_gym.wrappers.inputs import check_view_keys, find_camera

_MOST_STEPS = 1000
_CAPTION, _GAP = 26, 4  # pixels
_FRAME_MILLISECONDS, _LAST_FRAME_MILLISECONDS = 400, 2000
_FADED = (120, 120, 128)


def show(
    model: ModelSource,
    env_id: str,
    out: PathLike,
    *,
    steps: int = 30,
    policy: PathLike | None = None,
    seed: int = 0,
    varied: bool = False,
    image_key: str = "image",
    pose_key: str = "pose",
    device: Device = "auto",
    progress: bool = True,
) -> None:
    """A room is explored, in a test scene. Another environment takes random actions, and has no view from above."""
    check_integer("steps", steps, 1, _MOST_STEPS)
    check_picture_path(Path(out), ".gif")
    (env_seed, policy_seed), in_a_room = spread_seeds(seed, 2), is_room(find_spec(env_id))
    loaded = obtain_model(model, device)
    with prepare_env(env_id, "test" if in_a_room else None, varied, steps) as env:
        check_view_keys(env.observation_space, image_key, pose_key)
        camera, policy = find_camera(env), policy or ("explore" if in_a_room else "random")
        frames = make_recorder(_SeenFromAbove(env) if in_a_room else env, policy, policy_seed)[1](env_seed)

    memory, pictures = None, []
    with torch.no_grad(), progress_bar("Drawing", progress) as report:
        for frame in frames:
            image, pose = frame.observation[image_key], frame.observation[pose_key]
            memory = loaded.observe(image[None], pose[None], memory, camera=camera)
            pictures.append(_picture(loaded, memory.slots, image, pose, camera, frame))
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


def _picture(
    model: SlotModel, slots: torch.Tensor, image: NDArray[Any], pose: NDArray[Any], camera: Camera | None, frame: Frame
) -> NDArray[np.uint8]:
    rgb, masks = (part[0].cpu().numpy() for part in model.decode(slots, pose[None], camera=camera))
    presence = model.presence(slots)[0].cpu().numpy()
    panels = [("Input", Image.fromarray(image)), ("Reconstruction", _as_image(rgb))]
    if overview := frame.info.get("overview"):
        panels += [("Remembered room", _from_above(model, slots, presence, overview)), ("Real room", overview.image)]
    width, shape = len(panels) * (PANEL + _GAP) + _GAP, rgb.shape[0] / rgb.shape[1]
    tile, top = (width - _GAP) // len(masks) - _GAP, _CAPTION + round(PANEL * shape)
    picture = Image.new("RGB", (width, top + _CAPTION + round(tile * shape) + _GAP), PAPER)
    pen = ImageDraw.Draw(picture)

    def place(title: str, panel: Image.Image, column: int, y: int, side: int, ink: tuple[int, int, int]) -> None:
        x, font = _GAP + column * (side + _GAP), ImageFont.load_default(min(15, side / 8))
        pen.text((x + 2, y + _CAPTION / 2), title, ink, font, anchor="lm")
        picture.paste(panel.resize((side, round(side * shape)), Image.Resampling.NEAREST), (x, y + _CAPTION))

    for column, (title, panel) in enumerate(panels):
        place(title, panel, column, 0, PANEL, INK)
    for slot, (mask, chance) in enumerate(zip(masks, presence, strict=True)):
        background = slot == 0 and model.has_positions
        title = "Background" if background else f"Slot {slot}" + ("" if chance > PRESENT else ": free")
        place(
            title, _as_image(rgb * mask[..., None]), slot, top, tile, INK if background or chance > PRESENT else _FADED
        )
    return np.array(picture)


def _from_above(model: SlotModel, slots: torch.Tensor, presence: NDArray[Any], overview: Overview) -> Image.Image:
    panel = _as_image(model.decode(slots, overview.pose[None], PANEL, camera=overview.camera).rgb[0].cpu().numpy())
    pen, font = ImageDraw.Draw(panel), ImageFont.load_default(15)
    for slot in np.flatnonzero((presence > PRESENT) & model.has_positions):
        place = overview.pixel(*slots[0, slot, :2].tolist())
        pen.text(place, str(slot), INK, font, anchor="mm", stroke_width=2, stroke_fill=PAPER)
    return panel


def _as_image(rgb: NDArray[Any]) -> Image.Image:
    return Image.fromarray((255 * rgb).round().astype(np.uint8))
