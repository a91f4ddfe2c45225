"""Batches, reports, pushes and operating a grid, from Python."""
import inspect
import pydoc
import random
import tracemalloc

import pytest

from binding import connected, package  # noqa: F401
from harness import wait_for


def test_the_cache_in_batches(client):
    cache, chance = client.cache("c"), random.Random(1)
    model = {f"é{i}": chance.randbytes(chance.choice([0, 9, 9, 2000])) for i in range(5000)}
    cache.put_many(model, stamp=3)
    keys = chance.choices([*model, *map(str, range(500))], k=6000)
    assert [entry and (entry.body, entry.stamp) for entry in cache.get_many(keys)] \
        == [(model[key], 3) if key in model else None for key in keys]
    assert cache.stats()["entries"] == client.cache_stats()["entries"] == 5000
    assert [one.value for one in cache.get_many(["8", b"6"], loader="probe.halve")] == [4, 3]
    assert cache.get_many([]) == [] and cache.put_many({}) is None
    pytest.raises(TypeError, cache.get_many, "key")
    pytest.raises(package.TaskError, cache.get_many, ["3"], loader="probe.halve")
    pytest.raises(package.Invalid, cache.put_many, {"": 1})

    large = bytearray(chance.randbytes(700 << 10))
    tracemalloc.start()
    for form in large, memoryview(large).cast("Q"):
        cache.put("large", form)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    cache.put("strided", memoryview(large)[::2])
    assert peak < 50_000 and [one.body for one in cache.get_many(["large", "strided"])] \
        == [large, large[::2]]


def test_an_iterator_may_fill_the_same_buffer_again(client):
    def refilled(buffer=bytearray(1)):
        for buffer[0] in b"abc":
            yield buffer
    client.queue("q").put_many(refilled())
    client.cache("c").put_many(zip("xyz", refilled()))
    assert [one.text for one in client.queue("q").peek() + client.cache("c").get_many([*"xyz"])] \
        == [*"abcabc"]


def test_a_queue_is_set_looked_into_and_swept(client, grid):
    queue = client.queue("q")
    queue.set(attempts=1, max_count=4, ttl=90)
    ids = queue.put_many("abcd".encode()[i:i + 1] for i in range(4))
    pytest.raises(package.Full, queue.put, "e")
    pytest.raises(TypeError, queue.set, attempt=1)
    pytest.raises(package.Invalid, queue.set, max_count=None, attempts=0)
    queue.pause()
    assert queue.take() is None and [one.id for one in queue.peek(2)] == ids[:2]
    pytest.raises(package.Invalid, queue.peek()[0].ack)
    queue.resume()
    a, b, c = queue.take_many(3)
    a.fail("no good")
    b.reject("worse")
    moved = c.ack_and_put("next", "C", priority=2)
    assert [str(one.failure) for one in queue.peek(dead=True)] == ["no good", "worse"]
    assert queue.stats() == grid.json("queue", "stats", "q") and queue.stats()["ttl_ms"] == 90_000
    assert (queue.requeue(b.id), queue.purge(dead=True), queue.purge()) == (1, 1, 2)
    with client.queue("next").take(confirm=True) as message:
        assert (message.id, message.priority) == (moved, 2)
    assert [(one["ready"], one["leased"]) for one in client.queues()] == [(0, 0)] * 2

    queue.put("question", reply_to="answers", correlation="mine")
    client.queue("answers").put("other", correlation="theirs")
    asked = queue.take()
    assert (asked.reply_to, asked.correlation, message.reply_to) == ("answers", "mine", None)
    asked.reply("yours")
    assert client.queue("answers").take(correlation="mine").text == "yours"


def test_bulletins_and_tuples_in_batches(client):
    with client.bulletins("b").listen() as listener:
        client.bulletins("b").send_many(range(9000), reply_to="back")
        heard = [listener.next(30) for _ in range(9000)]
    assert [one.value for one in heard] == [*range(9000)] and heard[0].reply_to == "back"
    client.bulletins("b").send_many([bytes(64 << 10)] * 70)

    space = client.space("s")
    ids = space.write_many([["n", i] for i in range(5)], ttl=600)
    taken = space.take_many(["n", None], 3)
    assert [(one.id, one.value[1]) for one in taken] == [*zip(ids, range(3))]
    space.confirm_many(taken)
    assert space.take(["n", None], confirm=True).value == ["n", 3] and space.write_many([]) == []
    assert [(one["tuples"], one["taken"]) for one in client.spaces()] == [(1, 0)]
    with package.Client() as other:
        other.space("s").renew(ids[4], while_connected=True)
    wait_for(lambda: not space.count([None, None]))


def test_data_sets_and_reports(client, grid):
    client.put_data("d", b"contents")
    copy = grid.folder / "copy"
    client.get_data("d", copy)
    assert client.get_data("d") == b"contents" and client.data_sets() == grid.json("data", "list")
    client.remove_data("d")
    pytest.raises(package.NotFound, client.get_data, "d", copy)
    assert copy.read_bytes() == b"contents" and not [*grid.folder.glob(".grid-*")]

    assert client.modules() == grid.json("module", "list")
    assert client.show_module("demo")["nodes"] == grid.json("module", "show", "demo")["nodes"]
    [node] = client.status(figures=True)["nodes"]
    assert node["pid"] == client.node_status()["pid"] == grid.pid
    assert client.call_all("demo.add", 1, 2) == {node["address"]: 3}
    pytest.raises(package.TaskError, client.call_all, "probe.halve", 3)
    with pytest.raises(package.TaskCrashed) as crashed:
        client.probe.die("segv")
    assert client.failure(crashed.value.crash_id)["input"] == b"segv"
    with package.Client(grid.data) as local:
        assert local.demo.add(1, 1) == 2


def test_a_source_is_pushed_and_a_method_hides_no_module(client, grid, monkeypatch):
    monkeypatch.setenv("PATH", grid.env["PATH"])
    monkeypatch.delenv("LD_PRELOAD", raising=False)
    source, admin = grid.folder / "-s.c", client.admin()
    source.write_text('#include <grid/task.h>\nGRID_MODULE("status", V);\n'
                      "static const char *check(void) { return V; }\nGRID_FUNCTION(check, str);")
    with pytest.raises(package.Invalid, match="error"):
        client.push(source)
    first = client.push(source, flags=['-DV="1.0.0"'])
    assert first["active"] and client.status.check() == "1.0.0" and client.status()["nodes"]
    assert not client.push(source, flags=['-DV="2.0.0"'], activate=False)["active"]
    admin.activate("status", "2.0.0")
    assert client.status.check() == "2.0.0"
    admin.rollback("status")
    admin.remove_module("status", "2.0.0")
    client.get_module(first["hash"], grid.folder / "got.so")
    pytest.raises(package.Denied, client.push, grid.folder / "got.so")
    assert client.push(grid.folder / "got.so", key=grid.home / "signing.key") == first
    assert [one["version"] for one in client.show_module("status")["versions"]] == ["1.0.0"]


def test_an_admin_looks_after_keys_credentials_and_nodes(client, grid):
    admin = client.admin()
    grid.credential("guest", "client", "--address", "127.0.0.1:1")
    admin.revoke_credential("guest")
    admin.trust_key(grid.home / "signing.key.pub", "demo")
    assert admin.credentials() == grid.json("access", "list")
    [key] = admin.trusted_keys()
    admin.revoke_key(key["id"])
    assert key["prefix"] == "demo" and key["id"] in admin.audit(1)[0]["detail"]
    admin.check_store()
    assert admin.drain_node() == 0 and client.node_status()["state"] == "drained"
    admin.resume_node()
    assert "resumed by" in admin.node_log()
    pytest.raises(package.NotFound, admin.forget_node, "127.0.0.1:1")


def test_dir_help_and_signatures_come_from_the_grid(client):
    def shown(thing):
        return pydoc.plain(pydoc.render_doc(thing))

    assert {"add", "echo"} <= {*dir(client["demo@1.0.0"])} and {"demo", "queue"} <= {*dir(client)}
    add = "(arg1: float, arg2: float, /) -> float"
    assert str(inspect.signature(client.demo.add.options(fresh=True))) == add
    assert str(inspect.signature(client.shapes.scale)) == "(arg1: f64s, arg2: float, /) -> f64s"
    assert str(inspect.signature(client.demo.echo)) == "(input: bytes = b'', /) -> bytes"
    assert f"demo.add{add}" in shown(client.demo.add) and f"add{add}" in shown(client.demo)
    assert "queue(channel" in shown(client.queue) and "get_data(self" in shown(package.Client)
    assert dir(client.absent) == [] and "A typed function" in client.demo.absent.__doc__


def test_keys_conditions_and_labels_in_batches(client, grid):
    queue, cache = client.queue("q"), client.cache("c")
    first = queue.put_many(["a", "b", "c"], keys=["k", None, "l"])
    again = queue.put_many(["d", "e"], keys=["l", "m"])
    assert again[0] == first[2] and again[1] not in first
    assert [queue.put_if_new("f", key) for key in "knn"] == [False, True, False]
    with pytest.raises(TypeError, match="2 keys"):
        queue.put_many(["g", "h"], keys=["o"])
    assert "".join(message.text for message in queue.take_many(9)) == "abcef"

    cache.put("a", "old", stamp=5)
    assert cache.put_many_if_absent({"a": "1", "b": "1"}) == [False, True]
    assert cache.put_many_if_newer({"a": "2", "b": "2"}, 3) == [False, True]
    with pytest.raises(package.Invalid):
        cache.put_many_if_absent({"a": "3", "k" * 2000: "3"})
    assert [entry.text for entry in cache.get_many(["a", "b"])] == ["old", "2"]

    job = client.demo.add.batch([1, 2], [3, 4], labels=["one", "two"])
    assert grid.out("job", "wait", job.id, "--label").split() == ["one", "4", "two", "6"]
