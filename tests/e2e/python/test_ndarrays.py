"""Arrays keep their dtype and shape, wherever they go. NumPy says what is right."""
import gc
import io
import json
import mmap
import sys
import weakref

import numpy
import pytest

from binding import connected, package, run_program  # noqa: F401
from harness import BUILD

DTYPES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()
codec_of = sys.modules["grid._codec"].codec_of


@pytest.fixture
def matrices(client, grid):
    grid.publish(BUILD / "tests/libmatrices.so")
    return client.matrices


def random_arrays(seed, rounds=4):
    """Of any bits, shape, byte order and layout."""
    chance = numpy.random.default_rng(seed)
    for code in DTYPES * rounds:
        dtype = numpy.dtype(code).newbyteorder(chance.choice(["<", ">"]))
        shape = tuple(chance.choice([0, 1, 2, 3, 3, 5, 5, 30], chance.integers(4)))
        bits = chance.integers(0, 2 if code == "?" else 256, 1 + int(
            numpy.prod(shape)) * dtype.itemsize, "u1")
        array = bits[1:].view(dtype).reshape(shape)  # which is not aligned
        yield array if not shape else [array, array.T, array[::-2], array.copy("F")][
            chance.integers(4)]


def plain(array):
    return array.astype(array.dtype.newbyteorder("="), "C")


def assert_same(got, given, any_nan=False):
    assert type(got) is numpy.ndarray and got.flags.writeable and got.flags.aligned
    assert (got.dtype, got.shape) == (plain(given).dtype, given.shape)
    if any_nan:  # JSON has only one
        got, given = (numpy.where(part != part, 0, part) for whole in (got, plain(given))
                      for part in [whole.reshape(-1).view(whole.real.dtype)])
    assert got.tobytes() == plain(given).tobytes()


def saved(array, **how):
    file = io.BytesIO()
    numpy.lib.format.write_array(file, array, **how)
    return file.getvalue()


def test_any_array_comes_back_the_same(client, matrices):
    arrays = list(random_arrays(1))
    for array, mapped in zip(arrays, matrices.same.map(arrays), strict=True):
        for got in matrices.same(array), mapped, matrices.through_stubs(array)[0]:
            assert_same(got, array)
    for got, array in zip(matrices.same.batch(arrays).results(), arrays, strict=True):
        assert_same(got, array)
    rows = [{"at": "x" * place, "it": [array]} for place, array in enumerate(arrays)]
    same = client.shapes.same_value
    for got in same(rows), same.submit(rows).result(), same.map(rows), same.job(rows).result():
        for row, array in zip(got, arrays, strict=True):
            assert_same(row["it"][0], array)


def test_c_reads_and_builds_what_numpy_has(matrices):
    for place, array in enumerate(random_arrays(2)):
        seen = matrices.describe({"before": "x" * place, "it": array})
        assert_same(seen.pop("built"), array)
        assert_same(seen.pop("kept"), array)
        assert seen == {"dtype": array.dtype.name, "shape": list(array.shape), "is_aligned": True,
                        "bytes": plain(array).tobytes()}
    a, b = numpy.arange(6.0).reshape(2, 3), numpy.arange(12.0).reshape(4, 3).T
    assert_same(matrices.multiply(a, b), a @ b)
    assert_same(matrices.multiply([[1.0, 2]], [[3], [4.0]]), numpy.array([[11.0]]))


def test_code_for_a_list_reads_a_flat_array_or_says_why_not(matrices):
    for code in DTYPES[1:-2]:
        array = numpy.array([-3, 100, 7]).astype(code) if code[0] != "u" else numpy.ones(3, code)
        assert matrices.sum(array) == sum(array.tolist())
    for given, cause in ((numpy.eye(2), "argument 1 is a 2-d array of float64"),
                         (numpy.array(1), "0-d"), (numpy.ones(1, "c8"), "complex"),
                         (numpy.ones(1, bool), "true: expected a number"),
                         (numpy.array([2**63], "u8"), "64 bits")):
        with pytest.raises(package.TaskError, match=cause):
            matrices.sum(given)
    with pytest.raises(package.TaskError, match='"it" of argument 1 is an array: expected .*dtype'):
        matrices.describe({"it": [1, 2]})


def test_what_is_no_array_is_refused(matrices):
    masked = numpy.ma.masked_equal([1, 2], 2)
    for given, cause in ((masked, "mask"), ([masked], "mask"), (numpy.array(["a"]), "dtype <U1"),
                         (numpy.zeros(1, "M8[s]"), "time"), (numpy.zeros(1, "i4,i4"), "dtype"),
                         (numpy.zeros(1, "g"), "dtype float128"), ([1, None], "objects"),
                         ("text", "bytes-like"), ({}, "bytes-like")):
        with pytest.raises(TypeError, match=f"argument 1 of matrices.same is no array: .*{cause}"):
            matrices.same(given)
    for given, cause in ((numpy.eye(2, dtype="f4"), "of float64, and got one of float32"),
                         (numpy.ones(2), "2-d array, and got a 1-d")):
        with pytest.raises(package.TaskError, match=cause):
            matrices.multiply(given, given)
    for flaw, cause in enumerate(["dtype", "33 dimensions", "larger than", "NULL", "is gone"]):
        with pytest.raises(package.TaskError, match=cause):
            matrices.flawed(flaw)


def test_a_large_result_is_a_view_that_outlasts_its_client(client, matrices):
    given = numpy.arange(1e5).reshape(1000, 100)
    got, fields = matrices.same(given), client.shapes.same_value({"a": given, "b": given.T})
    client.close()
    gc.collect()
    for array, expected in (got, given), (fields["a"], given), (fields["b"], given.T):
        assert not array.flags.owndata and array.ctypes.data % 16 == 0
        assert_same(array, expected)


def test_arrays_are_decoded_in_place():
    codec, large = codec_of(b"vv"), numpy.arange(1e5)
    encoded = codec.encode("f", ({"a": [1, "é", large], "b": large[:3]},))[1:]
    for access in mmap.ACCESS_READ, mmap.ACCESS_WRITE:
        memory = mmap.mmap(-1, len(encoded))
        memory.write(encoded)
        view = memoryview(memory)
        got = codec.decode(view.toreadonly() if access == mmap.ACCESS_READ else view)["a"][2]
        assert numpy.shares_memory(got, numpy.frombuffer(memory, "u1"))
        assert got.flags.writeable == (access == mmap.ACCESS_WRITE)
        alive = weakref.ref(memory)
        del memory, view
        assert alive() is not None and numpy.array_equal(got, large)
        del got
        assert alive() is None


def test_json_keeps_an_array_between_python_and_c(client, grid):
    arrays = [array for array in random_arrays(3, 6) if array.size < 200]
    grid.run("queue", "bind", "q", "shapes.same_value")
    client.cache("c").put("k", arrays)
    for got in client.cache("c").get("k").value, client.queue("q").request(arrays).value:
        for one, array in zip(got, arrays, strict=True):
            assert_same(one, array, any_nan=True)
    halves = numpy.arange(2**16, dtype="u2").view("f2")[::7]
    assert_same(client.queue("q").request(halves).value, halves, any_nan=True)
    assert client.queue("q").request({"$ndarray": 1}).value == {"$ndarray": 1}
    grid.run("queue", "bind", "flat", "shapes.same_f64s")
    assert client.queue("flat").request(numpy.arange(2)).value == [0, 1]


def test_a_space_holds_an_array_as_lists(client):
    space = client.space("s")
    space.write({"it": numpy.eye(2, dtype="f4")})
    assert space.read({"it": [[1, None], None]}) == {"it": [[1, 0], [0, 1]]}
    assert space.count({"it": numpy.eye(2)}) == space.count({"it": {"$type": "array"}}) == 1
    assert space.count({"it": numpy.eye(3)}) == 0
    with pytest.raises(package.Invalid, match="complex"):
        space.write([numpy.ones(1, "c8")])
    with pytest.raises(package.Error, match="over the limit"):
        space.write([numpy.zeros((2**40, 0))])


def test_without_numpy_an_array_is_a_buffer(matrices, grid):
    assert run_program(grid, """if True:
        import array, grid, sys
        sys.modules["numpy"] = None
        same, numbers = grid.Client().matrices.same, array.array("h", [1, 2, 3, 4])
        print(same(numbers), same(memoryview(numbers)[::2]),
              same(memoryview(numbers).cast("B").cast("h", [2, 2])).tolist())
        """).out == "array('h', [1, 2, 3, 4]) array('h', [1, 3]) [[1, 2], [3, 4]]\n"


def test_the_command_takes_and_prints_lists(matrices, grid):
    typed = '{"$ndarray":{"dtype":"%s","shape":%s,"data":%s}}'
    lines = {"[[1, 2], [3, 4]]": "[[1,2],[3,4]]", "[1, 2.5]": "[1.0,2.5]", "[true]": "[true]",
             "7": "7", "[]": "[]", typed % ("float16", [1, 2], [0.1, 3]): "[[0.1,3.0]]",
             '{"$ndarray": {"dtype": "uint8", "data": [[255]]}}': "[[255]]",
             **{same: same for same in (typed % ("complex64", "[1]", "[[0.1,2.0]]"),
                                        typed % ("int8", "[9000000000,0]", "[]"))}}
    printed = grid.out("map", "matrices.same", "--lines", "-", stdin="\n".join(lines))
    assert printed.split() == list(lines.values())
    refused = {"[[1], [2, 3]]": "rows must be alike", '[1, "a"]': "item 2 is no", "{}": "expected",
               typed % ("int8", [1], [128]): "item 1 is no i8", typed % ("f8", [], [1]): "dtype",
               typed % ("float16", [1], [1e5]): "no f16", typed % ("bool", [2], "[true]"): "shape",
               typed % ("complex64", [1], [1]): "pair", '{"$ndarray": [1]}': "object of"}
    for word, cause in refused.items():
        assert cause in grid.fails("call", "matrices.same", word, status=2)
    assert "(array, array) -> array" in grid.fails("call", "matrices.multiply", 1, status=2)


def test_the_command_reads_and_writes_npy_files(client, matrices, grid):
    arrays = list(random_arrays(4))
    (grid.folder / "in").mkdir()
    for place, array in enumerate(arrays):
        (grid.folder / f"in/{place}.npy").write_bytes(saved(array, version=(place % 3 + 1, 0)))
    grid.run("map", "matrices.same", "--files", "in", "--out", "out")
    for place, array in enumerate(arrays):
        assert_same(numpy.load(grid.folder / f"out/{place}.npy"), array)

    a = numpy.arange(6.0).reshape(2, 3)
    (grid.folder / "a.npy").write_bytes(saved(a))
    (grid.folder / "b.npy").write_bytes(saved(a.T))
    assert json.loads(grid.out("call", "matrices.multiply", "a.npy", "b.npy")) == (a @ a.T).tolist()
    assert grid.out("call", "shapes.same_f64s", stdin=saved(a[1])) == "[3.0,4.0,5.0]\n"
    for contents, cause in ((saved(a)[:-1], "47 bytes"), (saved(a)[:20], "malformed"),
                            (saved(a.astype("U1")), "dtype"), (saved(a.view("i4,i4")), "dtype")):
        assert cause in grid.fails("call", "matrices.same", stdin=contents, status=2)

    grid.run("queue", "bind", "q", "matrices.multiply")  # a node opens no file that a message names
    with pytest.raises(package.Error, match="invalid JSON"):
        client.queue("q").request(f"{grid.folder}/a.npy {grid.folder}/b.npy")
