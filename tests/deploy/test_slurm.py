"""The batch script, on two nodes, with a stand-in for srun."""

import shlex
import subprocess
import sys
from pathlib import Path

from tests.deploy.machines import DEPLOY, FITTED, output_of, tool

SCRIPT = DEPLOY / "slurm.sbatch"
SRUN = """#!/bin/bash
while [[ $1 == --* ]]; do shift; done
trap 'kill $(jobs -p); wait' TERM
{launches}
wait
"""
# Once both workers have joined it trains, and then fails as a real trainer might.
COMMAND = f"""
until [[ $(feedline status --json) == *node-1/* && $(feedline status --json) == *node-2/* ]]
do :; done
python {shlex.quote(str(DEPLOY / "trainer.py"))} && exit 3
"""


def test_a_cluster_lasts_as_long_as_the_command(machines):
    nodes, home = ("node-1", "node-2"), machines.folder / "home"
    for node in nodes:
        machines.add(node)
    # Unlike a container, a step inherits the job's variables.
    passed_on = 'FEEDLINE_SECRETS="$FEEDLINE_SECRETS" FEEDLINE_DISPATCHER="$FEEDLINE_DISPATCHER"'
    launches = [f'{shlex.join(machines.on(node))} {passed_on} "$@" &' for node in nodes]
    home.mkdir()
    srun = machines.folder / "srun"
    srun.write_text(SRUN.format(launches="\n".join(launches)))
    srun.chmod(0o755)

    path = f"{machines.folder}:{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin"
    variables = {"HOME": home, "PATH": path, "SLURM_JOB_ID": 7, "SLURM_JOB_NUM_NODES": len(nodes)}
    job = machines.start(
        *machines.on("node-1", variables), "bash", SCRIPT, "bash", "-c", COMMAND,
        stdout=subprocess.PIPE,
    )  # fmt: skip
    # The pipe closes only when the dispatcher and the workers have gone too.
    assert FITTED in job.communicate()[0]
    assert job.returncode == 3 and not list(home.iterdir())


def test_shellcheck_finds_nothing():
    assert output_of(tool("shellcheck"), SCRIPT) == ""
