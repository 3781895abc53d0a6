"""The time to go on from a checkpoint, and its size."""
