"""Packs of gets and puts in a cluster: each owner gets one request, and nothing overtakes."""
import io
import os
import random
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from clusters import Cluster, pause, resume, states
from frames import frame, hello
from harness import BUILD, RELEASED, needs_released, wait_for

CONFIRM, REPLY, PACK, FOUND, NOTHING, PUT, PUT_PACK = 4, 16, 28, 29, 37, 91, 154
IF_ABSENT = 1
MISS = b"the key is not in the cache"


def encode(*values):
    out = bytearray()
    for value in values:
        number = value if isinstance(value, int) else len(value)
        while number > 127:
            out.append(number & 127 | 128)
            number >>= 7
        out.append(number)
        out += b"" if isinstance(value, int) else value
    return bytes(out)


def decode(stream, layout):
    values = []
    for letter in layout:
        number = shift = 0
        while (byte := stream.read(1)[0]) > 127:
            number, shift = number | (byte & 127) << shift, shift + 7
        number |= byte << shift
        values.append(number if letter == "n" else stream.read(number))
    return values


def findings(listed):
    """Each as is_hit and its stamp."""
    stream = io.BytesIO(listed)
    while stream.tell() < len(listed):
        yield tuple(decode(stream, "nnnb")[:2])


class Client:
    """Speaks the protocol itself, so as to see which frames answer."""

    def __init__(self, node):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(60)
        folder = os.open(node.data, os.O_PATH)  # its path may be too long for an address
        self.socket.connect(f"/proc/self/fd/{folder}/gridd.sock")
        os.close(folder)
        self.socket.sendall(hello(random.randbytes(16)))
        self.stream, self.inbox = self.socket.makefile("rb"), bytearray()
        self.last, self.received, self.queued = 0, 0, bytearray()
        self.answers, self.packed, self.largest = {}, set(), 0

    def request(self, kind, *values):
        self.last += 1
        self.queued += frame(kind, encode(self.last, 0, 0, 0, 0, 0, *values))
        return self.last

    def put(self, key, stamp, size=1):
        return self.request(PUT, b"c", key, 0, stamp, 0, b"", bytes(size))

    def pack(self, keys, kind=PACK):
        items = encode(*keys) if kind == PACK else b"".join(keys)
        self.queued += frame(kind, encode(self.last + 1, 0, b"c", items))
        self.last += len(keys)
        return range(self.last - len(keys) + 1, self.last + 1)

    def pack_puts(self, stamps, condition=0):
        return self.pack([encode(key, 0, stamp, condition, b"", b"v") for key, stamp in stamps],
                         PUT_PACK)

    def send(self):
        for start in range(0, len(self.queued), 1 << 14):
            self.socket.sendall(frame(0, self.queued[start:start + (1 << 14)]))
        self.queued.clear()

    def take(self):
        while len(self.inbox) < 5 or len(self.inbox) < 5 + struct.unpack_from("<I", self.inbox)[0]:
            size, kind = struct.unpack("<IB", self.stream.read(5))
            body = self.stream.read(size)
            self.inbox += body if kind == 0 else b""
        size, kind = struct.unpack_from("<IB", self.inbox)
        body = io.BytesIO(self.inbox[5:5 + size])
        del self.inbox[:5 + size]
        self.received += 5 + size
        self.largest = max(self.largest, size)
        if kind == FOUND:
            first, listed = decode(body, "nb")
            answers = {first + i: encode(stamp) if is_hit else MISS
                       for i, (is_hit, stamp) in enumerate(findings(listed))}
            self.packed |= set(answers)
        else:
            assert kind == REPLY
            sequence, _, reply = decode(body, "nnb")
            answers = {sequence: reply}
        assert not answers.keys() & self.answers.keys()
        self.answers |= answers

    def await_own(self):
        """Waits for what the node answers at once."""
        marker = self.request(NOTHING)
        self.send()
        while marker not in self.answers:
            self.take()

    def finish(self):
        self.send()
        while len(self.answers) < self.last:
            self.take()
        self.socket.sendall(frame(CONFIRM, encode(self.received)))

    def stamp(self, get):
        """None for a miss."""
        answer = self.answers[get]
        return None if answer == MISS else decode(io.BytesIO(answer), "n")[0]


def filled(node, count, size=1):
    """A client, and keys whose stamps are 1, 2 and so on."""
    client, keys = Client(node), [b"%d" % i for i in range(count)]
    for stamp, key in enumerate(keys, 1):
        client.put(key, stamp, size)
    client.finish()
    return client, keys


def test_packs_are_served_whole_as_nodes_come_and_go(pair):
    def is_served_whole():
        client, keys = Client(pair.founder), [b"%d" % i for i in range(200)]
        puts = client.pack_puts(zip(keys, range(1, 201)))
        gets = client.pack([*keys, b"absent"])
        client.finish()
        assert all(client.stamp(get) in (stamp, None) for stamp, get in enumerate(gets, 1))
        return (client.packed == {*puts, *gets}
                and [client.stamp(get) for get in gets] == [*range(1, 201), None])

    pair.join()
    wait_for(is_served_whole)
    for node in pair.nodes[1:]:
        node.run("down")
    wait_for(lambda: len(states(pair.founder)) == 1)
    wait_for(is_served_whole)


def test_a_packed_request_fails_by_itself(pair):
    client, keys = filled(pair.founder, 60)
    asked = [key + suffix for key in keys for suffix in (b"", b"new")] + [b"", b"last"]
    puts = client.pack_puts([(key, 1000) for key in asked], IF_ABSENT)
    gets = client.pack(asked)
    client.finish()
    assert {client.answers[put] for put in puts[:120:2]} == {b"not stored: the key has a value"}
    assert client.answers[puts[120]] == client.answers[gets[120]] == b"the key is empty"
    assert [client.stamp(get) for get in gets[:120:2]] == list(range(1, 61))
    assert {client.stamp(get) for get in gets[1::2]} == {1000}


def test_large_values_come_in_bounded_frames_and_each_hit_counts_once(pair):
    client, keys = filled(pair.founder, 60, 100_000)
    gets = client.pack(keys)
    client.finish()
    assert [client.stamp(get) for get in gets] == list(range(1, 61))
    assert client.largest < 150_000
    lines = pair.founder.run("cache", "get", "c", "--lines", "-", stdin=b"\n".join(keys)).stdout
    assert lines == b"".join(key + b"\t" + bytes(100_000) + b"\n" for key in keys)
    assert pair.founder.json("cache", "stats")["hits"] == 120


def test_packed_puts_are_not_repeated_when_their_owner_is_lost(pair):
    client, keys = filled(pair.founder, 100)
    pause(pair.nodes[1])
    puts = client.pack_puts((key, 1000) for key in keys)
    client.await_own()
    pair.nodes[1].kill()
    client.finish()
    lost = set(puts) - client.packed
    assert 0 < len(lost) < 100
    assert all(client.answers[put].startswith(b"outcome unknown") for put in lost)


def test_a_pack_is_answered_for_its_own_keys_at_once_and_outlasts_an_owner(pair):
    client, keys = filled(pair.founder, 100)
    pause(pair.nodes[1])
    gets = client.pack(keys)
    client.await_own()
    own = set(client.packed)
    assert 0 < len(own) < 100
    pair.nodes[1].kill()
    client.finish()
    assert [client.stamp(get) for get in gets] == [
        stamp if get in own else None for stamp, get in enumerate(gets, 1)]


def run_pipeline(client, rng, stamps, may_miss):
    """Every get must give the put that came last before it."""
    keys, expected = list(stamps), {}
    for _ in range(20):
        asked = rng.choices(keys, k=rng.randint(2, 12))
        expected |= zip(client.pack(asked), (stamps[key] for key in asked))
        for key in rng.choices(asked, k=3):
            stamps[key] = client.last + 1
            client.put(key, stamps[key], rng.choice([10, 10, 10, 150_000, 300_000]))
        written = [(key, client.last + i) for i, key in enumerate(rng.choices(keys, k=4), 1)]
        client.pack_puts(written)
        stamps |= written
    client.finish()
    for get, stamp in expected.items():
        assert client.stamp(get) == stamp or (may_miss and client.stamp(get) is None), get


@pytest.mark.parametrize("seed", [1, 2])
def test_a_packed_get_never_sees_a_later_put(pair, seed):
    rng, stamps = random.Random(seed), {b"%d" % i: None for i in range(24)}
    client = Client(pair.founder)
    for _ in range(5):
        run_pipeline(client, rng, stamps, may_miss=False)

    def move_keys():
        for verb in ["drain", "resume"] * 2:
            pair.founder.run("node", verb, pair.nodes[1].address)
    with ThreadPoolExecutor() as pool:
        moving = pool.submit(move_keys)
        while not moving.done():
            run_pipeline(client, rng, stamps, may_miss=True)
        moving.result()


def test_a_pack_that_its_owner_refuses_stays_before_later_puts(pair):
    """The second node sleeps through a change of members, and so sends under the old view."""
    founder, second = pair.nodes
    client, keys = filled(second, 100)
    pause(second)
    gets = client.pack(keys)
    for key in keys[:50]:
        client.put(key, 1000)
    client.pack_puts((key, 1000) for key in keys[50:])
    later_gets = client.pack(keys)
    client.send()
    founder.run("node", "drain")
    resume(second)
    client.finish()
    assert all(client.stamp(get) in (stamp, None) for stamp, get in enumerate(gets, 1))
    assert {client.stamp(get) for get in later_gets} - {None} == {1000}


@needs_released
@pytest.mark.parametrize("other", [BUILD, RELEASED], ids=["new owner", "released owner"])
def test_batches_pass_between_releases(homes, other):
    cluster = Cluster(homes)
    cluster.homes = lambda name: homes(name).use(other)
    cluster.join()
    pairs = "".join(f"{i}\tv{i}\n" for i in range(500))
    keys = "".join(f"{i}\n" for i in range(500))
    for number, node in enumerate(cluster.nodes):
        user = cluster.user(f"user{number}", "client", node)
        for tree in BUILD, RELEASED:
            channel = f"c{number}{tree == BUILD}"
            user.use(tree).run("cache", "put", channel, "--lines", "-", stdin=pairs)
            assert user.out("cache", "get", channel, "--lines", "-", stdin=keys) == pairs
