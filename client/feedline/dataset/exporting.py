"""Hands a dataset to a framework that reads only its own kind."""

from typing import Any

from feedline.dataset.base import Base


class Exporting(Base):
    def as_tf_dataset(self) -> Any:
        """A `tf.data.Dataset` with these specs and this cardinality, for Keras `fit`.

        Each iteration over it is this dataset's next epoch.
        """
        from feedline.adapters.to_tensorflow import as_tf_dataset

        return as_tf_dataset(self)
