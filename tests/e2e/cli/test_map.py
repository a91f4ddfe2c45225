"""grid map."""
import gzip
import os
import random
import re
import signal
import time

import pytest

from clusters import Cluster
from conftest import PROBE
from harness import BUILD, GRID, MIB, needs_plain_build, resident_mib, wait_for


def test_a_range_is_inclusive_and_in_order(grid):
    assert grid.out("map", "demo.echo", "--range", "-2:2") == "-2\n-1\n0\n1\n2\n"
    assert grid.out("map", "probe.square", "--range", "1:50000") \
        == "".join(f"{n * n}\n" for n in range(1, 50001))
    assert grid.out("map", "probe.square", "--range", "2:3", "--label") == "2\t4\n3\t9\n"


def test_results_keep_their_order_when_tasks_do_not(grid):
    naps = [str(random.Random(n).choice([0, 0, 0, 30])) for n in range(60)]
    printed = grid.out("map", "probe.flagged", "--lines", "-", "--label", stdin="\n".join(naps))
    assert [line.split("\t")[0] for line in printed.splitlines()] == naps


@pytest.mark.parametrize("text", [
    b"1 2\n3 4\n", b"1 2\r\n3 4\r\n", b"\xef\xbb\xbf1 2\r\n3 4", b"\n  1\t2 \n\n \t\n3   4\n\n"])
def test_arguments_as_people_save_them_give_the_clean_results(grid, text):
    (grid.folder / "pairs.txt").write_bytes(text)
    assert grid.out("map", "demo.add", "--lines", "pairs.txt") == "3\n7\n"


def test_to_a_bytes_task_spaces_and_blank_lines_count(grid):
    assert grid.out("map", "probe.size", "--lines", "-", stdin=b"\xef\xbb\xbf a \r\n\r\nb") \
        == "3\n0\n1\n"


def test_utf16_is_refused_with_the_reason(grid):
    said = grid.fails("map", "demo.add", "--lines", "-", stdin="1 2\n".encode("utf-16"))
    assert "stdin: the text is UTF-16" in said


def test_results_come_while_the_input_is_still_open(grid):
    command = grid.start(GRID, "map", "demo.add", "--lines", "-")
    for n in range(3):
        print(n, 1, file=command.stdin, flush=True)
        assert command.stdout.readline() == f"{n + 1}\n"


def test_blocks_through_gzip_make_a_file_that_gzip_reads(grid):
    grid.publish(BUILD / "lib/grid/plugins/gzip.so")
    plain = b"\xef\xbb\xbf" + random.Random(1).randbytes(MIB) + b"line\r\n" * 700000
    packed = grid.run("map", "gzip.compress", "--blocks", "256KiB", stdin=plain).stdout
    assert gzip.decompress(packed) == plain and len(packed) < len(plain) / 3
    assert grid.out("map", "probe.size", "--blocks", "4", stdin="0123456789") == "442"


def test_blocks_at_the_size_limit_pass(grid):
    assert grid.out("map", "probe.size", "--blocks", "64MiB", stdin=bytes(193 * MIB)) \
        == str(64 * MIB) * 3 + str(MIB)


def test_a_map_stops_at_the_first_failure_and_names_it(grid):
    done = grid.run("map", "probe.halve", "--lines", "-", stdin="2\n\n4\n5\n6\n", status=1)
    assert done.out == "1\n2\n"
    assert "line 4 ('5'): probe.halve failed: 5 is odd" in done.err and "--keep-going" in done.err


def test_failures_are_saved_for_a_rerun(grid):
    done = grid.run("map", "probe.halve", "--lines", "-", "--failures", "failed",
                    stdin="2\n3\nx\n4\n", status=1)
    assert done.out == "1\n2\n"
    assert "line 3 ('x'): argument 1" in done.err and "2 of 4 items failed" in done.err
    assert (grid.folder / "failed").read_text() == "3\nx\n"
    assert "it is the input" in grid.fails("map", "probe.halve", "--lines", "failed",
                                           "--failures", "failed", status=2)
    assert grid.out("map", "demo.echo", "--lines", "failed") == "3\nx\n"


def test_a_rerun_of_lines_does_not_overwrite_another_lines_result(grid):
    grid.run("map", "probe.halve", "--lines", "-", "--out", "out", "--failures", "failed",
             stdin="2\n3\n", status=1)
    assert "another --out" in grid.fails("map", "probe.square", "--lines", "failed", "--out", "out")
    assert (grid.folder / "out/1").read_text() == "1\n"


def test_an_unfinished_map_says_where_it_got_to(grid):
    command = grid.start(GRID, "map", "probe.nap", "--lines", "-", "--failures", "failed")
    print("0\n1\n60000", file=command.stdin, flush=True)
    assert command.stdout.readline() and command.stdout.readline()
    command.send_signal(signal.SIGINT)
    assert "after line 2 ('1') have no result, and are not among the saved" in command.stderr.read()


def test_a_map_exits_as_its_first_failure_would(grid):
    grid.run("map", "probe.relay", "--lines", "-", "--keep-going", "--timeout", "1s", status=5,
             stdin="probe.nap 20000\nprobe.fail x\n")


def test_an_items_timeout_does_not_count_its_wait(probed):
    grid = probed("--slots", 1)
    grid.run("map", "probe.nap", "--lines", "-", "--timeout", "1s", stdin="100\n" * 15)


def make_tree(grid):
    for name, text in {"b": "22", "a": "1", "sub/a": "333", "new\nline\033": "4444"}.items():
        path = grid.folder / "in" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def test_files_are_labelled_by_path(grid):
    make_tree(grid)
    assert grid.out("map", "probe.size", "--files", "in/") \
        == "in/a\t1\nin/b\t2\nin/new\\x0aline\\x1b\t4\nin/sub/a\t3\n"
    done = grid.run("map", "probe.square", "--files", "-", "--keep-going", status=1,
                    stdin="in/b\r\n\r\nmissing\r\nin/a")
    assert done.out == "in/b\t484\nin/a\t1\n" and "missing: cannot open" in done.err


def test_a_rerun_of_failed_files_writes_to_the_same_places(grid):
    make_tree(grid)
    grid.run("map", "probe.halve", "--files", "in", "--out", "out", "--failures", "failed",
             status=1)
    assert sorted(os.listdir(grid.folder / "out")) == ["b", "new\nline\033"]
    grid.run("map", "probe.square", "--files", "failed", "--out", "out")
    assert [(grid.folder / "out" / name).read_text() for name in ("a", "b", "sub/a")] \
        == ["1\n", "11\n", "110889\n"]


def test_results_never_overwrite_inputs_or_leave_their_folder(grid):
    make_tree(grid)
    assert "overwrite" in grid.fails("map", "probe.size", "--files", "in", "--out", "./in",
                                     status=2)
    assert "overwrite" in grid.fails("map", "probe.size", "--files", "-", "--out", ".",
                                     stdin="in/b")
    grid.run("map", "probe.size", "--files", "-", "--out", "out", stdin="in/../in/b")
    grid.run("map", "probe.size", "--files", "in", "--out", "in/sizes")
    assert (grid.folder / "in/b").read_text() == "22"
    assert not (grid.folder / "in/sizes/sizes").exists()


def test_a_result_overwrites_no_other_items_result_or_input(grid):
    make_tree(grid)
    said = grid.fails("map", "probe.size", "--files", "-", "--out", "out",
                      stdin="in/./a\nin/./a\nin/sub/./a\n")
    assert "in/sub/./a would overwrite" in said and (grid.folder / "out/a").read_text() == "1"
    (grid.folder / "in/in").mkdir()
    (grid.folder / "in/in/b").write_text("1")
    assert "overwrite" in grid.fails("map", "probe.size", "--files", "in", "--out", ".", status=2)
    assert (grid.folder / "in/b").read_text() == "22"


def test_a_result_replaces_an_old_result_but_no_listed_file(grid):
    make_tree(grid)
    grid.run("map", "probe.size", "--files", "-", "--out", "out", stdin="in/b\n")
    (grid.folder / "out/in/b").write_text("precious")
    gap = "\n" * 2 * 1024 * 1024
    for listing in "out/in/b\nin/b\n", "in/b\n" + gap + "./out/in/b":
        assert "another input, out/in/b" in grid.fails("map", "probe.size", "--files", "-", "--out",
                                                       "out", stdin=listing)
        assert (grid.folder / "out/in/b").read_text() == "precious"
    job = grid.out("submit", "probe.size", "--files", "-", stdin="in/b\nout/in/b\n").strip()
    assert "another input, out/in/b" in grid.fails("job", "wait", job, "--out", "out")
    for _ in range(2):
        grid.run("job", "wait", job, "--out", "elsewhere")
    grid.run("map", "probe.size", "--files", "-", "--out", "out", stdin=f"in/b\n{gap}in/sub/a")
    assert [(grid.folder / "out/in" / name).read_text() for name in ("b", "sub/a")] == ["2", "3"]


def test_a_maps_own_output_is_not_its_input(grid):
    make_tree(grid)
    grid.shell("sh", "-c", "grid map probe.size --files in/sub --failures in/sub/f >in/sub/o")
    assert (grid.folder / "in/sub/o").read_text() == "in/sub/a\t3\n"
    said = grid.shell("sh", "-c", "grid map demo.echo --lines in/b >>in/b", status=2, timeout=20)
    assert "it is the input" in said.err and (grid.folder / "in/b").read_text() == "22"


@needs_plain_build
def test_two_hundred_thousand_files(grid):
    folder = grid.folder / "many"
    folder.mkdir()
    for size in range(10):
        (grid.folder / str(size)).write_bytes(bytes(size))
    for n in range(200_000):
        os.link(grid.folder / str(n % 10), folder / f"{n:06}")
    assert grid.out("map", "probe.size", "--files", "many") \
        == "".join(f"many/{n:06}\t{n % 10}\n" for n in range(200_000))
    grid.shell("rm", "-r", folder)


@needs_plain_build
@pytest.mark.parametrize("words", [["demo.echo", "--range", "1:1000000000"],
                                   ["probe.zeros", "--range", "4000000:5000000"]])
def test_a_reader_that_stalls_holds_the_map_back(grid, words):
    command = grid.start(GRID, "map", *words)
    command.stdout.buffer.read(10 * MIB)
    wait_for(lambda: grid.node()["finished"] == grid.node()["finished"] and not grid.node()["busy"])
    assert resident_mib(command.pid) < 100 and resident_mib(grid.pid) < 150
    command.stdout.close()
    assert command.wait(30) == -signal.SIGPIPE and command.stderr.read() == ""
    wait_for(lambda: grid.node()["calls"] == 0)


def test_a_terminal_gets_a_progress_bar_with_rate_and_time_left(grid):
    status, screen = grid.at_terminal("map", "probe.nap", "--range", "50:90", "--out", "out")
    assert status == 0 and screen.endswith("\r\033[K")
    assert re.search(r"\[#+ +\] +\d+% \d+ done, [\d.]+/s, \d+:\d\d left", screen)
    assert grid.run("map", "probe.nap", "--range", "200:203").err == ""


@pytest.mark.parametrize("words, message", [
    (["demo.echo"], "exactly one of"),
    (["demo.echo", "--range", "1:2", "--lines", "-"], "exactly one of"),
    (["demo.echo", "--range", "5:1"], "invalid --range '5:1'"),
    (["demo.echo", "--range", "1-5"], "invalid --range '1-5'"),
    (["demo.add", "--range", "1:5"], "the function takes 2"),
    (["demo.add", "--blocks", "1KiB"], "for a bytes task"),
    (["demo.echo", "--blocks", "1000000GiB"], "over the limit"),
    (["demo.echo", "--blocks", "1KiB", "--keep-going"], "would leave a hole"),
])
def test_wrong_usage_is_explained(grid, words, message):
    assert message in grid.fails("map", *words, status=2)


def test_results_that_grow_wait_in_the_node_for_a_slow_reader(grid):
    (grid.folder / "sizes").write_text("1\n" * 3000 + f"{4 << 20}\n" * 150)
    mapping = grid.start(GRID, "map", "probe.zeros", "--lines", "sizes")
    counts = []

    def has_stalled():
        time.sleep(0.2)
        counts.append(grid.node()["finished"])
        return counts[-1] > 3000 and counts[-3:] == counts[-1:] * 3

    wait_for(has_stalled)
    assert counts[-1] < 3100
    size = sum(iter(lambda: len(mapping.stdout.buffer.read(1 << 20)), 0))
    assert mapping.wait() == 0 and size == 3000 * 2 + 150 * ((4 << 20) + 1)


@needs_plain_build
@pytest.mark.parametrize("where", ["alone", "shared", "elsewhere"])
def test_results_that_grow_fill_neither_the_client_nor_a_node(homes, where):
    cluster = Cluster(homes, "--slots", 2)
    founder = cluster.founder.publish(PROBE)
    second = founder if where == "alone" else cluster.join()
    place = ("--node", second.address) if where == "elsewhere" else ()
    (founder.folder / "sizes").write_text("1\n" * 8000 + f"{4 * MIB}\n" * 100)
    mapping = founder.start(GRID, "map", "probe.zeros", "--lines", "sizes", *place)
    read = mapping.stdout.buffer.read
    assert read(8000 * 2) == b"\0\n" * 8000
    wait_for(lambda: all(node["busy"] == 0 for node in founder.json("status")["nodes"]))
    for _ in range(99):
        assert read(4 * MIB + 1) == bytes(4 * MIB) + b"\n"
    peaks = [resident_mib(process.pid) for process in (mapping, founder, second)]
    assert len(read()) == 4 * MIB + 1 and mapping.wait() == 0
    assert max(peaks) < 128, peaks
