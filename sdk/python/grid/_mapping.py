"""A map. A thread of its own draws on its source, the dispatcher moves its items and results, and
its reader decodes those, so that none of the three waits for another.

It is fed and emptied by the batch, since a call into libgrid costs more than a small task.
"""
from __future__ import annotations

import array
import ctypes
import itertools
import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from ctypes import byref, c_size_t
from functools import partial
from typing import Any

from ._codec import Codec
from ._dispatcher import Dispatcher
from ._native import EMPTY, OK, PENDING, CallOptions, Handle, check, error, lib, ms
from ._output import Printer
from ._progress import Bar, bar_for
from ._waiting import slices
from .errors import Cancelled, Error, Timeout, of_item

BATCH_COUNT, BATCH_SIZE = 4096, 1 << 20
ITEM_SIZE = BATCH_SIZE // BATCH_COUNT  # what an item or result counts as, besides its bytes
UNREAD_MAX = 16 << 20  # how far a map runs ahead of a reader
PATIENCE = 1.0  # seconds after which a reader that has taken nothing is no longer waited for
HOLD_MS = 2  # how long an item may wait to share a batch
HEAD_START = 0.1  # seconds for which map() waits for the first batch of a slow source

_Decode = Callable[[], Iterable[Any]]


class _Source:
    """The encoded items, between the thread that draws them and the dispatcher."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self.refused: deque[tuple[int, Exception]] = deque()  # items that do not fit the types
        self.failure: BaseException | None = None
        self.has_begun = threading.Event()  # it has given a batch, or all that it has
        self._wake, self._has_room = wake, threading.Event()
        self._drawn: list[bytes] = []
        self._due = 0.0  # when they are to be taken, though they are no whole batch
        self._is_wanted = self._has_ended = self._is_closed = False

    def draw(self, items: Iterator[Any], encode: Callable[[Any], bytes]) -> None:
        """Each can be sent before the next is asked for, which may block."""
        size, append = 0, self._drawn.append
        try:
            for index, item in enumerate(items):
                try:
                    append(encoded := encode(item))
                    size += len(encoded) + ITEM_SIZE
                except TypeError as failure:
                    self.refused.append((index, failure.with_traceback(None)))
                    size += ITEM_SIZE
                if self._is_wanted or size >= BATCH_SIZE:
                    self._is_wanted, self._due = False, 0
                    self._wake()
                    if size >= BATCH_SIZE:
                        size = 0
                        self._wait_for_room()
                    if self._is_closed:
                        break
        except BaseException as failure:
            self.failure = failure
        self._has_ended = True
        self.has_begun.set()
        self._wake()

    def _wait_for_room(self) -> None:
        self.has_begun.set()
        while (self._drawn or len(self.refused) >= BATCH_COUNT) and not self._is_closed:
            self._has_room.wait()
            self._has_room.clear()

    def take(self) -> list[bytes]:
        """An item that follows a pause goes at once. Those that keep coming wait for a batch."""
        if not self._drawn:
            self._is_wanted, self._due = True, 0
        if not self._drawn or (time.monotonic() < self._due and not self._has_ended):
            return []
        self._due = time.monotonic() + HOLD_MS / 1000
        taken = self._drawn[:]
        del self._drawn[:len(taken)]
        self._has_room.set()
        return taken

    @property
    def due_ms(self) -> int:
        """Until the next take, or -1 if it will wake the dispatcher for that."""
        if self.is_spent or (self._is_wanted and not self._drawn):
            return -1
        return HOLD_MS if self._due and not self._has_ended else 0

    def take_refused(self) -> Exception:
        failure = self.refused.popleft()[1]
        if len(self.refused) == BATCH_COUNT - 1:
            self._has_room.set()
        return failure

    @property
    def is_spent(self) -> bool:
        return self._is_closed or (self._has_ended and not self._drawn)

    def close(self) -> None:
        self._is_closed = self._is_wanted = True
        self._has_room.set()


def _close_opened(opened: Future[Handle]) -> None:
    if not opened.exception():
        opened.result().close()


def _failed(failure: BaseException, keep_going: bool = False) -> list[Any]:
    if not keep_going:
        raise failure
    return [failure]


def _decode_one(decode: Callable[[], Any], keep_going: bool, index: int) -> list[Any]:
    try:
        return [decode()]
    except Error as failure:
        return _failed(of_item(failure, index), keep_going)


def _decode_reply(codec: Codec, keep_going: bool, index: int, reply: Handle) -> list[Any]:
    return _decode_one(lambda: codec.take(reply.release()), keep_going, index)


def _decode_batch(codec: Codec, keep_going: bool, index: int, joined: bytes,
                  sizes: array.array[int]) -> Iterable[Any]:
    try:
        return codec.decode_many(joined, sizes)
    except Error:
        spans = itertools.pairwise(itertools.accumulate(sizes, initial=0))
        return (result for place, (start, end) in enumerate(spans, index) for result
                in _decode_one(partial(codec.decode, joined[start:end]), keep_going, place))


class Mapping:
    total = 0  # of its items, if that is known
    _bar: Bar | None = None

    def __init__(self, dispatcher: Dispatcher, name: str, codec: Codec, printer: Printer | None,
                 keep_going: bool, is_finite: bool) -> None:
        self.printer = printer
        self.has_ended = self.waits_for_reader = False
        self._dispatcher, self._name, self._codec = dispatcher, name, codec
        self._keep_going, self._is_finite = keep_going, is_finite
        self._source = _Source(dispatcher.wake)
        self._opened: Future[Handle] = Future()
        self._cancel: BaseException | None = None  # why it is to end early

        # The dispatcher writes these.
        self._unput: list[bytes] = []
        self._put_failure: Error | None = None  # of the item after those that were put
        self._index = 0  # of the next result
        self._ready: queue.SimpleQueue[tuple[_Decode, int] | None] = queue.SimpleQueue()
        self._ready_size = 0  # since the start
        self._first_failure: BaseException | None = None  # in case nobody reads it

        # The reader writes these.
        self._read_size, self._read_time = 0, time.monotonic()
        self._is_read = self._is_dropped = False

    def start(self, task: bytes, options: CallOptions, items: Iterator[tuple[Any, ...]],
              timeout: float | None) -> Results:
        def open_and_draw() -> None:
            """Opening waits for the node, and may run other work's callbacks meanwhile."""
            try:
                client = self._dispatcher.connection.handle
                native = Handle(lib.grid_map_close, client)
                check(lib.grid_map_open(client, task, byref(options), native.out))
            except Exception as failure:
                return self._opened.set_exception(failure)
            self._opened.set_result(native)
            self._dispatcher.wake()
            if not self.has_ended:
                self._source.draw(items, partial(self._codec.encode, self._name))

        until = None if timeout is None else time.monotonic() + ms(max(timeout, 0)) / 1000
        self._dispatcher.add(self, options)
        try:
            self._dispatcher.client.start_thread("grid map", open_and_draw)
            self._opened.result()
            self._source.has_begun.wait(HEAD_START)
            return Results(self, self._read(until, timeout))
        except BaseException:
            self.close()
            raise

    # On any thread. The collector may call these, so they take no lock.

    def fail(self, failure: Exception) -> None:
        self._cancel = self._cancel or failure
        self._dispatcher.wake()

    def close(self) -> None:
        self._is_read, self.printer = True, None
        if not self.has_ended:
            self.fail(Cancelled("the map was closed", "cancelled"))

    def drop(self) -> None:
        """Nobody will read it."""
        self._is_dropped = True
        self._report()
        if not self.has_ended:
            self._dispatcher.wake()

    def _report(self) -> None:
        if self._is_dropped and self.has_ended and self._first_failure and not self._is_read:
            failure, self._first_failure = self._first_failure, None
            logging.getLogger("grid").error("a map of %s, which was never read, failed: %s",
                                            self._name, failure)

    # On the dispatcher's thread.

    def advance(self) -> int:
        if self._cancel:
            self._end(self._cancel)
        elif self._opened.done() and not self._opened.exception():
            try:
                return self._move(self._opened.result())
            except MemoryError as failure:
                self._end(failure)
        return -1

    def _move(self, native: Handle) -> int:
        self._put(native)
        if pause_ms := self._pause_ms():
            return pause_ms
        if self._take(native):
            return 0
        return -1 if self._unput else self._source.due_ms  # a result will make room for those

    def _put(self, native: Handle) -> None:
        self._unput = self._unput or ([] if self._source.is_spent else self._source.take())
        if not self._unput or lib.grid_map_full(native):
            return
        sizes, count = array.array("Q", map(len, self._unput)), c_size_t()
        status = lib.grid_map_put_many(native, b"".join(self._unput), *sizes.buffer_info(),
                                       byref(count))
        del self._unput[:count.value if status == OK else None]
        if status != OK:
            self._put_failure = error(status)
            self._source.close()

    def _pause_ms(self) -> int:
        """A reader sets the pace. One that has stopped, or never began, does not keep the map from
        its end, unless it may have stopped because there is none."""
        self.waits_for_reader = True  # first, so that a reader who makes room now will wake it
        is_ahead = self._ready_size - self._read_size >= UNREAD_MAX
        if is_ahead and self._is_read and not self._is_finite:
            return -1
        self.waits_for_reader = False
        if not is_ahead or self._is_dropped:
            return 0
        return max(round((self._read_time + PATIENCE - time.monotonic()) * 1000), 0)

    def _take(self, native: Handle) -> bool:
        """Returns whether there may be more."""
        refused, is_spent = self._source.refused, not self._unput and self._source.is_spent
        count = min(refused[0][0] - self._index, BATCH_COUNT) if refused else BATCH_COUNT
        if count == 0:
            self._give_failure(self._source.take_refused())
            return True
        if self._take_batch(native, count):
            return True
        reply = Handle(lib.grid_reply_free)
        status = lib.grid_map_next(native, 0, reply.out)
        if status == OK:
            self._give(partial(_decode_reply, self._codec, self._keep_going, self._index, reply), 1,
                       lib.grid_reply_bytes(reply).size)
        elif status not in (EMPTY, PENDING):
            self._give_failure(error(status))
        elif status == EMPTY and is_spent:
            self._end(of_item(self._put_failure, self._index) if self._put_failure
                      else self._source.failure)
        return status not in (EMPTY, PENDING)

    def _take_batch(self, native: Handle, most: int) -> bool:
        room, sizes = self._dispatcher.room, array.array("Q", bytes(8 * most))
        count = lib.grid_map_take_ready(native, room, len(room), *sizes.buffer_info())
        if count:
            del sizes[count:]
            joined = ctypes.string_at(room, sum(sizes))
            self._give(partial(_decode_batch, self._codec, self._keep_going, self._index, joined,
                               sizes), count, len(joined))
        return bool(count)

    def _give(self, decode: _Decode, count: int, size: int) -> None:
        """A result comes after what its task printed."""
        self._index += count
        if not self._is_dropped:
            size += count * ITEM_SIZE
            self._ready_size += size
            self._dispatcher.callbacks.after(self, partial(self._ready.put, (decode, size)))

    def _give_failure(self, failure: Exception) -> None:
        of_item(failure, self._index)
        self._first_failure = self._first_failure or failure
        self._give(partial(_failed, failure, self._keep_going), 1, len(str(failure)))

    def _end(self, failure: BaseException | None) -> None:
        self._source.close()
        self._opened.add_done_callback(_close_opened)
        self._dispatcher.finish_output(self)
        self._dispatcher.callbacks.after(self, partial(self._give_end, failure))
        self._first_failure = self._first_failure or (None if self._cancel else failure)
        self.has_ended = True
        self._report()

    def _give_end(self, failure: BaseException | None) -> None:
        """The last of its output may have failed since."""
        if failure := failure or self._cancel:
            self._ready.put((partial(_failed, failure), 0))
        self._ready.put(None)

    # On the reader's thread.

    def _next(self, until: float | None, timeout: float | None) -> tuple[_Decode, int] | None:
        for slice_ms in slices(None if until is None else max(until - time.monotonic(), 0)):
            if self._bar:
                self._bar.update(self._index, self.total)
            try:
                return self._ready.get(timeout=slice_ms / 1000)
            except queue.Empty:
                self._read_time = time.monotonic()
        raise Timeout(f"the map has not ended after {timeout} s", "timeout")

    def _read(self, until: float | None, timeout: float | None) -> Generator[Any, None, None]:
        self._is_read, self._bar = True, bar_for(self._name)
        try:
            while ready := self._next(until, timeout):
                decode, size = ready
                was_ahead = self._ready_size - self._read_size >= UNREAD_MAX
                self._read_size, self._read_time = self._read_size + size, time.monotonic()
                if was_ahead or self.waits_for_reader:
                    self._dispatcher.wake()
                yield from decode()
        finally:
            self.close()
            if self._bar:
                self._bar.close()


class Results(itertools.chain):  # type: ignore[type-arg]
    """A map's results, in order. As with any Executor's, a failure, Ctrl-C or leaving the loop
    cancels the items that are left, and a map that is never read runs to its end."""

    _mapping: Mapping
    _reader: Generator[Any, None, None]

    def __new__(cls, mapping: Mapping, reader: Generator[Any, None, None]) -> Results:
        """It is a chain so that a result passes through no method of Python's."""
        made = super().__new__(cls, reader)  # type: ignore[call-arg]
        made._mapping, made._reader = mapping, reader
        return made

    def close(self) -> None:
        """Cancels the items that are left."""
        self._mapping.close()
        self._reader.close()

    def __del__(self) -> None:
        self._mapping.drop()
