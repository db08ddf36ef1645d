"""Pretraining: the loop, its batches, its optimiser and its checkpoints."""
