"""A progress bar for long work, on a terminal or in a notebook.

    if bar := bar_for("demo.add"):
        bar.update(done, total)  # as often as is convenient
        bar.close()
"""
from __future__ import annotations

import contextlib
import datetime
import html
import importlib
import os
import struct
import sys
import threading
import time
from collections.abc import Iterable, Sized
from ctypes import CFUNCTYPE, c_size_t, c_uint64, c_void_p, cast
from functools import partial
from typing import Any, Protocol

DELAY = 1.0  # seconds before it first shows
PERIOD = 0.1  # between drawings
WIDTH = 24


class _Screen(Protocol):
    def draw(self, label: str, share: float | None, figures: str) -> None: ...

    def end(self) -> None: ...


class _Terminal:
    """The bar lies to the right of the cursor, and is erased before the program prints."""

    def __init__(self) -> None:
        self._hooked: list[Any] = []
        self._is_drawn = False

    def _put(self, codes: str) -> None:
        with contextlib.suppress(OSError):
            if os.tcgetpgrp(2) != os.getpgrp():  # a job in the background keeps off the screen
                return
        with contextlib.suppress(OSError):
            os.write(2, codes.encode())

    def _hook(self, stream: Any) -> None:
        def erase_and_write(text: str) -> Any:
            self.end()
            return write(text)

        with contextlib.suppress(AttributeError, OSError, TypeError, ValueError):
            if stream.isatty() and "write" not in vars(stream):
                stream.flush()
                write, stream.write = stream.write, erase_and_write
                self._hooked.append(stream)

    def draw(self, label: str, share: float | None, figures: str) -> None:
        bar = "" if share is None else f"[{'#' * int(share * WIDTH):{WIDTH}}] "
        self._is_drawn = True
        self._hook(sys.stdout)
        self._hook(sys.stderr)
        self._put(f"\0337\033[?7l{label} {bar}{figures}\033[K\033[?7h\0338")  # with no wrapping

    def end(self) -> None:
        hooked, self._hooked = self._hooked, []
        for stream in hooked:
            vars(stream).pop("write", None)
        if self._is_drawn:
            self._is_drawn = False
            self._put("\033[K")


class _Notebook:
    """The bar is an output of the cell, and stays as it was last drawn."""

    _output: Any = None

    def draw(self, label: str, share: float | None, figures: str) -> None:
        value = "" if share is None else f' value="{share:.3f}"'
        forms = {"text/plain": f"{label} {figures}",
                 "text/html": f"{html.escape(label)} <progress{value}></progress> {figures}"}
        if self._output:
            self._output.update(forms, raw=True)
        else:
            self._output = importlib.import_module("IPython.display").display(forms, raw=True,
                                                                              display_id=True)

    def end(self) -> None:
        pass


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(min(seconds, 1e9)))).removeprefix("0:")


class Bar:
    """A total of zero is one that is not known."""

    def __init__(self, label: str, screen: _Screen) -> None:
        self._label, self._screen = label, screen
        self._began = time.monotonic()
        self._due = self._began + DELAY
        self._first: tuple[float, int] | None = None  # the pace is measured from this report
        self._done = self._total = 0
        self._is_shown = False

    def update(self, done: int, total: int = 0) -> None:
        now, self._done, self._total = time.monotonic(), done, total
        self._first = self._first or (now, done)
        if now >= self._due:
            self._draw(now)

    def _draw(self, now: float) -> None:
        done, total, (since, first_done) = self._done, self._total, self._first or (now, 0)
        share = min(done / total, 1) if total else None
        figures = _clock(now - self._began)
        if share is not None:
            figures = f"{int(share * 100)}% {done:,}/{total:,} in {figures}"
        elif done:
            figures = f"{done:,} in {figures}"
        if first_done < done < total:
            figures += f", {_clock((total - done) * (now - since) / (done - first_done))} left"
        self._due, self._is_shown = now + PERIOD, True
        self._screen.draw(self._label, share, figures)

    def close(self) -> None:
        if self._is_shown:
            self._draw(time.monotonic())
            self._screen.end()
        self._is_shown = False


_unseen: object = None  # a sys.stderr that has been found to have no screen


def _screen() -> _Screen | None:
    global _unseen
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return _Notebook()
    with contextlib.suppress(AttributeError, OSError, ValueError):
        if sys.stderr.isatty() and sys.stderr.fileno() == 2 and os.environ.get("TERM") != "dumb":
            return _Terminal()
    _unseen = sys.stderr
    return None


def bar_for(label: str) -> Bar | None:
    """None if nobody would see it. Only the main thread has bars, so that they do not compete."""
    if sys.stderr is _unseen or threading.current_thread() is not threading.main_thread():
        return None
    screen = os.environ.get("GRID_PROGRESS") != "0" and _screen()
    return Bar(label if label.isprintable() else ascii(label), screen) if screen else None


def count_of(iterables: Iterable[object]) -> int:
    """The total of a map over these, or zero."""
    with contextlib.suppress(OverflowError, TypeError):  # a vast range, or an array of no shape
        return min((len(one) for one in iterables if isinstance(one, Sized)), default=0)
    return 0


# A task's reports are only stored as they come. Python code that libgrid called would lose Ctrl-C.
_report = (c_uint64 * 3)()  # the callback's arguments: a context, done and total
_store_report = CFUNCTYPE(None, c_size_t, c_uint64, c_uint64)(
    partial(struct.pack_into, "3Q", _report, 0))
ON_PROGRESS = cast(_store_report, c_void_p).value
_call_bar: Bar | None = None


def begin_call(label: str) -> bool:
    """Whether a blocking call is to have a bar. If so, give it ON_PROGRESS, and `end_call`."""
    global _call_bar
    if _call_bar or not (bar := bar_for(label)):
        return False
    _call_bar, _report[1], _report[2] = bar, 0, 0
    return True


def tick() -> None:
    """For a wait to call now and then. The bar shows only if the task has reported."""
    if _call_bar and any(_report[1:]) and threading.current_thread() is threading.main_thread():
        _call_bar.update(*_report[1:])


def end_call() -> None:
    global _call_bar
    try:
        tick()
        if _call_bar:
            _call_bar.close()
    finally:
        _call_bar = None
