"""Ops that keep what they have computed."""

from typing import Self

from feedline.dataset.base import Base
from feedline.reading import sized
from feedline_core.errors import InvalidArgumentError
from feedline_core.graph import INFINITE, Blob
from feedline_core.ops.caching import Cache
from feedline_core.ops.indexing import materialized
from feedline_core.ops.remote import Distribute
from feedline_core.run.memo import LocalShelf


class Storing(Base):
    def cache(self, filename: str = "", name: str | None = None) -> Self:
        """Keeps epoch 0 of its input as that is read, in memory and then on disk."""
        if filename:
            raise InvalidArgumentError("cache takes no file name: it spills to TMPDIR by itself.")
        return self._then(Cache(Blob(LocalShelf())))

    def materialize(self, shared_name: str | None = None) -> Self:
        """A cache whose length is known: it is filled where it runs, when that is first needed.

        Directly over a reader of uncompressed records, it keeps their offsets and no data.
        Clients of one service that give the same `shared_name` share one copy.
        """
        if self._node.cardinality == INFINITE:
            raise InvalidArgumentError(
                "An infinite dataset cannot be materialized. Use take first."
            )
        if shared_name is not None and not (isinstance(shared_name, str) and shared_name):
            raise InvalidArgumentError(f"shared_name must be some text; got {shared_name!r}.")
        is_distributed = isinstance(self._node.op, Distribute)
        source = self._node.inputs[0] if is_distributed else self._node
        shelf = LocalShelf(source=source if shared_name else None)
        node = materialized(source, Cache(Blob(shelf), eager=True, shared_name=shared_name or ""))
        return self._of(sized(self._node.over(node), fill=True) if is_distributed else node)
