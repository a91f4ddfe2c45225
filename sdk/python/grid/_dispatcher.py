"""Work that does not block: a connection of its own, and a thread that drives futures and maps.

That thread runs none of the application's code, so it is always there to be waited for.
"""
from __future__ import annotations

import atexit
import concurrent.futures
import contextlib
import itertools
import os
import select
import socket
import sys
import threading
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, TypeVar

from ._callbacks import Callbacks
from ._calls import Call
from ._native import CallOptions, Handle, OnOutput, extension, lib
from ._ndarrays import make_array
from ._output import Printer
from ._waiting import Connection
from .errors import Cancelled, Error

T = TypeVar("T")

OUTPUT_MAX = 16 << 20  # that may wait for slow callbacks, before the tasks are made to wait
CATCH_UP = 1.0  # seconds
PIECE_SIZE = 256  # what it takes to keep a piece of that, besides its text


class Map(Protocol):
    """What the dispatcher needs of a map."""

    printer: Printer | None
    has_ended: bool
    waits_for_reader: bool

    def advance(self) -> int:
        """Does what it can. Returns the milliseconds until it is due again, or -1."""

    def fail(self, failure: Exception) -> None:
        """Cancels it, from any thread."""


class Dispatcher:
    def __init__(self, client: Connection) -> None:
        self.client, self.connection = client, Connection(client.credential)
        self._fd = lib.grid_client_fd(self.connection.handle)  # so its helper runs no callbacks
        self._lock = threading.RLock()  # the collector may close it from anywhere
        self._numbers = itertools.count(1)
        self._calls: set[Call] = set()
        self._maps: dict[int, Map] = {}
        self.finished = extension.Finished()
        self.unread: weakref.WeakSet[Call] = weakref.WeakSet()  # whose results are on the grid
        self._on_output = OnOutput(
            lambda number, piece: self.hear(self._maps.get(number), piece.read()))
        self.is_closing = self.is_closed = self._is_refusing = False
        self._when_quiet: list[Callable[[], None]] = []
        self._bell, self._ringer = socket.socketpair()
        self._ringer.setblocking(False)
        self._pid = os.getpid()
        self.callbacks = Callbacks(client, self.wake)
        self._thread = client.start_thread("grid futures", self._serve)
        atexit.register(self._close_at_exit)

    def wake(self) -> None:
        with contextlib.suppress(OSError):  # it has been woken enough, or has ended
            self._ringer.send(b"!")

    def _check_open(self) -> None:
        """While it closes, callbacks and sources may still add what they need in order to end."""
        if self._is_refusing or (self.is_closing and not self.client.is_own_thread()):
            raise Cancelled("the client is closed", "cancelled")

    @property
    def handle(self) -> Handle:
        self._check_open()
        return self.connection.handle

    def start(self, call: Call, send: Callable[..., T], *arguments: Any) -> T:
        """`send` sends the call on this connection, or raises."""
        with self._lock:
            self._check_open()
            self._calls.add(call)
        call.dispatcher = self
        try:
            return send(*arguments)
        except BaseException:
            self._calls.discard(call)
            self.wake()
            raise
        finally:
            if self._is_refusing and call.cancelled():
                call._stop()

    def catch_up(self) -> None:
        """Gives the node time to hear of every call that has been started, so that a change by
        another connection cannot overtake one. A call of no task is refused in its turn. If that
        takes long, the calls wait for room, and libgrid has had the node bind them."""
        if self._calls:
            marker = Call()
            self.start(marker, marker._send, self.connection.handle, b"",
                       (0, False, None, None, 0, False), 0, self.finished, b"", (b"",))
            concurrent.futures.wait([marker], timeout=CATCH_UP)
            marker.cancel()

    def add(self, map: Map, options: CallOptions) -> None:
        with self._lock:
            self._check_open()
            options.context = number = next(self._numbers)
            self._maps[number] = map
        if map.printer:
            options.on_output = self._on_output

    def invoke(self, call: Call, invoke_callbacks: Callable[[], None]) -> None:
        if not call.is_awaited and threading.current_thread() is self._thread:
            self.callbacks.add(invoke_callbacks, invoke_callbacks)
        else:
            invoke_callbacks()

    def close(self, wait: bool, cancel: bool, then: Callable[[], None] = lambda: None) -> None:
        """Calls `then` once its work has ended. Ctrl-C, while it waits for that, cancels it."""
        if os.getpid() != self._pid:
            return then()
        is_quiet = threading.Event()
        with self._lock:
            self.is_closing = True
            self._is_refusing |= cancel
            calls, maps = list(self._calls), list(self._maps.values())
            self._when_quiet += then, is_quiet.set
        for map in maps if cancel else []:
            map.fail(Cancelled("the client was closed, which cancelled the map", "cancelled"))
        for call in calls if cancel else []:
            call.cancel()
        self.wake()
        if self._bell.fileno() < 0:
            self._tell_quiet()
        try:
            if wait and not self.client.is_own_thread():
                is_quiet.wait()
        except KeyboardInterrupt:
            self.close(wait=False, cancel=True)
            raise

    def _close_at_exit(self) -> None:
        self.unread.clear()
        self.close(True, cancel=isinstance(getattr(sys, "last_value", None), KeyboardInterrupt))

    def _tell_quiet(self) -> None:
        with self._lock:
            due, self._when_quiet = self._when_quiet, []
        for then in due:
            then()

    def _has_work(self) -> bool:
        """A map that waits for its reader goes on afterwards, and keeps nobody waiting."""
        with self._lock:
            if not self.is_closing or self._calls or self.callbacks \
                    or not all(map.waits_for_reader for map in list(self._maps.values())):
                return True
            self._is_refusing |= not self._maps
            if not self._maps:
                return False
        self._tell_quiet()
        return True

    def _serve(self) -> None:
        everything, bell = select.poll(), select.poll()
        everything.register(self._fd, select.POLLIN)
        for watched in everything, bell:
            watched.register(self._bell, select.POLLIN)
        while True:
            self.callbacks.is_awaited = self.is_closing or self.callbacks.size > OUTPUT_MAX
            is_behind = self.callbacks.is_awaited and self.callbacks.size > OUTPUT_MAX
            due_ms = [] if is_behind else self._step()
            if not self._has_work():
                break
            due_ms.append(self.callbacks.watch())
            wait_ms = min((one for one in due_ms if one >= 0), default=-1)
            if self._bell.fileno() in dict((bell if is_behind else everything).poll(wait_ms)):
                self._bell.recv(4096)
        atexit.unregister(self._close_at_exit)
        self._read_unread()
        self.is_closed = True
        self.callbacks.close()
        self.connection.close()
        self._ringer.close()
        self._bell.close()
        self._tell_quiet()

    def _step(self) -> list[int]:
        """Returns the milliseconds until each part is due again."""
        self.finished.step(self.connection.handle)
        due_ms = []
        for number, map in self._maps.copy().items():
            due_ms.append(map.advance())
            if map.has_ended:
                del self._maps[number]
        for call in self.finished:
            self._settle(call)
        return [*due_ms, lib.grid_client_timeout(self.connection.handle)]

    def hear(self, work: Call | Map | None, piece: bytes) -> None:
        if work and (printer := work.printer) and (text := printer.decode(piece)):
            self.callbacks.add(work, partial(self._print, work, text), len(piece) + PIECE_SIZE)

    def finish_output(self, work: Call | Map) -> None:
        if (printer := work.printer) and (text := printer.remainder()):
            self.callbacks.add(work, partial(self._print, work, text))

    @staticmethod
    def _print(work: Call | Map, text: str) -> None:
        try:
            if work.printer:
                work.printer.output(text)
        except Exception as failure:
            work.printer = None
            work.fail(failure)

    def _settle(self, call: Call) -> None:
        how: Callable[[Any], None] = call.set_result
        try:
            try:
                outcome = call.take_result(make_array)
            except Error as failure:
                if not call.resend or call.done():
                    raise
                call.resend(call, failure)
                return call._stop() if call.done() else None  # its cancel found nothing to stop
        except Exception as failure:
            outcome, how = failure.with_traceback(None), call.set_exception  # or it keeps arguments
        self.finish_output(call)
        self.callbacks.after(call, partial(call.settle, how, outcome))
        self._calls.discard(call)

    def _read_unread(self) -> None:
        """A future's result outlasts its client, unless it was for other calls."""
        for call in list(self.unread):
            with contextlib.suppress(Error, MemoryError):
                if not call.is_argument:
                    call.result(0)


class Dispatchers:
    """Makes a client's dispatcher when it is first needed, since many programs only block."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._lock = connection, threading.Lock()
        self.made: Dispatcher | None = None

    def __call__(self) -> Dispatcher:
        if not self.made:
            with self._lock:
                if not self.made and self._connection.handle:
                    self.made = Dispatcher(self._connection)
        assert self.made
        return self.made

    def catch_up(self) -> None:
        """Before a change that must not overtake the work that has been submitted."""
        if self.made:
            self.made.catch_up()

    def __del__(self) -> None:
        if self.made:
            self.made.close(wait=False, cancel=False)
