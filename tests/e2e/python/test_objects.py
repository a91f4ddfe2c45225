"""Objects by reference: puts, futures as arguments, and large arguments and results."""
import asyncio
import concurrent.futures
import gc
import itertools
import os
import random
import signal
import threading
from pathlib import Path

import numpy
import pandas
import pytest

from binding import PROGRAM_ENV, connected, package, run_program  # noqa: F401
from clusters import Cluster
from harness import BUILD, MIB, needs_plain_build, needs_sandbox, resident_mib, wait_for

OBJECTS = BUILD / "tests/libobjects.so"


def ramp(mib):
    return numpy.arange(mib * MIB // 8, dtype="f8")


def use(node):
    """Of the node itself, which a cluster's status lists among others."""
    nodes = node.json("status")["nodes"]
    return next(one for one in nodes if one["pid"] == node.pid)["objects"]


def await_freed(*nodes):
    """Sooner than an idle worker would retire, and so let go of what it had leaked."""
    gc.collect()
    wait_for(lambda: all(use(node)["count"] == 0 for node in nodes), 20)


@pytest.fixture
def tasks(client, grid):
    grid.publish(OBJECTS)
    return client.objects


@pytest.fixture(params=["local", "remote"])
def near_or_far(request, remote):
    remote.publish(OBJECTS)
    way = remote.data if request.param == "local" else remote.credential("far", "client")
    with package.Client(way) as made:
        yield made


@pytest.fixture
def cluster(homes):
    made = Cluster(homes)
    made.founder.publish(OBJECTS)
    made.join()
    made.join()
    return made


def test_values_of_any_size_come_back_as_they_went(near_or_far, remote):
    tasks, seeded = near_or_far.objects, random.Random(1)
    sizes = [0, 1, *(2**18 + step for step in (-70, -6, -1, 0, 1)), 2**20, 64 * MIB + 1]
    for size in sizes + [seeded.randrange(2**17, 3 * MIB) for _ in range(12)]:
        given = seeded.randbytes(min(size, 4 * MIB)).ljust(size, b"x")
        assert tasks.echo(given) == given
        ref = near_or_far.put(given)
        assert ref.get() == tasks.echo(ref) == given
        assert tasks.lengths(ref, "é" * (size % MIB)) == size + 2 * (size % MIB)
    del ref
    await_freed(remote)


def test_a_reference_stands_wherever_its_value_could(near_or_far, remote):
    client, tasks = near_or_far, near_or_far.objects
    for numbers in numpy.arange(9.0), ramp(1):
        ref, total = client.put(numbers), numbers.sum()
        assert tasks.total(ref) == tasks.total.submit(ref).result() == total
        assert tasks.total(client.put(numbers.tolist())) == total
        assert numpy.array_equal(tasks.same(ref), numbers)
        assert numpy.array_equal(tasks.record(ref), numbers)
        assert numpy.array_equal(tasks.record({"in": [ref]})["in"][0], numbers)
        assert tasks.echo(ref) == numbers.tobytes()
        scaled = client.map(tasks.scale, itertools.repeat(ref), range(5))
        assert [one.sum() for one in scaled] == [total * factor for factor in range(5)]
        assert tasks.total.job(ref).result(60) == total
        client.put_data("numbers", ref)
        assert client.get_data("numbers") == numbers.tobytes()
    assert tasks.add(client.put(1), client.put(2.5)) == 3.5
    table = {"name": "é", "grid": numpy.ones((300, 400), "f4"), "raw": b"r" * 70001,
             "after": ramp(1)}
    got = tasks.record(client.put(table))
    assert all(numpy.array_equal(got[name], table[name]) for name in table)
    assert got["grid"].dtype == "f4" and got["after"].ctypes.data % 16 == 0


@pytest.mark.parametrize("count", [9, MIB])
def test_a_reference_of_another_type_is_refused(client, tasks, count):
    with pytest.raises(package.Invalid, match="argument 1: it is an array of int32.* takes f64s"):
        tasks.total(client.put(numpy.arange(count, dtype="i4")))
    with pytest.raises(package.Invalid, match="argument 1: it is of type bytes.* takes f64s"):
        tasks.total(client.put(bytes(8 * count)))
    with pytest.raises(package.Invalid, match="it is of type value, and not bytes"):
        tasks.echo(client.put([1.5] * count))
    with pytest.raises(TypeError, match="cannot hold a set"):
        client.put({1})


def test_futures_chain_and_their_bytes_stay_on_the_grid(remote):
    remote.publish(OBJECTS)
    with package.Client(remote.credential("far", "client")) as client:
        tasks = client.objects
        future = tasks.add.submit(0, 1)
        for _ in range(3000):
            future = client.submit(tasks.add, future, 1)
        assert future.result() == 3001
    done = run_program(remote, f"""
import grid, resource
client = grid.Client("far.credential")
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
future = client.objects.ramp.submit({100 * MIB // 8})
for _ in range(3):
    future = client.objects.scale.submit(future, 2)
print(client.objects.total(future), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)""")
    total, grown_kib = done.out.split()
    assert float(total) == 8 * ramp(100).sum() and int(grown_kib) < 30 << 10
    await_freed(remote)


def test_a_failure_or_a_cancel_passes_down_a_chain(client, tasks):
    crashing = tasks.crash.options(output=None).submit(ramp(1))
    future = crashing
    for _ in range(20000):
        future = tasks.add.submit(future, 1)
    for late in future, tasks.add.submit(1, crashing), tasks.add.submit(future, future):
        assert isinstance(late.exception(), package.TaskCrashed)
    assert "objects.crash" in str(future.exception())
    results = list(client.map(tasks.add, [crashing, tasks.add.submit(1, 1)], [1, 1],
                              keep_going=True))
    assert isinstance(results[0], package.TaskCrashed) and results[1] == 3

    slow = tasks.slow_total.options(output=None).submit([1.0], 60000)
    waiting, hasty = tasks.add.submit(slow, 1), tasks.add.options(deadline=0.05).submit(slow, 1)
    assert "waited for an argument" in str(hasty.exception())
    assert tasks.add.submit(slow, 2).cancel() and not slow.done()
    slow.cancel()
    assert isinstance(waiting.exception(), package.Cancelled)
    assert isinstance(tasks.add.submit(slow, 1).exception(), package.Cancelled)


def test_a_result_is_a_view_that_nothing_later_changes(client, tasks, grid):
    kept = [tasks.scale(ramp(1), factor) for factor in range(4)]
    assert not kept[1].flags.owndata and use(grid)["count"] >= 4
    for factor in range(20):
        assert tasks.scale(ramp(1), -factor)[5] == -5 * factor
    ref = client.put(ramp(1))
    changed = ref.get()
    changed += 1
    assert tasks.total(ref) == ref.get().sum() == ramp(1).sum()
    unread = tasks.scale.submit(ref, 2)
    client.close()
    grid.run("down")
    kept.append(unread.result())
    assert [one[7] for one in kept] == [0, 7, 14, 21, 14] and changed[7] == 8


def test_a_forked_child_keeps_the_arrays_that_it_had(tasks, grid):
    run_program(grid, """
import grid, numpy, os
scale, ones = grid.Client().objects.scale, numpy.ones(1 << 17)
result, (wait, go) = scale(ones, 7), os.pipe()
if os.fork() == 0:
    os.read(wait, 1)
    os._exit(int(result.sum() != 7 << 17))
del result
for _ in range(20):
    scale(ones, 1)
os.write(go, b"!")
assert os.wait()[1] == 0""")


def test_segments_are_filled_again_and_then_freed(tasks, grid):
    for factor in range(50):
        assert tasks.scale(ramp(2), factor)[-1] == ramp(2)[-1] * factor
    assert 0 < use(grid)["memory"] <= 8 * 3 * MIB
    wait_for(lambda: use(grid)["memory"] == 0)
    pids = [os.getpid(), *Path(f"/proc/{grid.pid}/task/{grid.pid}/children").read_text().split()]
    wait_for(lambda: not any("rw-s" in line or "r--s" in line for pid in pids
                             for line in Path(f"/proc/{pid}/maps").read_text().splitlines()
                             if "memfd:object" in line))


@needs_sandbox
def test_a_task_cannot_change_an_object_or_see_a_later_one_of_another_module(home):
    home.up("--slots", 1, "--object-memory", "8MiB").publish(OBJECTS)
    home.publish(home.build("objects.c", "-D_GNU_SOURCE", NAME="other"))
    with package.Client(home.data) as client:
        said = []
        for ref in client.put(ramp(1)), client.put(ramp(9)):
            for _ in range(2):  # it changes only a copy, which lasts as long as the task
                assert client.objects.scribble.options(output=said.append)(ref) == -1
            assert ref.get()[0] == client.objects.keep(ref) == 0 and said == []
        assert use(home)["disk"] > 0
        del ref
        ones = numpy.ones(MIB // 8)
        for make in lambda n: ones * n, lambda n: client.objects.scale.submit(client.put(ones), n):
            assert client.other.keep(make(1)) == 1
            for _ in range(10):
                assert client.objects.total(make(2)) == 2 * ones.size
                assert client.other.peek() == 1


def test_tasks_put_chain_return_and_open_objects(near_or_far, remote):
    client, tasks = near_or_far, near_or_far.objects
    for numbers in numpy.arange(9.0), ramp(2):
        assert numpy.array_equal(tasks.doubled(numbers, 3), numbers * 8)
        assert tasks.total(tasks.doubled.submit(numbers, 0)) == numbers.sum()
        assert numpy.array_equal(tasks.doubled.job(numbers, 1).result(60), numbers * 2)
        assert tasks.nested_total(numbers) == 3 * numbers.sum()
        ref = client.put(numbers)
        with package.Client(remote.data) as other:
            assert tasks.total_by_name(ref.name) == other.objects.total(ref) == numbers.sum()
            opened, name = other.ref(f" {ref.name}\n"), ref.name
            del ref
            assert numpy.array_equal(opened.get(), numbers)
        await_freed(remote)
        with pytest.raises(package.Expired, match="the object is lost"):
            client.ref(name)
    held = client.put(ramp(1))
    with pytest.raises(package.Expired):
        client.ref(held.name[:9] + ("0" if held.name[9] != "0" else "1") + held.name[10:])
    with pytest.raises(package.Invalid, match="is not the name of an object"):
        client.ref(held.name[:-2])


def test_a_task_returns_an_array_of_its_own_dtype_and_its_holds_end_with_it(client, tasks, grid):
    for numbers in numpy.arange(9.0), ramp(2):
        right, wrong = client.put(numbers), client.put(numbers.astype("i8"))
        assert numpy.array_equal(tasks.opened.job(right.name).result(60), numbers)
        with pytest.raises(package.TaskError, match="f64s"):
            tasks.opened(wrong.name)
        assert numpy.array_equal(tasks.opened(right.name), numbers)
        del right, wrong
        await_freed(grid)


def test_a_call_that_waits_for_its_argument_keeps_its_version_and_data(client, tasks, grid):
    grid.publish(grid.build("bird.c"))
    grid.run("data", "put", "d", "-", stdin="old")
    grid.run("node", "drain")
    gate = client.probe.echo.submit("")
    waiting = client.bird.tell.options(data="d").submit(gate)
    client.probe.echo.submit("")
    wait_for(lambda: grid.node()["calls"] == 2)
    grid.run("data", "put", "d", "-", stdin="new")
    grid.publish(grid.build("bird.c", VERSION="2.0.0", SICKNESS=""))
    assert not gate.done()
    grid.run("node", "resume")
    assert waiting.result() == b"1.0.0 old"
    assert client.bird.tell.options(data="d")(gate) == b"2.0.0 new"
    with pytest.raises(package.NotFound, match="absent"):
        client.bird.tell.options(data="absent")(client.probe.nap.submit("100"))


@pytest.mark.parametrize("count", [10, MIB])
def test_a_future_stands_for_its_result_as_that_came(near_or_far, count):
    tasks = near_or_far.objects
    made = tasks.ramp.submit(count)
    made.result()[:] = 0
    assert tasks.total(made) == count * (count - 1) / 2

    async def chain():
        return await tasks.total.aio(tasks.scale.aio(made, 2))
    assert asyncio.run(chain()) == count * (count - 1)
    assert tasks.same(near_or_far.put(pandas.Series([1, 2], dtype="f4"))).dtype == "f4"


def test_a_deadline_covers_sending_a_large_argument(remote):
    remote.publish(OBJECTS)
    with package.Client(remote.credential("far", "client")) as client:
        total = client.objects.total
        assert total([1.0]) == 1
        os.kill(remote.pid, signal.SIGSTOP)
        try:
            with pytest.raises(package.Timeout, match="timed out"):
                total.options(deadline=0.2)(ramp(70))
        finally:
            os.kill(remote.pid, signal.SIGCONT)
        await_freed(remote)


def test_a_published_object_outlasts_a_restart(client, tasks, grid):
    for name, numbers in ("small", numpy.arange(9.0)), ("large", ramp(3)):
        tasks.publish_ramp(name, numbers.size)
        client.put_data(name + "-too", client.put(numbers))
        await_freed(grid)
        grid.run("down")
        grid.up()
        assert client.get_data(name) == client.get_data(name + "-too") == numbers.tobytes()
    with pytest.raises(package.TaskError, match="small"):
        tasks.publish_ramp("small", 1)


def test_objects_spill_past_their_budget_and_are_refused_past_the_disks(home):
    home.up("--object-memory", "5MiB", "--object-disk", "7MiB").publish(OBJECTS)
    with package.Client(home.data) as client:
        refs = [client.put(ramp(2) + step) for step in range(5)]
        assert use(home)["memory"] <= 5 * MIB < use(home)["disk"] <= 7 * MIB
        assert [client.objects.total(ref) for ref in refs] == [
            (ramp(2) + step).sum() for step in range(5)]
        assert refs[4].get()[1] == 5 and len(os.listdir(home.data / "objects")) == 3
        with pytest.raises(package.Full, match="no room for an object of 2.0MiB.*--object-disk"):
            client.put(ramp(2))
        with pytest.raises(package.Invalid, match="--object-memory and --object-disk are too"):
            client.put(ramp(8))
        assert numpy.array_equal(client.objects.scale(ramp(20), 2), ramp(20) * 2)
        with pytest.raises(package.Invalid, match="cannot keep its result"):
            client.objects.ramp(65 * MIB // 8)
        del refs
        await_freed(home)
        wait_for(lambda: os.listdir(home.data / "objects") == [])


def test_an_object_ends_with_its_client_or_its_node(client, tasks, grid):
    holder = grid.start("python3", "-Bc", "import grid; ref = grid.Client().put(bytes(1 << 20));"
                        "print(flush=True); input()", env=PROGRAM_ENV)
    holder.stdout.readline()
    assert use(grid)["count"] == 1
    holder.kill()
    await_freed(grid)

    ref, started = client.put(ramp(1)), threading.Event()
    running = tasks.slow_total.options(output=lambda _: started.set()).submit(ramp(1), 1000)
    assert started.wait(30)
    grid.kill()
    grid.up("--slots", 2)
    assert running.result() == ramp(1).sum()  # it is idempotent, so its argument is sent again
    for read in ref.get, lambda: tasks.total(ref):
        with pytest.raises(package.Expired, match="the object is lost: the node that had it"):
            read()
    assert tasks.total(client.put(ramp(1))) == ramp(1).sum()


def test_a_crash_with_a_large_argument_replays(client, tasks, grid):
    for given in ramp(2), client.put(ramp(2)):
        crash = tasks.crash.options(output=None).submit(given).exception()
        assert f"the total is {ramp(2).sum():.0f}" in grid.run("replay", crash.crash_id,
                                                               status=None).err
    assert tasks.crash.options(output=None).submit(ramp(65)).exception().crash_id is None
    newest = grid.json("crash", "list")[0]["id"], grid.json("crash", "list")[-1]["id"]
    assert any("were not kept" in grid.run("replay", id, status=None).err for id in newest)


def test_work_goes_to_its_inputs_which_move_once_when_they_must(cluster):
    founder, second, third = cluster.nodes
    with package.Client(founder.data) as client:
        tasks, total = client.objects, ramp(70).sum()
        made = tasks.ramp.options(node=second.address).submit(70 * MIB // 8)
        for _ in range(3):
            assert tasks.where(made).startswith(str(second.data))
        assert tasks.total(tasks.scale.submit(made, 2)) == 2 * total
        assert [use(node)["fetched"] for node in cluster.nodes] == [0, 0, 0]

        for _ in range(3):
            assert tasks.total.options(node=third.address)(made) == total
        assert [use(node)["fetched"] // MIB for node in cluster.nodes] == [0, 0, 70]

        blocker = tasks.slow_total.options(node=second.address, output=None).submit([1.0], 60000)
        assert tasks.total(made) == total  # elsewhere, after a wait
        blocker.cancel()
        assert made.result()[-1] == ramp(70)[-1]
        assert numpy.array_equal(tasks.scale.options(node=third.address)(ramp(3), 2), ramp(3) * 2)
        assert numpy.array_equal(tasks.doubled.options(node=third.address)(ramp(3), 1), ramp(3) * 2)
        del made
        await_freed(*cluster.nodes)
        wait_for(lambda: all(use(node)["memory"] == 0 for node in cluster.nodes))


def test_an_object_whose_node_is_lost_is_an_error_unless_it_has_a_copy(cluster):
    founder, second, _ = cluster.nodes
    with package.Client(cluster.credential("client")) as client, \
            package.Client(second.data) as owner:
        tasks, puts = client.objects, [owner.put(ramp(3)) for _ in range(2)]
        copied, lost = (client.ref(ref.name) for ref in puts)
        assert tasks.total.options(node=founder.address)(copied) == ramp(3).sum()
        second.kill()
        for read in lost.get, lambda: tasks.total(lost):
            with pytest.raises(package.Expired, match="the object is lost"):
                read()
        assert tasks.total(copied) == copied.get().sum() == ramp(3).sum()


def test_an_object_outlasts_a_pause_of_its_owner_and_the_stop_of_its_clients_node(cluster):
    founder, second, third = cluster.nodes
    with package.Client(
            founder.credential("roving", "client", "--address", second.address)) as client:
        made = client.objects.ramp.options(node=third.address).submit(70 * MIB // 8)
        assert client.objects.total(made) == ramp(70).sum()
        os.kill(third.pid, signal.SIGSTOP)
        try:
            with pytest.raises(package.Error, match="lost|unknown"):
                client.objects.total(made)
        finally:
            os.kill(third.pid, signal.SIGCONT)
        wait_for(lambda: not client.objects.total.submit(made).exception())
        second.run("down")
        wait_for(lambda: use(founder)["count"] == 1 or use(third)["count"] == 1)
        assert client.objects.total(made) == ramp(70).sum()
        assert client.objects.where(made).startswith(str(third.data))


def test_many_threads_chain_cancel_and_free_at_random(cluster):
    def work(seed):
        seeded, pool = random.Random(seed), []
        for _ in range(60):
            size = seeded.choice((10, 40000, 300000))
            given, total = seeded.choice(pool) if pool and seeded.random() < 0.7 else (
                seeded.choice((client.put, numpy.array))(numpy.ones(size)), size)
            placed = client.objects.scale.options(node=seeded.choice(addresses))
            if seeded.random() < 0.2:
                placed.submit(given, 1).cancel()
            elif seeded.random() < 0.3:
                assert client.objects.total(given) == total
            else:
                pool = [*pool[-5:], (placed.submit(given, 2), 2 * total)]
        return all(future.result().sum() == total for future, total in pool)

    addresses = [None, *(node.address for node in cluster.nodes)]
    for way in cluster.nodes[1].data, cluster.credential("client"):
        with package.Client(way) as client, concurrent.futures.ThreadPoolExecutor(3) as threads:
            assert all(threads.map(work, range(3)))
            await_freed(*cluster.nodes)


@needs_plain_build
def test_an_array_over_four_gibibytes_is_read_in_place(home):
    home.up("--object-memory", "6GiB").publish(OBJECTS)
    numbers = numpy.zeros((5 << 30) // 8)  # which takes no memory until it is written to
    numbers[[0, 1 << 29, -1]] = 1, 2, 4
    with package.Client(home.data) as client:
        ref = client.put(numbers)
        assert client.objects.total(ref) == 7 and ref.get()[-1] == 4
    assert resident_mib(home.pid) < 100
