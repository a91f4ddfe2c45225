"""A map. A thread of its own puts its items, the dispatcher takes their results, and its reader
decodes those, so that none of the three waits for another.

The loops over items are the extension's. The code here deals in batches of them.
"""
from __future__ import annotations

import copy
import itertools
import logging
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from ctypes import byref, c_uint64
from functools import partial
from typing import Any, cast

from ._codec import Codec
from ._dispatcher import Dispatcher
from ._native import (EMPTY, OK, PENDING, CallOptions, Feeder, Handle, check, error, extension, lib,
                      ms)
from ._output import Printer
from ._progress import Bar, bar_for
from ._waiting import slices
from .errors import Cancelled, Error, Timeout, of_item

RESULT_SIZE = 128  # what a result counts as, besides its bytes
UNREAD_MAX = 8 << 20  # how far a map runs ahead of a reader
PATIENCE = 1.0  # seconds after which a reader that has taken nothing is no longer waited for
HEAD_START = 0.1  # seconds for which map() waits for a slow source to fill the window

MORE, FULL, ENDED = range(3)  # how a feeder stands

_Item = tuple[Any, ...]
_Decode = Callable[[], Iterable[list[Any]]]


class _Source:
    """A map's iterables, and the thread that draws on them."""

    def __init__(self) -> None:
        self.unfit: dict[int, Exception] = {}  # why items do not fit the types, by their indices
        self.failure: BaseException | None = None
        self.has_ended = False
        self.has_begun = threading.Event()  # it has filled the window, or given all that it has
        self.taken_count = 0
        self._has_room = threading.Event()
        self._awaited_count = 0  # of items taken, for which it sleeps
        self._feeder: Feeder | None = None
        self._is_closed = False

    def draw(self, feeder: Feeder, columns: list[Iterator[Any]],
             put: Callable[[_Item], None]) -> None:
        """Each item is put before the next is asked for, which may block."""
        def convert(index: int, item: _Item) -> bool:
            try:
                put(item)
            except (TypeError, Error) as failure:
                if feeder.is_refused():
                    raise
                self.unfit[index] = copy.copy(failure)  # it may be a future's too
            return index not in self.unfit

        self._feeder = feeder
        try:
            while not self._is_closed and (state := feeder.feed(convert, *columns)) != ENDED:
                if state == FULL:
                    self._await_room(feeder.put_count())
        except BaseException as failure:
            if feeder.is_refused() and isinstance(failure, Error):
                of_item(failure, feeder.put_count())
            self.failure = failure
        self.has_ended = True
        self.has_begun.set()

    def _await_room(self, put_count: int) -> None:
        """For a quarter of the window, as changing threads costs as much as hundreds of items."""
        self.has_begun.set()
        self._awaited_count = (3 * self.taken_count + put_count + 3) // 4
        while self.taken_count < self._awaited_count and not self._is_closed:
            self._has_room.wait()
            self._has_room.clear()

    def note_taken(self, count: int) -> None:
        self.taken_count += count
        if self.taken_count >= self._awaited_count:
            self._has_room.set()

    def close(self) -> None:
        """After this, it does not touch the map."""
        self._is_closed = True
        if self._feeder:
            self._feeder.stop()
        self._has_room.set()


def _close_opened(opened: Future[Handle]) -> None:
    if not opened.exception():
        opened.result().close()


def _raise(failure: BaseException) -> Iterable[list[Any]]:
    raise failure


class _Decoder:
    """Makes lists of what the reader is to be given."""

    def __init__(self, codec: Codec, keep_going: bool, is_unordered: bool) -> None:
        self._codec, self._keep_going, self._is_unordered = codec, keep_going, is_unordered

    def _listed(self, indices: Sequence[int], results: list[Any]) -> list[Any]:
        return list(zip(indices, results)) if self._is_unordered else results

    def failure(self, index: int, failure: Exception) -> Iterable[list[Any]]:
        return [self._listed([index], [failure])] if self._keep_going else _raise(failure)

    def _one(self, index: int, decode: Callable[[], Any]) -> Iterable[list[Any]]:
        try:
            return [self._listed([index], [decode()])]
        except Error as failure:
            return self.failure(index, of_item(failure, index))

    def reply(self, index: int, reply: Handle) -> Iterable[list[Any]]:
        return self._one(index, lambda: self._codec.take(reply.release()))

    def batch(self, indices: Sequence[int], joined: bytes, sizes: bytes) -> Iterable[list[Any]]:
        try:
            return [self._listed(indices, self._codec.decode_many(joined, sizes))]
        except Error:
            spans = itertools.pairwise(itertools.accumulate(memoryview(sizes).cast("Q"), initial=0))
            return (listed for index, (start, end) in zip(indices, spans)
                    for listed in self._one(index, partial(self._codec.decode, joined[start:end])))


class Mapping:
    total = 0  # of its items, if that is known
    _bar: Bar | None = None

    def __init__(self, dispatcher: Dispatcher, name: str, codec: Codec, printer: Printer | None,
                 keep_going: bool, is_unordered: bool, is_finite: bool) -> None:
        self.printer = printer
        self.has_ended = self.waits_for_reader = False
        self._dispatcher, self._name, self._codec = dispatcher, name, codec
        self._is_unordered, self._is_finite = is_unordered, is_finite
        self._source = _Source()
        self._decoder = _Decoder(codec, keep_going, is_unordered)
        self._opened: Future[Handle] = Future()
        self._cancel: BaseException | None = None  # why it is to end early

        # The dispatcher writes these.
        self._ready: queue.SimpleQueue[tuple[_Decode, int] | None] = queue.SimpleQueue()
        self._ready_size = 0  # since the start
        self._first_failure: BaseException | None = None  # in case nobody reads it

        # The reader writes these.
        self._read_size, self._read_time = 0, time.monotonic()
        self._is_read = self._is_dropped = False

    def start(self, task: bytes, options: CallOptions, columns: list[Iterator[Any]],
              timeout: float | None, resolve: Callable[[_Item], _Item]) -> Results:
        """`resolve` sees to an item's references and futures."""
        def open_and_draw() -> None:
            """Opening waits for the node, and may run other work's callbacks meanwhile."""
            try:
                client = self._dispatcher.connection.handle
                native = Handle(lib.grid_map_close, client)
                check(lib.grid_map_open(client, task, byref(options), native.out))
            except Exception as failure:
                return self._opened.set_exception(failure)
            feeder = extension.Feeder(native.address, self._codec.signature)
            self._opened.set_result(native)
            self._source.draw(feeder, columns, lambda item: self._codec.apply(
                self._name, resolve(item), feeder.put, client, task))
            self._dispatcher.wake()

        until = None if timeout is None else time.monotonic() + ms(max(timeout, 0)) / 1000
        self._dispatcher.add(self, options)
        try:
            self._dispatcher.client.start_thread("grid map", open_and_draw)
            self._opened.result()
            self._source.has_begun.wait(HEAD_START)
            return Results.of(self, self._read(until, timeout))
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
        return self._pause_ms() or (0 if self._take(native) else -1)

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
        is_spent = self._source.has_ended
        if self._take_batch(native):
            return True
        reply, index = Handle(lib.grid_reply_free), c_uint64(self._source.taken_count)
        status = (lib.grid_map_next_unordered(native, 0, byref(index), reply.out)
                  if self._is_unordered else lib.grid_map_next(native, 0, reply.out))
        if status == OK:
            self._give(partial(self._decoder.reply, index.value, reply), 1,
                       lib.grid_reply_bytes(reply).size)
        elif status not in (EMPTY, PENDING):
            self._give_failure(index.value, error(status))
        elif status == EMPTY and is_spent:
            self._end(self._source.failure)
        return status not in (EMPTY, PENDING)

    def _take_batch(self, native: Handle) -> bool:
        joined, sizes, found = extension.take_results(native.address, self._is_unordered)
        if count := len(memoryview(sizes).cast("Q")):
            indices = memoryview(found).cast("Q") or range(self._source.taken_count, 2**63)
            self._give(partial(self._decoder.batch, indices, joined, sizes), count, len(joined))
        return bool(count)

    def _give(self, decode: _Decode, count: int, size: int) -> None:
        """A result comes after what its task printed."""
        self._source.note_taken(count)
        if not self._is_dropped:
            size += count * RESULT_SIZE
            self._ready_size += size
            self._dispatcher.callbacks.after(self, partial(self._ready.put, (decode, size)))

    def _give_failure(self, index: int, said: Exception) -> None:
        failure = of_item(self._source.unfit.pop(index, said), index)
        self._first_failure = self._first_failure or failure
        self._give(partial(self._decoder.failure, index, failure), 1, len(str(failure)))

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
            self._ready.put((partial(_raise, failure), 0))
        self._ready.put(None)

    # On the reader's thread.

    def _next(self, until: float | None, timeout: float | None) -> tuple[_Decode, int] | None:
        for slice_ms in slices(None if until is None else max(until - time.monotonic(), 0)):
            if self._bar:
                self._bar.update(self._source.taken_count, self.total)
            try:
                return self._ready.get(timeout=slice_ms / 1000)
            except queue.Empty:
                self._read_time = time.monotonic()
        raise Timeout(f"the map has not ended after {timeout} s", "timeout")

    def _read(self, until: float | None, timeout: float | None) -> Generator[list[Any], None, None]:
        self._is_read, self._bar = True, bar_for(self._name)
        listed: list[Any] = []
        try:
            while ready := self._next(until, timeout):
                decode, size = ready
                was_ahead = self._ready_size - self._read_size >= UNREAD_MAX
                self._read_size, self._read_time = self._read_size + size, time.monotonic()
                if was_ahead or self.waits_for_reader:
                    self._dispatcher.wake()
                for listed in decode():
                    yield listed
        finally:
            listed.clear()  # so that a map which is closed gives no more
            self.close()
            if self._bar:
                self._bar.close()


class Results(itertools.chain):  # type: ignore[type-arg]
    """A map's results. As with any Executor's, a failure, Ctrl-C or leaving the loop cancels the
    items that are left, and a map that is never read runs to its end."""

    _mapping: Mapping
    _reader: Generator[list[Any], None, None]

    @classmethod
    def of(cls, mapping: Mapping, reader: Generator[list[Any], None, None]) -> Results:
        """It is a chain of lists, so that a result passes through no code of Python's."""
        made = cast(Results, cls.from_iterable(reader))
        made._mapping, made._reader = mapping, reader
        return made

    def close(self) -> None:
        """Cancels the items that are left."""
        self._mapping.close()
        self._reader.close()

    def __del__(self) -> None:
        self._mapping.drop()
