"""A map's small items travel together, and each still runs, fails and is timed by itself."""
import os
import random
import re
from collections import Counter

import pytest

from clusters import Cluster
from conftest import PROBE
from harness import GRID

SEED = int(os.environ.get("SEED", 1))


@pytest.mark.parametrize("where, order", [("alone", ()), ("alone", ("--unordered",)),
                                          ("shared", ("--unordered",)), ("elsewhere", ())])
def test_crashes_at_random_places_fail_only_their_items_and_nothing_runs_twice(homes, where, order):
    cluster = Cluster(homes, "--slots", 2)
    founder = cluster.founder.publish(PROBE)
    second = founder if where == "alone" else cluster.join()
    place = ("--node", second.address) if where == "elsewhere" else ()
    rng = random.Random(f"{SEED} {where} {order}")
    lines = [f"{number}\0" + "x" * rng.choice([0] * 200 + [3000, 20_000]) for number in range(2500)]
    first = rng.randrange(len(lines) - 1)
    crashed = {first, first + 1, *rng.sample(range(len(lines)), 4)}
    for index in crashed:
        lines[index] = rng.choice(["exit", "exit0"])
    done = founder.run("map", "probe.die", "--lines", "-", "--keep-going", *order, *place,
                       stdin="\n".join(lines), status=4)
    sound = [line for index, line in enumerate(lines) if index not in crashed]
    printed = [line.split("\t")[-1] for line in done.out.splitlines()]
    assert Counter(printed) == Counter(sound) and (order or printed == sound)
    assert Counter(re.findall(r"ran (\w+)\n", done.err)) == Counter(
        line.split("\0")[0] for line in sound)
    assert sorted(map(int, re.findall(r"line (\d+) .*crashed", done.err))) == sorted(
        index + 1 for index in crashed)


def test_a_crash_in_a_chunk_is_replayed_with_its_own_input(grid):
    said = grid.run("map", "probe.die", "--lines", "-", status=4,
                    stdin="ok\n" * 700 + "assert\n" + "ok\n" * 300).err
    replayed = grid.run("replay", re.search(r"grid replay (\w+)", said)[1], status=4)
    assert '"assert"' in replayed.err and "ran ok" not in replayed.err


def test_slow_items_among_quick_ones_use_every_slot_and_time_out_alone(grid):
    grid.run("map", "probe.span", "--lines", "-", stdin="0\n" * 500)  # so the task seems quick
    done = grid.run("map", "probe.span", "--lines", "-", "--keep-going", "--timeout", "1s",
                    stdin="0\n" * 300 + "400\n400\n" + "0\n" * 300 + "60000\n" + "0\n" * 300,
                    status=None)
    spans = [tuple(map(int, line.split())) for line in done.out.splitlines()]
    assert len(spans) == 902 and re.findall(r"line (\d+) .*timed out", done.err) == ["603"]
    assert max(spans[300][0], spans[301][0]) < min(spans[300][1], spans[301][1])


def test_an_unordered_map_goes_past_an_item_that_never_ends_and_says_what_is_missing(grid):
    (grid.folder / "naps").write_text("0\n60000\n" + "0\n" * 9000)
    mapping = grid.start(GRID, "map", "probe.which", "--lines", "naps", "--unordered")
    assert {mapping.stdout.readline() for _ in range(9001)} == {"0\t1.0.0\n"}
    mapping.terminate()
    assert "some items after line 1 ('0') have no result" in mapping.stderr.read()


def test_unordered_results_keep_their_files_and_rows_and_blocks_are_not_shuffled(grid):
    grid.run("map", "probe.square", "--range", "1:300", "--unordered", "--out", "squares")
    assert {int(path.name): int(path.read_text()) for path in (grid.folder / "squares").iterdir()} \
        == {number: number**2 for number in range(1, 301)}
    done = grid.run("map", "probe.halve", "--table", "-", "--unordered", "--failures", "odd.csv",
                    stdin="n\n2\nthree\n5\n8\n", status=None)
    assert sorted(done.out.splitlines()) == ["2,1", "8,4", "n,result"]
    assert sorted((grid.folder / "odd.csv").read_text().split()) == ["5", "n", "three"]
    assert "would shuffle" in grid.fails("map", "probe.echo", "--blocks", "1KiB", "--unordered",
                                         status=2)


@pytest.mark.parametrize("first, last", [(-2**63, -2**63 + 2), (-11, 11), (2**63 - 3, 2**63 - 1)])
def test_a_ranges_numbers_reach_a_function_and_come_back_as_they_are(grid, first, last):
    done = grid.run("map", "probe.halve", f"--range={first}:{last}", "--label", "--keep-going",
                    status=None)
    assert done.out == "".join(f"{n}\t{n // 2}\n" for n in range(first, last + 1) if n % 2 == 0)
