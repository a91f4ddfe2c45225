"""The extension: what goes out comes back the same, and what cannot is refused by name."""
import collections
import enum
import gc
import itertools
import math
import random
import sys
import tracemalloc

import pytest

from binding import connected, package, run_program  # noqa: F401

EDGES = [0, 23, 24, 255, 256, 2**16, 2**32, 2**63 - 1]
NAMES = ["", "a", "b", "é", "$f64", "$$base64", "x" * 64, "x" * 65, "😀"]
extension = sys.modules["grid._native"].extension


def random_value(chance, depth=0):
    kind = chance.randrange(8 if depth < 4 else 6)
    if kind == 6:
        return [random_value(chance, depth + 1) for _ in range(chance.randrange(5))]
    if kind == 7:
        return {name: random_value(chance, depth + 1)
                for name in chance.sample(NAMES, chance.randrange(5))}
    return chance.choice([
        [None, True, False], EDGES, [~edge for edge in EDGES],
        [-1.0, -0.0, 5e-324, math.inf, math.nan, chance.random()],
        [*NAMES, "a\0b", "é" * 300], [b"", chance.randbytes(30)]][kind])


def nested(depth):
    return [nested(depth - 1)] if depth else 1


def test_any_value_comes_back_the_same(client):
    chance, same = random.Random(1), client.shapes.same_value
    values = [random_value(chance) for _ in range(3000)]
    assert repr(list(same.map(values))) == repr(same(values)) == repr(values)
    client.cache("c").put("k", values)
    assert repr(client.cache("c").get("k").value) == repr(values)


def test_records_keep_their_own_names(client):
    """Names are shared by their place, and these have more places than there is room for."""
    records = [{f"f{(place * step) % 601}": place for place in range(600)} for step in (1, 2, 1, 3)]
    assert repr(client.shapes.same_value([records, [records]])) == repr([records, [records]])


def test_records_that_are_much_alike_keep_their_differences_and_share_nothing_mutable(client):
    """Each starts as a copy of the last."""
    chance, same, records = random.Random(3), client.shapes.same_value, [{}]
    for _ in range(2000):
        fields = list(records[-1].items())
        place = chance.randrange(len(fields) + 1)
        name = fields[place][0] if place < len(fields) and chance.randrange(3) else chance.choice(
            NAMES)
        fields[place:place + chance.choice([1, 1, 1, 1, 2])] = [(name, random_value(chance, 2))]
        records.append(dict(fields))
    assert repr(same(records)) == repr(list(same.map(records))) == repr(records)
    first, second = same([{"a": [], "b": {}}] * 2)
    assert first is not second and first["a"] is not second["a"] and first["b"] is not second["b"]


def test_a_value_that_changes_as_it_is_sent_is_refused(client):
    class Meddler:
        def tolist(self):
            return given.clear()

    for given in [Meddler(), 1], {"a": Meddler(), "b": 1}:
        with pytest.raises(RuntimeError, match="changed size"):
            client.shapes.same_value(given)


def test_numbers_keep_every_bit(client):
    shapes, signed = client.shapes, EDGES + [~edge for edge in EDGES]
    assert list(shapes.same_i64.map(signed)) == signed
    assert list(shapes.same_u64.map([*EDGES, 2**64 - 1])) == [*EDGES, 2**64 - 1]
    assert list(client.demo.add.map([-1, -1.0, True, 2**80], [0] * 4)) == [-1, -1, 1, 2.0**80]
    for refused in 10**400, "1", None:
        with pytest.raises(TypeError, match="argument 2 of demo.add is no f64"):
            client.demo.add(1, refused)
    pytest.raises(TypeError, shapes.same_u64, 2**64)


def test_a_subclass_stands_for_what_it_shows(client):
    ordered = collections.OrderedDict(a=1, b=2)
    ordered.move_to_end("a")
    given = [ordered, enum.IntEnum("Side", "BUY").BUY, bytearray(b"x"),
             collections.namedtuple("Pair", "x y")(1, 2)]
    assert repr(client.shapes.same_value(given)) == "[{'b': 2, 'a': 1}, 1, b'x', [1, 2]]"


def test_a_value_past_a_limit_is_refused(client):
    same, vast = client.shapes.same_value, [[[bytes(1 << 20)] * 1000] * 1000] * 1000
    assert same(nested(32)) == nested(32)
    loop = []
    loop.append(loop)
    for given, cause in ((nested(33), "deeper than the limit of 32"), (loop, "deeper"),
                         (vast, "over the limit"), ({"a\0": 1}, "zero character")):
        with pytest.raises(TypeError, match=f"argument 1 of shapes.same_value .*{cause}"):
            same(given)
    with pytest.raises(package.Invalid, match="deeper"):
        client.space("s").write(nested(33))
    client.cache("c").put("k", nested(100))
    assert client.cache("c").get("k").value == nested(100)


@pytest.mark.parametrize("letter, encoded, cause", [
    ("v", b"\xa2\x61a\x01\x61a\x02", 'field "a" .* two of that name'),
    ("v", b"\x82\xa2\x61a\x01\x61b\x02\xa2\x61a\x01\x61a\x02", "two of that name"),
    ("v", b"\x82\xa1\x61a\x01\xa1\x61a\x61\xff", r'field "\[1\].a" .* not UTF-8'),
    ("v", b"\x82\xa1\x61a\x01\xa1\x61a", "malformed"), ("v", b"\xa1\x61\0\x01", "malformed"),
    ("v", b"\x81\xa1\x61\xff\x01", "name is not UTF-8"),
    ("v", b"\x82\x01\x61\xff", r'item "\[1\]" .* text is not UTF-8'),
    ("v", b"\x9b" + b"\xff" * 8, "malformed"), ("v", b"", "malformed"),
    ("v", b"\x81" * 33 + b"\x01", "deeper"), ("f", b"\x01", "not of type f64"),
    ("D", b"\x43abc", "not of type f64s"), ("y", b"\x41a\x01", "not of type bytes"),
    ("s", b"\x61\0", "not of type str")])
def test_a_result_that_a_task_has_forged_is_refused(letter, encoded, cause):
    with pytest.raises(package.Invalid, match=cause):
        extension.decode(ord(letter), None, encoded)


def test_nothing_is_leaked_on_any_path():
    chance = random.Random(2)
    values = [random_value(chance) for _ in range(200)]

    def churn():
        encoded = extension.encode_value(values)
        extension.decode(ord("v"), None, encoded)
        extension.encode(b"vsv", ("caf\udce9", values))
        for attempt in (lambda: extension.encode(b"vvs", (values, "\0")),
                        lambda: extension.encode_value([values, {"a": object()}]),
                        lambda: extension.decode(ord("v"), None,
                                                 b"\x82" + encoded + b"\xa2\x61a\x80\x61a\x80")):
            pytest.raises((TypeError, ValueError), attempt)

    def traced_after(count):
        for _ in range(count):
            churn()
        gc.collect()
        sys._clear_type_cache()  # which keeps the names of attributes that were looked up
        return tracemalloc.get_traced_memory()[0]

    references = sys.getrefcount(values)
    tracemalloc.start()
    try:
        sizes = [traced_after(100) for _ in range(5)]
    finally:
        tracemalloc.stop()
    # The interpreter's own caches grow now and then, where a leak would in every round.
    assert min(after - before for before, after in itertools.pairwise(sizes)) < 1600
    assert sys.getrefcount(values) == references


def test_a_free_threaded_python_is_refused_before_it_could_crash(grid):
    done = run_program(grid, "import sys; sys.abiflags = 't'; import grid", status=1)
    assert "ImportError: the grid needs the ordinary build of Python" in done.err
