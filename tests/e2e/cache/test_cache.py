"""The cache, through the CLI and libgrid."""
import os

import pytest

from harness import BUILD, GRID, MIB, Puppet, needs_plain_build, resident_mib, wait_for


def stats(grid, *channel):
    return grid.json("cache", "stats", *channel)


@pytest.mark.parametrize("transport", ["unix", "tls"])
def test_the_librarys_own_suite_of_cache_bulletins_and_spaces(remote, transport):
    remote.publish(remote.build("sharer.c"))
    env = {"GRID_CREDENTIAL": remote.credential("suite", "client")} if transport == "tls" else {}
    for suite in "library_cache", "library_sharing":
        assert "[  PASSED  ]" in remote.shell(BUILD / "tests" / suite, env=env).err


def test_a_value_is_got_until_it_is_extracted_or_expires(node):
    node.run("cache", "put", "c", "k", "one")
    node.run("cache", "put", "c", "brief", "two", "--ttl", "10ms")
    assert node.out("cache", "get", "c", "k") == node.out("cache", "extract", "c", "k") == "one"
    wait_for(lambda: stats(node, "c")["expirations"] == 1)
    for channel, key in ("c", "k"), ("c", "brief"), ("other", "k"):
        assert key in node.fails("cache", "get", channel, key, status=3)
    assert {name: stats(node)[name] for name in ("entries", "size", "hits", "misses")} == {
        "entries": 0, "size": 0, "hits": 2, "misses": 3}


@pytest.mark.parametrize("size", [0, 1, 64 * MIB])
def test_a_value_is_any_bytes(node, size):
    value = os.urandom(size)
    node.run("cache", "put", "c", "k", stdin=value)
    assert node.run("cache", "get", "c", "k").stdout == value


def test_a_condition_says_which_happened(node):
    def put(value, *options, status=0):
        return node.run("cache", "put", "c", "k", value, *options, status=status).err

    put("a", "--if-absent", "--stamp", 5)
    assert "has a value" in put("b", "--if-absent", status=1)
    assert "has the stamp 5" in put("b", "--if-newer", "--stamp", 5, status=1)
    assert "another value" in put("b", "--if-equal", "x", status=1)
    put("c", "--if-equal", "a", "--stamp", 6)
    node.run("cache", "invalidate", "c", "k", "--older-than", 6)
    assert node.out("cache", "get", "c", "k", "--with-stamp") == "6\tc"
    node.run("cache", "invalidate", "c", "k", "--older-than", 9)
    assert "invalidated" in put("late", "--if-newer", "--stamp", 8, status=1)
    put("d", "--if-newer", "--stamp", 9)
    assert "--stamp" in put("e", "--if-newer", status=2)


def test_limits_are_named(home):
    node = home.up("--cache-size", "1MiB")
    node.run("cache", "put", "c", "k" * 1024, "kept")
    assert "1025 bytes" in node.fails("cache", "put", "c", "k" * 1025, "v")
    assert "--cache-size" in node.fails("cache", "put", "c", "k" * 1024, stdin=bytes(MIB))
    assert "empty" in node.fails("cache", "get", "c", "", status=2)
    assert node.out("cache", "get", "c", "k" * 1024) == "kept"


def test_lines_are_put_and_got_in_batches(node):
    node.run("cache", "put", "c", "--lines", "-", stdin=b"\xef\xbb\xbfa\t1\r\n\r\nb c\t2\t3")
    done = node.run("cache", "get", "c", "--lines", "-", stdin="b c\nmissing\na\n", status=3)
    assert (done.out, "1 of the keys" in done.err) == ("b c\t2\t3\na\t1\n", True)
    said = node.fails("cache", "put", "c", "--lines", "-", stdin="x\t1\ny 2\n")
    assert "line 2" in said and "first line was" in said


@needs_plain_build
def test_the_budget_bounds_the_nodes_memory(home):
    node = home.up("--cache-size", "16MiB")
    before = resident_mib(node.pid, "VmRSS")
    node.run("cache", "put", "c", "--lines", "-",
             stdin="".join(f"{i}\t{'v' * (i % 200)}\n" for i in range(500_000)))
    report = stats(node)
    assert 15 * MIB < report["size"] <= 16 * MIB
    assert report["entries"] + report["evictions"] == 500_000
    assert resident_mib(node.pid, "VmRSS") - before < 16 * 1.3


def test_loaders_recurse_through_the_cache_and_each_key_loads_once(probed):
    grid = probed("--slots", 1)
    grid.publish(grid.build("sharer.c"))
    name = "sharer.fibonacci"
    assert grid.out("cache", "get", name, 40, "--load", name) == "102334155"
    assert stats(grid, name)["loads"] == 41
    assert "does not suit" in grid.fails("cache", "get", name, "x", "--load", name, status=2)


@pytest.mark.parametrize("count", [1, 3])
def test_loaders_that_need_each_other_fail(grid, count):
    grid.publish(grid.build("sharer.c"))
    getters = [grid.start(GRID, "cache", "get", "sharer.circle", key, "--load", "sharer.circle")
               for key in range(count)]
    wait_for(lambda: grid.node()["waiting"] == count)
    grid.run("space", "write", "gate", "[]")
    for getter in getters:
        assert "same key" in getter.communicate(timeout=30)[1]


def test_a_loaded_value_is_announced_and_keeps_out_late_puts(grid):
    grid.run("cache", "invalidate", "c", "k", "--older-than", 10)
    listener = grid.listen(GRID, "cache", "listen", "c", "--count", 1)
    assert grid.out("cache", "get", "c", "k", "--load", "probe.size") == "1"
    assert listener.communicate(timeout=30)[0] == "k\n"
    assert "stamp 9" in grid.fails("cache", "put", "c", "k", "late", "--if-newer", "--stamp", 5)


def test_a_loader_that_crashes_or_hangs_ends_as_a_call_would(grid):
    grid.publish(grid.build("sharer.c"))
    assert "SIGABRT" in grid.fails("cache", "get", "c", "abort", "--load", "probe.die", status=4)
    grid.fails("cache", "get", "c", "k", "--load", "sharer.gated", "--timeout", "200ms", status=5)
    wait_for(lambda: grid.node()["calls"] == 0)
    assert stats(grid)["entries"] == 0


def test_the_cli_hears_invalidations(node):
    listener = node.listen(GRID, "cache", "listen", "c", "--count", 2)
    node.run("cache", "put", "c", "k", "v")
    node.run("cache", "clear", "c")
    assert listener.communicate(timeout=30)[0] == "k\n\n"


@pytest.mark.parametrize("fault", ["cut", "silence", "restart"])
def test_a_near_cache_that_is_cut_off_stops_giving_the_old_value(remote, proxy, fault):
    remote.run("cache", "put", "c", "k", "old")
    puppet = Puppet(remote, proxy.credential)
    assert puppet.do("near", 0, "c") == ("ok", "")

    def is_near():
        hits = stats(remote)["hits"]
        return puppet.do("get", 0, "c", "k") == ("ok", "old") and stats(remote)["hits"] == hits
    wait_for(is_near)
    if fault == "restart":
        remote.kill()
        remote.up(*remote.options)
    else:
        proxy.swallow("replies")
    remote.run("cache", "put", "c", "k", "new")
    if fault == "cut":
        proxy.cut()
    wait_for(lambda: puppet.do("get", 0, "c", "k") != ("ok", "old"), seconds=20)
    assert [puppet.do("get", 0, "c", "k") for _ in range(3)] == [("ok", "new")] * 3
    remote.run("cache", "put", "c", "k", "newer")
    wait_for(lambda: puppet.do("get", 0, "c", "k") == ("ok", "newer"))
    puppet.finish()


@pytest.mark.parametrize("fault", ["cut", "restart"])
def test_a_batch_of_gets_outlasts_a_connection_on_which_it_was_partly_taken(remote, proxy, fault):
    """The node stops taking a pack's keys once its client is behind in reading."""
    remote.kill()
    remote.up(*remote.options, "--max-buffered", "2MiB")
    lines = [f"{key}\t{str(key % 10) * 100_000}\n" for key in range(100)]
    for start in range(0, 100, 10):
        remote.run("cache", "put", "c", "--lines", "-", stdin="".join(lines[start:start + 10]))
    getter = remote.start(GRID, "cache", "get", "c", "--lines", "-",
                          env={"GRID_CREDENTIAL": str(proxy.credential)})
    print(0, file=getter.stdin, flush=True)
    assert getter.stdout.readline() == lines[0]
    proxy.swallow("replies")
    getter.stdin.write("".join(f"{key}\n" for key in range(100)))
    getter.stdin.flush()
    wait_for(lambda: proxy.swallowed > MIB)
    assert stats(remote)["hits"] < 100
    if fault == "restart":
        remote.kill()
        remote.up(*remote.options)
    proxy.cut()
    out, said = getter.communicate(timeout=30)
    if fault == "cut":
        assert (getter.returncode, out == "".join(lines)) == (0, True), said
    else:
        assert out == "" and "100" in said and "unknown" not in said
