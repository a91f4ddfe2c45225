"""libgrid as ctypes sees it, and the extension. The structures follow the headers' own."""
from __future__ import annotations

import atexit
import ctypes
import math
import operator
import os
import shutil
import sys
import threading
from collections.abc import Callable, Generator, Iterator
from ctypes import (CFUNCTYPE, POINTER, Structure, c_bool, c_char, c_char_p, c_int, c_int64,
                    c_size_t, c_uint, c_uint64, c_void_p)
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from .errors import BY_STATUS, Error, Invalid

OK, CANCELLED, EMPTY, PENDING, CONFLICT = 0, 4, 9, 11, 15
FOREVER, WHILE_CONNECTED = -1, 2**64 - 1
PINNED_DATA_SIZE = 129
STEP_MAX = 8192  # messages, tuples or bulletins in one request
JOB_DONE = 4  # the first of the states that are ends

Buffer = bytes | bytearray | memoryview
T = TypeVar("T")

libc = ctypes.CDLL(None, use_errno=True)
_MFD_CLOEXEC = 1
_Memory = c_char * 2**40


def _fields(**types: Any) -> list[tuple[str, Any]]:
    return list(types.items())


class Bytes(Structure):
    _fields_ = _fields(data=c_char_p, size=c_size_t)

    @classmethod
    def of(cls, data: bytes) -> Bytes:
        return cls(data, len(data))

    @property
    def address(self) -> c_void_p:
        return c_void_p.from_buffer(self)

    def read(self) -> bytes:
        return ctypes.string_at(self.address, self.size)

    def view(self) -> memoryview:
        """With no copy, so it must not outlast the bytes."""
        return memoryview(_Memory.from_address(self.address.value or 0)).cast("B")[:self.size]


class Value(Structure):
    _fields_ = _fields(kind=c_int, name=c_void_p, size=c_size_t, contents=c_uint64)


OnOutput = CFUNCTYPE(None, c_void_p, Bytes)
IsInterrupted = CFUNCTYPE(c_bool)
OnDone = CFUNCTYPE(None, c_void_p, c_void_p)


class CallOptions(Structure):
    _fields_ = _fields(timeout_ms=c_uint64, fresh=c_bool, on_output=OnOutput, on_progress=c_void_p,
                       on_done=OnDone, context=c_void_p, data=c_char_p, node=c_char_p,
                       run_limit_ms=c_uint64, refs=c_void_p, lazy=c_uint64)


class TaskInfo(Structure):
    _fields_ = _fields(pinned_name=c_char * 200, signature=c_char * 14, idempotent=c_bool)


class JobOptions(Structure):
    _fields_ = _fields(priority=c_int, delay_ms=c_uint64, attempts=c_uint, timeout_ms=c_uint64,
                       fresh=c_bool, key=c_char_p, reply_to=c_char_p, correlation=c_char_p,
                       note=c_char_p, data=c_char_p, keep_ms=c_uint64, is_repeat=POINTER(c_bool))


class JobStatus(Structure):
    _fields_ = _fields(state=c_int, is_batch=c_bool, item_count=c_uint64, finished_count=c_uint64,
                       failed_count=c_uint64, done=c_uint64, total=c_uint64, signature=c_char * 14,
                       note=c_char * 256)


class JobResult(Structure):
    _fields_ = _fields(index=c_uint64, status=c_int, reason=c_char_p, label=c_char_p,
                       attempts=c_uint, output=Bytes)


OnResult = CFUNCTYPE(c_int, c_void_p, POINTER(JobResult))
OnStatus = CFUNCTYPE(c_int, c_void_p, POINTER(JobStatus))


class Collector(Structure):
    _fields_ = _fields(on_result=OnResult, on_output=OnOutput, on_status=OnStatus,
                       context=c_void_p, first_index=c_uint64, flags=c_uint64)


class Message(Structure):
    _fields_ = _fields(body=Bytes, priority=c_int, delay_ms=c_uint64, ttl_ms=c_uint64, key=c_char_p,
                       reply_to=c_char_p, correlation=c_char_p, id=c_uint64, duplicate=c_bool,
                       attempts=c_uint, status=c_int, reason=c_char_p)


class TakeOptions(Structure):
    _fields_ = _fields(wait_ms=c_int64, lease_ms=c_uint64, confirm=c_bool, correlation=c_char_p)


class Entry(Structure):
    _fields_ = _fields(value=Bytes, stamp=c_uint64)


class GetOptions(Structure):
    _fields_ = _fields(loader=c_char_p, ttl_ms=c_uint64, timeout_ms=c_uint64)


class WriteOptions(Structure):
    _fields_ = _fields(ttl_ms=c_uint64, is_volatile=c_bool)


class FindOptions(Structure):
    _fields_ = _fields(wait_ms=c_int64, lease_ms=c_uint64, confirm=c_bool)


class Tuple(Structure):
    _fields_ = _fields(value=Value, id=c_uint64, attempts=c_uint)


class Failure(Structure):
    _fields_ = _fields(module=c_char_p, version=c_char_p, hash=c_char_p, task=c_char_p,
                       data=c_char_p, reason=c_char_p, input=Bytes, timeout_ms=c_uint64)


OnTuple = CFUNCTYPE(c_int, c_void_p, POINTER(Tuple))

# Each function's result and then its arguments. An int is also a status, and a p any pointer.
_TYPES = {"-": None, "i": c_int, "u": c_uint, "l": c_int64, "n": c_uint64, "?": c_bool,
          "p": c_void_p, "s": c_char_p, "b": Bytes, "v": Value}
_PROTOTYPES = """
    last_error s  status_name si  connect isp  disconnect -p  client_fd ip  client_timeout ip
    describe ipsp  encoded_start ipssbpp  future_wait ?pi  future_collect ipp
    future_cancel -p  future_free -p  reply_bytes bp  reply_free -p  result_read ibip
    value_free -v
    map_open ipspp  map_next ipip  map_next_unordered ipipp  map_close -p
    submit ipsbpp  batch_open ipspp  batch_add ipbs  batch_submit ipp  batch_discard -p
    job_collect ipnlp  job_cancel ipn  job_retry ipn?p  job_remove ipn
    jobs_cancel ipssnp  jobs_retry ipssn?p  jobs_remove ipssnp
    job_show ipnp  job_list_since ipssnnp  job_watch_start ipnlppp  job_watch_collect ipp
    queue_take_batch ipsppnp  queue_request ipsplp  queue_bind ipss  queue_set ipsin
    queue_stats ipsp  queue_peek ips?pnp  queue_purge ips?p  queue_requeue ipsnp
    prefetcher_open ipsnp  prefetcher_flush ip  prefetcher_close -p
    message_ack ip  message_release ipn  message_fail ips  message_reject ips  message_reply ipb
    message_extend ipn  message_free -p  message_ack_batch ipn  message_ack_and_put ipsp
    cache_get_start ipsbpp  cache_collect ipp  cache_extract ipsbp  entry_free -p
    cache_stats ipsp  cache_invalidate ipsbn  cache_clear ips  cache_keep_near ipsn
    cache_listen ipspp  bulletin_listen ipspp  bulletin_ask ipsbpp  listener_cancel -p
    space_write ipsvpp  space_renew ipsnn  space_cancel ipsn  space_read_start ipsvpnp
    space_take_start ipsvpnp  space_collect ippp  space_read_all ipsvpp  space_count ipsvp
    space_notify ipsvupp  tuple_confirm ip  tuple_confirm_and_write ipsvp  tuple_release ip
    tuple_extend ipn  tuple_free -p  tuple_confirm_batch ipn  space_write_batch ipspnpp
    space_list ipp  data_put_and_pin ipsip  data_get ipsi  data_list ipp  data_remove ips
    connect_local isp  cluster_status ipp  cluster_figures ipp  node_status ipp  failure_fetch ipsp
    module_list ipp  module_show ipsp  module_get ipsi  module_push ipbbip
    module_push_canary ipbbunp  module_activate ipss  module_rollback ips  module_remove ipss
    trust_list ipp  trust_add ipbs  trust_revoke ips  access_list ipp  access_add ipb
    access_revoke ips  audit_list ipnp  store_backup ipi  store_check ip  store_restore ipi
    node_drain ipsp  node_resume ips  node_stop_at ips  node_forget ips  node_forget_by_force ips
    node_log ipspp
    thread_interrupt_by -p""".split()

# These structures have grown, so their functions are told their size, as <grid/sized.h> explains.
_SIZED: dict[str, type[Structure]] = {"encoded_start": CallOptions, "map_open": CallOptions,
                                      "submit": JobOptions, "batch_open": JobOptions,
                                      "job_collect": Collector}


# A call's deadline, whether it is fresh, its data, node and time limit, and whether it listens.
Target = tuple[int, bool, bytes | None, bytes | None, int, bool]
Sent = tuple[bytes, int, list[Any] | None]  # a signature, a checksum, and any large arguments


class CallBase:
    """The types of the extension's class Call. A subclass has `_hear`, for what the task prints."""

    _send: Callable[[Handle, bytes, Target, int, object, bytes, tuple[Any, ...]], None]
    _sent: Sent  # a future's
    _wait: Callable[[int], bool]
    _take: Callable[[object], Any]  # given make_array; it gives the result, or raises
    _drop: Callable[[], None]  # in place of that
    _stop: Callable[[], None]  # asks for a cancel
    _object_size: Callable[[], int]
    _refer: Callable[[ReferenceBase], bool]  # makes a new one its result's, unless that is taken


class ReferenceBase:
    """The types of the extension's class Reference."""

    _put: Callable[[Handle, int, Any], None]
    _open: Callable[[Handle, bytes], None]
    _name: Callable[[], str]
    _get: Callable[[object], Any]


class Finished(Protocol):
    """Gathers a connection's futures as they end."""

    def step(self, client: Handle, /) -> None:
        """As grid_client_step, and it follows a chain of quick calls for up to a millisecond."""

    def __iter__(self) -> Iterator[Any]:
        """The calls that have ended since it last gave any."""


class Feeder(Protocol):
    """Puts the items of the map at an address."""

    def feed(self, convert: Callable[[int, tuple[Any, ...]], bool], /, *iterators: object) -> int:
        """Puts some, and says how it stands. `convert` is given the index and the arguments of each
        item that is not of the built-in types. It puts that one, or else gives False to fail it."""

    def put(self, client: Handle, task: bytes, signature: bytes, arguments: tuple[Any, ...],
            /) -> None: ...

    def stop(self) -> None: ...

    def put_count(self) -> int: ...

    def is_refused(self) -> bool:
        """Whether it was the map that made `feed` raise, by refusing the next item."""


class MessageBase:
    """The types of the extension's class Message."""

    body: bytes
    id: int
    priority: int
    attempts: int
    _connection: Any
    _details: tuple[int, bytes, bytes, bytes] | None  # status, reason, reply_to, correlation
    _prefetcher: Handle | None
    _detach: Callable[[], int]  # hands over libgrid's message, or gives zero

    def __enter__(self: T) -> T:
        return self

    def __exit__(self, *_: object) -> None: ...


class Services(Protocol):
    """The extension's hot paths. They raise as `check` does, and take times in milliseconds."""

    def queue_put(self, client: Handle, channel: bytes | None, bodies: list[Buffer], priority: int,
                  delay: int, ttl: int, keys: list[bytes | None], reply_to: bytes | None,
                  correlation: bytes | None, /) -> tuple[list[int], int]:
        """Their ids, and the number of duplicates."""

    def data_put(self, client: Handle, name: bytes | None, contents: Buffer, /) -> str: ...

    def make_messages(self, kind: type[T], connection: object, natives: ctypes.Array[c_void_p],
                      count: int, /) -> list[T]: ...

    def prefetcher_next(self, kind: type[T], connection: object, prefetcher: Handle, wait: int,
                        /) -> T | None: ...

    def cache_get(self, make: Callable[[bytes, int], T], client: Handle, channel: bytes | None,
                  key: bytes, /) -> T | None: ...

    def cache_get_many(self, make: Callable[[bytes, int], T], client: Handle, channel: bytes | None,
                       keys: list[bytes], loader: bytes | None, ttl: int, timeout: int,
                       /) -> list[T | None]: ...

    def cache_put(self, client: Handle, channel: bytes | None, key: bytes, value: Buffer, ttl: int,
                  stamp: int, condition: int, expected: bytes, /) -> bool: ...

    def cache_put_many(self, client: Handle, channel: bytes | None, keys: list[bytes],
                       values: list[Buffer], ttl: int, stamp: int, condition: int,
                       /) -> list[bool]: ...

    def bulletin_send(self, client: Handle, channel: bytes | None, bodies: list[Buffer],
                      ordered: bool, reply_to: bytes | None, /) -> None: ...

    def listener_next(self, listener: Handle, wait: int, /) -> tuple[Any, ...] | None:
        """The arguments of an Event."""

    def read_report(self, reply: Handle, /) -> Any: ...


class Extension(Services, Protocol):
    """The codec in C, for the built-in types. A type is a signature's letter, or zero for bytes."""

    def encode(self, signature: bytes, arguments: tuple[Any, ...], /) -> bytes:
        """What it raises has the argument's `place`."""

    def encode_value(self, value: Any, /) -> bytes: ...

    def take_reply(self, type: int, make_array: object, reply: int, /) -> Any:
        """Decodes it. It frees the reply, or leaves that to the arrays that are views of it."""

    def describe(self, client: Handle, signature: bytes, arguments: tuple[Any, ...], /) -> Sent:
        """What a future's `_sent` would be with these."""

    Finished: Callable[[], Finished]

    def decode(self, type: int, make_array: object, result: Any, is_lasting: bool = True,
               /) -> Any:
        """Arrays are views of a buffer that is lasting, unless it is `bytes`."""

    def decode_many(self, type: int, make_array: object, joined: bytes, sizes: bytes,
                    /) -> list[Any]: ...

    Feeder: Callable[[int, bytes], Feeder]

    def take_results(self, map: int, is_unordered: bool, /) -> tuple[bytes, bytes, bytes]:
        """Those that are ready, end to end; and arrays of their sizes, and perhaps indices."""

    def from_native(self, address: int, /) -> Any: ...


COMMAND = os.path.realpath(found) if (found := shutil.which("grid")) else "grid"


def _find(library: str) -> str:
    """The libraries are those of the grid command on PATH."""
    return str(Path(COMMAND).parents[1] / "lib" / library) if found else library


def _load_extension() -> Extension:
    if "t" in sys.abiflags:  # its objects are laid out otherwise, so the extension would crash
        raise ImportError("the grid needs the ordinary build of Python, not the free-threaded one")
    start = ctypes.PyDLL(_find("libgrid-python.so.1")).PyInit__extension
    start.restype = ctypes.py_object
    module: Extension = start()
    return module


def _load() -> ctypes.CDLL:
    library = ctypes.CDLL(_find("libgrid.so.1"))
    for name, codes in zip(_PROTOTYPES[::2], _PROTOTYPES[1::2]):
        function = getattr(library, f"grid_{name}_sized_" if name in _SIZED else f"grid_{name}")
        function.restype, *function.argtypes = (_TYPES[code] for code in codes)
        if name in _SIZED:
            function.argtypes = [c_size_t, *function.argtypes]
            setattr(library, f"grid_{name}", partial(function, ctypes.sizeof(_SIZED[name])))
    return library


try:
    lib, extension = _load(), _load_extension()
except OSError as cause:
    raise ImportError("the grid must be installed, in this package's version or a later one, with "
                      f"its command on PATH: {cause}") from None
except AttributeError as cause:
    raise ImportError(f"the grid on PATH is older than this package: {cause}") from None


if TYPE_CHECKING:
    NativeCall = CallBase
    Reference = ReferenceBase
else:
    NativeCall, Reference = extension.Call, extension.Reference

_interruptions: list[BaseException] = []


def _watch_signals() -> Generator[bool, None, None]:
    """For libgrid to resume in a long wait on the main thread, which runs any signal's handler.
    What that raises is kept for `check`, and it yields whether there is any. It is a generator
    because a function could be interrupted before it reached its `try`."""
    while True:
        try:
            while True:
                yield bool(_interruptions)
        except GeneratorExit:
            return
        except BaseException as interruption:
            _interruptions.append(interruption)


if threading.current_thread() is threading.main_thread():
    _watcher = _watch_signals()
    next(_watcher)
    _is_interrupted = IsInterrupted(_watcher.__next__)
    lib.grid_thread_interrupt_by(_is_interrupted)
    atexit.register(lib.grid_thread_interrupt_by, None)


def error(status: int, message: bytes | None = None) -> Error:
    said = lib.grid_last_error() if message is None else message
    return BY_STATUS.get(status, Error)(said.decode(errors="backslashreplace"),
                                        lib.grid_status_name(status).decode())


def check(status: int, unless: int = OK) -> bool:
    """Raises a failure, but for the one that is expected. Returns whether there was none."""
    if _interruptions and threading.current_thread() is threading.main_thread():
        raise _interruptions.pop()
    if status not in (OK, unless):
        raise error(status)
    return status == OK


def report(function: Callable[..., int], *arguments: Any) -> Any:
    """What a function gives as its last argument, in dicts and lists."""
    reply = Handle(lib.grid_reply_free)
    check(function(*arguments, reply.out))
    return extension.read_report(reply)


def counted(function: Callable[..., int], *arguments: Any) -> int:
    """The same for a count."""
    count = c_uint64()
    check(function(*arguments, ctypes.byref(count)))
    return count.value


class Callback:
    """One that is told of a structure and says whether to go on. ctypes would drop what it raises.
    """

    def __init__(self, function: Callable[[Any], bool]) -> None:
        self._function = function
        self._failure: Exception | None = None

    def __call__(self, _: object, told: Any) -> int:
        try:
            return OK if self._function(told[0]) else CANCELLED
        except Exception as failure:
            self._failure = failure
            return CANCELLED

    def check(self, status: int, unless: int = OK) -> bool:
        """For the status of the function that called it."""
        if self._failure:
            raise self._failure
        return check(status, unless)


def memfd() -> int:
    """Conda's builds of Python lack os.memfd_create."""
    fd: int = libc.memfd_create(b"data", _MFD_CLOEXEC)
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return fd


def text(string: str | None) -> bytes | None:
    if string is not None and "\0" in string:
        raise Invalid(f"{string!r} holds a zero character", "invalid")
    try:
        return None if string is None else string.encode()
    except UnicodeEncodeError:
        raise Invalid(f"{string!r} is not UTF-8 text", "invalid") from None


def whole(number: int, bits: int, signed: bool = False) -> int:
    """ctypes would cut one that does not fit."""
    low = -2**(bits - 1) if signed else 0
    if not low <= number < low + 2**bits:
        raise Invalid(f"{number} is not within {low} to {low + 2**bits - 1}", "invalid")
    return number


def positive(number: int) -> int:
    """For where libgrid would take a zero as its default, or as all."""
    if number < 1:
        raise Invalid(f"{number} is not a positive number", "invalid")
    return whole(operator.index(number), 64)


def ms(seconds: float | None) -> int:
    """None is libgrid's zero, for no limit or the default."""
    if seconds is None:
        return 0
    if not seconds >= 0:
        raise Invalid(f"{seconds} is no length of time", "invalid")
    return max(math.ceil(min(seconds, 2**40) * 1000), 1)


def wait_ms(seconds: float | None) -> int:
    """A wait of None has no end."""
    return FOREVER if seconds is None else ms(seconds) if seconds else 0


class Handle:
    """Something of libgrid's, which is freed once no thread and nothing made from it has it."""

    def __init__(self, free: Callable[[c_void_p], None], owner: object = None) -> None:
        self._as_parameter_ = c_void_p()
        self._free, self._owner = free, owner

    @classmethod
    def of(cls, address: int, free: Callable[[c_void_p], None], owner: object = None) -> Handle:
        handle = cls(free, owner)
        handle._as_parameter_.value = address
        return handle

    @property
    def out(self) -> Any:
        return ctypes.byref(self._as_parameter_)

    @property
    def address(self) -> int:
        return self._as_parameter_.value or 0

    def view(self, structure: type[Structure]) -> Any:
        return structure.from_address(self.address)

    def release(self) -> c_void_p:
        """For a function that frees it."""
        pointer, self._as_parameter_ = self._as_parameter_, c_void_p()
        return pointer

    def close(self) -> None:
        if self:
            self._free(self.release())
        self._owner = None

    def __bool__(self) -> bool:
        return bool(self._as_parameter_)

    __del__ = close
