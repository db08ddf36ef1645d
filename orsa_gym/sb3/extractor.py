"""The name under which SB3's own .zip files from 0.1.0 look for the extractor. Their spaces have no spec."""

from typing import Any

from gymnasium import spaces

from orsa_gym.sb3 import slot_extractor
from orsa_gym.sb3.layout import with_released_options


class SlotExtractor(slot_extractor.SlotExtractor):
    def __init__(self, observation_space: spaces.Dict, *args: Any, **options: Any) -> None:
        options |= zip(("width", "positions", "traits"), args, strict=False)
        super().__init__(observation_space, **with_released_options(observation_space, options))
