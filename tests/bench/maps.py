"""Maps of tasks that do almost nothing, from the command and from C."""
from __future__ import annotations

import time

from cluster import join
from fairness import compile_client
from rig import GRID, Figures, Rig

COUNT = 5_000_000


def from_command(rig: Rig) -> Figures:
    """The time includes starting the command, and writing the results to a file."""
    rig.node("ordinary")
    printed = rig.folder / "printed"
    with printed.open("wb") as stdout:
        begin = time.perf_counter()
        rig.run(GRID, "map", "ordinary.successor", "--range", f"1:{COUNT}", stdout=stdout)
        seconds = time.perf_counter() - begin
    if printed.read_text() != "\n".join(map(str, range(2, COUNT + 2))) + "\n":
        raise RuntimeError("the map's results are wrong")
    return {"value": round(COUNT / seconds)}


def from_c(size: int, rig: Rig, node_count: int = 1) -> Figures:
    rig.node("ordinary")
    for _ in range(node_count - 1):
        join(rig, "node")
    figures = rig.figures(compile_client(rig, "mapper"), "ordinary.echo", size)
    return {**figures, "mib_per_s": round(figures["value"] * size / 2**20)}
