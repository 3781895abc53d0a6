"""The values that `pack` writes to each key at an EOS position and in padding.

A scalar `eos_id` or `pad_id` is a token id, so it applies to token keys only. The role of a key
follows from its name and its dtype.
"""

import enum
from collections.abc import Mapping
from typing import Any

import numpy as np

from feedline_core.arrays import Array, Ints
from feedline_core.blocks.pad import as_item
from feedline_core.errors import InvalidArgumentError

_IGNORE_INDEX = -100  # The label that the frameworks' cross-entropy losses skip.


class KeyRole(enum.Enum):
    """What the values of a key mean to a trainer."""

    TOKENS = enum.auto()
    LABELS = enum.auto()  # Tokens that may be `_IGNORE_INDEX`.
    SET_AT_EOS = enum.auto()  # A mask that is 1 at an EOS token.
    CONTINUED = enum.auto()  # An EOS token has the value of the token before it.
    POSITIONS = enum.auto()
    UNKNOWN = enum.auto()


# A key has a role if it equals one of these names, or ends in "_" and that name. The first match
# wins.
_ROLES_BY_SUFFIX = {
    "attention_mask": KeyRole.SET_AT_EOS,
    "attn_mask": KeyRole.SET_AT_EOS,
    "special_tokens_mask": KeyRole.SET_AT_EOS,
    "mask": KeyRole.CONTINUED,
    "masks": KeyRole.CONTINUED,
    "weight": KeyRole.CONTINUED,
    "weights": KeyRole.CONTINUED,
    "token_type_ids": KeyRole.CONTINUED,
    "position_ids": KeyRole.POSITIONS,
    "input_ids": KeyRole.TOKENS,
    "token_ids": KeyRole.TOKENS,
    "target_ids": KeyRole.TOKENS,
    "input_tokens": KeyRole.TOKENS,
    "target_tokens": KeyRole.TOKENS,
}
_ROLES_BY_NAME = {
    "tokens": KeyRole.TOKENS,
    "ids": KeyRole.TOKENS,
    "inputs": KeyRole.TOKENS,
    "targets": KeyRole.TOKENS,
    "labels": KeyRole.LABELS,
}


def assign_roles(
    dtypes: Mapping[Any, np.dtype[Any]], *, eos_id: Any, pad_id: Any
) -> dict[Any, KeyRole]:
    """Returns the role of each key.

    Args:
        dtypes: The dtype of each key of an input element.
        eos_id: The argument of `pack`.
        pad_id: The argument of `pack`.

    Returns:
        The roles, by key.

    Raises:
        InvalidArgumentError: A key's role is unknown, and a scalar argument depends on it.
    """
    roles = {key: _get_role(key, dtype) for key, dtype in dtypes.items()}
    unknown_keys = [key for key, role in roles.items() if role is KeyRole.UNKNOWN]
    if unknown_keys and len(roles) == 1:
        return dict.fromkeys(roles, KeyRole.TOKENS)
    if unknown_keys and _is_scalar(eos_id):
        example = {key: _suggest_eos_value(role, eos_id) for key, role in roles.items()}
        raise _build_unknown_key_error("eos_id", eos_id, unknown_keys, example)
    # Every role pads with 0 where tokens do.
    if unknown_keys and _is_scalar(pad_id) and np.any(pad_id != 0):
        example = {key: get_pad_value(role, pad_id, dtypes[key]) for key, role in roles.items()}
        raise _build_unknown_key_error("pad_id", pad_id, unknown_keys, example)
    return roles


def get_pad_value(role: KeyRole, pad_id: Any, dtype: np.dtype[Any]) -> Any:
    """Returns the padding of a key that has `role` and `dtype`, for a scalar `pad_id`."""
    if role is KeyRole.LABELS and dtype.kind in "if":
        return _IGNORE_INDEX
    return pad_id if role in (KeyRole.TOKENS, KeyRole.LABELS) else 0


def compute_eos_values(
    role: KeyRole, eos_id: Any, *, items: Array, starts: Ints, lengths: Ints, path: str
) -> Array:
    """Computes the value that follows each sequence of one key, for a scalar `eos_id`.

    Args:
        role: The key's role.
        eos_id: The id of the EOS token.
        items: The key's values in all sequences.
        starts: The index in `items` of each sequence.
        lengths: The length of each sequence, after truncation.
        path: The key's location in the element, for error messages.

    Returns:
        One value for each sequence, or one for all.
    """
    if role is KeyRole.SET_AT_EOS:
        return np.ones((), items.dtype)
    if role is KeyRole.TOKENS:
        return as_item(eos_id, items.dtype, path)
    is_nonempty = lengths > 0
    values = np.zeros(len(lengths), items.dtype)
    values[is_nonempty] = items[(starts + lengths - 1)[is_nonempty]]
    if role is KeyRole.POSITIONS:
        values[is_nonempty] += 1
    if role is KeyRole.LABELS:
        values[values != _IGNORE_INDEX] = as_item(eos_id, items.dtype, path)
    return values


def _get_role(key: Any, dtype: np.dtype[Any]) -> KeyRole:
    name = key.lower() if isinstance(key, str) else ""
    matches = (role for end, role in _ROLES_BY_SUFFIX.items() if f"_{name}".endswith(f"_{end}"))
    role = _ROLES_BY_NAME.get(name) or next(matches, KeyRole.UNKNOWN)
    return KeyRole.CONTINUED if dtype.kind == "b" and role is not KeyRole.SET_AT_EOS else role


def _is_scalar(argument: Any) -> bool:
    return argument is not None and not isinstance(argument, Mapping)


def _suggest_eos_value(role: KeyRole, eos_id: Any) -> Any:
    if role in (KeyRole.TOKENS, KeyRole.LABELS):
        return eos_id
    return int(role is KeyRole.SET_AT_EOS)


def _build_unknown_key_error(
    parameter: str, value: Any, unknown_keys: list[Any], example: dict[Any, Any]
) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"pack's {parameter}={value} applies to token keys only, and it cannot tell whether the "
        f"keys {unknown_keys} hold tokens. Pass a dict with the value for each key, such as "
        f"{parameter}={example}."
    )
