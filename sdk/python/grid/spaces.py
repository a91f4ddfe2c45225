"""Tuple spaces. A tuple is a list or a dict, and in a template None matches anything."""
from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from ctypes import byref, c_size_t, c_uint64, c_void_p
from typing import Any, TypeVar

from ._arrays import items_of
from ._leases import SETTLED, Lease
from ._native import (EMPTY, STEP_MAX, WHILE_CONNECTED, Callback, FindOptions, Handle, OnTuple,
                      Tuple, WriteOptions, check, counted, lib, ms, positive, text, wait_ms, whole)
from ._waiting import Connection, Emit, Held
from .listeners import KINDS, Listener
from .values import from_native, to_native

_Found = TypeVar("_Found")


class Taken(Held):
    """Hidden from everyone. A `with` block confirms it, or on an exception gives it back."""

    def __init__(self, connection: Connection, handle: Handle, space: bytes | None,
                 lease: float | None, is_confirmed: bool) -> None:
        native = handle.view(Tuple)
        self._space = space
        self.value = from_native(native.value)
        self.id: int = native.id
        self.attempts: int = native.attempts
        self._lease: Lease = SETTLED if is_confirmed else Lease(handle)
        if not is_confirmed:
            self._lease.hold(connection, lease)

    def confirm(self, result: Any = None, *, space: str | None = None, ttl: float | None = None,
                volatile: bool = False) -> None:
        """A result is written in the same commit, to this space unless it names another."""
        if result is None:
            self._lease.settle(lib.grid_tuple_confirm)
            return
        name, options = text(space) or self._space, WriteOptions(ms(ttl), volatile)
        with to_native(result) as native:
            self._lease.settle(lib.grid_tuple_confirm_and_write, name, native, byref(options))

    def release(self) -> None:
        self._lease.settle(lib.grid_tuple_release)

    def extend(self, lease: float) -> None:
        self._lease.extend(lib.grid_tuple_extend, lease)

    def __enter__(self) -> Taken:
        return self

    def __exit__(self, _: object, failure: BaseException | None, trace: object) -> None:
        if self._lease.is_due(failure):
            self.release() if failure else self.confirm()


class Space:
    """A wait of None has no end."""

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection, self._name = connection, text(name)

    def write(self, value: Any, *, ttl: float | None = None, while_connected: bool = False,
              volatile: bool = False) -> int:
        """Returns its id."""
        options = WriteOptions(self._ttl_ms(ttl, while_connected), volatile)
        with to_native(value) as native:
            return counted(lib.grid_space_write, self._connection.handle, self._name, native,
                           byref(options))

    def write_many(self, values: Iterable[Any], *, ttl: float | None = None,
                   while_connected: bool = False, volatile: bool = False) -> list[int]:
        """All are stored, or none. Returns their ids."""
        if isinstance(values, (str, bytes, dict)):
            raise TypeError("write_many takes a list of tuples, and write takes one")
        options = WriteOptions(self._ttl_ms(ttl, while_connected), volatile)
        with to_native(list(items_of(values))) as array:
            ids = (c_uint64 * array.size)()
            if ids:
                check(lib.grid_space_write_batch(self._connection.handle, self._name,
                                                 array.contents, len(ids), byref(options), ids))
        return list(ids)

    def _ttl_ms(self, ttl: float | None, while_connected: bool) -> int:
        if while_connected and self._connection.handle:
            self._connection.pin()
        return WHILE_CONNECTED if while_connected else ms(ttl)

    def renew(self, id: int, ttl: float | None = None, *, while_connected: bool = False) -> None:
        """Gives it a new time to live, from now, or none."""
        check(lib.grid_space_renew(self._connection.handle, self._name, whole(id, 64),
                                   self._ttl_ms(ttl, while_connected)))

    def cancel(self, id: int) -> None:
        check(lib.grid_space_cancel(self._connection.handle, self._name, whole(id, 64)))

    def _find(self, start: Callable[..., int], template: Any, options: FindOptions, most: int,
              make: Callable[[Handle], _Found]) -> list[_Found]:
        client, count = self._connection.handle, c_size_t()
        room = (c_void_p * min(positive(most), STEP_MAX))()
        with to_native(template) as native:
            future = self._connection.finish(start, self._name, native, byref(options), len(room))
        status = lib.grid_space_collect(future, room, byref(count))
        found = [Handle.of(address, lib.grid_tuple_free, client) for address in room if address]
        try:
            check(status, EMPTY)
            return list(map(make, found))
        except BaseException:
            for handle in found:
                handle.close()
            raise

    def read(self, template: Any, wait: float | None = 0) -> Any:
        """The oldest match, or None."""
        found: list[Any] = self._find(lib.grid_space_read_start, template,
                                      FindOptions(wait_ms(wait)), 1,
                                      lambda one: from_native(one.view(Tuple).value))
        return found[0] if found else None

    def take(self, template: Any, wait: float | None = 0, *, lease: float | None = None,
             confirm: bool = False) -> Taken | None:
        """It is held until it is settled, the lease ends, if it has one, or the client closes.
        With `confirm` it is removed at once, and lost if this program fails."""
        taken = self.take_many(template, 1, wait, lease=lease, confirm=confirm)
        return taken[0] if taken else None

    def take_many(self, template: Any, most: int, wait: float | None = 0, *,
                  lease: float | None = None, confirm: bool = False) -> list[Taken]:
        """As `take`. It waits only for the first, and may give fewer though more match."""
        options = FindOptions(wait_ms(wait), ms(lease) or WHILE_CONNECTED, confirm)
        return self._find(lib.grid_space_take_start, template, options, most,
                          lambda one: Taken(self._connection, one, self._name, lease, confirm))

    def confirm_many(self, taken: Iterable[Taken]) -> None:
        Lease.settle_all([one._lease for one in taken], lib.grid_tuple_confirm_batch)

    def read_all(self, template: Any) -> Iterator[Any]:
        def produce(emit: Emit[Any]) -> None:
            on_tuple = Callback(lambda one: emit(from_native(one.value)))
            with to_native(template) as native:
                on_tuple.check(lib.grid_space_read_all(self._connection.handle, self._name, native,
                                                       OnTuple(on_tuple), None))
        return self._connection.stream(produce)

    def count(self, template: Any) -> int:
        with to_native(template) as native:
            return counted(lib.grid_space_count, self._connection.handle, self._name, native)

    def notify(self, template: Any, kinds: Iterable[str] = ()) -> Listener:
        """Hears of matches: "write", "take", "expiry", "renewal", "cancel", "return", or all."""
        with to_native(template) as native:
            return Listener(self._connection, lib.grid_space_notify, self._name, native,
                            sum({KINDS[kind] for kind in kinds}))
