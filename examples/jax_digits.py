"""Trains on scikit-learn's digits with JAX, with each batch sharded over all devices.

JAX_NUM_CPU_DEVICES=4 python examples/jax_digits.py
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from sklearn.datasets import load_digits

import feedline as fl
import feedline.jax

pixels, labels = load_digits(return_X_y=True)
pixels = (pixels / 16).astype(np.float32)
# Every batch has to divide over the devices, so the last one is padded, and comes with a mask.
ds = fl.Dataset.from_tensor_slices((pixels, labels)).shuffle().batch(64, pad_remainder=True)
ds = ds.distribute()

by_rows = NamedSharding(Mesh(jax.devices(), "data"), PartitionSpec("data"))


def loss(weights, x, y, mask):
    losses = -(jax.nn.log_softmax(x @ weights) * jax.nn.one_hot(y, 10)).sum(1)
    return losses.mean(where=mask)


@jax.jit
def train_step(weights, x, y, mask):
    return weights - jax.grad(loss)(weights, x, y, mask)


weights = jnp.zeros((64, 10))
for _ in range(3):
    for (x, y), mask in feedline.jax.iterator(ds, by_rows):
        weights = train_step(weights, x, y, mask)

print(f"{len(x.addressable_shards)} shards of {x.addressable_shards[0].data.shape}")
print(f"accuracy {((pixels @ weights).argmax(1) == labels).mean():.3f}")
