"""Crowds of connections, and clients that never read or never finish a handshake."""
import itertools
import os
import resource
import socket
import ssl
import time

import pytest

from frames import (call, fields, frame, hello, pack, read_to_end, read_until, request, tls,
                    tls_context)
from harness import MIB, SANITIZED, needs_plain_build, resident_mib, wait_for

CROWD = 10000


@pytest.fixture(autouse=True)
def many_files(request):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < 2000 + (CROWD if "ten_thousand" in request.node.name else 0):
        pytest.skip(f"ulimit -n allows only {most} descriptors")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def greeted(connection):
    connection.sendall(hello(os.urandom(16)))
    return connection


def local(node):
    connection = socket.socket(socket.AF_UNIX)
    folder = os.open(node.data, os.O_PATH)  # its path may be too long for an address
    connection.connect(f"/proc/self/fd/{folder}/gridd.sock")
    os.close(folder)
    connection.settimeout(60)
    return connection


@needs_plain_build
def test_ten_thousand_clients_are_served_at_once(remote, request):
    """Handshakes are slow, so only with --load are they all over TLS."""
    remote_count = CROWD if request.config.getoption("load") else 200
    context = tls_context(ssl.PROTOCOL_TLS_CLIENT, remote.credential("crowd", "client"))
    empty_mib = resident_mib(remote.pid, "VmRSS")
    crowd = [greeted(context.wrap_socket(socket.create_connection(("127.0.0.1", remote.port), 60)))
             for _ in range(remote_count)]
    crowd += [greeted(local(remote)) for _ in range(CROWD - remote_count)]
    for sequence in 1, 2:
        begin = time.monotonic()
        for number, connection in enumerate(crowd):
            connection.sendall(frame(0, call(sequence, text=b"<%d %d>" % (sequence, number))))
        for number, connection in enumerate(crowd):
            read_until(connection, b"<%d %d>" % (sequence, number))
        seconds = time.monotonic() - begin
    assert remote.out("call", "demo.add", 3, 4) == "7\n"
    peak_mib = resident_mib(remote.pid) - empty_mib
    print(f"a call from each in {seconds:.2f} s, in {peak_mib:.0f} MiB")
    assert peak_mib * 1024 < 8 * CROWD + 32 * remote_count
    for connection in crowd:
        connection.close()
    wait_for(lambda: resident_mib(remote.pid, "VmRSS") - empty_mib < peak_mib / 4)


def client_hello():
    outgoing = ssl.MemoryBIO()
    side = tls_context(ssl.PROTOCOL_TLS_CLIENT, None).wrap_bio(ssl.MemoryBIO(), outgoing)
    with pytest.raises(ssl.SSLWantReadError):
        side.do_handshake()
    return outgoing.read()


def test_strangers_that_never_finish_a_handshake_lock_nobody_out(home):
    """They have more connections than the node has descriptors."""
    home.enter = ["prlimit", "--nofile=1024"]
    home.up("--listen", "127.0.0.1:0")
    home.port = int(home.node()["address"].split(":")[1])
    credential = home.credential("user", "client")
    settled = greeted(tls(home, credential))
    nothing, half_a_record = b"", b"\x16\x03\x01\x02\x00"
    strangers = []
    for opening in ([nothing, half_a_record] * 7 + [client_hello()]) * 100:
        strangers.append(socket.create_connection(("127.0.0.1", home.port), 30))
        strangers[-1].sendall(opening)
    home.run("queue", "put", "q", "x", "--credential", credential)
    settled.sendall(frame(0, call(1, b"absent.task")))
    read_until(settled, b"absent")
    assert SANITIZED or resident_mib(home.pid) < 64
    for stranger in strangers:  # each is hung up on, at the latest after ten seconds
        read_to_end(stranger)
    wait_for(lambda: home.node()["connections"] == 2)


@needs_plain_build
@pytest.mark.parametrize("is_packed", [False, True])
def test_clients_that_never_read_are_held_within_the_cap(probed, is_packed):
    node = probed("--max-buffered", "64MiB")
    node.run("cache", "put", "c", "k", stdin=bytes(MIB))
    node.run("cache", "put", "c", "large", stdin=bytes(16 * MIB))
    idle_mib = resident_mib(node.pid, "VmRSS")
    deaf = [greeted(local(node)) for _ in range(40)]
    for connection, key in zip(deaf, itertools.cycle([b"k", b"large"])):
        gets = b"".join(request(90, sequence, b"c", key, 0, b"") for sequence in range(1, 128))
        connection.sendall(frame(0, pack(1, b"c", *[key] * 127) if is_packed else gets))
    assert node.out("call", "demo.add", 3, 4) == "7\n"
    assert len(node.run("cache", "get", "c", "k").stdout) == MIB
    assert resident_mib(node.pid) - idle_mib < 64 * 1.1
    for connection in deaf:
        connection.close()
    wait_for(lambda: resident_mib(node.pid, "VmRSS") < 48)
    assert len(node.run("cache", "get", "c", "large").stdout) == 16 * MIB


@needs_plain_build
@pytest.mark.on_sqlite
@pytest.mark.parametrize("verb", ["call", "take", "wait"])
def test_replies_that_nobody_reads_stay_within_the_cap_and_none_is_lost(probed, verb):
    count, size = 30, 4 * MIB
    node = probed("--max-buffered", "64MiB", "--slots", 1)
    idle_mib = resident_mib(node.pid, "VmRSS")
    if verb != "call":
        for _ in range(count):
            node.run("queue", "put", "q", stdin=bytes(size))
    if verb == "wait":
        node.run("queue", "pause", "q")
    minute = b"\xe0\xd4\x03"
    asking = (call(1, b"probe.zeros", str(size).encode()) if verb == "call" else
              frame(61, fields(1, 0, 0, 0, 0, 0, 1) + 2 * minute + fields(0, b"q", b"")))
    deaf = [greeted(local(node)) for _ in range(count)]
    for connection in deaf:
        connection.sendall(frame(0, asking))
    if verb == "wait":
        node.run("queue", "resume", "q")
    for connection in deaf:
        left = size
        while left > 0:
            received = connection.recv(MIB)
            assert received
            left -= len(received)
    assert resident_mib(node.pid) - idle_mib < 64 * 1.1
