"""Nobody is given the result of other work: of another job, version or data set."""
import pytest

from harness import BUILD, Puppet, wait_for


@pytest.fixture
def birds(home):
    """A node with one slot, on which version 1 of bird is active, and a build of version 2."""
    home.up("--slots", 1, "--object-memory", "1MiB").publish(home.build("bird.c"))
    home.next_bird = home.build("bird.c", VERSION="2.0.0", SICKNESS="")
    return home


def test_the_librarys_own_suite_of_results(birds):
    birds.publish(birds.next_bird, BUILD / "tests/libprobe.so", BUILD / "lib/grid/plugins/demo.so")
    assert "[  PASSED  ]" in birds.shell(BUILD / "tests/library_results").err


def test_a_key_gives_the_old_job_only_for_the_same_arguments_and_data(birds):
    def submit(*words, **how):
        return birds.run("submit", "bird.tell", *words, "--key", "k", **how)

    for name in "de":
        birds.run("data", "put", name, "-", stdin="old")
    first = submit("x", "--with", "d", "--with", "e")
    job = first.out.strip()
    assert first.err == "" and birds.out("job", "wait", job) == "1.0.0 old"
    birds.kill()
    birds.up().publish(birds.next_bird)

    again = submit("x", "--with", "e", "--with", "d")
    assert again.out == first.out and f"job {job} has this key already" in again.err
    assert "is done" in again.err and "version 1.0.0" in again.err
    assert "other arguments" in submit("y", "--with", "d", "--with", "e", status=1).err
    assert "other data" in submit("x", "--with", "d", status=1).err
    assert "as a batch" in submit("--range", "1:1", "--with", "d", "--with", "e", status=1).err
    birds.run("data", "put", "d", "-", stdin="new")
    assert "other data" in submit("x", "--with", "d", "--with", "e", status=1).err
    assert len(birds.json("job", "list")) == 1


def test_a_large_batchs_key_stands_for_all_of_its_items_across_a_restart(birds):
    def submit(last, **how):
        return birds.run("submit", "bird.hum", "--lines", "-", "--key", "k", "--delay", "1h",
                         stdin="a\n" * 20000 + last, **how)

    job = submit("b").out
    birds.kill()
    birds.up()
    assert "other items" in submit("c", status=1).err
    again = submit("b\r\n")
    assert again.out == job and "is delayed" in again.err


def test_a_put_prints_a_name_that_stands_for_its_contents(birds):
    pinned = birds.out("data", "put", "d", "-", stdin="old").strip()
    assert pinned == "d@" + birds.json("data", "list")[0]["hash"]
    assert birds.out("call", "bird.tell", "", "--with", pinned) == "1.0.0 old"
    unused = birds.out("data", "put", "d", "-", stdin="brief").strip()
    birds.run("data", "put", "d", "-", stdin="new")
    wait_for(lambda: not (birds.data / "blobs" / unused[2:]).exists())
    assert "'d' must be put again" in birds.fails("call", "bird.tell", "", "--with", unused)


def test_a_job_is_kept_for_as_long_as_its_submitter_said(birds):
    jobs = [birds.out("submit", "bird.sing", *keep).strip()
            for keep in (("--keep", "30d"), (), ("--keep", "1s"))]
    wait_for(lambda: birds.json("job", "show", jobs[0])["state"] == "done")
    birds.run("down")
    birds.up()
    wait_for(lambda: "expired" in birds.run("job", "show", jobs[2], status=None).err)
    assert birds.json("job", "show", jobs[1])["kept_until"] is None
    birds.run("job", "wait", jobs[1])
    long, usual = (birds.json("job", "show", job)["kept_until"] for job in jobs[:2])
    assert long[:10] > usual[:10]


def load(node, loader="bird.hum", key="k"):
    return node.out("cache", "get", "c", key, "--load", loader)


def test_a_loaded_value_goes_with_its_loaders_version(birds):
    birds.run("cache", "put", "c", "put", "by hand")
    client = Puppet(birds)
    client.do("near", 0, "c")
    assert load(birds) == "1.0.0" and client.do("get", 0, "c", "k") == ("ok", "1.0.0")
    birds.run("data", "put", "unrelated", "-")
    assert load(birds) == "1.0.0" and birds.json("cache", "stats", "c")["loads"] == 1

    birds.publish(birds.next_bird)
    birds.fails("cache", "get", "c", "k", status=3)
    wait_for(lambda: client.do("get", 0, "c", "k")[0] == "empty")
    assert [load(birds, name) for name in ("bird.hum", "bird@1.0.0.hum", "bird.hum")] == [
        "2.0.0", "1.0.0", "2.0.0"]
    birds.run("module", "rollback", "bird")
    assert load(birds) == "1.0.0" and load(birds, key="put") == "by hand"


@pytest.mark.parametrize("end", ["revoke", "remove"])
def test_a_loaded_value_goes_with_its_loaders_trust_on_every_node(pair, end):
    founder = pair.founder.publish(pair.founder.build("bird.c"))
    keys = [str(number) for number in range(12)]
    assert {load(founder, key=key) for key in keys} == {"1.0.0"}
    founder.run(*(("trust", "revoke", founder.json("trust", "list")[0]["id"]) if end == "revoke"
                  else ("module", "remove", "bird")))
    for key in keys:
        founder.fails("cache", "get", "c", key, status=3)
