"""The driver for the services from Python: python_services.py queue|cache|bulletin grid|SOCKET.

SOCKET is Valkey's. It prints its figures, of which each is a rate a second.
"""
from __future__ import annotations

import importlib
import itertools
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

SECONDS = 0.4
SMALL, LARGE = os.urandom(64), os.urandom(700 << 10)
MEDIUM = LARGE[:32 << 10]
KEYS = [f"key {number}" for number in range(1000)]


class Grid:
    def __init__(self) -> None:
        client = importlib.import_module("grid").Client()
        self.queue, self.cache = client.queue("q"), client.cache("c")
        self.bulletins = client.bulletins("b")
        self.enqueue, self.enqueue_many = self.queue.put, self.queue.put_many
        self.put, self.put_many = self.cache.put, self.cache.put_many
        self.send, self.send_many = self.bulletins.send, self.bulletins.send_many

    def drain(self, count: int) -> int:
        """The loop's end, which waits for the acks to be synced, is timed too."""
        size = 0
        for message in itertools.islice(self.queue, count):
            with message:
                size += len(message.body)
        return size

    def get(self, key: str) -> Any:
        return self.cache.get(key).body

    def get_many(self, keys: list[str]) -> list[Any]:
        return [entry.body for entry in self.cache.get_many(keys)]

    def listen(self) -> Callable[[], Any]:
        listener = self.bulletins.listen()
        return lambda: listener.next().body


class Valkey:
    def __init__(self, socket: str) -> None:
        self.redis = importlib.import_module("redis").Redis(unix_socket_path=socket)
        self.redis.xgroup_create("q", "group", mkstream=True)
        self.put, self.put_many = self.redis.set, self.redis.mset
        self.get, self.get_many = self.redis.get, self.redis.mget

    def enqueue(self, body: bytes) -> None:
        self.redis.xadd("q", {"body": body})

    def enqueue_many(self, bodies: list[bytes]) -> None:
        with self.redis.pipeline(transaction=False) as batch:
            for body in bodies:
                batch.xadd("q", {"body": body})
            batch.execute()

    def drain(self, count: int) -> int:
        size = 0
        while count:
            [(_, taken)] = self.redis.xreadgroup("group", "taker", {"q": ">"}, count=100)
            size += sum(len(fields[b"body"]) for _, fields in taken)
            count -= self.redis.xack("q", "group", *[id for id, _ in taken])
        return size

    def send(self, body: bytes) -> None:
        self.redis.publish("b", body)

    def send_many(self, bodies: list[bytes]) -> None:
        with self.redis.pipeline(transaction=False) as batch:
            for body in bodies:
                batch.publish("b", body)
            batch.execute()

    def listen(self) -> Callable[[], Any]:
        listener = self.redis.pubsub()
        listener.subscribe("b")
        heard = listener.listen()
        next(heard)  # that it has subscribed
        return lambda: next(heard)["data"]


def rate(count: int, work: Callable[[], object], expected: object = None,
         prepare: Callable[[], object] = lambda: None) -> int:
    """By the median time, once it is warm."""
    times: list[float] = []
    until = time.perf_counter() + SECONDS
    while len(times) < 4 or time.perf_counter() < until:
        prepare()
        begin = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - begin)
        if expected is not None and result != expected:
            raise RuntimeError("a result is wrong")
    return round(count / statistics.median(times[1:]))


def queue(peer: Grid | Valkey) -> dict[str, int]:
    def drain(body: bytes, count: int) -> int:
        return rate(count, lambda: peer.drain(count), count * len(body),
                    lambda: peer.enqueue_many([body] * count))
    return {"value": drain(SMALL, 5000), "drain_32KiB": drain(MEDIUM, 500),
            "put": rate(1, lambda: peer.enqueue(SMALL)),
            "put_many": rate(1000, lambda: peer.enqueue_many([SMALL] * 1000)),
            "put_700KiB": rate(1, lambda: peer.enqueue(LARGE))}


def cache(peer: Grid | Valkey) -> dict[str, int]:
    entries = dict.fromkeys(KEYS, SMALL)
    return {"value": rate(1, lambda: peer.put("large", LARGE)),
            "get_700KiB": rate(1, lambda: peer.get("large"), LARGE),
            "put": rate(1, lambda: peer.put("small", SMALL)),
            "get": rate(1, lambda: peer.get("small"), SMALL),
            "put_many": rate(len(KEYS), lambda: peer.put_many(entries)),
            "get_many": rate(len(KEYS), lambda: peer.get_many(KEYS), [SMALL] * len(KEYS))}


def bulletin(peer: Grid | Valkey) -> dict[str, int]:
    hear = peer.listen()

    def pass_on(send: Callable[[Any], object], sent: object, heard: list[bytes]) -> int:
        return rate(len(heard), lambda: send(sent) or [hear() for _ in heard], heard)
    return {"value": pass_on(peer.send_many, [SMALL] * 1000, [SMALL] * 1000),
            "singly": pass_on(peer.send, SMALL, [SMALL]),
            "singly_32KiB": pass_on(peer.send, MEDIUM, [MEDIUM])}


if __name__ == "__main__":
    measure = {"queue": queue, "cache": cache, "bulletin": bulletin}[sys.argv[1]]
    print(json.dumps(measure(Grid() if sys.argv[2] == "grid" else Valkey(sys.argv[2]))))
