"""What one task leaves in its worker does not reach the next, and what a worker may use."""
import os
import re

import pytest

from harness import Puppet, build_once, needs_plain_build, needs_sandbox

CHANGES = ("chdir fchdir umask mask pending handler handler alarm itimer timer dup2 freopen "
           "close stream nonblock round flags setenv clearenv thread").split()
EITHER_WAY = pytest.mark.parametrize("options", [(), ("--no-sandbox",)], ids=["usual", "open"])


@pytest.fixture(scope="session")
def untidy(tmp_path_factory):
    return build_once(tmp_path_factory, "untidy")


@pytest.fixture
def lone(home, untidy):
    """Starts a node with one slot, and so one worker at a time."""
    return lambda *options: home.up("--slots", 1, *options).publish(untidy)


def mapped(node, task, lines, **how):
    return node.run("map", f"untidy.{task}", "--lines", "-", stdin="\n".join(lines), **how)


@EITHER_WAY
def test_each_task_finds_the_process_as_the_init_hook_left_it(lone, options):
    node = lone(*options)
    changes = ["limit" if options else "close-all", *CHANGES, "nothing"]
    done = mapped(node, "litter", changes)
    pid = node.out("call", "untidy.pid").strip()
    found = f"{pid} folder=1 mask=1 timers=1 fds=1 float=1 env=1 umask=27"
    assert list(zip(["", *changes], done.out.splitlines())) \
        == [(before, found) for before in ["", *changes[:-1]]]
    assert done.err == "out\nerr\n" * len(changes)


def system_calls(node, pid, action):
    """Those that a process makes meanwhile, but for its waits and wake-ups."""
    trace = node.folder / "trace"
    waits = "futex,write,clock_gettime,sched_yield"
    tracer = node.start("strace", "-o", trace, "-e", f"trace=!{waits}", "-p", pid)
    if "attached" not in tracer.stderr.readline():
        pytest.skip("this user may not trace a worker")
    action()
    tracer.terminate()
    tracer.wait()
    return re.findall(r"^(\w+)\(", trace.read_text(), re.MULTILINE)


@needs_plain_build
@pytest.mark.parametrize("options", [
    pytest.param((), marks=needs_sandbox),
    pytest.param(("--no-sandbox",), marks=pytest.mark.skipif(
        os.uname().machine != "x86_64", reason="the kernel may lack syscall user dispatch"))])
def test_a_task_that_changes_nothing_costs_no_system_call(lone, options):
    node = lone(*options)
    mapped(node, "litter", CHANGES[:-1] if options else CHANGES)
    client = Puppet(node)
    pid = int(node.out("call", "untidy.pid"))
    client.call("untidy.echo", "x")
    made = system_calls(node, pid, lambda: [client.call("untidy.echo", "x") for _ in range(50)])
    assert set(made) <= {"restart_syscall"}
    assert "chdir" in system_calls(node, pid, lambda: mapped(node, "litter", ["umask", "nothing"]))


@needs_plain_build
@needs_sandbox
def test_listening_for_output_that_never_comes_costs_no_system_call(lone):
    node = lone()
    assert mapped(node, "print_by", ["writev word"]).err == "word\n"
    pid = int(node.out("call", "untidy.pid"))
    made = system_calls(node, pid, lambda: mapped(node, "echo", ["x"] * 50))
    assert set(made) <= {"restart_syscall"}


@pytest.mark.parametrize("way", ["writev", "pwritev2", "dup", "dup2", "fcntl", "open"])
def test_output_reaches_its_own_caller_by_whatever_way_it_is_written(lone, way):
    node = lone()
    words = [f"word{i}" for i in range(300)]
    assert mapped(node, "print_by", [f"{way} {word}" for word in words]).err.split() == words


@needs_plain_build
def test_a_thread_may_have_the_least_stack(lone):
    assert lone().out("call", "untidy.start_least_thread") == "true\n"


def test_one_message_of_a_bound_queue_finds_no_file_of_another(lone):
    node = lone()
    node.run("queue", "bind", "leave", "untidy.leave_file")
    node.run("queue", "bind", "look", "untidy.has_file")
    assert node.out("queue", "request", "leave", "note 1 0") == "true"
    assert node.out("queue", "request", "look", "note") == "false"


@EITHER_WAY
def test_signals_interrupt_only_what_they_would_in_a_plain_program(lone, options):
    node = lone(*options)
    assert mapped(node, "interrupted", ["sigsuspend", "ppoll", "pselect", "epoll_pwait"]).out \
        == "true\n" * 4
    assert node.out("call", "untidy.failures_under_signals", 300) == "0\n"


@EITHER_WAY
def test_no_caller_finds_anothers_files_and_the_init_hooks_stay(lone, options):
    node = lone(*options)
    pid = node.out("call", "untidy.pid")
    for name in "file", "folder/file", "tables/file":
        assert node.out("call", "untidy.leave_file", name, 1, 0) == "true\n"
        assert mapped(node, "has_file", [name, "folder", "tables/init"]).out \
            == "false\nfalse\ntrue\n"
    for task, words, result in ("leave_file", [1, 0], "true\n"), ("has_file", [], "false\n"):
        job = node.out("submit", f"untidy.{task}", "file", *words).strip()
        assert node.out("job", "wait", job) == result
    assert node.out("call", "untidy.pid") == pid


@pytest.mark.parametrize("name", ["file", "-"])
def test_no_task_is_charged_for_the_files_of_those_before_it(lone, name):
    node = lone("--scratch-size", "4MiB")
    items = [f"{name}{i} 3000 {300 if i > 3 else 0}" for i in range(6)]
    assert mapped(node, "leave_file", items).out == "true\n" * 6


@EITHER_WAY
def test_no_caller_gets_the_output_or_crash_of_a_thread_that_another_left(lone, options):
    node = lone(*options)
    for what in "sleep print", "sleep crash", "spin print", "spin crash":
        assert node.out("call", "untidy.leave_thread", what) == "true\n"
        done = node.run("call", "untidy.be_next")
        assert (done.out, done.err) == ("true\n", "")
    assert mapped(node, "leave_thread", ["sleep crash"] * 10).out == "true\n" * 10


@EITHER_WAY
def test_threads_that_have_ended_or_are_idle_cost_no_worker(lone, options):
    node = lone(*options)
    pids = mapped(node, "use_threads", ["joined", "pool"] * 10).out.split()
    assert len(set(pids)) == 1 and int(pids[0]) > 0
    for _ in range(3):
        node.run("call", "untidy.use_threads", "client")
    assert node.node()["workers_started"] == 3  # the trial's, the caller's and the nested call's


@needs_sandbox
def test_a_task_sees_a_processor_for_each_of_its_slots(node, untidy):
    node.publish(untidy)
    assert [node.out("call", f"untidy.processors{kind}") for kind in ("", "_wide", "")] \
        == ["1\n", f"{min(2, len(os.sched_getaffinity(0)))}\n", "1\n"]


@needs_plain_build
def test_the_memory_cap_counts_what_is_touched(lone):
    node = lone("--memory", "64MiB")
    pid = node.out("call", "untidy.touch", 1024, 40, "false")
    assert int(pid) > 0 and node.out("call", "untidy.touch", 1 << 20, 0, "false") == "0\n"
    assert node.out("call", "untidy.pid") == pid
    assert "ran out of memory (the cap is 64MiB" \
        in node.fails("call", "untidy.touch", 1024, 1024, "false", status=4)
    assert "cannot load: it ran out of memory (the cap is 64MiB" \
        in node.fails("run", node.build("untidy.c", "-DINIT_MIB=1024"), "pid")


@needs_plain_build
@pytest.mark.parametrize("how", ["populate", "tables", "threads", "orphan"])
def test_no_way_of_taking_memory_escapes_the_cap(lone, how):
    node = lone("--memory", "64MiB")
    assert "the cap is 64MiB" in node.fails("call", "untidy.hoard", how, status=4)


@needs_plain_build
def test_a_worker_that_leaks_is_replaced(lone):
    node = lone("--memory", "32MiB")
    done = node.run("map", "untidy.touch", "--lines", "-", "--keep-going", status=None,
                    stdin="1 1 true\n" * 300)
    assert len(set(done.out.split())) > 2
    assert done.err.count("the cap is 32MiB") == 300 - len(done.out.split())


def test_each_worker_draws_its_own_random_numbers(lone, untidy):
    node = lone()
    draws = [node.out("call", "untidy.draw", "--fresh") for _ in range(4)]
    draws += [node.out("run", "--local", untidy, "draw") for _ in range(2)]
    assert len({word for draw in draws for word in draw.split()}) == 12
