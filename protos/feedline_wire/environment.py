"""The environment variables that tell a process its rank."""

import re

# Libraries such as WebDataset shard by these, but an executor works for every rank.
_RANK_VARIABLE = re.compile(
    r"""
    (LOCAL_|GROUP_|ROLE_|NODE_)?(RANK|WORLD_SIZE) | MASTER_(ADDR|PORT) | TORCHELASTIC_\w+
    | SLURM_(PROCID|LOCALID|NODEID|GTIDS|NTASKS|NPROCS|NTASKS_PER_NODE|STEP_NUM_TASKS)
    | (OMPI|MV2)_COMM_WORLD_\w+ | PMIX?_\w+ | MPI_LOCAL(RANKID|NRANKS) | HOROVOD_\w*(RANK|SIZE)
    | LOCAL_SIZE | CROSS_(RANK|SIZE)
    """,
    re.VERBOSE,
)


def is_rank_variable(name: str) -> bool:
    """Whether a launcher such as torchrun, srun or mpirun sets this variable for its ranks."""
    return _RANK_VARIABLE.fullmatch(name) is not None
