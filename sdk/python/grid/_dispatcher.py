"""Calls that do not block: a connection of their own, and a thread that settles their futures."""
from __future__ import annotations

import atexit
import codecs
import itertools
import os
import select
import socket
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from ctypes import byref, c_void_p
from dataclasses import dataclass, field
from typing import Any

from ._codec import Codec
from ._native import OK, Bytes, CallOptions, OnDone, OnOutput, check, error, lib, take_bytes
from ._waiting import Connection
from .errors import Cancelled, Error

_Utf8 = codecs.getincrementaldecoder("utf-8")


@dataclass
class Call:
    task: bytes
    codec: Codec
    options: CallOptions
    mend: Callable[[Connection, Codec, Error], tuple[Codec, bytes]]  # for another try, or it raises
    output: Callable[[str], object] | None
    future: Future[Any] = field(default_factory=Future)
    native: c_void_p = field(default_factory=c_void_p)
    decoder: codecs.IncrementalDecoder | None = None


class Dispatcher:
    def __init__(self, credential: str | None) -> None:
        self._connection = Connection(credential)
        self._fd = lib.grid_client_fd(self._connection.handle)  # so callbacks run in _serve alone
        self._lock = threading.RLock()  # the collector may close it from anywhere
        self._numbers = itertools.count(1)
        self._calls: dict[int, Call] = {}
        self._news: deque[tuple[int, bytes | None]] = deque()  # output, or None for the end
        self._on_done = OnDone(lambda number, _: self._news.append((number, None)))
        self._on_output = OnOutput(lambda number, text: self._news.append((number, text.read())))
        self._is_closing = False
        self._bell, self._ringer = socket.socketpair()
        self._thread = threading.Thread(target=self._serve, name="grid futures", daemon=True)
        self._thread.start()
        self._pid = os.getpid()
        atexit.register(self.close, wait=True, cancel=False)

    def start(self, call: Call, arguments: bytes) -> Future[Any]:
        call.options.context = number = next(self._numbers)
        call.options.on_done = self._on_done
        if call.output:
            call.options.on_output, call.decoder = self._on_output, _Utf8("backslashreplace")
        with self._lock:
            if self._is_closing:
                raise Cancelled("the client is closed", "cancelled")
            self._send(call, arguments)
        call.future.add_done_callback(lambda _: self._cancel(number))
        return call.future

    def _send(self, call: Call, arguments: bytes) -> None:
        check(lib.grid_encoded_start(self._connection.handle, call.task, call.codec.signature,
                                     Bytes.of(arguments), byref(call.options), byref(call.native)))
        self._calls[call.options.context] = call

    def close(self, wait: bool, cancel: bool) -> None:
        if os.getpid() != self._pid:
            return
        with self._lock:
            if not self._is_closing:
                self._ringer.send(b"!")
            self._is_closing = True
            calls = list(self._calls.values())
        for call in calls if cancel else []:
            call.future.cancel()
        if wait and threading.current_thread() is not self._thread:
            self._thread.join()

    def _cancel(self, number: int) -> None:
        with self._lock:
            if number in self._calls:
                lib.grid_future_cancel(self._calls[number].native)

    def _has_work(self) -> bool:
        with self._lock:
            return bool(self._calls) or not self._is_closing

    def _serve(self) -> None:
        handle, watched = self._connection.handle, select.poll()
        for source in self._fd, self._bell:
            watched.register(source, select.POLLIN)
        while self._has_work():
            if self._bell.fileno() in dict(watched.poll(lib.grid_client_timeout(handle))):
                watched.unregister(self._bell)
            lib.grid_client_step(handle)
            while self._news:
                self._hear(*self._news.popleft())
        atexit.unregister(self.close)
        self._bell.close()
        self._ringer.close()
        self._connection.close()

    def _hear(self, number: int, output: bytes | None) -> None:
        with self._lock:
            call = self._calls.pop(number, None) if output is None else self._calls.get(number)
        if call:
            self._settle(call) if output is None else self._tell(call, output)

    @staticmethod
    def _tell(call: Call, output: bytes) -> None:
        try:
            if call.output and call.decoder:
                call.output(call.decoder.decode(output))
        except Exception as failure:
            if not call.future.done() and call.future.set_running_or_notify_cancel():
                call.future.set_exception(failure)

    def _send_again(self, call: Call, failure: Error) -> None:
        call.codec, arguments = call.mend(self._connection, call.codec, failure)
        with self._lock:
            if call.future.done():  # its cancel found nothing to stop
                raise failure
            self._send(call, arguments)

    def _settle(self, call: Call) -> None:
        reply = c_void_p()
        status = lib.grid_future_collect(call.native, byref(reply))
        settle: Callable[[Any], None] = call.future.set_result
        try:
            if status != OK:
                return self._send_again(call, error(status))
            outcome = call.codec.decode(take_bytes(reply))
        except Exception as failure:
            outcome, settle = failure, call.future.set_exception
        has_ended = call.future.done() and not call.future.cancelled()
        if not has_ended and call.future.set_running_or_notify_cancel():
            settle(outcome)
