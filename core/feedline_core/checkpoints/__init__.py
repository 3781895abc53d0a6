"""Checkpoints: their format, and how a pipeline is told from the one that they were saved from."""
