"""A loop over a queue, which fetches ahead and does not wait for its acks."""
import itertools
import os
import random
import signal
import threading

import pytest

from binding import connected, package, run_program  # noqa: F401
from harness import wait_for


def counts(queue):
    stats = queue.stats()
    return stats["ready"], stats["leased"]


def left(queue):
    return [(message.value, message.attempts) for message in queue.take_many(8000)]


def until_it_holds_ahead(queue, loop):
    """Returns the last message, which is not settled."""
    for message in loop:
        if message.value % 50 == 0 and counts(queue)[1] > 1:
            return message
        with message:
            pass


@pytest.mark.parametrize("seed", range(2))
def test_however_a_loop_ends_its_acks_are_in_and_the_rest_are_untouched(client, seed):
    chance, queue = random.Random(seed), client.queue("q")
    queue.set(backoff=600)
    queue.put_many(range(4000))
    first = failed = 0
    for ending in ["break", "break within", "raise", "raise within", "interrupt"] * 2:
        last = first + chance.choice([0, 1, 17, chance.randrange(390)])
        seen = []
        try:
            for message in queue:
                with message:
                    seen.append((message.value, message.attempts))
                    if message.value == last and ending == "break within":
                        break
                    if message.value == last and ending in ("raise within", "interrupt"):
                        raise KeyboardInterrupt if ending == "interrupt" else ZeroDivisionError
                if message.value == last and ending == "raise":
                    raise ZeroDivisionError
                if message.value == last:
                    break
        except (ZeroDivisionError, KeyboardInterrupt):
            failed += ending == "raise within"
        assert seen == [(number, 1) for number in range(first, last + 1)]
        first = last + (ending != "interrupt")
        assert counts(queue) == (4000 - first, 0) and queue.stats()["acked"] == first - failed


def test_acks_are_durable_once_the_loop_has_ended(client, grid):
    client.queue("q").put_many(range(3000))
    for message in itertools.islice(client.queue("q"), 2500):
        with message:
            pass
    grid.kill()
    grid.up()
    assert left(client.queue("q")) == [(number, 1) for number in range(2500, 3000)]


@pytest.mark.parametrize("death, attempts", [("os.kill(os.getpid(), 9)", 2), ("sys.exit()", 1)])
def test_a_crash_loses_no_ack_and_charges_only_the_message_in_hand(client, grid, death, attempts):
    queue = client.queue("q")
    queue.put_many(range(3000))
    done = run_program(grid, f"""
import grid, os, sys
loop = iter(grid.Client().queue("q"))
for message in loop:
    if message.body == b"1500":
        {death}
    with message:
        pass""", status=None)
    assert wait_for(lambda: not counts(queue)[1]) and done.err == ""
    assert left(queue) == [(1500, attempts)] + [(number, 1) for number in range(1501, 3000)]


def test_a_loop_does_not_run_ahead_of_the_acks_that_it_could_send(client, grid):
    client.queue("q").put_many(range(8000))
    done = run_program(grid, f"""
import grid, os, signal
for count, message in enumerate(grid.Client().queue("q"), 1):
    with message:
        if count == 2500:
            os.kill({grid.pid}, signal.SIGSTOP)
            signal.setitimer(signal.ITIMER_REAL, 0.1)
    os.write(1, b".")""", status=-signal.SIGALRM)
    os.kill(grid.pid, signal.SIGCONT)
    wait_for(lambda: client.queue("q").stats()["acked"] >= len(done.out) >= 2499)


def test_a_loop_that_slows_down_gives_back_and_then_takes_one_at_a_time(client):
    queue = client.queue("q")
    queue.put_many(range(1, 8000))
    loop = iter(queue)
    stalled = until_it_holds_ahead(queue, loop)
    wait_for(lambda: counts(queue) == (7999 - stalled.value, 1))
    stalled.ack()
    for message in loop:
        with message:
            assert message.attempts == 1
            threading.Event().wait(0.03)
        if message.value > stalled.value + 1 and counts(queue)[1] == 0:
            break
    with next(loop) as message:
        assert counts(queue) == (7999 - message.value, 1)


def test_a_loop_that_stalls_as_it_is_given_back_skips_nothing(client):
    queue, chance = client.queue("q"), random.Random(3)
    queue.put_many(range(3000))
    stalls, seen = chance.sample(range(3000), 5), []
    for message in queue.consume(0):
        with message:
            seen.append((message.value, message.attempts))
            if message.value in stalls:
                threading.Event().wait(chance.uniform(0.095, 0.102))
    assert seen == [(number, 1) for number in range(3000)]


def test_a_message_that_a_loop_moves_past_stays_held_for_any_thread(client):
    queue = client.queue("q")
    queue.put_many(range(300))
    kept = [message for message in queue.consume(0.01) if message.value % 3]
    assert counts(queue) == (0, 300)

    def settle():
        for message in kept[:100]:
            with message:
                pass
    thread = threading.Thread(target=settle)
    thread.start()
    pytest.raises(package.Invalid, queue.ack_many, kept[100:] + kept[-1:])
    queue.ack_many(kept[100:])
    thread.join()
    assert counts(queue) == (0, 100)
    pytest.raises(package.Invalid, kept[0].ack)


def test_closing_the_client_ends_a_loop_and_gives_everything_back(client):
    client.queue("q").put_many(range(1, 8000))
    other = package.Client()
    loop = iter(other.queue("q"))
    message = until_it_holds_ahead(client.queue("q"), loop)
    other.close()
    with pytest.raises(package.Cancelled, match="gave back"), message:
        pass
    pytest.raises(package.Cancelled, next, loop)
    wait_for(lambda: not counts(client.queue("q"))[1])
    assert left(client.queue("q")) == [(number, 1) for number in range(message.value, 8000)]


def test_a_loop_hears_of_an_ack_that_has_failed(client, grid):
    client.queue("q").put("x")
    client.admin().backup(grid.folder / "backup")
    with pytest.raises(package.Expired, match="an earlier message"):
        for message in client.queue("q"):
            with message:
                client.admin().restore(grid.folder / "backup")


def test_ctrl_c_ends_a_loop_that_waits(client):
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    pytest.raises(KeyboardInterrupt, list, client.queue("q"))
    pytest.raises(package.Invalid, client.queue("q").consume, prefetch=10**6)
