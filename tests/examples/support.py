import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(*arguments, fails=False):
    """What a Python program printed."""
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as it:
        try:
            printed, errors = it.communicate()
        finally:
            it.terminate()  # Unlike a kill, this lets a launcher end its ranks.
    assert bool(it.returncode) == fails, f"{printed}\n{errors}"
    return printed


def torchrun(ranks, *arguments, fails=False):
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    launcher = ["-m", "torch.distributed.run", *loopback, f"--nproc-per-node={ranks}"]
    return run(*launcher, *arguments, fails=fails)
