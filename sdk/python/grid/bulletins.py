"""Bulletins, which go to whoever listens now and are not stored."""
from __future__ import annotations

from ctypes import byref
from typing import Any

from ._native import SendOptions, check, lib, text
from ._waiting import Connection
from .listeners import Listener
from .values import body_of


class Bulletins:
    """One channel. For listening, "*" in its name is any one part, and a last "**" the rest."""

    def __init__(self, connection: Connection, channel: str) -> None:
        self._connection, self._channel = connection, text(channel)

    def send(self, body: Any, *, ordered: bool = False) -> None:
        check(lib.grid_bulletin_send(self._connection.handle, self._channel, body_of(body),
                                     byref(SendOptions(ordered))))

    def listen(self) -> Listener:
        return Listener(self._connection, lib.grid_bulletin_listen, self._channel)

    def ask(self, body: Any) -> Listener:
        """Sends a question, and hears its answers."""
        return Listener(self._connection, lib.grid_bulletin_ask, self._channel, body_of(body))
