"""One short reader per label format. Each fills `Labels`; `cfa_core.data.dataset` does the rest."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

MAX_COORDINATE = 1e7


@dataclass(eq=False)
class Labels:
    """One image's objects as they are written, a row of each list for each object."""

    name: str
    file: Path | None  # None for an image that has no label file
    image: Path | None = None
    written_path: str = ""  # where the file says that its image is
    written_size: tuple[float, ...] | None = None
    unit: str = "line"  # what `places` counts
    places: list[object] = field(default_factory=list)
    corners: list[float] = field(default_factory=list)  # eight for each object
    names: list[str] = field(default_factory=list)
    difficult: list[bool] = field(default_factory=list)

    def add(self, place: object, corners: list[float], name: str, difficult: bool = False) -> None:
        self.places.append(place)
        self.corners += corners
        self.names.append(name)
        self.difficult.append(difficult)

    def where(self, place: object) -> str:
        return f"{self.file}, {self.unit} {place}"


def read_text(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig")


def is_number(word: Any) -> bool:
    try:
        return abs(float(word)) <= MAX_COORDINATE
    except (ValueError, TypeError, OverflowError):
        return False


def numbers(words: list[Any]) -> list[float]:
    """The words as numbers, or a ValueError that quotes the first one that is none."""
    try:
        values = list(map(float, words))
        if math.hypot(*values) <= MAX_COORDINATE:  # one test for them all, and false for NaN
            return values
    except (ValueError, TypeError, OverflowError):
        pass
    for word in words:
        if not is_number(word):
            raise ValueError(f"expected a finite number within ±1e7, found {word!r:.40}")
    return values


def rectangle(box: Iterable[float]) -> list[float]:
    """The corners of (cx, cy, w, h, angle), the angle in radians and clockwise on screen."""
    cx, cy, w, h, angle = box
    if w < 0 or h < 0:
        raise ValueError(f"the box has a negative size, {w:g} × {h:g}")
    cos, sin = math.cos(angle) / 2, math.sin(angle) / 2
    sides = (-w, -h), (w, -h), (w, h), (-w, h)
    return [value for u, v in sides for value in (cx + u * cos - v * sin, cy + u * sin + v * cos)]


def upright(left: float, top: float, right: float, bottom: float) -> list[float]:
    return [left, top, right, top, right, bottom, left, bottom]
