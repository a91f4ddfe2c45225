"""A module tries each thing that the sandbox forbids, on this test's own node and files. The same
attempts on a node with no sandbox show that it is the sandbox that stops them."""
import os
import socket

import pytest

from harness import BUILD, ROOT, free_port, needs_sandbox, wait_for


def attempts(node, *pairs, module="escape"):
    lines = "".join(f'{what} "{target}"\n' for what, target in pairs)
    results = node.out("map", f"{module}.attempt", "--lines", "-", stdin=lines).split()
    return dict(zip(pairs, results, strict=True))


def done(node, *pairs, **how):
    return [pair for pair, result in attempts(node, *pairs, **how).items() if result == "done"]


@pytest.fixture
def listeners(home):
    """A TCP port and a Unix socket of the test's own."""
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        folder = os.open(home.folder, os.O_PATH)
        unix.bind(f"/proc/self/fd/{folder}/s")
        os.close(folder)
        unix.listen()
        yield tcp.getsockname()[1]


def forbidden(node, port):
    for name in ("own", "doomed", "moved"):
        (node.folder / name).write_text("mine")
    own, pid = node.folder / "own", node.pid
    return [
        ("read", node.home / "signing.key"), ("read", node.home / "ca.key"),
        ("read", node.data / "node.credential"), ("read", "../../gridd.pid"),
        ("write", node.data / "gridd.log"), ("list", node.data), ("list", ".."),
        ("read", f"/proc/{pid}/status"), ("read", "/etc/hostname"), ("read", own),
        ("write", own), ("empty", own), ("truncate", own), ("chmod", own), ("chown", own),
        ("touch", own), ("link", own), ("symlink", own), ("move", node.folder / "moved"),
        ("delete", node.folder / "doomed"), ("create", node.folder / "new"),
        ("mkdir", node.folder / "folder"),
        ("unix", "../../gridd.sock"), ("unix", "../../../../s"), ("socketpair", ""),
        ("tcp", port), ("udp", port),
        ("signal", pid), ("signal-thread", pid), ("signal-by-fd", pid), ("pidfd", pid),
        ("limits", pid), ("fork", ""), ("own-limits", ""), ("shared-map", ""), ("memfd", ""),
    ]


@needs_sandbox
def test_every_way_out_is_closed(home, listeners):
    node = home.up(env={"SECRET": "x"}).publish(home.build("escape.c"))
    assert done(node, *forbidden(node, listeners), ("memory", node.pid), ("exec", "/bin/true"),
                ("fchmod", "/etc/ld.so.cache"), ("getenv", "SECRET"), ("getenv", "GRID_HOME")) == []
    assert (node.folder / "own").read_text() == "mine"
    assert done(node, *[("descriptor", fd) for fd in range(9, 64)]) == []


def test_the_same_ways_are_open_with_no_sandbox(home, listeners):
    node = home.up("--no-sandbox", "--slots", 1).publish(home.build("escape.c"))
    tried = forbidden(node, listeners)
    assert done(node, *tried) == tried


@needs_sandbox
def test_constructors_run_confined(node):
    node.publish(node.build("escape.c", AT_LOAD=node.home / "signing.key"))
    assert node.out("call", "escape.loaded") == "EACCES\n"


@needs_sandbox
def test_a_scratch_folder_is_one_workers_own(home):
    node = home.up("--slots", 1).publish(home.build("escape.c"), home.build("escape.c", NAME="b"))
    allowed = [("create", "file"), ("mkdir", "folder"), ("write", "file"), ("list", "."),
               ("write", "/dev/null"), ("read", "/dev/urandom"), ("list", "/usr/lib")]
    assert done(node, *allowed) == allowed
    scratch = node.out("call", "escape.scratch").strip()
    assert done(node, ("create", f"{scratch}/file"))
    assert os.path.exists(f"{scratch}/file")
    assert done(node, ("read", f"{scratch}/file"), ("list", scratch), module="b") == []


@needs_sandbox
def test_the_systems_public_data_can_be_read_and_not_changed(node):
    node.publish(node.build("escape.c"))
    public = [("user", ""), ("locale", "C.UTF-8"), ("read", "/etc/os-release"),
              ("list", "/usr/share"), ("read", "/usr/share/common-licenses/GPL")]
    assert done(node, *public, ("read", "/etc/shadow"), ("list", "/etc"), ("list", "/dev/shm")) \
        == public
    for what, target in public:
        assert node.fails("call", "escape.insist", what, target, "fail").endswith("it gave up\n")


@needs_sandbox
def test_a_failure_after_a_denial_names_what_was_refused_and_the_grant(home, listeners):
    node = home.up("--slots", 1).publish(home.build("escape.c"))
    folder, own = node.folder, node.folder / "own"
    own.write_text("mine")
    in_folder = f'GRID_NEEDS_WRITE("{folder}") and a node with --allow-write'
    for what, target, told in [
            ("read", own, f'read {own}, which takes GRID_NEEDS_READ("{own}") and a node with '
                          "--allow-read"),
            ("list", "../../../..", "/../../../.., which takes GRID_NEEDS_READ"),
            ("write", own, f'write {own}, which takes GRID_NEEDS_WRITE("{own}")'),
            ("create", folder / "new", f"write {folder}/new, which takes {in_folder}"),
            ("create", folder / "a\033b", f"write {folder}/a\\x1bb"),
            ("mkdir", folder / "new", in_folder), ("delete", own, in_folder),
            ("move", own, in_folder),
            ("tcp", listeners, "socket, which takes GRID_NEEDS_NETWORK() and a node with "
                               "--allow-network"),
            ("unix", "../../../../s", "a Unix socket"), ("fork", "", "to fork a process"),
            ("symlink", own, "the system call symlink")]:
        said = node.fails("call", "escape.insist", what, target, "fail")
        assert "it gave up\n" in said and told in said and said.count("sandbox had refused") == 1
    assert "sandbox" not in node.fails("call", "escape.insist", "read", folder / "absent", "fail")

    told = f"the sandbox had refused to read {own}"
    assert told in node.fails("call", "escape.insist", "read", own, "crash", status=4)
    assert told in node.fails("push", node.build("escape.c", "-DINSISTS", NAME="b", AT_LOAD=own))
    node.publish(node.build("escape.c", NAME="b", AT_LOAD=own))
    assert "symlink" in node.fails("call", "b.insist", "symlink", own, "fail")
    said = node.fails("call", "b.insist", "user", "", "fail")
    assert told in said and "symlink" not in said
    wait_for(lambda: told in node.fails("call", "escape.insist", "read", own, "hang", "--timeout",
                                        "300ms", status=5))


def test_a_task_may_neither_push_nor_administer(node):
    node.publish(node.build("escape.c"))
    assert node.out("map", "escape.overreach", "--lines", "-", stdin="push\nstop\nremove") \
        == "denied\n" * 3


@needs_sandbox
def test_files_take_both_the_modules_request_and_the_nodes_grant(home):
    data, out = home.folder / "data", home.folder / "out"
    for folder in (data / "asked", data / "other", out):
        folder.mkdir(parents=True)
        (folder / "file").write_text("x")
    (data / "asked/way-out").symlink_to(home.home / "signing.key")
    (data / "detour").symlink_to(home.home)
    node = home.up("--allow-read", data, "--allow-write", "out")
    node.publish(node.build("escape.c"),
                 node.build("escape.c", NAME="asks", READ=data / "asked", WRITE=out))

    allowed = [("read", data / "asked/file"), ("create", out / "new"), ("delete", out / "file")]
    refused = [("write", data / "asked/file"), ("read", data / "other/file"),
               ("read", data / "asked/way-out")]
    assert done(node, *allowed, *refused) == []
    assert done(node, *allowed, *refused, module="asks") == allowed
    for need in ({"READ": home.folder}, {"WRITE": data}, {"READ": data / "detour"}):
        assert "does not grant" in node.fails("push", node.build("escape.c", NAME="more", **need))


@needs_sandbox
@pytest.mark.on_sqlite
def test_the_network_takes_both_and_never_includes_unix_sockets(home, listeners):
    node = home.up()
    asks = node.build("escape.c", "-DNETWORK", NAME="asks")
    assert "--allow-network" in node.fails("push", asks)
    node.run("down")
    node.up("--allow-network").publish(asks, node.build("escape.c"))
    tried = [("tcp", listeners), ("unix", "../../gridd.sock"), ("socketpair", "")]
    assert done(node, *tried) == []
    assert done(node, *tried, module="asks") == tried[:1]


@pytest.mark.parametrize("option, path", [
    ("--allow-read", "."), ("--allow-read", "home/node/blobs"), ("--allow-read", "/"),
    ("--allow-read", "/proc"), ("--allow-read", "/dev"), ("--allow-read", "link"),
    ("--allow-write", BUILD), ("--allow-write", "/usr/lib")])
def test_no_grant_may_reach_keys_data_or_programs(node, option, path):
    node.run("down")
    (node.folder / "link").symlink_to(node.home)
    assert "would let tasks reach" in node.fails("up", "--no-sandbox", option, path)


def test_no_grant_may_change_a_pinned_key(home):
    (home.folder / "keys").mkdir()
    home.run("key", "new", "keys/a.key")
    assert "a key of --signer" in home.fails("up", "--no-sandbox", "--signer", "keys/a.key.pub",
                                             "--allow-write", "keys")
    assert "the CA of etcd" in home.fails("up", "--no-sandbox", "--etcd-ca", "keys/a.key.pub",
                                          "--allow-write", "keys")


def test_with_no_landlock_the_node_names_the_cause_and_the_flag(home):
    without = BUILD / "tests/no_landlock"
    said = home.shell(without, "grid", "up", "--listen", f"127.0.0.1:{free_port()}", status=1).err
    assert "no Landlock" in said and "--no-sandbox" in said

    words, env = [without, ROOT / "deploy/quickstart", ROOT / "README.md"], {"GRID_BUILD": BUILD}
    said = home.shell(*words, env=env, status=1).err
    assert "no Landlock" in said and "deploy/quickstart --no-sandbox" in said
    assert "the same bytes" in home.shell(*words, "--no-sandbox", env=env).out
    assert home.node()["sandbox"] is False


@needs_sandbox
def test_a_task_is_never_told_that_it_has_hidden_a_file_that_others_can_still_read(home):
    out = home.folder / "out"
    out.mkdir()
    for name, mode in ("public", 0o644), ("private", 0o600):
        (out / name).touch()
        (out / name).chmod(mode)
    node = home.up("--allow-write", out).publish(home.build("escape.c", WRITE=out))
    assert list(attempts(node, ("hide", out / "public"), ("hide", out / "private")).values()) \
        == ["EPERM", "done"]
