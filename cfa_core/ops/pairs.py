"""Ops in which every shape may meet every other. Far pairs are dismissed by their bounds."""

from typing import NamedTuple

import torch
from torch import Tensor

from cfa_core import geometry
from cfa_core.ops.launch import launch, on_cpu, shapes

# The GPU's table of rivals takes N² bits. For more boxes than this the CPU's grid is used.
MOST_GPU_BOXES = 50_000
ROUNDS_PER_SYNC = 4


def _outlines(points: Tensor) -> tuple[Tensor, Tensor, int, int]:
    """Each shape's bounds and hull, found once, as the kernels' arguments."""
    n, k, _ = points.shape
    bounds = points.new_empty((4, n), dtype=torch.float64)
    outlines = points.new_empty((n, 2 + 2 * k), dtype=torch.float64)
    launch("outline", n, points, k, n, bounds, outlines, points=k)
    return bounds, outlines, k, n


def pairwise_iou(a: Tensor, b: Tensor) -> Tensor:
    """IoU of every hull of `a` with every hull of `b`: [N, K, 2], [M, L, 2] -> [N, M]."""
    a, b = shapes(a=a, b=b)
    (n, k, _), (m, corners, _) = a.shape, b.shape
    ious = a.new_empty((n, m))
    grain = max(1, 65_536 // (m + 64))
    launch("pairwise", n, a, k, *_outlines(b), ious, points=max(k, corners), grain=grain)
    return ious


class Match(NamedTuple):
    """What `match` keeps of the hulls × objects matrix that it never builds. All are [B, N]."""

    best_object: Tensor  # the object that a hull overlaps most (the first on a tie), or -1
    best_overlap: Tensor
    total_overlap: Tensor  # summed over all objects: the denominator of Eq. 13
    chosen_by: Tensor  # the last object for which no hull has a higher IoU than this one, or -1


def match(hulls: Tensor, boxes: Tensor, counts: Tensor, metric: str = "iou") -> Match:
    """Compare each image's hulls [B, N, K, 2] with the first counts[b] of its boxes [B, M, 4, 2].

    Overlap is IoU, or max(CIoU, 0) if `metric` is "ciou". A shape with a NaN overlaps nothing.
    """
    (b, n, k, _), (_, m, corners, _) = hulls.shape, boxes.shape
    if len(boxes) != b or counts.shape != (b,):
        raise ValueError(f"{b} images need {b} sets of boxes and {b} counts")
    hulls, boxes = shapes(hulls=hulls.flatten(0, 1), boxes=boxes.flatten(0, 1))
    inputs = (hulls, n, k, *_outlines(boxes), m, counts.long().contiguous())
    best_object, chosen_by = hulls.new_empty((2, b, n), dtype=torch.int64)
    best, total, best_iou = hulls.new_empty((3, b, n))
    object_iou = hulls.new_zeros((b, m))
    enclose, most = ("iou", "ciou").index(metric), max(k, corners)
    outputs = (best_object, best, total, best_iou, object_iou)
    launch("match", b * n, *inputs, enclose, *outputs, points=most)
    launch("favourite", b * n, *inputs, best_iou, object_iou, chosen_by, points=most)
    return Match(best_object, best, total, chosen_by)


def nms(boxes: Tensor, scores: Tensor, threshold: float, labels: Tensor | None = None) -> Tensor:
    """Greedy suppression of boxes [N, 4, 2] whose IoU with a better one is above the threshold.

    Only boxes of one label compete. Returns the kept indices, best score first and equal scores in
    their given order. A box with a NaN in it is kept and removes nothing; a NaN score comes last.
    """
    (boxes,) = shapes(boxes=boxes.detach())
    labels = torch.zeros_like(scores) if labels is None else labels
    geometry.check_nms(len(boxes), tuple(scores.shape), tuple(labels.shape), threshold)
    scores, labels = scores.detach().double(), labels.long()
    if on_cpu(boxes) or len(boxes) > MOST_GPU_BOXES:
        kept = geometry.nms(
            boxes.cpu().numpy(), scores.cpu().numpy(), threshold, labels.cpu().numpy()
        )
        return torch.from_numpy(kept).to(boxes.device)
    order = torch.argsort(-scores, stable=True)
    return order[_survivors(boxes[order], labels[order], float(threshold))]


def _survivors(boxes: Tensor, labels: Tensor, threshold: float) -> Tensor:
    """Greedy NMS in parallel: all boxes decide at once, again and again, until nothing changes."""
    n, k, _ = boxes.shape
    words = -(-n // 64)
    rivals = labels.new_empty((n, words))
    launch("rivals", n, *_outlines(boxes), labels, threshold, words, rivals, points=k)
    kept, previous = labels.new_ones((2, n), dtype=torch.bool)
    while True:
        for _ in range(ROUNDS_PER_SYNC):
            kept, previous = previous, kept
            launch("survive", n, rivals, words, previous, kept)
        if torch.equal(kept, previous):
            return kept
