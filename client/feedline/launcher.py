"""What a launcher says of this process: how many processes it is one of, and in which run.

Feedline never takes a rank from the launcher, since the data-parallel rank may be another. It only
refuses to let each of several processes read the same batches by accident.
"""

import os
import sys
from typing import Any, NamedTuple

from feedline.arguments import whole
from feedline_core.errors import RankError
from feedline_core.graph import Node, nodes_of
from feedline_core.ops.remote import Distribute

# Of torchrun, Open MPI, MPICH and Intel MPI, and MVAPICH.
_WORLD_SIZE_VARIABLES = ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE")
# Some launchers give all runs one id, so the address at which the ranks meet is part of a run's.
_RUN_VARIABLES = ("TORCHELASTIC_RUN_ID", "SLURM_JOB_ID", "MASTER_ADDR", "MASTER_PORT")
_MPI_RUN_VARIABLES = (
    "PMIX_NAMESPACE",
    "OMPI_MCA_ess_base_jobid",
    "I_MPI_HYDRA_UUID",
    "PMI_JOBID",
    "PMI_KVSNAME",
    "MPIRUN_ID",
)
# Slurm numbers its batch, extern and interactive steps from here on. Each is one process.
_FIRST_RESERVED_STEP_ID = 0xFFFFFFF0


class RankSpec(NamedTuple):
    """A data-parallel rank, and the number of them."""

    rank: int
    world_size: int


def checked_rank(rank: int | None, world_size: int | None) -> RankSpec:
    """Returns the validated arguments. With neither, it is rank 0 of 1.

    Raises:
        RankError: They are inconsistent, or `rank` is missing in one of several processes.
    """
    if rank is None:
        check_single_process()
    if world_size is None and rank is not None:
        raise RankError("rank needs world_size too: the number of data-parallel ranks.")
    ranks = 1 if world_size is None else whole(world_size, "world_size", 1)
    if rank is None and ranks > 1:
        raise RankError(f"world_size={ranks} needs this process's rank too.")
    if not 0 <= whole(rank or 0, "rank") < ranks:
        raise RankError(f"With world_size={ranks}, rank is from 0 to {ranks - 1}; got {rank}.")
    return RankSpec(int(rank or 0), ranks)


def check_single_process() -> None:
    """Raises `RankError` if this process, which has passed no rank, is one of several."""
    process_counts = {name: _read_count(name) for name in _WORLD_SIZE_VARIABLES}
    process_counts["the tasks of this srun step"] = _count_step_tasks()
    process_counts["torch.distributed"] = get_process_group_size()
    for source, process_count in process_counts.items():
        if process_count > 1:
            raise RankError(
                f"This process is one of {process_count} ({source}), and each would read the same "
                "batches. Pass rank= and world_size=, those of the data-parallel group, to "
                "distribute() or to Loader(). To read the whole dataset here, pass rank=0 and "
                "world_size=1."
            )


def _read_count(name: str) -> int:
    text = os.environ.get(name, "").strip()
    return int(text) if text.isdecimal() else 0


def _count_step_tasks() -> int:
    """A batch script has the allocation's SLURM_NTASKS too, but it is one process in no step."""
    if _read_count("SLURM_STEP_ID") >= _FIRST_RESERVED_STEP_ID:
        return 1
    is_in_step = os.environ.get("SLURM_STEP_ID", "").isdecimal() or _read_count("SLURM_PROCID") > 0
    return _read_count("SLURM_STEP_NUM_TASKS") or (_read_count("SLURM_NTASKS") if is_in_step else 1)


def get_process_group_size() -> int:
    """Returns the world size of `torch.distributed`, or 1. It does not import torch."""
    distributed: Any = sys.modules.get("torch.distributed")
    # A build without distributed support lacks the function, and so does a partial import.
    is_initialized = getattr(distributed, "is_initialized", None)
    return int(distributed.get_world_size()) if is_initialized and is_initialized() else 1


def launcher_run() -> str:
    """Returns text that is the same for all ranks of one run, or "" if the launcher has no id."""
    parts = [os.environ.get(name) for name in _RUN_VARIABLES]
    # The ranks of torchrun or mpirun may be in different Slurm steps, so the innermost id is taken.
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        step_id = os.environ.get("SLURM_STEP_ID") if _count_step_tasks() > 1 else None
        parts.append(next(filter(None, map(os.environ.get, _MPI_RUN_VARIABLES)), step_id))
    return " ".join(filter(None, parts))


def list_declared_ranks(graph: Node) -> list[RankSpec | None]:
    """Returns, for each `distribute` in the graph, the rank that it was passed, if any."""
    ops = (node.op for node in nodes_of(graph))
    return [
        getattr(op.open.value, "declared_rank", None) for op in ops if isinstance(op, Distribute)
    ]
