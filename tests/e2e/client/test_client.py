"""libgrid, with the node or the network failing under it."""
import os
import re
import signal
import threading
import time

import pytest

from harness import BUILD, GRID, MIB, Puppet, needs_plain_build, resident_mib, wait_for


@pytest.mark.parametrize("transport", ["unix", "tls"])
def test_the_librarys_own_suite(remote, transport):
    env = {"GRID_CREDENTIAL": remote.credential("suite", "client")} if transport == "tls" else {}
    assert "[  PASSED  ]" in remote.shell(BUILD / "tests/library", env=env).err


def test_only_versioned_grid_symbols_are_exported(home):
    listing = home.shell("nm", "-D", "--defined-only", BUILD / "lib/libgrid.so").out
    names = {line.split()[-1] for line in listing.splitlines()} - {"GRID_1", "GRID_2"}
    headers = "".join(path.read_text() for path in (BUILD / "include/grid").iterdir())
    headers = re.sub(r"__attribute__\(\(\w+\)\)", "", headers)
    declared = set(re.findall(r"GRID_API [^;(]*?(grid_\w+)\(", headers))
    declared |= set(re.findall(r'__asm__\("(grid_\w+)"\)', headers)) | {"grid_value_parse"}
    sized = set(re.findall(r"GRID_SIZED_API\((grid_\w+),", headers))
    declared |= sized | {name + "_sized_" for name in sized}
    assert {re.fullmatch(r"(\w+)@@GRID_\d", name)[1] for name in names} \
        == declared | {"grid_host_connect", "grid_host_enter", "grid_host_inspect",
                       "grid_host_leave", "grid_value_stamp_"}
    assert not re.search(r"GRID_API [^;]*struct grid_\w+_options \*", headers)


@pytest.mark.parametrize("lost", ["requests", "replies"])
def test_a_call_runs_once_whichever_way_the_connection_breaks(remote, proxy, lost):
    client = Puppet(remote, proxy.credential)
    proxy.swallow(lost)
    client.start(1, "probe.echo", "once")
    wait_for(lambda: proxy.swallowed > 0)
    wait_for(lambda: remote.node()["finished"] == (lost == "replies"))
    proxy.cut()
    assert client.collect(1) == ("ok", "once")
    assert remote.node()["finished"] == 1
    client.finish()


def test_a_map_and_its_output_survive_many_breaks(remote, proxy):
    command = remote.start(GRID, "map", "probe.die", "--range", "1:20000",
                           "--credential", proxy.credential)
    first = command.stderr.readline()
    cuts = []

    def keep_cutting():
        while command.poll() is None and len(cuts) < 30:
            cuts.append(proxy.cut())
            time.sleep(0.05)
    cutter = threading.Thread(target=keep_cutting)
    cutter.start()
    printed = []
    reader = threading.Thread(target=lambda: printed.append(command.stdout.read()))
    reader.start()
    said = first + command.stderr.read()
    reader.join()
    cutter.join()
    numbers = [str(n) for n in range(1, 20001)]
    assert command.wait() == 0 and printed[0].split() == numbers and len(cuts) > 1
    assert sorted(said.splitlines()) == sorted(f"ran {n}" for n in numbers)
    assert remote.node()["finished"] == 20000


def test_pings_notice_a_link_that_has_gone_silent(remote, proxy):
    client = Puppet(remote, proxy.credential)
    remote.run("node", "drain")
    client.start(1, "probe.which", 0)
    wait_for(lambda: remote.node()["calls"] == 1)
    proxy.swallow("requests", "replies")
    remote.run("node", "resume")
    assert client.collect(1) == ("ok", "1.0.0")
    assert remote.node()["finished"] == 1


def test_a_call_whose_session_has_lapsed_is_cancelled_and_unknown(remote, proxy):
    client = Puppet(remote, proxy.credential)
    client.start(1, "probe.patient")
    wait_for(lambda: remote.node()["calls"] == 1)
    proxy.refusing = True
    proxy.cut()
    assert client.collect(1)[0] == "unknown"
    wait_for(lambda: remote.node()["calls"] == 0)
    proxy.refusing = False
    assert client.call("probe.echo", "back") == ("ok", "back")


def test_calls_that_the_client_gave_up_on_do_not_run_on(remote, proxy):
    client = Puppet(remote, proxy.credential)
    client.start(1, "probe.patient")
    wait_for(lambda: remote.node()["calls"] == 1)
    proxy.refusing = True
    proxy.swallow("requests", "replies")
    assert client.collect(1)[0] == "unknown" and remote.node()["calls"] == 1
    proxy.refusing = False
    assert client.call("probe.echo", "back") == ("ok", "back")
    assert remote.node()["calls"] == 0


def test_after_a_restart_only_an_idempotent_task_is_run_again(remote):
    client = Puppet(remote, remote.credential("app", "client"))
    remote.run("node", "drain")  # until it restarts
    client.start(1, "probe.nap", 0)
    client.start(2, "probe.nap_again", 0)
    wait_for(lambda: remote.node()["calls"] == 2)
    remote.kill()
    remote.up(*remote.options)
    status, message = client.collect(1)
    assert status == "unknown" and "may or may not have run" in message
    assert client.collect(2)[0] == "ok"
    assert remote.node()["finished"] == 1


def test_an_idle_client_carries_on_across_a_restart(grid):
    client = Puppet(grid)
    for _ in range(3):
        grid.run("down")
        grid.up()
        assert client.call("probe.echo", "again") == ("ok", "again")
    client.finish()


def test_a_node_that_dies_during_a_large_write_gives_an_error_and_no_signal(remote):
    client = Puppet(remote, remote.credential("app", "client"))
    os.kill(remote.pid, signal.SIGSTOP)
    client.start(1, "probe.size", f"@{60 * MIB}")
    remote.kill()
    assert client.collect(1)[0] == "unreachable"
    client.finish()


def test_a_timeout_holds_though_the_node_is_frozen(grid):
    client = Puppet(grid)
    os.kill(grid.pid, signal.SIGSTOP)
    try:
        assert client.call("probe.echo", "late", timeout_ms=200)[0] == "timeout"
    finally:
        os.kill(grid.pid, signal.SIGCONT)
    assert client.call("probe.echo", "mine") == ("ok", "mine")


def test_more_input_than_the_node_will_hold_waits_in_the_client(probed):
    client = Puppet(probed("--slots", 2, "--object-memory", "128MiB"))
    for number in (1, 2):
        client.start(number, "probe.nap", 500)
    for number in range(3, 9):
        client.start(number, "probe.size", f"@{50 * MIB}")
    assert [client.collect(number) for number in range(3, 9)] == [("ok", str(50 * MIB))] * 6


@needs_plain_build
def test_a_client_that_stops_reading_is_held_back_alone(probed):
    grid = probed("--slots", 2, "--object-memory", "128MiB")
    stalled, other = Puppet(grid), Puppet(grid)
    grid.run("node", "drain")
    for number in range(3, 63):
        stalled.start(number, "probe.zeros", 16 * MIB)
    wait_for(lambda: grid.node()["calls"] == 60)
    stalled.process.send_signal(signal.SIGSTOP)
    grid.run("node", "resume")
    wait_for(lambda: grid.node()["buffered"] > 128 * MIB and grid.node()["busy"] == 0)
    assert other.call("probe.echo", "served") == ("ok", "served")
    assert grid.node()["calls"] > 40 and resident_mib(grid.pid) < 400
    assert 0 < grid.node()["objects"]["memory"] <= 64 * MIB
    stalled.process.send_signal(signal.SIGCONT)
    assert {stalled.collect(number) for number in range(3, 63)} == {("ok", f"@{16 * MIB}")}


def test_past_the_cap_on_all_clients_only_large_requests_fail(probed):
    grid = probed("--slots", 1, "--max-buffered", "8MiB", "--object-memory", "1MiB")
    hog, other = Puppet(grid), Puppet(grid)
    hog.start(1, "probe.patient")
    hog.start(2, "probe.size", f"@{6 * MIB}")
    wait_for(lambda: grid.node()["calls"] == 2)
    hog.start(3, "probe.size", f"@{6 * MIB}")
    other.start(1, "probe.echo", "small")
    hog.start(4, "probe.size", f"@{6 * MIB}")
    status, message = hog.collect(4)
    assert status == "full" and "--max-buffered of 8MiB" in message
    hog.do("cancel", 1)
    assert other.collect(1) == ("ok", "small")
