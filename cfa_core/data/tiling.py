"""Cutting scenes into overlapping tiles, and joining the tiles' detections again."""

import hashlib
import logging
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cfa_core import geometry
from cfa_core.config import Tiling
from cfa_core.data.images import image_size, open_raster
from cfa_core.data.sample import Sample
from cfa_core.files import replacing

MIN_SHARE = 0.7  # of an object's area, for a tile to take it
MERGE_IOU = 0.1
EDGE = 8  # a detection this many pixels from a tile's edge may have been cut by it
COVERED = 0.25  # low, as the box of a cut-off corner reaches well outside the whole object

log = logging.getLogger("cfa")
Found = tuple[np.ndarray, np.ndarray, np.ndarray]  # boxes [N, 4, 2], scores [N], labels [N]


@dataclass(frozen=True, eq=False)
class Tile:
    """A window of a sample and the objects that it takes, uncut, in the tile's coordinates."""

    sample: Sample
    window: tuple[int, int, int, int]  # x, y, w, h
    boxes: np.ndarray = field(repr=False)  # [N, 4, 2]
    labels: np.ndarray = field(repr=False)  # [N]
    whole: bool = True  # the window is the whole image


def windows(width: int, height: int, tiling: Tiling) -> np.ndarray:
    """[T, 4] (x, y, w, h), row by row. The last on each axis moves back to end at the border."""
    w, h, step = min(width, tiling.size), min(height, tiling.size), tiling.size - tiling.overlap
    x, y = np.meshgrid(*([*range(0, last, step), last] for last in (width - w, height - h)))
    return np.stack(np.broadcast_arrays(x, y, w, h), axis=-1).reshape(-1, 4)


def cut(samples: Sequence[Sample], tiling: Tiling) -> list[Tile]:
    """Every window of every sample, empty ones too. Reads the images' headers only."""
    tiles, lost = [], 0
    for sample in samples:
        width, height = image_size(sample.source)
        grid = windows(width, height, tiling)
        if len(grid) == 1:
            tiles.append(Tile(sample, (0, 0, width, height), sample.boxes, sample.labels))
            continue
        low, high = _limits(grid, width, height, beyond=tiling.size)
        frames = np.stack(
            [low, np.c_[high[:, 0], low[:, 1]], high, np.c_[low[:, 0], high[:, 1]]], 1
        )
        boxes = sample.boxes
        box, tile, share = _shares(boxes, frames)
        box, tile = box[share >= MIN_SHARE - 1e-9], tile[share >= MIN_SHARE - 1e-9]
        lost += len(boxes) - len(np.unique(box))
        ends = np.bincount(tile, minlength=len(grid)).cumsum()
        by_tile = np.split(box[np.argsort(tile, kind="stable")], ends[:-1])
        for (x, y, w, h), own in zip(grid.tolist(), by_tile, strict=True):
            tiles.append(Tile(sample, (x, y, w, h), boxes[own] - (x, y), sample.labels[own], False))
    if lost:
        log.warning(
            "%d objects are left out, as no tile holds 70%% of them; a larger overlap helps", lost
        )
    return tiles


def merge(windows: np.ndarray, per_window: Sequence[Found], width: int, height: int) -> Found:
    """The scene's detections, best first, from each window's in its own coordinates.

    The paper's protocol is NMS by class at IoU 0.1. That alone lets the sliver of an object at a
    tile's edge pass for a second object, or outscore the whole one, so slivers are removed first.
    """
    if len(windows) == 1:
        return per_window[0]
    boxes, scores, labels = (np.concatenate(column) for column in zip(*per_window, strict=True))
    tile = np.repeat(np.arange(len(windows)), [len(found[0]) for found in per_window])
    windows = np.asarray(windows)
    low, high = _limits(windows, width, height, beyond=np.inf)

    def placed(rows: np.ndarray) -> np.ndarray:
        return np.add(boxes[rows], windows[tile[rows], None, :2], dtype=np.float64)

    kept = np.zeros(len(boxes), bool)
    for label in np.unique(labels):  # one at a time, as a large scene has millions of boxes
        rows = np.flatnonzero(labels == label)
        rows = rows[~_slivers(placed(rows), tile[rows], low, high)]
        kept[rows[geometry.nms(placed(rows), scores[rows], MERGE_IOU)]] = True
    best = np.flatnonzero(kept)[np.argsort(-scores[kept], kind="stable")]
    return placed(best), scores[best], labels[best]


def _slivers(boxes: np.ndarray, tile: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """[N] bool: at its tile's edge, and covered by a larger box from a tile that sees more."""
    start, end = boxes.min(axis=1), boxes.max(axis=1)
    at_edge = np.flatnonzero(((start < low[tile] + EDGE) | (end > high[tile] - EDGE)).any(axis=1))
    part, cover, share = _shares(boxes[at_edge], boxes)
    part, area = at_edge[part], geometry.area(boxes)
    own, other = tile[part], tile[cover]
    seen_from, seen_to = np.maximum(start[part], low[own]), np.minimum(end[part], high[own])
    sees_more = (own != other) & ((low[other] <= seen_from) & (seen_to <= high[other])).all(axis=1)
    slivers = np.zeros(len(boxes), bool)
    slivers[part[sees_more & (share > COVERED) & (area[cover] > area[part])]] = True
    return slivers


def _limits(grid: np.ndarray, width: int, height: int, beyond: float) -> tuple[np.ndarray, ...]:
    """Each window's first and last corner, moved out at the image's border, which cuts nothing."""
    low, high = grid[:, :2].astype(float), (grid[:, :2] + grid[:, 2:]).astype(float)
    return np.where(low <= 0, -beyond, low), np.where(high >= (width, height), high + beyond, high)


def _shares(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, ...]:
    """The overlapping pairs (i, j), and the share of a[i]'s area that lies in b[j]."""
    i, j, iou = geometry.overlapping_pairs(a, b, np.zeros(len(a), int), np.zeros(len(b), int), 0.0)
    return i, j, iou / (1 + iou) * (1 + geometry.area(b)[j] / geometry.area(a)[i])


class TileImages:
    """The pixels of tiles, for any number of threads, without decoding a scene for each tile.

    One-tile images stay in memory up to `budget` bytes. A larger scene is decoded once into
    `scratch_folder`, which processes may share and the caller removes.
    """

    def __init__(self, scratch_folder: Path, budget: int = 2_000_000_000) -> None:
        self._folder, self._room = Path(scratch_folder), budget
        self._kept: dict[Sample, np.ndarray] = {}
        self._lock = threading.Lock()

    def read(self, tile: Tile) -> np.ndarray:
        """[h, w, 3] uint8 RGB, unpadded. It may be shared with other calls: do not write to it."""
        sample, (x, y, w, h) = tile.sample, tile.window
        if sample in self._kept:
            return self._kept[sample][y : y + h, x : x + w]
        if isinstance(sample.source, Path) and not tile.whole:
            scene = np.load(self._decoded(sample, sample.source), mmap_mode="r")
            return np.array(scene[y : y + h, x : x + w])
        image = sample.image
        with self._lock:
            if sample not in self._kept and image.nbytes <= self._room:
                self._kept[sample] = image
                self._room -= image.nbytes
        return image[y : y + h, x : x + w]

    def _decoded(self, sample: Sample, source: Path) -> Path:
        from filelock import FileLock

        identity = repr((os.fspath(source.absolute()), source.stat().st_mtime_ns, sample.pixels))
        path = self._folder / f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.npy"
        if path.exists():
            return path
        self._folder.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                _write_decoded(sample, path)
        return path


def _write_decoded(sample: Sample, path: Path) -> None:
    # Written, not mapped: on a full disk a write raises, where a mapped page kills the process.
    with (
        open_raster(sample.source, sample.pixels) as raster,
        replacing(path) as scratch,
        scratch.open("wb") as file,
    ):
        header = {"descr": "|u1", "fortran_order": False, "shape": (raster.height, raster.width, 3)}
        np.lib.format.write_array_header_1_0(file, header)
        for strip in raster.strips():
            file.write(raster.read(*strip).data)
