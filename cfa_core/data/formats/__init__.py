"""One short reader per label format. Each fills `Labels`; `cfa_core.data.dataset` does the rest."""

import math
import re
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

MAX_COORDINATE = 1e7
_SEPARATOR = re.compile("[,;|]")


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
    corners: array = field(default_factory=lambda: array("d"))  # eight for each object
    names: list[str] = field(default_factory=list)
    difficult: list[bool] = field(default_factory=list)

    def add(self, place: object, corners: list[float], name: str, difficult: bool = False) -> None:
        self.places.append(place)
        self.corners.extend(corners)
        self.names.append(name)
        self.difficult.append(difficult)

    def where(self, place: object) -> str:
        return f"{self.file}, {self.unit} {place}"


def read_text(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig")


def split_lines(text: str) -> list[list[str]]:
    """The words of each line. Converters also part them by commas, semicolons or bars."""
    return [_split(line) for line in text.split("\n")]


def _split(line: str) -> list[str]:
    words = line.split()
    spaced = len(words) >= 9 and not _SEPARATOR.search("".join(words[1:8]))  # names may hold them
    words = words if spaced else _SEPARATOR.sub(" ", line).split()
    return [word.strip('"') for word in words] if '"' in line else words


def tidy_table(text: str, row: np.dtype) -> np.ndarray | None:
    """All lines at once, if each is a plain `row` with sound `numbers`; else None."""
    lines = text.rstrip().split("\n")
    if not lines[0].strip() or '"' in text:
        return None
    try:
        rows = np.loadtxt(lines, row, comments=None, ndmin=1)
    except ValueError:
        return None
    return (
        rows
        if len(rows) == len(lines) and np.abs(rows["numbers"]).max() <= MAX_COORDINATE
        else None
    )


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
