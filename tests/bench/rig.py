"""What the benchmarks stand on: a scratch folder, processes that end with it, and a node."""
from __future__ import annotations

import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GRID_BUILD", ROOT / "build"))
GRID = BUILD / "bin" / "grid"
MODULES = ROOT / "tests/bench/modules"
HOST = "127.0.0.1"

Figures = dict[str, float]
Word = str | int | Path


class Skipped(Exception):
    """A workload lacks one of its peers."""


def peer_program(name: str) -> Path:
    """Of the conda environment that GRID_BENCH_PEERS names, for the peers that Debian lacks."""
    prefix = os.environ.get("GRID_BENCH_PEERS")
    if not prefix or not Path(prefix, "bin", name).exists():
        raise Skipped(f"set GRID_BENCH_PEERS to a conda environment that has {name}")
    return Path(prefix, "bin", name).absolute()


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


class Rig:
    """One measurement's folder, port and processes."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="grid-bench-")
        self.folder = Path(self._folder.name)
        self.children: list[subprocess.Popen[bytes]] = []
        self.env = {
            "PATH": os.environ["PATH"] + ":/usr/sbin",
            "HOME": str(self.folder),
            "TMPDIR": str(self.folder),
            "GRID_HOME": str(self.folder / "home"),
            "GOMAXPROCS": "1",  # on two shared cores NATS is fastest with one thread
        }
        if "OPENSSL_CONF" in os.environ:  # it chooses the handshake's key exchange
            self.env["OPENSSL_CONF"] = os.environ["OPENSSL_CONF"]
        self.port = free_port()

    def __enter__(self) -> Rig:
        return self

    def __exit__(self, *_: object) -> None:
        for child in reversed(self.children):
            child.kill()
            child.wait()
        self._folder.cleanup()

    def run(self, *words: Word, **how: Any) -> bytes:
        """Runs a command to its end, and returns its output unless that is redirected."""
        how.setdefault("stdout", subprocess.PIPE)
        done = subprocess.run([str(word) for word in words], cwd=self.folder, env=self.env,
                              stderr=subprocess.PIPE, timeout=120, **how)
        if done.returncode:
            raise RuntimeError(f"{words[0]} exited {done.returncode}: {done.stderr.decode()}")
        return bytes(done.stdout or b"")

    def figures(self, *words: Word) -> Figures:
        printed = json.loads(self.run(*words))
        return {name: value for name, value in printed.items() if not isinstance(value, str)}

    def start(self, *words: Word, until: Callable[[Path], bool]) -> subprocess.Popen[bytes]:
        """Starts a server, and waits for a condition, which is given its log."""
        log = self.folder / f"{len(self.children)}.log"
        with log.open("wb") as out:
            child = subprocess.Popen([str(word) for word in words], cwd=self.folder, env=self.env,
                                     stdin=subprocess.DEVNULL, stdout=out, stderr=out)
        self.children.append(child)
        deadline = time.monotonic() + 60
        while not until(log):
            if child.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{words[0]} did not start: {log.read_text()}")
            time.sleep(0.002)
        return child

    def serve(self, *words: Word) -> subprocess.Popen[bytes]:
        return self.start(*words, until=lambda _: self._listening())

    def _listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

    def compile(self, driver: str, *libraries: str) -> Path:
        program = self.folder / driver
        self.run("cc", "-O2", "-o", program, ROOT / "tests/bench/peers" / f"{driver}.c", *libraries,
                 "-lssl")
        return program

    def gridd(self, *options: Word) -> subprocess.Popen[bytes]:
        return self.start(BUILD / "bin/gridd", "--listen", f"{HOST}:{self.port}", *options,
                          until=lambda log: "serves" in log.read_text())

    def node(self, *modules: str, options: tuple[Word, ...] = (),
             is_local: bool = False) -> subprocess.Popen[bytes]:
        """Starts a confined node. From here on, commands reach it over TCP with TLS, or if it is
        local by its Unix socket."""
        self.run(GRID, "init")
        node = self.gridd(*options)
        credential = self.folder / "bench.credential"
        credential.write_bytes(self.run(GRID, "access", "issue", "bench", "--role", "client"))
        if not is_local:
            self.env["GRID_CREDENTIAL"] = str(credential)
        for module in modules:
            self.run(GRID, "push", "--key", self.folder / "home/signing.key", *self._source(module))
        return node

    def use_python(self) -> None:
        """From here on, `import grid` gives the build's package."""
        self.env |= {"PYTHONPATH": str(BUILD / "lib/python3/dist-packages"),
                     "PATH": f"{GRID.parent}:{self.env['PATH']}"}

    def _source(self, module: str) -> list[Word]:
        """One of the benchmarks' own modules, or else a plugin."""
        if (MODULES / f"{module}.c").exists():
            return [MODULES / f"{module}.c"]
        if module == "carrying":
            zlib = self.run("cc", "-print-file-name=libz.so").decode().strip()
            return [MODULES / "carrying.cpp", "--carry", Path(zlib).resolve()]
        return [BUILD / f"lib/grid/plugins/{module}.so"]


def status_mib(pid: int, field: str) -> float:
    for line in Path(f"/proc/{pid}/status").read_text().splitlines():
        if line.startswith(field + ":"):
            return round(int(line.split()[1]) / 1024, 1)
    raise RuntimeError(f"process {pid} has no {field}")


def cpu_ms(pid: int) -> float:
    """The time that all of a process's threads have spent on a processor."""
    return sum(int(path.read_text().split()[0])
               for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e6
