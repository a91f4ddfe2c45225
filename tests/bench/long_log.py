"""A bystander is timed while the coordinator rewrites an etcd log of very many entries."""
from __future__ import annotations

import base64
import ctypes
import json
import re
import struct
import time
import urllib.request
from typing import Any

from cluster import start_etcd
from fairness import BUFFERED_MIB, MIB, Trial
from rig import GRID, Figures, Rig

LOG = b"/grid/default/log/"
PUTS_A_TRANSACTION = 2000
ENTRY_COST = 290  # what the coordinator takes a small entry to cost etcd
SODIUM = ctypes.CDLL("libsodium.so.23")


def ask(url: str, verb: str, **request: Any) -> Any:
    body = json.dumps(request, default=lambda data: base64.b64encode(data).decode()).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{url.replace('etcd', 'http')}/v3/kv/{verb}", body, 60) as reply:
        return json.load(reply)


def entry(number: int) -> bytes:
    """A commit that deletes a record which is not there, as in grid/store/etcd_log.c."""
    records, checksum = b"\1\0", ctypes.c_uint64()
    SODIUM.crypto_shorthash(ctypes.byref(checksum), records, ctypes.c_ulonglong(len(records)),
                            struct.pack("=QQ", number, 1))
    digits = [checksum.value >> shift for shift in range(0, checksum.value.bit_length(), 7)]
    return bytes([*(digit & 127 | (digit > 127) << 7 for digit in digits), 0, 1, 2]) + records


def lengthen(url: str, count: int) -> bytes:
    """As many puts, one at a time, would take an hour. Gives the last key."""
    pairs = ask(url, "range", key=LOG, range_end=LOG + b"z", keys_only=True)["kvs"]
    volume, last = base64.b64decode(pairs[-1]["key"]).rsplit(b"/", 1)
    numbers = range(int(last, 16) + 1, int(last, 16) + 1 + count)
    for start in range(0, count, PUTS_A_TRANSACTION):
        ask(url, "txn", success=[
            {"request_put": {"key": b"%s/%016x" % (volume, number), "value": entry(number)}}
            for number in numbers[start:start + PUTS_A_TRANSACTION]])
    return b"%s/%016x" % (volume, numbers[-1])


def rewrite(count: int, rig: Rig) -> Figures:
    """The live messages are so large that a rewrite is due only once they are purged."""
    url = start_etcd(rig, 1, "--max-txn-ops", PUTS_A_TRANSACTION)
    trial = Trial(rig, "--max-buffered", BUFFERED_MIB, options=("--store", url))
    live_mib = count * ENTRY_COST // MIB + 8
    trial.expect(live_mib, trial.flood, live_mib, MIB, 1)
    node = rig.children[-1]
    node.terminate()
    node.wait()
    last = lengthen(url, count)
    trial.pid = rig.gridd("--store", url).pid
    log = rig.folder / f"{len(rig.children) - 1}.log"

    def find_last() -> int:
        """Gives etcd's revision, or zero if the key has gone."""
        found = ask(url, "range", key=last)
        return int(found["header"]["revision"]) if "kvs" in found else 0

    def has_compacted(revision: int) -> bool:
        done = re.findall(r"finished scheduled compaction at (\d+)",
                          (rig.folder / "0.log").read_text())
        return any(int(one) >= revision for one in done)

    def act() -> None:
        revision = find_last()
        if not revision:
            raise RuntimeError("the log was rewritten too early")
        trial.expect(live_mib, GRID, "queue", "purge", "flood.0", "--yes")
        deadline = time.monotonic() + 240
        while (latest := find_last()) or not has_compacted(revision):
            if time.monotonic() > deadline:
                raise RuntimeError(f"the old log is still there: {log.read_text()}")
            revision = latest or revision
            time.sleep(0.2)

    trial.phase("rewrite", act)
    if " warn " in log.read_text() or " error " in log.read_text():
        raise RuntimeError(log.read_text())
    return trial.figures()
