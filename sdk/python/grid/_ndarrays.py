"""Arrays with a dtype and a shape. Only a program that uses one pays for importing NumPy."""
from __future__ import annotations

import array
import functools
import importlib
import math
import struct
from typing import Any

from ._arrays import as_buffer, in_c_order
from .errors import Invalid

_CODES = {"bool": "?", "int8": "b", "int16": "h", "int32": "i", "int64": "q", "uint8": "B",
          "uint16": "H", "uint32": "I", "uint64": "Q", "float32": "f", "float64": "d"}


@functools.cache
def _numpy() -> Any:
    try:
        return importlib.import_module("numpy")
    except ImportError:
        return None


def _check_items(items: Any) -> None:
    """NumPy would drop the mask of a row, and the names of a DataFrame's columns."""
    if not set(map(type, items)) <= {float, int, bool, complex}:
        for item in items:
            (_check_items if isinstance(item, (list, tuple)) else as_buffer)(item)


def as_ndarray(given: Any) -> Any:
    """A buffer in C order. It is copied only if it is not one already."""
    is_plain = isinstance(given, (list, tuple, range, float, int, complex))
    if is_plain and not _numpy():
        raise TypeError("without NumPy it must be a buffer, such as an array.array")
    if is_plain:
        _check_items([given])
        given = _numpy().array(given)
    given = as_buffer(given)
    if _numpy() is None:
        view = memoryview(given)
        shape = list(view.shape or ())
        return view if view.c_contiguous else _shaped(bytearray(view), view.format, shape)
    given = _numpy().asarray(given if hasattr(given, "__array__") else memoryview(given))
    if (ordered := in_c_order(given)) is None:
        raise TypeError(f"an array cannot have the dtype {given.dtype}: convert it with astype()")
    return ordered


def _shaped(contents: Any, code: Any, shape: list[int]) -> Any:
    return memoryview(contents).cast(code, shape)


def _make_without_numpy(contents: memoryview, dtype: str, shape: tuple[int, ...]) -> Any:
    code = _CODES.get(dtype)
    if code and code != "?" and len(shape) == 1:
        numbers = array.array(code)
        numbers.frombytes(contents[:shape[0] * numbers.itemsize])
        return numbers
    if code and 0 not in shape:
        size = math.prod(shape) * struct.calcsize(code)
        return _shaped(bytearray(contents[:size]), code, list(shape))
    raise Invalid(f"an array of {dtype} with the shape {shape} needs NumPy", "invalid")


def make_array(buffer: Any, dtype: str, shape: tuple[int, ...], offset: int | None = None) -> Any:
    """With an offset it is a view, which keeps the buffer. With none, it is a copy of all of it."""
    if offset is not None:
        contents = memoryview(buffer).cast("B")[offset:]
        if numpy := _numpy():
            return numpy.frombuffer(contents, dtype, math.prod(shape)).reshape(shape)
        return _make_without_numpy(contents, dtype, shape)
    with buffer:  # so that no traceback can keep a view of memory that is then freed
        if numpy := _numpy():
            return numpy.frombuffer(buffer, dtype).reshape(shape).copy()
        return _make_without_numpy(buffer, dtype, shape)


def to_fields(given: Any) -> dict[str, Any]:
    """For JSON, in which a complex number is a pair, and a uint64 past an int64 is text."""
    flat = given.reshape(-1)
    data = (flat.view(flat.real.dtype).reshape(-1, 2) if flat.dtype.kind == "c" else flat).tolist()
    if flat.dtype.name == "uint64":
        data = [str(number) if number >> 63 else number for number in data]
    return {"dtype": given.dtype.name, "shape": list(given.shape), "data": data}


def from_fields(fields: dict[str, Any]) -> Any:
    """Without NumPy they stay as they are."""
    if not (numpy := _numpy()):
        return fields
    try:
        dtype = numpy.dtype(fields.get("dtype") or numpy.array(fields["data"]).dtype)
        made = numpy.array(fields["data"], numpy.zeros(0, dtype).real.dtype)
        if dtype.kind == "c" and made.size:
            made = made.view(dtype).squeeze(-1)
        return made.astype(dtype, copy=False).reshape(fields.get("shape", made.shape))
    except (AttributeError, KeyError, OverflowError, TypeError) as cause:
        raise ValueError(f"its $ndarray is malformed: {cause!r}") from None
