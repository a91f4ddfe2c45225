"""References to values that stay on the grid."""
from __future__ import annotations

import array
import sys
from typing import TYPE_CHECKING, Any

from ._native import Reference, text
from ._ndarrays import as_ndarray, make_array
from .errors import Error

if TYPE_CHECKING:
    from ._dispatcher import Dispatchers


def _typed(value: Any) -> tuple[str, Any]:
    """The letter of the type that it is put as, and the form that the extension takes."""
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.Series) and value.index.dtype.kind != "O" \
            and numpy and isinstance(value.dtype, numpy.dtype) and value.dtype.kind in "biufc":
        value = value.to_numpy()
    if isinstance(value, (bytes, bytearray)):
        return "y", value
    if isinstance(value, (array.array, memoryview)) or (
            numpy and type(value) in (numpy.ndarray, numpy.memmap) and value.dtype.kind in "biufc"):
        return "A", as_ndarray(value)
    return "v", value


class Ref(Reference):
    """A value on the grid, which a call takes in place of that value. `Client.put` makes one.

    The value lasts until no Ref to it is left, or its client is closed.
    """

    def __init__(self, dispatchers: Dispatchers) -> None:
        self._dispatchers = dispatchers  # which keeps its connection open

    @classmethod
    def of_value(cls, dispatchers: Dispatchers, value: Any) -> Ref:
        made, (letter, typed) = cls(dispatchers), _typed(value)
        try:
            made._put(dispatchers().handle, ord(letter), typed)
        except (ValueError, OverflowError) as cause:
            raise cause if isinstance(cause, Error) else TypeError(str(cause)) from None
        return made

    @classmethod
    def of_name(cls, dispatchers: Dispatchers, name: str) -> Ref:
        made = cls(dispatchers)
        made._open(dispatchers().handle, text(name) or b"")
        return made

    def get(self) -> Any:
        """The value. On the machine that has it, its arrays are views and not copies. Changing one
        changes only that array."""
        return self._get(make_array)

    @property
    def name(self) -> str:
        """What any client or task can open it by, as `Client.ref` does, for as long as it lasts."""
        return self._name()

    def __reduce__(self) -> Any:
        raise TypeError("a Ref cannot be copied or pickled: pass on its name, for Client.ref")

    def __repr__(self) -> str:
        return "<grid reference>"
