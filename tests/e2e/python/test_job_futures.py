"""Jobs as futures, and the bars that show progress."""
import asyncio
import os
import pty
import queue
import re
import threading
from concurrent.futures import FIRST_COMPLETED, FIRST_EXCEPTION, CancelledError, as_completed, wait

import pytest

from binding import connected, package, run_program  # noqa: F401
from harness import wait_for


def test_jobs_and_futures_complete_together_on_a_few_threads(client, monkeypatch):
    monkeypatch.setattr(package._job_watcher, "WATCHES_MAX", 50)
    monkeypatch.setattr(package._job_watcher, "CROWDED_WATCH_MS", 10)
    stuck = [client.demo.add.job(0, 0, delay=600) for _ in range(60)]
    work = {(client.demo.add.job if i % 4 else client.demo.add.submit)(i, 1): i for i in range(200)}
    threads, completed = threading.active_count(), as_completed([*stuck, *work], 60)
    for _ in range(len(work)):
        one = next(completed)
        assert one.result() == work.pop(one) + 1 and threading.active_count() < threads + 20
    assert not stuck[0].done() and client.cancel_jobs(state="delayed") == 60
    assert sum(job.cancelled() for job in completed) == 60
    assert stuck[0].cancel() and pytest.raises(CancelledError, stuck[0].exception)


def test_a_failure_is_seen_without_reading_the_job_and_a_retry_is_waited_for_anew(client):
    late, bad = client.demo.add.job(1, 2, delay=600), client.probe.halve.batch([2, 3], note="n")
    assert wait([late, bad], 60, FIRST_EXCEPTION) == ({bad}, {late})
    assert bad.exception().index == 1 and not bad.details()["read"] and not bad.cancel()
    assert bad.status().note == "n" and next(bad.results(True, start=1, peek=True)).index == 1
    assert [job["id"] for job in client.jobs(state="failed")] == [bad.id]
    assert "3 is odd" in client.failure(f"{bad.id}.2")["reason"]

    told = queue.SimpleQueue()
    client.admin().drain_node()
    assert bad.retry() == 1 and not bad.done() and not wait([bad], 0.05).done
    bad.add_done_callback(lambda job: told.put(wait([job, late], 60, FIRST_COMPLETED).done))
    client.admin().resume_node()
    assert told.get(timeout=60) == {bad}
    assert isinstance(client.job(99).exception(60), package.NotFound)

    async def main():
        return await asyncio.wrap_future(speaker)
    speaker = client.probe.speak.options(output=None).job("x", reply_to="replies")
    assert asyncio.run(main()) == b"x" and speaker.log().startswith("out x")
    assert client.queue("replies").take(30).correlation == str(speaker.id)


def test_a_wait_goes_on_across_a_restart_and_ends_with_its_client(client, grid):
    first, second = (client.demo.add.job(1, 2, delay=600) for _ in range(2))
    assert not wait([first, second], 0.05).done
    grid.kill()
    grid.up()
    grid.run("job", "cancel", first.id)
    assert wait([first, second], 60, FIRST_COMPLETED).done == {first}
    threading.Timer(0.05, client.close).start()
    assert isinstance(second.exception(60), package.Cancelled)
    wait_for(lambda: "grid jobs" not in [thread.name for thread in threading.enumerate()])


WORK = """
import grid
grid._progress.DELAY = {delay}
client = grid.Client()
client.probe.steps("3")
client.probe.steps.job("3").result()
for result in client.probe.nap.map(["1"] * 4):
    print("got", flush=True)
"""


def on_terminal(grid, script):
    """Gives what the program wrote. It is the terminal's foreground job."""
    master, slave = pty.openpty()
    run_program(grid, f"import os\nterminal = os.open({os.ttyname(slave)!r}, os.O_RDWR)\n"
                      f"os.dup2(terminal, 1), os.dup2(terminal, 2)\n{script}")
    os.write(slave, b"the end")
    screen = b""
    while not screen.endswith(b"the end"):
        screen += os.read(master, 65536)
    os.close(master), os.close(slave)
    return screen.decode().removesuffix("the end")


def test_long_work_has_a_bar_on_a_terminal_and_nowhere_else(grid):
    assert run_program(grid, WORK.format(delay=0)).err == ""
    assert on_terminal(grid, WORK.format(delay=600)) == "got\r\n" * 4
    screen = on_terminal(grid, WORK.format(delay=0))
    for bar in r"probe.steps \[#+\] 100% 3/3", r"job \d+ ", r"probe.nap \[#+\] 100% 4/4":
        assert re.search(bar, screen), screen
    erased = re.sub("(\0337[^\n]*?\0338)+\033\\[K", "", screen)
    assert erased == "got\r\n" * 4
