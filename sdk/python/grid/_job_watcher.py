"""Hearing of the ends of any number of jobs, with one thread and a connection of its own."""
from __future__ import annotations

import atexit
import contextlib
import itertools
import queue
import threading
from collections import deque
from collections.abc import Callable
from ctypes import byref, c_int, c_void_p
from functools import partial

from ._callbacks import Callbacks
from ._native import JOB_DONE, Handle, OnDone, check, lib
from ._waiting import Connection
from .errors import Cancelled, Error, Full, OutcomeUnknown

WATCHES_MAX = 4000  # under way at once, as the node allows a client 4,096
WATCH_MS, CROWDED_WATCH_MS = 5000, 1000  # after which a job gives its turn to one that waits
RETRY_MS = 200
IDLE = 1.0  # seconds with no job, after which the thread ends

OnEnd = Callable[[int | Error], None]  # is given the job's state, or why that cannot be known


def _collect_state(future: c_void_p) -> int:
    state = c_int()
    check(lib.grid_job_watch_collect(future, byref(state)))
    return state.value


def state_now(client: Connection, id: int) -> int:
    return _collect_state(client.finish(lib.grid_job_watch_start, id, 0, None, None))


class _Watcher:
    def __init__(self, client: Connection) -> None:
        self._client = client
        self._waiting: deque[tuple[int, OnEnd]] = deque()
        self._watches: dict[int, tuple[int, OnEnd, Handle]] = {}
        self._numbers = itertools.count(1)
        self._answered: queue.SimpleQueue[int] = queue.SimpleQueue()  # a zero only wakes it
        self._on_done = OnDone(lambda number, _: self._answered.put(number))
        self._callbacks = Callbacks(client, lambda: None)
        self._connection: Connection | None = None
        self._is_closed = self.is_silent = False
        self.thread = client.start_thread("grid jobs", self._serve)

    def add(self, id: int, on_end: OnEnd) -> None:
        self._waiting.append((id, on_end))
        self._answered.put(0)

    def close(self) -> None:
        self._is_closed = True
        self._answered.put(0)

    def _tell(self, on_end: OnEnd, end: int | Error) -> None:
        if not self.is_silent:
            self._callbacks.add(object(), partial(on_end, end))

    def _start(self, id: int, on_end: OnEnd) -> None:
        self._connection = self._connection or Connection(self._client.credential)
        client, number = self._connection.handle, next(self._numbers)
        is_crowded = len(self._watches) + len(self._waiting) >= WATCHES_MAX
        future = Handle(lib.grid_future_free, client)
        check(lib.grid_job_watch_start(client, id, CROWDED_WATCH_MS if is_crowded else WATCH_MS,
                                       self._on_done, number, future.out))
        self._watches[number] = id, on_end, future

    def _start_all(self) -> None:
        try:
            while self._waiting and len(self._watches) < WATCHES_MAX:
                self._start(*self._waiting[0])
                self._waiting.popleft()
        except Error as failure:
            self._fail_waiting(failure)

    def _fail_waiting(self, failure: Error) -> None:
        while self._waiting:
            self._tell(self._waiting.popleft()[1], failure)

    def _collect(self, id: int, on_end: OnEnd, future: Handle) -> bool:
        """Returns whether the store is away, as it is while a node reloads it."""
        state, is_away = 0, False
        try:
            state = _collect_state(future.release())
        except (Full, OutcomeUnknown):
            is_away = True
        except Error as failure:
            self._tell(on_end, failure)
            return False
        if state >= JOB_DONE:
            self._tell(on_end, state)
        else:
            self._waiting.append((id, on_end))
        return is_away

    def _retire(self) -> bool:
        with _lock:
            if self._is_closed or not (self._waiting or self._watches or self._callbacks):
                del _watchers[self._client]
                return True
        return False

    def _serve(self) -> None:
        is_away = False
        while not (self._is_closed and self._retire()):
            if not is_away:
                self._start_all()
            due_ms = RETRY_MS if is_away else self._callbacks.watch()
            try:
                if number := self._answered.get(timeout=due_ms / 1000 if due_ms > 0 else IDLE):
                    is_away |= self._collect(*self._watches.pop(number))
            except queue.Empty:
                is_away = False
                if due_ms < 0 and self._retire():
                    break
        self._end()

    def _end(self) -> None:
        self._waiting += [(id, on_end) for id, on_end, _ in self._watches.values()]
        self._watches.clear()
        self._fail_waiting(Cancelled("the client is closed, and the job goes on", "cancelled"))
        self._callbacks.close()
        if self._connection:
            self._connection.close()


_lock = threading.RLock()
_watchers: dict[Connection, _Watcher] = {}


def watch(client: Connection, id: int, on_end: OnEnd) -> None:
    """`on_end` is called once, on another thread, and may block."""
    with _lock:
        is_new = client not in _watchers
        if is_new:
            _watchers[client] = _Watcher(client)
        _watchers[client].add(id, on_end)
        if is_new:
            with contextlib.suppress(Cancelled):  # which has closed it, so that it tells the job
                client.attach(_watchers[client])


@atexit.register
def _close_all() -> None:
    """libgrid must not call back into an interpreter that has gone."""
    for watcher in list(_watchers.values()):
        watcher.is_silent = True
        watcher.close()
        watcher.thread.join(IDLE)
