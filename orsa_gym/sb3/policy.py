"""The name under which SB3's own .zip files from 0.1.0 look for the policy."""

from typing import Any

from orsa_gym.sb3 import extractor, slot_policy


class SlotPolicy(slot_policy.SlotPolicy):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{"features_extractor_class": extractor.SlotExtractor} | kwargs)
