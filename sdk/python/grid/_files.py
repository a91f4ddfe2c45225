"""Files for libgrid to read or write, which it takes as descriptors."""
from __future__ import annotations

import contextlib
import os
import secrets
from collections.abc import Callable
from pathlib import Path

from ._native import check, memfd

FilePath = str | os.PathLike[str]


def read_all(write: Callable[[int], int]) -> bytes:
    with open(memfd(), "rb") as file:
        check(write(file.fileno()))
        file.seek(0)
        return file.read()


def save(write: Callable[[int], int], target: FilePath, mode: int = 0o666) -> None:
    """A file that is there is replaced only by a whole one, and keeps its permissions."""
    if os.path.exists(target) and not os.path.isfile(target):  # such as a pipe
        with open(target, "wb") as stream:
            check(write(stream.fileno()))
        return
    path = Path(target).resolve()
    part = path.with_name(f".grid-{secrets.token_hex(8)}")
    with contextlib.suppress(FileNotFoundError):
        mode &= path.stat().st_mode
    try:
        with open(part, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            check(write(file.fileno()))
            os.fsync(file.fileno())
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)
