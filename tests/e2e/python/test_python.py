"""The client for Python, in this process."""
import asyncio
import concurrent.futures
import ctypes
import itertools
import locale
import math
import os
import random
import signal
import threading
import time

import numpy
import pytest

from binding import connected, package, run_program  # noqa: F401
from harness import BUILD, wait_for


def test_the_structures_are_laid_out_as_the_headers_say(home):
    source = "".join(f"#include <grid/{name}.h>\n" for name in "admin job cache space".split())
    for name, kind in vars(package._native).items():
        if isinstance(kind, type) and ctypes.Structure in kind.__bases__:
            tag = "struct grid" + "".join(f"_{c.lower()}" if c.isupper() else c for c in name)
            source += f'_Static_assert(sizeof({tag}) == {ctypes.sizeof(kind)}, "");\n' + "".join(
                f'_Static_assert(offsetof({tag}, {field.replace("contents", "as")}) == '
                f'{getattr(kind, field).offset}, "");\n' for field, _ in kind._fields_)
    assert source.count("sizeof") > 15
    home.shell("cc", f"-I{BUILD}/include", "-fsyntax-only", "-x", "c", "-", stdin=source)


def random_value(chance, depth=0):
    return chance.choice([
        lambda: chance.choice([None, True, False, math.inf, -0.0, 2**63 - 1, -2**63, "", b""]),
        lambda: chance.randrange(-2**40, 2**40), lambda: chance.uniform(-1, 1) * 10.0**depth,
        lambda: chance.randbytes(5), lambda: "".join(chance.choices('aé"\\\n\0😀', k=4)),
        lambda: [random_value(chance, depth + 1) for _ in range(chance.randrange(4))],
        lambda: {f"é{i}": random_value(chance, depth + 1) for i in range(chance.randrange(4))},
    ][:7 if depth < 4 else 5])()


def test_every_type_comes_back_as_it_went(client):
    shapes, chance = client.shapes, random.Random(5)
    assert client.demo.add(3, 4) == 7 and client["demo@1.0.0"].echo("é") == "é".encode()
    values = [random_value(chance) for _ in range(500)]
    assert repr(list(client.map(shapes.same_value, values))) == repr(values)
    numbers = [sign * 2**bits - less for bits in range(63) for sign in (1, -1) for less in (0, 1)]
    assert list(shapes.same_i64.map(numbers)) == numbers
    assert shapes.same_u64(2**64 - 1) == 2**64 - 1 and shapes.same_str("é" * 300) == "é" * 300
    assert shapes.same_bytes(bytearray(b"\0\1")) == b"\0\1" and client.probe.echo() == b""
    for name, kind in ("f64s", "f8"), ("f32s", "f4"), ("i64s", "i8"), ("i32s", "i4"):
        matrix = numpy.arange(100_000, dtype=kind).reshape(100, -1)
        for given in matrix, matrix.T, matrix[:0]:
            got = numpy.asarray(shapes[f"same_{name}"](given))
            assert got.dtype == kind and (got == given.ravel()).all()
    assert shapes.scale([1, 2], numpy.float32(2)).tolist() == [2, 4]
    assert shapes.same_value({"a": numpy.eye(1), "n": numpy.int8(3)}) == {"a": [[1]], "n": 3}


def test_an_object_never_passes_for_bytes_or_a_number(client):
    value = [{"$base64": "AP8="}, {"$$f64": "nan"}, {"$f64": 1, "b": b"\0"}, {"f64": 2}]
    assert client.shapes.same_value(value) == value
    client.space("s").write(value)
    assert client.space("s").read([None] * 4) == value


def test_a_decimal_comma_in_the_programs_locale_changes_no_value(client, grid, monkeypatch):
    (grid.folder / "letters").write_text("CHARMAP\n<U002C> \\x2c\nEND CHARMAP\n")
    grid.shell("localedef", "-c", "-f", "./letters", "./comma", status=1,  # it lacks the rest
               stdin='LC_NUMERIC\ndecimal_point ","\ngrouping -1\nEND LC_NUMERIC\n')
    monkeypatch.setenv("LOCPATH", str(grid.folder))
    locale.setlocale(locale.LC_NUMERIC, "comma")
    try:
        assert client.shapes.same_value([1.5]) == [1.5] and locale.str(1.5) == "1,5"
    finally:
        locale.setlocale(locale.LC_NUMERIC, "C")


def test_an_argument_that_does_not_fit_is_refused_and_never_changed(client):
    shapes = client.shapes
    for function, argument in ((shapes.same_i64, 2**63), (shapes.same_i64, 1.5),
                               (shapes.same_u64, -1), (shapes.same_str, "a\0"),
                               (shapes.same_str, b"a"), (shapes.same_f64s, numpy.arange(2)),
                               (shapes.same_f64s, numpy.ones(2, ">f8")), (shapes.same_bytes, 3),
                               (shapes.same_i32s, [2**31]), (shapes.same_value, {1: 2}),
                               (shapes.same_value, [2**63]), (client.demo.echo, 3),
                               (shapes.same_f64s, numpy.ma.masked_equal([1.0, 2], 2)),
                               (shapes.same_f32s, [1e300]),
                               (shapes.same_bytes, numpy.array([b"a"], object)),
                               (shapes.same_value, numpy.longdouble(1))):
        with pytest.raises(TypeError, match=f"argument 1 of {function.name} is no"):
            function(argument)
    with pytest.raises(TypeError, match=r"demo.add takes \(f64, f64\), and got 1 argument"):
        client.demo.add(1)
    with pytest.raises(package.NotFound, match="did you mean add"):
        client.demo.ad(1)
    with pytest.raises(package.Invalid):
        client.queue("q").put("x", priority=2**32)


def test_failures_are_exceptions_and_a_crash_has_its_trace(client):
    with pytest.raises(package.TaskError, match="3 is odd"):
        client.probe.halve(3)
    with pytest.raises(package.TaskCrashed, match="SIGSEGV") as crashed:
        client.submit("probe.die", "segv").result()
    assert crashed.value.trace[0].startswith("write_nowhere at ") and crashed.value.crash_id
    with pytest.raises(TimeoutError):
        client.probe.nap.options(timeout=0.05)("60000")
    results = client.map("probe.halve", [2, 3, 4])
    assert next(results) == 1
    with pytest.raises(package.TaskError):
        next(results)
    assert [type(one) for one in client.map("probe.halve", [2, 3, 4], keep_going=True)] \
        == [int, package.TaskError, int]
    with pytest.raises(TimeoutError):
        list(client.map("probe.nap", ["60000"], timeout=0.1))


def test_a_map_times_out_no_sooner_than_it_was_told(client):
    began = time.monotonic()
    with pytest.raises(TimeoutError):
        sum(client.map("demo.add", itertools.count(), itertools.repeat(1), timeout=0.2))
    assert time.monotonic() - began >= 0.2


def test_a_data_set_is_stored_and_attached(client, grid):
    grid.publish(BUILD / "lib/grid/plugins/words.so")
    (grid.folder / "text").write_text("b a b")
    client.put_data("text", grid.folder / "text")
    assert client.words.count.options(data=["text"])().split() == b"1 a 2 b".split()


def push_same(grid, version, kind, c_type):
    (grid.folder / "m.c").write_text(
        f'#include <grid/task.h>\nGRID_MODULE("m", "{version}.0.0");\n'
        f"static {c_type} f({c_type} x) {{ return x; }}\nGRID_FUNCTION(f, {kind}, {kind});")
    grid.run("push", "m.c")


def test_a_function_follows_a_version_with_other_types(client, grid):
    with package.Client() as other:
        for version, kind, c_type, sent in ((1, "i64", "int64_t", 1), (2, "f64", "double", 2),
                                            (3, "str", "const char *", "a")):
            push_same(grid, version, kind, c_type)
            assert client.m.f(sent) == sent
            futures = [other.submit("m.f", sent) for _ in range(50)]
            assert [one.result() for one in futures] == [sent] * 50


def test_a_function_that_was_a_bytes_task_does_not_take_bytes_for_its_arguments(client, grid):
    (grid.folder / "m.c").write_text(
        '#include <grid/task.h>\nGRID_MODULE("m", "0.1.0"); static enum grid_status f('
        "struct grid_task *task, struct grid_bytes x) { return grid_task_reply(task, x); }"
        "GRID_TASK(f);")
    grid.run("build", "m.c", "-o", "m.so")
    grid.publish("m.so")
    encoded = b"\x81\x42hi"  # the CBOR of [b"hi"]
    with package.Client() as other:
        assert client.m.f(encoded) == other.submit("m.f", encoded).result() == encoded
        push_same(grid, 1, "bytes", "struct grid_bytes")
        assert client.m.f(encoded) == other.submit("m.f", encoded).result() == encoded


def test_a_future_is_never_sent_again_with_an_argument_that_was_altered(client, grid):
    push_same(grid, 1, "i64s", "struct grid_i64s")
    numbers = [1]
    assert list(client.submit("m.f", numbers).result()) == [1]
    push_same(grid, 2, "f64s", "struct grid_f64s")
    os.kill(grid.pid, signal.SIGSTOP)
    altered, kept = client.submit("m.f", numbers), client.submit("m.f", [3])
    numbers[0] = 2
    os.kill(grid.pid, signal.SIGCONT)
    client.shutdown()
    assert "submit it again" in str(altered.exception()) and list(kept.result()) == [3]


def test_it_is_an_executor_that_threads_share(client, grid):
    futures = [client.submit(client.demo.add, i, i) for i in range(2000)]
    assert sum(one.result() for one in concurrent.futures.as_completed(futures)) == 1999 * 2000
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        assert list(threads.map(client.demo.add, range(500), range(500))) == [*range(0, 1000, 2)]
    endless = client.map("demo.add", itertools.count(), itertools.repeat(1))
    assert list(itertools.islice(endless, 30_000)) == list(range(1, 30_001))
    endless.close()
    sizes = [0, 1 << 20, 3, 300_000]
    assert [len(one) for one in client.map("probe.echo", map(bytes, sizes))] == sizes
    results = client.map("demo.add", [1, "x"], [1, 1])
    assert next(results) == 2 and pytest.raises(TypeError, next, results)

    napping = client.submit("probe.nap", "60000")
    wait_for(lambda: grid.node()["busy"])
    assert napping.cancel() and wait_for(lambda: not grid.node()["busy"])
    printed = []
    assert client.probe.speak.options(output=printed.append)("é") == "é".encode()
    assert "".join(printed).startswith("out é\nerr é\n")
    last = client.submit("probe.nap", "200")
    client.shutdown()
    assert last.done() and not last.exception()
    for use in client.demo.add, client.demo.add.submit:
        pytest.raises(package.Cancelled, use, 1, 2)


def test_asyncio_awaits_calls_and_waits_and_cancels_them(client, grid):
    async def main():
        assert await asyncio.gather(*(client.demo.add.aio(i, 1) for i in range(50))) \
            == list(range(1, 51))
        for waiting in (client.probe.nap.aio("60000"),
                        package.awaitable(client.queue("q").take, None)):
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(waiting, 0.2)
        with client.bulletins("b").listen() as listener:
            client.bulletins("b").send([1])
            async for event in listener:
                return event.value
    assert asyncio.run(main()) == [1]
    wait_for(lambda: not grid.node()["busy"])


def test_ctrl_c_ends_every_kind_of_wait_and_cancels_its_call(client, grid):
    job = client.probe.nap.job("1", delay=600)
    for wait in (lambda: client.probe.nap("60000"), lambda: list(client.probe.nap.map(["60000"])),
                 lambda: client.probe.nap.options(output=print)("60000"),
                 lambda: client.queue("q").take(None), lambda: client.space("s").take([1], None),
                 lambda: client.cache("c").load("60000", "probe.nap"), job.result,
                 lambda: list(job.results()), client.bulletins("b").listen().next):
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.15, os.kill, (os.getpid(), signal.SIGINT)).start()
            wait()
    wait_for(lambda: grid.node()["busy"] <= 1)  # others may still want what is being loaded
    client.space("s").write([1])
    assert client.space("s").take([1], 30).value == [1]
    grid.kill()


def test_ctrl_c_does_not_wait_for_a_node_that_is_frozen(client, grid):
    client.queue("q").put("kept")
    os.kill(grid.pid, signal.SIGSTOP)
    for wait in (client.queue("q").take, lambda: client.cache("c").get("k"), client.demo.echo,
                 package.Client):
        with pytest.raises(KeyboardInterrupt) as caught:
            threading.Timer(0.15, os.kill, (os.getpid(), signal.SIGINT)).start()
            wait()
        assert caught.traceback[-1].name == "_watch_signals"  # so libgrid was still waiting
    os.kill(grid.pid, signal.SIGCONT)
    assert client.queue("q").take(30).text == "kept"


def test_cancelled_and_idle_coroutines_lose_nothing_and_hold_up_nothing(client):
    async def main(listener):
        idle = [asyncio.create_task(package.awaitable(client.queue("q").take, None))
                for _ in range(40)]
        for number in range(10):
            waiting = asyncio.create_task(package.awaitable(listener.next))
            await asyncio.sleep(0.02)
            if number % 2:
                client.bulletins("b").send(number)
                time.sleep(0.02)
            waiting.cancel()
            await asyncio.wait([waiting])
            if not number % 2:
                client.bulletins("b").send(number)
            assert (await package.awaitable(listener.next, 30)).value == number
        assert not any(one.done() for one in idle)
    with client.bulletins("b").listen() as listener:
        asyncio.run(main(listener))


def test_a_map_runs_what_it_has_while_its_source_blocks(client, grid):
    def source():
        for number in range(3):
            yield number
            wait_for(lambda: grid.node()["finished"] == number + 1)
    assert list(client.map("probe.square", source())) == [0, 1, 4]


def test_a_program_ends_only_once_its_futures_have(grid):
    script = "import grid; grid.Client().submit('probe.nap', '200').add_done_callback(print)"
    assert "finished" in run_program(grid, script).out


def test_a_job_is_collected_by_its_id_after_a_restart(client, grid):
    single, batch = client.shapes.squares.job(2), client.probe.halve.batch([2, 3, 8], attempts=1)
    late = client.demo.add.batch([1], [2], delay=600)
    pytest.raises(TimeoutError, client.demo.add.job(1, 2, delay=600).result, 0.05)
    pytest.raises(package.Invalid, batch.result)
    late.cancel()
    pytest.raises(package.Cancelled, list, late.results())
    grid.run("down")
    grid.up()
    with package.Client() as other:
        assert other.job(single.id).result() == [{"of": 0, "is": [0]}, {"of": 1, "is": [1]}]
        results = list(other.job(batch.id).results(keep_going=True))
        assert results[::2] == [1, 4] and "3 is odd" in str(results[1])
        assert other.job(batch.id).status().state == "failed" and other.job(batch.id).retry() == 1
        pytest.raises(package.NotFound, other.job(99).status)


def test_a_message_is_settled_by_its_block(client, grid):
    queue = client.queue("q")
    queue.put_many(["text", b"\0"])
    assert queue.put({"a": [1.5]}, priority=1, key="k") == queue.put("again", key="k")
    with pytest.raises(KeyboardInterrupt), queue.take() as message:
        raise KeyboardInterrupt
    with pytest.raises(ZeroDivisionError), queue.take() as message:
        assert (message.value, message.attempts) == ({"a": [1.5]}, 1)
        1 / 0
    bodies = []
    for message in itertools.islice(queue, 3):
        with message:
            bodies.append(message.body)
    assert sorted(bodies) == [b"\0", b"text", b'{"a":[1.5]}'] and queue.take(0.05) is None
    pytest.raises(package.Invalid, message.ack)
    queue.bind("shapes.same_value")
    assert queue.request({"b": b"\xff"}, 30).value == {"b": b"\xff"}
    pytest.raises(package.Invalid, queue.request, "not JSON", 30)


def test_the_cache_bulletins_and_spaces(client):
    cache, space = client.cache("c"), client.space("s")
    with cache.listen() as changes:
        assert cache.get("k") is None and cache.put_if_absent("k", {"n": 1})
        assert changes.next(30).key == b"k"
    old = cache.get("k")
    assert cache.swap("k", old, 2) and not cache.swap("k", old, 3) and old.value == {"n": 1}
    assert cache.put_if_newer("k", "x", 5) and not cache.put_if_newer("k", "y", 4)
    assert cache.extract("k").stamp == 5 and cache.load("8", "probe.halve").value == 4

    with client.bulletins("who.*").listen() as questions:
        with client.bulletins("who.is").ask("there") as answers:
            questions.next(30).answer({"me": True})
            assert answers.next(30).value == {"me": True}
        threading.Timer(0.05, questions.close).start()
        assert list(questions) == []

    with space.notify(["done", None], ["write"]) as done:
        for i in range(3):
            space.write(["todo", i, b"\0"])
        with pytest.raises(ZeroDivisionError), space.take(["todo", None, None]):
            1 / 0
        with space.take(["todo", {"$range": [0, 1]}, None]) as taken:
            taken.confirm(["done", taken.value[1]])
        assert done.next(30).tuple == space.read(["done", None]) == ["done", 0]
    assert list(space.read_all([None] * 3)) == [["todo", 1, b"\0"], ["todo", 2, b"\0"]]
    began = time.monotonic()
    assert space.take(["none"], 0.05) is None and time.monotonic() - began >= 0.04
    assert space.count([None] * 3) == 2


def test_a_message_is_extended_given_back_answered_or_rejected(client, grid):
    queue = client.queue("q")
    queue.put("slow")
    message = queue.take(lease=600)
    message.extend(0.01)
    again = queue.take(30)
    assert (again.id, again.attempts) == (message.id, 2)
    pytest.raises(package.Expired, message.ack)
    again.release(delay=600)
    assert queue.take() is None

    def serve():
        queue.take(30).reply([1])
        queue.take(30).reject("no good")
    threading.Thread(target=serve).start()
    assert queue.request("first", 30).value == [1]
    with pytest.raises(package.Error, match="no good"):
        queue.request("second", 30)


def test_a_cache_is_invalidated_cleared_and_kept_near(client, grid):
    cache = client.cache("c")
    for key in "abc":
        cache.put(key, key, stamp=5)
    cache.invalidate("a", older_than=5)
    cache.invalidate("b")
    assert [cache.get(key) is None for key in "abc"] == [False, True, False]
    cache.clear()
    assert cache.get("a") is None and cache.get("c") is None

    def hits():
        return grid.json("cache", "stats")["hits"]
    cache.put("near", 1)
    cache.keep_near(1 << 20)
    wait_for(lambda: hits() == (cache.get("near") and hits()))
    cache.put("near", 2)
    wait_for(lambda: cache.get("near").value == 2)


def test_a_tuple_is_renewed_cancelled_extended_or_given_back(client):
    space = client.space("s")
    brief, doomed, _ = (space.write([name], ttl=600) for name in ("brief", "doomed", "held"))
    space.cancel(doomed)
    space.renew(brief, 0.01)
    wait_for(lambda: list(space.read_all([None])) == [["held"]])
    space.take([None]).release()
    taken = space.take([None], lease=600)
    taken.extend(0.01)
    with space.take([None], 30) as again:
        again.confirm(["moved"], space="other")
    pytest.raises(package.Expired, taken.confirm)
    assert space.count([None]) == 0 and client.space("other").read([None]) == ["moved"]
