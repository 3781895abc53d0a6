"""Trains on scikit-learn's digits with Keras `fit`.

python examples/keras_digits.py
"""

import keras
import numpy as np
from sklearn.datasets import load_digits

import feedline as fl


def add_noise(pixels, label, rng):
    return pixels + rng.normal(0, 0.05, pixels.shape).astype(np.float32), label


pixels, labels = load_digits(return_X_y=True)
digits = fl.Dataset.from_tensor_slices(((pixels / 16).astype(np.float32), labels))
train, held_out = digits.random_split([0.9, 0.1])
train = train.shuffle().random_map(add_noise).batch(64).distribute()

keras.utils.set_random_seed(0)
model = keras.Sequential(
    [keras.Input((64,)), keras.layers.Dense(32, "relu"), keras.layers.Dense(10, "softmax")]
)
model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"])
history = model.fit(
    train.as_tf_dataset(),
    validation_data=held_out.batch(64).as_tf_dataset(),
    epochs=3,
    shuffle=False,  # The dataset shuffles itself.
    verbose=2,
)
print(f"accuracy {history.history['val_accuracy'][-1]:.3f}")
