"""Training batches: which tiles a step sees, and how they are flipped, turned, scaled and cropped.

A batch is a function of the seed and the step alone. So a resumed run needs no random state, and
several processes can each take their part of one batch without talking to each other.
"""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from itertools import islice

import cv2
import numpy as np
import torch

from cfa_core.config import Recipe
from cfa_core.data.images import PAD_COLOUR
from cfa_core.data.tiling import Tile, TileImages
from cfa_core.errors import UserError
from cfa_core.records import SIZE_STEP, Targets

Batch = tuple[torch.Tensor, Targets]  # images [B, H, W, 3] uint8, and their objects


class Batches:
    """`batches[step]` is the share of process `rank`, of `processes`, in that step's batch."""

    def __init__(
        self,
        tiles: list[Tile],
        images: TileImages,
        recipe: Recipe,
        seed: int,
        rank: int = 0,
        processes: int = 1,
    ) -> None:
        if not any(len(tile.labels) for tile in tiles):
            raise UserError("the training images hold no objects")
        self.tiles = [tile for tile in tiles if len(tile.labels) or not recipe.skip_empty]
        if recipe.crop is None:  # a batch is no larger than the data
            recipe = replace(recipe, batch=min(recipe.batch, len(self.tiles)))
        if recipe.batch < processes:
            raise UserError(f"a batch of {recipe.batch} cannot be shared by {processes} processes")
        self.images, self.recipe, self.seed = images, recipe, seed
        self.slots = range(rank, recipe.batch, processes)
        self.steps = recipe.steps or math.ceil(recipe.epochs * len(self.tiles) / recipe.batch)
        self.sizes = np.array([tile.window[2:] for tile in self.tiles])

        labels = np.concatenate([tile.labels for tile in self.tiles])
        self.object_tile = np.arange(len(self.tiles)).repeat([len(t.labels) for t in self.tiles])
        self.object_centre = np.concatenate([tile.boxes.mean(1) for tile in self.tiles])
        # Every class gets as many crops, since mAP weighs all classes alike.
        self.object_odds = np.cumsum(1 / np.bincount(labels)[labels])

    def __getitem__(self, step: int) -> Batch:
        chosen, maps, sizes = self._plan(step)
        extents = -(-sizes // SIZE_STEP) * SIZE_STEP
        width, height = extents.max(0)
        pixels = np.empty((len(self.slots), height, width, 3), np.uint8)
        if (sizes != (width, height)).any():
            pixels[:] = PAD_COLOUR
        boxes, labels = [], []
        for canvas, slot in zip(pixels, self.slots, strict=True):
            tile, matrix, (w, h) = self.tiles[chosen[slot]], maps[slot], sizes[slot]
            canvas[:h, :w] = warp(self.images.read(tile), matrix, (w, h))
            moved = (tile.boxes.reshape(-1, 2) @ matrix[:, :2].T + matrix[:, 2]).reshape(-1, 4, 2)
            # An object that the crop cuts keeps its whole box, as long as its centre is inside.
            inside = (abs(moved.sum(1) / 2 - sizes[slot]) <= sizes[slot]).all(1)
            boxes.append(moved[inside])
            labels.append(tile.labels[inside])
        mixed = (extents != extents[0]).any()
        own_extents = extents[list(self.slots)] if mixed else None
        return torch.from_numpy(pixels), Targets.of(boxes, labels, own_extents)

    def _plan(self, step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For the whole batch: tiles [B], affine maps [B, 2, 3] and the images' sizes [B, 2]."""
        recipe, count = self.recipe, self.recipe.batch
        rng = np.random.default_rng([self.seed, 0, step])
        draws = (divmod(n, len(self.tiles)) for n in range(step * count, (step + 1) * count))
        chosen = np.array([_shuffled(self.seed, epoch, len(self.tiles))[n] for epoch, n in draws])
        scale = rng.uniform(*recipe.scales, (count, 1))
        linear = scale[..., None] * _turns(rng, recipe.turns, count)

        if recipe.crop is None:
            centres = self.sizes[chosen] / 2
            sizes = (abs(linear) @ self.sizes[chosen, :, None])[..., 0].round().astype(np.int64)
        else:
            sizes, reach = np.full((count, 2), recipe.crop), recipe.crop / 2 / scale
            objects = np.searchsorted(self.object_odds, rng.uniform(0, self.object_odds[-1], count))
            focused = rng.random(count) < recipe.focus
            chosen = np.where(focused, self.object_tile[objects], chosen)
            room = np.maximum(self.sizes[chosen] / 2 - reach, 0)
            middle, jitter = self.sizes[chosen] / 2, rng.uniform(-1, 1, (count, 2))
            near_object = (self.object_centre[objects] + jitter * reach - middle).clip(-room, room)
            # On whole pixels, so that flips and quarter turns do not blur.
            centres = (middle + np.where(focused[:, None], near_object, jitter * room)).round()
        shift = sizes[..., None] / 2 - linear @ centres[..., None]
        return chosen, np.concatenate([linear, shift], 2), np.maximum(sizes, 1)

    def stream(self, start: int, ahead: int = 0) -> Iterator[Batch]:
        """The batches from `start` on. To feed a GPU, `ahead` threads prepare and pin them."""
        steps = iter(range(start, self.steps))
        if not ahead:
            yield from map(self.__getitem__, steps)
            return

        def pinned(step: int) -> Batch:
            images, targets = self[step]
            if not torch.cuda.is_available():
                return images, targets
            return images.pin_memory(), targets.map(torch.Tensor.pin_memory)

        with ThreadPoolExecutor(ahead) as pool:
            waiting = [pool.submit(pinned, step) for step in islice(steps, ahead)]
            while waiting:
                waiting += [pool.submit(pinned, step) for step in islice(steps, 1)]
                yield waiting.pop(0).result()


def warp(image: np.ndarray, matrix: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The image under an affine map [2, 3] of coordinates in which pixel i covers i to i + 1."""
    between_centres = matrix.copy()
    between_centres[:, 2] += (matrix[:, 0] + matrix[:, 1] - 1) / 2
    return cv2.warpAffine(image, between_centres, size, borderValue=PAD_COLOUR)


@lru_cache(maxsize=8)
def _shuffled(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 1, epoch]).permutation(count)


def _turns(rng: np.random.Generator, kind: str, count: int) -> np.ndarray:
    """[count, 2, 2]: half are mirrored, and all are turned as far as `kind` allows."""
    mirror, angle = rng.choice([-1, 1], count), np.pi / 2 * rng.integers(4, size=count)
    if kind == "any":  # half stay square with the pixels, as many real objects are
        angle += rng.uniform(0, np.pi / 2, count) * (rng.random(count) < 0.5)
    angle *= kind != "mirror"
    cos, sin = np.cos(angle).round(12), np.sin(angle).round(12)
    return np.stack([mirror * cos, -sin, mirror * sin, cos], 1).reshape(count, 2, 2)
