"""The ops, each written once, in one of the three kinds of `kinds`."""
