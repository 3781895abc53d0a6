"""Describes one recorded checkpoint."""

from collections.abc import Callable
from dataclasses import dataclass

from feedline import Dataset


@dataclass(frozen=True)
class Case:
    """A pipeline, and the point at which its checkpoint is saved.

    Attributes:
        build: Returns a new dataset. File paths are relative to the extracted input files.
        position: The number of elements consumed before the save. `None` consumes the epoch.
        epoch: The epoch of the save.
        tail_limit: For an infinite dataset, the number of elements compared after the save.
        has_reproducible_next_epoch: False if a function keeps state from one epoch to the next.
        world_size: If set, a rank saves the checkpoint, and each rank's stream is recorded too.
        postprocess: Adds the ops that follow `distribute`.
        requires_world_size: True if the steps after the checkpoint depend on `world_size`.
        build_previous: Returns the same pipeline with earlier mixing weights or another world size.
        previous_position: If set, the recorded run switched from `build_previous` to `build` at
            this position. Otherwise `build_previous` saves the checkpoint and `build` loads it.
    """

    build: Callable[[], Dataset]
    position: int | None = 7
    epoch: int = 3
    tail_limit: int | None = None
    has_reproducible_next_epoch: bool = True
    world_size: int | None = None
    postprocess: Callable[[Dataset], Dataset] | None = None
    requires_world_size: bool = False
    build_previous: Callable[[], Dataset] | None = None
    previous_position: int | None = None

    @property
    def changes_weights_on_load(self):
        return self.build_previous is not None and self.previous_position is None

    def create_dataset(self, *, is_distributed=False, rank=None):
        """Builds the pipeline in-process, on the embedded cluster, or for one `rank`."""
        dataset = self.build()
        if rank is not None:
            dataset = dataset.distribute(processes=2, rank=rank, world_size=self.world_size)
        elif is_distributed:
            dataset = dataset.distribute(processes=2)
        return self.postprocess(dataset) if self.postprocess else dataset
