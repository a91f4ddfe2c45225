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
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from ctypes import byref, c_void_p
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from ._callbacks import Callbacks
from ._codec import Codec, codec_of
from ._native import OK, Bytes, CallOptions, OnDone, OnOutput, check, error, lib
from ._output import Printer
from ._waiting import Connection
from .errors import Cancelled, Error

OUTPUT_MAX = 16 << 20  # that may wait for slow callbacks, before the tasks are made to wait
CATCH_UP = 1.0  # seconds
PIECE_SIZE = 256  # what it takes to keep a piece of that, besides its text


class _Future(Future[Any]):
    _done_callbacks: list[object]
    on_end: Callable[[Callable[[], None] | None], None]

    def _invoke_callbacks(self) -> None:
        """Future calls this once, on the thread that ends it."""
        invoke = super()._invoke_callbacks  # type: ignore[misc]
        self.__dict__.pop("on_end")(invoke if self._done_callbacks else None)


@dataclass(eq=False)
class Call:
    task: bytes
    codec: Codec
    options: CallOptions
    mend: Callable[[Connection, Codec, Error], tuple[Codec, bytes]]  # for another try, or it raises
    printer: Printer | None
    is_awaited: bool  # its only callback is asyncio's, which never waits
    future: _Future = field(default_factory=_Future)
    native: c_void_p = field(default_factory=c_void_p)

    def settle(self, how: Callable[[Any], None], outcome: Any) -> None:
        has_ended = self.future.done() and not self.future.cancelled()
        if not has_ended and self.future.set_running_or_notify_cancel():
            how(outcome)

    def fail(self, failure: Exception) -> None:
        if not self.future.done():
            self.settle(self.future.set_exception, failure)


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
        self._calls: dict[int, Call] = {}
        self._maps: dict[int, Map] = {}
        self._answered: deque[int] = deque()
        self._on_done = OnDone(lambda number, _: self._answered.append(number))
        self._on_output = OnOutput(self._hear)
        self.is_closing = self._is_refusing = False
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

    def _admit(self, options: CallOptions, printer: Printer | None) -> int:
        """While it closes, callbacks and sources may still add what they need in order to end."""
        if self._is_refusing or (self.is_closing and not self.client.is_own_thread()):
            raise Cancelled("the client is closed", "cancelled")
        options.context = number = next(self._numbers)
        if printer:
            options.on_output = self._on_output
        return number

    def start(self, call: Call, arguments: bytes) -> Future[Any]:
        call.options.on_done = self._on_done
        with self._lock:
            number = self._admit(call.options, call.printer)
            call.future.on_end = partial(self._on_end, number, call.is_awaited)
            self._send(call, arguments)
        return call.future

    def catch_up(self) -> None:
        """Gives the node time to hear of every call that has been started, so that a change by
        another connection cannot overtake one. A call of no task is refused in its turn. If that
        takes long, the calls wait for room, and libgrid has had the node bind them."""
        def give_up(_connection: Connection, _codec: Codec, failure: Error) -> tuple[Codec, bytes]:
            raise failure

        if self._calls:
            marker = self.start(Call(b"", codec_of(b""), CallOptions(), give_up, None, False), b"")
            concurrent.futures.wait([marker], timeout=CATCH_UP)
            marker.cancel()

    def add(self, map: Map, options: CallOptions) -> None:
        with self._lock:
            self._maps[self._admit(options, map.printer)] = map

    def _send(self, call: Call, arguments: bytes) -> None:
        check(lib.grid_encoded_start(self.connection.handle, call.task, call.codec.signature,
                                     Bytes.of(arguments), byref(call.options), byref(call.native)))
        self._calls[call.options.context] = call

    def _on_end(self, number: int, is_awaited: bool,
                invoke_callbacks: Callable[[], None] | None) -> None:
        with self._lock:
            if number in self._calls:
                lib.grid_future_cancel(self._calls[number].native)
        if invoke_callbacks and not is_awaited and threading.current_thread() is self._thread:
            self.callbacks.add(number, invoke_callbacks)
        elif invoke_callbacks:
            invoke_callbacks()

    def close(self, wait: bool, cancel: bool, then: Callable[[], None] = lambda: None) -> None:
        """Calls `then` once its work has ended. Ctrl-C, while it waits for that, cancels it."""
        if os.getpid() != self._pid:
            return then()
        is_quiet = threading.Event()
        with self._lock:
            self.is_closing = True
            self._is_refusing |= cancel
            calls, maps = list(self._calls.values()), list(self._maps.values())
            self._when_quiet += then, is_quiet.set
        for map in maps if cancel else []:
            map.fail(Cancelled("the client was closed, which cancelled the map", "cancelled"))
        for call in calls if cancel else []:
            call.future.cancel()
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
        self.callbacks.close()
        self.connection.close()
        self._ringer.close()
        self._bell.close()
        self._tell_quiet()

    def _step(self) -> list[int]:
        """Returns the milliseconds until each part is due again."""
        lib.grid_client_step(self.connection.handle)
        due_ms = []
        for number, map in self._maps.copy().items():
            due_ms.append(map.advance())
            if map.has_ended:
                del self._maps[number]
        while self._answered:
            with self._lock:
                call = self._calls.pop(self._answered.popleft())
            self._settle(call)
        return [*due_ms, lib.grid_client_timeout(self.connection.handle)]

    def _hear(self, number: int, piece: Bytes) -> None:
        with self._lock:
            work = self._calls.get(number) or self._maps.get(number)
        if work and (printer := work.printer) and (text := printer.decode(piece.read())):
            self.callbacks.add(work, partial(self._print, work, text), piece.size + PIECE_SIZE)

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

    def _send_again(self, call: Call, failure: Error) -> None:
        call.codec, arguments = call.mend(self.connection, call.codec, failure)
        with self._lock:
            if call.future.done():  # its cancel found nothing to stop
                raise failure
            self._send(call, arguments)

    def _settle(self, call: Call) -> None:
        reply = c_void_p()
        status = lib.grid_future_collect(call.native, byref(reply))
        how: Callable[[Any], None] = call.future.set_result
        try:
            if status != OK:
                return self._send_again(call, error(status))
            outcome = call.codec.take(reply)
        except Exception as failure:
            outcome, how = failure, call.future.set_exception
        self.finish_output(call)
        self.callbacks.after(call, partial(call.settle, how, outcome))
