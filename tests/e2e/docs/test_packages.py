"""From a package or a clone to one's own code running, by the documentation alone."""
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, ROOT, SANITIZED, UNCONFINED, Home, needs_plain_build
from hosts import kill
from pages import code_blocks, follow


@pytest.fixture
def stranger():
    """An ordinary user, with nothing of the checkout's or the build's."""
    made = Home(Path(tempfile.mkdtemp(prefix="grid-user-")))
    made.env["PATH"] = "/usr/bin:/bin"
    if os.geteuid() == 0:
        shutil.chown(made.folder, "nobody")
        made.enter = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    yield made
    for pid_file in made.folder.glob("**/gridd.pid"):
        kill(pid_file)
    shutil.rmtree(made.folder)


@needs_plain_build
def test_the_package_names_its_libraries_and_takes_a_user_through_the_tutorial(homes, stranger):
    maker, usr = homes(), stranger.folder / "root/usr"
    maker.shell("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", ".", timeout=240)
    [package] = maker.folder.glob("grid_*.deb")
    maker.shell("dpkg-deb", "--extract", package, usr.parent)
    depends = maker.shell("dpkg-deb", "--field", package, "Depends").out
    programs = [*usr.glob("bin/*"), *usr.glob("libexec/*"), *usr.glob("lib/grid/plugins/*")]
    needed = set(re.findall(r"NEEDED.*\[(.*)\]", maker.shell("readelf", "-d", *programs).out))
    for library in needed - {"libgrid.so.1"}:
        owners = re.findall(r"^([^:]+):", maker.shell("dpkg", "-S", f"*/{library}").out, re.M)
        assert set(owners) & set(re.split("[ ,\n]", depends)), library

    stranger.env |= {"PATH": f"{usr}/bin:/usr/bin:/bin", "PKG_CONFIG_PATH": f"{usr}/lib/pkgconfig",
                     "PYTHONPATH": f"{usr}/lib/python3/dist-packages"}
    follow(stranger, "docs/guides/tutorial.md")
    del stranger.env["PYTHONPATH"]
    stranger.shell("python3", "-m", "venv", "--system-site-packages", "--without-pip", "venv")
    stranger.shell("venv/bin/python", "-m", "pip", "install", "--no-index", "--no-build-isolation",
                   usr / "share/grid/grid-client.tar.gz")
    assert stranger.shell("venv/bin/python", "-c", "import grid, os; print(os.listdir("
                          "grid.__path__[0]))").out.count("py.typed") == 1


@needs_plain_build
def test_a_clone_builds_and_runs_the_quickstart(stranger):
    origin = shutil.copytree(ROOT, stranger.folder / "origin",
                             ignore=lambda at, names: [name for name in names if Path(at) == ROOT
                                                       and name.startswith((".git", "build"))])
    for path in (origin, *origin.glob("**/*")) if stranger.enter else ():
        shutil.chown(path, "nobody")
    stranger.shell("sh", "-ec", "cd origin; git init -q; git add .;"
                   "git -c user.name=test -c user.email=test@localhost commit -qm all")
    stranger.shell("git", "clone", "-q", origin.as_uri(), "clone")
    shutil.rmtree(origin)
    printed = stranger.shell("clone/deploy/quickstart", *UNCONFINED, timeout=900).out
    assert "gives back the same bytes" in printed and "grid call demo.add 3 4\n7\n" in printed


@needs_plain_build
def test_cmake_builds_signs_and_carries(node):
    (node.folder / "CMakeLists.txt").write_text(
        code_blocks("docs/guides/building.md", "cmake")[0] +
        "add_executable(driver driver.c)\ntarget_link_libraries(driver Grid::grid)\n")
    for name, source in zip(("curves.c", "pricing.c"), code_blocks("docs/guides/building.md", "c")):
        (node.folder / name).write_text(source)
    (node.folder / "driver.c").write_text(code_blocks("docs/guides/client.md", "c")[0])
    node.shell("sh", "-ec", "cmake -B out; cmake --build out; rm out/libcurves.so")
    node.shell("sh", "-ec", "grid new hello; grid push hello/hello.c; grid push out/pricing.so")
    assert node.out("call", "pricing.rate") == "0.03\n"
    assert node.shell("out/driver").out == "Hello, world!\n144\n"


def test_the_reference_has_every_name_of_every_header():
    page = (ROOT / "docs/reference/headers.md").read_text()
    sections = dict(re.findall(r"(?ms)^## `<grid/(\w+\.h)>`\n(.*?)(?=^## |\Z)", page))
    for header in (BUILD / "include/grid").iterdir():
        names = re.findall(r"^(?:GRID_API|static inline)[^(;]*?\b(grid_\w*[a-z0-9])\(|"
                           r"^GRID_SIZED_API\((\w+),|"
                           r"^#define (GRID_\w*[A-Z])\(", header.read_text(), re.MULTILINE)
        listed = set(re.findall(r"`(grid_\w+|GRID_\w+)", sections[header.name]))
        assert {"".join(name) for name in names} - {"GRID_PRINTF"} <= listed
        assert all(name in header.read_text() for name in listed)


@pytest.mark.skipif(not SANITIZED, reason="the plain build runs them directly")
def test_the_python_client_under_the_sanitizer(homes):
    user = homes()
    runtime = user.shell("cc", "-print-file-name=libasan.so").out.strip()
    done = user.shell("python3", "-B", "-m", "pytest", "-p", "no:cacheprovider", "--basetemp=t",
                      "--numprocesses=2", *ROOT.glob("tests/e2e/python/test_*.py"),
                      timeout=900, status=None,
                      env={"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0",
                           "GRID_BUILD": BUILD})
    assert done.returncode == 0, done.out
