"""The records that every reader fills and everything else consumes. Pixels, (x, y), y down."""

from dataclasses import dataclass, field, fields
from pathlib import Path

import numpy as np

from cfa_core.config import Pixels
from cfa_core.drawable import Drawable


@dataclass(frozen=True, eq=False, kw_only=True)
class Boxes(Drawable):
    """Labelled boxes on one image."""

    name: str
    boxes: np.ndarray = field(repr=False)  # [N, 4, 2] float64
    labels: np.ndarray = field(repr=False)  # [N] int64, indices into `classes`
    classes: tuple[str, ...]
    source: Path | np.ndarray | None = field(default=None, repr=False)  # None: labels only
    pixels: Pixels = field(default_factory=Pixels, repr=False)

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def image(self) -> np.ndarray:
        """The whole image, [H, W, 3] uint8 RGB."""
        from cfa_core.data.images import read_image

        return read_image(self.source, self.pixels)


@dataclass(frozen=True, eq=False, kw_only=True)
class Sample(Boxes):
    """An image and its objects."""

    difficult: np.ndarray = field(repr=False)  # [N] bool: trained on, but not scored


@dataclass(frozen=True, eq=False, kw_only=True)
class Detections(Boxes):
    """What a detector found on an image, best score first."""

    scores: np.ndarray = field(repr=False)  # [N] float64

    @staticmethod
    def on(image: Boxes, boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> "Detections":
        """Detections with the name, classes and pixels of `image`."""
        found: dict = {
            "boxes": boxes.astype(float),
            "scores": scores.astype(float),
            "labels": labels,
        }
        shared = {part.name: getattr(image, part.name) for part in fields(Boxes)}
        return Detections(**shared | found)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Splits that share one class list. `val` is empty if the data has a single split."""

    classes: tuple[str, ...]
    train: list[Sample] = field(repr=False)
    val: list[Sample] = field(repr=False)
