"""NumPy's and pandas' objects. Each keeps its meaning, or is refused with a TypeError.

Neither library is imported here: whoever has one of their objects has done that.
"""
from __future__ import annotations

import functools
import itertools
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, MappingView
from typing import Any, TypeGuard

_ROWS = 1024  # that are converted at a time
_TIMES = "make it text, or a number of the units that the task expects"


def _is(given: object, module: str, *names: str) -> bool:
    library = sys.modules.get(module)
    return library is not None and isinstance(
        given, tuple(getattr(library, name, ()) for name in names))


def _is_numpy(given: object) -> bool:
    return _is(given, "numpy", "ndarray", "generic")


def _is_vector(given: Any) -> bool:
    return _is(given, "numpy", "ndarray") and given.ndim == 1


def _is_masked(given: object) -> bool:
    return _is(given, "numpy.ma", "MaskedArray")


def _is_column(given: object) -> bool:
    return _is(given, "pandas", "Series", "Index") or _is(given, "pandas.api.extensions",
                                                          "ExtensionArray")


def is_table(given: object) -> TypeGuard[Any]:
    return _is(given, "pandas", "DataFrame")


def _check_dtype(dtype: Any) -> None:
    for name in dtype.names or ():
        _check_dtype(dtype[name].base)
    if dtype.kind in "Mm":
        raise TypeError(f"a {dtype} would lose its meaning as a time: {_TIMES}")


def _unmasked(array: Any) -> Any:
    if not _is_masked(array):
        return array
    masks = sys.modules["numpy.ma"]
    if any(masks.getmaskarray(array).tobytes()):  # which also serves for a mask with fields
        raise TypeError("its mask would be lost: use filled() or compressed()")
    return masks.getdata(array)


def _column_array(column: Any) -> Any:
    numpy = sys.modules["numpy"]
    if isinstance(column.dtype, numpy.dtype):
        return numpy.asarray(column)
    if column.isna().any():
        raise TypeError("its missing values would be lost: use fillna() or dropna()")
    return numpy.asarray(column, getattr(column.dtype, "numpy_dtype", None))


def as_buffer(given: Any) -> Any:
    """Something whose bytes say all that its items do. Other libraries' objects pass unchanged."""
    if is_table(given):
        raise TypeError("a DataFrame's columns would be lost: give one of them, or use to_numpy()")
    array = _column_array(given) if _is_column(given) else given
    if not _is_numpy(array):
        return given
    _check_dtype(array.dtype)
    if array.dtype.hasobject:
        raise TypeError("it holds the addresses of Python's objects: convert it with astype()")
    return _unmasked(array)


def in_c_order(array: Any) -> Any:
    """One of NumPy's arrays as the wire has it, or None if that has no such dtype."""
    dtype = array.dtype
    if dtype.char not in "?bhilqpBHILQPefdFD":
        return None
    if dtype.isnative and array.flags.c_contiguous:
        return array
    return array.astype(dtype.newbyteorder("="), "C")


def as_ndarray_value(given: Any) -> Any:
    """What a value holds as an ndarray, in C order, or else None."""
    numpy = sys.modules.get("numpy")
    if numpy is None or not isinstance(given, numpy.ndarray):
        return None
    if type(given) is not numpy.ndarray:
        given = None if _is_masked(given) else numpy.asarray(given)
    return None if given is None else in_c_order(given)


@functools.lru_cache(maxsize=64)
def number_type(kind: type) -> Callable[[Any], Any] | None:
    """The built-in type that holds every number of one of NumPy's, if there is one."""
    numpy = sys.modules.get("numpy")
    if numpy is None or not issubclass(kind, numpy.generic):
        return None
    code = numpy.dtype(kind).char
    return bool if code == "?" else float if code in "ef" else int if code in "bhilqBHI" else None


def as_number(given: Any) -> Any:
    """NumPy would make a number of what is masked, complex, a time or an array of one item."""
    if _is_column(given) or is_table(given) or (_is_numpy(given) and given.ndim > 0):
        raise TypeError(f"it is a whole {type(given).__name__}")
    if not _is_numpy(given):
        return given
    _check_dtype(given.dtype)
    number = _unmasked(given).item()
    if given.dtype.kind == "c":
        raise TypeError(f"{number} is complex")
    return number


def _has_numbers(column: Any) -> bool:
    return _is(column.dtype, "numpy", "dtype") and column.dtype.kind in "biuf"


def _parts(given: Any) -> Iterator[Any]:
    rows = getattr(given, "iloc", given)
    return (rows[start:start + _ROWS] for start in range(0, len(given), _ROWS))


def _listed(column: Any) -> list[Any]:
    """What is missing is None, but a column of floats keeps its NaN."""
    items: list[Any] = column.tolist()
    if _has_numbers(column) or _is(column, "pandas", "MultiIndex"):
        return items
    return [None if is_missing else item for item, is_missing in zip(items, column.isna())]


def _names(labels: Any) -> list[Any]:
    if not labels.is_unique:
        raise TypeError(f"the label {labels[labels.duplicated()][0]!r} is used twice")
    return list(labels)


def _numbers_rows(index: Any) -> bool:
    return bool(index.name is None and index.equals(sys.modules["pandas"].RangeIndex(len(index))))


def _has_named_index(table: Any) -> bool:
    return None not in table.index.names


def _rows(table: Any) -> Iterator[dict[Any, Any]]:
    """Each column keeps its own type. An index with a name is a column, unless it repeats one."""
    if _has_named_index(table):
        table = table.reset_index([name for name in table.index.names if name not in table.columns])
    names = _names(table.columns)
    return (dict(zip(names, row)) for part in _parts(table)
            for row in zip(*(_listed(column) for _, column in part.items())))


def _pandas_value(given: Any) -> Any:
    if is_table(given) and (_numbers_rows(given.index) or _has_named_index(given)):
        return list(_rows(given))
    if not is_table(given):
        if not _is(given, "pandas", "Series") or _numbers_rows(given.index):
            return _listed(given)
        if all(isinstance(label, str) for label in given.index):
            return dict(zip(_names(given.index), _listed(given)))
    raise TypeError(f"the index of a {type(given).__name__} would be lost: use reset_index(), with "
                    "drop=True if it means nothing")


def _numpy_value(given: Any) -> Any:
    _check_dtype(given.dtype)
    if not given.dtype.names:
        return given.tolist()
    if given.ndim:
        return list(given)
    return {name: _numpy_value(given[name]) if given.dtype[name].shape else given[name]
            for name in given.dtype.names}


def as_value(given: Any) -> Any:
    """A step towards None, numbers, text, lists and dicts. What has no such form is unchanged."""
    if _is_numpy(given):
        return _numpy_value(given)
    if is_table(given) or _is_column(given):
        return _pandas_value(given)
    pandas = sys.modules.get("pandas")
    if pandas and (given is pandas.NA or given is pandas.NaT):
        return None
    if isinstance(given, tuple):  # a row from itertuples() has the names of its columns
        is_row = type(given).__module__.startswith("pandas.")
        return dict(zip(getattr(given, "_fields"), given)) if is_row else list(given)
    if hasattr(given, "isoformat"):
        raise TypeError(f"a value cannot hold a {type(given).__name__}: {_TIMES}")
    return given.tolist() if hasattr(given, "tolist") else given


def items_of(given: Any) -> Iterable[Any]:
    """A DataFrame's are its rows, where iterating it would give the names of its columns."""
    if is_table(given):
        return _rows(given)
    if _is_column(given) or (_is_vector(given) and _has_numbers(given)):
        return itertools.chain.from_iterable(map(_listed, _parts(given)))
    items: Iterable[Any] = given
    return items


def snapshot(given: Any) -> Any:
    """The items that a container holds now, for a map that will read them later. The rows of a
    matrix stay views of it, as they would in a list, and a mapped file is too large to copy."""
    if isinstance(given, (list, dict, set, deque, bytearray, MappingView)):
        return tuple(given)  # type: ignore[arg-type]
    is_vector = _is_vector(given) and not _is(given, "numpy", "memmap")
    return given.copy() if is_vector or is_table(given) or _is_column(given) else given
