"""The CPU kernels on NumPy arrays, for the readers and the evaluator, which do without torch.

Shapes are `[N, K, 2]` points in any order, and stand for their convex hulls.
"""

import os
from importlib import import_module
from typing import Any

import numpy as np

kernels: Any = import_module("cfa_core._cpu")
GRAIN = 256  # rows that a thread takes at a time
_THREADS = min(os.cpu_count() or 1, 8)
_ROWS_WORTH_THREADS = 20_000


def check_shape(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) != 3 or shape[2] != 2 or not 1 <= shape[1] <= kernels.MAX_POINTS:
        raise ValueError(
            f"{name} must have shape [N, K, 2] with 1 <= K <= {kernels.MAX_POINTS}, "
            f"got {list(shape)}"
        )


def check_nms(boxes: int, scores: tuple[int, ...], labels: tuple[int, ...], iou: float) -> None:
    if scores != (boxes,) or labels != (boxes,):
        raise ValueError(f"{boxes} boxes need {boxes} scores and labels, got {scores}, {labels}")
    if not 0 <= iou <= 1:
        raise ValueError(f"the threshold is an IoU from 0 to 1, got {iou}")


def _shapes(points: np.ndarray) -> np.ndarray:
    points = np.ascontiguousarray(points, np.float64)
    check_shape("points", points.shape)
    return points


def _launch(name: str, points: np.ndarray, *rest: np.ndarray | int) -> None:
    threads = _THREADS if len(points) > _ROWS_WORTH_THREADS else 1
    getattr(kernels.float64, name)(len(points), GRAIN, threads, points, points.shape[1], *rest)


def _outlines(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    points = _shapes(points)
    bounds, outlines = np.empty((4, len(points))), np.empty((len(points), 2 + 2 * points.shape[1]))
    _launch("outline", points, len(points), bounds, outlines)
    return bounds, outlines


def area(points: np.ndarray) -> np.ndarray:
    """[N, K, 2] -> [N], the area of each hull."""
    return _outlines(points)[1][:, 0]


def convex_hull(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[N, K, 2] -> corner indices [N, K], clockwise on screen and padded with -1; counts [N]."""
    points = _shapes(points)
    indices, counts = np.empty(points.shape[:2], np.int64), np.empty(len(points), np.int64)
    _launch("hull", points, indices, counts)
    return indices, counts


def min_area_rect(points: np.ndarray) -> np.ndarray:
    """[N, K, 2] -> [N, 4, 2], clockwise on screen."""
    corners = np.empty((len(points), 4, 2))
    _launch("rectangle", _shapes(points), 0, corners)
    return corners


def overlapping_pairs(
    a: np.ndarray, b: np.ndarray, groups_a: np.ndarray, groups_b: np.ndarray, threshold: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(i, j, IoU) of all pairs of one group with IoU > 0 and >= threshold, ordered by (i, j)."""
    if len(groups_a) != len(a) or len(groups_b) != len(b):
        raise ValueError("every shape needs a group")
    return kernels.overlapping_pairs(_shapes(a), groups_a, *_outlines(b), groups_b, threshold)


def nms(
    boxes: np.ndarray, scores: np.ndarray, threshold: float, labels: np.ndarray | None = None
) -> np.ndarray:
    """Indices that greedy NMS keeps within each label, best score first."""
    labels = np.zeros(len(boxes), np.int64) if labels is None else labels
    check_nms(len(boxes), scores.shape, labels.shape, threshold)
    order = np.argsort(-scores, kind="stable")
    return order[kernels.greedy_nms(*_outlines(boxes[order]), labels[order], threshold)]
