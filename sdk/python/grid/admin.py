"""Operating a grid. Most of this needs an admin's credential, or the node's owner."""
from __future__ import annotations

from collections.abc import Callable
from ctypes import byref, c_uint64
from functools import partial
from pathlib import Path
from typing import Any

from ._files import FilePath, save
from ._native import Bytes, Handle, check, counted, lib, positive, report, text
from ._waiting import Connection


class Admin:
    """A change is durable once it returns. A listing has the fields of its command's --json. A
    node is named by its address, or with None is the connected one."""

    def __init__(self, connection: Connection, catch_up: Callable[[], None]) -> None:
        self._connection, self._catch_up = connection, catch_up

    def _change(self, function: Callable[..., int], *arguments: Any) -> None:
        self._catch_up()
        check(function(self._connection.handle, *arguments))

    def activate(self, module: str, version: str) -> None:
        self._change(lib.grid_module_activate, text(module), text(version))

    def rollback(self, module: str) -> None:
        """Ends a canary, or else goes back to the version that was active before."""
        self._change(lib.grid_module_rollback, text(module))

    def remove_module(self, module: str, version: str | None = None) -> None:
        """Removes a version that is not active, or with None all of them."""
        self._change(lib.grid_module_remove, text(module), text(version))

    def trusted_keys(self) -> list[dict[str, Any]]:
        return list(report(lib.grid_trust_list, self._connection.handle))

    def trust_key(self, public_key: FilePath, prefix: str | None = None) -> None:
        """Trusts a key's file, for the modules whose names start with `prefix`, or for all."""
        self._change(lib.grid_trust_add, Bytes.of(Path(public_key).read_bytes()), text(prefix))

    def revoke_key(self, id: str) -> None:
        """For good. It stops the modules that no other trusted key has signed."""
        self._change(lib.grid_trust_revoke, text(id))

    def credentials(self) -> list[dict[str, Any]]:
        return list(report(lib.grid_access_list, self._connection.handle))

    def record_credential(self, certificate: str) -> None:
        """Takes a newly issued certificate in PEM, so that it can be listed and revoked."""
        self._change(lib.grid_access_add, Bytes.of(certificate.encode()))

    def revoke_credential(self, name: str) -> None:
        """Those issued so far under the name. Their connections are closed."""
        self._change(lib.grid_access_revoke, text(name))

    def audit(self, most: int = 100) -> list[dict[str, Any]]:
        """The latest entries, oldest first."""
        return list(report(lib.grid_audit_list, self._connection.handle, positive(most)))

    def backup(self, path: FilePath) -> None:
        """Of the store and its modules, as of one moment. Only its owner can read the file."""
        save(partial(lib.grid_store_backup, self._connection.handle), path, 0o600)

    def restore(self, path: FilePath) -> None:
        """Replaces the store, once the whole backup has proved sound."""
        with open(path, "rb") as file:
            self._change(lib.grid_store_restore, file.fileno())

    def check_store(self) -> None:
        """Reads all that a backup would, and raises the first fault."""
        check(lib.grid_store_check(self._connection.handle))

    def drain_node(self, node: str | None = None) -> int:
        """Has it start no more work. Says how many tasks it still runs."""
        return counted(lib.grid_node_drain, self._connection.handle, text(node))

    def resume_node(self, node: str | None = None) -> None:
        self._change(lib.grid_node_resume, text(node))

    def stop_node(self, node: str | None = None) -> None:
        """Has it finish the calls that it has accepted, and then exit."""
        self._change(lib.grid_node_stop_at, text(node))

    def forget_node(self, node: str, *, force: bool = False) -> None:
        """One that is down. It takes `force` if that may have the last copy of a file."""
        self._change(lib.grid_node_forget_by_force if force else lib.grid_node_forget, text(node))

    def node_log(self, node: str | None = None) -> str:
        """The lines of its log that it still has."""
        lines = Handle(lib.grid_reply_free)
        check(lib.grid_node_log(self._connection.handle, text(node), byref(c_uint64()), lines.out))
        return str(lib.grid_reply_bytes(lines).read(), errors="backslashreplace")
