"""`Dataset`, put together from one file for each family of ops."""

from feedline.dataset.batching import Batching
from feedline.dataset.exporting import Exporting
from feedline.dataset.joining import Joining
from feedline.dataset.measuring import Measuring
from feedline.dataset.sequences import Sequences
from feedline.dataset.service import Service
from feedline.dataset.sources import Sources
from feedline.dataset.stateful import Stateful
from feedline.dataset.storing import Storing


class Dataset(
    Sources, Joining, Batching, Sequences, Stateful, Storing, Measuring, Service, Exporting
):
    """A recipe for a stream of elements. Each op returns a new dataset."""
