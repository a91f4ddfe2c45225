"""Tuple spaces. A tuple is a list or a dict, and in a template None matches anything."""
from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from ctypes import byref, c_size_t, c_uint64
from typing import Any

from ._native import (CANCELLED, EMPTY, OK, WHILE_CONNECTED, FindOptions, Handle, OnTuple, Tuple,
                      WriteOptions, check, lib, ms, text, whole)
from ._waiting import Connection
from .listeners import KINDS, Listener
from .values import from_native, to_native


class Taken:
    """Hidden from everyone. A `with` block confirms it, or on an exception gives it back."""

    def __init__(self, handle: Handle, space: bytes | None) -> None:
        native = handle.view(Tuple)
        self._handle, self._space = handle, space
        self.value = from_native(native.value)
        self.id: int = native.id
        self.attempts: int = native.attempts

    def confirm(self, result: Any = None, *, space: str | None = None) -> None:
        """A result is written in the same commit, to this space unless it names another."""
        if result is None:
            check(lib.grid_tuple_confirm(self._handle.release()))
            return
        name = text(space) or self._space
        with to_native(result) as native:
            check(lib.grid_tuple_confirm_and_write(self._handle.release(), name, native, None))

    def release(self) -> None:
        check(lib.grid_tuple_release(self._handle.release()))

    def extend(self, lease: float) -> None:
        check(lib.grid_tuple_extend(self._handle.held(), ms(lease)))

    def __enter__(self) -> Taken:
        return self

    def __exit__(self, _: object, failure: BaseException | None, trace: object) -> None:
        if self._handle:
            self.release() if failure else self.confirm()


class Space:
    """A wait of None has no end."""

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection, self._name = connection, text(name)

    def write(self, value: Any, *, ttl: float | None = None, while_connected: bool = False,
              volatile: bool = False) -> int:
        """Returns its id."""
        options = WriteOptions(WHILE_CONNECTED if while_connected else ms(ttl), volatile)
        number = c_uint64()
        with to_native(value) as native:
            check(lib.grid_space_write(self._connection.handle, self._name, native, byref(options),
                                       byref(number)))
        return number.value

    def renew(self, id: int, ttl: float | None) -> None:
        check(lib.grid_space_renew(self._connection.handle, self._name, whole(id, 64), ms(ttl)))

    def cancel(self, id: int) -> None:
        check(lib.grid_space_cancel(self._connection.handle, self._name, whole(id, 64)))

    def _find(self, start: Callable[..., int], template: Any, wait: float | None,
              lease: float | None) -> Taken | None:
        options = FindOptions(-1 if wait is None else wait and ms(wait) or 0,
                              ms(lease) or WHILE_CONNECTED)
        found = Handle(lib.grid_tuple_free, self._connection.handle)
        with to_native(template) as native:
            future = self._connection.finish(start, self._name, native, byref(options), 1)
        is_found = check(lib.grid_space_collect(future, found.out, byref(c_size_t())), EMPTY)
        return Taken(found, self._name) if is_found else None

    def read(self, template: Any, wait: float | None = 0) -> Any:
        """The oldest match, or None."""
        found = self._find(lib.grid_space_read_start, template, wait, None)
        return found.value if found else None

    def take(self, template: Any, wait: float | None = 0, *,
             lease: float | None = None) -> Taken | None:
        """With no lease, it is held while this client is connected."""
        return self._find(lib.grid_space_take_start, template, wait, lease)

    def read_all(self, template: Any) -> Iterator[Any]:
        def produce(emit: Callable[[Any], bool]) -> None:
            on_tuple = OnTuple(lambda _, one: OK if emit(from_native(one[0].value)) else CANCELLED)
            with to_native(template) as native:
                check(lib.grid_space_read_all(self._connection.handle, self._name, native, on_tuple,
                                              None))
        return self._connection.stream(produce)

    def count(self, template: Any) -> int:
        count = c_uint64()
        with to_native(template) as native:
            check(lib.grid_space_count(self._connection.handle, self._name, native, byref(count)))
        return count.value

    def notify(self, template: Any, kinds: Iterable[str] = ()) -> Listener:
        """Hears of matches: "write", "take", "expiry", "renewal", "cancel", "return", or all."""
        with to_native(template) as native:
            return Listener(self._connection, lib.grid_space_notify, self._name, native,
                            sum({KINDS[kind] for kind in kinds}))
