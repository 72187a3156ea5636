"""Which part of a data set a figure shows. The rules read only the labels, never a model's output,
so that no picture is chosen for how well it suits a claim."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cfa_core import geometry
from cfa_core.data.images import open_raster
from cfa_core.data.sample import Sample
from cfa_core.engine.mistakes import neighbours
from cfa_core.errors import UserError
from cfa_core.viz.draw import Window

LEGIBLE = 14  # pixels: the root of the least area in which nine points can be told apart


@dataclass(frozen=True, eq=False)
class Spot:
    """An object of a scene that is small enough for one pass through the network."""

    scene: Sample
    index: int

    @property
    def box(self) -> np.ndarray:
        return self.scene.boxes[self.index]

    @property
    def kind(self) -> str:
        return self.scene.classes[self.scene.labels[self.index]]

    def window(self, lengths: float = 2.0) -> Window:
        """A square of so many of the object's diagonals around it, kept within the image."""
        size = np.array(self.scene.image.shape[1::-1])
        diagonal = max(np.hypot(*(self.box[0] - self.box[2])), 24)  # the starting grid has to fit
        side = min(np.ceil(lengths * diagonal), size.min())
        left, top = np.clip(np.rint(self.box.mean(0) - side / 2), 0, size - side).tolist()
        return left, top, left + side, top + side


def _crowding(sample: Sample) -> np.ndarray:
    """Each object's neighbours of its own class and size that have it for a neighbour too; counting
    all would favour the odd one out. Legible objects in a row rank first, difficult ones last."""
    (i, j), area, n = neighbours(sample.boxes), geometry.area(sample.boxes), len(sample)
    alike = (sample.labels[i] == sample.labels[j]) & (abs(area[i] - area[j]) < area[i] / 3)
    count = np.bincount(i[alike & np.isin(i * n + j, j * n + i)], minlength=n)
    return count + 100 * ((area >= LEGIBLE**2) & (count >= 2)) - 1000 * sample.difficult


def crowded_spots(samples: Sequence[Sample], count: int = 3, side: int = 512) -> list[Spot]:
    """For each of the `count` commonest classes, its object with the most like neighbours."""
    objects = [(sample, index) for sample in samples for index in range(len(sample))]
    if not objects:
        raise UserError("a close-up needs an object, and these images have none")
    labels = np.concatenate([sample.labels for sample in samples])
    crowding = np.concatenate([_crowding(sample) for sample in samples])
    commonest = np.argsort(-np.bincount(labels), kind="stable")[: min(count, len(set(labels)))]
    best = (np.where(labels == label, crowding, -np.inf).argmax() for label in commonest)
    return [_cut(*objects[row], side) for row in best]


def views(samples: Sequence[Sample], count: int, side: int = 512) -> list[Sample]:
    """Up to `count` images with objects, evenly spread over the list. One that is wider than
    `side` is cut down to the surroundings of its most crowded object."""
    full = [sample for sample in samples if len(sample)]
    rows = np.linspace(0, len(full), min(count, len(full)), endpoint=False).astype(int)
    return [_cut(full[row], int(_crowding(full[row]).argmax()), side).scene for row in rows]


def _cut(sample: Sample, index: int, side: int) -> Spot:
    centres = sample.boxes.mean(axis=1)
    with open_raster(sample.source, sample.pixels) as raster:
        room = np.maximum([raster.width - side, raster.height - side], 0)
        corner = np.clip(centres[index] - side / 2, 0, room).astype(int)
        pixels = raster.read(corner[0], corner[1], side, side)
    inside = np.abs(centres - corner - side / 2).max(axis=1) <= side / 2
    inside[index] = True
    scene = Sample(
        name=sample.name,
        boxes=sample.boxes[inside] - corner,
        labels=sample.labels[inside],
        classes=sample.classes,
        source=pixels,
        difficult=sample.difficult[inside],
    )
    return Spot(scene, int(inside[:index].sum()))
