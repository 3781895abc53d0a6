"""What the tests of ops share. Its objects travel to the executors."""

import os
import time
from collections import Counter
from pathlib import Path

import feedline as fl


class Journal:
    """Words that any process or thread can append to one file."""

    def __init__(self, path):
        self.path = Path(path)
        self.path.touch()

    def write(self, word):
        with self.path.open("a") as file:
            file.write(f"{word}\n")

    def passing(self, value):
        """A function for `map` that notes each value and changes nothing."""
        self.write(value)
        return value

    def read(self):
        return self.path.read_text().split()

    def counts(self):
        return Counter(self.read())

    def has_each_once(self, count):
        return sorted(map(int, self.read())) == list(range(count))


def meet(journal, parties):
    """Holds a user's function until that many processes have called it."""
    journal.write(os.getpid())
    deadline = time.monotonic() + 30
    while len(journal.counts()) < parties:
        assert time.monotonic() < deadline, "No other process came."
        time.sleep(0.002)


def outcomes(dataset):
    """The elements, with each error in its element's place."""
    found, iterator = [], iter(dataset)
    while len(found) < 100_000:
        try:
            found.append(next(iterator))
        except StopIteration:
            return found
        except fl.FeedlineError as error:
            found.append(error)
    raise AssertionError(f"It does not end: {found[-1]!r}")


def marked(dataset):
    """The same as plain lists, with "error" for each error."""
    return [
        "error" if isinstance(each, Exception) else getattr(each, "tolist", lambda e=each: e)()
        for each in outcomes(dataset)
    ]


def lists(dataset):
    return [element.tolist() for element in dataset]


def unsized(dataset):
    """The same elements, with a length that only reading can tell."""
    return dataset.filter(lambda *_: True)
