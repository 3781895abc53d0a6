"""Readers of records, lines and samples."""

from collections.abc import Mapping
from typing import Any

from feedline.dataset import Dataset
from feedline.readers.files import Paths, read_files
from feedline_core.formats.storage import Storage
from feedline_core.formats.text import TextLines
from feedline_core.formats.tfrecord import TFRecord
from feedline_core.formats.tfrecord_checksums import crc_function
from feedline_core.formats.webdataset import WebDataset


def read_tfrecord(
    paths: Paths,
    *,
    compression: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    nested: bool = False,
) -> Dataset:
    """The records of TFRecord files as `bytes`, in order, with their checksums verified.

    Pass `nested=True` if records may themselves hold TFRecord data.
    """
    crc_function()  # A missing extra is reported here, not by a worker.
    storage = Storage(compression, storage_options)
    format_ = TFRecord(storage, nested)
    return read_files("read_tfrecord", paths, lambda _: format_, storage)


def read_text(
    paths: Paths,
    *,
    compression: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    encoding: str | None = None,
    newline: str | None = None,
) -> Dataset:
    r"""The lines of text files as `str`, in order, without their ends.

    A file with no byte order mark is read in `encoding`, by default UTF-8. Lines end in "\n" or
    "\r\n", or in "\r" if a file starts with only such lines; `newline` says which instead.
    """
    storage = Storage(compression, storage_options)
    format_ = TextLines(storage, encoding, newline)
    return read_files("read_text", paths, lambda _: format_, storage, newline=newline)


def read_webdataset(
    paths: Paths,
    *,
    compression: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    nested: bool = False,
) -> Dataset:
    """The samples of WebDataset tars, in order: dicts of `__key__` and `bytes` by extension.

    Nothing is decoded or unpickled. Pass `nested=True` if members may themselves be tars.
    """
    storage = Storage(compression, storage_options)
    format_ = WebDataset(storage, nested)
    return read_files("read_webdataset", paths, lambda _: format_, storage)
