import pytest

from harness import BUILD, Home, Proxy, free_port

PROBE = BUILD / "tests/libprobe.so"
DEMO = BUILD / "lib/grid/plugins/demo.so"


@pytest.fixture
def homes(tmp_path):
    """Makes users, and ends all that they started."""
    made = []

    def make(name="user"):
        made.append(Home(tmp_path / name))
        return made[-1]
    yield make
    for one in made:
        one.close()


@pytest.fixture
def home(homes):
    """A user with no node yet."""
    return homes()


@pytest.fixture
def node(home):
    """A node with two slots and no modules."""
    return home.up("--slots", 2)


@pytest.fixture
def probed(home):
    """Starts a node with these options, and the probe and demo modules."""
    return lambda *options: home.up(*options).publish(PROBE, DEMO)


@pytest.fixture
def grid(probed):
    return probed("--slots", 2)


@pytest.fixture
def remote(probed):
    """The same as `grid`, also on TCP. `options` will restart it on the same port."""
    port = free_port()
    options = ("--slots", 2, "--listen", f"127.0.0.1:{port}")
    started = probed(*options)
    started.port, started.options = port, options
    return started


@pytest.fixture
def proxy(remote):
    """A proxy before `remote`, with a credential that leads through it."""
    made = Proxy(remote.port)
    made.credential = remote.credential("behind", "client", "--address", made.address)
    yield made
    made.close()
