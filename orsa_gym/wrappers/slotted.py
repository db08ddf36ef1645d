"""What the slot wrappers have in common, whatever they wrap."""

from typing import Any

from orsa_gym._state import Restorable
from orsa_gym.wrappers.encoder import SlotEncoder
from orsa_gym.wrappers.memories import Recall


class Slotted(Restorable):
    """The memory's part in `get_state` and `set_state`."""

    _slot_encoder: SlotEncoder

    @property
    def model_reloads(self) -> int:
        """How often `reload_model` has taken up newer weights."""
        return self._slot_encoder.reloads

    @property
    def state_settings(self) -> dict[str, Any]:
        return self._slot_encoder.state_settings

    def get_own_state(self) -> Recall:
        return self._slot_encoder.recall

    def set_own_state(self, state: Recall) -> None:
        self._slot_encoder.restore(state)


def with_pictures(metadata: dict[str, Any]) -> dict[str, Any]:
    """For a wrapper that renders its masks, whatever its environment can render."""
    return {"render_fps": 10} | metadata | {"render_modes": ["rgb_array"]}
