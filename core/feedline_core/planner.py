"""Turns the graph that a user wrote into the one that runs.

A stage ends at each expanding or serial op, and holds the indexed ops beneath it, down to the next
such op. So the maps that follow a reader or a filter run in the stage that consumes them: by
position, on any executor, and straight into their batch.

The plan depends on the graph alone, never on the cluster or on timings, since it fixes the stream.
"""

from collections import Counter
from dataclasses import replace

from feedline_core.errors import InvalidArgumentError
from feedline_core.fingerprint import fingerprint
from feedline_core.graph import Blob, Node
from feedline_core.ops.batching import Batching
from feedline_core.ops.caching import Cache, Cached, Keep, Recall, Recalled, cache_key
from feedline_core.ops.files import CutFiles
from feedline_core.ops.filtering import Collect
from feedline_core.ops.function import Calling
from feedline_core.ops.iterables import FromFunctions, Generate, Interleave
from feedline_core.ops.kinds import Elementwise, Expanding, Indexed, Serial
from feedline_core.ops.mapping import Prefetch, WithSeed
from feedline_core.ops.measuring import Aggregate
from feedline_core.ops.nested import Finish
from feedline_core.ops.ordering import Repeat, Take
from feedline_core.ops.remote import Distribute, Receive, Registered
from feedline_core.ops.shuffle import FILES_AT_ONCE, Permute, PermuteRuns, Shuffle
from feedline_core.ops.sources import Range
from feedline_core.ops.splitting import SelectByOrigin, Share
from feedline_core.randomness.keys import key_of
from feedline_core.split_planning import guard_split, place_split

_FUNCTION_LABEL = "<function>"  # It defines the stream.
_PIECES_MIXED = 1024
# A random filter may empty one pass by chance; that is not the end of the data.
_HOISTED_PATIENCE = 64


def plan(graph: Node) -> Node:
    root = _place_ops(keyed(graph))
    remote = isinstance(root.op, Distribute)
    body = _cut(root.inputs[0] if remote else root, remote)
    return root.over(body) if remote else body


def keyed(graph: Node) -> Node:
    return _Keys(graph).assign(graph, None)


class _Keys:
    """Gives each op that may draw random numbers its key."""

    def __init__(self, graph: Node) -> None:
        self._fallback_seed = _seed_within(graph) or 0
        self._done: dict[tuple[int, int | None], Node] = {}
        self._numbers: Counter[str | None] = Counter()

    def assign(self, node: Node, enclosing_seed: int | None) -> Node:
        op = node.op
        if isinstance(op, WithSeed):
            return self.assign(
                node.inputs[0], op.seed if enclosing_seed is None else enclosing_seed
            )
        if isinstance(op, Aggregate):
            return self.assign(node.inputs[0], enclosing_seed)
        # A node that is used twice is one op, so both of its uses see the same elements.
        known = id(node), enclosing_seed
        if known not in self._done:
            if isinstance(op, Cache | Share):
                self._done[known] = self._frozen(node, enclosing_seed)
            else:
                inputs = tuple(self.assign(child, enclosing_seed) for child in node.inputs)
                self._done[known] = self._build_keyed_node(node, inputs, enclosing_seed)
        return self._done[known]

    def _frozen(self, node: Node, enclosing_seed: int | None) -> Node:
        """What pipelines share is numbered apart, so that its keys do not depend on them.

        Only a plain cache's random ops count among the graph's: with other keys, it is another.
        """
        op, source = node.op, node.inputs[0]
        plain = isinstance(op, Cache) and not op.eager and _random_ops_in(source) > 0
        inner = _Keys(source)
        if plain:
            inner._numbers[None], inner._fallback_seed = self._numbers[None], self._fallback_seed
            self._numbers[None] = 0
        source = inner.assign(source, enclosing_seed if plain else None)
        self._numbers += inner._numbers
        return Node(op, (source,), cache_key(op, source) if isinstance(op, Cache) else 0)

    def _build_keyed_node(self, node: Node, inputs: tuple[Node, ...], seed: int | None) -> Node:
        op = node.op
        if op.random_seed is not None:
            return Node(op, inputs, self._derive_random_op_key(node, seed))
        if not isinstance(op, Calling):
            return node.over(*inputs)
        # Plain functions are numbered apart, so that adding a map changes no random op's key.
        seed = self._resolve_seed(node, seed)
        key = self._derive_next_key(seed, label=_FUNCTION_LABEL)
        name_based_key = self._derive_next_key(seed, label=op.tag)
        op = replace(op, name_based_key=name_based_key)
        return Node(op, inputs, name_based_key if op.stream_version == 1 else key)

    def _derive_random_op_key(self, node: Node, seed: int | None) -> int:
        upstream_count = _random_ops_in(node) - 1
        (own_seed,) = node.op.random_seed or (None,)
        if own_seed is not None:
            return key_of("own seed", own_seed, upstream_count)
        seed = self._resolve_seed(node, seed)
        return self._derive_next_key(seed, label=None, upstream_count=upstream_count)

    def _resolve_seed(self, node: Node, enclosing_seed: int | None) -> int:
        seed = _seed_within(node) if enclosing_seed is None else enclosing_seed
        return self._fallback_seed if seed is None else seed

    def _derive_next_key(self, seed: int, *, label: str | None, upstream_count: int = 0) -> int:
        self._numbers[label] += 1
        return key_of("dataset seed", seed, label or "", self._numbers[label], upstream_count)


def _seed_within(node: Node) -> int | None:
    if isinstance(node.op, WithSeed):
        return node.op.seed
    return next((seed for seed in map(_seed_within, node.inputs) if seed is not None), None)


def _random_ops_in(node: Node) -> int:
    return (node.op.random_seed is not None) + sum(map(_random_ops_in, node.inputs))


def _place_ops(node: Node) -> Node:
    """Moves shuffles, splits and prefetches upstream."""
    node = node.over(*map(_place_ops, node.inputs))
    if isinstance(node.op, Share):
        return place_split(node.op, node.inputs[0])
    if isinstance(node.op, Shuffle):
        return _shuffled(node.inputs[0], node.op, node.key)
    if isinstance(node.op, Prefetch) and isinstance(node.inputs[0].op, Distribute):
        return node.inputs[0].over(node.over(*node.inputs[0].inputs))
    return node


def _shuffled(node: Node, shuffle: Shuffle, key: int) -> Node:
    if isinstance(node.op, Elementwise) and node.op.independent:
        # Beneath the maps, what is held and moved is the raw record.
        return node.over(_shuffled(node.inputs[0], shuffle, key))
    if not shuffle.local:
        if found := _lift_repeat(node):
            repeat, body = found
            return Node(repeat, (_shuffled(body, shuffle, key),))
        if node.length >= 0:
            return Node(Permute(shuffle.reshuffle), (node,), key)
        node = _scattered(node, shuffle, key_of("inputs", key))
    return Node(PermuteRuns(shuffle.reshuffle, shuffle.run), (node,), key)


def _lift_repeat(node: Node) -> tuple[Repeat, Node] | None:
    """A repeat beneath ops that treat each input alone, and one pass through those ops."""
    if isinstance(node.op, Repeat):
        return node.op, node.inputs[0]
    if not node.op.independent or not (found := _lift_repeat(node.inputs[0])):
        return None
    return replace(found[0], patience=_HOISTED_PATIENCE), node.over(found[1])


def _scattered(node: Node, shuffle: Shuffle, key: int) -> Node:
    """The same elements, drawn from permuted inputs, several of which are read at once."""
    op = node.op
    if node.length >= 0:
        return _shuffled(node, shuffle, key)
    if not op.independent:
        return node
    if isinstance(op, Expanding):
        node = replace(node, op=op.widened(FILES_AT_ONCE))
    node = node.over(_scattered(node.inputs[0], shuffle, key))
    if isinstance(op, CutFiles):
        return Node(PermuteRuns(shuffle.reshuffle, _PIECES_MIXED), (node,), key_of("pieces", key))
    return node


def _cut(node: Node, remote: bool) -> Node:
    """Adds the ops that keep users' functions parallel."""
    op = node.op
    if isinstance(op, Distribute):
        if remote:
            raise InvalidArgumentError("A dataset can be distributed once. Keep the last call.")
        ticks = Node(Range.ticks(op.name))
        return Node(Receive(op.open), (ticks, _cut(node.inputs[0], remote=True)))
    if isinstance(op, Registered):
        return op.root.value
    inputs = [_cut(child, remote) for child in node.inputs]
    if isinstance(op, Cache):
        return Node(Cached(node.length), (_holder(op, node, inputs[0], remote),))
    in_order = isinstance(op, Serial) or (isinstance(op, Expanding) and op.run_length > 1)
    if op.rereads or (remote and in_order):
        inputs = [Node(Collect(), (each,)) if _calls_user(each) else each for each in inputs]
    if isinstance(op, Take):
        inputs = [_drawing_at_most(inputs[0], op.limit)]
    node = node.over(*inputs)
    if isinstance(op, Share | SelectByOrigin):
        return guard_split(node)
    return Node(Finish(), (node,)) if remote and isinstance(op, Interleave) else node


def _drawing_at_most(node: Node, count: int) -> Node:
    """A generator is read in blocks, and must not be waited for beyond what is taken of it."""
    op = node.op
    if isinstance(op, Generate | FromFunctions):
        ticks = node.inputs[0].op
        assert isinstance(ticks, Range)
        return node.over(Node(replace(ticks, size=Take(count).length(ticks.size))))
    if isinstance(op, Batching):
        return node.over(_drawing_at_most(node.inputs[0], op.rows_to_see(count)))
    if isinstance(op, Elementwise):
        return node.over(_drawing_at_most(node.inputs[0], count))
    return node


def _holder(cache: Cache, node: Node, source: Node, remote: bool) -> Node:
    shelf = cache.shelf.value
    if not remote:
        return Node(Recall(Blob(shelf.memo(node.key, source)), node.length))
    if cache.eager and (encoded := shelf.encoded(node.key)):
        source = Node(Recalled(encoded, node.length))
    known_as = fingerprint(node.inputs[0]) if cache.shared_name else ""
    return Node(Keep(cache.shelf, cache.shared_name, known_as), (source,), node.key)


def _calls_user(node: Node) -> bool:
    """Whether reading the node by position runs a user's function."""
    return isinstance(node.op, Indexed) and (
        node.op.function_tag is not None or any(map(_calls_user, node.inputs))
    )
