"""The tensors that pass between the network and the loss.

B images, N locations over all pyramid levels, M objects (padded), C classes, K = 9 points.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from cfa_core import geometry

SIZE_STEP = 32  # images are padded to a multiple of this


@dataclass(frozen=True, eq=False)
class Locations:
    """The cells of all pyramid levels on one axis: finest level first, row by row."""

    strides: tuple[int, ...]
    sizes: tuple[tuple[int, int], ...]  # each level's (height, width)
    levels: Tensor  # [levels, 4]: first location, height, width, stride
    cells: Tensor  # [N, 5]: its level's first location, height and width; its column and row
    level: Tensor  # [N]
    stride: Tensor  # [N]
    xy: Tensor  # [N, 2] in pixels

    @staticmethod
    @lru_cache(maxsize=32)
    @torch.inference_mode(False)  # what prediction caches, training may use
    def of(
        strides: tuple[int, ...],
        sizes: tuple[tuple[int, int], ...],
        device: torch.device | str = "cpu",
    ) -> "Locations":
        areas = [height * width for height, width in sizes]
        starts = accumulate([0, *areas])
        levels = torch.tensor([(a, *s, z) for a, s, z in zip(starts, sizes, strides, strict=False)])
        level = torch.repeat_interleave(torch.tensor(areas))
        start, height, width, stride = levels[level].T
        place = torch.arange(len(level)) - start
        cells = torch.stack([start, height, width, place % width, place // width], 1)
        tensors = (levels, cells, level, stride.float(), (cells[:, 3:] * stride[:, None]).float())
        return Locations(strides, sizes, *(tensor.to(device) for tensor in tensors))

    def points(self, offsets: Tensor) -> Tensor:
        """Eq. 2: offsets [B, N, K, 2] in strides -> points in pixels."""
        return torch.addcmul(self.xy[:, None], offsets, self.stride[:, None, None])

    def maps(self, values: Tensor) -> list[Tensor]:
        """One image's values [N, ...] -> a map [height, width, ...] for each level."""
        parts = values.split([height * width for height, width in self.sizes])
        return [part.unflatten(0, size) for part, size in zip(parts, self.sizes, strict=True)]


@dataclass(frozen=True, eq=False)
class Prediction:
    """What the network says at every location."""

    locations: Locations
    logits: Tensor  # [B, N, C]
    offsets1: Tensor  # [B, N, K, 2] as (x, y) in strides: the generated hull
    offsets2: Tensor  # the refined hull
    angle: Tensor | None = None  # [B, N] in radians, clockwise; only baseline-R has it

    @property
    def outputs(self) -> list[Tensor]:
        tensors = (self.logits, self.offsets1, self.offsets2, self.angle)
        return [tensor for tensor in tensors if tensor is not None]

    def cpu(self) -> "Prediction":
        locations = Locations.of(self.locations.strides, self.locations.sizes)
        return Prediction(locations, *(output.cpu() for output in self.outputs))

    def points(self, stage: int) -> Tensor:
        """The nine points of stage 1 or 2, [B, N, K, 2] in pixels."""
        return self.locations.points(self.offsets1 if stage == 1 else self.offsets2)

    def shapes(self, stage: int) -> Tensor:
        """What the points stand for: their hull, or in baseline-R a box [B, N, 4, 2]."""
        points = self.points(stage)
        if self.angle is None:
            return points
        return upright_box(points) if stage == 1 else turn(upright_box(points), self.angle)


def upright_box(points: Tensor) -> Tensor:
    """[..., K, 2] -> the corners [..., 4, 2] of their upright bounds, clockwise from top left."""
    (left, top), (right, bottom) = points.amin(-2).unbind(-1), points.amax(-2).unbind(-1)
    corners = [left, top, right, top, right, bottom, left, bottom]
    return torch.stack(corners, -1).unflatten(-1, (4, 2))


def turn(boxes: Tensor, angle: Tensor) -> Tensor:
    """Boxes [..., 4, 2], each turned clockwise about its centre by angle [...]."""
    centre = boxes.mean(-2, keepdim=True)
    x, y = (boxes - centre).unbind(-1)
    cos, sin = angle.cos()[..., None], angle.sin()[..., None]
    return centre + torch.stack([x * cos - y * sin, x * sin + y * cos], -1)


@dataclass(frozen=True, eq=False)
class Targets:
    """The objects of a batch. Each image's come first in its row; the rest is padding."""

    boxes: Tensor  # [B, M, 4, 2]
    labels: Tensor  # [B, M], -1 for padding
    extents: Tensor | None = None  # [B, 2]: each image's own (width, height), if they differ

    @staticmethod
    def of(
        boxes: Sequence[np.ndarray], labels: Sequence[np.ndarray], extents: np.ndarray | None = None
    ) -> "Targets":
        """Pad each image's boxes [n, 4, 2] and labels [n]. A quadrilateral becomes a rectangle."""
        counts = np.array([len(image) for image in labels])
        real = np.arange(max(counts.max(), 1)) < counts[:, None]
        padded_boxes, padded_labels = np.zeros((*real.shape, 4, 2), np.float32), real - 1
        padded_boxes[real] = geometry.min_area_rect(np.concatenate(boxes))
        padded_labels[real] = np.concatenate(labels)
        sizes = None if extents is None else torch.from_numpy(extents)
        return Targets(torch.from_numpy(padded_boxes), torch.from_numpy(padded_labels), sizes)

    @property
    def real(self) -> Tensor:
        return self.labels >= 0

    def map(self, change: Callable[[Tensor], Tensor]) -> "Targets":
        extents = None if self.extents is None else change(self.extents)
        return Targets(change(self.boxes), change(self.labels), extents)

    def to(self, device: torch.device | str) -> "Targets":
        return self.map(lambda tensor: tensor.to(device, non_blocking=tensor.is_cpu))


def pick(values: Tensor, index: Tensor) -> Tensor:
    """values[b, index[b]] for each image: [B, N, ...], [B, *shape] -> [B, *shape, ...].

    A negative index reads entry 0, so that shapes stay fixed; the caller masks what it reads there.
    """
    b, n = values.shape[:2]
    first = torch.arange(0, b * n, n, device=index.device)
    rows = index.clamp(min=0).flatten(1) + first[:, None]
    return values.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, index.shape)


def place(values: Tensor, index: Tensor, size: int, fill: float) -> Tensor:
    """The reverse of `pick`: a [B, size] of `fill` with values[b, i] at index[b, i], if >= 0."""
    out = values.new_full((len(values), size + 1), fill)  # slot 0 takes what is not wanted
    return out.scatter_(1, index.flatten(1).clamp(min=-1) + 1, values.flatten(1))[:, 1:]
