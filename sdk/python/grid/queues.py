"""Durable queues. Each message is delivered at least once."""
from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from ctypes import Array, byref, c_size_t, c_void_p
from typing import Any

from . import _native
from ._leases import Lease
from ._native import (EMPTY, STEP_MAX, WHILE_CONNECTED, Handle, TakeOptions, check, counted,
                      extension, lib, ms, positive, report, text, wait_ms, whole)
from ._waiting import Connection, Emit
from .messages import Message, Prefetcher
from .values import Body, bodies_of, body_of, bytes_of

# In the order of their numbers.
_SETTINGS: dict[str, Callable[[Any], int]] = {
    "max_count": positive, "max_size": positive, "attempts": positive, "backoff": ms, "ttl": ms,
    "key_window": ms, "volatile": bool, "paused": bool}


@contextmanager
def _room(count: int) -> Iterator[Array[c_void_p]]:
    """For messages. Any that are left in it are given back."""
    room = (c_void_p * min(positive(count), STEP_MAX))()
    try:
        yield room
    except BaseException:
        for address in room:
            lib.grid_message_free(address)
        raise


def _keys_for(bodies: list[Any], keys: Iterable[str | None]) -> list[bytes | None]:
    listed = [text(key) for key in keys]
    if isinstance(keys, str) or len(listed) != len(bodies):
        raise TypeError(f"give a list of {len(bodies)} keys, one for each message")
    return listed


class Queue:
    """Iterating takes messages for ever, as `consume` does."""

    def __init__(self, connection: Connection, channel: str) -> None:
        self._connection, self._channel = connection, text(channel)

    def _put(self, bodies: list[Any], keys: list[bytes | None], priority: int, delay: float | None,
             ttl: float | None, reply_to: str | None,
             correlation: str | None) -> tuple[list[int], int]:
        return extension.queue_put(self._connection.handle, self._channel, bodies,
                                   whole(priority, 16, True), ms(delay), ms(ttl), keys,
                                   text(reply_to), text(correlation))

    def put(self, body: Any, *, priority: int = 0, delay: float | None = None,
            ttl: float | None = None, key: str | None = None, reply_to: str | None = None,
            correlation: str | None = None) -> int:
        """Returns its id, once it is durable. A second put with the same key adds nothing."""
        return self._put([bytes_of(body)], [text(key)], priority, delay, ttl, reply_to,
                         correlation)[0][0]

    def put_if_new(self, body: Any, key: str, *, priority: int = 0, delay: float | None = None,
                   ttl: float | None = None, reply_to: str | None = None,
                   correlation: str | None = None) -> bool:
        """As a `put` with a key, but it says whether the key was new."""
        return self._put([bytes_of(body)], [text(key)], priority, delay, ttl, reply_to,
                         correlation)[1] == 0

    def put_many(self, bodies: Iterable[Any], *, priority: int = 0, delay: float | None = None,
                 ttl: float | None = None, keys: Iterable[str | None] | None = None,
                 reply_to: str | None = None) -> list[int]:
        """All are stored, or none. `keys` has one for each."""
        listed = bodies_of(bodies, "put")
        return self._put(listed, [] if keys is None else _keys_for(listed, keys),
                         priority, delay, ttl, reply_to, None)[0]

    def _fetch(self, function: Callable[..., int], how: object, most: int) -> list[Message]:
        with _room(most) as room:
            count = c_size_t()
            check(function(self._connection.handle, self._channel, how, room, len(room),
                           byref(count)), EMPTY)
            return extension.make_messages(Message, self._connection, room, count.value)

    def take_many(self, most: int, wait: float | None = 0, *, lease: float | None = None,
                  confirm: bool = False, correlation: str | None = None) -> list[Message]:
        """As `take`. It waits only for the first, and may give fewer though more are ready."""
        options = TakeOptions(0, ms(lease) or WHILE_CONNECTED, confirm, text(correlation))
        for options.wait_ms in self._connection.slices(wait):
            if taken := self._fetch(lib.grid_queue_take_batch, byref(options), most):
                for message in taken:
                    lib.grid_message_free(message._detach()) if confirm else message._hold(lease)
                return taken
        return []

    def take(self, wait: float | None = 0, *, lease: float | None = None, confirm: bool = False,
             correlation: str | None = None) -> Message | None:
        """A wait of None has no end. It is held until it is settled, the lease ends, if it has one,
        or the client closes. With `confirm` it is deleted at once, and lost if this program fails.
        With `correlation`, only a reply that carries that is taken."""
        taken = self.take_many(1, wait, lease=lease, confirm=confirm, correlation=correlation)
        return taken[0] if taken else None

    def ack_many(self, messages: Iterable[Message]) -> None:
        """Returns once that is durable."""
        Lease.settle_all([message._lease for message in messages], lib.grid_message_ack_batch)

    def consume(self, wait: float | None = None, *,
                prefetch: int | None = None) -> Generator[Message, None, None]:
        """Takes messages until none has come for `wait` seconds. It fetches ahead as many as the
        loop gets through in a moment, up to `prefetch` a take. The end of a `with` block sends its
        ack without waiting, and the end of the loop waits until all of those are durable."""
        most = 0 if prefetch is None else positive(prefetch)
        return Prefetcher(self._connection, self._channel, most).messages(wait)

    def __iter__(self) -> Iterator[Message]:
        return self.consume()

    def request(self, body: Any, timeout: float | None = None) -> Body:
        """Puts a message, and waits for the reply of its taker or its bound task. If the wait is
        given up, the message is withdrawn unless it has been taken."""
        request, limit_ms = _native.Message(body_of(body)), wait_ms(timeout)

        def ask(emit: Emit[Body]) -> None:
            reply = Handle(lib.grid_message_free, self._connection.handle)
            check(lib.grid_queue_request(self._connection.handle, self._channel, byref(request),
                                         limit_ms, reply.out))
            emit(Body(reply.view(_native.Message).body.read()))
        [answer] = self._connection.stream(ask)
        return answer

    def bind(self, task: str | None) -> None:
        """Has the grid run a task for each message, or with None stop doing so."""
        check(lib.grid_queue_bind(self._connection.handle, self._channel, text(task)))

    def set(self, **settings: float | None) -> None:
        """Takes max_count, max_size, attempts, backoff, ttl, key_window, volatile and paused.
        None resets one."""
        if unknown := settings.keys() - _SETTINGS:
            raise TypeError(f"a queue has no setting {min(unknown)}, only {', '.join(_SETTINGS)}")
        changes = [(number, 0 if settings[name] is None else convert(settings[name]))
                   for number, (name, convert) in enumerate(_SETTINGS.items()) if name in settings]
        for change in changes:
            check(lib.grid_queue_set(self._connection.handle, self._channel, *change))

    def pause(self) -> None:
        """Nothing can be taken until `resume`. Puts go on."""
        self.set(paused=True)

    def resume(self) -> None:
        self.set(paused=False)

    def stats(self) -> dict[str, Any]:
        """Its counts and settings, as `grid queue stats --json` gives them."""
        return dict(report(lib.grid_queue_stats, self._connection.handle, self._channel))

    def peek(self, most: int = 10, *, dead: bool = False) -> list[Message]:
        """Copies of the next ready messages, or dead letters."""
        copies = self._fetch(lib.grid_queue_peek, dead, most)
        for message in copies:
            lib.grid_message_free(message._detach())
        return copies

    def purge(self, *, dead: bool = False) -> int:
        """Deletes the ready and delayed messages, or else the dead letters. Says how many."""
        return counted(lib.grid_queue_purge, self._connection.handle, self._channel, dead)

    def requeue(self, id: int | None = None) -> int:
        """Makes a dead letter ready again, or all of them. Says how many."""
        return counted(lib.grid_queue_requeue, self._connection.handle, self._channel,
                       0 if id is None else positive(id))
