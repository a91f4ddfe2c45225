"""A task, as something to call."""
from __future__ import annotations

import asyncio
import copy
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import CancelledError, Future
from ctypes import byref, c_bool, c_uint64, pointer
from functools import cached_property, partial
from typing import Any

from . import _progress
from ._arrays import is_table, items_of, snapshot
from ._calls import BlockingCall, Call
from ._codec import Codec, codec_of
from ._dispatcher import Dispatchers
from ._introspection import Computed, task_help, task_signature
from ._mapping import Mapping, Results
from ._native import (Bytes, CallOptions, Handle, JobOptions, Target, TaskInfo, check, extension,
                      lib, ms, text, whole)
from ._ndarrays import make_array
from ._output import Output, Printer, to_stderr
from ._waiting import SLICE_MS, Connection
from .errors import Cancelled, Error, Invalid, of_item
from .jobs import Job
from .refs import Ref

_UNCHANGED: Any = object()
_PLAIN = frozenset((float, int, bool, str, bytes, list, dict))


def _has_refs(arguments: tuple[Any, ...]) -> bool:
    return not _PLAIN.issuperset(map(type, arguments)) \
        and any(isinstance(one, (Ref, Future, asyncio.Future)) for one in arguments)


def _contents(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """A job is stored with its arguments, as a reference does not outlast its client."""
    return tuple(one.get() if isinstance(one, Ref) else one.result() if isinstance(one, Future)
                 else one for one in arguments) if _has_refs(arguments) else arguments


@dataclasses.dataclass(frozen=True)
class _Options:
    timeout_ms: int = 0
    deadline_ms: int = 0
    fresh: bool = False
    data: bytes | None = None
    node: bytes | None = None
    output: Output | None = to_stderr

    @cached_property
    def target(self) -> Target:
        return (self.deadline_ms, self.fresh, self.data, self.node, self.timeout_ms,
                self.output is not None)

    def for_map(self) -> CallOptions:
        return CallOptions(self.deadline_ms, self.fresh, data=self.data, node=self.node,
                           run_limit_ms=self.timeout_ms)

    def refuse_deadline(self, work: str) -> None:
        if self.deadline_ms:
            raise Invalid(f"{work} cannot have a deadline: limit the wait for its results",
                          "invalid")

    def printer(self) -> Printer | None:
        return None if self.output is None else Printer(self.output)


class Function:
    """A typed function takes its arguments. A bytes task takes one buffer or str, or nothing."""

    __doc__ = Computed(lambda self: task_help(self._connection, self.name), __doc__)  # type: ignore
    __signature__ = Computed(lambda self: task_signature(self._connection, self.name))

    def __init__(self, connection: Connection, dispatchers: Dispatchers, name: str) -> None:
        self.name = name
        self._connection, self._dispatchers = connection, dispatchers
        self._task = text(name) or b""
        self._codecs: list[Codec] = []  # the latest known, which its copies share
        self._options = _Options()

    def __repr__(self) -> str:
        return f"<grid function {self.name}>"

    def options(self, *, timeout: float | None = _UNCHANGED, deadline: float | None = _UNCHANGED,
                fresh: bool = _UNCHANGED, data: str | Iterable[str] | None = _UNCHANGED,
                node: str | None = _UNCHANGED, output: Output | None = _UNCHANGED) -> Function:
        """The same task with these options, and with any others that it has. None clears one.

        `timeout` is how long the task may run once it has started. `deadline` is the time to a
        call's result, queueing included. `data` names data sets. `output` is given what the task
        prints, in place of sys.stderr.
        """
        changes: dict[str, Any] = {}
        if timeout is not _UNCHANGED:
            changes["timeout_ms"] = ms(timeout)
        if deadline is not _UNCHANGED:
            changes["deadline_ms"] = ms(deadline)
        if fresh is not _UNCHANGED:
            changes["fresh"] = bool(fresh)
        if data is not _UNCHANGED:
            changes["data"] = text(data if isinstance(data, str) else ",".join(data or ()))
        if node is not _UNCHANGED:
            changes["node"] = text(node)
        if output is not _UNCHANGED:
            if output is not None and not callable(output):
                raise TypeError(f"output takes a function, such as sys.stdout.write: {output!r}")
            changes["output"] = output
        made = copy.copy(self)
        made._options = dataclasses.replace(self._options, **changes)
        return made

    def _describe(self, connection: Connection) -> tuple[bytes, Codec]:
        info = TaskInfo()
        check(lib.grid_describe(connection.handle, self._task, byref(info)))
        self._codecs[:] = [codec_of(info.signature)]
        return info.pinned_name, codec_of(info.signature)

    def _apply(self, arguments: tuple[Any, ...], send: Callable[..., None], *first: Any) -> Codec:
        """As Codec.apply. A newer version may have other types than it last saw."""
        for codec in self._codecs[:1]:
            try:
                codec.apply(self.name, arguments, send, *first)
                return codec
            except TypeError:
                pass
        codec = self._describe(self._connection)[1]
        codec.apply(self.name, arguments, send, *first)
        return codec

    def _follow_types(self, connection: Connection, used: Codec, failure: Error) -> None:
        """Raises the failure, unless it is a refusal for types that have changed."""
        if failure.status != "invalid":
            raise failure
        codec = self._describe(connection)[1] if self._codecs[0] is used else self._codecs[0]
        if codec is used:
            raise failure

    def _finish(self, call: BlockingCall) -> Any:
        if not call._wait(SLICE_MS):
            any(call._wait(slice_ms) for slice_ms in self._connection.slices(None))
        if call.printer:
            call.printer.finish()
        return call._take(make_array)

    def __call__(self, *arguments: Any) -> Any:
        options = self._options
        if options.output not in (None, to_stderr) or _has_refs(arguments):
            future = self.submit(*arguments)  # an output may wait, so it needs a thread
            try:
                return future.result()
            finally:
                future.cancel()
        call, has_bar = BlockingCall(), _progress.begin_call(self.name)
        try:
            while True:
                codec = self._apply(arguments, call._send, self._connection.handle, self._task,
                                    options.target, _progress.ON_PROGRESS if has_bar else 0, None)
                try:
                    return self._finish(call)
                except Invalid as failure:
                    self._follow_types(self._connection, codec, failure)
        finally:
            call._drop()
            if has_bar:
                _progress.end_call()

    def _resolve(self, arguments: tuple[Any, ...], may_be_pending: bool) -> tuple[Any, ...]:
        """A future becomes a reference or its result, and a reference becomes this client's."""
        def resolve(given: Any) -> Any:
            if isinstance(given, asyncio.Future):
                given = getattr(given, "_grid_call", given)
            if isinstance(given, Call):
                given = given.as_argument(self._dispatchers, may_be_pending)
            elif isinstance(given, Future):
                given = given.result()
            is_foreign = isinstance(given, Ref) and given._dispatchers is not self._dispatchers
            return Ref.of_name(self._dispatchers, given.name) if is_foreign else given

        try:
            return tuple(map(resolve, arguments))
        except CancelledError:
            raise Cancelled("an argument was cancelled", "cancelled") from None

    def _send(self, call: Call, given: tuple[Any, ...], arguments: tuple[Any, ...]) -> None:
        assert call.dispatcher
        sources = [(one, one.attempt_count) for one in given if isinstance(one, Call)] \
            if call.has_refs else []
        call.resend = partial(self._resend, given, arguments, sources)
        self._apply(arguments, call._send, call.dispatcher.connection.handle, self._task,
                    self._options.target, 0, call.dispatcher.finished)

    def _resend(self, given: tuple[Any, ...], arguments: tuple[Any, ...],
                sources: list[tuple[Call, int]], call: Call, failure: Error) -> None:
        """It may have been refused for types that have changed: its own, or those of a call that is
        its argument. Its large arguments are still as they were, and the others must be."""
        assert call.dispatcher
        connection, (signature, checksum, shared) = call.dispatcher.connection, call._sent
        if all(source.attempt_count == count for source, count in sources):
            self._follow_types(connection, codec_of(signature), failure)
        given, arguments = (tuple(kept or one for kept, one in zip(shared or (), these)) if shared
                            else these for these in (given, arguments))
        now = codec_of(signature).apply(self.name, arguments, extension.describe, connection.handle)
        if now[1] != checksum:
            raise Invalid(f"the types of {self.name} have changed, and so has an argument since it "
                          "was submitted: submit it again", "invalid")
        call.attempt_count += 1
        self._send(call, given, self._resolve(given, True))

    def _start(self, given: tuple[Any, ...], is_awaited: bool) -> Future[Any]:
        call, arguments, dispatcher = Call(), given, self._dispatchers()
        call.dispatchers, call.printer = self._dispatchers, self._options.printer()
        call.is_awaited = is_awaited
        if _has_refs(given):
            call.has_refs = True
            try:
                arguments = self._resolve(given, True)
            except Exception as failure:  # an argument's, which is then this call's too
                call.fail(failure)
                return call
        dispatcher.start(call, self._send, call, given, arguments)
        return call

    def submit(self, *arguments: Any) -> Future[Any]:
        """Returns at once. Cancelling the future stops the task, even if that has started."""
        return self._start(arguments, is_awaited=False)

    def aio(self, *arguments: Any) -> asyncio.Future[Any]:
        """The call, to be awaited."""
        call = self._start(arguments, is_awaited=True)
        awaited = asyncio.wrap_future(call)
        setattr(awaited, "_grid_call", call)
        return awaited

    def _columns(self, codec: Codec, iterables: Iterable[Iterable[Any]]) -> list[Iterator[Any]]:
        """One for each argument. A DataFrame gives a value its rows, or else is its columns."""
        columns: list[Iterable[Any]] = []
        for given in iterables:
            if is_table(given) and not codec.takes_value(len(columns)):
                columns += (items_of(column) for _, column in given.items())
            else:
                columns.append(items_of(given))
        if not columns:
            raise TypeError(f"give an iterable for each argument of {self.name}")
        codec.check_count(self.name, len(columns))
        return [iter(column) for column in columns]

    def _map(self, iterables: tuple[Iterable[Any], ...], timeout: float | None, keep_going: bool,
             is_unordered: bool) -> Results:
        self._options.refuse_deadline("a map")
        pinned, codec = self._describe(self._connection)
        mapping = Mapping(self._dispatchers(), self.name, codec, self._options.printer(),
                          keep_going, is_unordered,
                          is_finite=any(isinstance(one, Sized) for one in iterables))
        mapping.total = _progress.count_of(iterables)
        return mapping.start(pinned, self._options.for_map(),
                             self._columns(codec, map(snapshot, iterables)), timeout,
                             lambda item: self._resolve(item, False) if _has_refs(item) else item)

    def map(self, *iterables: Iterable[Any], timeout: float | None = None,
            keep_going: bool = False) -> Results:
        """As an Executor's map: it starts at once, on every slot, and gives results in order.

        `timeout` counts from now, and limits the waits for results. With `keep_going`, an item's
        failure is yielded, not raised. The iterables are read on another thread, as there is room.
        """
        return self._map(iterables, timeout, keep_going, is_unordered=False)

    def map_unordered(self, *iterables: Iterable[Any], timeout: float | None = None,
                      keep_going: bool = False) -> Results:
        """As map, but it gives a pair of the index and the result as each item finishes."""
        return self._map(iterables, timeout, keep_going, is_unordered=True)

    def _job_options(self, priority: int, delay: float | None, attempts: int, key: str | None,
                     keep: float | None, *texts: str | None) -> JobOptions:
        self._options.refuse_deadline("a job")
        if self._options.node:
            raise Invalid("a job cannot name its node: give the module a tag", "invalid")
        return JobOptions(whole(priority, 16, True), ms(delay), whole(attempts, 16),
                          self._options.timeout_ms, self._options.fresh, *map(text, (key, *texts)),
                          data=self._options.data, keep_ms=ms(keep), is_repeat=pointer(c_bool()))

    def _submitted(self, number: c_uint64, options: JobOptions) -> Job:
        job = Job(self._connection, number.value, self._options.output)
        job.is_repeat = options.is_repeat[0]
        if job.is_repeat:
            to_stderr(f"grid: nothing was submitted, as job {job.id} has this key already, and is "
                      f"{job.status().state}\n")
        return job

    def job(self, *arguments: Any, priority: int = 0, delay: float | None = None,
            attempts: int = 3, key: str | None = None, keep: float | None = None,
            reply_to: str | None = None, correlation: str | None = None,
            note: str | None = None) -> Job:
        """A call that the grid keeps until it has run."""
        options = self._job_options(priority, delay, attempts, key, keep, reply_to, correlation,
                                    note)
        (pinned, codec), number = self._describe(self._connection), c_uint64()
        check(lib.grid_submit(self._connection.handle, pinned,
                              Bytes.of(codec.encode(self.name, _contents(arguments))),
                              byref(options), byref(number)))
        return self._submitted(number, options)

    def batch(self, *iterables: Iterable[Any], priority: int = 0, delay: float | None = None,
              attempts: int = 3, key: str | None = None, keep: float | None = None,
              reply_to: str | None = None, correlation: str | None = None,
              note: str | None = None, labels: Iterable[str] = ()) -> Job:
        """A map as one job. None of it runs unless all of it is submitted. The command shows an
        item's label with its result."""
        options = self._job_options(priority, delay, attempts, key, keep, reply_to, correlation,
                                    note)
        (pinned, codec), number = self._describe(self._connection), c_uint64()
        batch = Handle(lib.grid_batch_discard, self._connection.handle)
        check(lib.grid_batch_open(self._connection.handle, pinned, byref(options), batch.out))
        try:
            names = iter(labels)
            for index, arguments in enumerate(zip(*self._columns(codec, iterables))):
                try:
                    encoded = codec.encode(self.name, _contents(arguments))
                    check(lib.grid_batch_add(batch, Bytes.of(encoded), text(next(names, None))))
                except (TypeError, Invalid) as failure:
                    raise of_item(failure, index) from None
            check(lib.grid_batch_submit(batch.release(), byref(number)))
        finally:
            batch.close()
        return self._submitted(number, options)
