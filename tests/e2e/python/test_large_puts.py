"""A large put is sent from its caller's memory, which libgrid may use only until it returns."""
import ctypes
import os
import random
import signal
import threading

import pytest

from binding import connected, package  # noqa: F401
from clusters import pause, resume
from harness import MIB, wait_for


def test_a_put_that_is_interrupted_midway_leaves_its_value_whole(client, grid):
    value = random.Random(1).randbytes(8 * MIB)
    lent, cache = value[:1] + value[1:], client.cache("c")
    cache.put("k", b"old")
    pause(grid)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.15, os.kill, (os.getpid(), signal.SIGINT)).start()
        cache.put("k", lent)
    ctypes.memset(lent, 0, len(lent))
    resume(grid)
    is_whole = cache.get("k").body == value
    assert is_whole


def test_large_puts_of_several_threads_outlast_a_cut_connection(remote, proxy):
    values = [random.Random(size).randbytes(size) for size in (131_072, 200_001, 3 * MIB, 70_000)]
    with package.Client(proxy.credential) as client:
        cache = client.cache("c")
        cache.put("k", b"small")
        proxy.swallow("requests")
        threads = [threading.Thread(target=cache.put, args=(str(i), value))
                   for i, value in enumerate(values)]
        for thread in threads:
            thread.start()
        wait_for(lambda: proxy.swallowed > MIB)
        proxy.cut()
        for thread in threads:
            thread.join()
        assert [cache.get(str(i)).body == value for i, value in enumerate(values)] == [True] * 4
