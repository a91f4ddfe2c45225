"""Who may connect, what each may do, and what bad frames cost."""
import random
import socket
import ssl
import stat
import struct

import pytest

from harness import GRID, Puppet, wait_for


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
    credential = remote.credential("brief", "client", "--expires", "3s")
    status, message = Puppet(remote, credential).call("probe.patient")
    assert status == "unknown" and "expired" in message
    assert "expired" in remote.fails("status", "--credential", credential)


def test_another_clusters_credential_is_refused(homes, remote):
    other = homes("other").up()
    assert "does not listen" in other.fails("access", "issue", "x", "--role", "admin")
    foreign = other.credential("x", "admin", "--address", f"127.0.0.1:{remote.port}")
    assert "another cluster" in other.fails("status", "--credential", foreign)
    assert "not from this cluster's CA" in other.fails(
        "access", "issue", "y", "--role", "admin", "--credential", remote.credential("a", "admin"))


def test_a_client_credential_cannot_serve(remote):
    said = remote.shell("gridd", "--no-sandbox", "--data", "second", "--listen", "127.0.0.1:0",
                        "--credential", remote.credential("c", "client"), status=1).err
    assert "the role 'client' may not" in said


def tls(remote, credential=None, newest=ssl.TLSVersion.TLSv1_3):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.maximum_version = newest
    if credential:
        own = credential.with_suffix(".pem")
        own.write_text(credential.read_text().split("-----END CERTIFICATE-----\n", 1)[1])
        context.load_cert_chain(own)
    return context.wrap_socket(socket.create_connection(("127.0.0.1", remote.port), 30))


def frame(kind, body=b""):
    return struct.pack("<IB", len(body), kind) + body


def hello(client_id=bytes(16), version=1):
    return frame(1, bytes([version, len(client_id)]) + client_id + b"\0\0")


def call(sequence, task=b"demo.echo", text=b"hi"):
    return frame(32, bytes([sequence, *[0] * 7, len(task)]) + task + bytes([0, len(text)])
                 + text)


def read_to_end(connection):
    received = b""
    try:
        while data := connection.recv(65536):
            received += data
    except (ConnectionError, ssl.SSLError):
        pass
    connection.close()
    return received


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
