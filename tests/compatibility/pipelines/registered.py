"""The datasets in a recorded dispatcher state.

Tests read the stored graphs, so only the recorder builds most of these. Apart from the one in
`BYTECODE_DATASET`, a graph must load on any Python version: use only builtins, `operator`,
partials and the functions of inputs/user_module.py. Lambdas, nested functions and class methods
such as `Dataset.range` are pickled as bytecode.
"""

import collections
import operator
import os
from functools import partial

import numpy as np

import feedline as fl
from feedline import Dataset
from tests.compatibility.pipelines.readers import CSV_OPTIONS, FEATURES, JSONL_OPTIONS, READERS

# Graphs store absolute paths. This one resolves to each process's working directory, which a
# LocalCluster inherits from the test, so concurrent tests read their own input files.
ROOT = "/proc/self/cwd"
BYTECODE_DATASET = "lambda"
INT64_SCALAR = fl.TensorSpec((), np.int64)


def build_shared_slices():
    return Dataset.from_tensor_slices(np.arange(40)).filter(bool)


def build_shared_text():
    return fl.read_text(f"{ROOT}/small-*.txt").filter(len)


# Tests build these again, as another client of the same name would. Never change them.
SHARED_MATERIALIZATIONS = {"rows": build_shared_slices, "text": build_shared_text}


def build_sources(user_module):
    columns = {
        "dense": np.arange(24, dtype=np.float32).reshape(12, 2),
        "text": user_module.Pair([f"é{i}" for i in range(12)], [b"%d" % i for i in range(12)]),
        "long_text": [b"x" * 9000 + b"%d" % i for i in range(12)],
        "mapping": collections.OrderedDict(absent=None, strings=np.array([["a", "b"]] * 12)),
        "ragged": fl.RaggedTensor(np.arange(66), np.cumsum([0, *range(12)])),
        "sparse": fl.SparseTensor([[i, i % 4] for i in range(12)], np.arange(12), [12, 4]),
        "mixed": np.array([1, "a", [2, 3], 2**70, None, 0.5] * 2, object),
    }
    samples = np.array([user_module.Sample(i) for i in range(12)], object)
    memmap = np.memmap(f"{ROOT}/array.bin", "<i4", "r", shape=(40, 3))
    return {
        "range": Dataset.range(50, 5, -3, output_type=np.int32),
        "counter": Dataset.counter(0.5, 0.25, np.float32).take(12),
        "columns": Dataset.from_tensor_slices(columns).shuffle(seed=2**70),
        "objects": Dataset.from_tensor_slices(samples).map(operator.attrgetter("index")),
        "memmap": Dataset.from_tensor_slices(memmap[4::2, 1:]),
        "large_array": Dataset.from_tensor_slices(np.arange(40_000) % 7).shard(3000, 5),
        "from_tensors": Dataset.from_tensors({"x": [1, 2], "y": "text"}).repeat(5),
        "long_list": Dataset.from_sequence(["a", "b", "c", None] * 2500).shuffle().take(12),
        "dataset_class": Dataset.from_sequence(user_module.SquareDataset()),
        "from_generator": Dataset.from_generator(range, INT64_SCALAR, args=(3, 40, 2)).take(12),
        "from_functions": Dataset.from_functions(
            partial(list, range(12)), user_module.pop_or_stop, list.clear
        ),
    }


def build_transformations(user_module):
    numbers = Dataset.range(30)
    odd_numbers = numbers.filter(user_module.is_odd)
    sequences = numbers.map(user_module.create_tokens, output_spec=fl.TensorSpec([None], np.int32))
    failing = numbers.map(user_module.fail_on_multiples_of_5)
    modulo_3 = partial(int.__rmod__, 3)
    filled = numbers.filter(bool).materialize()
    len(filled)  # Fills it in this process, so that the graph holds its elements.
    return {
        "module_variables": numbers.map(user_module.apply_settings),
        "mapped_class": numbers.map(user_module.Adder, init_args=(5,)),
        "random": odd_numbers.random_map(user_module.add_rng_noise, seed=4)
        .map(user_module.add_noise)
        .with_seed(6),
        "instrumented": numbers.map(abs, num_parallel_calls=3)
        .with_thread_pool(fl.ThreadPool(2, "pool"))
        .latency_stats("latency")
        .bytes_produced_stats("bytes")
        .sleep(1)
        .prefetch(4)
        .with_stats_aggregator(fl.StatsAggregator(), "train"),
        "ordering": odd_numbers.repeat(3).filter(bool).shuffle(6).skip(2).enumerate(5),
        "zip": Dataset.zip({"a": odd_numbers.concatenate(numbers), "b": (numbers.shuffle(),)}),
        "mixture": Dataset.sample_from_datasets([odd_numbers, numbers], [1, 3], 5, True),
        "choice": Dataset.choose_from_datasets(
            [odd_numbers, numbers], Dataset.range(2).repeat(20), stop_on_empty_dataset=False
        ),
        "random_split": failing.ignore_errors().random_split([0.4, 0.6], seed=9)[1],
        "random_split_by_origin": failing.ignore_errors().skip(2).random_split([0.5, 0.5])[0],
        "random_split_guarded": odd_numbers.random_split([0.5, 0.5])[0],
        "max_errors": failing.ignore_errors(max_errors=6),
        "interleave": Dataset.range(8).interleave(user_module.build_range, 3, 2),
        "flat_map": Dataset.range(8).flat_map(user_module.build_objects).map(vars),
        "batch": numbers.batch(4, drop_remainder=True).rebatch([3, 2]).rebatch(num_workers=2),
        "pad_remainder": numbers.batch(4, pad_remainder=True),
        "collate_fn": numbers.batch(4, collate_fn=sum),
        "padded_batch": sequences.padded_batch(4, [8], -1, drop_remainder=True),
        "ragged_batch": sequences.ragged_batch(4, row_splits_dtype=np.int32),
        "bucket": sequences.bucket_by_sequence_length(len, [4, 9], [3, 2, 1], None, -1, True),
        "pack": sequences.pack(6, eos_id=-1, pad_id=-2, overflow="truncate", run=16),
        "pack_dict_scalar_eos_id": numbers.map(user_module.create_token_dict).pack(9, eos_id=2),
        "pack_dict_eos_id_by_key": numbers.map(user_module.create_token_dict).pack(
            9, eos_id={"input_ids": 2}, pad_id={"labels": -100}
        ),
        "sliding_window_batch": numbers.map(abs).sliding_window_batch(3, 2, 4),
        "window": numbers.window(4, 3, 2, True).flat_map(user_module.batch_window),
        "serial": numbers.scan(0, user_module.accumulate_total)
        .take_while(partial(operator.gt, 300))
        .unique(),
        "group_by_window": numbers.map(int).group_by_window(modulo_3, user_module.batch_group, 4),
        "window_size_func": numbers.map(int).group_by_window(
            modulo_3, user_module.batch_group, window_size_func=partial(operator.add, 2)
        ),
        "cache": odd_numbers.shuffle(4).cache().repeat(2),
        "filled_materialize": filled.shuffle(),
    }


def build_readers():
    paths = Dataset.list_files(f"{ROOT}/small-*.txt", shuffle=True, seed=3)
    datasets = {
        "list_files": Dataset.list_files(f"{ROOT}/small-*").map(os.path.basename),
        "path_elements": fl.read_text(paths).shuffle(8),
        "reader_as_function": paths.interleave(fl.read_text, 2, 3),
        "url": fl.read_text(f"local://{ROOT}/small-0.txt", storage_options={"auto_mkdir": False}),
        "text_options": fl.read_text(f"{ROOT}/latin-1.txt", encoding="latin-1", newline="\r"),
        "csv_options": fl.read_csv(f"{ROOT}/dialect.csv", **CSV_OPTIONS),
        "jsonl_options": fl.read_jsonl(f"{ROOT}/latin-1.jsonl", **JSONL_OPTIONS),
        "parquet_options": fl.read_parquet(
            f"{ROOT}/compressed.parquet.gz", columns=["tokens"], arrays=True, compression="gzip"
        ),
        "parse_example": fl.read_tfrecord(f"{ROOT}/small-*.tfrecord", nested=True)
        .batch(4)
        .parse_example(FEATURES),
    }
    for extension, read in READERS.items():
        patterns = [f"{ROOT}/small-*.{extension}", f"{ROOT}/large.{extension}"]
        compressed_path = f"{ROOT}/compressed.{extension}.gz"
        datasets[read.__name__] = read([*patterns, compressed_path]).shuffle(20)
        datasets[f"{read.__name__}_materialized"] = read(patterns).materialize().shuffle()
    return datasets


def build_captures(datasets):
    """Returns datasets whose functions capture Feedline's objects, which pickle by import path."""
    captured = [dataset.take(3) for dataset in datasets.values()]
    exports = [getattr(fl, name) for name in fl.__all__]
    callables = [*filter(callable, exports), fl.image.decode, fl.image.random_resized_crop]
    return {
        "captured_datasets": Dataset.range(len(captured)).flat_map(captured.__getitem__),
        "captured_callables": Dataset.from_sequence(callables).map(operator.attrgetter("__name__")),
    }


def build_registered_datasets(user_module):
    """Returns the datasets by name. `user_module` is inputs/user_module.py, imported from ROOT."""
    datasets = build_sources(user_module) | build_transformations(user_module) | build_readers()
    with_bytecode = Dataset.range(12).map(user_module.create_lambda())
    return datasets | build_captures(datasets) | {BYTECODE_DATASET: with_bytecode}


def build_shared_iterator_datasets(user_module, address):
    """Returns, by shared name, the dataset of each iterator that is saved in mid-epoch."""
    rows = Dataset.range(90).filter(user_module.is_odd).shuffle(8).repeat(2)
    windows = rows.sliding_window_batch(4).map(np.sum)
    collated = rows.repeat(2).batch(2, collate_fn=sum)
    return {
        "shuffled": rows.map(user_module.apply_settings).distribute(address),
        "rank": windows.distribute(address, rank=1, world_size=2),
        "collated_rank": collated.distribute(address, rank=0, world_size=2),
    }
