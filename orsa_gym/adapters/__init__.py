"""Other people's simulators, with the image, pose and camera that a model reads, and on request depth and truth."""
