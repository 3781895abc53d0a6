"""The general ways in which Feedline's answer may differ from TensorFlow's.

A rule gets the pipeline's source, TensorFlow's answer and Feedline's, and returns the parts of
TensorFlow's answer that are to read otherwise.
"""

import re

import feedline as fl
from tests.differential.answers import LIMIT

_FUNCTION = re.compile(r"\.(map|map_and_batch|flat_map|interleave|scan|group_by_window)\(")
_RANDOM = re.compile(r"\.shuffle\((?!1\))|\.sample_from_datasets\(|shuffle=True")
_STR = re.compile(r"'str'|files\(")
_SHAPE = re.compile(r"(<[^>]*>)")


def _renamed(theirs, old, new):
    changed = {"elements": [each.replace(f"{old}<", f"{new}<") for each in theirs["elements"]]}
    if "spec" in theirs:
        changed["spec"] = theirs["spec"].replace(f"{old}<", f"{new}<")
    return changed


def python_ints_are_int64(source, theirs, ours):
    """TensorFlow makes them int32. A pipeline that asks for int32 has to get it."""
    return {} if "int32" in source else _renamed(theirs, "int32", "int64")


def python_floats_are_float64(source, theirs, ours):
    """TensorFlow makes them float32. A pipeline that asks for float32 has to get it."""
    return {} if "float32" in source else _renamed(theirs, "float32", "float64")


def str_stays_str(source, theirs, ours):
    """TensorFlow encodes it. This holds for the data of kind "str", and for paths."""
    return _renamed(theirs, "bytes", "str") if _STR.search(source) else {}


def random_order_is_our_own(source, theirs, ours):
    """A shuffle or a mix gives the same elements in any order. A buffer of 1 keeps the order."""
    if _RANDOM.search(source) and sorted(theirs["elements"]) == sorted(ours["elements"]):
        return {"elements": ours["elements"]}
    return {}


def specs_after_a_function_may_omit_sizes(source, theirs, ours):
    """TensorFlow traces functions. We see one result, which tells a rank but no size."""
    if not (_FUNCTION.search(source) and "spec" in theirs and "spec" in ours):
        return {}
    traced, seen = _SHAPE.split(theirs["spec"]), _SHAPE.split(ours["spec"])
    if len(traced) == len(seen):
        for at in range(1, len(traced), 2):
            if re.fullmatch(seen[at].replace("*", r"\*").replace("?", r"(\d+|\?)"), traced[at]):
                traced[at] = seen[at]
    return {"spec": "".join(traced)}


def specs_after_a_function_need_an_element(source, theirs, ours):
    """With no result to look at, we refuse to give a spec."""
    empty = "spec" in theirs and not theirs["elements"]
    if _FUNCTION.search(source) and empty and ours.get("spec") == "refused":
        return {"spec": "refused"}
    return {}


def an_unknown_cardinality_may_be_known(source, theirs, ours):
    """Where TensorFlow cannot tell, we may give the number of elements that it went on to yield."""
    count = len(theirs["elements"])
    truth = fl.INFINITE if count == LIMIT else count
    if theirs.get("cardinality") == fl.UNKNOWN and ours.get("cardinality") == truth:
        return {"cardinality": truth}
    return {}


def a_finite_dataset_is_not_infinite(source, theirs, ours):
    """Where TensorFlow says `INFINITE` and then ends, we give the true count or `UNKNOWN`."""
    count, claim = len(theirs["elements"]), ours.get("cardinality")
    if theirs.get("cardinality") == fl.INFINITE and count < LIMIT and claim != fl.INFINITE:
        return {"cardinality": count if claim == count else fl.UNKNOWN}
    return {}


def any_feedline_error_is_a_refusal(source, theirs, ours):
    """The libraries have different error classes. The elements before the error still count."""
    return {"refused": ours["refused"]} if "refused" in theirs and "refused" in ours else {}


RULES = (
    python_ints_are_int64,
    python_floats_are_float64,
    str_stays_str,
    random_order_is_our_own,
    specs_after_a_function_may_omit_sizes,
    specs_after_a_function_need_an_element,
    an_unknown_cardinality_may_be_known,
    a_finite_dataset_is_not_infinite,
    any_feedline_error_is_a_refusal,
)


def expected(source, theirs, ours, rules=RULES):
    for rule in rules:
        theirs = theirs | rule(source, theirs, ours)
    return theirs
