"""Watches the hulls of a few fixed crops during training, for Fig. 6."""

import numpy as np
import torch

from cfa_core import geometry
from cfa_core.data.batches import warp
from cfa_core.data.tiling import Tile, TileImages
from cfa_core.engine.detector import Detector
from cfa_core.engine.run import Snapshots
from cfa_core.method.generation import nearest_locations
from cfa_core.records import Targets, pick

SIDE, CROPS, MOMENTS = 192, 4, 24
CLEAR_AREA = 14**2  # smaller objects are blurs in a picture


class Watcher:
    """One crop for each of the commonest classes, from the tile with most clear objects of it."""

    def __init__(self, tiles: list[Tile], images: TileImages, steps: int) -> None:
        self.moments = {round(steps * (n / MOMENTS) ** 2) for n in range(MOMENTS + 1)}
        counts = np.bincount(np.concatenate([tile.labels for tile in tiles]))
        common = [label for label in np.argsort(-counts, kind="stable")[:CROPS] if counts[label]]
        crops, boxes, labels = zip(*(_crop(tiles, images, label) for label in common), strict=True)
        self.crops, self.targets = np.stack(crops), Targets.of(boxes, labels)
        self.hulls: dict[int, torch.Tensor] = {}

    def look(self, detector: Detector, step: int) -> None:
        if step in self.moments:
            detector.network.eval()
            prediction = detector(self.crops).cpu()
            detector.network.train()
            places, _ = nearest_locations(prediction.locations, self.targets)
            self.hulls[step] = torch.stack([pick(prediction.points(n), places) for n in (1, 2)])

    def snapshots(self) -> Snapshots:
        steps = sorted(self.hulls)
        hulls = np.stack([self.hulls[step].numpy() for step in steps])
        objects = self.targets.boxes.numpy(), self.targets.labels.numpy()
        return Snapshots(np.array(steps), self.crops, *objects, hulls)


def _crop(tiles: list[Tile], images: TileImages, label: int) -> tuple[np.ndarray, ...]:
    """The pixels, boxes and labels around the class's object that is nearest to their middle."""

    def counts(tile: Tile) -> tuple[int, int]:
        areas = geometry.area(tile.boxes[tile.labels == label])
        return int((areas >= CLEAR_AREA).sum()), len(areas)

    tile = max((tile for tile in tiles if label in tile.labels), key=counts)
    centres = tile.boxes.mean(1)
    own = centres[tile.labels == label]
    middle = own[np.linalg.norm(own - np.median(own, 0), axis=1).argmin()]
    corner = (middle - SIDE / 2).clip(0, np.maximum(np.array(tile.window[2:]) - SIDE, 0)).round()
    inside = (abs(centres - corner - SIDE / 2) <= SIDE / 2).all(1)
    pixels = warp(images.read(tile), np.c_[np.eye(2), -corner], (SIDE, SIDE))
    return pixels, tile.boxes[inside] - corner, tile.labels[inside]
