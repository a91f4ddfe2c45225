"""The client, from which everything else is reached."""
from __future__ import annotations

import functools
import os
import threading
from collections.abc import Iterable
from concurrent.futures import Executor, Future
from ctypes import create_string_buffer
from typing import Any, BinaryIO

from ._codec import as_bytes
from ._dispatcher import Dispatcher
from ._mapping import Results
from ._native import PINNED_DATA_SIZE, check, lib, memfd, text
from ._output import Output, to_stderr
from ._waiting import Connection
from .bulletins import Bulletins
from .cache import Cache
from .functions import Function
from .jobs import Job, in_bulk
from .queues import Queue
from .spaces import Space

_Path = str | os.PathLike[str]


def _open(source: Any) -> BinaryIO:
    if isinstance(source, (str, os.PathLike)):
        return open(source, "rb")
    contents = as_bytes(source)
    file = open(memfd(), "w+b")
    file.write(contents)
    file.seek(0)
    return file


class _Futures:
    """Makes the dispatcher when it is first needed, since many programs only block."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._lock = connection, threading.Lock()
        self.made: Dispatcher | None = None

    def __call__(self) -> Dispatcher:
        with self._lock:
            if not self.made and self._connection.handle:
                self.made = Dispatcher(self._connection)
            assert self.made
            return self.made

    def __del__(self) -> None:
        if self.made:
            self.made.close(wait=False, cancel=False)


class Module:
    """Its attributes, or items, are its tasks."""

    def __init__(self, connection: Connection, futures: _Futures, name: str) -> None:
        self.__function = functools.cache(
            lambda task: Function(connection, futures, f"{name}.{task}"))

    def __getitem__(self, task: str) -> Function:
        return self.__function(task)

    def __getattr__(self, task: str) -> Function:
        if task.startswith("_"):
            raise AttributeError(task)
        return self[task]


class Client(Executor):
    """A connection, which threads may share. `client.demo` and `client["demo@1.0.0"]` are modules.

    With no credential file it takes the one that GRID_CREDENTIAL names, or else the local node.
    """

    def __init__(self, credential: _Path | None = None) -> None:
        self._connection = Connection(None if credential is None else os.path.abspath(credential))
        self._futures = _Futures(self._connection)
        self._modules: dict[str, Module] = {}

    def __getitem__(self, module: str) -> Module:
        if module not in self._modules:
            self._modules[module] = Module(self._connection, self._futures, module)
        return self._modules[module]

    def __getattr__(self, module: str) -> Module:
        if module.startswith("_"):
            raise AttributeError(module)
        return self[module]

    __iter__ = None  # or [] would make it seem a sequence

    def function(self, task: str | Function) -> Function:
        """Takes MODULE.TASK or MODULE@VERSION.TASK."""
        if isinstance(task, Function):
            return task
        if not isinstance(task, str) or "." not in task:
            raise TypeError(f"expected a task, such as client.demo.add or 'demo.add': {task!r}")
        module, _, name = task.rpartition(".")
        return self[module][name]

    def submit(self, task: str | Function, /,  # type: ignore[override]
               *arguments: Any) -> Future[Any]:
        return self.function(task).submit(*arguments)

    def map(self, task: str | Function, *iterables: Iterable[Any],  # type: ignore[override]
            timeout: float | None = None, chunksize: int = 1,
            keep_going: bool = False) -> Results:
        """See Function.map. The grid batches items by itself, whatever the `chunksize`."""
        if chunksize < 1:
            raise ValueError("chunksize must be >= 1.")
        return self.function(task).map(*iterables, timeout=timeout, keep_going=keep_going)

    def map_unordered(self, task: str | Function, *iterables: Iterable[Any],
                      timeout: float | None = None, keep_going: bool = False) -> Results:
        """See Function.map_unordered."""
        return self.function(task).map_unordered(*iterables, timeout=timeout, keep_going=keep_going)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Closes it. Futures and maps run to their end, unless they are cancelled. After that,
        whatever is taken and not settled is given back."""
        self._connection.is_closing = True
        if cancel_futures or not self._futures.made:
            self._connection.close()
        if self._futures.made:
            self._futures.made.close(wait, cancel_futures, then=self._connection.close)

    close = shutdown

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.shutdown(cancel_futures=kind is not None)

    def job(self, id: int, *, output: Output | None = to_stderr) -> Job:
        """Any job, by its id. `output` is as in Function.options."""
        return Job(self._connection, id, output)

    def cancel_jobs(self, *, state: str | None = None, task: str | None = None,
                    since: float | None = None) -> int:
        """Those of a state, of a module or task, and submitted within so many seconds. One of these
        at least must be given. Says how many jobs it has changed."""
        return in_bulk(lib.grid_jobs_cancel, self._connection, state, task, since)

    def retry_jobs(self, *, state: str | None = None, task: str | None = None,
                   since: float | None = None, latest: bool = False) -> int:
        """See cancel_jobs."""
        return in_bulk(lib.grid_jobs_retry, self._connection, state, task, since, latest)

    def remove_jobs(self, *, state: str | None = None, task: str | None = None,
                    since: float | None = None) -> int:
        """See cancel_jobs."""
        return in_bulk(lib.grid_jobs_remove, self._connection, state, task, since)

    def queue(self, channel: str) -> Queue:
        return Queue(self._connection, channel)

    def cache(self, channel: str) -> Cache:
        return Cache(self._connection, channel)

    def bulletins(self, channel: str) -> Bulletins:
        return Bulletins(self._connection, channel)

    def space(self, name: str) -> Space:
        return Space(self._connection, name)

    def put_data(self, name: str, source: Any) -> str:
        """Stores a data set, from a file's path or from a buffer such as an array. Returns a name
        that stands for these very contents. Work that has been submitted keeps the old ones."""
        pinned = create_string_buffer(PINNED_DATA_SIZE)
        with _open(source) as file:
            if self._futures.made:
                self._futures.made.catch_up()
            check(lib.grid_data_put_and_pin(self._connection.handle, text(name), file.fileno(),
                                            pinned))
        return pinned.value.decode()
