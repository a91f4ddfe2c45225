"""An etcd that has gone back, is near its quota, or has lost a member."""
import contextlib
import json
import os
import select
import socket
import ssl
import threading

import pytest

from clusters import Cluster, certify, states
from harness import GRID, MIB, UNCONFINED, Puppet, runs_once, wait_for
from queries import drain, findings, samples


def files(node):
    return sorted(path.name for folder in ("blobs", "copies")
                  for path in node.data.glob(f"{folder}/*"))


def is_refusing(node):
    return "--recover mirror" in node.node().get("store_fault", "")


@contextlib.contextmanager
def relayed(etcd):
    """Gives another URL of its first member, and an event without which no bytes pass there."""
    is_open, others = threading.Event(), {}

    def pump(listener):
        while is_open.is_set():
            for ready in select.select([listener, *others], [], [], 0.05)[0]:
                if ready is listener:
                    near = listener.accept()[0]
                    far = socket.create_connection(("127.0.0.1", etcd.ports[0][0]))
                    others.update({near: far, far: near})
                elif is_open.is_set():
                    with contextlib.suppress(OSError):
                        others[ready].sendall(ready.recv(65536))

    is_open.set()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=pump, args=(listener,))
        thread.start()
        try:
            yield f"etcd://127.0.0.1:{listener.getsockname()[1]}", is_open
        finally:
            is_open.clear()
            thread.join()
            for connection in others:
                connection.close()


def test_an_empty_etcd_is_refused_and_filled_again_from_the_mirror(etcds, homes, roamer):
    etcd = etcds(1)
    cluster = Cluster(homes, store=("--store", etcd.url))
    founder, standby = cluster.founder.publish(roamer), cluster.join(role="coordinator")
    founder.run("data", "put", "d", "-", stdin=b"\1\2")
    outcast = cluster.user("outcast", "admin", founder)
    founder.run("access", "revoke", "outcast")
    founder.run("queue", "put", "q", "kept")
    kept = files(founder)

    etcd.come_back()
    wait_for(lambda: is_refusing(founder) and is_refusing(standby))
    assert "stop this node" in findings(founder, status=1)
    assert "revoked" in outcast.fails("status")
    founder.run("down")
    assert "is empty" in founder.fails("up", *UNCONFINED, *founder.options)
    assert len(kept) == 2 and files(founder) == files(standby) == kept and etcd.size() == 0

    founder.up(*founder.options, "--recover", "mirror")
    assert "revoked" in outcast.fails("status")
    wait_for(lambda: standby.node()["state"] == "serving")
    founder.run("down")
    assert drain(standby, "q") == ["kept"]
    assert standby.out("call", "roamer.sum", "", "--with", "d") == "3"


def test_nothing_is_acknowledged_past_what_a_snapshot_lacks(etcds, homes):
    etcd = etcds(1)
    node = homes().up("--store", etcd.url)
    node.run("queue", "put", "q", "before")
    snapshot = etcd.snapshot()
    node.run("queue", "put", "q", "after")
    for number in range(20):  # so that its revision does not give it away
        etcd.ctl("put", "other", str(number)) if number else etcd.come_back(snapshot)
    late = node.start(GRID, "queue", "put", "q", "late")
    wait_for(lambda: is_refusing(node))
    assert late.poll() != 0
    late.kill()
    node.run("down")
    assert "has gone back" in node.fails("up", *UNCONFINED)
    assert drain(node.up("--recover", "mirror"), "q") == ["before", "after"]


def test_a_loss_can_be_accepted_and_then_repeats_no_id(etcds, homes, roamer):
    etcd = etcds(1)
    node = homes().up("--store", etcd.url).publish(roamer)
    node.run("queue", "put", "q", "before")
    node.run("down")
    snapshot = etcd.snapshot()
    node.up().run("queue", "put", "q", "after")
    lost = node.out("submit", "roamer.where", 0)
    node.run("down")
    etcd.come_back(snapshot)
    (node.data / "gridd.ini").write_text("recover = etcd\n")
    assert "for one start" in node.fails("up", *UNCONFINED)
    (node.data / "gridd.ini").unlink()
    assert "expected mirror or etcd" in node.fails("up", *UNCONFINED, "--recover", "yes")
    assert drain(node.up("--recover", "etcd"), "q") == ["before"]
    assert node.out("submit", "roamer.where", 0) != lost
    assert "unknown" in node.fails("job", "show", lost.strip())
    node.run("down")
    node.up()


@runs_once
def test_a_takeover_by_a_node_that_knew_no_better_hides_no_loss(etcds, homes):
    etcd = etcds(1)
    cluster = Cluster(homes, store=("--store", etcd.url))
    founder, sleeper = cluster.founder, cluster.join(role="coordinator")
    sleeper.run("down")
    founder.run("down")
    snapshot = etcd.snapshot()
    founder.up(*founder.options).run("queue", "put", "q", "kept")
    founder.run("down")
    etcd.come_back(snapshot)
    sleeper.up(*sleeper.options)
    assert "has gone back" in founder.fails("up", *UNCONFINED, *founder.options)
    wait_for(lambda: is_refusing(sleeper))
    assert f"stop the node at {founder.address}" in sleeper.node()["store_fault"]
    founder.up(*founder.options, "--recover", "mirror")
    wait_for(lambda: sleeper.node()["state"] == "serving")
    assert drain(sleeper, "q") == ["kept"]


@runs_once
def test_a_standby_refuses_a_store_that_lacks_a_revocation_it_was_told_of(etcds, homes):
    etcd = etcds(1)
    cluster = Cluster(homes, store=("--store", etcd.url))
    founder = cluster.founder
    with relayed(etcd) as (url, relay):
        cluster.store = ("--store", url)
        standby = cluster.join(role="coordinator")
        cluster.user("outcast", "admin", standby)
        snapshot = etcd.snapshot()
        relay.clear()  # so the standby reads no more of etcd
        founder.run("access", "revoke", "outcast")
        standby.kill()
    founder.kill()
    etcd.come_back(snapshot)
    said = standby.fails("up", *UNCONFINED, "--listen", standby.address, "--store", etcd.url)
    assert "has gone back" in said and "stop the node that coordinated last" in said


@runs_once
def test_a_standby_that_was_away_refuses_too_and_accepts_etcds_own_data(etcds, homes):
    etcd = etcds(1)
    cluster = Cluster(homes, store=("--store", etcd.url))
    founder, sleeper = cluster.founder, cluster.join(role="coordinator")
    sleeper.run("down")
    old = etcd.snapshot().rename(etcd.folder / "old")
    founder.run("queue", "put", "q", "kept")
    whole = etcd.snapshot()
    founder.kill()
    etcd.come_back(old)
    sleeper.up(*sleeper.options)
    assert "has gone back" in founder.fails("up", *UNCONFINED, *founder.options)
    wait_for(lambda: is_refusing(sleeper))
    assert "SQLite" not in findings(sleeper, status=1)
    sleeper.run("down")
    for words in (), ("--recover", "mirror"):
        said = sleeper.fails("up", *UNCONFINED, *sleeper.options, *words)
        assert f"stop the node at {founder.address}" in said
    etcd.come_back(whole)
    assert drain(sleeper.up(*sleeper.options), "q") == ["kept"]


@runs_once
def test_without_any_coordinator_the_doctor_does_not_blame_sqlite(etcds, homes):
    cluster = Cluster(homes, store=("--store", etcds(1).url))
    worker = cluster.join()
    cluster.founder.kill()
    wait_for(lambda: worker.node()["state"] == "cut off")
    assert "SQLite" not in findings(worker, status=1)


def test_a_loss_that_is_accepted_is_audited_and_undoes_no_revocation(etcds, homes):
    etcd = etcds(1)
    cluster = Cluster(homes, store=("--store", etcd.url))
    node = cluster.founder
    early = cluster.user("early", "admin", node)
    snapshot = etcd.snapshot()
    late = cluster.user("late", "admin", node)
    for name in "early", "late":
        node.run("access", "revoke", name)
    node.run("trust", "revoke", node.json("trust", "list")[0]["id"])
    node.run("down")
    etcd.come_back(snapshot)
    node.up(*node.options, "--recover", "etcd")
    assert "revoked" in early.fails("status") and "revoked" in late.fails("status")
    assert [key["state"] for key in node.json("trust", "list")] == ["revoked"]
    assert [entry["action"] for entry in node.json("audit")].count("recover etcd") == 1


@runs_once
def test_a_revoked_standby_leaves_the_list(etcds, homes):
    cluster = Cluster(homes, store=("--store", etcds(1).url))
    founder = cluster.founder
    standby = cluster.join(role="coordinator")
    assert "may not know" not in founder.run("access", "revoke", "coordinator").err
    assert list(states(founder)) == [founder.address]
    wait_for(lambda: not (standby.data / "gridd.pid").exists())  # it exits by itself


def test_a_node_that_has_used_etcd_founds_no_second_store_even_without_its_mark(etcds, homes):
    etcd = etcds(1)
    node = homes().up("--store", etcd.url)
    node.run("down")
    (node.data / "etcd.mark").unlink()
    etcd.ctl("del", "--prefix", "/grid/")
    for words in (), ("--recover", "mirror"):
        assert "is empty" in node.fails("up", *UNCONFINED, *words)


def put_until_refused(puppet, size, step):
    for count in range(0, 16 * MIB // size, step):
        for slot in range(step):
            puppet.do("put", slot, "q", "x" * size)
        if {puppet.collect(slot)[0] for slot in range(step)} != {"ok"}:
            return count
    return None


@pytest.mark.parametrize("size, step", [(1930, 1), (2100, 20), (300_000, 4)])
def test_puts_are_refused_before_etcd_reaches_its_quota(etcds, homes, size, step):
    etcd = etcds(1, "--quota-backend-bytes", (8 if size < MIB / 8 else 32) * MIB)
    node = homes().up("--store", etcd.url)
    node.credential("spare", "client", "--address", "127.0.0.1:1")
    puppet = Puppet(node)
    for _ in range(4):
        assert put_until_refused(puppet, size, step) * size > MIB * 0.9
        node.run("store", "backup", "b")
        node.run("queue", "purge", "q")
    put_until_refused(puppet, size, step)
    node.run("access", "revoke", "spare")
    node.run("store", "backup", "b")
    node.run("store", "restore", "b")
    node.kill()
    node.up().run("queue", "take", "q")
    assert "space exceeded" not in node.log() and not etcd.ctl("alarm", "list").stdout


@runs_once
def test_a_stream_of_large_results_leaves_etcd_a_margin(etcds, homes):
    etcd = etcds(1, "--quota-backend-bytes", 128 * MIB)
    node = homes().up("--store", etcd.url, "--slots", 1)
    job = node.publish(node.build("bulky.c")).out("submit", "bulky.zeros", "--range", "1:800")
    counted = node.shell("sh", "-c", f"{GRID} job wait {job.strip()} | wc -c").stdout
    assert int(counted) == 800 * (MIB // 4 + 1)
    status = json.loads(etcd.ctl("endpoint", "status", "-w", "json").stdout)[0]["Status"]
    assert status["dbSize"] < 116 * MIB


@runs_once
def test_what_others_keep_in_etcd_leaves_less_room(etcds, homes):
    etcd = etcds(1, "--quota-backend-bytes", 16 * MIB)
    node = homes().up("--store", etcd.url)
    assert 3.5 * MIB < node.node()["store_room"] <= 4 * MIB
    for number in range(80):
        etcd.ctl("put", f"other{number}", "x" * 100_000)
    wait_for(lambda: node.node()["store_room"] < 2 * MIB)
    for number in range(80, 137):
        etcd.ctl("put", f"other{number}", "x" * 100_000)
    wait_for(lambda: "warning: etcd is nearly full" in findings(node, status=None))
    etcd.ctl("del", "--prefix", "other")
    wait_for(lambda: node.node()["store_room"] > 3 * MIB)
    assert "warning: etcd" not in findings(node, status=0)


def test_an_old_log_is_deleted_a_part_at_a_time(etcds, homes):
    etcd = etcds(1, "--quota-backend-bytes", 16 * MIB)
    node = homes().up("--store", etcd.url)
    node.run("store", "backup", "b")
    puppet = Puppet(node)
    for _ in range(1300):
        puppet.do("put", 0, "q", "x")
        puppet.collect(0)

    def revision():
        return json.loads(etcd.ctl("get", "x", "-w", "json").stdout)["header"]["revision"]

    watch = node.start("etcdctl", "--endpoints", etcd.endpoints[0], "watch", "-w", "json",
                       "--prefix", "/grid/default/log/", "--rev", revision(),
                       env={"ETCDCTL_API": "3"})
    watch.stdout.readline()
    node.run("store", "restore", "b")
    deletes = []
    while len(deletes) < 1300:
        deletes += [event["kv"]["mod_revision"]
                    for event in json.loads(watch.stdout.readline())["Events"] if event.get("type")]
    assert max(map(deletes.count, set(deletes))) <= 512


@runs_once
def test_a_dead_member_is_named(etcds, homes):
    etcd = etcds()
    node = homes().up("--store", etcd.url)
    wait_for(lambda: "of its quota of 2GiB" in findings(node, status=0))
    victim = (etcd.leader() + 1) % 3
    etcd.members[victim].kill()
    wait_for(lambda: etcd.endpoints[victim] in findings(node, status=None))
    assert "fault: a member of etcd" in findings(node, status=1)
    found = samples(node, node.out("metrics"))
    assert found[f'grid_etcd_member_up{{node="local",member="{etcd.endpoints[victim]}"}}'] == "0"
    assert (found["grid_healthy"], found["grid_faults"]) == ("1", "1")


def test_a_role_that_may_not_defragment_is_told_so(etcds, homes):
    keys = certify(homes("keys"), "127.0.0.1")
    etcd = etcds(1, "--quota-backend-bytes", 4 * MIB, tls=keys)
    options = ("--store", etcd.url, "--etcd-ca", keys / "ca.pem", "--etcd-cert", keys / "etcd.pem",
               "--etcd-key", keys / "etcd.key")
    node = homes().up(*options)
    assert node.node()["store_room"] <= MIB
    node.run("down")
    while etcd.ctl("put", "other", os.urandom(50_000).hex(), check=False).returncode == 0:
        pass
    for words in ("user add root:secret", "user grant-role root root", "user add etcd:secret",
                  "role add grid", "role grant-permission grid --prefix readwrite /grid/",
                  "user grant-role etcd grid", "auth enable"):
        etcd.ctl(*words.split())
    said = node.fails("up", *UNCONFINED)
    assert "permission denied" in said and "etcdctl alarm disarm" in said


def test_etcd_is_told_the_name_that_was_dialled(homes):
    node, keys, names = homes(), certify(homes("keys"), "127.0.0.1"), []
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.sni_callback = lambda _, name, __: names.append(name)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        node.run("init")
        gridd = node.start("gridd", *UNCONFINED, "--store",
                           f"etcd://localhost:{server.getsockname()[1]}", "--etcd-ca",
                           keys / "ca.pem", "--etcd-cert", keys / "etcd.pem",
                           "--etcd-key", keys / "etcd.key")
        with pytest.raises(ssl.SSLError):
            context.wrap_socket(server.accept()[0], server_side=True)
    gridd.kill()
    (node.data / "gridd.pid").unlink()
    assert names == ["localhost"]
