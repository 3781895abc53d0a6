"""Starts the process of an embedded cluster. The executors come first, before gRPC is imported."""

import gc
import json
import sys

from feedline_worker.spares import Spare, spares

if __name__ == "__main__":
    plan = json.loads(sys.argv[1])
    gc.freeze()  # Or the collector would touch, and so copy, every page in each fork.
    for _ in range(plan["processes"]):
        spares.append(Spare(plan["door_fd"]))

    from feedline.cluster.embedded_server import serve
    from feedline.cluster.serve import run_until_signalled

    run_until_signalled(serve(**plan))
