"""Several ops in a row, as people write them."""

import numpy as np

PIPELINES = [
    lambda t: t.range(5).repeat(2).batch(3),
    lambda t: t.range(5).batch(3).repeat(2),
    lambda t: t.range(3).repeat().skip(4).shard(2, 1).batch(2, True).take(3),
    lambda t: t.range(20).shard(3, 1).shard(2, 1).enumerate(),
    lambda t: t.range(9).skip(2).take(5).skip(1).take(9),
    lambda t: t.range(3).enumerate().repeat(2).enumerate().batch(4),
    lambda t: t.range(12).batch(2).batch(3).unbatch().unbatch().batch(5),
    lambda t: t.range(12).filter(lambda x: x % 3 > 0).shard(2, 0).batch(3).enumerate(),
    lambda t: t.range(12).filter(lambda x: x % 2 > 0).repeat(2).skip(4).window(3, 2),
    lambda t: t.range(5).flat_map(t.range).batch(4).repeat(2).take(5),
    lambda t: t.range(4).map(lambda x: x * 2).cache().repeat(2).batch(3).prefetch(1),
    lambda t: t.zip(t.range(9).batch(2), t.range(3).repeat().batch(2)).take(4).unbatch(),
    lambda t: t.zip(t.range(6), t.range(6).skip(1)).map(lambda a, b: a * b).batch(2),
    lambda t: t.range(3).concatenate(t.sized("unknown")).repeat(2).shard(4, 3),
    lambda t: t.range(2).concatenate(t.counter(10)).batch(3).skip(1).take(2),
    lambda t: t.range(12).batch(5).interleave(t.slices, 2, 2).rebatch(2),
    lambda t: t.range(12).batch(5).interleave(t.slices, 2, 2).batch(4).rebatch([1, 3]),
    lambda t: (
        t.range(9)
        .window(4, 1, 1, True)
        .flat_map(lambda w: w.batch(4))
        .map(lambda w: (w[:-1], w[-1]))
        .batch(4)
    ),
    lambda t: (
        t.sequences(2, 0, 3, 1, 2).filter(lambda x: t.length(x) > 0).padded_batch(3).unbatch()
    ),
    lambda t: t.data("rows").unbatch().batch(3, True).map(lambda x: {"x": x[:-1], "y": x[1:]}),
    lambda t: (
        t.counter()
        .scan(np.int64(0), lambda s, x: (s + x, s + x))
        .take_while(lambda x: x < 30)
        .batch(3)
    ),
    lambda t: t.range(6).flat_map(t.range).unique().enumerate().batch(2),
    lambda t: (
        t.choose_from_datasets([t.range(4).batch(2), t.counter(9).batch(3)], t.range(2).repeat())
        .unbatch()
        .batch(4)
    ),
    lambda t: t.data("nested").enumerate().filter(lambda i, x: i != 1).batch(3).repeat(2),
    lambda t: t.zip(t.data("sparse"), t.data("ragged")).repeat(2).batch(4).unbatch().skip(7),
    lambda t: t.range(7).shuffle(7).batch(3).unbatch().map(lambda x: x + 1),
    # Long enough to cross the blocks in which Feedline computes.
    lambda t: t.range(5000).filter(lambda x: x % 7 > 0).batch(13).skip(327),
    lambda t: t.range(5000).scan(np.int64(0), lambda s, x: (s + x, s)).shard(999, 998),
    lambda t: t.range(5000).window(3, 1023, 2),
    lambda t: t.range(100).interleave(t.range, 7, 3).shard(331, 5),
    lambda t: t.range(5000).batch(7).rebatch([5, 3]).shard(311, 1),
    lambda t: t.range(3000).group_by_window(lambda x: x % 7, lambda k, w: w.take(1), 150),
    lambda t: t.choose_from_datasets(
        [t.range(3000), t.range(0, -2000, -1)], t.range(2).repeat(), False
    ).shard(499, 0),
]
