"""The `read_*` functions."""
