"""Hearing bulletins, a cache's invalidations, or what becomes of tuples."""
from __future__ import annotations

import threading
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from typing import Any

from ._native import Handle, check, extension, lib
from ._waiting import Connection, awaitable, async_call
from .values import Body, bytes_of

KINDS = {"gap": 0, "bulletin": 1, "invalidation": 2, "write": 4, "take": 8, "expiry": 16,
         "renewal": 32, "cancel": 64, "return": 128}
_NAMES = {number: name for name, number in KINDS.items()}


class Event(Body):
    """`kind` says which fields count. A "gap" stands for `missed` events, or an unknown number."""

    def __init__(self, connection: Connection, body: bytes, kind: int, sequence: int, missed: int,
                 channel: bytes, reply_to: bytes, key: bytes, older_than: int, id: int,
                 tuple: Any) -> None:
        self._connection, self._reply_to = connection, reply_to
        self.body, self.kind, self.sequence, self.missed = body, _NAMES[kind], sequence, missed
        self.channel = channel.decode("utf-8", "backslashreplace")
        self.key, self.older_than, self.id, self.tuple = key, older_than, id, tuple

    @property
    def reply_to(self) -> str | None:
        return self._reply_to.decode(errors="backslashreplace") or None

    def answer(self, body: Any) -> None:
        """Does nothing unless the bulletin is a question."""
        if self._reply_to:
            extension.bulletin_send(self._connection.handle, self._reply_to, [bytes_of(body)],
                                    False, None)


class Listener:
    """It hears from when it is made. Iterating, also with `async for`, ends when it is closed."""

    def __init__(self, connection: Connection, listen: Callable[..., int], *arguments: Any) -> None:
        self._connection, self._lock = connection, threading.Lock()
        self._unread: list[Event] = []  # got for a coroutine that was cancelled
        handle = Handle(lib.grid_listener_cancel, connection.handle)
        check(listen(connection.handle, *arguments, None, handle.out))
        self._handle: Handle | None = handle
        connection.attach(self)

    def _read(self, wait_ms: int) -> Event | None:
        handle = self._handle
        if self._unread:
            return self._unread.pop()
        fields = None if handle is None else extension.listener_next(handle, wait_ms)
        return Event(self._connection, *fields) if fields else None

    def next(self, wait: float | None = None) -> Event | None:
        own = async_call.get()
        if not own:  # most have arrived already, and need no slices
            with self._lock:
                if event := self._read(0):
                    return event
        for wait_ms in self._connection.slices(wait):
            if not self._handle:
                break
            with self._lock:
                event = self._read(wait_ms)
                if own:
                    own.if_abandoned(partial(self._unread.append, event) if event else None)
            if event:
                return event
        return None

    def __iter__(self) -> Iterator[Event]:
        return iter(self.next, None)

    async def __aiter__(self) -> AsyncIterator[Event]:
        while event := await awaitable(self.next):
            yield event

    def close(self) -> None:
        self._handle = None  # a thread that is reading frees it

    def __enter__(self) -> Listener:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
