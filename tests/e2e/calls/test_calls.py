"""Calling tasks, and what becomes of those that misbehave."""
import os
import re
import signal

import pytest

from harness import GRID, MIB, MODULES, SANITIZED, Puppet, is_running, wait_for

PROBE_LINES = (MODULES / "probe.c").read_text().splitlines()
CRASH_LINE = 1 + next(i for i, line in enumerate(PROBE_LINES) if "the line of the crash" in line)

DEATHS = {"segv": "SIGSEGV", "abort": "SIGABRT", "assert": "SIGABRT", "exit": "exit(3)",
          "exit0": "exit(0)", "stack": "stack overflow", "input": "SIGSEGV", "thread": "SIGSEGV"}
if not SANITIZED:  # which leaves no cap on memory
    DEATHS["memory"] = "ran out of memory (the cap is 300MiB"


def test_a_function_takes_arguments_and_prints_its_result(grid):
    assert grid.out("call", "demo.add", 3, 4) == "7\n"
    assert grid.out("call", "demo.add", -0.1, "--timeout", "20s", -0.2) == "-0.30000000000000004\n"
    assert grid.out("--timeout", "20s", "call", "probe.describe", -1, 2, 3.5, "true", "--", "-x") \
        == "-1|2|3.5|1|-x\n"


def test_a_bytes_task_takes_an_argument_or_stdin_unchanged(grid):
    noise = bytes(range(256)) * 5000
    assert grid.out("call", "demo.echo", "a b") == "a b"
    assert grid.run("call", "demo.echo", stdin=noise).stdout == noise
    assert "demo.echo failed: nothing to echo" in grid.fails("call", "demo.echo")


@pytest.mark.parametrize("words, status, message", [
    (["demo.add", 3], 2, "(f64, f64) -> f64 takes 2 arguments"),
    (["demo.add", 3, "x"], 2, "argument 2, 'x'"),
    (["demo.echo", "a", "b"], 2, "quote them as one"),
    (["demo"], 2, "expected MODULE.TASK"),
    (["demo.ad", 1, 2], 1, "did you mean add?"),
    (["dmeo.add", 1, 2], 1, "did you mean demo?"),
    (["demo.multiply", 1, 2], 1, "it has add, echo"),
    (["demo@2.0.0.add", 1, 2], 1, "no version '2.0.0'"),
    (["demo.add", 1, 2, "--timeout", "5x"], 2, "invalid --timeout '5x': expected a duration"),
    (["probe.halve", 3], 1, "probe.halve failed: 3 is odd"),
])
def test_a_refusal_names_the_value_and_the_remedy(grid, words, status, message):
    assert message in grid.fails("call", *words, status=status)


@pytest.mark.parametrize("size", [64 * MIB, 64 * MIB + 1])
def test_a_call_may_be_larger_than_a_packet(grid, size):
    assert grid.out("call", "probe.size", stdin=bytes(size)) == str(size)
    assert len(grid.run("call", "probe.zeros", size).stdout) == size
    assert Puppet(grid).call("probe.size", f"@{size}") == ("ok", str(size))
    assert grid.out("map", "probe.size", "--blocks", size, stdin=bytes(size)) == str(size)


def test_a_job_at_the_limit_passes_and_one_byte_more_fails(grid):
    limit = 64 * MIB
    fitting, too_large = (grid.out("submit", "probe.size", stdin=bytes(limit)),
                          grid.out("submit", "--attempts", 1, "probe.zeros", limit + 1))
    assert grid.out("job", "wait", fitting.strip()) == str(limit)
    for said in (grid.fails("submit", "probe.size", stdin=bytes(limit + 1)),
                 grid.fails("job", "wait", too_large.strip())):
        assert f"{limit + 1} bytes" in said and f"limit of {limit} bytes" in said


def test_what_a_task_prints_reaches_stderr_even_from_a_nested_call(grid):
    expected = "out a\nerr a\nlog a\nraw a\nunfinished a;"
    for words in (["probe.speak", "a"], ["probe.relay", "probe.speak a"]):
        done = grid.run("call", *words)
        assert (done.out, done.err) == ("a", expected)


def test_a_tasks_text_cannot_steer_the_terminal(grid):
    assert "\\x1b[2J\n    grid: fake" in grid.fails("call", "probe.fail", "\033[2J\ngrid: fake")
    _, screen = grid.at_terminal("call", "probe.die", "\033]0;title\007")
    assert "ran \\x1b]0;title\\x07" in screen


def test_init_runs_once_a_worker_unless_a_fresh_one_is_asked_for(grid):
    assert [grid.out("call", "probe.count") for _ in range(3)] == ["1001\n", "1002\n", "1003\n"]
    assert grid.out("call", "probe.count", "--fresh") == "1001\n"
    assert [grid.out("call", "probe.count_fresh") for _ in range(2)] == ["1001\n", "1001\n"]
    assert grid.out("call", "probe.count") == "1004\n"


def test_an_idle_worker_tears_down_and_leaves_nothing(probed):
    grid = probed("--idle-timeout", "300ms", "--log-level", "debug")
    grid.run("call", "probe.count")
    wait_for(lambda: grid.node()["workers"] == 0)
    assert "teardown after 1 calls" in grid.log()
    wait_for(lambda: not os.listdir(grid.data / "scratch"))


@pytest.mark.parametrize("how", DEATHS)
def test_a_crash_names_its_cause(grid, how):
    assert DEATHS[how] in grid.fails("call", "probe.die", how, status=4)
    assert grid.out("call", "probe.die", "fine") == "fine"


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_crash_names_function_file_and_line(node, compiler):
    node.run("push", MODULES / "probe.c", env={"CC": compiler})
    said = node.fails("call", "probe.die", "segv", status=4)
    assert re.search(rf"at address 0x0\n +in write_nowhere at \S*probe.c:{CRASH_LINE}\n +in die ",
                     said)


def test_a_crash_keeps_its_trace_and_output_in_awkward_cases(grid):
    said = grid.fails("call", "probe.die", "null-call", status=4)
    assert re.search(r"in die at \S*probe.c:\d+", said)
    assert grid.fails("call", "probe.die", "mid-line", status=4).startswith("so far\ngrid: ")


def test_a_module_can_ask_for_a_larger_stack(grid):
    assert "GRID_NEEDS_STACK" in grid.fails("call", "probe.die", "large-frame", status=4)
    roomy = grid.build("probe.c", "-DSTACK=32<<20", NAME="roomy")
    grid.publish(roomy).run("call", "roomy.die", "large-frame")
    grid.run("run", "--local", roomy, "die", "large-frame")


def test_what_a_task_does_to_its_process_does_not_reach_the_next(probed):
    done = probed("--slots", 1).run("map", "probe.litter", "--lines", "-", stdin="\n\nfclose\n\n")
    assert (done.out, done.err) == ("1 1 0\n" * 4, "littering\n" * 4)


def test_no_call_waits_for_the_teardown_of_a_worker_that_a_task_has_spoilt(home):
    node = home.up("--slots", 1).publish(home.build("probe.c", "-DSLOW_TEARDOWN=600000"))
    assert node.out("map", "probe.litter", "--lines", "-", "--timeout", "20s",
                    stdin="\nfclose\n\n\n") == "1 1 0\n" * 4
    node.kill()


def test_workers_that_are_slow_to_retire_do_not_pile_up(home):
    node = home.up("--slots", 1).publish(home.build("probe.c", "-DSLOW_TEARDOWN=400"))
    node.run("map", "probe.echo", "--range", "1:15", "--fresh")
    assert node.node()["workers"] <= 6


def test_a_crash_with_no_debug_information_still_names_the_signal(node):
    node.publish(node.build("probe.c", "-s"))
    assert re.search("SIGSEGV.*build with -g", node.fails("call", "probe.die", "segv", status=4),
                     re.DOTALL)


def test_crashes_among_good_tasks_fail_alone_and_nothing_runs_twice(grid):
    items = [f"good{i}" for i in range(300)]
    for place, how in enumerate(DEATHS):
        items.insert(20 + 30 * place, how)
    done = grid.run("map", "probe.die", "--lines", "-", "--keep-going", stdin="\n".join(items),
                    status=4)
    good = [item for item in items if item not in DEATHS]
    assert done.out.split() == good
    assert sorted(re.findall(r"^ran (\w+)$", done.err, re.MULTILINE)) == sorted(good)
    for how, cause in DEATHS.items():
        assert re.search(rf"\('{how}'\): probe.die crashed: .*{re.escape(cause)}", done.err)


def test_a_task_that_ignores_everything_is_killed_and_its_slot_reused(probed):
    grid = probed("--slots", 1)
    grid.run("call", "probe.count")
    said = grid.fails("call", "probe.stubborn", "", "--timeout", "500ms", status=5)
    assert "timed out after" in said
    assert grid.out("call", "probe.count") == "1001\n"
    assert not is_running(int(said.split()[1]))


def test_a_task_that_heeds_the_flag_keeps_its_worker(probed):
    grid = probed("--slots", 1)
    grid.run("call", "probe.count")
    grid.fails("call", "probe.patient", "", "--timeout", "200ms", status=5)
    assert grid.out("call", "probe.count") == "1002\n"


def test_a_tasks_own_time_limit_counts_from_its_start(probed):
    grid = probed("--slots", 1)
    client = Puppet(grid)
    client.start(1, "probe.nap", 600)
    client.start(2, "probe.nap_briefly", 1)
    assert client.collect(2)[0] == "ok"
    assert "timed out after 300ms" in grid.fails("call", "probe.nap_briefly", 20000, status=5)


def test_the_reply_to_a_cancel_says_which_won(probed):
    grid = probed("--slots", 1)
    client = Puppet(grid)
    client.start(1, "probe.echo", "finished")
    client.start(2, "probe.chatter", 0)
    assert client.collect(2) == ("ok", "0")
    client.start(3, "probe.nap", 20000)
    client.start(4, "probe.echo", "queued")
    client.start(5, "probe.flagged", 1)
    wait_for(lambda: grid.node()["calls"] == 3)
    for number in (1, 4, 3):
        client.do("cancel", number)
    assert client.collect(1) == ("ok", "finished")
    assert client.collect(4) == ("cancelled", "probe.echo was cancelled before it started")
    assert client.collect(3) == ("cancelled", "probe.nap was cancelled while it ran")
    assert client.collect(5) == ("ok", "0")
    client.finish()


@pytest.mark.parametrize("words", [["call", "probe.stubborn", ""],
                                   ["map", "probe.stubborn", "--range", "1:1000"]])
def test_ctrl_c_cancels_the_remote_work(grid, words):
    command = grid.start(GRID, *words)
    worker = int(command.stderr.readline().split()[1])
    command.send_signal(signal.SIGINT)
    assert command.wait(30) == -signal.SIGINT
    wait_for(lambda: not is_running(worker) and grid.node()["calls"] == 0)


def test_quick_tasks_are_taken_back_from_behind_a_slow_one(grid):
    client = Puppet(grid)
    grid.run("map", "probe.nap", "--lines", "-", stdin="0\n" * 2000)  # so it is thought quick
    command = grid.start(GRID, "map", "probe.nap", "--lines", "-")
    command.stdin.write("60000\n" + "0\n" * 500)
    command.stdin.close()
    wait_for(lambda: grid.node()["finished"] == 2500)
    assert client.call("demo.echo", "free") == ("ok", "free")


def overlap(spans):
    return max(sum(begin <= moment < end for begin, end in spans) for moment, _ in spans)


def test_tasks_fill_the_slots_and_no_more(probed):
    grid = probed("--slots", 3)
    client = Puppet(grid)
    tasks = ["span"] * 7 + ["span_wide"] + ["span"] * 4
    for number, task in enumerate(tasks):
        client.start(number, f"probe.{task}", 400)
    spans = [tuple(map(int, client.collect(n)[1].split())) for n in range(len(tasks))]
    assert overlap(spans) == 3
    begin, end = spans.pop(7)
    assert all(other_end <= begin or other_begin >= end for other_begin, other_end in spans)


def test_a_modules_own_function_wins_over_a_librarys(grid):
    assert SANITIZED or grid.out("call", "probe.crc32") == "42\n"
    grid.publish(grid.build("probe.c", "-Wl,-Bsymbolic", NAME="bound"))
    assert grid.out("call", "bound.crc32") == "42\n"


def test_modules_may_use_threads_openmp_and_system_libraries(probed):
    grid = probed("--slots", 3)
    grid.publish(grid.build("parallel.c", "-fopenmp", "-lz"))
    assert [grid.out("call", f"parallel.{task}") for task in ("wide", "narrow")] == ["3\n", "1\n"]
    assert grid.out("map", "parallel.round_up", "--lines", "-", stdin="false\ntrue\nfalse") \
        == "0\n" * 3
    assert grid.out("call", "parallel.cube_root", -8) == "-2\n"
    assert grid.out("call", "parallel.checksum", "123456789") == f"{0xcbf43926}\n"


@pytest.mark.parametrize("files", [12, -12])
def test_a_worker_that_overfills_its_scratch_folder_is_killed(probed, files):
    grid = probed("--scratch-size", "8MiB")
    assert "past the limit of 8MiB" in grid.fails("call", "probe.hoard", files)
    wait_for(lambda: not os.listdir(grid.data / "scratch"))


def test_no_task_is_killed_for_what_an_earlier_one_left_in_scratch(probed):
    client = Puppet(probed("--slots", 1, "--scratch-size", "2MiB"))
    while client.call("probe.hoard", "3.")[0] != "ok":  # unless the audit catches it in the act
        pass
    assert client.call("probe.nap", 1000)[0] == "ok"
