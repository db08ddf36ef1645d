"""`show`: a GIF of what a model sees and remembers through one episode."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from orsa_gym._envs import find_spec, is_room, spread_seeds
from orsa_gym._errors import check_integer
from orsa_gym._files import PathLike, check_picture_path
from orsa_gym._gif import write_gif
from orsa_gym._progress import progress_bar
from orsa_gym.metrics.tracking import PRESENT
from orsa_gym.models.devices import Device
from orsa_gym.models.fitting import fit_camera, fit_images
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.loading import ModelSource, obtain_model
from orsa_gym.room.env import RoomEnv
from orsa_gym.room.picture import PANEL, Overview
from orsa_gym.workflows import show_lorm
from orsa_gym.workflows.policies import Frame, make_recorder, prepare_env
from orsa_gym.workflows.storyboard import Panel, as_image, label_colors, lay_out, number_slots
from orsa_gym.wrappers.inputs import find_cameras
from orsa_gym.wrappers.overlay import overlay
from orsa_gym.wrappers.rig import Feed, find_feeds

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
        keys = {"image_key": image_key, "pose_key": pose_key, "depth_key": None, "camera": None}
        feeds = find_feeds(env.observation_space, loaded, find_cameras(env), **keys)
        policy = policy or (("views" if loaded.views_at_once else "explore") if in_a_room else "random")
        record = make_recorder(_SeenFromAbove(env) if in_a_room else env, str(policy), policy_seed)
        frames = record(env_seed)
        if loaded.has_view_codes:
            scenes = [
                [feeds[0].format.as_rgb(frame.observation[image_key]) for frame in scene]
                for scene in (frames, record(None))
            ]
            boards = show_lorm.boards(loaded, *scenes)
        else:
            boards = _boards(loaded, frames, feeds)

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


def _boards(model: SlotModel, frames: list[Frame], feeds: list[Feed]) -> Iterator[list[list[Panel]]]:
    """Each camera gets a panel with the slots over its image. The other panels are of the last camera."""
    memory = None
    for observation, info, _ in frames:
        wholes = []
        for feed in feeds:
            (given, poses, _), size = feed.read(observation, batched=False), model.working_size(feed.format.size)
            image = fit_images(torch.tensor(given.copy()), size).numpy()
            camera = feed.camera and fit_camera(feed.camera, feed.format.size, size)
            memory = model.observe(image, poses, memory, camera=camera)
            result = model.reconstruct(image, poses, memory, camera=camera)
            masks, presence = result.masks[0].cpu().numpy(), model.presence(memory.slots)[0].cpu().numpy()
            wholes.append(Panel("Input", Image.fromarray(image[0])))
            if "overview" not in info:
                wholes.append(Panel("Slots", Image.fromarray(overlay(image[0], masks, model.spec.background))))
        assert memory is not None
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
    placed = np.flatnonzero((presence > PRESENT) & model.has_positions).tolist()
    number_slots(panel, overview, {slot: slots[0, slot, model.spec.parts["position"]] for slot in placed})
    return panel
