"""One client does a legal thing at ten times its usual size, while a bystander's calls and puts are
timed and the node's memory is watched."""
from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from rig import BUILD, GRID, ROOT, Figures, Rig, Word, status_mib

MIB = 1 << 20
BUFFERED_MIB = 256
QUIET_SECONDS = 3
UNREAD_SECONDS = 3


def compile_client(rig: Rig, name: str) -> Path:
    rig.run("cc", "-O2", "-pthread", "-o", name, ROOT / f"tests/bench/clients/{name}.c",
            f"-I{ROOT}/sdk/include", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lgrid")
    return rig.folder / name


class Trial:
    """A node with one setting that bounds its memory, and the figures of each phase so far."""

    def __init__(self, rig: Rig, setting: str, bound_mib: int, disk_mib: int = 0,
                 options: tuple[Word, ...] = ()) -> None:
        if shutil.disk_usage(rig.folder).free < 3 * disk_mib * MIB:
            raise RuntimeError(f"{rig.folder} needs {3 * disk_mib} MiB free")
        self.rig, self.bound_mib = rig, bound_mib
        self.pid = rig.node("ordinary", "heavy", options=(
            setting, f"{bound_mib}MiB", "--results-size", "4GiB", *options)).pid
        self.bystander, self.flood = (compile_client(rig, one) for one in ("bystander", "flood"))
        self.idle_mib = status_mib(self.pid, "VmRSS")
        self.phases: dict[str, Figures] = {}

    def phase(self, name: str, act: Callable[[], object]) -> None:
        child = subprocess.Popen([self.bystander], env=self.rig.env, stdin=subprocess.PIPE,
                                 stdout=subprocess.PIPE, bufsize=0)
        self.rig.children.append(child)
        if not child.stdout or child.stdout.readline() != b"ready\n":
            raise RuntimeError("the bystander did not start")
        begin = time.perf_counter()
        act()
        self.phases[name] = {**json.loads(child.communicate()[0]),
                             "s": round(time.perf_counter() - begin, 1)}

    def expect(self, wanted: object, *words: Word) -> None:
        if str(wanted) not in (said := self.rig.run(*words).decode()):
            raise RuntimeError(f"{words} gave {said!r}, without {wanted}")

    def wait_for_quiet_disk(self) -> None:
        """What is dropped leaves the store in steps, behind the reply."""
        least, since = float("inf"), time.monotonic()
        while time.monotonic() < since + QUIET_SECONDS:
            time.sleep(0.2)
            used = int(self.rig.run("du", "-sm", "home/node").split()[0])
            if used < least:
                least, since = used, time.monotonic()

    def figures(self) -> Figures:
        """The worst of all phases, and then each one's times."""
        worst = {key: max(phase[key] for phase in self.phases.values())
                 for key in ("call_ms", "put_ms", "failed_calls", "refused_puts")}
        grown_mib = status_mib(self.pid, "VmHWM") - self.idle_mib
        return {"value": worst.pop("call_ms"), **worst, "grown_mib": round(grown_mib, 1),
                "share_of_bound": round(grown_mib / self.bound_mib, 3),
                **{f"{name}_{key}": phase[key] for name, phase in self.phases.items()
                   for key in ("call_ms", "put_ms", "s")}}


def expire(mib: int, rig: Rig) -> Figures:
    """A batch gives results of 1 MiB, which nobody reads."""
    trial = Trial(rig, "--max-buffered", BUFFERED_MIB, mib)

    def has_state(state: str) -> bool:
        return bool(json.loads(rig.run(GRID, "job", "list", "--state", state, "--json")))

    def fill() -> None:
        rig.run(GRID, "submit", "heavy.mebibyte", "--range", f"1:{mib}", "--keep", "3s")
        while has_state("queued") or has_state("running"):
            time.sleep(0.2)

    def drop() -> None:
        if not has_state("done"):
            raise RuntimeError("the batch did not succeed")
        while has_state("done"):
            time.sleep(0.2)
        trial.wait_for_quiet_disk()

    trial.phase("fill", fill)
    trial.phase("drop", drop)
    return trial.figures()


def purge(mib: int, rig: Rig) -> Figures:
    trial = Trial(rig, "--max-buffered", BUFFERED_MIB, mib)

    def drop() -> None:
        trial.expect(mib, GRID, "queue", "purge", "flood.0", "--yes")
        trial.wait_for_quiet_disk()

    trial.phase("fill", lambda: trial.expect(mib, trial.flood, mib, MIB, 1))
    trial.phase("drop", drop)
    return trial.figures()


def acks(count: int, rig: Rig) -> Figures:
    trial = Trial(rig, "--backlog-size", BUFFERED_MIB)
    trial.expect(count, trial.flood, count, 64, 1)
    program = compile_client(rig, "acks")
    trial.phase("acks", lambda: trial.expect(count, program, count))
    return trial.figures()


def nested_map(count: int, rig: Rig) -> Figures:
    """Each item computes for 0.2 ms."""
    trial = Trial(rig, "--max-buffered", BUFFERED_MIB)
    trial.phase("map", lambda: trial.expect(count, GRID, "call", "heavy.fan_out", count))
    return trial.figures()


def crowd(verb: str, client_count: int, body_mib: int, rig: Rig) -> Figures:
    """Clients start together, and each sends or asks for 32 MiB at least, in bodies of one size.
    Those that call and take leave their replies unread for a while."""
    count = max(32 // body_mib, 1)
    trial = Trial(rig, "--max-buffered", BUFFERED_MIB, client_count * count * body_mib)
    program = compile_client(rig, "crowd")
    outcomes: list[Figures] = []

    def act() -> None:
        words = [str(word) for word in (program, verb, count, body_mib * MIB)]
        clients = [subprocess.Popen(words, env=rig.env, stdout=subprocess.PIPE)
                   for _ in range(client_count)]
        rig.children += clients
        for pause in (0, UNREAD_SECONDS) if verb in ("call", "take") else (0,):
            for client in clients:
                os.waitid(os.P_PID, client.pid, os.WSTOPPED)
            time.sleep(pause)
            for client in clients:
                client.send_signal(signal.SIGCONT)
        outcomes.extend(json.loads(client.communicate()[0]) for client in clients)

    if verb == "take":
        trial.expect(client_count * count, trial.flood, client_count * count, body_mib * MIB, 1)
    trial.phase(verb, act)
    return {**trial.figures(), "refused": sum(outcome["refused"] for outcome in outcomes)}


def channels(count: int, backlog_mib: int, rig: Rig) -> Figures:
    """Each gets one small message, for as long as the backlog has room, and then all are listed."""
    trial = Trial(rig, "--backlog-size", backlog_mib)
    flooded: Figures = {}
    trial.phase("fill", lambda: flooded.update(rig.figures(trial.flood, count, 64, count)))
    trial.phase("list", lambda: rig.run(GRID, "queue", "list", stdout=subprocess.DEVNULL))
    return {**trial.figures(), **flooded}
