"""Fits a line to points that the workers of the cluster at FEEDLINE_DISPATCHER make."""

import os

import numpy as np

import feedline as fl

TRUE_WEIGHTS = np.array([2.0, -3.0, 0.5])


def make_example(index, rng):
    features = rng.normal(size=len(TRUE_WEIGHTS))
    return features, features @ TRUE_WEIGHTS + rng.normal(scale=0.1)


examples = fl.Dataset.range(4096).random_map(make_example).shuffle().batch(64)
batches = examples.distribute(os.environ["FEEDLINE_DISPATCHER"])

weights = np.zeros_like(TRUE_WEIGHTS)
for epoch in range(3):
    for features, targets in batches:
        errors = features @ weights - targets
        weights -= 0.05 * features.T @ errors / len(errors)
    print(f"Epoch {epoch}: loss {np.mean(errors**2):.3f}, weights {weights.round(1).tolist()}")
