"""The faults, and their seeded schedule. A fault is a generator: it does its harm, yields, and
heals."""
import contextlib
import os
import signal
import time
from collections import Counter

OVERLAP_MAX = 2


def signal_worker(worker, number):
    with contextlib.suppress(ProcessLookupError):
        signal.pidfd_send_signal(worker, number)


def kill_workers(machine, _site, _dice):
    for worker in machine.workers():
        signal_worker(worker, signal.SIGKILL)
        os.close(worker)
    yield


def pause_workers(machine, _site, _dice):
    workers = machine.workers()
    for worker in workers:
        signal_worker(worker, signal.SIGSTOP)
    yield
    for worker in workers:
        signal_worker(worker, signal.SIGCONT)
        os.close(worker)


def killing(*daemons):
    for daemon in daemons:
        daemon.kill()
    yield
    for daemon in daemons:
        daemon.revive()


def pausing(daemon):
    daemon.signal(signal.SIGSTOP)
    yield
    daemon.signal(signal.SIGCONT)


def kill_node(machine, _site, _dice):
    yield from killing(machine.node)


def pause_node(machine, _site, _dice):
    yield from pausing(machine.node)


def restart_node(machine, _site, _dice):
    machine.node.signal(signal.SIGTERM)
    yield


def kill_etcd(machine, _site, _dice):
    yield from killing(machine.etcd)


def pause_etcd(machine, _site, _dice):
    yield from pausing(machine.etcd)


def losing_power(*machines):
    """etcd calls the kernel directly, so what it had not synced is beyond our reach, and stays."""
    daemons = [daemon for machine in machines for daemon in machine.daemons()]
    for _ in killing(*daemons):
        for machine in machines:
            machine.disk.lose_power()
        yield


def lose_power(machine, _site, _dice):
    yield from losing_power(machine)


def black_out(_machine, site, _dice):
    yield from losing_power(*site.machines)


def fill_disk(machine, _site, _dice):
    filler = machine.home.data / "filler"
    with filler.open("wb") as file:
        size, step = 0, 128 << 20
        while step >= 4096:
            try:
                os.posix_fallocate(file.fileno(), size, step)
                size += step
            except OSError:
                step //= 2
    yield
    filler.unlink(missing_ok=True)


def dropping(deaf, unheard, table):
    """Each of the deaf machines drops what comes from these addresses."""
    rule = f"type filter hook input priority 0; ip saddr {{ {', '.join(unheard)} }} drop;"
    for machine in deaf:
        machine.home.shell("nft", f"table ip {table} {{ chain input {{ {rule} }}; }}")
    yield
    for machine in deaf:
        machine.home.shell("nft", f"delete table ip {table}")


def splitting(one, other, name):
    for _ in dropping(one, [machine.home.host for machine in other], f"{name}_one"):
        yield from dropping(other, [machine.home.host for machine in one], f"{name}_other")


def split(machine, site, dice):
    """Clients still reach both sides."""
    others = [one for one in site.machines if one is not machine]
    dice.shuffle(others)
    company = dice.randrange(2)
    yield from splitting([machine, *others[:company]], others[company:], machine.name)


def cut_link(machine, site, dice):
    """Both ends still reach all the rest."""
    other = dice.choice([one for one in site.machines if one is not machine])
    yield from splitting([machine], [other], machine.name)


def unplug(machine, _site, _dice):
    """From clients too."""
    yield from dropping([machine], ["10.9.0.0/24"], machine.name)


FAULTS = {fault.__name__: fault for fault in (
    kill_workers, pause_workers, kill_node, pause_node, restart_node, kill_etcd, pause_etcd,
    lose_power, black_out, fill_disk, split, cut_link, unplug)}


def duration(dice):
    """Some end before anything has timed out, and some outlast every lease."""
    return dice.uniform(*dice.choice([(0.05, 0.5), (0.5, 3), (0.5, 3), (5, 8)]))


class Schedule:
    """The seed fixes each fault, its length, and whether it hits the coordinator of the moment."""

    def __init__(self, site, dice, names, log):
        has_etcd = any(machine.etcd for machine in site.machines)
        self.names = [name for name in names if has_etcd or "etcd" not in name]
        self.site, self.dice, self.log = site, dice, log
        self.deck = []
        self.active = {}  # for each machine that is harmed: when that ends, and the fault
        self.counts = Counter()

    def _note(self, text):
        print(f"{time.monotonic():.3f} {time.strftime('%T')} {text}", file=self.log, flush=True)

    def _heal(self, machine):
        next(self.active.pop(machine)[1], None)
        self._note(f"heal {machine.name}")

    def _pass(self, seconds, most_active):
        end = time.monotonic() + seconds
        while time.monotonic() < end or len(self.active) > most_active:
            time.sleep(0.02)
            self.site.tend()
            for machine in [one for one, (due, _) in self.active.items() if due < time.monotonic()]:
                self._heal(machine)

    def _strike(self):
        # Dealt from a deck, so that a short run has each kind once.
        self.deck = self.deck or self.dice.sample(self.names, len(self.names))
        name, seconds, aims_high = self.deck.pop(), duration(self.dice), self.dice.random() < 0.5
        machine = self.dice.choice(self.site.machines)
        self._pass(0, 0 if name == "black_out" else OVERLAP_MAX - 1)
        coordinator = self.site.coordinator()
        for machine in [coordinator] * aims_high + [machine] + self.site.machines:
            if machine not in self.active and (machine.etcd or "etcd" not in name):
                break
        self._note(f"{name} {machine.name} for {seconds:.2f} s")
        fault = FAULTS[name](machine, self.site, self.dice)
        next(fault)
        self.active[machine] = time.monotonic() + seconds, fault
        self.counts[name] += 1
        self.counts["on the coordinator"] += machine is coordinator or name == "black_out"
        if name == "black_out":
            self._pass(0, 0)

    def run(self, count):
        self._pass(1, 0)
        for _ in range(count):
            self._strike()
            self._pass(self.dice.uniform(0.2, 4), OVERLAP_MAX)
        self._pass(0, 0)
