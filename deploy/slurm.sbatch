#!/bin/bash
# Runs a command beside a cluster that lasts as long as it does, with a worker on each node:
#   sbatch deploy/slurm.sbatch python deploy/trainer.py
#SBATCH --job-name=feedline
#SBATCH --nodes=4
#SBATCH --exclusive
set -euo pipefail

# Every node must see this folder.
FEEDLINE_SECRETS=$(mktemp -d "$HOME/.feedline-$SLURM_JOB_ID-XXXXXX")
FEEDLINE_DISPATCHER=$(hostname):7460
export FEEDLINE_SECRETS FEEDLINE_DISPATCHER
trap 'jobs -p | xargs -r kill || true; wait; rm -r "$FEEDLINE_SECRETS"' EXIT

feedline secrets "$FEEDLINE_SECRETS" > /dev/null
feedline dispatcher --listen 0.0.0.0:7460 &
# The job outlives a lost worker, and its other steps may use the same cores.
srun --overlap --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 --cpu-bind=none \
    --kill-on-bad-exit=0 --wait=0 feedline worker --listen 0.0.0.0:0 &

"$@"
