"""CSV, JSON Lines and Parquet. These modules import Arrow, so only a call to a reader imports them.

Each format learns its columns once, from a sample, and holds every piece to them.
"""
