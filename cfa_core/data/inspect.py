"""What a data folder holds, and everything that is wrong with it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from cfa_core import geometry
from cfa_core.config import Pixels
from cfa_core.data.dataset import Reading, read_folder
from cfa_core.data.images import AS_STORED, open_raster
from cfa_core.data.problems import Problem
from cfa_core.data.sample import Dataset, Sample
from cfa_core.errors import UserError

_DECODED = 50_000_000  # pixels: data up to this size is decoded in full, in about a second
_TOTALS = ("images", "empty images", "difficult objects", "objects")
_SHOWN = 10  # messages of each kind in a terminal; the summary has them all


def inspect(
    folder: Path | str, *, classes: Sequence[str] | None = None, pixels: Pixels = AS_STORED
) -> "Inspection":
    """Read a folder as `load_dataset` would, but to the end, and with or without images."""
    reading = read_folder(folder, classes, pixels, images=None)
    if sum(width * height for width, height in reading.sizes.values()) > _DECODED:
        reading.notes.append("images were checked by their first and last bytes, not decoded")
        return Inspection(reading)
    for path, size in reading.sizes.items():
        try:
            with open_raster(path, pixels) as raster:
                raster.stored(0, 0, *size, raster.bands)
        except UserError as error:
            reading.problems.append(Problem("error", "unreadable image", str(error)))
    return Inspection(reading)


@dataclass(frozen=True, eq=False)
class Inspection:
    reading: Reading

    @property
    def dataset(self) -> Dataset:
        """What could be read, errors or not."""
        return self.reading.dataset

    @property
    def errors(self) -> list[str]:
        """The problems that would stop a training run."""
        return [each.message for each in self.reading.problems if each.severity == "error"]

    def summary(self) -> dict[str, Any]:
        """Ready for JSON. The counts at the top are over all splits."""
        reading = self.reading
        samples = list(dict.fromkeys(chain(*reading.splits.values())))
        boxes = np.concatenate([np.zeros((0, 4, 2)), *(sample.boxes for sample in samples)])
        return self._counts(samples) | {
            "format": reading.format,
            "splits": {name: self._counts(own) for name, own in reading.splits.items()},
            "sizes": {
                "image width": _spread([width for width, _ in reading.sizes.values()]),
                "image height": _spread([height for _, height in reading.sizes.values()]),
                "object size": _spread(np.sqrt(geometry.area(boxes))),
            },
            "density": {"objects per image": _spread([len(sample) for sample in samples])},
            "notes": reading.notes,
            "problem_counts": dict(Counter(problem.kind for problem in reading.problems)),
            "problems": [problem._asdict() for problem in reading.problems],
        }

    def __repr__(self) -> str:
        summary, problems = self.summary(), self.reading.problems
        splits = summary["splits"]
        rows = [["", *splits]]
        rows += [[key, *(own[key] for own in splits.values())] for key in _TOTALS]
        rows += [
            [f"  {name}", *(own["classes"].get(name, 0) for own in splits.values())]
            for name in self.reading.classes
        ]
        rows += [[""], ["", "min", "median", "max"]]
        spreads = summary["sizes"] | summary["density"]
        rows += [[name, *spread.values()] for name, spread in spreads.items() if spread]
        width = max(len(row[0]) for row in rows)
        table = [row[0].ljust(width) + "".join(f"{cell:>10}" for cell in row[1:]) for row in rows]
        errors, warnings = len(self.errors), len(problems) - len(self.errors)
        lines = [
            "{format} labels: {images:,} images, {objects:,} objects".format_map(summary),
            *summary["notes"],
            *table,
            "",
            *(f"warning: {line}" for line in problems.brief("warning", _SHOWN)),
            *(f"error: {line}" for line in problems.brief("error", _SHOWN)),
            f"errors: {errors:,}, warnings: {warnings:,}",
        ]
        return "\n".join(line.rstrip() for line in lines)

    def _counts(self, samples: list[Sample]) -> dict[str, Any]:
        labels = np.concatenate([np.zeros(0, int), *(sample.labels for sample in samples)])
        counts = zip(self.reading.classes, np.bincount(labels).tolist(), strict=False)
        return {
            "images": len(samples),
            "objects": len(labels),
            "classes": {name: count for name, count in counts if count},
            "empty images": sum(not len(sample) for sample in samples),
            "difficult objects": sum(int(sample.difficult.sum()) for sample in samples),
        }


def _spread(values: Any) -> dict[str, float]:
    if not len(values):
        return {}
    ordered = np.sort(values)[[0, len(values) // 2, -1]].round(1).tolist()
    return dict(zip(("min", "median", "max"), ordered, strict=True))
