"""Every pipeline with a recorded checkpoint, by the name that the recordings use.

Never change a case's name, pipeline or settings: users hold checkpoints like these. Add new cases.

In checkpoint format 1, a function's `__name__` seeds the global `random` and `numpy.random`
generators. For a lambda it is `co_names` (the globals and attributes that it mentions), for a
partial the wrapped function's name, and for a callable object its class name. So never rename a
function or class that is passed to an op in this package, nor a name that a lambda mentions.
"""

from tests.compatibility.pipelines import composite, mixing, ops, randomness, readers, splits

CASES = {
    name: case
    for module in (composite, mixing, ops, randomness, readers, splits)
    for name, case in module.CASES.items()
}
