"""The side of a job that concurrent.futures sees."""
from __future__ import annotations

import threading
from concurrent.futures import Future
from functools import partial
from typing import Any

from ._job_watcher import state_now, watch
from ._native import JOB_DONE
from ._waiting import Connection
from .errors import Error

STATES = "open", "delayed", "queued", "running", "done", "failed", "cancelled"
FAILED = Error("the job has failed")  # stands for the cause, which is fetched only when asked for


class JobFuture(Future[Any]):
    """It is done once the job has ended. It is watched only from when something waits for that."""

    _done_callbacks: list[object]
    _waiters: list[object]

    def __init__(self, connection: Connection, id: int) -> None:
        super().__init__()
        self.id, self._connection = id, connection
        self._round = 0  # rises each time that it is pending again
        self._is_watched = self._has_ended = self._is_lost = False

    @property
    def _condition(self) -> threading.Condition:
        """Future's methods, `wait` and `as_completed` all begin here."""
        with self._changed:
            if self._is_lost and not self._waiters:  # all have heard, and the node may be back
                self._reopen()
            if not self._is_watched:
                self._watch()
        return self._changed

    @_condition.setter
    def _condition(self, condition: threading.Condition) -> None:
        self._changed = condition

    @property
    def _result(self) -> Any:
        """For whatever reads this in place of `result`. The result itself is on the grid."""
        return self.result() if self._state == "FINISHED" and not self._exception else None

    @_result.setter
    def _result(self, _: None) -> None:
        pass

    def _watch(self) -> None:
        self._is_watched = True
        watch(self._connection, self.id, partial(self._end, self._round))

    def _end(self, round: int, end: int | Error) -> None:
        with self._changed:
            if self._has_ended or round != self._round:
                return
            self._has_ended = self._is_watched = True
        if isinstance(end, Error):
            self.set_exception(end)
            self._is_lost = True
        elif STATES[end] == "cancelled":
            super().cancel()
            self.set_running_or_notify_cancel()
        else:
            self.set_exception(FAILED) if STATES[end] == "failed" else self.set_result(None)

    def _note(self, state: int) -> str:
        if state >= JOB_DONE:
            self._end(self._round, state)
        return STATES[state]

    def _reopen(self) -> None:
        with self._changed:
            was_watched = self._is_watched and not self._has_ended
            if self._has_ended:
                self._state, self._exception, self._done_callbacks = "PENDING", None, []
            self._round += 1
            self._is_watched = self._has_ended = self._is_lost = False
            if was_watched:  # and what that hears may be of the round before
                self._watch()

    def _ask(self) -> str:
        return self._note(state_now(self._connection, self.id))

    def done(self) -> bool:
        return self._state != "PENDING" or self._ask() in STATES[JOB_DONE:]

    def running(self) -> bool:
        return self._state == "PENDING" and self._ask() == "running"

    def cancelled(self) -> bool:
        return self._ask() == "cancelled" if self._state == "PENDING" else self._state != "FINISHED"
