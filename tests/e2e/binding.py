"""The package for Python, loaded into this process, and a fixture that gives a client."""
import os
import signal
import sys
from unittest import mock

import pytest

from harness import BUILD, ROOT, SANITIZED

if SANITIZED and "LD_PRELOAD" not in os.environ:
    pytest.skip("test_packages.py runs these with the sanitizer loaded", allow_module_level=True)
sys.path.insert(0, str(ROOT / "sdk/python"))
with mock.patch.dict(os.environ, PATH=str(BUILD / "bin")):
    import grid as package


@pytest.fixture(name="client")
def connected(grid, monkeypatch):
    grid.publish(BUILD / "tests/libshapes.so")
    monkeypatch.setenv("GRID_HOME", str(grid.home))
    monkeypatch.delenv("GRID_CREDENTIAL", raising=False)
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # it may be ignored
    with package.Client() as made:
        yield made
    signal.signal(signal.SIGINT, inherited)


PROGRAM_ENV = {**{name: os.environ[name] for name in ("LD_PRELOAD", "ASAN_OPTIONS") if SANITIZED},
               "PYTHONPATH": ROOT / "sdk/python"}


def run_program(grid, script, **how):
    """In an interpreter of its own."""
    return grid.shell(sys.executable, "-Bc", script, **how, env=PROGRAM_ENV)
