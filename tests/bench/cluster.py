"""The workloads of several nodes, and of etcd."""
from __future__ import annotations

import json
import subprocess
import time

from rig import BUILD, GRID, HOST, ROOT, Figures, Rig, Word, cpu_ms, free_port, status_mib

WAITING = 100_000
NAP_MS = 50


def start_etcd(rig: Rig, count: int = 3, *options: Word) -> str:
    """So many members, with etcd's own settings but for these. Gives the store's URL."""
    clients, peers = ([f"{HOST}:{free_port()}" for _ in range(count)] for _ in range(2))
    everyone = ",".join(f"m{i}=http://{peer}" for i, peer in enumerate(peers))
    for i, (client, peer) in enumerate(zip(clients, peers)):
        rig.start("etcd", "--name", f"m{i}", "--initial-cluster", everyone, *options,
                  *(f"--{kind}-client-urls=http://{client}" for kind in ("listen", "advertise")),
                  f"--listen-peer-urls=http://{peer}",
                  f"--initial-advertise-peer-urls=http://{peer}",
                  until=lambda log: i < count - 1 or "ready to serve" in log.read_text())
    return "etcd://" + ",".join(clients)


def join(rig: Rig, role: str, *options: Word) -> subprocess.Popen[bytes]:
    credential = rig.folder / f"{role}.credential"
    if not credential.exists():
        credential.write_bytes(rig.run("env", "-u", "GRID_CREDENTIAL", GRID, "access", "issue",
                                       role, "--role", role))
    return rig.start(BUILD / "bin/gridd", "--data", f"node{len(rig.children)}", "--join",
                     credential, "--listen", f"{HOST}:0", *options,
                     until=lambda log: "serves" in log.read_text())


def build(rig: Rig, name: str, *flags: str) -> str:
    rig.run(GRID, "build", ROOT / "tests/modules/roamer.c", "-o", f"{name}.so", "--",
            f'-DNAME="{name}"', *flags)
    rig.run(GRID, "sign", f"{name}.so")
    return f"{name}.so"


def forwarded(rig: Rig) -> Figures:
    """The module needs a tag that the client's node lacks."""
    rig.node()
    join(rig, "node", "--tag", "far")
    rig.run(GRID, "push", build(rig, "far", '-DTAG="far"'))
    rate, latency = (rig.figures(GRID, "bench", workload, "--task", "far.echo", "--json")["value"]
                     for workload in ("call-throughput", "call-latency"))
    return {"value": rate, "one_at_a_time_us": latency}


def on_etcd(rig: Rig) -> subprocess.Popen[bytes]:
    """Three nodes that may coordinate. Gives the one that does."""
    store = "--store", start_etcd(rig)
    coordinator = rig.node(options=store)
    for _ in range(2):
        join(rig, "coordinator", *store)
    return coordinator


def etcd_queue(rig: Rig) -> Figures:
    on_etcd(rig)
    return rig.figures(GRID, "bench", "queue-durable", "--json")


def takeover(rig: Rig) -> Figures:
    """The put is a new process, whose credential names only the node that has died."""
    coordinator = on_etcd(rig)
    rig.run(GRID, "queue", "put", "q", "--lines", "-", input=(b"x" * 64 + b"\n") * WAITING)
    begin = time.perf_counter()
    coordinator.kill()
    coordinator.wait()
    rig.run(GRID, "queue", "put", "q", "next")
    seconds = time.perf_counter() - begin
    if rig.figures(GRID, "queue", "stats", "q", "--json")["ready"] != WAITING + 1:
        raise RuntimeError("the messages did not outlive the takeover")
    return {"value": round(seconds, 2)}


def crowd(count: int, rig: Rig) -> Figures:
    """So many nodes of one slot: an idle coordinator, a push of 1 MiB, and a map of naps."""
    coordinator = rig.node(options=("--slots", 1))
    begin = time.perf_counter()
    members = [join(rig, "node", "--slots", 1) for _ in range(count - 1)]
    join_s = time.perf_counter() - begin
    module = build(rig, "roamer", f"-DBALLAST={2**20}")
    time.sleep(2)
    before_ms = cpu_ms(coordinator.pid)
    time.sleep(5)
    idle_percent = (cpu_ms(coordinator.pid) - before_ms) / 50

    begin = time.perf_counter()
    rig.run(GRID, "push", module)
    shown = json.loads(rig.run(GRID, "module", "show", "roamer", "--json"))["nodes"]
    push_s = time.perf_counter() - begin
    if [node["state"] for node in shown] != ["ready"] * count:
        raise RuntimeError(f"the module is not ready everywhere: {shown}")

    rounds = 100
    begin = time.perf_counter()
    pids = rig.run(GRID, "map", "roamer.where", "--lines", "-",
                   input=b"%d\n" % NAP_MS * rounds * count).split()
    map_s = time.perf_counter() - begin
    if len(pids) != rounds * count or len(set(pids)) != count:
        raise RuntimeError("the map did not use every node")
    return {"value": round(100 * rounds * NAP_MS / 1000 / map_s, 1), "push_s": round(push_s, 2),
            "idle_percent": round(idle_percent, 2), "join_s": round(join_s, 1),
            "coordinator_mib": status_mib(coordinator.pid, "VmRSS"),
            "member_mib": status_mib(members[0].pid, "VmRSS")}
