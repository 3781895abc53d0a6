import importlib.util

import pytest

import feedline as fl
from tests.examples.support import run


def test_no_framework_is_asked_for_before_its_adapter_is_used():
    program = """
import sys

class Watch:
    def find_spec(self, name, *_):
        if name in ("torch", "jax", "tensorflow", "keras", "lightning"):
            print(name)

sys.meta_path.insert(0, Watch())
import feedline as fl
list(fl.MultiDeviceIterator(fl.Dataset.range(4).batch(2), ["cpu"]))
"""
    assert run("-c", program) == ""


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("torch", lambda: fl.torch),
        ("jax", lambda: fl.jax),
        ("tensorflow", lambda: fl.Dataset.range(1).as_tf_dataset()),
    ],
)
def test_a_missing_framework_is_named_with_its_extra(name, use):
    if importlib.util.find_spec(name):
        pytest.skip(f"{name} is installed.")
    with pytest.raises(fl.MissingExtraError, match=rf"feedline\[{name}\]"):
        use()
