"""What tasks print, on its way to sys.stderr or to a function of the caller's."""
from __future__ import annotations

import codecs
import contextlib
import sys
from collections.abc import Callable

Output = Callable[[str], object]

_Utf8 = codecs.getincrementaldecoder("utf-8")


def to_stderr(text: str) -> None:
    """A stream that is closed or broken is no reason for a call to fail."""
    with contextlib.suppress(OSError, ValueError):
        if sys.stderr:
            sys.stderr.write(text)
            sys.stderr.flush()


class Printer:
    """Makes text of pieces that may end within a character."""

    _decoder: codecs.IncrementalDecoder | None = None  # most tasks print nothing

    def __init__(self, output: Output) -> None:
        self.output = output

    def decode(self, piece: bytes) -> str:
        self._decoder = self._decoder or _Utf8("backslashreplace")
        return self._decoder.decode(piece)

    def remainder(self) -> str:
        return self._decoder.decode(b"", True) if self._decoder else ""

    def print(self, piece: bytes) -> None:
        if text := self.decode(piece):
            self.output(text)

    def finish(self) -> None:
        if text := self.remainder():
            self.output(text)
