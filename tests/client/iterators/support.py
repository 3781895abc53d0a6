"""What the tests of iterators share."""

import itertools
import json

import numpy as np

import feedline as fl
from feedline_core.nest import map_leaves


def plain(element):
    """As JSON would give it back."""
    return json.loads(json.dumps(map_leaves(lambda _, leaf: np.asarray(leaf).tolist(), element)))


def first(elements, count=None):
    return [plain(each) for each in itertools.islice(elements, count)]


def state_after(ds, count):
    with iter(ds) as elements:
        assert sum(1 for _ in itertools.islice(elements, count)) == count
        return json.loads(json.dumps(elements.state_dict()))


def resumed(ds, state, **options):
    elements = iter(ds)
    elements.load_state_dict(state, **options)
    return elements


def write_corpus(folder):
    """Two sets of text files, whose lines hold numbers."""
    for name, files in (("web", 5), ("books", 2)):
        for number in range(files):
            lines = (f"{number * 1000 + row} " * (1 + row * 7 % 9) for row in range(300))
            (folder / f"{name}-{number}.txt").write_text("\n".join(lines))


def language_input(folder, weights=(3, 1), batch_size=12):
    """Filtered, shuffled, mixed and packed."""
    sources = [
        fl.read_text(f"{folder}/{name}-*.txt")
        .filter(lambda line: len(line) % 7 > 0)
        .shuffle(100)
        .map(lambda line, sign=sign: sign * np.array(line.split(), np.int64))
        .repeat()
        for name, sign in (("web", 1), ("books", -1))
    ]
    mixed = fl.Dataset.sample_from_datasets(sources, weights)
    return mixed.pack(16, eos_id=0, run=64).batch(batch_size)
