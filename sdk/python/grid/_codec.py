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
from typing import Any

from ._arrays import as_buffer, as_number
from ._native import Bytes, Handle, extension, lib
from ._ndarrays import as_ndarray, make_array
from .errors import Invalid
from .values import UNFIT, plain

_VIEWED_MIN = 32 << 10  # a smaller result is copied faster than it is kept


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
        self._gives_array = result in ("v", "A", *_ARRAYS)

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
        result = lib.grid_reply_bytes(reply)
        if self._gives_array and result.size >= _VIEWED_MIN:
            view: Any = result.view()
            view.obj.owner = Handle(lib.grid_reply_free)
            view.obj.owner._as_parameter_ = reply
            return self.decode(view)
        try:
            return self.read(result)
        finally:
            lib.grid_reply_free(reply)

    def encode(self, task: str, arguments: tuple[Any, ...]) -> bytes:
        if not self._takes_buffer:
            try:
                return extension.encode(self.signature, arguments)
            except Invalid as cause:  # it is past a limit, which converting it would not mend
                raise self._refusal(task, cause) from None
            except UNFIT:
                pass
        if len(arguments) != len(self._names):
            self.check_count(task, len(arguments))
            return b""
        converted: list[Any] = []
        try:
            for convert, argument in zip(self._converters, arguments):
                converted.append(convert(argument))
            if not self.signature:
                return bytes(converted[0])
            return extension.encode(self.signature, tuple(converted))
        except (*UNFIT, struct.error) as cause:
            raise self._refusal(task, cause, len(converted)) from None

    def encode_pieces(self, task: str, place: int, argument: Any) -> list[bytes | memoryview]:
        """One of a typed function's arguments, of any size, with no copy of its large buffers."""
        letter = self.signature[place + 1]
        try:
            if chr(letter) not in _BUFFERS:
                try:
                    return extension.encode_pieces(letter, argument)
                except UNFIT as cause:
                    if isinstance(cause, Invalid):  # it is past a limit
                        raise
            return extension.encode_pieces(letter, self._converters[place](argument))
        except (*UNFIT, struct.error) as cause:
            raise self._refusal(task, cause, place) from None

    def _refusal(self, task: str, cause: Exception, place: int = 0) -> TypeError:
        place = getattr(cause, "place", place)
        return TypeError(f"argument {place + 1} of {task} is no {self._names[place]}: {cause}")


codec_of = functools.cache(Codec)
