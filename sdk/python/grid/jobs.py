"""Jobs, which any client can collect by their id, also after a restart."""
from __future__ import annotations

from collections.abc import Callable, Iterator
from ctypes import byref, c_uint64, c_void_p
from dataclasses import dataclass
from typing import Any

from ._codec import codec_of
from ._native import (CANCELLED, OK, PENDING, Collector, OnResult, OnStatus, check, error, lib,
                      take_bytes, whole)
from ._waiting import Connection
from .errors import Invalid, Timeout

_STATES = "open", "delayed", "queued", "running", "done", "failed", "cancelled"
_FOREVER = -1


@dataclass(frozen=True)
class JobStatus:
    state: str
    items: int
    finished: int
    failed: int
    is_batch: bool
    signature: bytes


class Job:
    def __init__(self, connection: Connection, id: int) -> None:
        self.id = whole(id, 64)
        self._connection = connection

    def __repr__(self) -> str:
        return f"<grid job {self.id}>"

    def _collect(self, with_results: bool) -> Iterator[Any]:
        """Gives a JobStatus first and now and then, and each result as bytes or as an Error."""
        def produce(emit: Callable[[Any], bool]) -> None:
            def on_status(_: object, told: Any) -> int:
                now = told[0]
                status = JobStatus(_STATES[now.state], now.item_count, now.finished_count,
                                   now.failed_count, now.is_batch, now.signature)
                return OK if emit(status) and with_results else CANCELLED

            def on_result(_: object, told: Any) -> int:
                one = told[0]
                outcome = error(one.status, one.reason) if one.status else one.output.read()
                return OK if emit(outcome) else CANCELLED

            collector = Collector(OnResult(on_result) if with_results else OnResult(0),
                                  on_status=OnStatus(on_status))
            check(lib.grid_job_collect(self._connection.handle, self.id, _FOREVER,
                                       byref(collector)), OK if with_results else CANCELLED)
        return self._connection.stream(produce)

    def status(self) -> JobStatus:
        status: JobStatus = next(self._collect(False))
        return status

    def result(self, timeout: float | None = None) -> Any:
        """Waits, and ends as the call would. After a timeout or Ctrl-C the job goes on."""
        reply, status = c_void_p(), self.status()
        if status.is_batch:
            raise Invalid(f"job {self.id} is a batch: use results()", "invalid")
        for wait_ms in self._connection.slices(timeout):
            if check(lib.grid_job_wait(self._connection.handle, self.id, wait_ms, byref(reply)),
                     PENDING):
                return codec_of(status.signature).decode(take_bytes(reply))
        raise Timeout(f"job {self.id} has not ended after {timeout} s", "timeout")

    def results(self, keep_going: bool = False) -> Iterator[Any]:
        """A batch's, in order. With `keep_going`, an item's failure is yielded, not raised."""
        for told in self._collect(True):
            if isinstance(told, JobStatus):
                decode = codec_of(told.signature).decode
            elif isinstance(told, bytes):
                yield decode(told)
            elif keep_going:
                yield told
            else:
                raise told

    def cancel(self) -> None:
        check(lib.grid_job_cancel(self._connection.handle, self.id))

    def retry(self, latest: bool = False) -> int:
        """Runs again what failed or was cancelled, and says how many items that is."""
        count = c_uint64()
        check(lib.grid_job_retry(self._connection.handle, self.id, latest, byref(count)))
        return count.value
