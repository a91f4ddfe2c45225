"""Arguments and results on the wire. The extension encodes the built-in types, and any other
argument is first converted here to one of those, or refused."""
from __future__ import annotations

import array
import functools
import operator
import struct
from collections.abc import Callable
from ctypes import c_void_p
from functools import partial
from typing import Any, TypeVar

from ._arrays import as_buffer, as_number
from ._native import Bytes, Reference, extension
from ._ndarrays import as_ndarray, make_array
from .errors import Invalid
from .values import UNFIT, plain

T = TypeVar("T")

_VIEWED_MIN = 32 << 10  # a smaller result is copied faster than it is viewed


def _as_integer(number: Any) -> int:
    return operator.index(as_number(number))


def _as_real(number: Any) -> float:
    """float() would also take text."""
    reals: array.array[float] = array.array("d", [as_number(number)])
    return reals[0]


def _as_bool(truth: Any) -> bool:
    if as_number(truth) not in (False, True):
        raise TypeError(f"{truth!r} is neither true nor false")
    return bool(truth)


def as_bytes(data: Any) -> memoryview | bytes:
    if isinstance(data, (str, bytes)):
        return data.encode() if isinstance(data, str) else data
    view = memoryview(as_buffer(data))
    if view.format == "O":
        raise TypeError("it holds the addresses of Python's objects")
    return view if view.c_contiguous else view.tobytes()


def _as_array(code: str, numbers: Any) -> memoryview | bytes:
    if isinstance(numbers, (list, tuple, range)):
        if not all(issubclass(kind, (float, int)) for kind in set(map(type, numbers))):
            numbers = [as_number(number) for number in numbers]
        return struct.pack(f"<{len(numbers)}{code}", *numbers)
    view = memoryview(as_buffer(numbers))
    kind = view.format.lstrip("@=<")
    if kind not in ("df" if code in "df" else "ilq") or view.itemsize != struct.calcsize(code):
        raise TypeError(f"its items are of the format '{view.format}': convert it with astype()")
    return as_bytes(view)


_ARRAYS = {"D": ("f64s", "d"), "F": ("f32s", "f"), "L": ("i64s", "q"), "I": ("i32s", "i")}
_TYPES: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "i": ("i64", _as_integer), "u": ("u64", _as_integer), "f": ("f64", _as_real),
    "b": ("bool", _as_bool), "s": ("str", lambda string: string), "y": ("bytes", as_bytes),
    "v": ("value", plain), "A": ("array", as_ndarray),
    **{letter: (name, partial(_as_array, code)) for letter, (name, code) in _ARRAYS.items()}}
_BUFFERS = {"y", "A", *_ARRAYS}


class Codec:
    """For one signature. An empty one is a bytes task's."""

    def __init__(self, signature: bytes) -> None:
        result, *arguments = list(signature.decode() or "\0y")
        self.signature = signature
        self.decode = partial(extension.decode, ord(result), make_array)
        self.decode_many = partial(extension.decode_many, ord(result), make_array)
        self._names = [_TYPES[letter][0] for letter in arguments]
        self._converters = [_TYPES[letter][1] for letter in arguments]
        self._takes_buffer = not _BUFFERS.isdisjoint(arguments)  # whose items must be checked
        self._result_type = ord(result)

    def takes_value(self, place: int) -> bool:
        return self._names[place:place + 1] == ["value"]

    def check_count(self, task: str, count: int) -> None:
        if count != len(self._names) and (count or self.signature):
            raise TypeError(f"{task} takes ({', '.join(self._names)}), and got "
                            f"{count} argument{'s' * (count != 1)}")

    def read(self, result: Bytes) -> Any:
        """Decodes a result that lies in libgrid's memory."""
        return self.decode(result.read() if result.size < _VIEWED_MIN else result.view(), False)

    def take(self, reply: c_void_p) -> Any:
        """Frees the reply, or leaves that to the arrays that are views of it."""
        return extension.take_reply(self._result_type, make_array, reply.value or 0)

    def apply(self, task: str, arguments: tuple[Any, ...], action: Callable[..., T],
              *first: Any) -> T:
        """Has the extension encode them, by `action(*first, signature, arguments)`."""
        if not self._takes_buffer:
            try:
                return action(*first, self.signature, arguments)
            except UNFIT as cause:
                if not hasattr(cause, "place"):
                    raise
                if isinstance(cause, Invalid):  # it is past a limit, which converting cannot mend
                    raise self._refusal(task, cause) from None
        converted = self._convert(task, arguments)
        try:
            return action(*first, self.signature, converted)
        except UNFIT as cause:
            raise (self._refusal(task, cause) if hasattr(cause, "place") else cause) from None

    def _convert(self, task: str, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        if len(arguments) != len(self._names):
            self.check_count(task, len(arguments))
            return (b"",)
        converted: list[Any] = []
        try:
            for convert, argument in zip(self._converters, arguments):
                converted.append(argument if isinstance(argument, Reference) else convert(argument))
        except (*UNFIT, struct.error) as cause:
            raise self._refusal(task, cause, len(converted)) from None
        return tuple(converted)

    def encode(self, task: str, arguments: tuple[Any, ...]) -> bytes:
        """As one body, for work that is stored."""
        if not self.signature:
            return bytes(self._convert(task, arguments)[0])
        if len(arguments) != len(self._names):
            self.check_count(task, len(arguments))
        return self.apply(task, arguments, extension.encode)

    def _refusal(self, task: str, cause: Exception, place: int = 0) -> TypeError:
        place = getattr(cause, "place", place)
        return TypeError(f"argument {place + 1} of {task} is no {self._names[place]}: {cause}")


codec_of = functools.cache(Codec)
