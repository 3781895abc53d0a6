"""Runs random pipelines on real processes under random faults, and prints the trainer's pauses."""

import argparse
import logging
from collections import defaultdict
from statistics import median

from tests.chaos.rounds import INDEXED, KINDS, run_round

_PER_ROUND = 25

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--faults", type=int, default=500)
parser.add_argument("--seed", type=int, default=0, help="of the first round")
options = parser.parse_args()
logging.getLogger("feedline").setLevel(logging.ERROR)

pauses = defaultdict(list)
for seed, done in enumerate(range(0, options.faults, _PER_ROUND), options.seed):
    print(f"Replay this round with --seed {seed} --faults {_PER_ROUND}", flush=True)
    for kind, found in run_round(seed, min(_PER_ROUND, options.faults - done)).items():
        pauses[kind] += found

print(f"\n| Fault | Times | {' | '.join(KINDS)} |\n| --- |{' ---: |' * (1 + len(KINDS))}")
for name in sorted({name for name, _ in pauses}):
    found = (pauses[name, kind] for kind in KINDS)
    cells = " | ".join(f"{median(each):.2f}, {max(each):.2f}" if each else "" for each in found)
    print(f"| {name.replace('_', ' ')} | {len(pauses[name, INDEXED])} | {cells} |")
print(
    f"\n{options.faults} faults gave no mismatch, hang or leak. Pauses: median and longest, in s."
)
