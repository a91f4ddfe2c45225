"""Reading and building values in tasks, C++ containers, and values on every path."""
import base64
import json
import math
import os
import random
import struct

import pytest

from harness import BUILD, GRID, MODULES, needs_plain_build, resident_mib, runs_once

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]
TRADE = {"strik": 90, "spot": "90", "rate": 0.5, "whole": 7.0, "vast": 1e19, "none": None,
         "on": True, "zero": "a\0b", "legs": [{"rate": 1}, {"rate": "x"}], "grid": [[1], [1, "y"]]}


@pytest.fixture
def fields(node):
    return node.publish(BUILD / "tests/libfields.so")


def read(node, reader, *path):
    done = node.run("call", f"fields.read_{reader}", json.dumps(TRADE), json.dumps(path),
                    status=None)
    assert (done.returncode, done.out == "") in ((0, False), (1, True)), done.err
    return done.err.splitlines()[-1].partition("failed: ")[2] if done.returncode \
        else json.loads(done.out)


def test_a_bad_read_fails_the_task_and_names_the_field(fields):
    for reader in "flag", "i64", "f64", "str", "bytes", "count", "itself", "in_array", "in_object":
        assert read(fields, reader, "strike").startswith(
            'the field "strike" of argument 1 is missing: the object has "strik", "spot", ')
    for reader, path, said in (
            ("f64", ["spot"], '"spot" of argument 1 is the text "90": expected a number'),
            ("f64", ["none"], '"none" of argument 1 is null: expected a number'),
            ("f64", [], "argument 1 is an object: expected a number"),
            ("f64", ["legs", 1, "rate"], 'the field "legs[1].rate" of argument 1 is the text'),
            ("f64", ["grid", 1, 1], 'the item "grid[1][1]" of argument 1 is the text'),
            ("f64", ["legs", 2, "rate"], '"legs[2]" of argument 1 is missing: there are only 2'),
            ("f64", ["legs", 0, "rat"], '"legs[0].rat" of argument 1 is missing'),
            ("f64", ["leg", 0, "rate"], '"leg" of argument 1 is missing'),
            ("f64", ["rate", "a"], '"rate" of argument 1 is 0.5: expected an object'),
            ("i64", ["rate"], "is 0.5: expected a whole number"),
            ("i64", ["vast"], "is 1e+19: expected a whole number"),
            ("i64", ["on"], "is true: expected a whole number"),
            ("flag", ["strik"], "is 90: expected true or false"),
            ("str", ["strik"], "is 90: expected text"),
            ("str", ["zero"], "expected text with no zero byte"),
            ("bytes", ["legs"], "is an array: expected bytes or text"),
            ("count", ["spot"], "expected an array or an object")):
        assert said in read(fields, reader, *path)
    assert [read(fields, *how) for how in (("i64", "whole"), ("f64", "strik"), ("count", "legs"),
                                           ("itself", "none"), ("bytes", "zero"))] \
        == [7, 90.0, 2, None, {"$base64": "YQBi"}]


def test_a_misspelling_is_shown_among_many_fields(fields):
    trade = {f"column{i}": i for i in range(40)} | {"strik": 90}
    assert '"column11", "strik" and 28 more' \
        in fields.fails("call", "fields.read_f64", json.dumps(trade), '["strike"]')


def test_what_is_optional_takes_its_default_unless_it_is_of_another_kind(fields):
    for reader, default in (("flag", True), ("i64", 5), ("f64", 5.0), ("str", "5"), ("count", 5),
                            ("bytes", {"$base64": "NQ=="})):
        assert read(fields, f"{reader}_or", "strike") == read(fields, f"{reader}_or", "none") \
            == default
        assert "expected" in read(fields, f"{reader}_or", "legs" if reader != "count" else "on")
    for path in ["leg", 0, "rate"], ["legs", 2], ["none", "a"]:
        assert read(fields, "value_or", *path) == 5 and read(fields, "absence", *path) is True
    assert read(fields, "f64_or", "rate") == 0.5 and read(fields, "absence", "rate") is False
    assert "expected an object" in read(fields, "f64_or", "legs", "rate")
    assert read(fields, "absence", "legs", "rate") is True


def test_a_bad_read_counts_in_any_thread_file_and_kind_of_task(fields):
    for task in "in_thread", "from_bytes":
        assert '"strike"' in fields.fails("call", f"fields.{task}", '{"strik": 90}')
        fields.run("call", f"fields.{task}", '{"strike": 90}')
    assert '"leg1" of argument 1 is missing' in fields.fails("call", "fields.two_legs", "{}")
    module = fields.build("fields.c", MODULES / "fields_apart.c", VERSION="2.0.0", INIT="bad")
    said = fields.fails("push", module)
    assert 'its init hook failed: the field "strike" is missing: the object has "x", "n1"' in said


def test_a_task_that_goes_on_after_a_bad_read_tells_the_cause_and_writes_nothing(fields):
    cause = '"step" of argument 1 is missing'
    assert cause in fields.fails("call", "fields.goes_on", "{}", "abort", status=4)
    assert cause in fields.fails("call", "fields.goes_on", "{}", "ten", "--timeout", "1s", status=5)
    assert fields.fails("call", "fields.goes_on", "{}", "write").count(cause) == 1
    assert cause not in fields.fails("call", "fields.goes_on", '{"step": 3}', "abort", status=4)
    fields.run("call", "fields.goes_on", '{"step": 3}', "write")
    assert fields.out("space", "read", "steps", "[null]", "--all") == "[3]\n"


def test_a_value_owns_what_it_holds_in_loops_helpers_threads_and_the_init_hook(fields):
    assert fields.out("call", "fields.add_up") == "10\n"
    for _ in range(2):
        assert json.loads(fields.out("call", "fields.rows_of_threads")) \
            == [{"x": i, f"n{i}": [i, f"t{i}"]} for i in range(500)] * 4
        assert fields.out("call", "fields.from_init") == '[{"x":1,"n1":[1,"t1"]}]\n'


def test_a_value_that_an_earlier_task_built_is_refused_and_its_copy_lasts(home):
    home.up("--slots", 1).publish(BUILD / "tests/libfields.so")
    assert [home.out("call", "fields.remember", copies) for copies in (1, 1, 0)] == ["7\n"] * 3
    assert "freed with the earlier task" in home.fails("call", "fields.remember", 0)


@needs_plain_build
def test_a_scope_bounds_the_memory_of_a_long_task(fields):
    assert fields.out("call", "fields.churn", 500000) == f"{sum(range(500000))}\n"
    workers = fields.shell("pgrep", "-P", fields.pid).out.split()
    assert workers and max(resident_mib(pid) for pid in workers) < 32


def test_a_tuple_that_json_cannot_hold_is_refused_by_name_and_stays(fields):
    for how, said in ("text", '"rows[0].b" cannot'), ("name", "its name is not UTF-8"):
        assert fields.out("call", "fields.write_odd", how) == "true\n"
        assert said in fields.fails("space", "take", "odd", "{}")
        assert fields.out("space", "purge", "odd", "--yes") == "1\n"


def test_a_result_that_json_cannot_hold_is_refused_by_name_on_every_path(fields):
    fields.run("queue", "bind", "q", "fields.odd")
    for how, said in (("text", '"rows[0].b" cannot be written as JSON: its text is not UTF-8'),
                      ("name", "its name is not UTF-8"), ("twice", "two of that name")):
        assert said in fields.fails("call", "fields.odd", how)
        assert said in fields.fails("map", "fields.odd", "--lines", "-", stdin=how)
        assert said in fields.run("map", "fields.odd", "--table", "-", stdin=f"how\n{how}\n",
                                  status=1).err
        assert said in fields.fails("job", "wait", fields.out("submit", "fields.odd", how).strip())
        assert said in fields.fails("cache", "get", "c", how, "--load", "fields.odd", status=2)
        fields.run("queue", "put", "q", how, "--reply-to", "r")
        assert said in fields.run("queue", "take", "r", "--wait", "30s", status=None).err


def test_a_listing_in_json_never_rewrites_what_is_not_utf_8(fields):
    fields.run("queue", "put", "q", stdin=b"caf\xe9")
    assert fields.json("queue", "peek", "q")[0]["body"] == {"$base64": "Y2Fm6Q=="}
    listener = fields.listen(GRID, "space", "notify", "odd", "{}", "--count", 2)
    for how in "text", "fine":
        fields.run("call", "fields.write_odd", how)
    out, err = listener.communicate(timeout=30)
    assert out.endswith('"b":"cafe"}]}\n') and out.count("rows") == 1 and '"rows[0].b"' in err


def random_value(rng, depth=0):
    """As its JSON is written."""
    def text():
        return "".join(rng.choices('a$\0\n"\\\x7f\x85é\u2028\ufeff😀 ', k=rng.randrange(4)))

    kind = rng.randrange(8 if depth < 4 else 6)
    if kind == 6:
        return [random_value(rng, depth + 1) for _ in range(rng.randrange(5))]
    if kind == 7:
        return {rng.choice([text().replace("\0", ""), "$$f64", "$$base64", ""]):
                random_value(rng, depth + 1) for _ in range(rng.randrange(5))}
    real = rng.choice([7.0, -0.0, 1e15, 1e22, 2.0**63, 5e-324, math.inf, -math.inf, math.nan,
                       struct.unpack("d", rng.randbytes(8))[0]])
    return [rng.choice([None, True, False]), text(),
            rng.choice([0, 7, 2**53 + 1, 2**63 - 1, -2**63]), rng.randrange(-2**63, 2**63),
            real if math.isfinite(real) else {"$f64": repr(real)},
            {"$base64": base64.b64encode(rng.randbytes(rng.randrange(5))).decode()}][kind]


def test_values_come_back_the_same_by_every_path(node):
    node.publish(BUILD / "tests/libshapes.so")
    rng = random.Random(os.environ.get("SEED", "1"))
    values = [[random_value(rng) for _ in range(4)] for _ in range(100)]
    lines = "".join(json.dumps(value, ensure_ascii=rng.random() < 0.5) + "\n" for value in values)

    def exactly(text):  # repr tells 7.0 from 7, and -0.0 from 0.0
        return sorted(repr(json.loads(line)) for line in text.rstrip("\n").split("\n"))

    expected = exactly(lines)
    assert exactly(node.out("map", "shapes.kept", "--lines", "-", stdin=lines)) == expected
    job = node.out("submit", "shapes.same_value", "--lines", "-", "--reply-to", "r", stdin=lines)
    assert exactly(node.out("job", "wait", job.strip())) == expected
    assert exactly(node.out("queue", "take", "r", "--count", 100, "--wait", "30s")) == expected
    node.run("space", "write", "s", "--lines", "-", stdin=lines)
    assert exactly(node.out("space", "take", "s", "null", "--all")) == expected

    whole = json.dumps(values)
    node.run("queue", "bind", "q", "shapes.same_value")
    node.run("queue", "put", "q", whole, "--reply-to", "r")
    assert exactly(node.out("queue", "take", "r", "--wait", "30s")) == exactly(whole)
    for key in [json.dumps(value) for value in values if len(json.dumps(value)) < 1024][:10]:
        assert exactly(node.out("cache", "get", "c", key, "--load", "shapes.same_value")) \
            == exactly(key)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@runs_once
def test_cxx_functions_take_and_return_containers(node, compiler):
    node.run("push", MODULES / "containers.cpp", "--", "-std=c++17", *STRICT, env={"CXX": compiler})
    for words, result in (
            (["scale", "[1, 2]", 2], "[2.0,4.0]"), (["scale", "[]", 2], "[]"),
            (["same_f32s", "[0.1]"], "[0.1]"), (["same_i64s", "[-1]"], "[-1]"),
            (["same_i32s", "[3]"], "[3]"), (["same_bytes", "a\n"], "a"), (["same_view", ""], ""),
            (["as_text", "é"], "é"), (["generic", "[1, 2]"], "2"), (["join", *"abcd"], "abcd"),
            (["total_f64s", "[1, 2]"], "3"), (["total_i32s", "[1, 2]"], "-3"),
            (["total_str", "four"], "4"), (["tail", "a" + "b" * 40], "b" * 40),
            (["tail", "ab"], "b"), (["head", "[1, 2]"], "[1.0]"),
            (["column", "[1, 2]", 0], "[[1.0],[2.0]]"), (["column", "[1, 2]", 1], "[[1.0],[2.0]]"),
            (["through_stubs", "[1, 2]", "x"], "x-ab6"),
            (["rows", 2], '[{"0":{"unit":"USD"}},{"1":{"unit":"USD"}}]')):
        assert node.out("call", f"containers.{words[0]}", *words[1:]) == result + "\n"
    assert "zero byte" in node.fails("call", "containers.as_text", stdin="a\0b")
    assert "argument 1 holds a zero byte" in node.out("call", "containers.through_stubs", "[]", "0")

    assert "is gone" in node.fails("call", "containers.gone_short", "a")
    assert "is gone" in node.fails("call", "containers.column", "[1, 2]", 2)
    for count in 1, 2, 3, 20, 100, 129, 1000, 5000, 40000, 300000:
        halves = "[" + ",".join(["0.5"] * count) + "]\n"
        assert node.out("call", "containers.in_static", count) == halves
        for words in ["gone", count, 0], ["gone", count, 1], ["gone_text", count], \
                ["gone_view", count]:
            assert "is gone" in node.fails("call", f"containers.{words[0]}", *words[1:])


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@runs_once
def test_a_container_of_another_type_is_refused_in_words(home, compiler):
    wrong = ["double a(std::vector<float>); GRID_FUNCTION(a, f64, f64s);",
             "double b(std::vector<double> &); GRID_FUNCTION(b, f64, f64s);",
             "std::string c(double); GRID_FUNCTION(c, f64s, f64);",
             "GRID_FUNCTION_AS(d, [](int) { return 1.0; }, f64, i64);"]
    (home.folder / "f.cpp").write_text("\n".join(["#include <grid/task.h>", *wrong]))
    said = home.shell(compiler, f"-I{BUILD}/include", "-fsyntax-only", "f.cpp", status=1).err
    errors = [line for line in said.splitlines() if "error:" in line]
    assert len(errors) == len(wrong)
    assert all("the type of the function differs from the one declared" in e for e in errors)


@runs_once
def test_a_bad_read_in_a_static_constructor_fails_each_task(node):
    (node.folder / "m.cpp").write_text("""#include <grid/task.h>
        GRID_MODULE("m", "1.0.0");
        static const double spread = grid_value_f64(grid_value_get(grid_null(), "spread"));
        GRID_FUNCTION_AS(f, [] { return spread; }, f64);""")
    node.run("push", "m.cpp")
    for _ in range(2):
        assert '"spread" is missing' in node.fails("call", "m.f")


@pytest.mark.parametrize("flags", [["gcc", "-O0"], ["g++", "-O2", "-flto", "-Wl,--gc-sections"],
                                   ["clang", "-O2", "-flto"], ["clang++", "-O0"]], ids=str)
@runs_once
def test_a_module_needs_level_two_only_if_it_uses_values(node, flags):
    for level, body in (1, "1"), (2, "grid_value_f64(grid_value_at(GRID_ARRAY(v), 0))"):
        (node.folder / "m.c").write_text(f"""#include <grid/task.h>
            GRID_MODULE("m", "{level}.0.0");
            static double f(struct grid_value v) {{ return {body}; }}
            GRID_FUNCTION(f, f64, value);""")
        node.shell(*flags, f"-I{BUILD}/include", "-shared", "-fPIC", "m.c", "-o", f"{level}.so")
        assert node.publish(f"{level}.so").out("call", "m.f", 2) == f"{level}\n"
        assert node.node()["level_in_use"] == level
