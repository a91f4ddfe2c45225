"""Jobs, which any client can collect by their id, also after a restart."""
from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from ctypes import byref
from dataclasses import dataclass
from typing import Any

from ._codec import codec_of
from ._job_future import FAILED, STATES, JobFuture
from ._native import (CANCELLED, CONFLICT, OK, PENDING, Callback, Collector, OnOutput, OnResult,
                      OnStatus, check, counted, error, lib, ms, positive, report, text, wait_ms,
                      whole)
from ._output import Output, Printer, to_stderr
from ._progress import bar_for
from ._waiting import Connection, Emit, Window
from .errors import Error, Invalid, Timeout, of_item

_PEEK = 1


@dataclass(frozen=True)
class JobStatus:
    """`done` of `total` is the progress that a single job's task reports, or a batch's items."""

    state: str
    items: int
    finished: int
    failed: int
    is_batch: bool
    signature: bytes
    done: int
    total: int
    note: str


@dataclass
class _Result:
    value: Any


_Update = JobStatus | _Result | Error | bytes  # the last is a piece of the log


class Job(JobFuture):
    """A future whose results stay on the grid until they are read. What it prints goes to `output`
    while they are collected."""

    def __init__(self, connection: Connection, id: int, output: Output | None = to_stderr) -> None:
        super().__init__(connection, whole(id, 64))
        self.is_repeat = False  # its submit found it by its key
        self._printer = Printer(output) if output else None
        self._printed_size = 0  # the log comes from its start each time

    def __repr__(self) -> str:
        return f"<grid job {self.id}>"

    def _collect(self, with_results: bool, timeout: float | None = None, start: int = 0,
                 peek: bool = False) -> Iterator[_Update]:
        """Gives its status first and now and then, and else its log and its results."""
        def produce(emit: Emit[_Update]) -> None:
            codec, is_batch, count = codec_of(b""), False, 0

            def tell_status(now: Any) -> bool:
                nonlocal codec, is_batch, count
                codec, is_batch, count = codec_of(now.signature), now.is_batch, now.item_count
                return emit(JobStatus(STATES[now.state], now.item_count, now.finished_count,
                                      now.failed_count, is_batch, now.signature, now.done,
                                      now.total, now.note.decode(errors="backslashreplace"))
                            ) and with_results

            def tell_result(one: Any) -> bool:
                # With the last the job counts as read, so that waits until the others have been.
                size = Window.SIZE if one.index + 1 == count else one.output.size
                try:
                    if one.status:
                        raise error(one.status, one.reason)
                    return emit(_Result(codec.read(one.output)), size)
                except Error as failure:
                    return emit(of_item(failure, one.index) if is_batch else failure, size)

            on_status, on_result = Callback(tell_status), Callback(tell_result)
            collector = Collector(on_status=OnStatus(on_status), first_index=start,
                                  flags=_PEEK * peek)
            if with_results:
                collector.on_result = OnResult(on_result)
            if with_results and self._printer:
                collector.on_output = OnOutput(lambda _, piece: emit(piece.read(), piece.size))
            status = lib.grid_job_collect(self._connection.handle, self.id, wait_ms(timeout),
                                          byref(collector))
            if status == PENDING:
                raise Timeout(f"job {self.id} has not ended after {timeout} s", "timeout")
            on_status.check(OK)
            on_result.check(status, OK if with_results else CANCELLED)
        return self._connection.stream(produce)

    def _follow(self, timeout: float | None = None, start: int = 0, peek: bool = False
                ) -> Generator[JobStatus | _Result | Error, None, None]:
        """Prints the part of the log that is new, shows the progress, and gives the rest."""
        log_size, state, bar = 0, "open", bar_for(f"job {self.id}")
        try:
            for update in self._collect(True, timeout, start, peek):
                if isinstance(update, JobStatus):
                    state = update.state
                    if bar:
                        bar.update(update.total if state == "done" else update.done, update.total)
                if not isinstance(update, bytes):
                    yield update
                elif self._printer:
                    unseen = update[max(self._printed_size - log_size, 0):]
                    log_size += len(update)
                    self._printed_size += len(unseen)
                    self._printer.print(unseen)
        finally:
            if bar:
                bar.close()
        if self._printer:
            self._printer.finish()
        self._note(STATES.index(state))

    def status(self) -> JobStatus:
        status = next(self._collect(False))
        assert isinstance(status, JobStatus)
        return status

    def details(self) -> dict[str, Any]:
        """As `grid job show --json` gives them."""
        return _with_number(report(lib.grid_job_show, self._connection.handle, self.id))

    def log(self) -> str:
        """What it has printed so far."""
        def produce(emit: Emit[bytes]) -> None:
            collector = Collector(on_output=OnOutput(lambda _, piece: emit(piece.read())))
            check(lib.grid_job_collect(self._connection.handle, self.id, 0, byref(collector)),
                  PENDING)
        return b"".join(self._connection.stream(produce)).decode(errors="backslashreplace")

    def exception(self, timeout: float | None = None) -> BaseException | None:
        """Waits, and gives its failure, or a batch's first. This does not count as reading it."""
        if (failure := self._exception or super().exception(timeout)) is not FAILED:
            return failure
        return next((update for update in self._collect(True, 0, peek=True)
                     if isinstance(update, Error)), Error(str(FAILED)))

    def result(self, timeout: float | None = None, *, peek: bool = False) -> Any:
        """Waits, and ends as the call would. After a timeout or Ctrl-C the job goes on. With `peek`
        it does not count as read."""
        outcome: _Result | Error = Error(f"job {self.id} has ended with no result")
        for update in self._follow(timeout, peek=peek):
            if not isinstance(update, JobStatus):
                outcome = update
            elif update.is_batch:
                raise Invalid(f"job {self.id} is a batch: use results()", "invalid")
        if isinstance(outcome, Error):
            raise outcome
        return outcome.value

    def results(self, keep_going: bool = False, *, start: int = 0, peek: bool = False,
                timeout: float | None = None) -> Iterator[Any]:
        """A batch's, in order, from the index `start`. With `keep_going`, an item's failure is
        yielded, not raised."""
        count, taken_count = 0, whole(start, 32)
        with closing(self._follow(timeout, start, peek)) as stream:
            for update in stream:
                if isinstance(update, JobStatus):
                    count = update.items
                    continue
                if (taken_count := taken_count + 1) == count:
                    deque(stream, 0)  # its consumer may not come back, as zip does not
                if isinstance(update, Error) and not keep_going:
                    raise update
                yield update.value if isinstance(update, _Result) else update

    def cancel(self) -> bool:
        """Returns False if it has ended otherwise."""
        return check(lib.grid_job_cancel(self._connection.handle, self.id), CONFLICT) \
            or self._ask() == "cancelled"

    def remove(self) -> None:
        """Drops one that has ended, with its results."""
        check(lib.grid_job_remove(self._connection.handle, self.id))

    def retry(self, latest: bool = False) -> int:
        """Runs again what failed or was cancelled, and says how many items that is."""
        count = counted(lib.grid_job_retry, self._connection.handle, self.id, latest)
        self._reopen()
        return count


def _with_number(job: dict[str, Any]) -> dict[str, Any]:
    """A report has the id as text, for the sake of JSON."""
    return {**job, "id": int(job["id"])}


def listed(connection: Connection, state: str | None, task: str | None, since: float | None,
           most: int | None) -> list[dict[str, Any]]:
    jobs = report(lib.grid_job_list_since, connection.handle, text(state), text(task), ms(since),
                  2**64 - 1 if most is None else positive(most))
    return list(map(_with_number, jobs))


def in_bulk(function: Callable[..., int], connection: Connection, state: str | None,
            task: str | None, since: float | None, *options: bool) -> int:
    """Returns how many jobs it has changed."""
    if "" in (state, task) or (since is not None and not ms(since)):
        raise ValueError("an empty state or task, or a time of zero, would choose too many jobs")
    return counted(function, connection.handle, text(state), text(task), ms(since), *options)
