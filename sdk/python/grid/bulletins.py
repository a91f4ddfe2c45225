"""Bulletins, which go to whoever listens now and are not stored."""
from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ._native import STEP_MAX, extension, lib, text
from ._waiting import Connection
from .listeners import Listener
from .values import bodies_of, body_of, bytes_of

_BATCH_SIZE, _HEAD_SIZE = 4 << 20, 4


class Bulletins:
    """One channel. For listening, "*" in its name is any one part, and a last "**" the rest."""

    def __init__(self, connection: Connection, channel: str) -> None:
        self._connection, self._channel = connection, text(channel)

    def send(self, body: Any, *, ordered: bool = False, reply_to: str | None = None) -> None:
        """Returns once the node has it. `reply_to` names a channel for answers."""
        extension.bulletin_send(self._connection.handle, self._channel, [bytes_of(body)], ordered,
                                text(reply_to))

    def send_many(self, bodies: Iterable[Any], *, ordered: bool = False,
                  reply_to: str | None = None) -> None:
        """Any number, in batches. After a failure, the earlier ones may have been sent."""
        sent = bodies_of(bodies, "send")
        fitting = _BATCH_SIZE // (max(map(len, sent), default=0) + _HEAD_SIZE)
        step = max(min(fitting, STEP_MAX), 1)
        for start in range(0, len(sent), step):
            extension.bulletin_send(self._connection.handle, self._channel,
                                    sent[start:start + step], ordered, text(reply_to))

    def listen(self) -> Listener:
        return Listener(self._connection, lib.grid_bulletin_listen, self._channel)

    def ask(self, body: Any) -> Listener:
        """Sends a question, and hears its answers."""
        return Listener(self._connection, lib.grid_bulletin_ask, self._channel, body_of(body))
