"""What `dir`, `help` and `inspect.signature` show of modules and tasks. It is asked of the grid
each time, since a push may change it."""
from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from ._native import lib, report, text
from ._waiting import Connection
from .errors import Error, NotFound

_Task = dict[str, Any]


class _Named(str):
    """An annotation for a type that Python has no one class for."""

    __repr__ = str.__str__


_ANNOTATIONS = {"i64": int, "u64": int, "f64": float, "bool": bool, "str": str, "bytes": bytes}


class Computed:
    """An attribute that is worked out for each instance, and is `fixed` for their class."""

    def __init__(self, compute: Callable[[Any], Any], fixed: Any = None) -> None:
        self._compute, self._fixed = compute, fixed

    def __get__(self, instance: object, _: object = None) -> Any:
        try:
            return self._fixed if instance is None else self._compute(instance)
        except Error:  # a notebook asks as the user types, and the next call will say what is wrong
            return self._fixed


def tasks_of(connection: Connection, module: str) -> tuple[str, dict[str, _Task]]:
    """Takes MODULE or MODULE@VERSION, and gives the version too."""
    name, _, wanted = module.partition("@")
    for version in report(lib.grid_module_show, connection.handle, text(name))["versions"]:
        if wanted in (version["version"], version["hash"]) if wanted else version["active"]:
            return version["version"], {task["name"]: task for task in version["tasks"]}
    raise NotFound(f"{name} has no {f'version {wanted}' if wanted else 'active version'}",
                   "not found")


def _find(connection: Connection, function: str) -> tuple[str, _Task]:
    module, _, name = function.rpartition(".")
    version, tasks = tasks_of(connection, module)
    if name not in tasks:
        raise NotFound(f"{module} has no task {name}", "not found")
    return version, tasks[name]


def _signature(task: _Task) -> inspect.Signature:
    """From a text such as "(f64, f64) -> f64", or for a bytes task "bytes -> bytes"."""
    def annotation(name: str) -> object:
        return _ANNOTATIONS.get(name) or _Named(name)

    arguments, _, result = task["signature"].partition(" -> ")
    kind = inspect.Parameter.POSITIONAL_ONLY
    parameters = [inspect.Parameter(f"arg{place}", kind, annotation=annotation(name))
                  for place, name in enumerate(arguments.strip("()").split(", "), 1) if name]
    if not arguments.startswith("("):
        parameters = [inspect.Parameter("input", kind, default=b"", annotation=bytes)]
    return inspect.Signature(parameters, return_annotation=annotation(result))


def task_signature(connection: Connection, function: str) -> inspect.Signature:
    return _signature(_find(connection, function)[1])


def task_help(connection: Connection, function: str) -> str:
    version, task = _find(connection, function)
    traits = [("It is idempotent.", task["idempotent"]),
              ("It runs in a new process each time.", task["fresh"]),
              (f"It takes {task['slots']} slots.", task["slots"] > 1),
              (f"It may run for {(task['timeout_ms'] or 0) / 1000:g} s.", task["timeout_ms"])]
    return "\n".join([f"{function}{_signature(task)}\n",
                      f"A task of version {version}, with the types {task['signature']}.",
                      *(sentence for sentence, holds in traits if holds),
                      "Call it, or use submit, aio, map, job, batch or options."])


def module_help(connection: Connection, module: str) -> str:
    version, tasks = tasks_of(connection, module)
    return "\n".join([f"The module {module}, of version {version}. Its tasks are:\n",
                      *(f"    {name}{_signature(task)}" for name, task in tasks.items())])
