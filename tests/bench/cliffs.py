"""Work that must not grow much slower when there is more of it: calls over many data sets or
modules in turn, nested calls, and large data sets."""
from __future__ import annotations

import filecmp
import random
import time

from fairness import MIB, compile_client
from rig import GRID, MODULES, Figures, Rig, Word

NESTED_COUNT = 1000


def push_modules(rig: Rig, count: int) -> None:
    rig.run(GRID, "build", MODULES / "turns.c", "-o", "turns.so")
    built = (rig.folder / "turns.so").read_bytes()
    for number in range(count):
        (rig.folder / "copy.so").write_bytes(built.replace(b"turns0000", b"turns%04d" % number))
        rig.run(GRID, "push", "--key", rig.folder / "home/signing.key", "copy.so")


def local_node(rig: Rig) -> str:
    """Starts a node, which commands then reach by its Unix socket. Returns a credential for TLS."""
    rig.node()
    return rig.env.pop("GRID_CREDENTIAL")


def in_turn(task: str, text: Word, module_count: int, data_count: int, rig: Rig) -> Figures:
    """The mean time of a call over TLS, and as `local` over the Unix socket."""
    credential = local_node(rig)
    push_modules(rig, module_count)
    for number in range(data_count):
        name = f"d{number:04}"
        rig.run(GRID, "data", "put", name, "-", input=name.encode().ljust(64 << 10))
    words = compile_client(rig, "in_turn"), task, text, module_count, data_count
    local = rig.figures(*words)["value"]
    rig.env["GRID_CREDENTIAL"] = credential
    return {**rig.figures(*words), "local": local}


def nested(rig: Rig) -> Figures:
    figures = in_turn("nest", NESTED_COUNT, 1, 0, rig)
    return {key: round(value / NESTED_COUNT, 1) for key, value in figures.items()}


def write_source(rig: Rig, mib: int) -> None:
    block = random.Random(1).randbytes(MIB)
    with (rig.folder / "source").open("wb") as file:
        file.writelines(block for _ in range(mib))
    rig.run("sync", "source")


def best_ms(rig: Rig, command: str, reset: str) -> float:
    """The best of three runs, since memory that a virtual machine has never used is slow."""
    times = []
    for _ in range(3):
        rig.run("sh", "-c", reset, GRID)
        begin = time.perf_counter()
        rig.run("sh", "-c", command, GRID)
        times.append((time.perf_counter() - begin) * 1000)
    return round(min(times), 1)


def data_put(mib: int, rig: Rig) -> Figures:
    """A put and a get by the Unix socket, and a put over TLS."""
    credential = local_node(rig)
    write_source(rig, mib)
    put, remove = '"$0" data put d source', '"$0" data put d /dev/null; sleep 0.5'
    figures = {"value": best_ms(rig, put, remove),
               "get": best_ms(rig, '"$0" data get d copy', "rm -f copy")}
    if not filecmp.cmp(rig.folder / "source", rig.folder / "copy", shallow=False):
        raise RuntimeError("the data set came back changed")
    rig.env["GRID_CREDENTIAL"] = credential
    return {**figures, "tls": best_ms(rig, put, remove)}


def copy_and_sync(mib: int, rig: Rig) -> Figures:
    write_source(rig, mib)
    return {"value": best_ms(rig, "cp --reflink=never source copy && sync copy", "rm -f copy")}
