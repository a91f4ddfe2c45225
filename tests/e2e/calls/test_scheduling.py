"""Nobody starves, and no task is blamed for what it did not do. The work that is in the way here
would take many minutes, so a test passes only if it is overtaken."""
import contextlib
import os
import random
import re
import resource
import shutil
import signal

import pytest

from clusters import Cluster
from conftest import PROBE
from harness import (GRID, MIB, ROOT, Puppet, build_once, is_running, needs_plain_build,
                     resident_mib, wait_for)

SOON = "--timeout", "30s"


@pytest.fixture(scope="session")
def crowd(tmp_path_factory):
    return build_once(tmp_path_factory, "crowd")


@pytest.fixture
def crowded(probed, crowd):
    return lambda *options: probed(*options).publish(crowd)


@pytest.fixture
def two(homes, crowd):
    cluster = Cluster(homes)
    cluster.founder.publish(crowd, PROBE)
    cluster.join()
    return cluster.nodes


def submit(grid, *words, **how):
    return grid.out("submit", *words, **how).strip()


def result(grid, job):
    return grid.out("job", "wait", job, timeout=30)


def others_go_on(grid):
    assert grid.out("call", "probe.echo", "call", *SOON) == "call"
    assert result(grid, submit(grid, "probe.echo", "job")) == "job"


@pytest.mark.parametrize("verb", ["call", "submit"])
@pytest.mark.parametrize("task", ["crowd.calls", "crowd.jobs"])
def test_nested_work_takes_turns_with_other_callers(crowded, verb, task):
    grid = crowded("--slots", 1)
    grid.start(GRID, verb, task, "20000 20")
    wait_for(lambda: grid.node()["finished"] > 2)
    others_go_on(grid)


def test_turns_are_kept_across_nodes(two):
    founder, second = two
    founder.start(GRID, "call", "crowd.calls", "20000 20")
    wait_for(lambda: second.node()["finished"] > 2)
    for node in two:
        others_go_on(node)
        for place in two:
            node.run("call", "probe.echo", "x", "--node", place.address, *SOON)


@pytest.mark.parametrize("verb", ["call", "submit"])
def test_a_wide_task_idles_no_slot_and_gets_its_turn(crowded, verb):
    grid = crowded("--slots", 4)
    client = Puppet(grid)
    client.start(1, "probe.patient")
    wait_for(lambda: grid.node()["busy"] == 1)
    if verb == "call":
        client.start(2, "probe.nap_wide", 0)
    else:
        job = submit(grid, "probe.nap_wide", "--lines", "-", stdin="0\n" * 6)
    wait_for(lambda: grid.node()["calls"] >= 2)
    others_go_on(grid)
    assert client.call("probe.echo", "own") == ("ok", "own")
    grid.start(GRID, "map", "crowd.nap", "--range", "20:100000")
    wait_for(lambda: grid.node()["busy"] == 4)
    client.do("cancel", 1)
    assert client.collect(2)[0] == "ok" if verb == "call" else result(grid, job)


@pytest.mark.parametrize("verb", ["map", "submit"])
def test_tasks_that_wait_past_the_cap_are_delayed_and_stop_nobody(crowded, verb):
    grid = crowded("--slots", 2, "--max-waiting", 4)
    command = grid.start(GRID, verb, "crowd.await", "--range", "1:40")
    wait_for(lambda: grid.node()["waiting"] >= 4)
    others_go_on(grid)
    grid.run("call", "crowd.await", "", *SOON)
    assert grid.out("call", "probe.descend", 10, *SOON) == "55\n"
    assert grid.node()["waiting"] <= 6
    grid.run("queue", "put", "go", "--lines", "-", stdin="x\n" * 40)
    assert command.wait(30) == 0
    if verb == "submit":
        job = command.stdout.read().strip()
        result(grid, job)
        assert grid.out("job", "logs", job) == ""  # of no retry


def test_a_clients_waiting_calls_do_not_stop_its_others(crowded):
    grid = crowded("--slots", 1, "--max-waiting", 2)
    client = Puppet(grid)
    for number in range(1, 6):
        client.start(number, "crowd.await", "x")
    assert client.call("crowd.nap", "0") == ("ok", "0")


def test_any_mix_of_nested_and_wide_work_ends(homes):
    chance = random.Random(os.environ.get("SEED", "1"))
    cluster = Cluster(homes, "--max-waiting", chance.randint(1, 3))
    cluster.founder.publish(PROBE, cluster.founder.build("clerk.c"))
    other = cluster.join("--max-waiting", chance.randint(1, 3), "--slots", 3)
    kinds = [(("probe.fibonacci", 8), "21\n"), (("probe.descend", 12), "78\n"),
             (("clerk.tree", 3), "8\n"), (("probe.relay", "probe.relay probe.nap_wide 5"), None)]
    commands = []
    for words, expected in chance.choices(kinds, k=16):
        node = chance.choice(cluster.nodes)
        how = chance.choice([("call", *words), ("call", *words, "--node", other.address), None])
        commands.append((node.start(GRID, *how or ("job", "wait", submit(node, *words))), expected))
    for command, expected in commands:
        out, err = command.communicate(timeout=30)
        assert command.returncode == 0 and out == (expected or out), err


@pytest.mark.parametrize("mishap", ["crash", "retry", "full"])
def test_a_childs_mishap_has_its_job_tried_again(crowded, mishap):
    grid = crowded("--slots", 1)
    jobs = [submit(grid, "crowd.ask", mishap), submit(grid, "probe.relay", f"crowd.ask {mishap}")]
    for job in jobs:
        assert result(grid, job) == f"{job} 0 2"
    assert "it went wrong" in grid.fails("call", "crowd.ask", mishap)
    assert ("No space left" in grid.log()) == (mishap == "full")


def test_a_childs_own_failure_is_final(crowded):
    grid = crowded("--slots", 1)
    job = submit(grid, "crowd.ask", "fail")
    assert "it went wrong" in grid.fails("job", "wait", job)
    assert grid.json("job", "show", job)["attempts"] == 1


def test_a_job_is_tried_again_when_its_childs_node_is_lost(two):
    founder, second = two
    job = submit(founder, "crowd.ask", f"hang {second.address}", "--attempts", 9)
    wait_for(lambda: second.node()["busy"] == 1)
    second.kill()
    second.up(*second.options)
    assert result(founder, job).split()[:2] == [job, "0"]


def test_a_task_knows_its_job_item_and_attempt_on_any_node(two):
    founder, second = two
    assert founder.out("call", "crowd.who", "") == "0 0 0"
    founder.run("node", "drain")
    for task in "crowd.who", "crowd.ask":
        job = submit(founder, task, "--lines", "-", stdin="x\nretry\nx\n")
        assert result(founder, job).splitlines() == [f"{job} 0 1", f"{job} 1 2", f"{job} 2 1"]
    assert founder.node()["finished"] == 1 and founder.node()["level_in_use"] == 2
    founder.run("queue", "bind", "in", "crowd.who")
    assert founder.out("queue", "request", "in", "retry").strip() == "0 0 2"


@contextlib.contextmanager
def without_scratch(node):
    shutil.rmtree(node.data / "scratch")
    (node.data / "scratch").touch()
    yield "Not a directory"
    (node.data / "scratch").unlink()


def test_a_lone_node_that_cannot_start_workers_says_so_and_recovers(crowded):
    grid = crowded("--slots", 2)
    with without_scratch(grid) as reason:
        job = submit(grid, "crowd.who", "x", "--attempts", 1)
        call = grid.start(GRID, "call", "probe.echo", "patient")
        wait_for(lambda: reason in grid.log())
        assert reason in grid.fails("call", "probe.echo", "x", "--timeout", "300ms", status=5)
        assert grid.node()["state"] == "faulty" and reason in grid.node()["worker_fault"]
        assert "cannot start workers" in grid.out("doctor", status=1)
        assert re.search(r"grid_node_worker_fault\S+ 1\n", grid.out("metrics"))
    assert result(grid, job) == f"{job} 0 1"
    assert call.communicate(timeout=30)[0] == "patient"


def test_a_node_that_is_out_of_descriptors_goes_on_once_it_has_some(crowded):
    grid = crowded("--slots", 2)
    client = Puppet(grid)
    limits = resource.prlimit(grid.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(grid.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    client.start(1, "crowd.nap", 0)
    wait_for(lambda: "Too many open files" in grid.log())
    resource.prlimit(grid.pid, resource.RLIMIT_NOFILE, limits)
    assert client.collect(1) == ("ok", "0")


def test_a_node_that_cannot_start_workers_hands_its_work_to_others(two):
    for node in two:
        with without_scratch(node):
            for asked in two:
                items = "--lines", "-"
                asked.run("map", "crowd.nap", *items, "--fresh", stdin="5\n" * 20)
                result(asked, submit(asked, "crowd.nap", *items, "--fresh", "--attempts", 1,
                                     stdin="5\n" * 20))
            assert "no worker can start" in node.log()
        node.run("call", "crowd.nap", 0, "--fresh", "--node", node.address, *SOON)


def test_a_node_with_no_room_for_a_data_set_hands_on_only_the_work_that_needs_it(homes, roamer):
    cluster = Cluster(homes)
    founder, small = cluster.founder.publish(roamer), cluster.join("--data-idle", "1s")
    founder.run("data", "put", "d", "-", stdin=b"\1" * (2 * MIB))
    small.run("call", "roamer.echo", "warm", "--node", small.address)
    limits = resource.prlimit(small.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(small.pid, resource.RLIMIT_FSIZE, (MIB, limits[1]))
    needy = "call", "roamer.sum", "", "--with", "d"
    assert small.out(*needy) == founder.out(*needy)
    assert "cannot be saved" in small.fails(*needy, "--node", small.address, status=None)
    assert small.out("call", "roamer.echo", "other", "--node", small.address) == "other"
    resource.prlimit(small.pid, resource.RLIMIT_FSIZE, limits)
    wait_for(lambda: small.run(*needy, "--node", small.address, status=None).returncode == 0)


def test_a_worker_that_is_stopped_while_idle_is_replaced(grid):
    pid = int(grid.out("call", "probe.nap", 0))
    os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: "(stopped)" in open(f"/proc/{pid}/status").read())
    assert int(grid.out("call", "probe.nap", 0, *SOON)) != pid
    wait_for(lambda: not is_running(pid))


@needs_plain_build
@pytest.mark.parametrize("is_known_as_quick", [False, True])
def test_results_from_another_node_stay_within_the_cap(homes, is_known_as_quick):
    cluster = Cluster(homes, "--max-buffered", "32MiB")
    founder = cluster.founder.publish(PROBE)
    second = cluster.join("--object-memory", "16MiB", "--object-disk", "16MiB")
    place = "--node", second.address
    if is_known_as_quick:
        founder.run("map", "probe.zeros", "--lines", "-", *place, stdin="1\n" * 2000)
    second.start(GRID, "call", "probe.nap", 500, *place)
    wait_for(lambda: second.node()["busy"] == 1)
    client = founder.start("/usr/bin/python3", "-c", f"""if True:
        import os, signal, grid
        client = grid.Client()
        task = client.probe.zeros.options(node="{second.address}")
        futures = [client.submit(task, b"{4 * MIB}") for _ in range(100)]
        client.submit(client.probe.echo, b"").result()
        os.kill(os.getpid(), signal.SIGSTOP)
        print(sum(len(future.result()) for future in futures))
        """, env={"PYTHONPATH": ROOT / "sdk/python"})
    os.waitid(os.P_PID, client.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    wait_for(lambda: resident_mib(founder.pid) > 32)
    wait_for(lambda: founder.node()["lent"] == 0)
    assert founder.node()["calls"] > 50 and resident_mib(founder.pid) < 128
    client.send_signal(signal.SIGCONT)
    assert client.communicate(timeout=60)[0] == f"{400 * MIB}\n"


@needs_plain_build
def test_calls_whose_results_grow_stay_within_the_cap(probed):
    node = probed("--slots", 2, "--max-buffered", "64MiB", "--object-memory", "32MiB",
                  "--object-disk", "32MiB")
    node.run("map", "probe.zeros", "--lines", "-", stdin="1\n" * 3000)
    client = node.start("/usr/bin/python3", "-c", f"""if True:
        import os, signal, grid
        client = grid.Client()
        futures = [client.submit(client.probe.zeros, b"{4 * MIB}") for _ in range(120)]
        futures[0].result()
        os.kill(os.getpid(), signal.SIGSTOP)
        print(sum(len(futures.pop(0).result()) for _ in range(120)))
        """, env={"PYTHONPATH": ROOT / "sdk/python"})
    os.waitid(os.P_PID, client.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    wait_for(lambda: resident_mib(node.pid) > 56 and node.node()["busy"] == 0)
    client.send_signal(signal.SIGCONT)
    assert client.communicate(timeout=60)[0] == f"{480 * MIB}\n"
    assert resident_mib(node.pid) < 128


def test_a_node_can_be_named_as_soon_as_it_has_restarted(pair):
    second, third = pair.nodes[1], pair.join()
    for stop in second.kill, lambda: second.run("down"):
        stop()
        second.up(*second.options)
        for node in third, pair.founder:
            assert node.out("call", "roamer.where", 0, "--node", second.address) == str(second.pid)
