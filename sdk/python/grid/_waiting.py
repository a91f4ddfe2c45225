"""Waits that Ctrl-C, closing the client and asyncio's cancel can all end.

Python runs a signal's handler only between two calls into libgrid, so a wait is made in slices. One
that ran inside a callback would be lost, so callbacks never run on the caller's thread.
"""
from __future__ import annotations

import asyncio
import contextvars
import ctypes
import math
import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar

from ._native import Handle, check, lib, ms, text
from .errors import Cancelled

SLICE_MS = 100

P = ParamSpec("P")
T = TypeVar("T")


class Errand:
    """What a thread does for a coroutine."""

    def __init__(self) -> None:
        self.is_abandoned = False
        self._lock = threading.Lock()
        self._undo: Callable[[], None] | None = None

    def if_abandoned(self, undo: Callable[[], None] | None) -> None:
        """Says how to put back what it has just got, in place of anything earlier."""
        with self._lock:
            self._undo = undo
        if self.is_abandoned:
            self.abandon()

    def abandon(self) -> None:
        with self._lock:
            self.is_abandoned, undo, self._undo = True, self._undo, None
            if undo:
                undo()


errand: contextvars.ContextVar[Errand | None] = contextvars.ContextVar("errand", default=None)


class Connection:
    def __init__(self, credential: str | None) -> None:
        self.credential = credential
        self._handle: Handle | None = Handle(lib.grid_disconnect)
        check(lib.grid_connect(text(credential), self._handle.out))

    @property
    def handle(self) -> Handle:
        handle = self._handle
        if handle is None:
            raise Cancelled("the client is closed: use it, and its maps, before that", "cancelled")
        return handle

    def close(self) -> None:
        self._handle = None

    def slices(self, wait: float | None) -> Iterator[int]:
        """Gives them until the time is up, and then a zero. A wait of None has no end."""
        until = None if wait is None else time.monotonic() + (ms(wait) / 1000 if wait else 0)
        while True:
            own = errand.get()
            if not self.handle or (own and own.is_abandoned):
                raise Cancelled("the wait was cancelled", "cancelled")
            left = SLICE_MS if until is None else math.ceil((until - time.monotonic()) * 1000)
            yield max(min(left, SLICE_MS), 0)
            if left <= 0:
                return

    def finish(self, start: Callable[..., int], *arguments: Any) -> ctypes.c_void_p:
        """Starts a request, and returns its future once that is ready to be collected."""
        future = Handle(lib.grid_future_free)
        check(start(self.handle, *arguments, future.out))
        try:
            if not lib.grid_future_wait(future, SLICE_MS):
                any(lib.grid_future_wait(future, wait_ms) for wait_ms in self.slices(None))
            return future.release()
        finally:
            future.close()

    def stream(self, produce: Callable[[Callable[[T], bool]], None]) -> Iterator[T]:
        """Runs `produce` on a thread. Its argument passes an item on, and says whether to go on."""
        items: queue.Queue[tuple[Any, BaseException | None]] = queue.Queue(1024)
        is_over = threading.Event()

        def emit(item: Any, failure: BaseException | None = None) -> bool:
            if not is_over.is_set():
                items.put((item, failure))
            return not is_over.is_set()

        def run() -> None:
            try:
                produce(emit)
                emit(None, StopIteration())
            except Exception as failure:
                emit(None, failure)

        threading.Thread(target=run, name="grid stream", daemon=True).start()
        try:
            for wait_ms in self.slices(None):
                try:
                    while not (got := items.get(timeout=wait_ms / 1000))[1]:
                        yield got[0]
                except queue.Empty:
                    continue
                if isinstance(got[1], StopIteration):
                    return
                raise got[1]
        finally:
            is_over.set()
            while not items.empty():
                items.get()


async def awaitable(function: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> T:
    """Any blocking function of this package, for asyncio. Cancelling it ends its wait."""
    own, context = Errand(), contextvars.copy_context()
    context.run(errand.set, own)
    thread = ThreadPoolExecutor(1, "grid wait")  # in a shared pool, waits would keep others out
    try:
        return await asyncio.wrap_future(
            thread.submit(lambda: context.run(function, *arguments, **options)))
    except asyncio.CancelledError:
        own.abandon()
        raise
    finally:
        thread.shutdown(wait=False)
