"""Values: None, bools, numbers, text, bytes, and lists and dicts of them.

They reach libgrid as its JSON, which is also how queues, the cache and bulletins carry them.
"""
from __future__ import annotations

import base64
import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from ctypes import byref, c_char_p
from typing import Any

from ._native import Bytes, Value, check, lib
from .errors import Invalid


def _is_reserved(fields: Mapping[str, Any]) -> bool:
    """Such an object is written with one more dollar, so as not to pass for bytes or a number."""
    return len(fields) == 1 and bool(re.fullmatch(r"\$+(base64|f64)", next(iter(fields))))


def _plain(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return {"$f64": repr(float(value))}
    if isinstance(value, int) and not -2**63 <= value < 2**63:
        raise TypeError(f"a value's whole numbers have 64 bits, which {value} exceeds")
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, (bytes, bytearray, memoryview)):
        return {"$base64": base64.b64encode(bytes(value)).decode()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        for name in value:
            if not isinstance(name, str):
                raise TypeError(f"a value's keys must be text, and one is {name!r}")
        return {"$" * _is_reserved(value) + name: _plain(item) for name, item in value.items()}
    listed = value.tolist() if hasattr(value, "tolist") else value  # NumPy's arrays and numbers
    if type(listed) is not type(value):
        return _plain(listed)
    raise TypeError(f"a value cannot hold a {type(value).__name__}")


def _revive(fields: dict[str, Any]) -> Any:
    if fields.keys() == {"$base64"}:
        return base64.b64decode(fields["$base64"])
    if fields.keys() == {"$f64"}:
        return float(fields["$f64"])
    return {name[1:]: item for name, item in fields.items()} if _is_reserved(fields) else fields


def dump(value: Any) -> bytes:
    return json.dumps(_plain(value), ensure_ascii=False, separators=(",", ":")).encode()


@contextmanager
def to_native(value: Any) -> Iterator[Value]:
    native = Value()
    check(lib.grid_value_parse(Bytes.of(dump(value)), byref(native)))
    try:
        yield native
    finally:
        lib.grid_value_free(native)


def from_native(native: Value) -> Any:
    printed = c_char_p()
    check(lib.grid_value_format(native, byref(printed)))
    try:
        return json.loads(printed.value or b"", object_hook=_revive)
    finally:
        lib.free(printed)


def body_of(body: Any) -> Bytes:
    """Bytes and text go as they are, and anything else as a value."""
    if isinstance(body, str):
        return Bytes.of(body.encode())
    is_bytes = isinstance(body, (bytes, bytearray, memoryview))
    return Bytes.of(bytes(body) if is_bytes else dump(body))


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
            return json.loads(self.body, object_hook=_revive)
        except ValueError as cause:
            raise Invalid(f"{self!r} holds no value, so read .text or .body: {cause}") from None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.body[:60]!r}{'...' * (len(self.body) > 60)}>"
