"""The client, from which everything else is reached."""
from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor, Future
from ctypes import create_string_buffer
from typing import Any, overload

from . import _native, _pushing
from ._codec import as_bytes
from ._dispatcher import Dispatchers
from ._files import FilePath, read_all, save
from ._introspection import Computed, module_help, tasks_of
from ._mapping import Results
from ._methods import share_names
from ._native import PINNED_DATA_SIZE, Handle, check, extension, lib, libc, report, text
from ._output import Output, to_stderr
from ._waiting import Connection
from .admin import Admin
from .bulletins import Bulletins
from .cache import Cache
from .errors import Error, Unreachable
from .functions import Function
from .jobs import Job, in_bulk, listed
from .queues import Queue
from .refs import Ref
from .spaces import Space


class Module:
    """Its attributes, or items, are its tasks."""

    __doc__ = Computed(lambda self: module_help(*self._named), __doc__)  # type: ignore

    def __init__(self, connection: Connection, futures: Dispatchers, name: str) -> None:
        self._named = connection, name
        self.__function = functools.cache(
            lambda task: Function(connection, futures, f"{name}.{task}"))

    def __getitem__(self, task: str) -> Function:
        return self.__function(task)

    def __getattr__(self, task: str) -> Function:
        if task.startswith("_"):
            raise AttributeError(task)
        return self[task]

    def __dir__(self) -> list[str]:
        with contextlib.suppress(Error):
            return list(tasks_of(*self._named)[1])
        return []

    def __repr__(self) -> str:
        return f"<grid module {self._named[1]}>"


class Client(Executor):
    """A connection, which threads may share. `client.demo` and `client["demo@1.0.0"]` are modules.

    With no credential file it takes the one that GRID_CREDENTIAL names, or else the local node.
    Given a node's data folder, it connects to that node.
    """

    def __init__(self, credential: FilePath | None = None) -> None:
        self._connection = Connection(None if credential is None else os.path.abspath(credential))
        self._futures = Dispatchers(self._connection)
        self._modules: dict[str, Module] = {}

    def __getitem__(self, module: str) -> Module:
        if module not in self._modules:
            self._modules[module] = Module(self._connection, self._futures, module)
        return self._modules[module]

    def __getattr__(self, module: str) -> Module:
        if module.startswith("_"):
            raise AttributeError(module)
        return self[module]

    def __dir__(self) -> list[str]:
        names = set(super().__dir__())
        with contextlib.suppress(Error):
            names.update(module["name"] for module in self.modules())
        return list(names)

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

    def put(self, value: Any) -> Ref:
        """Copies a value of any size to the grid, once. The Ref stands wherever the value could."""
        return Ref.of_value(self._futures, value)

    def ref(self, name: str) -> Ref:
        """Opens a value by its `Ref.name`."""
        return Ref.of_name(self._futures, name)

    def call_all(self, task: str | Function, /, *arguments: Any,
                 keep_going: bool = False) -> dict[str, Any]:
        """Calls it on each node that serves, all at once, and gives the results by the nodes'
        addresses. With `keep_going`, a node's failure stands for its result."""
        futures = {node["address"]: self.function(task).options(node=node["address"]).submit(
            *arguments) for node in self.status()["nodes"] if node["state"] == "serving"}
        if not futures:
            raise Unreachable("no node is serving", "unreachable")
        try:
            failures = {node: future.exception() for node, future in futures.items()}
        finally:
            for future in futures.values():
                future.cancel()
        return {node: keep_going and failures[node] or future.result()
                for node, future in futures.items()}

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

    def jobs(self, *, state: str | None = None, task: str | None = None,
             since: float | None = None, most: int | None = None) -> list[dict[str, Any]]:
        """Lists all, or the newest `most`. See cancel_jobs for the other arguments."""
        return listed(self._connection, state, task, since, most)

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
        self._futures.catch_up()
        if not isinstance(source, (str, os.PathLike)):
            contents = as_bytes(source.get() if isinstance(source, Ref) else source)
            return extension.data_put(self._connection.handle, text(name), contents)
        pinned = create_string_buffer(PINNED_DATA_SIZE)
        with open(source, "rb") as file:
            check(lib.grid_data_put_and_pin(self._connection.handle, text(name), file.fileno(),
                                            pinned))
        return pinned.value.decode()

    @overload
    def get_data(self, name: str) -> bytes: ...

    @overload
    def get_data(self, name: str, path: FilePath) -> None: ...

    def get_data(self, name: str, path: FilePath | None = None) -> bytes | None:
        """Gives a data set's contents, or saves them in a file."""
        write = functools.partial(lib.grid_data_get, self._connection.handle, text(name))
        if path is None:
            return read_all(write)
        save(write, path)
        return None

    def remove_data(self, name: str) -> None:
        self._futures.catch_up()
        check(lib.grid_data_remove(self._connection.handle, text(name)))

    def push(self, *files: FilePath, flags: Sequence[str] = (), carry: Sequence[FilePath] = (),
             key: FilePath | None = None, passphrase_file: FilePath | None = None,
             activate: bool = True, canary: int | None = None, trial: float = 30) -> dict[str, Any]:
        """As `grid push`. It builds and signs C or C++ sources, with the compiler's `flags`. A
        built module needs its .minisig beside it, or else a `key`. `canary` is a percentage."""
        signed = _pushing.prepare(files, flags, carry, key, passphrase_file)
        self._futures.catch_up()
        return _pushing.send(self._connection.handle, *signed, activate, canary, trial)

    def get_module(self, hash: str, path: FilePath) -> None:
        """Saves the file of a build that is stored and trusted."""
        save(functools.partial(lib.grid_module_get, self._connection.handle, text(hash)), path)

    def failure(self, id: str | int) -> dict[str, Any]:
        """What a task ran with. Takes a crash's id, or a failed job's as JOB or "JOB.ITEM"."""
        fetched = Handle(libc.free)
        check(lib.grid_failure_fetch(self._connection.handle, text(str(id)), fetched.out))
        native = fetched.view(_native.Failure)
        return {**{name: getattr(native, name).decode(errors="backslashreplace")
                   for name in ("module", "version", "hash", "task", "data", "reason")},
                "input": native.input.read(), "timeout_ms": native.timeout_ms or None}

    def admin(self) -> Admin:
        return Admin(self._connection, self._futures.catch_up)

    # Reports, which have the fields of the matching command's --json.

    def status(self, *, figures: bool = False) -> dict[str, Any]:
        """The cluster's. `figures` adds each node's tasks, builds, crashes and cache."""
        return dict(report(lib.grid_cluster_figures if figures else lib.grid_cluster_status,
                           self._connection.handle))

    def node_status(self) -> dict[str, Any]:
        """The connected node's, for which no other node is asked."""
        return dict(report(lib.grid_node_status, self._connection.handle))

    def modules(self) -> list[dict[str, Any]]:
        return list(report(lib.grid_module_list, self._connection.handle))

    def show_module(self, name: str) -> dict[str, Any]:
        """Its versions, and its state on each node."""
        return dict(report(lib.grid_module_show, self._connection.handle, text(name)))

    def data_sets(self) -> list[dict[str, Any]]:
        return list(report(lib.grid_data_list, self._connection.handle))

    def queues(self) -> list[dict[str, Any]]:
        return list(report(lib.grid_queue_stats, self._connection.handle, None))

    def cache_stats(self) -> dict[str, Any]:
        """Of the whole cache, and of each channel."""
        return dict(report(lib.grid_cache_stats, self._connection.handle, None))

    def spaces(self) -> list[dict[str, Any]]:
        return list(report(lib.grid_space_list, self._connection.handle))


share_names(Client, but=("submit", "function"))  # which each future goes through, so they stay fast
