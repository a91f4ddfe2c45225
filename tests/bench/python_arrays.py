"""The driver for calls, futures and arrays from Python: python_arrays.py grid|ray|pool. It prints
its figures."""
from __future__ import annotations

import importlib
import json
import operator
import socket
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

SECONDS = 1
FUTURE_COUNT, CHAIN_LENGTH, REUSE_COUNT = 1000, 200, 8
ECHOED_KIB, SUMMED_MIB, REUSED_MIB = (64, 700, 5000, 8192), (40, 150, 1024), 40

numpy = importlib.import_module("numpy")


@dataclass
class Contender:
    """Its tasks are add, same and total, and each is called by its name."""
    call: Callable[..., Any]
    start: Callable[..., Any]
    collect: Callable[[list[Any]], list[Any]]
    put: Callable[[Any], Any] | None = None  # unless it has no references


def same(given: object) -> object:
    return given


def total(numbers: Any) -> float:
    return float(numbers.sum())


FUNCTIONS: dict[str, Callable[..., Any]] = {"add": operator.add, "same": same, "total": total}


def results_of(futures: list[Any]) -> list[Any]:
    return [future.result() for future in futures]


def grid() -> Contender:
    client = importlib.import_module("grid").Client()
    tasks = {name: client.arrays[name] for name in FUNCTIONS}
    return Contender(lambda name, *given: tasks[name](*given),
                     lambda name, *given: client.submit(tasks[name], *given), results_of,
                     client.put)


def ray() -> Contender:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("Ray listens on every interface, so it needs a namespace with loopback alone")
    package = importlib.import_module("ray")
    package.init(include_dashboard=False, _node_ip_address="127.0.0.1", log_to_driver=False)
    tasks = {name: package.remote(lambda *given, run=function: run(*given))
             for name, function in FUNCTIONS.items()}
    return Contender(lambda name, *given: package.get(tasks[name].remote(*given)),
                     lambda name, *given: tasks[name].remote(*given), package.get, package.put)


def pool() -> Contender:
    executor = ProcessPoolExecutor(2)
    return Contender(lambda name, *given: executor.submit(FUNCTIONS[name], *given).result(),
                     lambda name, *given: executor.submit(FUNCTIONS[name], *given), results_of)


def rate(units: float, work: Callable[[], bool]) -> int:
    """Units a second, after one run that is not timed."""
    count, begin = -1, 0.0
    while count < 1 or time.perf_counter() < begin + SECONDS:
        if not work():
            raise RuntimeError("a result is wrong")
        count += 1
        begin = begin or time.perf_counter()
    return round(count * units / (time.perf_counter() - begin))


def chain(on: Contender) -> bool:
    future = 0.0
    for _ in range(CHAIN_LENGTH):
        future = on.start("add", future, 1.0)
    return on.collect([future]) == [CHAIN_LENGTH]


def echo(on: Contender, array: Any) -> bool:
    echoed = on.call("same", array)
    return bool(echoed.shape == array.shape and echoed[-1] == array[-1])


def start_many(on: Contender, count: int, expected: float, *call: Any) -> bool:
    return on.collect([on.start(*call) for _ in range(count)]) == [expected] * count


def measure(on: Contender) -> dict[str, int]:
    time.sleep(1)  # as NumPy's threads spin for a while after it has loaded
    figures = {"value": rate(1, lambda: bool(on.call("add", 1.0, 2.0) == 3)),
               "futures": rate(FUTURE_COUNT,
                               partial(start_many, on, FUTURE_COUNT, 3, "add", 1.0, 2.0))}
    if not on.put:
        return figures
    figures["chain"] = rate(CHAIN_LENGTH, partial(chain, on))
    for kib in ECHOED_KIB:
        figures[f"echo_{kib}KiB"] = rate(kib / 1024, partial(echo, on, numpy.ones(kib * 128)))
    for mib in SUMMED_MIB:
        array = numpy.ones(mib * 2**17)
        figures[f"sum_{mib}MiB"] = rate(mib, partial(start_many, on, 1, array.size, "total", array))
    held = on.put(numpy.ones(REUSED_MIB * 2**17))
    figures["reuse"] = rate(REUSED_MIB * REUSE_COUNT,
                            partial(start_many, on, REUSE_COUNT, REUSED_MIB * 2**17, "total", held))
    return figures


if __name__ == "__main__":
    print(json.dumps(measure({"grid": grid, "ray": ray, "pool": pool}[sys.argv[1]]())))
