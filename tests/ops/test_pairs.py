"""Pairwise IoU, fused matching and NMS against dense matrices from Shapely."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from cfa_core import geometry, ops
from oracles import all_pairs, box, random_boxes, random_points


def test_pairwise_iou_matches_shapely(tensor, tolerance):
    rng = np.random.default_rng(0)
    points, boxes = tensor(random_points(rng, 37)), tensor(random_boxes(rng, 45))
    expected = all_pairs(points.cpu(), boxes.cpu())[0]
    assert_allclose(ops.pairwise_iou(points, boxes).cpu(), expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("counts", [(0, 3), (3, 0), (0, 0)])
def test_pairwise_iou_of_nothing(counts, tensor):
    a, b = (tensor(np.zeros((count, 4, 2))) for count in counts)
    assert ops.pairwise_iou(a, b).shape == counts


@pytest.mark.parametrize("metric", ["iou", "ciou"])
def test_match_keeps_what_the_dense_matrix_would_give(metric, tensor, tolerance, device):
    rng, counts = np.random.default_rng(1), [12, 0, 5]
    hulls = tensor(random_points(rng, 3 * 50).reshape(3, 50, 9, 2))
    boxes = tensor(random_boxes(rng, 3 * 12).reshape(3, 12, 4, 2))
    boxes[0, 3] += 1000  # no hull touches it, so it chooses none
    found = ops.match(hulls, boxes, torch.tensor(counts, device=device), metric)
    for image, count in enumerate(counts):
        iou, ciou = all_pairs(hulls[image].cpu(), boxes[image].cpu())
        iou[:, count:] = ciou[:, count:] = 0
        dense = iou if metric == "iou" else ciou.clip(min=0)
        chosen = np.where((iou == iou.max(0)) & (iou > 0), np.arange(12), -1).max(1)
        best_object, best, total, chosen_by = (part[image].cpu() for part in found)
        assert_array_equal(best_object, np.where(dense.max(1) > 0, dense.argmax(1), -1))
        assert_allclose(best, dense.max(1), atol=tolerance)
        assert_allclose(total, dense.sum(1), atol=tolerance)
        assert_array_equal(chosen_by, chosen)


def greedy(iou, scores, threshold, labels):
    kept = []
    for j in np.argsort(-scores, kind="stable"):
        if not any(iou[i, j] > threshold and labels[i] == labels[j] for i in kept):
            kept.append(j)
    return kept


@pytest.fixture(scope="module")
def crowd():
    """Boxes of very different sizes, with tied scores."""
    rng = np.random.default_rng(2)
    boxes = np.concatenate([random_boxes(rng, 140, 120), random_boxes(rng, 5, 120, (2000, 3000))])
    boxes = boxes.astype(np.float32).astype(float)
    return boxes, rng.random(145).round(2), rng.integers(3, size=145), all_pairs(boxes, boxes)[0]


@pytest.mark.parametrize("threshold", [0, 0.1, 0.4])
@pytest.mark.parametrize("by_label", [False, True])
def test_nms_is_greedy(crowd, threshold, by_label, tensor, device):
    boxes, scores, labels, iou = crowd
    given = torch.tensor(labels, device=device) if by_label else None
    kept = ops.nms(tensor(boxes), tensor(scores), threshold, given)
    assert kept.tolist() == greedy(iou, scores, threshold, labels * by_label)


def test_a_removed_box_removes_nothing(tensor):
    chain = tensor(np.stack([box(3 * n, 0, 10, 6) for n in range(131)]))
    assert ops.nms(chain, tensor(-np.arange(131.0)), 0.5).tolist() == list(range(0, 131, 2))


def test_nms_keeps_boxes_parked_side_by_side(tensor):
    boxes = tensor(np.stack([box(0, 0, 40, 8, 45), box(-7, 7, 40, 8, 45)]))
    assert ops.nms(boxes, tensor([0.5, 0.9]), 0.1).tolist() == [1, 0]


def test_nms_of_nothing_and_of_nan(tensor):
    nothing = ops.nms(tensor(np.zeros((0, 4, 2))), tensor([]), 0.5)
    assert nothing.shape == (0,) and nothing.dtype == torch.int64
    boxes = tensor(np.stack([box(0, 0, 2, 2), box(np.nan, 0, 2, 2), box(0, 0, 2, 2)]))
    assert ops.nms(boxes, tensor([np.nan, 0.9, 0.5]), 0.5).tolist() == [1, 2]


def test_overlapping_pairs_are_the_dense_matrixs(crowd):
    boxes, _, labels, iou = crowd
    i, j, found = geometry.overlapping_pairs(boxes, boxes, labels, labels, 0.05)
    assert_array_equal([i, j], np.nonzero((iou >= 0.05) & (labels[:, None] == labels)))
    assert_allclose(found, iou[i, j], atol=1e-9)
