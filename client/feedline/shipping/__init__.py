"""Packs a graph, its functions and the modules that they need, for the workers."""
