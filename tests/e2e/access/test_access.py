"""Who may connect, what each may do, and what bad frames cost."""
import random
import socket
import ssl
import stat

import pytest

from frames import (call, fields, frame, hello, pack, read_to_end, read_until, request, tls,
                    tls_context)
from harness import GRID, UNCONFINED, Puppet, free_port, wait_for


def test_each_role_may_do_just_its_part(remote):
    module = remote.build("flawed.c")
    commands = [["status"], ["module", "list"], ["call", "demo.add", 1, 2], ["push", module],
                ["access", "list"], ["module", "activate", "demo", "1.0.0"],
                ["trust", "add", remote.home / "signing.key.pub"]]
    for role, allowed in {"viewer": 2, "client": 4, "admin": 7, "node": 2}.items():
        credential = remote.credential(role, role)
        for words in commands[:allowed]:
            remote.run(*words, "--credential", credential)
        for words in commands[allowed:]:
            assert f"the role '{role}' may not" in remote.fails(*words, "--credential", credential)


def test_a_credential_alone_is_enough_and_is_saved_privately(homes, remote):
    remote.shell("sh", "-c", "umask 022; grid access issue laptop --role client > c")
    assert stat.S_IMODE((remote.folder / "c").stat().st_mode) == 0o600
    laptop = homes("laptop")
    assert laptop.out("call", "demo.add", 3, 4, env={"GRID_CREDENTIAL": remote.folder / "c"}) \
        == "7\n"
    assert "grid up" in laptop.fails("status", status=6)
    assert "not a credential" in laptop.fails("status", "--credential", remote.home / "ca.key")


def test_a_client_tries_each_address(remote):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        dead = "127.0.0.1:%d" % closed.getsockname()[1]
        both = remote.credential("both", "viewer", "--address", dead,
                                 "--address", f"localhost:{remote.port}")
        remote.run("status", "--credential", both)
        only = remote.credential("only", "viewer", "--address", dead)
        assert dead in remote.fails("status", "--credential", only, status=6)


def test_a_revoked_credential_loses_its_connection_and_stays_out(remote):
    credential, spared = remote.credential("gone", "client"), remote.credential("kept", "client")
    command = remote.start(GRID, "call", "probe.patient", "", "--credential", credential)
    command.stderr.readline()
    assert "revokes 1 credential of 'gone'" in remote.run("access", "revoke", "gone").err
    assert command.wait(30) == 6 and "revoked" in command.stderr.read()
    assert remote.node()["calls"] == 0

    remote.kill()
    remote.up(*remote.options)
    assert "'gone' is revoked" in remote.fails("status", "--credential", credential)
    remote.run("status", "--credential", spared)
    assert [(one["name"], one["state"]) for one in remote.json("access", "list")] \
        == [("gone", "revoked"), ("kept", "valid")]


def test_an_expired_credential_loses_its_connection(remote):
    credential = remote.credential("brief", "client", "--expires", "6s")
    status, message = Puppet(remote, credential).call("probe.patient")
    assert status == "unknown" and "expired" in message
    assert "expired" in remote.fails("status", "--credential", credential)


def test_another_clusters_credential_is_refused(homes, remote):
    other = homes("other").up()
    assert "does not listen" in other.fails("access", "issue", "x", "--role", "admin")
    foreign = other.credential("x", "admin", "--address", f"127.0.0.1:{remote.port}")
    assert "another cluster" in other.fails("status", "--credential", foreign)
    assert "is for another cluster than the CA" in other.fails(
        "access", "issue", "y", "--role", "admin", "--credential", remote.credential("a", "admin"))


def test_a_client_credential_cannot_serve(remote):
    said = remote.shell("gridd", "--no-sandbox", "--data", "second", "--listen", "127.0.0.1:0",
                        "--credential", remote.credential("c", "client"), status=1).err
    assert "the role 'client' may not" in said


def test_tcp_admits_nobody_without_tls_13_and_a_certificate(remote):
    plain = socket.create_connection(("127.0.0.1", remote.port), 30)
    plain.sendall(hello() + frame(0, call(1)))
    assert b"hi" not in read_to_end(plain)
    with pytest.raises(ssl.SSLError):
        tls(remote, remote.credential("old", "client"), ssl.TLSVersion.TLSv1_2)
    with pytest.raises((ssl.SSLError, ConnectionError)):
        anonymous = tls(remote)
        anonymous.sendall(hello() + frame(0, call(1)))
        anonymous.recv(100)
    assert remote.node()["finished"] == 0


MALFORMED = {
    b"protocol 2": hello(version=2),
    b"expected a greeting": frame(5),
    b"before the greeting": frame(0, call(1)),
    b"client id": hello(b"short"),
    b"over the limit": hello() + frame(0, b"\xff\xff\xff\x7f\x20"),
    b"type 200": hello() + frame(0, frame(200)),
    b"call frame is malformed": hello() + frame(0, frame(32, call(1)[5:-1])),
    b"do not rise": hello() + frame(0, call(2) + call(2)),
    b"numbers do not": hello() + frame(0, pack(1, b"c", b"k", b"k") + call(2)),
    b"out of turn": hello() + frame(0, call(2) + pack(2, b"c", b"k")),
    b"pack is malformed": hello() + frame(0, pack(1, b"c", *[b"k"] * 257)),
    b"was not sent": hello() + frame(4, b"\x7f"),
    b"stray reply": hello() + frame(0, frame(16, b"\1\0\0")),
}


def test_a_malformed_frame_costs_only_its_connection(remote):
    credential, bystander = remote.credential("raw", "client"), Puppet(remote)
    bystander.start(1, "probe.patient")
    for reason, sent in MALFORMED.items():
        connection = tls(remote, credential)
        connection.sendall(sent)
        assert reason in read_to_end(connection)
    assert bystander.do("wait", 1, 0)[0] == "pending"
    assert bystander.call("demo.echo", "fine") == ("ok", "fine")


def test_a_pack_of_gets_takes_the_role_that_a_get_does(remote):
    remote.run("cache", "put", "c", "k", "the value")
    for role, answer in ("client", b"the value"), ("viewer", b"the role 'viewer' may not"):
        connection = tls(remote, remote.credential(role, role))
        connection.sendall(hello(role.encode().ljust(16)) + frame(0, pack(1, b"c", b"k")))
        read_until(connection, answer)


def test_random_requests_leave_the_node_serving(remote):
    noise, credential = random.Random(1), remote.credential("raw", "client")
    for _ in range(150):
        requests = b"".join(
            frame(noise.choice([*range(18, 22), *range(32, 82)]), bytes([sequence, *[0] * 5])
                  + bytes(noise.choice([0, 0, 0, 1, 3]) for _ in range(noise.randrange(6))))
            for sequence in range(1, 4))
        connection = tls(remote, credential)
        connection.sendall(hello(noise.randbytes(16)) + frame(0, requests) + frame(3, b"\0\0"))
        read_to_end(connection)
    assert remote.out("call", "demo.add", 1, 2) == "3\n"
    wait_for(lambda: remote.node()["connections"] == 1)


def test_a_client_id_belongs_to_one_credential(remote):
    owner = tls(remote, remote.credential("owner", "client"))
    owner.sendall(hello(b"i" * 16))
    assert owner.recv(100)[4] == 2
    thief = tls(remote, remote.credential("thief", "client"))
    thief.sendall(hello(b"i" * 16))
    assert b"belongs to another credential" in read_to_end(thief)
    owner.sendall(frame(0, call(1)))
    assert owner.recv(100).endswith(b"hi")
    owner.close()


SYNC, FETCH, HOLD, PROXY, RELAY, ACCESS_REVOKE = 130, 134, 135, 23, 24, 57
ADMIN_PROXY = frame(PROXY, fields(1, 0, 0, 2, bytes(16), bytes(16), b"admin"))


def member(flags):
    return fields(7, 0, flags, 1, 1, b"127.0.0.1:1", b"x86_64", b"")


def expect_refusal(remote, credential, sent, reason):
    with tls(remote, credential) as connection:
        connection.sendall(hello(random.randbytes(16)) + frame(0, sent))
        read_until(connection, reason)


def test_a_client_credential_cannot_act_as_a_node(remote):
    credential = remote.credential("c", "client")
    for sent in (request(SYNC, 1, 0, 0, 0, 0, member(0), b"", b"", b"", 0),
                 request(FETCH, 1, 0, bytes(32)), ADMIN_PROXY):
        expect_refusal(remote, credential, sent, b"the role 'client' may not")
    assert len(remote.json("status")["nodes"]) == 1


def test_a_node_credential_cannot_speak_for_an_admin_or_stand_by(remote):
    credential = remote.credential("n", "node")
    revoke = frame(RELAY, fields(1, 0, request(ACCESS_REVOKE, 1, b"n")))
    expect_refusal(remote, credential, ADMIN_PROXY + revoke, b"the role 'client' may not")
    standby = request(SYNC, 1, 0, 0, 0, 0, member(2), b"", b"", b"", 0)
    expect_refusal(remote, credential, standby, b"may stand by")
    expect_refusal(remote, credential, request(HOLD, 1, bytes(32)), b"only a coordinator")
    assert [one["state"] for one in remote.json("access", "list")] == ["valid"]


def test_no_node_follows_a_coordinator_that_lacks_the_role(remote, homes):
    context = tls_context(ssl.PROTOCOL_TLS_SERVER, remote.credential("impostor", "node"))
    brief = fields(127, 1, 1, 0, member(2), b"", b"", b"", 0)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = "127.0.0.1:%d" % listener.getsockname()[1]
        joiner = homes("joiner").start(
            "gridd", *UNCONFINED, "--listen", f"127.0.0.1:{free_port()}",
            "--join", remote.credential("n", "node", "--address", address))
        for _ in range(2):  # it hangs up, and tries again
            with context.wrap_socket(listener.accept()[0], server_side=True) as connection:
                connection.recv(65536)
                connection.sendall(frame(2, fields(1, 0, 0)))
                sync = connection.recv(65536)
                assert sync[9] == SYNC and sync[16] == 0  # it has taken no epoch
                connection.sendall(frame(0, frame(16, fields(sync[10], 0, brief))))
                read_to_end(connection)
    joiner.terminate()
    assert "serves" not in joiner.communicate(timeout=30)[1]
