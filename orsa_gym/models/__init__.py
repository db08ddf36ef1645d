"""Models that turn posed views into slots, and their saving and loading."""
