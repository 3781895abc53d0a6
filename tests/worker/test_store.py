import asyncio
import os

from feedline_worker.store import Store

MIB = 1 << 20


def filled(store, size, byte):
    stored = store.written(store.reserve(size), size)
    stored.array()[:] = byte
    return stored


def bytes_in(arena):
    return os.fstat(arena.fd).st_blocks * 512


def test_a_place_is_used_again_only_once_it_is_dropped():
    store = Store(100 * MIB)
    first, second = filled(store, MIB, 1), filled(store, MIB, 2)
    place = first.place
    assert place != second.place
    del first
    assert filled(store, MIB, 3).place == place
    assert (second.array() == 2).all()


def test_chunks_past_the_budget_move_to_disk_unchanged():
    store = Store(4 * MIB)
    kept = [asyncio.run(store.keep(filled(store, MIB - 5, byte))) for byte in range(10)]
    assert [each.place.spilled for each in kept] == [False] * 4 + [True] * 6
    assert [set(each.array()[::1000]) for each in kept] == [{byte} for byte in range(10)]
    assert bytes_in(store.arena) <= 6 * MIB
    kept.clear()
    assert not asyncio.run(store.keep(filled(store, MIB, 0))).place.spilled
