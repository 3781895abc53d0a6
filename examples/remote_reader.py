"""Reads a pipeline with none of its code, given only a string handle or a dataset id.

    python examples/remote_reader.py                           # starts a cluster and three readers
    python examples/remote_reader.py --handle HANDLE
    python examples/remote_reader.py --dataset HOST:PORT ID

A reader needs the cluster's token. On one machine it finds that by itself.
"""

import argparse
import subprocess
import sys

import feedline as fl


def read(batches):
    for batch in batches:
        print(batch.tolist(), flush=True)


def start_reader(*arguments):
    command = [sys.executable, __file__, *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def serve():
    ds = fl.Dataset.range(12).map(lambda x: x * x).batch(3)
    with fl.LocalCluster(workers=1) as cluster, iter(ds.distribute(cluster.address)) as shared:
        # The holders of a handle share one cursor: each batch goes to one of them.
        readers = {
            "first holder": start_reader("--handle", shared.string_handle()),
            "second holder": start_reader("--handle", shared.string_handle()),
        }
        # Whoever has an id reads the whole stream.
        dataset_id = fl.register_dataset(cluster.address, ds)
        readers["by id"] = start_reader("--dataset", cluster.address, dataset_id)
        for name, reader in readers.items():
            for line in reader.communicate()[0].splitlines():
                print(f"{name}: {line}")
        sys.exit(any(reader.returncode for reader in readers.values()))


parser = argparse.ArgumentParser()
source = parser.add_mutually_exclusive_group()
source.add_argument("--handle")
source.add_argument("--dataset", nargs=2, metavar=("HOST:PORT", "ID"))
options = parser.parse_args()

if options.handle:
    read(fl.Iterator.from_string_handle(options.handle))
elif options.dataset:
    read(fl.from_dataset_id(*options.dataset))
else:
    serve()
