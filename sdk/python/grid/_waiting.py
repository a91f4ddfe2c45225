"""Waits that Ctrl-C, closing the client and asyncio's cancel can all end.

Python runs a signal's handler only between two calls into libgrid, so a wait is made in slices.
"""
from __future__ import annotations

import asyncio
import contextvars
import ctypes
import math
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, ParamSpec, Protocol, TypeVar

from ._native import OK, Handle, IsInterrupted, check, lib, text, wait_ms
from ._progress import tick
from .errors import Cancelled

SLICE_MS = 100

P = ParamSpec("P")
T = TypeVar("T")
T_contra = TypeVar("T_contra", contravariant=True)


class AsyncCall:
    """A blocking call that a thread makes for a coroutine."""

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


async_call: contextvars.ContextVar[AsyncCall | None] = contextvars.ContextVar(
    "async_call", default=None)


def slices(wait: float | None) -> Iterator[int]:
    """Gives them until the time is up, and then a zero. A wait of None has no end."""
    until = None if wait is None else time.monotonic() + wait_ms(wait) / 1000
    while True:
        own = async_call.get()
        if own and own.is_abandoned:
            raise Cancelled("the wait was cancelled", "cancelled")
        left = SLICE_MS if until is None else math.ceil((until - time.monotonic()) * 1000)
        yield max(min(left, SLICE_MS), 0)
        if left <= 0:
            return


class Closable(Protocol):
    def close(self) -> None: ...


class Held:
    """What a take gives. If the coroutine that it was for is cancelled, it is given back."""

    _lease: Closable


class Window:
    """What a stream's producer may have passed on that its consumer has not finished with."""

    SIZE = 16 << 20
    ITEM_COST = SIZE // 1024

    def __init__(self) -> None:
        self.is_closed = False
        self._size = 0
        self._changed = threading.Condition()

    def enter(self, size: int) -> None:
        """Waits until it fits, or is alone."""
        with self._changed:
            while self._size and self._size + size > self.SIZE and not self.is_closed:
                self._changed.wait()
            self._size += size

    def leave(self, size: int) -> None:
        with self._changed:
            self._size -= size
            if self._size <= self.SIZE // 2:
                self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self.is_closed = True
            self._changed.notify()


class Emit(Protocol[T_contra]):
    def __call__(self, item: T_contra, size: int = 0, /) -> bool:
        """Passes on an item of so many bytes, and says whether to go on."""


class Connection:
    _pinned: set[Connection] = set()

    def __init__(self, credential: str | None) -> None:
        self.credential = credential
        self.is_closing = False  # so only its own threads may use it
        self._lock = threading.RLock()  # a signal's handler may close it
        self._attached: weakref.WeakSet[Closable] = weakref.WeakSet()
        self._local = threading.local()
        self._handle: Handle | None = Handle(lib.grid_disconnect)
        connect = lib.grid_connect_local if os.path.isdir(credential or "") else lib.grid_connect
        check(connect(text(credential), self._handle.out))

    @property
    def handle(self) -> Handle:
        handle = self._handle
        if handle is None or (self.is_closing and not self.is_own_thread()):
            raise Cancelled("the client is closed", "cancelled")
        return handle

    def attach(self, dependent: Closable) -> None:
        """It will be closed along with the connection, which it would otherwise keep open."""
        with self._lock:
            if self._handle is not None:
                return self._attached.add(dependent)
        dependent.close()
        raise Cancelled("the client is closed", "cancelled")

    def pin(self) -> None:
        """Something on the grid lives by it, so it stays open even if nothing refers to it."""
        Connection._pinned.add(self)

    def close(self) -> None:
        with self._lock:
            self._handle, attached = None, list(self._attached)
        Connection._pinned.discard(self)
        for dependent in attached:
            dependent.close()

    def start_thread(self, name: str, work: Callable[[], object]) -> threading.Thread:
        def run() -> None:
            self._local.is_own = True
            async_call.set(None)
            work()

        thread = threading.Thread(target=contextvars.copy_context().run, args=(run,), name=name,
                                  daemon=True)
        thread.start()
        return thread

    def is_own_thread(self) -> bool:
        return hasattr(self._local, "is_own")

    def slices(self, wait: float | None) -> Iterator[int]:
        """The same as `slices`, for a wait that closing ends."""
        for slice_ms in slices(wait):
            if self.handle and check(OK):
                tick()
                yield slice_ms

    def finish(self, start: Callable[..., int], *arguments: Any) -> ctypes.c_void_p:
        """Starts a request, and returns its future once that is ready to be collected."""
        future = Handle(lib.grid_future_free)
        check(start(self.handle, *arguments, future.out))
        try:
            if not lib.grid_future_wait(future, SLICE_MS):
                any(lib.grid_future_wait(future, slice_ms) for slice_ms in self.slices(None))
            return future.release()
        finally:
            future.close()

    def stream(self, produce: Callable[[Emit[T]], None]) -> Iterator[T]:
        """Runs `produce` on a thread, which keeps a window ahead."""
        items: queue.SimpleQueue[tuple[Any, int, BaseException | None]] = queue.SimpleQueue()
        window = Window()
        is_interrupted = IsInterrupted(lambda: window.is_closed)

        def emit(item: Any, size: int = 0) -> bool:
            size += Window.ITEM_COST
            window.enter(size)
            items.put((item, size, None))
            return not window.is_closed

        def run() -> None:
            lib.grid_thread_interrupt_by(is_interrupted)
            try:
                produce(emit)
                items.put((None, 0, StopIteration()))
            except Exception as failure:
                items.put((None, 0, failure))
            finally:
                lib.grid_thread_interrupt_by(None)

        try:
            if self.handle:
                self.start_thread("grid stream", run)
            for slice_ms in self.slices(None):
                try:
                    while not (got := items.get(timeout=slice_ms / 1000))[2]:
                        yield got[0]
                        window.leave(got[1])
                except queue.Empty:
                    continue
                if isinstance(got[2], StopIteration):
                    return
                raise got[2]
        finally:
            window.close()


def _give_back(outcome: Future[Any]) -> None:
    got = None if outcome.cancelled() or outcome.exception() else outcome.result()
    for one in got if isinstance(got, list) else [got]:
        if isinstance(one, Held):
            one._lease.close()


async def awaitable(function: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> T:
    """Any blocking function of this package, for asyncio. Cancelling it ends its wait."""
    own, context = AsyncCall(), contextvars.copy_context()
    context.run(async_call.set, own)
    thread = ThreadPoolExecutor(1, "grid wait")  # in a shared pool, waits would keep others out
    outcome = thread.submit(lambda: context.run(function, *arguments, **options))
    try:
        return await asyncio.wrap_future(outcome)
    except asyncio.CancelledError:
        own.abandon()
        outcome.add_done_callback(_give_back)
        raise
    finally:
        thread.shutdown(wait=False)
