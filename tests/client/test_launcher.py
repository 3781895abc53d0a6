"""A missing rank is refused under each launcher, and a launcher's run has a name."""

import os
import sys
from types import SimpleNamespace

import pytest

import feedline as fl
from feedline.launcher import launcher_run

SBATCH_SCRIPT = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "4", "SLURM_PROCID": "0"}
SRUN_STEP = SBATCH_SCRIPT | {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "4"}


@pytest.fixture
def set_variables(monkeypatch):
    return lambda variables: monkeypatch.setattr(os, "environ", dict(os.environ) | variables)


def set_process_group(monkeypatch, world_size):
    module = SimpleNamespace(is_initialized=lambda: True, get_world_size=lambda: world_size)
    monkeypatch.setitem(sys.modules, "torch.distributed", module)


@pytest.mark.parametrize(
    "variables",
    [
        {"WORLD_SIZE": "4"},
        SRUN_STEP,
        SBATCH_SCRIPT | {"SLURM_STEP_ID": "0"},
        SBATCH_SCRIPT | {"OMPI_COMM_WORLD_SIZE": "4"},
        {"PMI_SIZE": "4"},
        {"MV2_COMM_WORLD_SIZE": "4"},
    ],
)
def test_distribute_without_rank_under_launcher_raises(set_variables, variables):
    set_variables(variables)
    with pytest.raises(fl.RankError, match=r"one of 4 .* pass rank=0 and world_size=1"):
        fl.Dataset.range(8).batch(4).distribute()
    assert len(fl.Dataset.range(8).distribute(rank=0, world_size=1)) == 8


@pytest.mark.parametrize(
    "variables",
    [
        SBATCH_SCRIPT,
        SRUN_STEP | {"SLURM_STEP_NUM_TASKS": "1"},
        SBATCH_SCRIPT | {"SLURM_STEP_ID": "4294967290"},
        {"WORLD_SIZE": "1", "PMI_SIZE": ""},
    ],
)
def test_distribute_without_rank_in_single_process_is_accepted(set_variables, variables):
    set_variables(variables)
    assert len(fl.Dataset.range(8).distribute()) == 8


def test_process_group_initialized_after_distribute_raises_on_read(monkeypatch, cluster):
    without_rank = fl.Dataset.range(3).distribute(cluster.address)
    with_rank = fl.Dataset.range(3).distribute(cluster.address, rank=0, world_size=1)
    set_process_group(monkeypatch, world_size=2)
    with pytest.raises(fl.RankError, match=r"one of 2 \(torch.distributed\)"):
        list(without_rank)
    assert list(with_rank) == list(fl.Dataset.range(3)) == [0, 1, 2]


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, ""),
        (SBATCH_SCRIPT, "7"),
        (SRUN_STEP, "7 0"),
        (SRUN_STEP | {"TORCHELASTIC_RUN_ID": "none", "MASTER_PORT": "29500"}, "none 7 29500"),
        (SRUN_STEP | {"PMIX_NAMESPACE": "prterun-12@1"}, "7 prterun-12@1"),
        ({"I_MPI_HYDRA_UUID": "3f2a"}, "3f2a"),
    ],
)
def test_launcher_run_has_innermost_id(set_variables, variables, expected):
    set_variables(variables)
    assert launcher_run() == expected
