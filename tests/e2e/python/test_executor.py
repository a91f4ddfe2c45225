"""The client for Python as an executor: maps, futures, their options and their output."""
import asyncio
import concurrent.futures
import gc
import itertools
import os
import queue
import random
import signal
import threading
import time

import pytest

from binding import connected, package, run_program  # noqa: F401
from harness import MIB, needs_plain_build, wait_for


@pytest.fixture
def narrow(monkeypatch):
    """A map runs only a few hundred results ahead of its reader, besides libgrid's window."""
    monkeypatch.setattr(package._mapping, "UNREAD_MAX", 64 << 10)
    monkeypatch.setattr(package._mapping, "PATIENCE", 0.05)


def test_a_map_runs_to_its_end_though_nobody_reads_it(client, grid, narrow):
    client.map("probe.square", range(30_000))
    kept = client.map("probe.square", (number for number in range(30_000)))
    begun = client.map("probe.square", range(30_000))
    assert next(begun) == 0
    gc.collect()
    wait_for(lambda: grid.node()["finished"] == 90_000)
    assert list(kept) == [0, *begun] == [number**2 for number in range(30_000)]


def test_closing_a_client_waits_for_its_maps_whose_results_outlast_it(client, grid):
    with client:
        client.map("probe.nap", ["50"] * 4)
        nested = client.map("probe.square", client.map("probe.square", iter(range(20_000))))
        calling = client.map("probe.square", (int(client.probe.which("60")[:1]) for _ in range(4)))
    assert grid.node()["finished"] == 40_012
    assert list(nested) == [number**4 for number in range(20_000)] and list(calling) == [1] * 4
    pytest.raises(package.Cancelled, client.map, "probe.square", [1])


def test_a_program_ends_only_once_its_maps_have_and_hears_if_one_failed(grid):
    said = run_program(grid, "import grid\n"
                             "grid.Client().map('probe.nap', ['100'] * 4)\n"
                             "grid.Client().map('probe.halve', [2, 3, 4])").err
    assert grid.node()["finished"] == 7
    assert said == ("a map of probe.halve, which was never read, failed: item 2 (index 1): "
                    "probe.halve failed: 3 is odd\n")


def test_a_map_of_an_endless_source_keeps_pace_with_its_reader(client, narrow):
    source = itertools.count()
    results = client.map("probe.square", source)
    for step in range(3):
        assert sum(1 for _ in itertools.islice(results, 20_000)) == 20_000
        time.sleep(0.1)
        assert int(repr(source)[6:-1]) < 20_000 * (step + 1) + 30_000
    client.close()
    assert next(results) == 60_000**2 and sum(1 for _ in itertools.islice(results, 50_000))
    results.close()
    assert list(results) == []


@needs_plain_build
def test_large_results_take_bounded_memory_whether_they_are_read_or_dropped(grid):
    grown = run_program(grid, f"""if True:
        import grid, itertools, resource
        with grid.Client() as client:
            before = resource.getrusage(0).ru_maxrss
            client.map("probe.zeros", ["{MIB}"] * 300)
            for result, _ in zip(client.map("probe.zeros", itertools.repeat("{MIB}")), range(500)):
                assert result.count(0) == {MIB}
        print(resource.getrusage(0).ru_maxrss - before >> 10)""").out
    assert int(grown) < 200


def test_closing_or_leaving_a_map_cancels_it(client, grid):
    def leave(results):
        for _ in results:
            break

    def interrupt(_):
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            client.close()

    for end in lambda results: results.close(), leave, interrupt:
        held = [client.map("probe.nap", ["0"] + ["60000"] * 4)]
        wait_for(lambda: grid.node()["busy"] == 2)
        end(held.pop())
        wait_for(lambda: not grid.node()["busy"])


def test_a_failure_in_a_clients_block_cancels_its_maps(client, grid):
    with pytest.raises(ZeroDivisionError), client:
        results = client.map("probe.nap", itertools.repeat("60000"))
        1 / 0
    pytest.raises(package.Cancelled, list, results)
    wait_for(lambda: not grid.node()["busy"])


def test_an_unordered_map_gives_each_index_once_and_goes_past_a_slow_item(client):
    rng = random.Random(os.environ.get("SEED", 1))
    numbers = [rng.choice([2 * n] * 300 + [1, "text"]) for n in range(20_000)]
    pairs = list(client.probe.halve.map_unordered(iter(numbers), keep_going=True))
    assert sorted(index for index, _ in pairs) == list(range(len(numbers)))
    for index, result in pairs:
        if numbers[index] in (1, "text"):
            assert isinstance(result, package.Error if numbers[index] == 1 else TypeError)
            assert result.index == index
        else:
            assert result == numbers[index] // 2

    results = client.map_unordered("probe.which", [b"60000", "0", b"0"])
    assert sorted([next(results), next(results)]) == [(1, b"1.0.0"), (2, b"1.0.0")]
    results.close()
    with pytest.raises(package.Error, match=r"item 2 \(index 1\): .*3 is odd"):
        list(client.map_unordered("probe.halve", [2, 3, 4]))


def test_a_map_that_is_closed_gives_no_more(client):
    results = client.map("probe.square", range(5000))
    assert list(itertools.islice(results, 1000))[-1] == 999**2
    results.close()
    assert not list(results)


def test_a_maps_timeout_counts_from_its_start_and_spares_results_that_are_ready(client, grid):
    results = client.map("probe.nap", ["0", "60000"], timeout=0.05, chunksize=7)
    wait_for(lambda: not results._mapping._ready.empty())
    time.sleep(0.06)
    assert next(results)
    pytest.raises(concurrent.futures.TimeoutError, next, results)
    wait_for(lambda: not grid.node()["busy"])
    pytest.raises(ValueError, client.map, "probe.square", [1], chunksize=0)


def test_results_come_while_the_source_blocks(client):
    numbers = queue.SimpleQueue()
    results = client.map("probe.square", iter(numbers.get, None), timeout=60)
    for number in range(200):
        numbers.put(number)
        assert next(results) == number**2
    numbers.put(None)
    assert list(results) == []


def test_a_map_has_the_items_that_its_list_had(client):
    numbers = list(range(40_000))
    results = client.map("shapes.same_i64", numbers)
    numbers.clear()
    assert list(results) == list(range(40_000))


def test_a_sources_failure_follows_its_results(client):
    results = client.map("probe.square", (6 // number for number in (3, 2, 0, 1)))
    assert [next(results), next(results)] == [4, 9]
    pytest.raises(ZeroDivisionError, next, results)
    pytest.raises(TypeError, client.map, "probe.square", 3)
    pytest.raises(package.NotFound, client.probe.square.options(data="none").map, [3])


def test_a_failure_names_its_item(client):
    chance = random.Random(3)
    items = chance.choices([2, 4, 3, "x"], [200, 200, 1, 1], k=20_000) + ["x"] * 5000 + [2]
    results = list(client.map("probe.halve", items, keep_going=True))
    assert len(results) == len(items)
    for index, (item, result) in enumerate(zip(items, results)):
        if item in (2, 4):
            assert result == item // 2
        else:
            assert isinstance(result, package.TaskError if item == 3 else TypeError)
            assert result.index == index and f"item {index + 1} (index {index}): " in str(result)
    halve = client.probe.halve
    for results in halve.map([2, 4, 7]), halve.batch([2, 4, 7], attempts=1).results():
        with pytest.raises(package.TaskError, match=r"^item 3 \(index 2\): .* 7 is odd"):
            list(results)
    with pytest.raises(TypeError, match=r"^item 2 \(index 1\): argument 1 of probe.halve"):
        halve.batch([2, "x"])
    with pytest.raises(package.TaskCrashed, match="^item 2 ") as crashed:
        list(client.map("probe.die", ["no", "segv"]))
    assert crashed.value.trace[0].startswith("write_nowhere") and crashed.value.crash_id
    with pytest.raises(package.Invalid, match="^item 2 .* over the limit"):
        client.probe.size.batch([b"", bytes(65 * MIB), b""])
    assert list(client.map("probe.size", [b"", bytes(65 * MIB)])) == [b"0", b"%d" % (65 * MIB)]


async def awaited(function, *arguments):
    return await function.aio(*arguments)


WAYS = (lambda function, item: function(item),
        lambda function, item: function.submit(item).result(),
        lambda function, item: asyncio.run(awaited(function, item)),
        lambda function, item: list(function.map([item]))[0],
        lambda function, item: function.job(item).result(),
        lambda function, item: list(function.batch([item]).results())[0])


def test_options_add_up(client, grid):
    grid.publish(grid.build("pricer.c"))
    (grid.folder / "text").write_text("b a b")
    client.put_data("text", grid.folder / "text")
    size = client.pricer.data_size.options(data="text").options(timeout=60).options(fresh=True)
    hurried = client.probe.nap.options(timeout=0.05).options(data="text").options(output=None)
    fresh = client.probe.nap.options(fresh=True).options(timeout=60)
    for way in WAYS:
        assert way(size, "text") == 5
        pytest.raises(TimeoutError, way, hurried, "60000")
    assert len({way(fresh, "0") for way in WAYS}) == len(WAYS)
    assert hurried.options(timeout=None)("100") and size.options(data=None)("text") == 0
    with pytest.raises(package.Error, match="127.0.0.1:1"):
        client.probe.nap.options(node="127.0.0.1:1").options(timeout=5)("0")


def test_what_a_task_prints_is_shown_before_its_result(client, capsys):
    said, speak, printed = "out é\nerr é\nlog é\nraw é\nunfinished é;", client.probe.speak, []
    for way in WAYS:
        assert way(speak, "é") == "é".encode() and capsys.readouterr() == ("", said)
        way(speak.options(output=None), "é")
        way(speak.options(output=printed.append).options(timeout=60), "é")
        assert "".join(printed) == said and capsys.readouterr() == ("", "")
        printed.clear()
        pytest.raises(ZeroDivisionError, way, speak.options(output=lambda _: 1 / 0), "é")
    job = speak.job("é")
    assert job.result() == job.result(0) and capsys.readouterr().err == said
    assert client.job(job.id).result() and capsys.readouterr().err == said


def test_a_slow_output_function_loses_nothing(client, monkeypatch):
    monkeypatch.setattr(package._dispatcher, "OUTPUT_MAX", 1000)
    printed = []
    chatter = client.probe.chatter.options(output=lambda text: printed.append(text) or time.sleep(
        0.001))
    assert chatter("5000") == b"5000"
    assert "".join(printed) == "".join(f"{line:099}\n" for line in range(5000))


def test_ctrl_c_is_not_lost_in_what_a_task_prints(client, grid, monkeypatch):
    with open(os.devnull, "w") as nowhere:
        monkeypatch.setattr("sys.stderr", nowhere)
        for _ in range(3):
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
                client.probe.chatter(str(10**12))
    wait_for(lambda: not grid.node()["busy"])


def test_callbacks_may_wait_for_futures_maps_calls_and_each_other(client, grid):
    add, got, last_has_run = client.demo.add, [], threading.Event()

    def wait_in_every_way(_):
        got.append(add.submit(1, 2).result() + add(3, 4) + sum(add.map([5], [6])))
        concurrent.futures.wait([add.submit(0, 0)])
        got.append(last_has_run.wait(30))

    with client:
        client.submit("probe.nap", "0").result()
        os.kill(grid.pid, signal.SIGSTOP)  # so that none has ended before it has its callback
        for _ in range(5):
            client.submit("probe.nap", "0").add_done_callback(wait_in_every_way)
        client.submit("probe.nap", "50").add_done_callback(lambda _: last_has_run.set())
        os.kill(grid.pid, signal.SIGCONT)
        client.probe.chatter.options(output=wait_in_every_way).submit("1")
    assert sorted(got) == [True] * 6 + [21] * 6


def test_a_futures_callbacks_run_in_order_and_at_the_programs_end(grid):
    assert run_program(grid, """if True:
        import grid
        client = grid.Client()
        napping = client.submit("probe.nap", "200")
        for number in range(3):
            napping.add_done_callback(
                lambda _, number=number: print(client.submit("probe.square", number).result()))
        """).out == "0\n1\n4\n"


def test_a_timeout_limits_the_run_everywhere_and_a_deadline_the_wait(client):
    nap = client.probe.nap.options(timeout=1)
    futures = [nap.submit("300") for _ in range(10)]
    late = nap.options(deadline=0.05).submit("0")
    assert isinstance(late.exception(), package.Timeout)
    assert [future.exception() for future in futures] == [None] * 10
    hurried = nap.options(timeout=0.05)
    for way in (hurried, lambda ms: hurried.submit(ms).result(), lambda ms: list(hurried.map([ms])),
                lambda ms: hurried.job(ms).result()):
        with pytest.raises(package.Timeout):
            way("60000")
    with pytest.raises(package.Invalid, match="a map cannot have a deadline"):
        nap.options(deadline=1).map(["0"])


@pytest.mark.parametrize("count", [100, 160], ids=["in the socket", "past the node's room"])
def test_futures_keep_the_data_that_they_were_submitted_with(client, grid, count, monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)  # as in conda's Python
    grid.publish(grid.build("bird.c"))
    tell, argument = client.bird.tell.options(data="d"), bytes(MIB)
    old = client.put_data("d", b"old")
    blockers = [client.probe.patient.options(output=None).submit("") for _ in range(2)]
    futures = [tell.submit(argument) for _ in range(count)]
    new = client.put_data("d", memoryview(b"new"))
    for blocker in blockers:
        blocker.cancel()
    assert {future.result() for future in futures} == {b"1.0.0 old"}
    assert [tell.options(data=name)("") for name in (old, new, "d")] == [
        b"1.0.0 old", b"1.0.0 new", b"1.0.0 new"]


def test_a_key_says_that_its_job_is_an_old_one_and_refuses_other_arguments(client, capsys):
    for submit in client.demo.add.job, lambda x, y, **how: client.demo.add.batch([x], [y], **how):
        first = submit(1, 2, key=str(submit), keep=60)
        assert list(first.results()) == [3] and not first.is_repeat
        again = submit(1, 2, key=str(submit))
        assert again.is_repeat and again.id == first.id
        assert f"job {first.id} has this key already, and is done" in capsys.readouterr().err
        with pytest.raises(package.Conflict):
            submit(1, 3, key=str(submit))
