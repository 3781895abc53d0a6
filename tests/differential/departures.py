"""The pipelines on which Feedline departs from TensorFlow on purpose, by reason.

Their answers are pinned in `departures.json`: python -m tests.differential.departures
"""

import json
import tempfile
from pathlib import Path

from tests.differential.answers import answer
from tests.differential.catalog import PIPELINES
from tests.differential.libraries import Feedline

PINNED = Path(__file__).with_name("departures.json")

# Each string is part of a pipeline's source, whose end is written `$`.
REASONS = {
    "A predicate's result counts by Python's truth.": [
        "filter(fn); fn=lambda x: x$",
        "filter(fn); fn=lambda x: None",
        "filter(fn); fn=lambda x: b'a'",
        "filter(fn); fn=lambda x: (True, True)",
        "batch(n, True).filter(lambda x: x > 0); n=1",
        "take_while(fn); fn=lambda x: x + 1",
        "take_while(fn); fn=lambda x: None",
    ],
    "An error holds a position, and an element that is skipped is never computed.": [
        "failing(6, 1).skip(2)",
        "failing(6, 3).shard(2, index); index=0",
        "failing(5, 1).take(3).ignore_errors()",
        "pad_to_bucket_boundary=True); edges=[3, 6]",
    ],
    "None and a list are leaves like any other.": [
        "from_tensors((1, None)).repeat(3).batch(2)",
        ".map(fn); fn=lambda x: None",
        "map(fn); fn=lambda x: ()$",
        "map(fn); fn=lambda x: [x, x + 1]",
        "map(fn).batch(2); fn=lambda x: (x, None)",
        "from_tensors(v); v=None",
        "from_tensors(v); v=()$",
        "from_tensors(v); v={}",
        "slices(v); v=[None, None]",
        "scan(None, ",
    ],
    "A state keeps its nest, but its leaves may change type.": [
        "scan(ZERO, fn); fn=lambda s, x: ({'a': s}, x)",
        "scan(ZERO, fn); fn=lambda s, x: (x / 2, x)",
        "scan(ZERO, fn); fn=lambda s, x: (b'a', x)",
        "reduce(ZERO, fn); fn=lambda s, x: x / 2",
        "reduce(ZERO, fn); fn=lambda s, x: None",
    ],
    "Functions are not traced, so less is known before they run.": [
        "flat_map(t.slices); kind='ragged'",
        "concatenate(t.range(2).map(lambda x: x / 2))",
        "t.counter().group_by_window(",
    ],
    "The call has one clear meaning, so it is accepted.": [
        "take(3).unbatch(); kind='sparse'",
        "slices(t.SparseTensor([[1], [3]]",
        "interleave(t.range, *a); a=(2, 1, 3)",
        "choose_from_datasets(three(t), t.range(2, output_type=t.dtype('int32')))",
        "padded_batch(3); kind='rows'",
        "weights=[1, 1, 2]",
        "grids(None, (1,), (2,)).padded_batch(2, shape); shape=None",
        "padded_batch(2, shapes); shapes=[4]",
        "(0, 2)).ragged_batch(2); shape=None",
        "ragged_batch(2).batch(2)",
        "unique(); d='uint8'",
    ],
    "The call is more likely a mistake than meant, so it is refused.": [
        "rebatch(n); n=[2, 0]",
        "zip(t.range(2), ())",
        "t.path('a.txt'), t.path('*.none')",
    ],
    "A scalar is never ragged.": ["take(3).unbatch(); kind='rows'"],
    "A cache spills by itself, and leaves no file.": ["cache(filename=t.path"],
}

DEPARTURES = [
    source
    for source in PIPELINES
    if any(part in f"{source}$" for parts in REASONS.values() for part in parts)
]

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        library = Feedline(Path(folder))
        answers = {source: answer(PIPELINES[source], library) for source in DEPARTURES}
    lines = (f"{json.dumps(source)}:{json.dumps(found)}" for source, found in answers.items())
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
