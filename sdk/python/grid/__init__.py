"""The grid's client: calls, maps, jobs, queues, the cache, bulletins and tuple spaces.

    with grid.Client() as client:
        client.demo.add(3, 4)

Times are in seconds. Ctrl-C ends any wait, and cancels the call that was waited for.
"""
from ._mapping import Results
from ._waiting import awaitable
from .admin import Admin
from .bulletins import Bulletins
from .cache import Cache, Entry
from .client import Client, Module
from .errors import (Cancelled, Conflict, Denied, Error, Expired, Full, Invalid, NotFound,
                     OutcomeUnknown, TaskCrashed, TaskError, Timeout, Unreachable)
from .functions import Function
from .jobs import Job, JobStatus
from .listeners import Event, Listener
from .messages import Message
from .queues import Queue
from .refs import Ref
from .spaces import Space, Taken
from .values import Body

__all__ = ["Admin", "Body", "Bulletins", "Cache", "Cancelled", "Client", "Conflict", "Denied",
           "Entry", "Error", "Event", "Expired", "Full", "Function", "Invalid", "Job", "JobStatus",
           "Listener", "Message", "Module", "NotFound", "OutcomeUnknown", "Queue", "Ref",
           "Results", "Space", "Taken", "TaskCrashed", "TaskError", "Timeout", "Unreachable",
           "awaitable"]
