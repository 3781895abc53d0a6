"""Each source and transformation, with non-default settings.

Never change a pipeline, a function name or a name within a lambda: see catalog.py.
"""

from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

import feedline as fl
from feedline import Dataset
from tests.compatibility.pipelines.case import Case
from tests.compatibility.pipelines.composite import build_odd_numbers

INT64_SCALAR = fl.TensorSpec((), np.int64)


@dataclass
class Sample:
    index: int
    label: str


class SquareDataset:
    def __len__(self):
        return 40

    def __getitem__(self, index):
        return {"index": index, "square": np.full(2, index**2, np.int32)}


def build_sequences(count=60):
    """Returns vectors of 1 to 7 tokens."""
    return Dataset.range(count).map(lambda x: np.arange(x, x + 1 + x * 5 % 7, dtype=np.int32))


def create_token_dict(tokens):
    return {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "labels": tokens + 100}


def fail_on_multiples_of_5(x):
    if x % 5 == 0:
        raise ValueError(f"x={x} is a multiple of 5.")
    return x


def pop_or_stop(items):
    if not items:
        raise StopIteration
    return items.pop()


def build_column_slices():
    columns = {
        "dense": np.arange(60, dtype=np.float32).reshape(30, 2),
        "text": ([f"é{i}" for i in range(30)], [b"%d" % i for i in range(30)]),
        "absent": None,
        "ragged": fl.RaggedTensor(np.arange(435), np.cumsum([0, *range(30)])),
        "sparse": fl.SparseTensor([[i, i % 4] for i in range(30)], np.arange(30), [30, 4]),
    }
    return Dataset.from_tensor_slices(columns).shuffle(seed=3)


def build_instrumented():
    rows = Dataset.range(50).map(abs, num_parallel_calls=3).with_thread_pool(fl.ThreadPool(2))
    rows = rows.latency_stats("latency").bytes_produced_stats("bytes").sleep(1).prefetch(4)
    rows = rows.with_stats_aggregator(fl.StatsAggregator(), prefix="train")
    return rows.apply(lambda dataset: dataset.shuffle())


def build_choice(stop_on_empty_dataset):
    choices = Dataset.range(60).map(lambda x: x * x % 3)
    datasets = [build_odd_numbers(12), Dataset.range(100, 130).shuffle()]
    return Dataset.choose_from_datasets(datasets, choices, stop_on_empty_dataset)


SOURCE_CASES = {
    "range": Case(lambda: Dataset.range(90, 5, -3, output_type=np.int32)),
    "counter": Case(lambda: Dataset.counter(0.5, 0.25, np.float32), tail_limit=20),
    "from_tensors": Case(lambda: Dataset.from_tensors({"x": [1, 2], "y": "text"}).repeat(12)),
    "from_tensor_slices": Case(build_column_slices),
    "from_tensor_slices_memmap": Case(
        lambda: Dataset.from_tensor_slices(np.memmap("array.bin", "<i4", "r", shape=(40, 3)))
    ),
    "from_sequence_dataclasses": Case(
        lambda: Dataset.from_sequence([Sample(i, f"é{i}") for i in range(30)]).shuffle().map(vars)
    ),
    "from_sequence_dataset_class": Case(
        lambda: Dataset.from_sequence(SquareDataset()).shuffle().batch(3)
    ),
    "from_sequence_paths": Case(
        lambda: Dataset.from_sequence([PurePosixPath(f"a/{i}") for i in range(30)]).map(str)
    ),
    "from_sequence_long_list": Case(
        lambda: Dataset.from_sequence([(i, str(i)) for i in range(20_000)]).shuffle().take(30)
    ),
    "from_sequence_array": Case(lambda: Dataset.from_sequence(np.arange(60).reshape(30, 2))),
    "from_generator": Case(lambda: Dataset.from_generator(range, INT64_SCALAR, args=(5, 90, 2))),
    "from_generator_dataclass_args": Case(
        lambda: Dataset.from_generator(lambda item: range(item.index), args=(Sample(30, "a"),))
    ),
    "from_functions": Case(
        lambda: Dataset.from_functions(
            lambda: list(range(30)), pop_or_stop, list.clear, output_spec=INT64_SCALAR
        )
    ),
}

ORDERING_CASES = {
    "shuffle_known_length": Case(lambda: Dataset.range(70).shuffle(10, seed=4)),
    "shuffle_unknown_length": Case(lambda: build_odd_numbers(70).shuffle(16), position=21),
    "shuffle_local": Case(lambda: Dataset.range(70).shuffle(8, local=True), position=11),
    "shuffle_fixed_order": Case(
        lambda: Dataset.range(30).shuffle(reshuffle_each_iteration=False).repeat(2)
    ),
    "shuffle_after_repeat": Case(
        lambda: Dataset.range(20).repeat().filter(lambda x: x % 3).shuffle(6),
        position=31,
        tail_limit=40,
    ),
    "shuffle_after_flat_map": Case(
        lambda: Dataset.range(25).flat_map(lambda x: range(x, x + x % 4)).shuffle(9)
    ),
    "shuffle_twice": Case(lambda: Dataset.range(40).shuffle(seed=1).batch(2).shuffle(seed=1)),
    "repeat_after_shuffle": Case(lambda: build_odd_numbers(10).shuffle(4).repeat(4), position=25),
    "with_seed": Case(
        lambda: Dataset.zip(Dataset.range(30).shuffle().with_seed(8), Dataset.range(30).shuffle())
    ),
    "shard_skip_enumerate": Case(lambda: build_odd_numbers(90).shard(3, 2).skip(4).enumerate(10)),
    "zip_nested": Case(
        lambda: Dataset.zip({"a": build_odd_numbers(30), "b": (Dataset.range(25).shuffle(),)})
    ),
    "concatenate": Case(
        lambda: build_odd_numbers(5).concatenate(Dataset.range(100, 120)).shuffle(6)
    ),
    "choose_from_datasets": Case(lambda: build_choice(stop_on_empty_dataset=True)),
    "choose_from_datasets_skip_empty": Case(lambda: build_choice(stop_on_empty_dataset=False)),
    "choose_fastest": Case(
        lambda: Dataset.choose_fastest([Dataset.range(30), Dataset.range(30)], num_experiments=2)
    ),
    "end_of_epoch": Case(lambda: build_odd_numbers(20).shuffle(5), position=None),
    "last_element": Case(lambda: Dataset.range(20).shuffle(), position=20),
    "start_of_epoch": Case(lambda: build_odd_numbers(20).shuffle(5), position=0),
}

BATCHING_CASES = {
    "batch_drop_remainder": Case(lambda: build_odd_numbers(50).batch(4, drop_remainder=True)),
    "batch_pad_remainder": Case(lambda: build_odd_numbers(50).batch(4, pad_remainder=True)),
    "batch_collate_fn": Case(lambda: Dataset.range(50).batch(4, True, collate_fn=sum)),
    "map_and_batch": Case(lambda: Dataset.range(50).map_and_batch(np.negative, 4, 2, True)),
    "unbatch": Case(lambda: build_sequences(20).unbatch(), position=18),
    "rebatch_sizes": Case(lambda: Dataset.range(70).batch(8).rebatch([3, 1, 2], True)),
    "rebatch_num_workers": Case(lambda: Dataset.range(70).batch(8).rebatch(num_workers=3)),
    "sliding_window_batch": Case(lambda: build_odd_numbers(50).sliding_window_batch(3, 2, 4)),
    "window": Case(
        lambda: Dataset.range(50).window(4, 3, 2, True).flat_map(lambda window: window.batch(3))
    ),
    "padded_batch": Case(lambda: build_sequences().padded_batch(7, [8], -1, True), position=3),
    "ragged_batch": Case(lambda: build_sequences().ragged_batch(7, True, np.int32), position=3),
    "bucket_to_boundary": Case(
        lambda: build_sequences().bucket_by_sequence_length(
            len, [4, 9], [3, 2, 1], None, -1, True, drop_remainder=True, run=25
        )
    ),
    "bucket_no_padding": Case(
        lambda: build_sequences().bucket_by_sequence_length(
            len, range(2, 8), [2] * 7, no_padding=True
        )
    ),
    "pack_split": Case(lambda: build_sequences().pack(9, eos_id=-1, pad_id=-2, run=16)),
    "pack_truncate": Case(lambda: build_sequences().pack(6, eos_id=-1, overflow="truncate")),
    "pack_error": Case(lambda: build_sequences().pack(6, overflow="error", run=16).ignore_errors()),
    "pack_dict_scalar_eos_id": Case(
        lambda: build_sequences().map(create_token_dict).pack(9, eos_id=2, run=16)
    ),
    "pack_dict_eos_id_by_key": Case(
        lambda: (
            build_sequences()
            .map(create_token_dict)
            .pack(9, eos_id={"input_ids": 2, "attention_mask": 1}, pad_id={"labels": -100}, run=16)
        )
    ),
}

TRANSFORMATION_CASES = {
    "instrumented": Case(build_instrumented),
    "flat_map": Case(
        lambda: Dataset.range(12).flat_map(Dataset.range, output_spec=INT64_SCALAR), position=18
    ),
    "interleave": Case(
        lambda: Dataset.range(12).interleave(Dataset.range, 3, 2, num_parallel_calls=2),
        position=18,
    ),
    "interleave_default_cycle": Case(lambda: Dataset.range(20).interleave(range), position=50),
    "ignore_errors": Case(lambda: Dataset.range(50).map(fail_on_multiples_of_5).ignore_errors()),
    "ignore_errors_max_errors": Case(
        lambda: Dataset.range(50).map(fail_on_multiples_of_5).ignore_errors(max_errors=10)
    ),
    "scan": Case(
        lambda: Dataset.range(30).shuffle().scan(5, lambda total, x: (total + x, total * x))
    ),
    "take_while": Case(lambda: Dataset.counter().take_while(lambda x: x < 30)),
    "unique": Case(lambda: Dataset.range(90).shuffle().map(lambda x: x % 23).unique()),
    "group_by_window": Case(
        lambda: Dataset.range(50).group_by_window(lambda x: x % 3, lambda _, rows: rows.batch(9), 4)
    ),
    "group_by_window_size_func": Case(
        lambda: Dataset.range(50).group_by_window(
            lambda x: x % 3, lambda _, rows: rows.batch(9), window_size_func=lambda key: key + 2
        )
    ),
    "cache": Case(lambda: build_odd_numbers(30).shuffle(8).cache().shuffle(5).with_seed(6)),
    "materialize": Case(lambda: build_odd_numbers(30).shuffle(8).materialize().shuffle()),
    "materialize_shared_name": Case(
        lambda: build_odd_numbers(30).materialize("compatibility").shuffle()
    ),
    "ops_after_distribute": Case(
        lambda: build_odd_numbers(60).shuffle(8),
        postprocess=lambda dataset: dataset.filter(lambda x: x % 3).batch(2),
    ),
}


def build_short_buckets():
    return build_sequences(90).shuffle().bucket_by_sequence_length(len, [3, 5], [8, 8, 4], run=30)


RANK_CASES = {
    f"{name}_world_size_{world_size}": Case(build, position=3, world_size=world_size)
    for world_size in (2, 4)
    for name, build in {
        "batch": lambda: build_odd_numbers(65).shuffle(16).batch(8),
        "bucket": lambda: (
            build_sequences(90)
            .shuffle()
            .bucket_by_sequence_length(len, [4], [8, 4], drop_remainder=True, run=40)
        ),
    }.items()
} | {
    "pad_remainder_world_size_2": Case(
        lambda: Dataset.range(45).shuffle().batch(4, pad_remainder=True), world_size=2
    ),
    "padded_batch_world_size_2": Case(
        lambda: build_sequences().shuffle().padded_batch(5), world_size=2
    ),
    "unbatch_after_distribute_world_size_2": Case(
        lambda: Dataset.range(48).shuffle().batch(6),
        world_size=2,
        postprocess=Dataset.unbatch,
        requires_world_size=True,
    ),
    "collate_fn_world_size_4": Case(
        lambda: Dataset.range(42).shuffle().batch(8, collate_fn=np.array), position=3, world_size=4
    ),
    "short_buckets_world_size_4": Case(
        build_short_buckets, position=3, world_size=4, requires_world_size=True
    ),
    "short_buckets_resized_from_world_size_2": Case(
        build_short_buckets,
        position=6,
        world_size=4,
        build_previous=lambda: build_short_buckets().distribute(processes=2, rank=0, world_size=2),
        previous_position=3,
        requires_world_size=True,
    ),
}

CASES = SOURCE_CASES | ORDERING_CASES | BATCHING_CASES | TRANSFORMATION_CASES | RANK_CASES
