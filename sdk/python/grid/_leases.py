"""A take is held until it is settled or its client closes, even if nothing refers to it."""
from __future__ import annotations

import atexit
import math
import threading
import time
from collections.abc import Callable
from ctypes import c_void_p
from typing import Any

from ._native import Handle, check, ms
from ._waiting import Connection
from .errors import Cancelled, Invalid

_GRACE = 60  # seconds by which the grid's end of a lease may be later than ours, as after a restart


class Lease:
    """On a message or a tuple. Freeing its handle gives it back."""

    _held: dict[Lease, float] = {}  # each with the time after which it is sure to have ended
    _prune_count = 64

    def __init__(self, handle: Handle | None) -> None:
        self._handle = handle
        self._lock = threading.Lock()
        self._is_settled = handle is None

    def hold(self, connection: Connection, seconds: float | None) -> None:
        self._connection = connection
        connection.attach(self)
        self._keep(seconds)

    def _keep(self, seconds: float | None) -> None:
        now, held = time.monotonic(), Lease._held
        held[self] = math.inf if seconds is None else now + seconds + _GRACE
        if len(held) >= Lease._prune_count:
            for lease, until in held.copy().items():
                if until < now:
                    held.pop(lease, None)
            Lease._prune_count = 2 * len(held) + 64

    def _open_handle(self) -> Handle:
        handle = self._handle
        if self._is_settled:
            raise Invalid("it has been settled already, or has no lease", "invalid")
        if handle is None:
            raise Cancelled("the client is closed, which gave back all that it had taken",
                            "cancelled")
        return handle

    def is_due(self, failure: BaseException | None) -> bool:
        """Whether a `with` block that ends so is to settle it. If it has been given back, a block
        that succeeded must hear of that, and one that failed has got what it wanted."""
        return not self._is_settled and (failure is None or self._handle is not None)

    def _give_up(self) -> Handle:
        with self._lock:
            handle = self._open_handle()
            self._is_settled = True
            self.close()
        return handle

    def settle(self, function: Callable[..., int], *arguments: Any) -> None:
        """With a function that frees the handle."""
        handle = self._give_up()
        status = function(handle.release(), *arguments)
        handle.close()
        check(status)

    @staticmethod
    def settle_all(leases: list[Lease], function: Callable[..., int]) -> None:
        """With a function that frees an array of handles. If any is settled already, none is."""
        handles = [lease._open_handle() for lease in leases]
        if len(set(handles)) < len(handles):
            raise Invalid("the same one is given twice", "invalid")
        pointers = (c_void_p * len(leases))(*(lease._give_up().release() for lease in leases))
        check(function(pointers, len(pointers)))

    def extend(self, function: Callable[..., int], seconds: float) -> None:
        with self._lock:
            check(function(self._open_handle(), ms(seconds)))
            self._keep(seconds)

    def close(self) -> None:
        """It takes no lock, as a signal's handler may close the client."""
        self._handle = None
        Lease._held.pop(self, None)

    @staticmethod
    def close_all() -> None:
        """So that a program's end costs a message no attempt."""
        for lease in Lease._held.copy():
            lease.close()


SETTLED = Lease(None)
atexit.register(Lease.close_all)
