"""File formats: how a piece of a file becomes records."""
