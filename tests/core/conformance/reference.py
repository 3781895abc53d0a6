"""What the ops mean, in plain Python, on lists."""

import itertools
from collections import defaultdict, deque


def batches(xs, size, drop=False):
    cut = [xs[at : at + size] for at in range(0, len(xs), size)]
    return [batch for batch in cut if len(batch) == size or not drop]


def cyclic_batches(xs, sizes):
    items = iter(xs)
    cut = (list(itertools.islice(items, size)) for size in itertools.cycle(sizes))
    return list(itertools.takewhile(bool, cut))


def split(batch, parts):
    size, larger = divmod(len(batch), parts)
    edges = [at * size + min(at, larger) for at in range(parts + 1)]
    return [batch[a:b] for a, b in itertools.pairwise(edges)]


def windows(xs, size, shift, stride, drop):
    cut = [xs[at::stride][:size] for at in range(0, len(xs), shift)]
    return [window for window in cut if len(window) == size or not drop]


def padded(rows):
    return [row + [0] * (max(map(len, rows)) - len(row)) for row in rows]


def interleave(lists, cycle, block):
    waiting, slots, out = deque(lists), [None] * cycle, []
    for at in itertools.cycle(range(cycle)):
        if not waiting and slots == [None] * cycle:
            return out
        if slots[at] is None and waiting:
            slots[at] = deque(waiting.popleft())
        for _ in range(block if slots[at] is not None else 0):
            if not slots[at]:
                slots[at] = None
                break
            out.append(slots[at].popleft())
    raise AssertionError


def groups(xs, key, size):
    """Each key's window as it fills, then the rest by key."""
    open_, out = defaultdict(list), []
    for x in xs:
        open_[key(x)].append(x)
        if len(open_[key(x)]) == size:
            out.append(open_.pop(key(x)))
    return out + [open_[each] for each in sorted(open_)]


def packed(sequences, length, eos):
    rows = batches([token for tokens in sequences for token in (*tokens, eos)], length)
    return [row + [0] * (length - len(row)) for row in rows]


def choose(lists, choices, stop_on_empty):
    left, out = [deque(each) for each in lists], []
    for choice in choices:
        if left[choice]:
            out.append(left[choice].popleft())
        elif stop_on_empty:
            break
    return out


def flat(lists):
    return [x for xs in lists for x in xs]
