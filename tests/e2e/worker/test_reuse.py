"""Which worker gets a call, when calls name many data sets or modules, and which workers stay."""
import hashlib
import os
import random
from pathlib import Path

import pytest

from harness import MIB, build_once, is_running, kill, needs_plain_build, wait_for


@pytest.fixture(scope="session")
def reader(tmp_path_factory):
    return build_once(tmp_path_factory, "reader")


def put(node, name, text):
    return node.out("data", "put", name, "-", stdin=text).strip()


def call(node, task, text, *data, module="reader00"):
    return node.out("call", f"{module}.{task}", text, *(f"--with={one}" for one in data)).strip()


def started(node):
    return node.node()["workers_started"]


def publish_copies(node, reader, count):
    names = [f"reader{number:02}" for number in range(count)]
    for name in names:
        copy = node.folder / f"{name}.so"
        copy.write_bytes(reader.read_bytes().replace(b"reader00", name.encode()))
        node.publish(copy)
    return names


def test_one_worker_serves_other_data_sets_and_new_versions(node, reader):
    before = started(node.publish(reader))
    for number in range(8):
        put(node, f"d{number}", f"own {number}")
        put(node, "d", f"version {number}")
        assert call(node, "now", f"d{number}", f"d{number}") == f"own {number}"
        assert call(node, "now", "d", "d") == f"version {number}"
        assert call(node, "now", "d", f"d{number}") == "-"
        pid = call(node, "grow", 0, "d")  # which declares nothing, and never looks
    assert started(node) == before + 1

    def mapped_count():
        call(node, "grow", 0, "d")
        return Path(f"/proc/{pid}/maps").read_text().count("/blobs/")

    wait_for(lambda: mapped_count() == 1)


def test_a_worker_stays_with_what_its_init_hook_read_and_takes_any_other(node):
    before = started(node.publish(node.build("reader.c", "-DMODEL")))
    for model in "old", "new":
        put(node, "m", model)
        for number in range(3):
            put(node, "d", str(number))
            data = ("m", "d") if number % 2 else ("d", "m")
            assert call(node, "now", "d", *data) == str(number)
            assert call(node, "model", "", *data) == model
    assert started(node) == before + 2
    assert call(node, "model", "", "d") == "-"


def test_no_task_answers_from_another_calls_data(node, reader):
    chance = random.Random(int(os.environ.get("SEED", 1)))
    node.publish(reader)
    wait_for(lambda: node.node()["workers"] == 0)
    contents = {put(node, f"{name}{version}", name + version).replace(version, "", 1):
                name + version for name in "ab" for version in "12"}
    for _ in range(80):
        chosen = {name[0]: name for name in chance.sample(list(contents), chance.randrange(4))}
        task = chance.choice(["now", "now", "once", "once", "ask", "ask_once"])
        name = chance.choice("ab")
        assert call(node, task, name, *chosen.values()) == contents.get(chosen.get(name), "-")
        if chance.random() < 0.1:  # or soon every choice would have a worker of its own
            for pid in Path(f"/proc/{node.pid}/task/{node.pid}/children").read_text().split():
                kill(int(pid))
            wait_for(lambda: node.node()["workers"] == 0)


def test_a_worker_that_cannot_take_a_data_set_leaves_the_call_to_another(node, reader):
    before = started(node.publish(reader))
    put(node, "d", "here")
    call(node, "leak_files", "")
    assert started(node) == before + 1
    assert call(node, "now", "d", "d") == "here"
    assert started(node) == before + 2


def test_a_job_from_a_task_that_has_ended_never_gets_a_later_calls_data(home, reader):
    node = home.up("--slots", 1).publish(reader)
    put(node, "d", "old")
    assert call(node, "now", "d", "d") == "old"
    put(node, "d", "new")
    assert "has ended" in node.fails("call", "reader00.submit_late", "d", "--with=d", status=None)


def test_a_new_version_costs_no_trial_in_a_cluster(pair, reader):
    founder, second = pair.nodes
    founder.publish(reader)
    counts = []
    for number in range(3):
        put(founder, "d", str(number))
        assert call(second, "now", "d", "d") == str(number)
        assert founder.out("call", "reader00.now", "d", "--with", "d",
                           "--node", second.address).strip() == str(number)
        counts.append(started(second))
    assert counts[1] == counts[2]


def test_many_modules_keep_their_workers(home, reader):
    node = home.up("--slots", 1)
    names = publish_copies(node, reader, 24)
    first, second = ([call(node, "grow", 0, module=name) for name in names] for _ in range(2))
    assert first == second


def test_idle_workers_leave_most_descriptors_free(home, reader):
    home.enter = ["prlimit", "--nofile=100"]
    node = home.up("--slots", 1, "--idle-timeout", "1h")
    for name in publish_copies(node, reader, 8):
        call(node, "grow", 0, module=name)
    wait_for(lambda: node.node()["workers"] <= 6)


@needs_plain_build
def test_the_longest_idle_worker_makes_way_when_memory_is_short(home, reader):
    node = home.up("--slots", 1, "--idle-memory", "100MiB", "--idle-timeout", "1h")
    a, b, c = publish_copies(node, reader, 3)
    pids = {name: call(node, "grow", mib, module=name) for name, mib in ((a, 40), (b, 40), (a, 0))}
    pids[c] = call(node, "grow", 40, module=c)
    wait_for(lambda: not is_running(pids[b]))
    assert [call(node, "grow", 0, module=name) for name in (a, c)] == [pids[a], pids[c]]
    call(node, "grow", 100, module=c)
    wait_for(lambda: not is_running(pids[a]))
    assert call(node, "grow", 0, module=c) == pids[c]  # one for each slot stays, whatever its size


def test_a_task_may_put_a_new_data_set_from_memory_but_replace_none(pair, reader):
    founder, second = pair.nodes
    founder.publish(reader)
    for node, name, size in (founder, "a", 0), (founder, "b", MIB), (second, "c", 5 * MIB + 1):
        pinned = f"{name}@{hashlib.blake2b(b'x' * size).hexdigest()[:64]}\n"
        for _ in range(2):  # as a job's item may run twice
            assert node.out("call", "reader00.publish", name, size, ord("x")) == pinned
        assert f"may not replace the data set '{name}'" in node.fails(
            "call", "reader00.publish", name, 1, ord("y"))
        assert founder.run("data", "get", name).stdout == b"x" * size
    assert "may not do this" in second.fails("data", "put", "d", "-", status=None)
