"""A task, as something to call."""
from __future__ import annotations

import asyncio
import copy
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future
from ctypes import byref, c_uint64, c_void_p
from typing import Any

from ._codec import Codec, codec_of
from ._dispatcher import Call, Dispatcher
from ._mapping import Mapping
from ._native import (Bytes, CallOptions, Handle, JobOptions, TaskInfo, check, lib, ms, take_bytes,
                      text, whole)
from ._waiting import Connection
from .errors import Error, Invalid
from .jobs import Job


class Function:
    """A typed function takes its arguments. A bytes task takes one buffer or str, or nothing."""

    def __init__(self, connection: Connection, dispatcher: Callable[[], Dispatcher],
                 name: str) -> None:
        self.name = name
        self._connection, self._dispatcher = connection, dispatcher
        self._task = text(name) or b""
        self._codecs: list[Codec] = []  # the latest known, which its copies share
        self._options = CallOptions()
        self._output: Callable[[str], object] | None = None

    def __repr__(self) -> str:
        return f"<grid function {self.name}>"

    def options(self, *, timeout: float | None = None, fresh: bool = False,
                data: str | Iterable[str] = (), node: str | None = None,
                output: Callable[[str], object] | None = None) -> Function:
        """The same task, with these options in place of any others.

        `timeout` is the time to a call's result, or that an item of a map or job may run. `data`
        names data sets. `output` is given what a call prints, on another thread.
        """
        made = copy.copy(self)
        names = text(data if isinstance(data, str) else ",".join(data))
        made._options = CallOptions(ms(timeout), fresh, data=names, node=text(node))
        made._output = output
        return made

    def _describe(self, connection: Connection) -> tuple[bytes, Codec]:
        info = TaskInfo()
        check(lib.grid_describe(connection.handle, self._task, byref(info)))
        self._codecs[:] = [codec_of(info.signature)]
        return info.pinned_name, codec_of(info.signature)

    def _encode(self, arguments: tuple[Any, ...]) -> tuple[Codec, bytes]:
        """A newer version may have other types than it last saw."""
        for codec in self._codecs[:1]:
            try:
                return codec, codec.encode(self.name, arguments)
            except TypeError:
                pass
        codec = self._describe(self._connection)[1]
        return codec, codec.encode(self.name, arguments)

    def _mend(self, arguments: tuple[Any, ...], connection: Connection, used: Codec,
              failure: Error) -> tuple[Codec, bytes]:
        """Encodes anew a call that was refused for types that have changed, and so has not run."""
        if failure.status != "invalid":
            raise failure
        codec = self._describe(connection)[1] if self._codecs[0] is used else self._codecs[0]
        if codec is used:
            raise failure
        return codec, codec.encode(self.name, arguments)

    def _call(self, codec: Codec, encoded: bytes) -> Any:
        reply = c_void_p()
        future = self._connection.finish(lib.grid_encoded_start, self._task, codec.signature,
                                         Bytes.of(encoded), byref(self._options))
        check(lib.grid_future_collect(future, byref(reply)))
        return codec.decode(take_bytes(reply))

    def __call__(self, *arguments: Any) -> Any:
        if self._output:
            future = self.submit(*arguments)
            try:
                return future.result()
            finally:
                future.cancel()
        codec, encoded = self._encode(arguments)
        while True:
            try:
                return self._call(codec, encoded)
            except Invalid as failure:
                codec, encoded = self._mend(arguments, self._connection, codec, failure)

    def submit(self, *arguments: Any) -> Future[Any]:
        """Returns at once. Cancelling the future stops the task, even if that has started."""
        codec, encoded = self._encode(arguments)
        digest = hash(encoded)

        def mend(connection: Connection, used: Codec, failure: Error) -> tuple[Codec, bytes]:
            mended = self._mend(arguments, connection, used, failure)
            if hash(codec.encode(self.name, arguments)) != digest:
                raise Invalid(f"the types of {self.name} have changed, and so has an argument "
                              "since it was submitted: submit it again", "invalid")
            return mended

        options = CallOptions.from_buffer_copy(self._options)
        return self._dispatcher().start(Call(self._task, codec, options, mend, self._output),
                                        encoded)

    def aio(self, *arguments: Any) -> asyncio.Future[Any]:
        """The call, to be awaited."""
        return asyncio.wrap_future(self.submit(*arguments))

    def _encode_all(self, codec: Codec, iterables: tuple[Iterable[Any], ...]) -> Iterator[bytes]:
        if not iterables:
            raise TypeError(f"give an iterable for each argument of {self.name}")
        if self._output:
            raise TypeError("output is for single calls: grid job logs has what a batch prints")
        return (codec.encode(self.name, arguments) for arguments in zip(*iterables))

    def map(self, *iterables: Iterable[Any], timeout: float | None = None,
            keep_going: bool = False) -> Iterator[Any]:
        """As the built-in map, on every slot: lazy, in order, and in bounded memory.

        `timeout` is for the whole. With `keep_going`, an item's failure is yielded, not raised.
        """
        pinned, codec = self._describe(self._connection)
        return Mapping(self._connection, pinned, self._options, self._encode_all(codec, iterables),
                       not all(isinstance(one, Sized) for one in iterables),
                       codec.decode).results(timeout, keep_going)

    def _job_options(self, priority: int, delay: float | None, attempts: int,
                     key: str | None) -> Any:
        if self._options.node:
            raise Invalid("a job cannot name its node: give the module a tag", "invalid")
        return byref(JobOptions(whole(priority, 16, True), ms(delay), whole(attempts, 16),
                                self._options.timeout_ms, self._options.fresh, text(key),
                                data=self._options.data))

    def job(self, *arguments: Any, priority: int = 0, delay: float | None = None,
            attempts: int = 3, key: str | None = None) -> Job:
        """A call that the grid keeps until it has run."""
        (pinned, codec), number = self._describe(self._connection), c_uint64()
        check(lib.grid_submit(self._connection.handle, pinned,
                              Bytes.of(codec.encode(self.name, arguments)),
                              self._job_options(priority, delay, attempts, key), byref(number)))
        return Job(self._connection, number.value)

    def batch(self, *iterables: Iterable[Any], priority: int = 0, delay: float | None = None,
              attempts: int = 3, key: str | None = None) -> Job:
        """A map as one job. None of it runs unless all of it is submitted."""
        (pinned, codec), number = self._describe(self._connection), c_uint64()
        batch = Handle(lib.grid_batch_discard, self._connection.handle)
        check(lib.grid_batch_open(self._connection.handle, pinned,
                                  self._job_options(priority, delay, attempts, key), batch.out))
        try:
            for encoded in self._encode_all(codec, iterables):
                check(lib.grid_batch_add(batch, Bytes.of(encoded), None))
            check(lib.grid_batch_submit(batch.release(), byref(number)))
        finally:
            batch.close()
        return Job(self._connection, number.value)
