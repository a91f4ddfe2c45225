"""A call under way, as a future or while a thread waits for it. The extension sends it and takes
its result."""
from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from ._native import NativeCall
from ._output import Printer, to_stderr
from .errors import Error, Expired
from .refs import Ref

if TYPE_CHECKING:
    from ._dispatcher import Dispatcher, Dispatchers

FETCHED_MAX = 64 << 20  # a larger result is fetched only if it is asked for
MUTABLE_TYPES = frozenset((b"D", b"F", b"L", b"I", b"A", b"v"))
NOTHING_SENT = b"", 0, None


class BlockingCall(NativeCall):
    printer: Printer | None = None  # most tasks print nothing

    def _hear(self, piece: bytes) -> None:
        self.printer = self.printer or Printer(to_stderr)
        self.printer.print(piece)


class _Unread:
    """In place of a future's result, which is still on the grid."""

    def __init__(self, ref: Ref) -> None:
        self._ref, self._lock = ref, threading.Lock()
        self._value: Any = None
        self.is_read = False

    def read(self) -> Any:
        with self._lock:
            if not self.is_read:
                self._value, self.is_read = self._ref.get(), True
            return self._value


class Call(Future[Any], NativeCall):
    """A large result is fetched as it ends, unless it is likely to be only for other calls."""

    _done_callbacks: list[object]
    _result: Any

    dispatcher: Dispatcher | None = None
    dispatchers: Dispatchers | None = None  # these two are for as long as it has not ended
    resend: Callable[[Call, Error], None] | None = None  # after a refusal; or it raises
    printer: Printer | None = None
    is_awaited = False  # its only callback is asyncio's, which never waits
    has_refs = is_argument = False
    _ref: Ref | None = None  # what later calls are given, whatever is done to the result
    attempt_count = 1

    def fail(self, failure: Exception) -> None:
        if not self.done():
            self.settle(self.set_exception, failure)

    def settle(self, how: Callable[[Any], None], outcome: Any) -> None:
        has_ended = self._state == "FINISHED"  # type: ignore[attr-defined]
        if not has_ended and self.set_running_or_notify_cancel():
            how(outcome)

    def take_result(self, make_array: object) -> Any:
        size, dispatchers = self._object_size(), self.dispatchers
        if not size and self._sent[0][:1] not in MUTABLE_TYPES:
            return self._take(make_array)
        if not dispatchers or not self.dispatcher:  # it has been cancelled
            return self._drop()
        self._refer(ref := Ref(dispatchers))
        if not size or self._is_wanted(size):
            result = self._take(make_array)
        else:
            self._drop()
            self.dispatcher.unread.add(self)
            result = _Unread(ref)
        self._ref = ref
        return result

    def _is_wanted(self, size: int) -> bool:
        """An event loop must not have to fetch it."""
        return self.is_awaited or not (self.is_argument or self.has_refs or size > FETCHED_MAX) \
            or any(getattr(callback, "__module__", "") == "asyncio.futures"
                   for callback in self._done_callbacks)

    def result(self, timeout: float | None = None) -> Any:
        result = super().result(timeout)
        if type(result) is not _Unread:
            return result
        if not result.is_read and self.dispatcher and self.dispatcher.is_closed:
            raise Expired("the result stayed on the grid, and its client has closed", "expired")
        return result.read()

    def as_argument(self, dispatchers: Dispatchers, may_be_pending: bool) -> Any:
        """A reference to its result if there is one to be had, and otherwise that result."""
        self.is_argument = True
        if may_be_pending and self.dispatchers is dispatchers and not self.cancelled() \
                and self._refer(ref := Ref(dispatchers)):
            return ref
        super().result()
        return self._ref if self._ref and self.dispatcher and not self.dispatcher.is_closed \
            else self.result()

    def _hear(self, piece: bytes) -> None:
        if dispatcher := self.dispatcher:
            dispatcher.hear(self, piece)

    def _invoke_callbacks(self) -> None:
        """Future calls this once, on the thread that ends it."""
        self.dispatchers = self.resend = None
        self._sent = NOTHING_SENT
        self._stop()
        if self._done_callbacks and self.dispatcher:
            self.dispatcher.invoke(self, super()._invoke_callbacks)  # type: ignore[misc]
