"""The cache. It may forget an entry, but never gives one older than an acknowledged put."""
from __future__ import annotations

from ctypes import byref
from typing import Any

from . import _native
from ._native import (CONFLICT, EMPTY, Bytes, GetOptions, Handle, PutOptions, check, lib, ms, text,
                      whole)
from ._waiting import Connection
from .listeners import Listener
from .values import Body, body_of

_ALWAYS, _IF_ABSENT, _IF_NEWER, _IF_EQUAL = range(4)
_Key = str | bytes


def _key_of(key: _Key) -> Bytes:
    if not isinstance(key, (str, bytes)):
        raise TypeError(f"a key is text or bytes, and this is {key!r}")
    return body_of(key)


class Entry(Body):
    def __init__(self, handle: Handle) -> None:
        native = handle.view(_native.Entry)
        super().__init__(native.value.read())
        self.stamp: int = native.stamp


class Cache:
    """One channel."""

    def __init__(self, connection: Connection, channel: str) -> None:
        self._connection, self._channel = connection, text(channel)

    def _do(self, function: Any, *arguments: Any, unless: int = 0) -> bool:
        return check(function(self._connection.handle, self._channel, *arguments), unless)

    def get(self, key: _Key) -> Entry | None:
        entry = Handle(lib.grid_entry_free)
        is_hit = self._do(lib.grid_cache_get, _key_of(key), None, entry.out, unless=EMPTY)
        return Entry(entry) if is_hit else None

    def load(self, key: _Key, loader: str, *, ttl: float | None = None,
             timeout: float | None = None) -> Entry:
        """On a miss the task is given the key. It runs once, however many ask meanwhile."""
        entry, options = Handle(lib.grid_entry_free), GetOptions(text(loader), ms(ttl), ms(timeout))
        check(lib.grid_cache_collect(self._connection.finish(
            lib.grid_cache_get_start, self._channel, _key_of(key), byref(options)), entry.out))
        return Entry(entry)

    def extract(self, key: _Key) -> Entry | None:
        """Removes it too. Of many who ask at once, one gets it."""
        entry = Handle(lib.grid_entry_free)
        is_hit = self._do(lib.grid_cache_extract, _key_of(key), entry.out, unless=EMPTY)
        return Entry(entry) if is_hit else None

    def _put(self, key: _Key, value: Any, ttl: float | None, stamp: int, condition: int,
             expected: bytes = b"") -> bool:
        options = PutOptions(ms(ttl), whole(stamp, 64), condition, Bytes.of(expected))
        return self._do(lib.grid_cache_put, _key_of(key), body_of(value), byref(options),
                        unless=CONFLICT)

    def put(self, key: _Key, value: Any, *, ttl: float | None = None, stamp: int = 0) -> None:
        self._put(key, value, ttl, stamp, _ALWAYS)

    def put_if_absent(self, key: _Key, value: Any, *, ttl: float | None = None) -> bool:
        return self._put(key, value, ttl, 0, _IF_ABSENT)

    def put_if_newer(self, key: _Key, value: Any, stamp: int, *, ttl: float | None = None) -> bool:
        return self._put(key, value, ttl, stamp, _IF_NEWER)

    def swap(self, key: _Key, old: Entry, value: Any, *, ttl: float | None = None) -> bool:
        """Puts it only if the key still holds what `old` does."""
        return self._put(key, value, ttl, old.stamp, _IF_EQUAL, old.body)

    def invalidate(self, key: _Key, older_than: int = 0) -> None:
        self._do(lib.grid_cache_invalidate, _key_of(key), whole(older_than, 64))

    def clear(self) -> None:
        self._do(lib.grid_cache_clear)

    def keep_near(self, size: int) -> None:
        """From now on `get` answers from up to so many bytes of copies in this process."""
        self._do(lib.grid_cache_keep_near, whole(size, 64))

    def listen(self) -> Listener:
        """Hears each change of a key."""
        return Listener(self._connection, lib.grid_cache_listen, self._channel)
