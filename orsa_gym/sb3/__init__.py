"""Stable-Baselines3 on slots: environments, the extractor and policy, and stored agents."""

from orsa_gym.sb3.agents import Agent, load_agent, save_agent
from orsa_gym.sb3.envs import VecSlotObservation, make_slot_env
from orsa_gym.sb3.recorder import VecRecordEpisodes
from orsa_gym.sb3.slot_extractor import SlotExtractor
from orsa_gym.sb3.slot_policy import PPO_KWARGS, SlotPolicy

__all__ = [
    "PPO_KWARGS",
    "Agent",
    "SlotExtractor",
    "SlotPolicy",
    "VecRecordEpisodes",
    "VecSlotObservation",
    "load_agent",
    "make_slot_env",
    "save_agent",
]
