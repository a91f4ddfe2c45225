"""Durable queues. Each message is delivered at least once."""
from __future__ import annotations

import secrets
from collections.abc import Iterable, Iterator
from ctypes import byref
from typing import Any

from . import _native
from ._native import (EMPTY, WHILE_CONNECTED, Handle, TakeOptions, check, error, lib, ms, text,
                      whole)
from ._waiting import Connection
from .errors import Timeout
from .values import Body, body_of

_REPLIES = "grid.replies"


class Message(Body):
    """One that is taken. A `with` block acknowledges it, or if an exception ends that, fails it."""

    def __init__(self, handle: Handle) -> None:
        native = handle.view(_native.Message)
        super().__init__(native.body.read())
        self._handle = handle
        self.id: int = native.id
        self.priority: int = native.priority
        self.attempts: int = native.attempts
        self.failure = error(native.status, native.reason) if native.status else None

    def ack(self) -> None:
        check(lib.grid_message_ack(self._handle.release()))

    def reply(self, body: Any) -> None:
        """Acknowledges it and answers its request, in one commit."""
        encoded = body_of(body)
        check(lib.grid_message_reply(self._handle.release(), encoded))

    def release(self, delay: float | None = None) -> None:
        """Gives it back, at no cost of an attempt."""
        delay_ms = ms(delay)
        check(lib.grid_message_release(self._handle.release(), delay_ms))

    def fail(self, reason: str) -> None:
        """It comes again after a backoff, until it is out of attempts."""
        check(lib.grid_message_fail(self._handle.release(), reason.encode(errors="replace")))

    def reject(self, reason: str) -> None:
        """It becomes a dead letter."""
        check(lib.grid_message_reject(self._handle.release(), reason.encode(errors="replace")))

    def extend(self, lease: float) -> None:
        check(lib.grid_message_extend(self._handle.held(), ms(lease)))

    def __enter__(self) -> Message:
        return self

    def __exit__(self, _: object, failure: BaseException | None, trace: object) -> None:
        if self._handle and isinstance(failure, Exception):
            self.fail(f"{type(failure).__name__}: {failure}")
        elif self._handle:
            self.release() if failure else self.ack()


class Queue:
    """Iterating takes messages for ever."""

    def __init__(self, connection: Connection, channel: str) -> None:
        self._connection, self._channel = connection, text(channel)

    def _put(self, messages: list[_native.Message]) -> list[int]:
        batch = (_native.Message * len(messages))(*messages)
        check(lib.grid_queue_put_batch(self._connection.handle, self._channel, batch, len(batch)))
        return [message.id for message in batch]

    def put(self, body: Any, *, priority: int = 0, delay: float | None = None,
            ttl: float | None = None, key: str | None = None) -> int:
        """Returns its id, once it is durable. A second put with the same key adds nothing."""
        return self._put([_native.Message(body_of(body), whole(priority, 16, True), ms(delay),
                                          ms(ttl), text(key))])[0]

    def put_many(self, bodies: Iterable[Any], *, priority: int = 0) -> list[int]:
        """All are stored, or none."""
        if isinstance(bodies, (str, bytes, dict)):
            raise TypeError("put_many takes a list of bodies, and put takes one")
        return self._put([_native.Message(body_of(body), whole(priority, 16, True))
                          for body in bodies])

    def _take(self, wait: float | None, options: TakeOptions) -> Message | None:
        taken = Handle(lib.grid_message_free, self._connection.handle)
        for options.wait_ms in self._connection.slices(wait):
            if check(lib.grid_queue_take(self._connection.handle, self._channel, byref(options),
                                         taken.out), EMPTY):
                return Message(taken)
        return None

    def take(self, wait: float | None = 0, *, lease: float | None = None) -> Message | None:
        """A wait of None has no end. With no lease, it is held while this client is connected."""
        return self._take(wait, TakeOptions(lease_ms=ms(lease) or WHILE_CONNECTED))

    def __iter__(self) -> Iterator[Message]:
        return iter(lambda: self.take(None), None)

    def request(self, body: Any, timeout: float | None = None) -> Body:
        """Puts a message, and waits for the reply of its taker or its bound task."""
        correlation = secrets.token_hex(16).encode()
        self._put([_native.Message(body_of(body), reply_to=text(_REPLIES),
                                   correlation=correlation)])
        reply = Queue(self._connection, _REPLIES)._take(
            timeout, TakeOptions(confirm=True, correlation=correlation))
        if reply is None:
            raise Timeout(f"no reply came within {timeout} s", "timeout")
        if reply.failure:
            raise reply.failure
        return Body(reply.body)

    def bind(self, task: str | None) -> None:
        """Has the grid run a task for each message, or with None stop doing so."""
        check(lib.grid_queue_bind(self._connection.handle, self._channel, text(task)))
