"""Iterators: over one epoch, over a shared cursor, and over several devices."""
