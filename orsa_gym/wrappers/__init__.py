"""Gymnasium wrappers that turn images and poses into slots."""
