"""Feedline: a distributed data service for model training."""

import importlib

from feedline import image
from feedline.cluster.local import LocalCluster
from feedline.dataset import Dataset
from feedline.insight.stats import OpStats, Stats, StatsAggregator
from feedline.iterators.iterator import Iterator
from feedline.iterators.multi_device import MultiDeviceIterator
from feedline.iterators.optional import Optional
from feedline.readers.records import read_text, read_tfrecord, read_webdataset
from feedline.readers.tables import read_csv, read_jsonl, read_parquet
from feedline.sharing import from_dataset_id, register_dataset, unregister_dataset, unshare
from feedline_core import __version__
from feedline_core.errors import (
    AuthenticationError,
    CheckpointError,
    DataError,
    ExpiredHandleError,
    FeedlineError,
    IncompatibleSpecError,
    InvalidArgumentError,
    InvalidTypeError,
    MalformedHandleError,
    MissingExtraError,
    MissingFileError,
    NondeterminismError,
    RankError,
    SerializationError,
    ServiceError,
    StaleIncarnationError,
    StorageError,
    UninitializedError,
    UnknownDatasetError,
    UserFunctionError,
)
from feedline_core.example.features import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    SparseFeature,
    VarLenFeature,
)
from feedline_core.graph import AUTOTUNE, INFINITE, UNKNOWN
from feedline_core.specs import DatasetSpec, RaggedTensorSpec, SparseTensorSpec, TensorSpec
from feedline_core.tensors import RaggedTensor, SparseTensor
from feedline_core.threads import ThreadPool

__all__ = [
    "AUTOTUNE",
    "INFINITE",
    "UNKNOWN",
    "AuthenticationError",
    "CheckpointError",
    "DataError",
    "Dataset",
    "DatasetSpec",
    "ExpiredHandleError",
    "FeedlineError",
    "FixedLenFeature",
    "FixedLenSequenceFeature",
    "IncompatibleSpecError",
    "InvalidArgumentError",
    "InvalidTypeError",
    "Iterator",
    "LocalCluster",
    "MalformedHandleError",
    "MissingExtraError",
    "MissingFileError",
    "MultiDeviceIterator",
    "NondeterminismError",
    "OpStats",
    "Optional",
    "RaggedFeature",
    "RaggedTensor",
    "RaggedTensorSpec",
    "RankError",
    "SerializationError",
    "ServiceError",
    "SparseFeature",
    "SparseTensor",
    "SparseTensorSpec",
    "StaleIncarnationError",
    "Stats",
    "StatsAggregator",
    "StorageError",
    "TensorSpec",
    "ThreadPool",
    "UninitializedError",
    "UnknownDatasetError",
    "UserFunctionError",
    "VarLenFeature",
    "__version__",
    "from_dataset_id",
    "image",
    "read_csv",
    "read_jsonl",
    "read_parquet",
    "read_text",
    "read_tfrecord",
    "read_webdataset",
    "register_dataset",
    "unregister_dataset",
    "unshare",
]


def __getattr__(name: str) -> object:
    """`fl.torch` and `fl.jax` load their frameworks, so they wait until they are asked for."""
    if name in ("jax", "torch"):
        return importlib.import_module(f"feedline.{name}")
    raise AttributeError(f"module 'feedline' has no attribute {name!r}")
