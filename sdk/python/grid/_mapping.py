"""A map, fed and emptied by the batch, since a call into libgrid costs more than a small task."""
from __future__ import annotations

import array
import ctypes
import itertools
import time
from collections.abc import Callable, Iterator
from ctypes import byref, c_size_t, c_void_p
from typing import Any

from ._native import EMPTY, OK, PENDING, CallOptions, Handle, check, error, lib, take_bytes
from ._waiting import Connection
from .errors import Timeout

BATCH_COUNT, BATCH_SIZE, BATCH_SECONDS = 1024, 1 << 18, 0.01


class Mapping:
    def __init__(self, connection: Connection, task: bytes, options: CallOptions,
                 inputs: Iterator[bytes], may_block: bool, decode: Callable[[bytes], Any]) -> None:
        self._connection, self._may_block, self._decode = connection, may_block, decode
        self._inputs: Iterator[bytes] | None = inputs
        self._unput: list[bytes] = []
        self._failure: Exception | None = None  # of the inputs
        self._room = ctypes.create_string_buffer(BATCH_SIZE)
        self._sizes = (c_size_t * BATCH_COUNT)()
        self._map = Handle(lib.grid_map_close, connection.handle)
        check(lib.grid_map_open(connection.handle, task, byref(options), self._map.out))

    def _draw(self, inputs: Iterator[bytes]) -> None:
        """An item is sent before a source that may block is asked for the next."""
        size, until = 0, time.monotonic() + BATCH_SECONDS
        try:
            for encoded in inputs:
                self._unput.append(encoded)
                size += len(encoded) + BATCH_SIZE // BATCH_COUNT
                if (self._may_block and not self._put()) or size >= BATCH_SIZE \
                        or time.monotonic() >= until:
                    return
            self._inputs = None
        except Exception as failure:
            self._failure, self._inputs = failure, None

    def _put(self) -> bool:
        """Returns whether there was room for all that it has drawn."""
        sizes, count = array.array("Q", map(len, self._unput)), c_size_t()
        check(lib.grid_map_put_many(self._map, b"".join(self._unput), *sizes.buffer_info(),
                                    byref(count)))
        del self._unput[:count.value]
        return not self._unput

    def _feed(self) -> bool:
        """Returns whether there is room and input for more."""
        if self._inputs and not self._unput:
            self._draw(self._inputs)
        return self._put() and self._inputs is not None

    def _take_ready(self) -> list[Any]:
        count = lib.grid_map_take_ready(self._map, self._room, BATCH_SIZE, self._sizes, BATCH_COUNT)
        ends = list(itertools.accumulate(self._sizes[:count], initial=0))
        joined, decode = ctypes.string_at(self._room, ends[-1]), self._decode
        return [decode(joined[start:end]) for start, end in itertools.pairwise(ends)]

    def results(self, timeout: float | None, keep_going: bool) -> Iterator[Any]:
        reply = c_void_p()
        try:
            for wait_ms in self._connection.slices(timeout):
                status = lib.grid_map_next(self._map, 0 if self._feed() else wait_ms, byref(reply))
                if status == OK:
                    yield self._decode(take_bytes(reply))
                    yield from self._take_ready()
                elif status == EMPTY and not self._inputs and not self._unput:
                    if self._failure:
                        raise self._failure
                    return
                elif status not in (EMPTY, PENDING):
                    if not keep_going:
                        raise error(status)
                    yield error(status)
            raise Timeout(f"the map has not ended after {timeout} s", "timeout")
        finally:
            self._map.close()
