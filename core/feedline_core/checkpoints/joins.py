"""The join rules of a checkpoint, and how they change when it resumes at another world size.

A position counts steps, so it has a meaning only under the rules that it was saved with. A
checkpoint therefore has a rule for each batching op, and those hold for the rest of its epoch.

If the steps are one op's batches in order, the batches that are still to come can follow the rule
of the new world size. After a shuffle or a mixture of batches, the saved rules stay.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from feedline_core.graph import UNKNOWN, Blob, Node
from feedline_core.ops.batching import Batching
from feedline_core.ops.caching import Cache, Cached
from feedline_core.ops.ordering import Repeat, Stride, Take
from feedline_core.ops.remote import Registered
from feedline_core.ops.runs import Bucket, FlagResumedRun
from feedline_core.ops.short_batches import JoinRule, JoinsShortBatches
from feedline_core.places import Start
from feedline_core.randomness.keys import as_keys, pass_of
from feedline_core.ranks import STEP_FOR_STEP
from feedline_core.schedule.excerpts import Cursor

# One for each use of each batching op that is not cached, inputs first.
JoinRules = tuple[JoinRule, ...]


def _list_joining_ops(node: Node) -> Iterator[JoinsShortBatches]:
    if isinstance(node.op, Registered):
        yield from _list_joining_ops(node.op.root.value)
    elif not isinstance(node.op, Cache | Cached):
        for each in node.inputs:
            yield from _list_joining_ops(each)
        if isinstance(node.op, JoinsShortBatches):
            yield node.op


def get_join_rules(graph: Node) -> JoinRules:
    """Returns the rules that the graph's ops hold."""
    return tuple(op.get_join_rule() for op in _list_joining_ops(graph))


def apply_join_rules(graph: Node, rules: JoinRules) -> Node:
    """Returns the graph with `rules` in place of its own."""
    if rules == get_join_rules(graph):
        return graph
    remaining_rules = iter(rules)
    # A node that is used twice under the same rules stays one node.
    results: dict[tuple[Node, tuple[Node, ...], JoinRule | None], Node] = {}

    def visit(node: Node) -> Node:
        op = node.op
        if isinstance(op, Registered):
            return Node(replace(op, root=Blob(visit(op.root.value))))
        if isinstance(op, Cache | Cached):
            return node
        inputs = tuple(map(visit, node.inputs))
        rule = next(remaining_rules) if isinstance(op, JoinsShortBatches) else None
        return results.setdefault((node, inputs, rule), _apply_rule(node.over(*inputs), rule))

    return visit(graph)


def _apply_rule(node: Node, rule: JoinRule | None) -> Node:
    op = node.op
    if rule is None or not isinstance(op, JoinsShortBatches):
        return node
    inputs = node.inputs
    if isinstance(op, Bucket) and rule.history:
        flag = FlagResumedRun(pass_id=rule.resumed_pass, run_index=rule.resumed_run, run=op.run)
        inputs = (Node(flag, inputs),)
    return Node(op.with_join_rule(rule), inputs, node.key)


def encode_join_rules(rules: JoinRules) -> list[Any]:
    """Returns, as JSON values, the index and the fields of each rule that joins any batch."""
    return [
        [
            index,
            rule.min_rows,
            None if rule.resumed_pass is None else str(rule.resumed_pass),  # It needs 64 bits.
            rule.resumed_run,
            [list(entry) for entry in rule.history],
        ]
        for index, rule in enumerate(rules)
        if rule != JoinRule()
    ]


def decode_join_rules(encoded: Sequence[Any], graph: Node) -> JoinRules:
    """The inverse of `encode_join_rules`. Raises `ValueError` for rules that fit no such graph."""
    rules = [JoinRule() for _ in _list_joining_ops(graph)]
    for index, min_rows, pass_text, run_index, entries in encoded:
        pass_id = None if pass_text is None else int(pass_text)
        history = tuple((first_index, entry_rows) for first_index, entry_rows in entries)
        numbers = [index, min_rows, run_index, *(number for entry in history for number in entry)]
        is_valid = all(type(each) is int and 0 <= each < 1 << 62 for each in numbers)
        if not (is_valid and index < len(rules) and min_rows and 0 <= (pass_id or 0) < 1 << 64):
            raise ValueError(f"it holds an invalid join rule for batching op {index}")
        rules[index] = JoinRule(min_rows, pass_id, run_index, history)
    return tuple(rules)


def get_version_1_join_rules(graph: Node, *, is_world_size_pinned: bool) -> JoinRules:
    """Returns the rules that a checkpoint of format 1 implies.

    Its positions count unjoined batches, unless it holds for one world size only. Then they count
    the steps of a stream whose last batch is joined.
    """
    return tuple(
        op.get_join_rule()
        if is_world_size_pinned and isinstance(op, Batching) and op.steps
        else JoinRule()
        for op in _list_joining_ops(graph)
    )


def adapt_join_rules(
    graph: Node, saved_rules: JoinRules, pass_id: int, start: Start
) -> tuple[JoinRules, Start]:
    """Applies the graph's own rule to the batches after `start`, where that is possible.

    Args:
        graph: The graph at the new world size, with the size of each `materialize`.
        saved_rules: The rules under which `start` was saved.
        pass_id: The pass id of the epoch.
        start: The checkpoint's position and anchors.

    Returns:
        The rules for the rest of the epoch, and the start under those rules.
    """
    own_rules = get_join_rules(graph)
    if not start.position:
        return own_rules, start
    path = _find_path_to_batches(apply_join_rules(graph, saved_rules))
    if not path or own_rules[-1].min_rows == saved_rules[-1].min_rows:
        return saved_rules, start
    min_rows = own_rules[-1].min_rows
    if path[-1].length >= 0 and any(isinstance(node.op, Repeat) for node in path):
        renumbered = _renumber_passes(path, min_rows, start)
        if renumbered is None:
            return saved_rules, start
        return (*saved_rules[:-1], JoinRule(min_rows)), renumbered
    return (*saved_rules[:-1], _extend_history(path, min_rows, pass_id, start)), start


def _find_path_to_batches(node: Node) -> list[Node]:
    """Returns the nodes down to the last batching op, or none if they do not keep its order."""
    path = []
    while not isinstance(op := node.op, JoinsShortBatches):
        if isinstance(op, Registered):
            node = op.root.value
        elif isinstance(op, STEP_FOR_STEP | Take | Stride | Repeat):
            path.append(node)
            node = node.inputs[0]
        else:
            return []
    return [*path, node]


def _extend_history(path: list[Node], min_rows: int, pass_id: int, start: Start) -> JoinRule:
    """Returns the rule that changes to `min_rows` after the last batch that was consumed."""
    anchors = (each.tolist() for each in start.anchors)
    index, is_repeated = start.position - 1, False
    for node in path:
        if isinstance(node.op, Stride):
            index = node.op.start + index * node.op.step
        elif isinstance(node.op, Repeat):
            is_anchored = node.inputs[0].length == UNKNOWN
            repetition, pass_start = next(anchors) if is_anchored else (0, 0)
            index, is_repeated = index - pass_start, True
            pass_id = int(pass_of(as_keys(pass_id), repetition)[0])
    op, run_index = path[-1].op, 0
    assert isinstance(op, JoinsShortBatches)
    if isinstance(op, Bucket):
        run_index, index = Cursor.of(index, next(anchors)).slots[0]
    resumed_pass = pass_id if is_repeated else None
    history = op.history
    if not history or (op.resumed_pass, op.resumed_run) != (resumed_pass, run_index):
        history = ((0, op.min_rows),)
    # An entry that no step has been consumed under is superseded.
    history = tuple(entry for entry in history if entry[0] <= index)
    return JoinRule(min_rows, resumed_pass, run_index, (*history, (index + 1, min_rows)))


def _renumber_passes(path: list[Node], min_rows: int, start: Start) -> Start | None:
    """Returns `start` as if every pass had followed `min_rows`, or `None` if it has no equivalent.

    The passes of a known length all have one length, so none of them can keep a history.
    """
    batches = path[-1]
    assert isinstance(batches.op, Batching)
    saved_length = batches.length
    length = batches.op.with_join_rule(JoinRule(min_rows)).length(batches.inputs[0].length)
    if length == saved_length:
        return start
    pass_count, consumed_count = divmod(start.position, saved_length)
    is_selected = any(isinstance(node.op, Take | Stride) for node in path)
    if is_selected or start.anchors or consumed_count == length:
        return None
    position = pass_count * length + consumed_count
    return Start(position, position - 1)
