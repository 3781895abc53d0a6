"""Each keyword of tf.data's signatures, by its name there."""

import numpy as np

ZERO = np.int64(0)

PIPELINES = [
    lambda t: t.range(3, output_type=t.dtype("int64"), name="n"),
    lambda t: t.counter(start=1, step=2, dtype=t.dtype("int64"), name="n").take(count=2, name="n"),
    lambda t: t.from_tensors(tensors=ZERO, name="n"),
    lambda t: t.from_tensor_slices(tensors=np.arange(2), name="n"),
    lambda t: t.from_generator(
        generator=lambda n: range(n),
        args=(2,),
        output_signature=t.TensorSpec((), np.int64),
        name="n",
    ),
    lambda t: t.from_generator(lambda: [[1, 2]], output_types=t.dtype("int64"), output_shapes=[2]),
    lambda t: t.list_files(file_pattern=t.path("*.txt"), shuffle=False, name="n"),
    lambda t: t.list_files(t.path("*.txt"), shuffle=True, seed=1),
    lambda t: t.zip(datasets=(t.range(2), t.range(3)), name="n"),
    lambda t: t.choose_from_datasets(
        datasets=[t.range(2)], choice_dataset=t.ints(0), stop_on_empty_dataset=False
    ),
    lambda t: t.sample_from_datasets(
        datasets=[t.range(2), t.range(3)],
        weights=[0.5, 0.5],
        seed=1,
        stop_on_empty_dataset=False,
        rerandomize_each_iteration=True,
    ),
    lambda t: t.range(3).apply(transformation_func=lambda ds: ds),
    lambda t: t.range(3).batch(
        batch_size=2, drop_remainder=True, num_parallel_calls=2, deterministic=True, name="n"
    ),
    lambda t: t.sequences(1, 2).bucket_by_sequence_length(
        element_length_func=t.length,
        bucket_boundaries=[3],
        bucket_batch_sizes=[2, 2],
        padded_shapes=[None],
        padding_values=ZERO,
        pad_to_bucket_boundary=False,
        no_padding=False,
        drop_remainder=False,
        name="n",
    ),
    lambda t: t.range(3).cache(filename="", name="n"),
    lambda t: t.range(3).cache(filename=t.path("cached")),
    lambda t: t.range(1).concatenate(dataset=t.range(2), name="n"),
    lambda t: t.range(2).enumerate(start=1, name="n"),
    lambda t: t.range(3).filter(predicate=lambda x: x > 0, name="n"),
    lambda t: t.range(3).flat_map(map_func=t.range, name="n"),
    lambda t: t.range(3).group_by_window(
        key_func=lambda x: x % 2,
        reduce_func=lambda k, w: w,
        window_size=2,
        window_size_func=None,
        name="n",
    ),
    lambda t, log=(True, False): t.failing(3, 1).ignore_errors(log_warning=log, name="n"),
    lambda t: t.range(4).interleave(
        map_func=t.range,
        cycle_length=2,
        block_length=2,
        num_parallel_calls=t.AUTOTUNE,
        deterministic=True,
        name="n",
    ),
    lambda t: t.range(3).map(map_func=lambda x: -x),
    lambda t: t.range(3).map(
        lambda x: -x, num_parallel_calls=t.AUTOTUNE, deterministic=True, name="n"
    ),
    lambda t: t.range(3).map(lambda x: -x, synchronous=True),
    lambda t: t.range(3).map(lambda x: -x, num_parallel_calls=2, use_unbounded_threadpool=True),
    lambda t: t.sequences(1, 2).padded_batch(
        batch_size=2, padded_shapes=[3], padding_values=ZERO, drop_remainder=True, name="n"
    ),
    lambda t: t.range(2).prefetch(buffer_size=t.AUTOTUNE, name="n"),
    lambda t: t.sequences(1, 2).ragged_batch(
        batch_size=2, drop_remainder=True, row_splits_dtype=t.dtype("int64"), name="n"
    ),
    lambda t: t.range(4).batch(3).rebatch(batch_size=2, drop_remainder=True, name="n"),
    lambda t: t.range(3).reduce(initial_state=ZERO, reduce_func=lambda s, x: s + x, name="n"),
    lambda t: t.range(2).repeat(count=2, name="n").skip(count=1, name="n"),
    lambda t: t.range(3).scan(initial_state=ZERO, scan_func=lambda s, x: (x, s), name="n"),
    lambda t: t.range(4).shard(num_shards=2, index=1, name="n"),
    lambda t: t.range(4).shuffle(buffer_size=4, seed=1, reshuffle_each_iteration=False, name="n"),
    lambda t: t.range(4).take_while(predicate=lambda x: x < 2, name="n"),
    lambda t: t.sequences(2, 1).unbatch(name="n").unique(name="n"),
    lambda t: t.range(5).window(size=2, shift=1, stride=2, drop_remainder=True, name="n"),
]
