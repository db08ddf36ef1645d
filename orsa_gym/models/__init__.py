"""Models that turn views into slots, and their saving and loading."""

from orsa_gym.models import presets as presets  # registers our own models
