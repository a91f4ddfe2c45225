"""The services from Python, beside Valkey with redis-py. Both are reached by a Unix socket, from
the peers' own interpreter."""
from __future__ import annotations

from rig import ROOT, Figures, Rig, peer_program


def _drive(rig: Rig, service: str, target: str) -> Figures:
    return rig.figures(peer_program("python"), "-B", ROOT / "tests/bench/python_services.py",
                       service, target)


def ours(service: str, rig: Rig) -> Figures:
    rig.node(is_local=True)
    rig.use_python()
    return _drive(rig, service, "grid")


def theirs(service: str, rig: Rig) -> Figures:
    synced = "--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0"
    rig.start(peer_program("valkey-server"), "--port", 0, "--unixsocket", "socket", "--save", "",
              *(synced if service == "queue" else ()),
              until=lambda log: "Ready to accept" in log.read_text())
    return _drive(rig, service, "socket")
