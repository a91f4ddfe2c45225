"""Large arguments and results: from Python beside Ray and the process pool, and at every size
through each interface."""
from __future__ import annotations

import subprocess
import time

from fairness import compile_client
from rig import GRID, ROOT, Figures, Rig, peer_program

DRIVER = ROOT / "tests/bench/python_arrays.py"
SIZES = {"64B": 64, "3KB": 3000, "90KB": 90_000, "300KB": 300_000, "7MB": 7_000_000,
         "50MB": 50_000_000, "200MB": 200_000_000, "1GiB": 2**30}
ECHO_IN_PYTHON = """
import json, sys, time, grid
echo, rates = grid.Client().ordinary.echo, {}
for size in sys.argv[1:]:
    given = b"x" * int(size)
    assert echo(given) == given
    count, begin = 0, time.perf_counter()
    while time.perf_counter() < begin + 0.5:
        count += len(echo(given))
    rates[size] = round(count / (time.perf_counter() - begin) / 2**20, 2)
print(json.dumps(rates))
"""


def ours(rig: Rig) -> Figures:
    rig.node("arrays", is_local=True)
    rig.use_python()
    return rig.figures(peer_program("python"), "-B", DRIVER, "grid")


def pool(rig: Rig) -> Figures:
    return rig.figures(peer_program("python"), "-B", DRIVER, "pool")


def ray(rig: Rig) -> Figures:
    """In namespaces of its own, so that it reaches no network and leaves no process behind."""
    peer_program("ray")
    rig.env |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_TMPDIR": str(rig.folder)}
    return rig.figures("unshare", "--map-root-user", "--net", "--pid", "--mount-proc",
                       "--kill-child", "sh", "-c", 'ip link set lo up && "$@"', "sh",
                       peer_program("python"), "-B", DRIVER, "ray")


def _echo_by_command(rig: Rig, size: int) -> float:
    given = rig.folder / "given"
    given.write_bytes(b"x" * size)
    count, begin = 0, time.perf_counter()
    while time.perf_counter() < begin + 0.5:
        with given.open("rb") as stdin:
            rig.run(GRID, "call", "ordinary.echo", stdin=stdin, stdout=subprocess.DEVNULL)
        count += size
    return round(count / (time.perf_counter() - begin) / 2**20, 2)


def echo_each_size(interface: str, is_local: bool, rig: Rig) -> Figures:
    """The MiB a second that go to a task and come back, one call at a time."""
    rig.node("ordinary", is_local=is_local)
    if interface == "c":
        rates = rig.figures(compile_client(rig, "echoer"), "ordinary.echo", *SIZES.values())
    elif interface == "python":
        rig.use_python()
        rates = rig.figures("/usr/bin/python3", "-c", ECHO_IN_PYTHON, *SIZES.values())
    else:
        rates = {str(size): _echo_by_command(rig, size) for size in SIZES.values()}
    figures = {name: rates[str(size)] for name, size in SIZES.items()}
    return {"value": figures["1GiB"], **figures}
