"""Each workload, for the grid and for its peers, and the marks that the grid is held to."""
from __future__ import annotations

import getpass
import random
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from operator import truediv
from os import sched_getaffinity

import arrays
import beside_valkey
import cliffs
import cluster
import fairness
import long_log
import maps
import tables
from rig import GRID, HOST, MODULES, ROOT, Figures, Rig, Word, cpu_ms, status_mib

Contender = Callable[[Rig], Figures]
GZIP_INPUT_MIB = 96
BACKLOG = 10_000_000
CACHED = CHANNELS = 1_000_000
SIZES = 64, 1500, 20_000, 150_000, 900_000, 5_000_000, 25_000_000
GETS = "value", "get_64", "get_batch"
PYTHON = "/usr/bin/python3"
PYTHON_DRIVER = PYTHON, "-B", str(ROOT / "tests/bench/from_python.py")
VALUES_DRIVER = PYTHON, "-B", str(ROOT / "tests/bench/python_values.py")


def gearman_server(rig: Rig) -> subprocess.Popen[bytes]:
    return rig.serve("gearmand", "-L", HOST, "-p", rig.port, "-t", 1, "-l", "stderr", "-P", "pid")


def nats_server(rig: Rig) -> subprocess.Popen[bytes]:
    return rig.serve("nats-server", "-a", HOST, "-p", rig.port)


def redis_server(rig: Rig, *options: Word) -> subprocess.Popen[bytes]:
    return rig.serve("redis-server", "--bind", HOST, "--port", rig.port, "--save", "", *options)


def memcached_server(rig: Rig) -> subprocess.Popen[bytes]:
    """One thread is its fastest on two shared cores, and it may take a whole pipeline a turn."""
    return rig.serve("memcached", "-l", HOST, "-p", rig.port, "-U", 0, "-u", getpass.getuser(),
                     "-t", 1, "-R", 200, "-m", 1024)


SERVERS: dict[str, Callable[[Rig], subprocess.Popen[bytes]]] = {
    "redis": redis_server, "memcached": memcached_server, "nats": nats_server}


def peer_calls(driver: str, server: Callable[[Rig], object], window: int, rig: Rig) -> Figures:
    program = rig.compile(driver, *([] if driver.endswith("_bare") else [f"-l{driver}"]))
    server(rig)
    for _ in range(1 if window == 1 else 2):
        rig.start(program, "worker", rig.port, window, until=lambda log: "ready" in log.read_text())
    return rig.figures(program, "client", rig.port, window)


def grid_calls(workload: str, rig: Rig, module: str = "ordinary") -> Figures:
    rig.node(module)
    return rig.figures(GRID, "bench", workload, "--task", f"{module}.echo", "--json")


def compress(rig: Rig, *command: Word) -> Figures:
    """Times a compressor on seeded rows of figures, and checks its output with gzip."""
    rows = random.Random(1)
    page = "".join(f"{day},SYM{rows.randrange(500)},{rows.gauss(100, 20):.4f},"
                   f"{rows.randrange(10**6)}\n" for day in range(150_000)).encode()
    plain = (page * (GZIP_INPUT_MIB * 2**20 // len(page) + 1))[:GZIP_INPUT_MIB * 2**20]
    source, packed = rig.folder / "rows.csv", rig.folder / "rows.gz"
    source.write_bytes(plain)
    with source.open("rb") as stdin, packed.open("wb") as stdout:
        begin = time.perf_counter()
        rig.run(*command, stdin=stdin, stdout=stdout)
        seconds = time.perf_counter() - begin
    if rig.run("gzip", "-dc", packed) != plain:
        raise RuntimeError(f"{command[0]} did not give back its input")
    return {"value": round(GZIP_INPUT_MIB / seconds, 1),
            "ratio": round(len(plain) / packed.stat().st_size, 3)}


def grid_gzip(rig: Rig) -> Figures:
    rig.node("gzip")
    return compress(rig, GRID, "map", "gzip.compress", "--blocks", "1MiB")


def pigz(rig: Rig) -> Figures:
    return compress(rig, "pigz", "-6", "-p", len(sched_getaffinity(0)))


def push_to_result(rig: Rig) -> Figures:
    """Two runs of the CLI, each with its own handshake: a push of a new version, and a call."""
    rig.node()
    times = []
    for patch in range(9):
        rig.run(GRID, "build", MODULES / "ordinary.c", "-o", "m.so", "--",
                f'-DVERSION="1.0.{patch}"')
        rig.run(GRID, "sign", "m.so")
        begin = time.perf_counter()
        rig.run(GRID, "push", "m.so")
        result = rig.run(GRID, "call", f"ordinary@1.0.{patch}.add", 3, patch)
        times.append((time.perf_counter() - begin) * 1000)
        if int(result) != 3 + patch:
            raise RuntimeError(f"ordinary.add gave {result!r}")
    return {"value": round(statistics.median(times), 1), "worst": round(max(times), 1)}


def idle(server: Callable[[Rig], subprocess.Popen[bytes]], rig: Rig) -> Figures:
    pid = server(rig).pid
    time.sleep(1.5)
    before = cpu_ms(pid)
    time.sleep(2)
    return {"value": status_mib(pid, "VmRSS"), "cpu_ms": round(cpu_ms(pid) - before, 2)}


def map_memory(count: int, rig: Rig) -> Figures:
    """The peak resident memory of the CLI and of the node, added up."""
    node = rig.node("ordinary")
    results, peak = rig.folder / "results", rig.folder / "peak"
    with results.open("wb") as stdout:
        begin = time.perf_counter()
        rig.run("time", "-f", "%M", "-o", peak, GRID, "map", "ordinary.echo",
                "--range", f"1:{count}", stdout=stdout)
        seconds = time.perf_counter() - begin
    if results.read_bytes() != rig.run("seq", count):
        raise RuntimeError("the map's results are wrong")
    cli_mib, node_mib = round(int(peak.read_text()) / 1024, 1), status_mib(node.pid, "VmHWM")
    return {"value": round(cli_mib + node_mib, 1), "cli": cli_mib, "node": node_mib,
            "items_a_second": round(count / seconds)}


def grid_bench(words: list[Word], rig: Rig) -> Figures:
    rig.node()
    return rig.figures(GRID, "bench", *words, "--json")


grid_queue = partial(grid_bench, ["queue-durable"])


def redis_tls(rig: Rig, *options: Word) -> list[Word]:
    """Starts a Redis that takes only mutual TLS, and gives the file that its client needs."""
    pem = "redis.pem"
    (rig.folder / pem).write_bytes(rig.run("openssl", "req", "-x509", "-newkey", "ed25519",
                                           "-noenc", "-subj", "/CN=bench", "-keyout", "-"))
    redis_server(rig, *options, "--port", 0, "--tls-port", rig.port, "--tls-cert-file", pem,
                 "--tls-key-file", pem, "--tls-ca-cert-file", pem)
    return [pem]


def redis_streams(rig: Rig, has_tls: bool = False) -> Figures:
    program = rig.compile("redis")
    synced = "--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0"
    if has_tls:
        return rig.figures(program, rig.port, *redis_tls(rig, *synced))
    redis_server(rig, *synced)
    return rig.figures(program, rig.port)


def beanstalkd(rig: Rig) -> Figures:
    program = rig.compile("beanstalkd")
    rig.serve("beanstalkd", "-l", HOST, "-p", rig.port, "-b", ".", "-f0")
    return rig.figures(program, rig.port)


def grid_backlog(rig: Rig) -> Figures:
    """The queue workload behind a backlog on its own channel, and what that backlog costs."""
    node = rig.node()
    empty_mib = status_mib(node.pid, "VmRSS")
    rig.run("sh", "-c", f'yes {"x" * 64} | head -n {BACKLOG} | "$0" queue put grid.bench --lines -',
            GRID)
    held_mib = status_mib(node.pid, "VmRSS") - empty_mib
    node.kill()
    node.wait()
    begin = time.perf_counter()
    rig.gridd()
    seconds = time.perf_counter() - begin
    if rig.figures(GRID, "queue", "stats", "grid.bench", "--json")["ready"] != BACKLOG:
        raise RuntimeError("the backlog did not outlive the restart")
    return {**rig.figures(GRID, "bench", "queue-durable", "--json"),
            "bytes_each": round(held_mib * 2**20 / BACKLOG, 1),
            "restart_s_a_million": round(seconds * 1e6 / BACKLOG, 2)}


def bare_peer(driver: str, peer: str, rig: Rig) -> Figures:
    program = rig.compile(driver)
    SERVERS[peer](rig)
    return rig.figures(program, peer, rig.port)


def cache_cluster(rig: Rig) -> Figures:
    rig.node()
    for _ in range(2):
        cluster.join(rig, "node")
    return rig.figures(GRID, "bench", "cache", "--json")


def sizes(operation: str, has_tls: bool, rig: Rig) -> Figures:
    """The MiB a second at each size. Its value is the worst one's share of any smaller size's."""
    rig.node()
    if not has_tls:
        del rig.env["GRID_CREDENTIAL"]
    limit = 64 << (10 if operation == "bulletin" else 20)
    rates = rig.figures(fairness.compile_client(rig, "sizes"), operation,
                        *(size for size in SIZES if size < limit), limit)
    best_so_far = accumulate(rates.values(), max)
    return {"value": round(min(map(truediv, rates.values(), best_so_far)), 2), **rates}


def cache_memory(peer: str, rig: Rig) -> Figures:
    """The resident memory that a key of 8 bytes with a value of 64 adds."""
    pid = (rig.node() if peer == "grid" else SERVERS[peer](rig)).pid
    empty_mib = status_mib(pid, "VmRSS")
    if peer == "grid":
        rig.run(GRID, "cache", "put", "c", "--lines", "-",
                input="".join(f"k{i:07}\t{i:064}\n" for i in range(CACHED)).encode())
        if rig.figures(GRID, "cache", "stats", "--json")["entries"] != CACHED:
            raise RuntimeError("the cache did not keep every key")
    else:
        rig.run(rig.compile("cache"), peer, rig.port, CACHED)
    return {"value": round((status_mib(pid, "VmRSS") - empty_mib) * 2**20 / CACHED, 1)}


def rinda(rig: Rig) -> Figures:
    script, uri = ROOT / "tests/bench/peers/rinda.rb", f"druby://{HOST}:{rig.port}"
    rig.serve("ruby", script, "server", uri)
    return rig.figures("ruby", script, "client", uri)


def python_grid(rig: Rig, module: str = "ordinary",
                driver: tuple[str, ...] = PYTHON_DRIVER) -> Figures:
    rig.node(module)
    rig.use_python()
    return rig.figures(*driver, "grid")


def python_dask(rig: Rig) -> Figures:
    """Without its dashboard, profiler, work stealing and queueing, which all slow it."""
    rig.env["BENCH_URL"] = url = f"tcp://{HOST}:{rig.port}"
    rig.env |= {f"DASK_DISTRIBUTED__{name}": value for name, value in dict(
        SCHEDULER__HTTP__ROUTES="[]", WORKER__HTTP__ROUTES="[]", WORKER__PROFILE__ENABLED="False",
        SCHEDULER__WORK_STEALING="False", SCHEDULER__WORKER_SATURATION="inf").items()}
    local = "--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"
    rig.serve(PYTHON, "-m", "distributed.cli.dask_scheduler", "--port", rig.port, *local)
    for _ in range(2):
        rig.start(PYTHON, "-m", "distributed.cli.dask_worker", url, "--nthreads", 1, "--no-nanny",
                  *local, until=lambda log: "Registered to" in log.read_text())
    return rig.figures(*PYTHON_DRIVER, "dask")


def python_celery(rig: Rig) -> Figures:
    redis_server(rig)
    rig.env |= {"BENCH_URL": f"redis://{HOST}:{rig.port}", "PYTHONPATH": str(ROOT / "tests/bench")}
    for _ in range(2):
        rig.start(PYTHON, "-Bu", "-m", "celery", "-A", "from_python", "worker", "--pool=solo",
                  "--without-gossip", "--without-mingle", "--without-heartbeat",
                  until=lambda log: "[queues]" in log.read_text())
    return rig.figures(*PYTHON_DRIVER, "celery")


@dataclass
class Mark:
    """A contender's figure, or its ratio to `peer`'s, must be within the bounds."""
    peer: str | None = None
    at_least: float = 0
    at_most: float = float("inf")
    figure: str = "value"
    of: str | None = None  # the first contender, unless it names another


@dataclass
class Workload:
    unit: str
    contenders: dict[str, Contender]
    marks: list[Mark]


BYSTANDER_MARKS = [Mark(at_most=50), Mark(at_most=250, figure="put_ms"),
                   Mark(at_most=0, figure="failed_calls"), Mark(at_most=0, figure="refused_puts"),
                   Mark(at_most=1.1, figure="share_of_bound")]
CROWDS = {f"grid-{verb}-{mib}MiB": (verb, 24, mib)
          for verb in ("put", "echo", "call", "take") for mib in (1, 16)}

WORKLOADS = {
    "call-latency": Workload("us", {
        "grid": partial(grid_calls, "call-latency"),
        "gearman": partial(peer_calls, "gearman", gearman_server, 1),
        "nats": partial(peer_calls, "nats", nats_server, 1),
    }, [Mark("gearman", at_most=0.6), Mark("nats", at_most=1)]),
    "call-throughput": Workload("tasks/s", {
        "grid": partial(grid_calls, "call-throughput"),
        "gearman": partial(peer_calls, "gearman", gearman_server, 1024),
        "nats": partial(peer_calls, "nats", nats_server, 32768),
        "nats-bare": partial(peer_calls, "nats_bare", nats_server, 16384),
    }, [Mark("gearman", at_least=30), Mark("nats", at_least=1), Mark("nats-bare", at_least=1.5)]),
    "modules": Workload("tasks/s", {
        **{name: partial(grid_calls, "call-throughput", module=name)
           for name in ("ordinary", "carrying", "demo")},
        "nats-bare": partial(peer_calls, "nats_bare", nats_server, 16384),
    }, [Mark(peer, ratio, of=name) for name in ("ordinary", "carrying")
        for peer, ratio in (("demo", 0.95), ("nats-bare", 1.5))]),
    "map": Workload("items/s", {
        "command": maps.from_command,
        "c": partial(maps.from_c, 64),
        "c-two-nodes": partial(maps.from_c, 64, node_count=2),
        "nats-bare": partial(peer_calls, "nats_bare", nats_server, 16384),
    }, [Mark("nats-bare", at_least=3)]),
    "map-sizes": Workload("items/s", {
        f"{size}B": partial(maps.from_c, size) for size in (64, 1000, 10_000, 100_000)
    }, [Mark("64B", at_least=1, figure="mib_per_s", of="100000B")]),
    "data-in-turn": Workload("us", {
        "100": partial(cliffs.in_turn, "peek", "", 1, 100),
        "100-per-call": partial(cliffs.in_turn, "peek_per_call", "", 1, 100),
        "one": partial(cliffs.in_turn, "peek", "", 1, 1),
    }, [Mark("one", at_most=2, figure=figure, of=name)
        for name in ("100", "100-per-call") for figure in ("value", "local")]),
    "modules-in-turn": Workload("us", {
        "100": partial(cliffs.in_turn, "echo", "hello", 100, 0),
        "one": partial(cliffs.in_turn, "echo", "hello", 1, 0),
    }, [Mark("one", at_most=2), Mark("one", at_most=2, figure="local")]),
    "nested-call": Workload("us", {
        "nested": cliffs.nested,
        "in-all": partial(cliffs.in_turn, "nest", 1, 1, 0),
        "plain": partial(cliffs.in_turn, "echo", "hello", 1, 0),
    }, [Mark("plain", at_most=2), Mark("plain", at_most=2, figure="local")]),
    "data-put": Workload("ms", {
        f"{name}-{mib}MiB": partial(contender, mib) for mib in (100, 1024)
        for name, contender in (("grid", cliffs.data_put), ("cp", cliffs.copy_and_sync))
    }, [Mark(f"cp-{mib}MiB", at_most=1.3, of=f"grid-{mib}MiB") for mib in (100, 1024)]),
    "table": Workload("rows/s", {
        "table": partial(tables.map_pairs, "table", 10_000_000),
        "lines": partial(tables.map_pairs, "lines", 10_000_000),
        "table-1M": partial(tables.map_pairs, "table", 1_000_000),
    }, [Mark("lines", at_least=0.5), Mark("table-1M", at_most=1.1, figure="cli_mib")]),
    "python": Workload("tasks/s", {
        "grid": python_grid, "dask": python_dask, "celery": python_celery,
    }, [Mark("dask", at_least=50), Mark("celery", at_most=0.2, figure="call_us")]),
    "python-values": Workload("records/s", {
        "grid": partial(python_grid, module="records", driver=VALUES_DRIVER),
        "pool": lambda rig: rig.figures(*VALUES_DRIVER, "pool"),
    }, [Mark("pool", at_least=2, figure=figure) for figure in ("value", "table", "numbers")]),
    "python-arrays": Workload("calls/s", {
        "grid": arrays.ours, "ray": arrays.ray, "pool": arrays.pool,
    }, [Mark("pool", 4), Mark("pool", 4, figure="futures"), Mark("ray", 20, figure="chain"),
        *(Mark("ray", 2, figure=f"echo_{kib}KiB") for kib in (64, 700, 5000, 8192)),
        *(Mark("ray", 1.2, figure=f"sum_{mib}MiB") for mib in (40, 150, 1024)),
        Mark("ray", 1, figure="reuse")]),
    "call-sizes": Workload("MiB/s", {
        f"{interface}-{way}": partial(arrays.echo_each_size, interface, way == "local")
        for interface in ("c", "python", "command") for way in ("local", "tls")
    }, []),
    **{f"python-{service}": Workload(unit, {
        "grid": partial(beside_valkey.ours, service),
        "valkey": partial(beside_valkey.theirs, service),
    }, [Mark("valkey", at_least=2)]) for service, unit in (
        ("queue", "messages/s"), ("cache", "puts/s"), ("bulletin", "deliveries/s"))},
    "gzip": Workload("MiB/s", {"grid": grid_gzip, "pigz": pigz}, [Mark("pigz", at_least=1 / 1.1)]),
    "push": Workload("ms", {"grid": push_to_result}, [Mark(at_most=50)]),
    "idle": Workload("MiB", {
        "grid": partial(idle, lambda rig: rig.node("ordinary")),
        "gearman": partial(idle, gearman_server),
        "nats": partial(idle, nats_server),
    }, [Mark(at_most=12), Mark(at_most=0, figure="cpu_ms")]),
    "map-memory": Workload("MiB", {
        "grid-10M": partial(map_memory, 10_000_000),
        "grid-1M": partial(map_memory, 1_000_000),
    }, [Mark("grid-1M", at_most=1.05)]),
    "queue-durable": Workload("messages/s", {
        "grid": grid_queue, "redis-streams": redis_streams, "beanstalkd": beanstalkd,
        "redis-streams-tls": partial(redis_streams, has_tls=True),
    }, [Mark("redis-streams-tls", 1.5, figure="ack_with_take"),
        Mark("redis-streams", 2.5, figure="pipelined")]),
    "jobs": Workload("jobs/s", {"grid": partial(grid_calls, "jobs")},
                     [Mark(at_least=100_000), Mark(at_least=100_000, figure="singly")]),
    "backlog": Workload("messages/s", {"grid-10M": grid_backlog, "grid-empty": grid_queue}, [
        Mark("grid-empty", at_least=0.8), Mark("grid-empty", at_least=0.8, figure="pipelined"),
        Mark(at_most=100, figure="bytes_each"), Mark(at_most=2, figure="restart_s_a_million")]),
    "expire": Workload("ms", {"grid": partial(fairness.expire, 2048)}, BYSTANDER_MARKS),
    "purge": Workload("ms", {"grid": partial(fairness.purge, 2048)}, BYSTANDER_MARKS),
    "acks": Workload("ms", {"grid": partial(fairness.acks, 500_000)}, BYSTANDER_MARKS),
    "etcd-rewrite": Workload("ms", {"grid": partial(long_log.rewrite, 668_000)}, BYSTANDER_MARKS),
    "nested-map": Workload("ms", {"grid": partial(fairness.nested_map, 100_000)}, BYSTANDER_MARKS),
    "full-node": Workload("ms", {name: partial(fairness.crowd, *CROWDS[name]) for name in CROWDS},
                          [Mark(at_most=1.1, figure="share_of_bound", of=name) for name in CROWDS]),
    "channels": Workload("ms", {
        "grid": partial(fairness.channels, CHANNELS, 2048),
        "grid-100MiB": partial(fairness.channels, CHANNELS, 100),
    }, [*BYSTANDER_MARKS, Mark(at_least=CHANNELS, figure="accepted"),
        Mark(at_most=50, of="grid-100MiB"),
        Mark(at_most=1.1, figure="share_of_bound", of="grid-100MiB")]),
    "cache": Workload("ops/s", {
        "grid": partial(grid_bench, ["cache"]),
        **{peer: partial(bare_peer, "cache", peer) for peer in ("redis", "memcached")},
    }, [*(Mark(peer, 1, figure=figure) for peer in ("redis", "memcached")
          for figure in (*GETS, "put", "put_64", "put_batch")),
        *(Mark("memcached", 2, figure=figure) for figure in GETS),
        Mark(at_least=10_000_000, figure="near")]),
    "cache-cluster": Workload("ops/s", {
        "grid-3": cache_cluster, "grid": partial(grid_bench, ["cache"]),
    }, [Mark("grid", 0.7, figure=figure) for figure in (*GETS, "get_4096")]),
    **{f"sizes-{operation}": Workload("of a smaller size's rate", {
        "unix": partial(sizes, operation, False), "tls": partial(sizes, operation, True),
    }, [Mark(at_least=0.9, of=name) for name in ("unix", "tls")])
       for operation in ("put", "get", "queue", "bulletin")},
    "cache-memory": Workload("bytes", {
        peer: partial(cache_memory, peer) for peer in ("grid", "redis", "memcached")
    }, [Mark("redis", at_most=1)]),
    "bulletin": Workload("deliveries/s", {
        "grid": partial(grid_bench, ["bulletin"]),
        **{peer: partial(bare_peer, "bulletin", peer) for peer in ("redis", "nats")},
    }, [Mark("redis", at_least=1), Mark("nats", at_least=2)]),
    "space": Workload("pairs/s", {
        "grid": partial(grid_bench, ["space"]),
        "grid-1M": partial(grid_bench, ["space", "--count", 1_000_000]),
        "rinda": rinda,
    }, [Mark("rinda", 15, figure="random"), Mark("grid-1M", at_most=1.5, figure="random")]),
    "forwarded": Workload("tasks/s", {
        "grid": cluster.forwarded, "gearman": partial(peer_calls, "gearman", gearman_server, 1024),
    }, [Mark("gearman", at_least=10)]),
    "etcd-queue": Workload("messages/s", {"grid": cluster.etcd_queue},
                           [Mark(at_least=10_000, figure="pipelined")]),
    "takeover": Workload("s", {"grid": cluster.takeover}, [Mark(at_most=5)]),
    "nodes": Workload("% of ideal", {
        f"grid-{count}": partial(cluster.crowd, count) for count in (100, 25, 200)
    }, [Mark(at_least=90), Mark(at_most=2, figure="push_s"),
        Mark(at_most=2, figure="idle_percent")]),
}
