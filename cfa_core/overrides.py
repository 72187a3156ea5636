"""Settings written as text, which is how `--set` and the recipe `own` give them."""

import ast
from dataclasses import replace
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from cfa_core.config import Config
from cfa_core.errors import UserError


def override(config: Config, *assignments: str) -> Config:
    """The configuration with fields replaced, each written as in `method.top_i=3`."""
    changes: dict[str, dict[str, Any]] = {}
    for assignment in assignments:
        path, _, text = assignment.partition("=")
        section, _, name = path.partition(".")
        record = getattr(config, section, None)
        kinds = getattr(type(record), "__annotations__", {})
        if name not in kinds:
            known = [f"{section}.{field}" for field in kinds] or ["method.*", "recipe.*", "..."]
            raise UserError(f"there is no setting {path!r}; choose from {', '.join(known)}")
        try:
            value = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            value = text
        if not _fits(value, kinds[name]):
            raise UserError(f"{path} cannot be {text!r}; it is now {getattr(record, name)!r}")
        changes.setdefault(section, {})[name] = value
    records = {name: replace(getattr(config, name), **new) for name, new in changes.items()}
    return replace(config, **records)


def _fits(value: object, kind: Any) -> bool:
    origin, options = get_origin(kind), get_args(kind)
    if origin is Literal:
        return value in options
    if origin is tuple:
        sized = isinstance(value, tuple) and (options[-1] is ... or len(value) == len(options))
        return sized and all(_fits(item, options[0]) for item in value)  # type: ignore[attr-defined]
    if origin in (Union, UnionType):
        return any(_fits(value, option) for option in options)
    return type(value) is kind or (kind is float and type(value) is int)
