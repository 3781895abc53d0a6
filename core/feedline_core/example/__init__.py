"""Parses `tf.Example` records. Only `native`, `wire` and `kernel` need numba."""
