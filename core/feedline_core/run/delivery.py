"""What may go from a worker to a trainer."""

from typing import Any

import numpy as np

from feedline_core.blocks.block import Block
from feedline_core.blocks.infer import columnize
from feedline_core.blocks.instances import decompose_attribute
from feedline_core.errors import SerializationError
from feedline_core.nest import container_of
from feedline_core.ops.kinds import Site
from feedline_core.subclasses import get_attributes, is_subclass_array


def deliverable(block: Block, site: Site) -> Block:
    """The block, with an error in place of each element that only a pickle could carry."""
    if not block.values.has_objects:
        return block
    values, origins = block.values.to_list(), block.good_origins
    failures = {
        row: site.failure(SerializationError(problem), origins[:, row])
        for row, value in enumerate(values)
        if (problem := _problem(value, "element"))
    }
    kept = [value for row, value in enumerate(values) if row not in failures]
    return block.with_results(columnize(kept, plain=True), failures)


def _problem(value: Any, path: str, *, is_attribute: bool = False) -> str | None:
    row = decompose_attribute(value) if is_attribute else value
    if not columnize([row], plain=not is_attribute).has_objects:
        return None
    children: list[tuple[str, Any]] = []
    if is_subclass_array(value):
        for name, attribute in get_attributes(value).items():
            if problem := _problem(attribute, f"{path}.{name}", is_attribute=True):
                return problem
    if container := container_of(value, tensors=True):
        children = list(
            zip(map(container.step, container.keys), container.children(value), strict=True)
        )
    elif isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
        children = [(f"[{at}]", item) for at, item in enumerate(value)]
    for step, child in children:
        if problem := _problem(child, path + step, is_attribute=is_attribute):
            return problem
    return (
        f"{path} is a {type(value).__module__}.{type(value).__qualname__}, which cannot be sent to "
        "the trainer. Before distribute(), turn it into arrays, numbers, text or a nest of them."
    )
