"""The cache. It may forget an entry, but never gives one older than an acknowledged put."""
from __future__ import annotations

from collections.abc import Iterable, Mapping
from ctypes import byref
from typing import Any

from . import _native
from ._native import (EMPTY, Buffer, Bytes, GetOptions, Handle, check, extension, lib, ms, report,
                      text, whole)
from ._waiting import Connection
from .listeners import Listener
from .values import Body, bytes_of

_ALWAYS, _IF_ABSENT, _IF_NEWER, _IF_EQUAL = range(4)
_Key = str | bytes
_Items = Mapping[Any, Any] | Iterable[tuple[_Key, Any]]


def _key_of(key: _Key) -> bytes:
    if isinstance(key, str):
        return key.encode()
    if not isinstance(key, bytes):
        raise TypeError(f"a key is text or bytes, and this is {key!r}")
    return key


def _keys_of(keys: Iterable[_Key]) -> list[bytes]:
    if isinstance(keys, (str, bytes)):
        raise TypeError(f"expected a list of keys, and this is one key: {keys!r}")
    return list(map(_key_of, keys))


class Entry(Body):
    def __init__(self, body: bytes, stamp: int) -> None:
        self.body, self.stamp = body, stamp


def _entry_of(handle: Handle) -> Entry:
    native = handle.view(_native.Entry)
    return Entry(native.value.read(), native.stamp)


class Cache:
    """One channel."""

    def __init__(self, connection: Connection, channel: str) -> None:
        self._connection, self._channel = connection, text(channel)

    def _do(self, function: Any, *arguments: Any, unless: int = 0) -> bool:
        return check(function(self._connection.handle, self._channel, *arguments), unless)

    def get(self, key: _Key) -> Entry | None:
        return extension.cache_get(Entry, self._connection.handle, self._channel, _key_of(key))

    def get_many(self, keys: Iterable[_Key], *, loader: str | None = None, ttl: float | None = None,
                 timeout: float | None = None) -> list[Entry | None]:
        """In the keys' order, with None for a miss. With a `loader`, each is as from `load`."""
        return extension.cache_get_many(Entry, self._connection.handle, self._channel,
                                        _keys_of(keys), text(loader), ms(ttl), ms(timeout))

    def load(self, key: _Key, loader: str, *, ttl: float | None = None,
             timeout: float | None = None) -> Entry:
        """On a miss the task is given the key. It runs once, however many ask meanwhile."""
        entry, options = Handle(lib.grid_entry_free), GetOptions(text(loader), ms(ttl), ms(timeout))
        check(lib.grid_cache_collect(self._connection.finish(
            lib.grid_cache_get_start, self._channel, Bytes.of(_key_of(key)), byref(options)),
            entry.out))
        return _entry_of(entry)

    def extract(self, key: _Key) -> Entry | None:
        """Removes it too. Of many who ask at once, one gets it."""
        entry = Handle(lib.grid_entry_free)
        is_hit = self._do(lib.grid_cache_extract, Bytes.of(_key_of(key)), entry.out, unless=EMPTY)
        return _entry_of(entry) if is_hit else None

    def _put(self, key: _Key, value: Any, ttl: float | None, stamp: int, condition: int,
             expected: bytes = b"") -> bool:
        return extension.cache_put(self._connection.handle, self._channel, _key_of(key),
                                   bytes_of(value), ms(ttl), whole(stamp, 64), condition, expected)

    def put(self, key: _Key, value: Any, *, ttl: float | None = None, stamp: int = 0) -> None:
        self._put(key, value, ttl, stamp, _ALWAYS)

    def _put_many(self, items: _Items, ttl: float | None, stamp: int, condition: int) -> list[bool]:
        keys: list[bytes] = []
        values: list[Buffer] = []
        is_lazy = not isinstance(items, (Mapping, list, tuple))  # so it may fill a buffer again
        for key, value in items.items() if hasattr(items, "items") else items:
            keys.append(_key_of(key))
            values.append(bytes(bytes_of(value)) if is_lazy else bytes_of(value))
        return extension.cache_put_many(self._connection.handle, self._channel, keys, values,
                                        ms(ttl), whole(stamp, 64), condition)

    def put_many(self, items: _Items, *, ttl: float | None = None, stamp: int = 0) -> None:
        """Takes a dict, or pairs of a key and a value. After a failure, some may have been put."""
        self._put_many(items, ttl, stamp, _ALWAYS)

    def put_many_if_absent(self, items: _Items, *, ttl: float | None = None) -> list[bool]:
        return self._put_many(items, ttl, 0, _IF_ABSENT)

    def put_many_if_newer(self, items: _Items, stamp: int, *,
                          ttl: float | None = None) -> list[bool]:
        return self._put_many(items, ttl, stamp, _IF_NEWER)

    def put_if_absent(self, key: _Key, value: Any, *, ttl: float | None = None) -> bool:
        return self._put(key, value, ttl, 0, _IF_ABSENT)

    def put_if_newer(self, key: _Key, value: Any, stamp: int, *, ttl: float | None = None) -> bool:
        return self._put(key, value, ttl, stamp, _IF_NEWER)

    def swap(self, key: _Key, old: Entry, value: Any, *, ttl: float | None = None) -> bool:
        """Puts it only if the key still holds what `old` does."""
        return self._put(key, value, ttl, old.stamp, _IF_EQUAL, old.body)

    def invalidate(self, key: _Key, older_than: int = 0) -> None:
        self._do(lib.grid_cache_invalidate, Bytes.of(_key_of(key)), whole(older_than, 64))

    def clear(self) -> None:
        self._do(lib.grid_cache_clear)

    def keep_near(self, size: int) -> None:
        """From now on `get` answers from up to so many bytes of copies in this process."""
        self._do(lib.grid_cache_keep_near, whole(size, 64))

    def stats(self) -> dict[str, Any]:
        """As `grid cache stats CHANNEL --json` gives them."""
        return dict(report(lib.grid_cache_stats, self._connection.handle, self._channel))

    def listen(self) -> Listener:
        """Hears each change of a key."""
        return Listener(self._connection, lib.grid_cache_listen, self._channel)
