"""Convex-hull adaptation (section 3.4): match, build sets, split them, weight the positives."""

from dataclasses import dataclass, replace
from functools import cache

import torch
from torch import Tensor

from cfa_core import ops
from cfa_core.config import Method
from cfa_core.drawable import Drawable
from cfa_core.method.antialiasing import ownership, set_weights
from cfa_core.method.hull_losses import hull_loss, stage_boxes
from cfa_core.method.sets import NEGATIVE, HullSets, build_sets, match_hulls
from cfa_core.method.splitting import Split, split_sets
from cfa_core.records import Prediction, Targets, pick, place


@dataclass(frozen=True, eq=False, repr=False)
class Adaptation(Drawable):
    """Every decision of the second stage. Without sets, the last four fields are None."""

    prediction: Prediction
    targets: Targets
    overlap: Tensor  # [B, N]: each generated hull's best overlap, as matching saw it
    candidate: Tensor  # [B, N]: owners after matching
    owner: Tensor  # [B, N]: owners after splitting
    weight: Tensor  # [B, N]: of each positive, and 0 elsewhere
    quality: Tensor | None = None  # [B, N]: L+ of each candidate
    sets: HullSets | None = None
    split: Split | None = None  # laid out like the sets
    share: Tensor | None = None  # Eq. 13 without γ, laid out like the sets


@torch.no_grad()
def adapt(prediction: Prediction, targets: Targets, method: Method) -> Adaptation:
    candidate, match = match_hulls(prediction, targets, method)
    matched = (prediction, targets, match.best_overlap, candidate)
    if method.split == "none":
        return Adaptation(*matched, candidate, (candidate >= 0).to(prediction.logits.dtype))

    hulls, objects = prediction.shapes(1), targets.labels.shape[1]
    boxes = pick(stage_boxes(targets, method, 1), candidate)

    @cache
    def with_own_object(metric: str) -> Tensor:
        op = ops.ciou if metric == "ciou" else ops.iou
        rows = (hulls.flatten(0, 1), boxes.flatten(0, 1), candidate.flatten() >= 0)
        return op(*rows).view_as(candidate)

    quality = hull_loss(prediction, targets, candidate, method, method.quality_hull)
    rank_by = quality if method.rank_by == "quality" else -with_own_object("ciou")
    sets = build_sets(candidate, quality, rank_by, prediction.locations, objects, method.top_i)
    split = split_sets(sets.losses, sets.members >= 0, method.split)

    if method.mirror_match:
        _, match = match_hulls(prediction, targets, replace(method, mirror_match=False))
    own = with_own_object(method.match_metric)
    share = pick(ownership(own, match.total_overlap, method.match_metric), sets.members)
    weights = set_weights(split, share, method)

    # Back from sets to locations. A candidate that did not make it is a negative.
    positives, size = sets.members.where(split.positive, -1), candidate.shape[1]
    positive = place(split.positive, positives, size, False)
    weight = place(weights, positives, size, 0)
    if method.permute_weights:
        weight = _in_order_of_location(weights, split.positive, positive)
    owner = candidate.where(positive | (candidate < 0), NEGATIVE)
    return Adaptation(*matched, owner, weight, quality, sets, split, share)


def _in_order_of_location(weights: Tensor, in_sets: Tensor, positive: Tensor) -> Tensor:
    """The released code's slip: weights listed set by set go to positives listed by location."""
    in_sets = in_sets.flatten(1)
    listed = place(weights, (in_sets.cumsum(1) - 1).where(in_sets, -1), positive.shape[1], 0)
    return pick(listed, positive.cumsum(1) - 1) * positive
