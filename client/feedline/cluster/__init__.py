"""Clusters on this machine, whose processes end with those that use them."""
