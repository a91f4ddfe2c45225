"""This build with a real build of the released main: its stores, modules, clients and nodes."""
import hashlib
import json
import os
import re
import socket
import sqlite3

import pytest

import frames
from clusters import Cluster, states
from conftest import DEMO, fresh_store
from harness import (BUILD, RELEASED, ROOT, UNCONFINED, Home, Puppet, needs_released, runs_once,
                     wait_for)

pytestmark = needs_released
OLD_DEMO = RELEASED / "lib/grid/plugins/demo.so"


@pytest.fixture(scope="session")
def old_modules(tmp_path_factory):
    """From the released sources, by the released SDK."""
    builder = Home(tmp_path_factory.mktemp("old")).use(RELEASED)
    builder.run("init")
    return OLD_DEMO, builder.build(RELEASED / "source/tests/modules/roamer.c")


@pytest.fixture(params=["sqlite", "etcd"])
def store(request):
    return fresh_store(request, request.param)


def switch(node, tree):
    node.run("down")
    return node.use(tree).up(*getattr(node, "options", ()))


def fill(node, tag):
    """Uses all that the released main could. Returns what `check` needs."""
    node.run("queue", "put", "q" + tag, "message", "--key", "k", "--priority", 3)
    node.run("space", "write", "s", f'["{tag}", 1]')
    node.run("data", "put", "d", "-", stdin=b"\1\2")
    jobs = [node.out("submit", *words).strip() for words in (
        ("demo.add", 3, 4, "--key", tag), ("demo.echo", "--range", "1:3", "--key", tag),
        ("roamer.delegate", "", "--with", "d"))]
    node.run("job", "wait", jobs[-1])
    return tag, jobs, node.credential(tag, "client")


def check(node, tag, jobs, credential):
    assert node.out("queue", "peek", "q" + tag).strip().endswith("message")
    assert tag in node.out("space", "read", "s", f'["{tag}", null]')
    assert [node.out("job", "wait", job) for job in jobs] == ["7\n", "1\n2\n3\n", "3"]
    assert node.out("submit", "demo.add", 3, 4, "--key", tag).strip() == jobs[0]
    assert node.out("submit", "demo.echo", "--range", "1:3", "--key", tag).strip() == jobs[1]
    assert node.out("call", "roamer.delegate", node.address, "--with", "d",
                    "--credential", credential) == "3"


def found(homes, tree, modules, store=()):
    cluster = Cluster(lambda name: homes(name).use(tree), store=store)
    cluster.founder.publish(*modules)
    return cluster


def test_a_store_goes_forward_whole_and_back_until_a_new_level_is_used(homes, store, old_modules):
    node = found(homes, RELEASED, old_modules, store).founder
    old = fill(node, "old")
    node.run("store", "backup", "old.backup")
    check(switch(node, BUILD), *old)
    new = fill(node, "new")
    node.run("store", "backup", "new.backup")
    assert (node.node()["level"], node.node()["level_in_use"]) == (2, 1)

    switch(node, RELEASED).run("store", "restore", "new.backup")
    for filled in old, new:
        check(node, *filled)

    job = switch(node, BUILD).out("submit", "demo.add", 1, 1, "--keep", "7d").strip()
    assert node.node()["level_in_use"] == 2 and "to level 2" in node.out("audit")
    node.run("store", "backup", "raised.backup")
    node.run("down")
    said = node.use(RELEASED).run("up", *UNCONFINED, *node.options, status=None)
    assert said.returncode != 0 and "has format 2" in said.err and "upgrade it" in said.err
    check(node.use(BUILD).up(*node.options), *new)
    assert node.out("job", "wait", job) == "2\n"

    node.run("store", "restore", "old.backup")
    check(node, *old)
    check(switch(node, RELEASED), *old)
    assert "has format 2" in node.fails("store", "restore", "raised.backup")
    switch(node, BUILD).run("store", "restore", "raised.backup")
    assert node.out("job", "wait", job) == "2\n" and node.node()["level_in_use"] == 2


@runs_once
def test_a_host_of_the_released_main_has_every_library_that_this_needs(home):
    def needed(tree):
        programs = [*tree.glob("bin/*"), *tree.glob("libexec/*"), tree / "lib/libgrid.so.1"]
        return set(re.findall(r"Shared library: (.*)", home.shell("readelf", "-d", *programs).out))

    assert "[libc.so.6]" in needed(BUILD) and needed(BUILD) <= needed(RELEASED)


@runs_once
def test_the_released_symbols_stay_and_new_ones_have_a_later_version(home):
    def first(tree):
        listing = home.shell("nm", "-D", "--defined-only", tree / "lib/libgrid.so.1").out
        return set(re.findall(r"(\w+)@@GRID_1$", listing, re.MULTILINE))

    weak = {"grid_value_enter_", "grid_value_leave_", "grid_task_check_result_"}
    assert first(BUILD) == first(RELEASED) | weak


def compile_with_old_sdk(home, source):
    """The program finds whichever libgrid LD_LIBRARY_PATH has."""
    home.shell("cc", "-D_GNU_SOURCE", source, f"-I{RELEASED}/include", f"-L{RELEASED}/lib",
               "-lgrid", "-o", source.stem)
    return home.folder / source.stem


@runs_once
@pytest.mark.parametrize("library, node_tree",
                         [(BUILD, BUILD), (RELEASED, BUILD), (BUILD, RELEASED)],
                         ids=["both new", "new node", "new library"])
def test_released_programs_work_with_either_library_and_node(homes, library, node_tree):
    home = homes().use(node_tree).up().publish(OLD_DEMO)
    home.shell(compile_with_old_sdk(home, ROOT / "tests/tools/edge.c"),
               env={"LD_LIBRARY_PATH": f"{library}/lib"})
    script = ("import grid; c = grid.Client(); add = c.demo.add.options(timeout=60);"
              "print(add(3, 4), *c.map(add, [1], [2]), c.demo.add.job(5, 5, key='k').result())")
    assert home.use(library).shell(
        "/usr/bin/python3", "-B", "-c", script,
        env={"PYTHONPATH": f"{RELEASED}/lib/python3/dist-packages"}).out == "7.0 3.0 10.0\n"


def test_a_released_module_that_reads_and_builds_values_gives_the_same(homes):
    node = homes().use(RELEASED).up().publish(RELEASED / "lib/grid/plugins/option.so")
    trade = '{"spot": 100, "strike": 105, "rate": 0.03, "volatility": 0.2, "years": 1}'
    before = json.loads(node.out("call", "option.price", trade, 2))
    assert json.loads(switch(node, BUILD).out("call", "option.price", trade, 2)) == before
    assert 0.4 < before["delta"] < 0.6
    spot = '{"$ndarray": {"dtype": "int8", "data": 100}}'  # which it must get as a plain number
    assert json.loads(node.out("call", "option.price", trade.replace("100", spot), 2)) == before


@runs_once
def test_a_released_program_is_given_arrays_as_lists(home):
    home.up().publish(BUILD / "tests/libmatrices.so")
    source = home.folder / "lists.c"
    source.write_text("""#include <grid/client.h>
        GRID_STUB(square, "matrices.square", value, i64);
        static int corner(struct grid_value list) {
            struct grid_value rows = grid_value_at(list, 0);
            int last = (int)grid_value_i64(grid_value_at(grid_value_at(rows, 1), 1));
            grid_value_free(list);
            return last;
        }
        int main(int count, char **words) {
            struct grid_client *client;
            struct grid_future *future;
            struct grid_reply *reply;
            struct grid_value parsed, called, read;
            if (grid_value_parse(grid_bytes_text(words[count - 1]), &parsed) ||
                grid_connect(NULL, &client) || square(client, 2, &called) ||
                grid_function_start(client, "matrices.square", "vi", &(union grid_scalar){.i64 = 4},
                                    NULL, &future) ||
                grid_future_collect(future, &reply) ||
                grid_result_read(grid_reply_bytes(reply), GRID_VALUE, &read))
                return 1;
            grid_reply_free(reply);
            grid_disconnect(client);
            return corner(parsed) + corner(called) + corner(read);
        }""")
    home.shell(compile_with_old_sdk(home, source), '[{"$ndarray": {"data": [[5, 6], [7, 8]]}}]',
               env={"LD_LIBRARY_PATH": f"{BUILD}/lib"}, status=14)


def test_this_client_works_with_a_released_node_and_names_what_that_lacks(homes, old_modules):
    node = found(homes, RELEASED, old_modules).founder.use(BUILD)
    check(node, *fill(node, "new"))
    node.shell(BUILD / "tests/edge")
    said = node.fails("submit", "demo.add", 1, 1, "--keep", "1d", status=None)
    assert "takes level 2, and the node runs a release of level 1" in said
    client = Puppet(node)
    for number in range(40):  # more than the socket takes, so that they would be bound
        client.start(number, "roamer.echo", "@1000000")
    assert {client.collect(number) for number in range(40)} == {("ok", "@1000000")}


def test_a_map_in_chunks_moves_to_a_released_node_and_each_item_runs_once(homes, old_modules):
    cluster = found(homes, RELEASED, old_modules)
    cluster.homes = homes
    newer = cluster.join()
    user = cluster.user("user", "client", newer, cluster.founder)
    (user.folder / "naps").write_text("5\n" * 200)
    mapping = user.start(BUILD / "bin/grid", "map", "roamer.noted", "--lines", "naps")
    assert mapping.stdout.readline()
    newer.run("down")
    assert len(mapping.stdout.readlines()) == 199 and mapping.wait(30) == 0
    assert user.json("queue", "stats", "began")["ready"] == 200


@pytest.mark.parametrize("first, second", [(BUILD, RELEASED), (RELEASED, BUILD)],
                         ids=["new coordinator", "old coordinator"])
def test_a_mixed_cluster_serves_all_but_the_new_level(homes, old_modules, first, second):
    cluster = found(homes, first, old_modules)
    founder = cluster.founder
    cluster.homes = lambda name: homes(name).use(second)
    member = cluster.join()
    newer, older = (founder, member) if first == BUILD else (member, founder)
    user = cluster.user("user", "client", newer).use(BUILD)
    for contents in bytes(6 << 20), b"\1\2":  # of which an old coordinator gives no hash
        assert user.out("data", "put", "d", "-",
                        stdin=contents) == f"d@{hashlib.blake2b(contents).hexdigest()[:64]}\n"
    if newer is member:
        assert "takes level 2" in user.fails("run", ROOT / "tests/modules/reader.c", "publish", "d",
                                             1, 1, "--key", founder.home / "signing.key")
    for node in newer, older:
        assert user.out("call", "roamer.delegate", node.address, "--with", "d") == "3"
    for key in range(8):
        user.run("cache", "put", "c", key, key)
        assert older.out("cache", "get", "c", key) == str(key)
    job = user.out("submit", "demo.add", 1, 2, "--key", "k").strip()
    assert user.out("job", "wait", job) == "3\n"

    keep = "submit", "demo.add", 1, 1, "--keep", "1d"
    said = user.fails(*keep, status=None)
    assert "release of level 1" in said and (older is founder or older.address in said)
    switch(older, BUILD)
    wait_for(lambda: list(states(founder).values()) == ["serving"] * 2)
    user.run(*keep)
    member.run("down")
    said = member.use(RELEASED).run("up", *UNCONFINED, *member.options, status=None)
    assert said.returncode != 0 and "the cluster uses level 2" in said.err


@runs_once
@pytest.mark.parametrize("store", ["etcd"], indirect=True)
def test_an_older_standby_that_is_down_holds_back_a_module_of_the_new_level(homes, store):
    cluster = found(homes, BUILD, [DEMO], store)
    founder = cluster.founder
    cluster.join(role="coordinator")
    cluster.homes = lambda name: homes(name).use(RELEASED)
    standby = cluster.join(role="coordinator")
    standby.run("down")
    module = founder.build("bird.c", "-DLEVEL=2")
    assert f"{standby.address} runs a release of level 1" in founder.fails("push", module)
    assert "takes level 9" in founder.fails("push", founder.build("bird.c", "-DLEVEL=9"))
    assert founder.node()["level_in_use"] == 1
    standby.use(BUILD).up(*standby.options)
    founder.run("data", "put", "d", "-")  # which commits after the standby's new level
    standby.run("down")
    founder.run("push", module)
    assert founder.out("call", "bird.sing") == "1.0.0\n" and founder.node()["level_in_use"] == 2


@pytest.mark.on_sqlite
def test_a_newer_clients_tag_is_skipped_or_refuses_its_one_request(grid):
    folder = os.open(grid.data, os.O_PATH)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(f"/proc/self/fd/{folder}/gridd.sock")  # the path may be too long
        calls = (frames.call(number, text=text, tail=frames.fields(tag, b"value"))
                 for number, text, tag in ((1, b"first", 101), (2, b"second", 100)))
        connection.sendall(frames.hello() + frames.frame(0, b"".join(calls)))
        received = frames.read_until(connection, b"second")
    os.close(folder)
    assert b"takes level 3" in received and b"first" not in received
    grid.run("down")
    assert sqlite3.connect(grid.data / "store.db").execute("PRAGMA user_version").fetchone() == (1,)
