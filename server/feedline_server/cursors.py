"""Shared cursors. One lives while a holder does, or while one that was cut off may still return."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import msgpack

from feedline_core.blocks.failure import Failure
from feedline_core.errors import (
    ExpiredHandleError,
    SerializationError,
    StaleIncarnationError,
    StorageError,
    UninitializedError,
)
from feedline_core.randomness.keys import epoch_pass
from feedline_core.schedule.messages import Claim, Ended, Fetched, Granted
from feedline_core.schedule.scheduler import Instruction, Scheduler
from feedline_core.schedule.seats import CursorSeat
from feedline_server.archive import CURSOR, Archive
from feedline_server.library import Library
from feedline_wire import codec
from feedline_wire.messages import Attach, Attached, Point

Reply = Callable[[Any], None]


@dataclass(eq=False)
class Holder:
    id: int
    cursor: _Cursor
    reply: Reply | None  # None while it is cut off.
    claim: Claim | None = None  # Not answered yet.
    pointed: int = 0


@dataclass(eq=False)
class _Cursor:
    id: str
    declared: bytes  # The spec that it was made with, if any.
    holders: dict[int, Holder] = field(default_factory=dict)
    point: Point = field(default_factory=lambda: Point(0))
    reader: int = 0
    seat: CursorSeat | None = None
    restored: bool = False  # Its holders have yet to show whether they are still there.

    @property
    def state(self) -> Attached:
        point, position = self.point, self.seat.position if self.seat else 0
        return Attached(point.incarnation, point.epoch, position, self.declared or point.spec)


class Cursors:
    def __init__(
        self, scheduler: Scheduler, library: Library, archive: Archive, routes: dict[int, Reply],
        post: Callable[[list[Instruction]], None],
    ) -> None:  # fmt: skip
        """`routes` is where the scheduler's answers go, by reader."""
        self._scheduler, self._library, self._routes, self._post = scheduler, library, routes, post
        self._archive = archive
        self._cursors: dict[str, _Cursor] = {}

    def attach(self, attach: Attach, reply: Reply) -> Holder:
        cursor = self._cursors.get(attach.cursor)
        if cursor is None and attach.creates and not attach.returns:
            cursor = self._cursors[attach.cursor] = _Cursor(attach.cursor, attach.spec)
        elif cursor is None or not _admits(cursor, attach):
            raise ExpiredHandleError(
                "The handle has expired: its last holder has closed or exited, or its dispatcher "
                "was restarted. Keep the iterator open for as long as others may join it."
            )
        before = cursor.holders.get(attach.holder)
        holder = Holder(attach.holder, cursor, reply, pointed=before.pointed if before else 0)
        cursor.holders[holder.id], cursor.restored = holder, cursor.restored and not before
        self._save(cursor)
        reply(cursor.state)
        return holder

    def hear(self, holder: Holder, message: Claim | Fetched | Point) -> None:
        cursor = holder.cursor
        if not _is_current(holder) or holder.reply is None:
            return
        if isinstance(message, Point):
            if message.number > holder.pointed:
                holder.pointed = message.number
                self._point(cursor, message)
            holder.reply(
                self._trouble_saving(cursor) or replace(cursor.state, number=message.number)
            )
        elif message.holder != holder.id:
            raise SerializationError("A claim is malformed: it names another holder.")
        elif cursor.seat:
            holder.claim = message if isinstance(message, Claim) else holder.claim
            self._post(self._scheduler.hear(cursor.reader, message))
        elif isinstance(message, Claim):
            holder.claim, ended = None, Ended(0, _why_empty(cursor))
            holder.reply(Granted(holder.id, message.number, 0, 0, ended=ended))

    def _point(self, cursor: _Cursor, point: Point) -> None:
        """With no graph, it starts the next epoch; or, if it names an incarnation, goes stale."""
        before = cursor.point
        if point.graph:
            self._open(cursor, point)
        elif point.incarnation:
            self._stop(cursor)
            cursor.point, cursor.seat = replace(point, epoch=before.epoch, spec=before.spec), None
        elif before.graph:
            self._open(cursor, Point(0, before.graph, before.epoch + 1, spec=before.spec))
        for holder in cursor.holders.values():
            if holder.reply:
                holder.reply(cursor.state)
            if holder.claim:
                self.hear(holder, holder.claim)

    def _open(self, cursor: _Cursor, point: Point) -> None:
        before, entry = cursor.point, self._library.graphs[point.graph]
        self._library.hold(point.graph, entry.hold)
        self._stop(cursor)
        cursor.point = replace(point, incarnation=max(point.incarnation, before.incarnation + 1))
        cursor.reader = self._scheduler.next_id()
        cursor.seat = seat = CursorSeat(entry.root, point.start.position, cursor.point.incarnation)
        self._routes[cursor.reader] = lambda granted: self._grant(cursor, granted)
        where = point.graph, entry.root, epoch_pass(point.epoch), point.start
        self._post(self._scheduler.open(cursor.reader, seat, *where))

    def _stop(self, cursor: _Cursor) -> None:
        if cursor.seat:
            self._post(self._scheduler.close(cursor.reader))
            del self._routes[cursor.reader]
            self._library.drop(cursor.point.graph)

    def cut_off(self, holder: Holder) -> None:
        """What it was granted stays its own, and a claim that is still open is withdrawn."""
        holder.reply = holder.claim = None
        if _is_current(holder) and holder.cursor.seat:
            holder.cursor.seat.withdraw(holder.id)

    def detach(self, holder: Holder) -> None:
        cursor = holder.cursor
        if not _is_current(holder):
            return
        del cursor.holders[holder.id]
        if not cursor.holders:
            del self._cursors[cursor.id]
            self._stop(cursor)
        elif cursor.seat:
            self._post(self._scheduler.hear(cursor.reader, Fetched(holder.id, leaves=True)))
        self._trouble_saving(cursor)

    def _grant(self, cursor: _Cursor, granted: Granted | Failure) -> None:
        if isinstance(granted, Failure):
            for reply in filter(None, (holder.reply for holder in cursor.holders.values())):
                reply(granted)
            return
        holder = cursor.holders[granted.holder]
        holder.claim = None
        if self._archive and granted.located:
            cursor.point = replace(cursor.point, start=self._scheduler.anchors_of(cursor.reader))
        if holder.reply:
            holder.reply(self._trouble_saving(cursor) or granted)

    def _trouble_saving(self, cursor: _Cursor) -> Failure | None:
        try:
            self._save(cursor)
        except StorageError as error:
            return Failure.of_stream(error)
        return None

    def _save(self, cursor: _Cursor) -> None:
        if not self._archive:
            return
        if not cursor.holders:
            self._archive.delete(CURSOR, cursor.id)
            return
        seat, point = cursor.seat, cursor.point
        start = replace(point.start, position=seat.position if seat else 0)
        holders = [
            (each.id, each.pointed, seat.last.get(each.id) if seat else None)
            for each in cursor.holders.values()
        ]
        data = cursor.declared, codec.encode("Point", replace(point, start=start)), holders
        self._archive.save(CURSOR, cursor.id, point.graph, msgpack.packb(data))

    def restore(self, id_: str, data: bytes) -> list[Holder]:
        declared, encoded, holders = msgpack.unpackb(data, use_list=False)
        point: Point = codec.decode("Point", encoded)
        cursor = self._cursors[id_] = _Cursor(id_, declared, restored=True)
        if point.graph:
            self._open(cursor, point)
        cursor.point = point
        for holder, pointed, last in holders:
            cursor.holders[holder] = Holder(holder, cursor, None, pointed=pointed)
            if cursor.seat and last:
                cursor.seat.recall(holder, last[0], last[1], point.start.anchored)
        return list(cursor.holders.values())


def _why_empty(cursor: _Cursor) -> Failure:
    if cursor.point.incarnation:
        why = "This handle is from before its iterator's last initialize(). Get a new one."
        return Failure.of_stream(StaleIncarnationError(why))
    why = "The iterator has no dataset yet. Call initialize(dataset)."
    return Failure.of_stream(UninitializedError(why))


def _admits(cursor: _Cursor, attach: Attach) -> bool:
    if attach.creates or cursor.restored or attach.holder in cursor.holders:
        return True
    return any(holder.reply for holder in cursor.holders.values())


def _is_current(holder: Holder) -> bool:
    """It is not if the same holder has come back on another connection."""
    return holder.cursor.holders.get(holder.id) is holder
