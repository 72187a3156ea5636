"""A function from a notebook cell that takes the place of a part of the method."""

import hashlib
import inspect
import pickle
import textwrap
from collections.abc import Callable
from functools import partial
from types import CodeType
from typing import Any

from cfa_core.errors import UserError

_LIBRARIES = {"builtins", "cfa_core", "math", "numpy", "scipy", "torch", "torchvision"}


class UserFunction:
    """Compares by source, so that a run is found again only for a function that does the same."""

    def __init__(self, function: Callable[..., Any] | None, source: str | None = None) -> None:
        self.function, self._source = function, source

    @property
    def source(self) -> str:
        return self._source or _describe(self.function, frozenset())

    def __call__(self, *arguments: Any) -> Any:
        if self.function is None:
            raise UserError("a stored run keeps only the source of its function; pass it in again")
        return self.function(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process cannot look up the cell that the function came from.
        return UserFunction, (self.function, self.source)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, UserFunction) and self.source == other.source

    def __hash__(self) -> int:
        return hash(self.source)

    def __repr__(self) -> str:
        return getattr(self.function, "__name__", "function")


def _describe(value: Any, seen: frozenset[int]) -> str:
    """A function's source, followed by every outside value that it reads."""
    if id(value) in seen:
        return "itself"
    seen |= {id(value)}
    if inspect.ismodule(value):
        return value.__name__
    if isinstance(value, partial):
        return _listing(_describe(value.func, seen), {"args": value.args} | value.keywords, seen)
    if inspect.isroutine(value) or inspect.isclass(value):
        if (value.__module__ or "builtins").split(".")[0] in _LIBRARIES:
            return f"{value.__module__}.{value.__name__}"
        if inspect.isfunction(value):
            return _listing(_source(value), _outside_values(value), seen)
    if isinstance(value, list | tuple | dict):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return repr({key: _describe(item, seen) for key, item in items})
    if value is None or isinstance(value, int | float | str):
        return repr(value)
    if hasattr(value, "tolist"):  # a tensor, whose repr would round and abridge
        return hashlib.sha256(repr(value.tolist()).encode()).hexdigest()
    try:
        return hashlib.sha256(pickle.dumps(value)).hexdigest()
    except Exception as error:
        raise UserError(f"a run cannot be keyed by {value!r}; use plain functions") from error


def _listing(head: str, values: dict[str, Any], seen: frozenset[int]) -> str:
    lines = [f"# {name} = {_describe(values[name], seen)}" for name in sorted(values)]
    return "\n".join([head, *lines])


def _all_code(code: CodeType) -> list[CodeType]:
    inner = [const for const in code.co_consts if isinstance(const, CodeType)]
    return [code, *(nested for const in inner for nested in _all_code(const))]


def _source(function: Any) -> str:
    # Compiled code tells apart two lambdas on one line, and stands in where there is no source.
    parts = [
        (code.co_code, code.co_names, [c for c in code.co_consts if not isinstance(c, CodeType)])
        for code in _all_code(function.__code__)
    ]
    compiled = f"# compiled {hashlib.sha256(repr(parts).encode()).hexdigest()[:16]}"
    try:
        return textwrap.dedent(inspect.getsource(function)) + compiled
    except OSError:
        return compiled


def _outside_values(function: Any) -> dict[str, Any]:
    names = {name for code in _all_code(function.__code__) for name in code.co_names}
    values = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
    parameters = inspect.signature(function).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    return values | dict(inspect.getclosurevars(function).nonlocals) | defaults
