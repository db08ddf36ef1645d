"""`benchmark`: a grid of rooms, encoders, algorithms and seeds, trained, scored and summed up."""
