"""Pushing a module. Building and signing one are the grid command's work."""
from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ._files import FilePath
from ._native import COMMAND, Bytes, Handle, lib, ms, report, whole
from ._output import to_stderr
from .errors import Denied, Invalid

_ACTIVATE, _STORE = range(2)
_SOURCES = ".c", ".cc", ".cpp", ".cxx", ".c++", ".C"


def _run(*words: str | Path) -> None:
    done = subprocess.run([COMMAND, *words], stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          text=True, errors="backslashreplace")
    if done.returncode:
        raise Invalid(done.stdout.strip(), "invalid")
    if words[0] == "build":  # the compiler's warnings
        to_stderr(done.stdout)


def _options(name: str, paths: Iterable[FilePath | None]) -> list[str]:
    return [word for path in paths if path for word in (name, os.path.abspath(path))]


def _read_signed(path: Path) -> tuple[bytes, bytes]:
    module, signature = path.read_bytes(), Path(f"{path}.minisig")
    if not signature.exists():
        raise Denied(f"{path} is not signed, as there is no signature {signature}: run grid sign, "
                     "or give a key", "untrusted")
    return module, signature.read_bytes()


def prepare(files: Sequence[FilePath], flags: Sequence[str], carry: Sequence[FilePath],
            key: FilePath | None, passphrase_file: FilePath | None) -> tuple[bytes, bytes]:
    """Gives a module and its signature. One that is built already is signed only on request, since
    nobody may have looked at it."""
    if not files or isinstance(flags, str) or isinstance(carry, (str, os.PathLike)):
        raise TypeError("push takes one or more paths, and `flags` and `carry` take lists")
    paths = [Path(file).absolute() for file in files]
    is_source = paths[0].suffix in _SOURCES
    if not is_source and (paths[1:] or flags or carry):
        raise Invalid(f"{paths[0]} is not a C or C++ source, so push it by itself", "invalid")
    if not is_source and not key:
        return _read_signed(paths[0])
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, f"{paths[0].stem}.so")
        if is_source:
            _run("build", *paths, "-o", built, *_options("--carry", carry), "--", *flags)
        else:
            built.write_bytes(paths[0].read_bytes())
        _run("sign", built, *_options("--key", [key]),
             *_options("--passphrase-file", [passphrase_file]))
        return _read_signed(built)


def send(client: Handle, module: bytes, signature: bytes, activate: bool, canary: int | None,
         trial: float) -> dict[str, Any]:
    signed = client, Bytes.of(module), Bytes.of(signature)
    if canary is None:
        return dict(report(lib.grid_module_push, *signed, _ACTIVATE if activate else _STORE))
    if not activate:
        raise Invalid("give a canary or activate=False, not both", "invalid")
    return dict(report(lib.grid_module_push_canary, *signed, whole(canary, 32), ms(trial)))
