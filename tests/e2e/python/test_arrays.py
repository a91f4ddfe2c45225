"""NumPy's and pandas' objects, and text and numbers, keep their meaning or are refused."""
import datetime
import itertools
import math
import re
import statistics

import numpy
import pandas
import pytest

from binding import connected, package, run_program  # noqa: F401

MASKED = numpy.ma.masked_equal([1.0, 2.0], 2.0)
DATES = numpy.array(["2020-01-01"], "M8[ns]")
RECORDS = numpy.array([(1, [2.0, 3.0]), (4, [5.0, 6.0])], [("n", ">i4"), ("xy", "f8", 2)])
BOOK = pandas.DataFrame({"size": [1, 2, 3], "price": [7.0, math.nan, 0.5], "name": ["a", None, "é"],
                         "side": pandas.Categorical(["buy", "sell", None]),
                         "lots": pandas.array([2**62 + 1, None, 3], "Int64")})
ROWS = [{"size": 1, "price": 7.0, "name": "a", "side": "buy", "lots": 2**62 + 1},
        {"size": 2, "price": math.nan, "name": None, "side": "sell", "lots": None},
        {"size": 3, "price": 0.5, "name": "é", "side": None, "lots": 3}]


def test_an_array_result_is_numpys_however_it_comes(client):
    for (name, kind), count in itertools.product(
            {"f64s": "f8", "f32s": "f4", "i64s": "i8", "i32s": "i4"}.items(), (0, 2, 100_000)):
        same, given = client.shapes[f"same_{name}"], numpy.arange(count, dtype=kind)
        for got in (same(given), same.submit(given).result(), *same.map([given]),
                    same.job(given).result(), *same.batch([given]).results()):
            assert type(got) is numpy.ndarray and got.dtype == kind and got.flags.aligned
            got *= 2
            assert numpy.array_equal(got, given + given)


def test_numpy_is_imported_only_for_an_array_and_is_not_needed(client, grid):
    assert run_program(grid, """if True:
        import grid, sys
        client = grid.Client()
        assert list(client.map("shapes.same_value", [{"a": (1, 2.0)}])) == [{"a": [1, 2.0]}]
        assert "numpy" not in sys.modules and "pandas" not in sys.modules
        sys.modules["numpy"] = None
        print(client.shapes.scale([1, 2], 2))""").out == "array('d', [2.0, 4.0])\n"


def test_plain_arrays_and_columns_are_taken(client):
    shapes, numbers = client.shapes, numpy.array([1.5, 2.5])
    for given in (pandas.Series(numbers), pandas.Series(numbers, ["x", "y"]), pandas.Index(numbers),
                  pandas.Series(numbers, dtype="Float64"), pandas.array(numbers, "Float64"),
                  pandas.Series(numbers, dtype="category"), numpy.ma.array(numbers),
                  pandas.Series([2.5, 0, 1.5])[::-2], numpy.array([2.5, 0, 1.5])[::-2],
                  numpy.rec.fromarrays([[0, 0], numbers]).f1):
        assert shapes.same_f64s(given).tolist() == [1.5, 2.5]
        assert shapes.same_bytes(given) == client.demo.echo(given) == numbers.tobytes()
    assert shapes.same_f64s([numpy.float32(1.5), numpy.array(2)]).tolist() == [1.5, 2]
    assert shapes.same_i64s(BOOK["lots"].dropna()).tolist() == [2**62 + 1, 3]
    assert shapes.same_bytes(RECORDS[::-1]) == RECORDS[::-1].tobytes()
    assert client.probe.describe(numpy.int8(-1), numpy.uint64(2**64 - 1), numpy.float16(0.5),
                                 numpy.True_, numpy.str_("é")) == f"-1|{2**64 - 1}|0.5|1|é"


def test_an_argument_that_would_lose_its_meaning_is_refused(client):
    shapes, missing = client.shapes, pandas.Series([1.0, None], dtype="Float64")
    for function in shapes.same_f64s, shapes.same_i64s, shapes.same_bytes, client.demo.echo:
        for given, cause in (
                (MASKED, "mask"), (numpy.ma.masked, "mask"), (missing, "missing"),
                (numpy.ma.array(RECORDS, mask=[(0, (0, 0)), (0, (0, 1))]), "mask"),
                (BOOK["side"], "missing"), (DATES, "time"), (DATES[0], "time"),
                (DATES - DATES, "time"), (pandas.Series(DATES), "time"),
                (pandas.Series(DATES).dt.tz_localize("UTC"), "objects|time"),
                (numpy.zeros(1, [("at", "M8[s]", 2)]), "time"), (BOOK[["price"]], "columns"),
                (numpy.zeros(1, [("it", "O")]), "objects"), (pandas.Series(["a"]), "objects")):
            with pytest.raises(TypeError, match=f"argument 1 of {function.name} .*({cause})"):
                function(given)
    for given in (numpy.ma.masked, numpy.ma.array(1, mask=True), pandas.NA, pandas.NaT, DATES[0],
                  numpy.timedelta64(1, "ns"), numpy.complex128(1), numpy.ones(1, int),
                  pandas.Series([1])):
        for place in range(4):
            with pytest.raises(TypeError, match=f"argument {place + 1} of"):
                client.probe.describe(*[given if one == place else 1 for one in range(4)], "")
        for function in shapes.same_f64s, shapes.same_i32s:
            pytest.raises(TypeError, function, [1, given])


def carriers(client):
    """Each way that a value can go and come back."""
    queue, cache, space = client.queue("q"), client.cache("c"), client.space("s")
    return (client.shapes.same_value, lambda value: queue.put(value) and queue.take().value,
            lambda value: cache.put("k", value) or cache.get("k").value,
            lambda value: space.write(value) and space.take([None]).value)


def test_a_value_keeps_what_it_holds(client):
    for given, expected in (
            (MASKED, [1.0, None]), (numpy.ma.masked, None), (pandas.NA, None), (pandas.NaT, None),
            (numpy.array([["a"], ["b"]]).T, [["a", "b"]]), (numpy.int8(-7), -7),
            (numpy.array([1, "a", None], object), [1, "a", None]),
            (RECORDS, [{"n": 1, "xy": [2.0, 3.0]}, {"n": 4, "xy": [5.0, 6.0]}]),
            (numpy.ma.array([(1, 2)], dtype="i4,i4", mask=[(0, 1)]), [{"f0": 1, "f1": None}]),
            (BOOK, ROWS), (BOOK.iloc[0], ROWS[0]), (BOOK["side"], ["buy", "sell", None]),
            (BOOK["lots"].array, [2**62 + 1, None, 3]), (BOOK.set_index("size"), ROWS),
            (BOOK.set_index("size", drop=False), ROWS), (BOOK.columns[:1], ["size"]),
            (BOOK.set_index(["size", "price"]), ROWS),
            (next(BOOK.itertuples(index=False)), ROWS[0]),
            (pandas.Series({"x": 7.0}), {"x": 7.0}), (numpy.float64(7), 7.0),
            ([7.0, 7, 1e16, 1e300, -0.0, True], [7.0, 7, 1e16, 1e300, -0.0, True])):
        for carry in carriers(client):
            assert repr(carry([given])) == repr([expected])


def test_a_value_that_would_lose_its_meaning_is_refused_with_its_place(client):
    for given, cause in (
            (DATES, "time"), (DATES[0], "time"), (numpy.timedelta64(1, "ns"), "time"),
            (pandas.Series(DATES), "Time"), (pandas.DataFrame({"at": DATES}), r"\['at'\].*Time"),
            (numpy.array([DATES[0]], object), "time"), (datetime.date(2020, 1, 1), "date"),
            (numpy.zeros(1, [("at", "M8[ns]")]), "time"), (numpy.complex64(1), "complex"),
            (pandas.Series({2020: 1.0}), "index"), (pandas.Series([1.0], DATES), "index"),
            (BOOK.rename(index=str), "index"), (BOOK[["size", "size"]], "'size' is used twice"),
            (pandas.Series([1, 2], ["x", "x"]), "twice"), (pandas.DataFrame([[1]]), "keys"),
            (numpy.uint64(2**63), "64 bits"), ("caf\udce9", "not UTF-8"),
            ({"caf\udce9": 1}, "not UTF-8")):
        for carry in carriers(client):
            with pytest.raises(TypeError, match=re.escape("at [0]['it']") + f".*{cause}"):
                carry([{"it": given}])


def test_text_that_is_not_utf_8_is_kept_or_refused(client, grid):
    grid.publish(grid.build("pricer.c"))
    label, names = client.pricer.label, ["a", "caf\udce9", "b"]
    assert client.shapes.same_str(names[1]) == names[1]
    for refused in (lambda: label(names[1]), label.submit(names[1]).result,
                    label.job(names[1]).result):
        with pytest.raises(package.Invalid, match="name.* not UTF-8"):
            refused()
    for results in label.map(names, keep_going=True), label.batch(names).results(keep_going=True):
        first, failure, last = results
        assert (first, failure.index, last) == ({"name": "a"}, 1, {"name": "b"})
    assert client.shapes.same_bytes(b"caf\xe9") == b"caf\xe9"
    pytest.raises(TypeError, client.demo.echo, "caf\udce9")
    pytest.raises(package.Invalid, client.queue, "caf\udce9")
    pytest.raises(UnicodeError, client.queue("q").put, "caf\udce9")
    for body in b'["caf\xe9"]', b'["\xed\xb3\xa9"]':
        client.queue("q").put(body)
        message = client.queue("q").take()
        assert message.body == body
        pytest.raises(package.Invalid, lambda: message.value)
        pytest.raises(UnicodeError, lambda: message.text)


def test_a_table_is_mapped_by_its_rows_or_its_columns(client):
    same, add = client.shapes.same_value, client.demo.add
    assert repr(list(same.map(BOOK))) == repr(list(same.batch(BOOK).results())) == repr(ROWS)
    assert repr(list(same.map(BOOK[BOOK["size"] > 1]))) == repr(ROWS[1:])
    assert repr(list(same.map(BOOK["name"]))) == repr(["a", None, "é"])
    assert list(add.map(BOOK[["size", "size"]])) == list(add.map(BOOK["size"], BOOK["size"]))
    sums = list(add.map(BOOK[["size"]], BOOK["lots"], keep_going=True))
    assert sums[2] == 6 and isinstance(sums[1], TypeError) and sums[1].index == 1
    with pytest.raises(TypeError, match=r"takes \(str\), and got 5 arguments"):
        client.map("shapes.same_str", BOOK)
    assert [one.tolist() for one in client.shapes.scale.map(numpy.eye(2), numpy.arange(2, 4))] \
        == [[2, 0], [0, 3]]
    pytest.raises(TypeError, list, add.map(MASKED, MASKED))
    pytest.raises(TypeError, list, client.shapes.same_i64.map(DATES))
    client.queue("q").put_many(BOOK)
    assert repr([client.queue("q").take().value for _ in ROWS]) == repr(ROWS)


def test_a_book_is_priced_the_same_by_a_map_by_futures_and_by_a_batch(client, grid):
    grid.publish(grid.build("pricer.c"))
    chance, pricer = numpy.random.default_rng(1), client.pricer
    book = pandas.DataFrame({"spot": chance.integers(80, 120, 3000),
                             "strike": chance.uniform(80, 120, 3000), "deviation": 0.2})
    prices = list(pricer.price_trade.map(book))
    futures = [pricer.price_trade.submit(trade) for _, trade in book.iterrows()]
    assert prices == [future.result() for future in futures] == list(pricer.price.map(book))
    assert prices == list(pricer.price_trade.batch(book).results())
    upper = numpy.log(book.spot / book.strike) / 0.2 + 0.1
    normal = numpy.vectorize(statistics.NormalDist().cdf)
    assert numpy.allclose(prices, book.spot * normal(upper) - book.strike * normal(upper - 0.2))
