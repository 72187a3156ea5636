"""Ops on each shape alone, or on each shape and its own box."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from cfa_core.ops.launch import launch, shapes


def convex_hull(points: Tensor) -> tuple[Tensor, Tensor]:
    """Which points are the corners of their hull, by Jarvis march (Eq. 3).

    points [N, K, 2] -> indices [N, K], from a leftmost point clockwise on screen and padded with
    -1, and counts [N]. Repeated and collinear points are no corners; a row with a NaN has none.
    """
    (points,) = shapes(points=points)
    n, k, _ = points.shape
    indices = points.new_empty((n, k), dtype=torch.int64)
    counts = points.new_empty(n, dtype=torch.int64)
    launch("hull", n, points, k, indices, counts, points=k)
    return indices, counts


def min_area_rect(points: Tensor) -> Tensor:
    """The smallest rectangle around each shape: [N, K, 2] -> [N, 4, 2], clockwise on screen."""
    return _rectangle(points, by_moments=False)


def moment_rect(points: Tensor) -> Tensor:
    """As `min_area_rect`, but the rectangle with each hull's centre of area and second moments.

    It lies along the hull's principal axis, or like `min_area_rect` if the hull is nearly square.
    """
    return _rectangle(points, by_moments=True)


def _rectangle(points: Tensor, by_moments: bool) -> Tensor:
    (points,) = shapes(points=points)
    n, k, _ = points.shape
    corners = points.new_empty((n, 4, 2))
    launch("rectangle", n, points, k, int(by_moments), corners, points=k)
    return corners


def ciou(points: Tensor, boxes: Tensor, where: Tensor | None = None) -> Tensor:
    """Convex IoU of each hull and its box (Eq. 4), from -1 to 1 and differentiable in `points`.

    points [N, K, 2], boxes [N, 4, 2] -> [N]. Rows where `where` [N] is false are skipped: 0.
    """
    return _overlap(points, boxes, where, enclose=True)


def iou(points: Tensor, boxes: Tensor, where: Tensor | None = None) -> Tensor:
    """As `ciou`, but only the first term of Eq. 4."""
    return _overlap(points, boxes, where, enclose=False)


def _overlap(points: Tensor, boxes: Tensor, where: Tensor | None, enclose: bool) -> Tensor:
    points, boxes = shapes(points=points, boxes=boxes.detach())
    if len(points) != len(boxes):
        raise ValueError(f"each hull needs its own box, got {len(points)} and {len(boxes)}")
    if where is not None:
        where = where.bool().expand(len(points)).contiguous()
    with_gradient = points.requires_grad and torch.is_grad_enabled()
    return _Overlap.apply(points, boxes, where, enclose, with_gradient)


class _Overlap(torch.autograd.Function):
    """The kernel finds the gradient along with the value, so backward only scales it."""

    @staticmethod
    def forward(
        ctx: Any,
        points: Tensor,
        boxes: Tensor,
        where: Tensor | None,
        enclose: bool,
        with_gradient: bool,
    ) -> Tensor:
        (n, k, _), corners = points.shape, boxes.shape[1]
        values = points.new_empty(n)
        gradient = torch.empty_like(points) if with_gradient else None
        inputs = (points, k, boxes, corners, where, int(enclose))
        launch("overlaps", n, *inputs, values, gradient, points=max(k, corners))
        ctx.save_for_backward(gradient)
        return values

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, incoming: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,) = ctx.saved_tensors
        return incoming[:, None, None] * gradient, None, None, None, None
