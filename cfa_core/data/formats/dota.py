"""DOTA's labelTxt: `x1 y1 ... x4 y4 class difficult` in pixels, after an optional header."""

import re
from pathlib import Path

from cfa_core.data.formats import Labels, is_number, numbers, read_text
from cfa_core.data.problems import Problems

HEADER = re.compile(r"\s*(imagesource|gsd|acquisition dates?)\s*:", re.IGNORECASE)
_FLAGS = {"0": False, "1": True, "2": True, "0.0": False, "1.0": True, "2.0": True}
_SEPARATORS = str.maketrans(',;|"', "    ")


def split_lines(text: str) -> list[list[str]]:
    """The words of each line. Converters write commas, semicolons, bars and quotes too."""
    return [line.split() for line in text.translate(_SEPARATORS).split("\n")]


def read(file: Path, problems: Problems) -> Labels:
    labels = Labels(file.stem, file)
    with problems.reading(file):
        for line, words in enumerate(split_lines(read_text(file)), 1):
            try:
                if len(words) == 10 and words[9] in _FLAGS:
                    labels.add(line, numbers(words[:8]), words[8], _FLAGS[words[9]])
                elif words and not HEADER.match(" ".join(words)):
                    labels.add(line, *_irregular(words))
            except ValueError as error:
                problems.error("malformed line", labels.where(line), error)
    return labels


def _irregular(words: list[str]) -> tuple[list[float], str, bool]:
    """A line without a flag, or with spaces in its class name."""
    if len(words) < 9:
        raise ValueError(f"expected 8 coordinates and a class, found {len(words)} values")
    corners, name = numbers(words[:8]), words[8:]
    flag = name.pop() if len(name) > 1 and is_number(name[-1]) else "0"
    if len(name) > 1 and is_number(name[0]):
        raise ValueError("expected 8 coordinates before the class, found more")
    if flag not in _FLAGS:
        raise ValueError(f"the difficult flag is {flag}; expected 0, 1 or 2")
    return corners, " ".join(name), _FLAGS[flag]
