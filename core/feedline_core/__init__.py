"""Specs, blocks, graphs, ops, the planner and the scheduler. No network, no processes."""

__version__ = "0.1.0"
