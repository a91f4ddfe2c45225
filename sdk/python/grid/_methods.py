"""A client's method hides no module: `client.status()` calls the method, and `client.status.check`
is a task of the module `status`."""
from __future__ import annotations

import inspect
from collections.abc import Callable, Container
from typing import Any

from ._introspection import Computed


class _Method:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self._name, self._function = name, function

    def __get__(self, client: Any, _: object = None) -> Any:
        return _BoundMethod(self._name, self._function, client) if client else self._function


class _BoundMethod:
    __doc__ = Computed(lambda self: f"{self.__name__}{self.__signature__}\n\n"  # type: ignore
                                    f"{inspect.getdoc(self._function) or ''}")
    __signature__ = Computed(lambda self: inspect.signature(self._function.__get__(self._client)))

    def __init__(self, name: str, function: Callable[..., Any], client: Any) -> None:
        self.__name__, self._function, self._client = name, function, client

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        return self._function(self._client, *arguments, **options)

    def __getattr__(self, task: str) -> Any:
        if task.startswith("_"):
            raise AttributeError(task)
        return self._client[self.__name__][task]

    def __repr__(self) -> str:
        return f"<grid method {self.__name__}>"


def share_names(kind: type, but: Container[str]) -> None:
    for name, function in list(vars(kind).items()):
        if inspect.isfunction(function) and not name.startswith("_") and name not in but:
            setattr(kind, name, _Method(name, function))
