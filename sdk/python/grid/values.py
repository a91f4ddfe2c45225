"""Values: None, bools, numbers, text, bytes, arrays, and lists and dicts of them.

Tasks and spaces get them through the extension. Queues, the cache and bulletins carry them as JSON.
"""
from __future__ import annotations

import base64
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from ctypes import addressof, byref
from typing import Any

from ._arrays import as_ndarray_value, as_value, items_of, number_type
from ._native import Buffer, Bytes, Value, check, extension, lib
from ._ndarrays import from_fields, to_fields
from .errors import Invalid
from .refs import Ref

UNFIT = TypeError, ValueError, OverflowError  # what the extension raises for what it cannot encode


def _is_reserved(fields: Mapping[str, Any]) -> bool:
    """Such an object is written with one more dollar, so as not to pass for another type."""
    return len(fields) == 1 and bool(re.fullmatch(r"\$+(base64|f64|ndarray)", next(iter(fields))))


class _Unfit(TypeError):
    """It says where in a value the trouble is."""

    def __init__(self, cause: object, path: str = "") -> None:
        super().__init__(f"at {path}, {cause}" if path else cause)
        self.cause, self.path = cause, path


def _check_text(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise TypeError(f"{text[:60]!r} is not UTF-8 text: send it as bytes") from None
    return text


def _check_keys(fields: Mapping[Any, Any]) -> None:
    try:
        "".join(fields).encode()
    except (TypeError, UnicodeEncodeError):
        for name in fields:
            if not isinstance(name, str):
                raise TypeError(f"a value's keys must be text, and one is {name!r}") from None
            _check_text(name)


_Escape = Callable[[Any], Any]


def _plain_items(items: Iterable[tuple[Any, Any]], escape: _Escape) -> list[Any]:
    made = []
    for place, item in items:
        try:
            made.append(plain(item, escape))
        except _Unfit as unfit:
            raise _Unfit(unfit.cause, f"[{place!r}]{unfit.path}") from None
        except TypeError as cause:
            raise _Unfit(str(cause), f"[{place!r}]") from None
    return made


def plain(value: Any, escape: _Escape = lambda value: value) -> Any:
    """The same in the built-in types and arrays. `escape` is given each part that JSON may not
    hold. The extension calls this for each part of a value that it does not know."""
    if isinstance(value, float):
        return value if math.isfinite(value) else escape(value)
    if isinstance(value, str):
        return value if value.isascii() else _check_text(value)
    if value is None or (isinstance(value, int) and -2**63 <= value < 2**63):
        return value
    if isinstance(value, int):
        raise TypeError(f"a value's whole numbers have 64 bits, which {value} exceeds")
    if isinstance(value, (bytes, bytearray, memoryview)):
        return escape(bytes(value))
    if isinstance(value, list) or type(value) is tuple:
        return _plain_items(enumerate(value), escape)
    if isinstance(value, (Ref, Future)):
        return plain(value.get() if isinstance(value, Ref) else value.result(), escape)
    if as_built_in := number_type(value.__class__):
        return plain(as_built_in(value), escape)
    if (array := as_ndarray_value(value)) is not None:
        return escape(array)
    if isinstance(value, Mapping):
        _check_keys(value)
        return escape(dict(zip(value, _plain_items(value.items(), escape))))
    simpler = as_value(value)
    if type(simpler) is type(value):
        raise TypeError(f"a value cannot hold a {type(value).__name__}")
    return plain(simpler, escape)


def _escape(part: Any) -> dict[str, Any]:
    if isinstance(part, dict):
        return {"$" + name: item for name, item in part.items()} if _is_reserved(part) else part
    if isinstance(part, bytes):
        return {"$base64": base64.b64encode(part).decode()}
    if isinstance(part, float):
        return {"$f64": repr(float(part))}
    return {"$ndarray": plain(to_fields(part), _escape)}


def _revive(fields: dict[str, Any]) -> Any:
    if fields.keys() == {"$base64"}:
        return base64.b64decode(fields["$base64"])
    if fields.keys() == {"$f64"}:
        return float(fields["$f64"])
    if fields.keys() == {"$ndarray"}:
        return from_fields(fields["$ndarray"])
    return {name[1:]: item for name, item in fields.items()} if _is_reserved(fields) else fields


def dump(value: Any) -> bytes:
    return json.dumps(plain(value, _escape), ensure_ascii=False, separators=(",", ":")).encode()


def _encode(value: Any) -> bytes:
    try:
        return extension.encode_value(value)
    except Invalid:
        raise
    except UNFIT:
        pass
    return extension.encode_value(plain(value))


@contextmanager
def to_native(value: Any) -> Iterator[Value]:
    native = Value()
    check(lib.grid_result_read(Bytes.of(_encode(value)), ord("v"), byref(native)))
    try:
        yield native
    finally:
        lib.grid_value_free(native)


def from_native(native: Value) -> Any:
    return extension.from_native(addressof(native))


def bytes_of(body: Any) -> Buffer:
    """Bytes go with no copy, text as it is, and anything else as a value."""
    body = body.get() if isinstance(body, Ref) else body
    if isinstance(body, (bytes, bytearray)):
        return body
    if isinstance(body, memoryview):
        return body.cast("B") if body.c_contiguous and body.nbytes else bytes(body)
    return body.encode() if isinstance(body, str) else dump(body)


def body_of(body: Any) -> Bytes:
    return Bytes.of(bytes(bytes_of(body)))


def bodies_of(bodies: Iterable[Any], verb: str) -> list[Buffer]:
    """A buffer that an iterator gives is copied, as it may be filled again for the next."""
    if isinstance(bodies, (str, bytes, dict)):
        raise TypeError(f"{verb}_many takes a list of bodies, and {verb} takes one")
    made = map(bytes_of, items_of(bodies))
    return list(made if isinstance(bodies, (list, tuple)) else map(bytes, made))


class Body:
    """What a message, entry or bulletin holds, to be read as it was sent."""

    def __init__(self, body: bytes) -> None:
        self.body = body

    @property
    def text(self) -> str:
        return self.body.decode()

    @property
    def value(self) -> Any:
        try:
            return json.loads(self.body.decode("utf-8-sig"), object_hook=_revive)
        except ValueError as cause:
            raise Invalid(f"{self!r} holds no value, so read .text or .body: {cause}") from None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.body[:60]!r}{'...' * (len(self.body) > 60)}>"
