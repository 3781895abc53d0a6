"""How a text file spells its characters and ends its lines."""

import codecs
from dataclasses import dataclass

import numpy as np

from feedline_core.arrays import Array
from feedline_core.errors import DataError, InvalidArgumentError

HEAD_BYTES = 32 << 10

# UTF-32's mark begins with UTF-16's, so it is tried first.
_MARKED = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
# In these, what a line means depends on the lines before it, or a line end has two spellings.
_UNSPLITTABLE = ("iso2022", "hz", "utf-7", "idna", "punycode", "unicode-escape", "raw-unicode")


def checked_encoding(encoding: str | None) -> str | None:
    if encoding is None:
        return None
    try:
        "\n".encode(encoding)
    except LookupError, TypeError, UnicodeError:
        raise InvalidArgumentError(
            f"encoding={encoding!r} is unknown. Pass one of Python's names, such as 'cp1252'."
        ) from None
    name = codecs.lookup(encoding).name.removesuffix("-sig")
    if name.startswith(_UNSPLITTABLE):
        raise InvalidArgumentError(
            f"Text in {name} cannot be read line by line. Convert the file to UTF-8 first."
        )
    return name


@dataclass(frozen=True)
class Spelling:
    encoding: str
    first_byte: int  # The one after any byte order mark.
    newline: str

    @classmethod
    def of(cls, head: bytes, path: str, encoding: str | None, newline: str | None) -> Spelling:
        """What a file's first bytes say. A byte order mark outranks `encoding`."""
        marked = next((name for name in _MARKED if head.startswith("\ufeff".encode(name))), None)
        if not marked and (encoding in ("utf-16", "utf-32") or (not encoding and _is_wide(head))):
            raise DataError(
                f"{path} seems to be UTF-16 or UTF-32, but has no byte order mark at byte 0. Pass "
                "encoding='utf-16-le', 'utf-16-be', 'utf-32-le' or 'utf-32-be', or else 'utf-8'."
            )
        encoding = marked or encoding or "utf-8"
        if newline is None:
            text = head.decode(encoding, "replace")
            # The last character may be the first half of a CRLF.
            whole = text if len(head) < HEAD_BYTES else text[:-2]
            newline = "\r" if "\r" in whole and "\n" not in text else "\n"
        return cls(encoding, len("\ufeff".encode(marked)) if marked else 0, newline)

    @property
    def width(self) -> int:
        """The bytes of one code unit."""
        return len(self.newline.encode(self.encoding))

    def where(self, character: str, data: memoryview) -> Array:
        """For each code unit, whether it is this character."""
        width = self.width
        units = np.frombuffer(data, f"u{width}", len(data) // width)
        return units == np.frombuffer(character.encode(self.encoding), units.dtype)[0]  # type: ignore[no-any-return]


def _is_wide(head: bytes) -> bool:
    """Latin text in UTF-16 or UTF-32 is also valid UTF-8, with many NULs at regular places."""
    quarter = len(head) // 4
    nuls = [head[at : 4 * quarter : 4].count(0) for at in range(4)]
    return quarter > 0 and any(
        min(nuls[a], nuls[b]) > quarter / 2 and nuls[c] <= quarter / 8
        for a, b, c in ((1, 3, 0), (0, 2, 3))
    )
