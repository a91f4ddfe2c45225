"""A queue's messages, and the loop that takes them."""
from __future__ import annotations

import atexit
import contextlib
import threading
import weakref
from collections.abc import Generator
from ctypes import byref
from functools import cached_property
from typing import TYPE_CHECKING, Any

from . import _native
from ._leases import SETTLED, Lease
from ._native import Handle, check, error, extension, lib, ms, text, whole
from ._waiting import Connection, Held
from .errors import Cancelled, Error
from .values import Body, body_of

if TYPE_CHECKING:
    from ._native import MessageBase
else:
    MessageBase = extension.Message

_holding = threading.RLock()  # a signal's handler may close the client


class Message(MessageBase, Body, Held):
    """One that is taken. A `with` block acknowledges it, or if an exception ends that, fails it."""

    _held = SETTLED

    def _hold(self, seconds: float | None = None) -> Lease:
        """A loop's message gets its Lease only if it needs one, which a `with` block does not."""
        with _holding:
            client = self._prefetcher or self._connection._handle  # to stay open until it is freed
            if address := self._detach():
                self._held = Lease(Handle.of(address, lib.grid_message_free, client))
                with contextlib.suppress(Cancelled):  # as its next use will say
                    self._held.hold(self._connection, seconds)
        return self._held

    _lease: Lease = property(_hold)  # type: ignore[assignment]

    @cached_property
    def failure(self) -> Error | None:
        """Why it is a dead letter, or the failure that it reports as a reply."""
        return error(*self._details[:2]) if self._details and self._details[0] else None

    @property
    def reply_to(self) -> str | None:
        return self._details and self._details[2].decode(errors="backslashreplace") or None

    @property
    def correlation(self) -> str | None:
        return self._details and self._details[3].decode(errors="backslashreplace") or None

    def ack(self) -> None:
        """Returns once that is durable."""
        self._lease.settle(lib.grid_message_ack)

    def ack_and_put(self, channel: str, body: Any, *, priority: int = 0, delay: float | None = None,
                    ttl: float | None = None, key: str | None = None) -> int:
        """Acknowledges it and puts another, in one commit. Returns that one's id."""
        sent = _native.Message(body_of(body), whole(priority, 16, True), ms(delay), ms(ttl),
                               text(key))
        self._lease.settle(lib.grid_message_ack_and_put, text(channel), byref(sent))
        return int(sent.id)

    def reply(self, body: Any) -> None:
        """Acknowledges it and answers its request, in one commit."""
        self._lease.settle(lib.grid_message_reply, body_of(body))

    def release(self, delay: float | None = None) -> None:
        """Gives it back, at no cost of an attempt."""
        self._lease.settle(lib.grid_message_release, ms(delay))

    def fail(self, reason: str) -> None:
        """It comes again after a backoff, until it is out of attempts."""
        self._lease.settle(lib.grid_message_fail, reason.encode(errors="backslashreplace"))

    def reject(self, reason: str) -> None:
        """It becomes a dead letter."""
        self._lease.settle(lib.grid_message_reject, reason.encode(errors="backslashreplace"))

    def extend(self, lease: float) -> None:
        self._lease.extend(lib.grid_message_extend, lease)

    def _end_block(self, failure: BaseException | None) -> None:
        """The extension's __exit__ calls this, unless it can leave an ack with a prefetcher."""
        if not self._lease.is_due(failure):
            return
        if isinstance(failure, Exception):
            self.fail(f"{type(failure).__name__}: {failure}")
        else:
            self.release() if failure else self.ack()


class Prefetcher:
    """For one loop."""

    _open: weakref.WeakSet[Prefetcher] = weakref.WeakSet()

    def __init__(self, connection: Connection, channel: bytes | None, most: int) -> None:
        handle = Handle(lib.grid_prefetcher_close, connection.handle)
        check(lib.grid_prefetcher_open(connection.handle, channel, most, handle.out))
        self._connection = connection
        self._handle: Handle | None = handle
        self._current: Message | None = None  # the one that the loop's body has
        connection.attach(self)
        Prefetcher._open.add(self)

    def messages(self, wait: float | None) -> Generator[Message, None, None]:
        try:
            while message := self._next(0) or self._await(wait):
                self._current = message
                yield message
                if message._prefetcher is not None:
                    message._hold()
        finally:
            check(self._end())

    def _next(self, wait_ms: int) -> Message | None:
        if (handle := self._handle) is None:
            raise Cancelled("the client is closed", "cancelled")
        return extension.prefetcher_next(Message, self._connection, handle, wait_ms)

    def _await(self, wait: float | None) -> Message | None:
        slices = () if wait == 0 else self._connection.slices(wait)
        return next(filter(None, map(self._next, slices)), None)

    def _flush(self) -> int:
        handle = self._handle
        if self._current:
            self._current._hold()
        return 0 if handle is None else int(lib.grid_prefetcher_flush(handle))

    def _end(self) -> int:
        try:
            return self._flush()
        finally:
            self._handle = self._current = None  # a thread that is reading frees it

    def close(self) -> None:
        self._end()

    @staticmethod
    def flush_all() -> None:
        """For the loops that a program's end finds unfinished. It runs before Lease.close_all."""
        for prefetcher in list(Prefetcher._open):
            prefetcher._flush()


atexit.register(Prefetcher.flush_all)
