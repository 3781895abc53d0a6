"""Blocks: runs of elements, stored by column."""
