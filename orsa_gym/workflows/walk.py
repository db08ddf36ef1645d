"""`walk`: steer through a room with the keys, and watch the slots."""

from importlib.util import find_spec as find_module
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from orsa_gym._envs import find_spec, is_room
from orsa_gym._errors import OrsaError, check_integer
from orsa_gym.metrics.tracking import PRESENT
from orsa_gym.models.devices import Device
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.loading import ModelSource, obtain_model
from orsa_gym.room.env import RoomEnv
from orsa_gym.workflows.storyboard import Panel, lay_out, number_slots
from orsa_gym.wrappers.single import SlotObservation

_HELP = "Up or W: forward. Left or A, Right or D: turn. R: another room. Esc: quit."
_ACTIONS = {"up": 0, "w": 0, "left": 1, "a": 1, "right": 2, "d": 2}
_REPEAT_MILLISECONDS = 200


def walk(
    env_id: str,
    model: ModelSource = None,
    *,
    look: str | None = None,
    seed: int = 0,
    device: Device = "auto",
    trust_code: bool = False,
) -> None:
    check_integer("seed", seed, 0)
    if not is_room(spec := find_spec(env_id)):
        raise OrsaError(f"Only a room can be walked, and {env_id} is not one. To watch it, use show.")
    if not find_module("pygame"):
        raise OrsaError("A window needs pygame: pip install 'orsa-gym[human]'.")
    import pygame

    loaded = obtain_model(model, device, trust_code)
    arguments: dict[str, Any] = {"continuous": False, "observation": "image", "render_mode": "rgb_array"}
    with SlotObservation(gym.make(spec, **arguments | ({"look": look} if look else {})), loaded, masks=True) as env:
        picture = _picture(env, loaded, env.reset(seed=seed)[0])
        try:
            pygame.display.init()
            window = pygame.display.set_mode(picture.shape[1::-1])
            pygame.display.set_caption(_HELP)
            pygame.key.set_repeat(_REPEAT_MILLISECONDS)
            while True:
                pygame.surfarray.blit_array(window, picture.swapaxes(0, 1))
                pygame.display.flip()
                event = pygame.event.wait(_REPEAT_MILLISECONDS)  # with a limit, so that Ctrl-C is heard
                key = pygame.key.name(event.key) if event.type == pygame.KEYDOWN else None
                if event.type == pygame.QUIT or key == "escape":
                    return
                if key == "r" or key in _ACTIONS:
                    picture = _picture(env, loaded, env.reset()[0] if key == "r" else _step(env, _ACTIONS[key]))
        except pygame.error as error:
            raise OrsaError(f"No window could be opened ({error}). Without a display, use show.") from error
        finally:
            pygame.display.quit()


def _step(env: gym.Env[Any, Any], action: int) -> Any:
    observation, _, terminated, truncated, info = env.step(action)
    if not (terminated or truncated):
        return observation
    print("Success." if info["is_success"] else "Out of time." if truncated else "Failure.")
    return env.reset()[0]


def _picture(env: SlotObservation, model: SlotModel, observation: dict[str, Any]) -> NDArray[np.uint8]:
    room = env.unwrapped
    assert isinstance(room, RoomEnv)
    overview, present = room.overview(), np.flatnonzero(observation["presence"] > PRESENT)
    if model.has_positions:
        places = observation["slots"][:, model.spec.parts["position"]]
        number_slots(
            overview.image, overview, {slot: places[slot] for slot in present if slot or not model.spec.background}
        )
    panels = Panel("Slots in view", Image.fromarray(env.render())), Panel("Slots remembered", overview.image)
    return np.vstack(_same_width([lay_out([list(panels)]), np.asarray(room.render())]))


def _same_width(pictures: list[NDArray[np.uint8]]) -> list[NDArray[np.uint8]]:
    width = max(each.shape[1] for each in pictures)
    return [np.pad(each, ((0, 0), (0, width - each.shape[1]), (0, 0)), mode="edge") for each in pictures]
