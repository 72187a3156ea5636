"""DOTA's labelTxt: `x1 y1 ... x4 y4 class difficult` in pixels, after an optional header."""

import re
from pathlib import Path

import numpy as np

from cfa_core.data.formats import Labels, is_number, numbers, read_text, split_lines, tidy_table
from cfa_core.data.problems import Problems

HEADER = re.compile(r'(?:[\s"]*(?:imagesource|gsd|acquisition dates?)\s*:.*\n?)+', re.IGNORECASE)
_ROW = np.dtype([("numbers", float, 8), ("name", object), ("flag", np.uint8)])


def read(file: Path, problems: Problems) -> Labels:
    labels = Labels(file.stem, file)
    with problems.reading(file):
        text = read_text(file)
        header = found[0] if (found := HEADER.match(text)) else ""
        text, first = text[len(header) :], header.count("\n") + 1
        rows = tidy_table(text, _ROW)
        if rows is not None and rows["flag"].max() <= 2:
            labels.places += range(first, first + len(rows))
            labels.corners.frombytes(rows["numbers"].tobytes())
            labels.names, labels.difficult = rows["name"].tolist(), (rows["flag"] > 0).tolist()
            return labels
        for line, words in enumerate(split_lines(text), first):
            try:
                if words and not HEADER.match(" ".join(words)):
                    labels.add(line, *_parse(words))
            except ValueError as error:
                problems.error("malformed line", labels.where(line), error)
    return labels


def _parse(words: list[str]) -> tuple[list[float], str, bool]:
    """The flag may be missing, and the class name may have spaces."""
    if len(words) < 9:
        raise ValueError(f"expected 8 coordinates and a class, found {len(words)} values")
    corners, name = numbers(words[:8]), words[8:]
    flag = float(name.pop()) if len(name) > 1 and is_number(name[-1]) else 0
    if any(map(is_number, name[:-1])):
        raise ValueError("expected 8 coordinates, a class and a flag, found more numbers")
    if flag not in (0, 1, 2):
        raise ValueError(f"the difficult flag is {flag:g}; expected 0, 1 or 2")
    return corners, " ".join(name), flag > 0
