"""The parts of `orsa-t-geo`, which use the geometry of the camera. Lengths are in scene units."""
