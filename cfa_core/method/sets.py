"""Convex-hull set construction (Fig. 4): which hulls may stand for which object."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from cfa_core import ops
from cfa_core.config import Method
from cfa_core.method.hull_losses import stage_boxes
from cfa_core.records import Locations, Prediction, Targets, pick, place

NEGATIVE, IGNORED = -1, -2


@torch.no_grad()
def match_hulls(
    prediction: Prediction, targets: Targets, method: Method
) -> tuple[Tensor, ops.Match]:
    """Make each generated hull a candidate of the object that it overlaps most, if that is enough.

    Every object also takes its own best hull, however poor. Returns the owners and the overlaps.
    """
    if method.mirror_match:  # the released code reads (y, x) as (x, y), here and only here
        prediction = replace(prediction, offsets1=prediction.offsets1.flip(-1))
    hulls, outside = prediction.shapes(1), None
    if targets.extents is not None:  # a hull in a smaller image's padding takes no part
        outside = (prediction.locations.xy >= targets.extents[:, None]).any(-1)
        hulls = hulls.masked_fill(outside[..., None, None], math.nan)
    boxes = stage_boxes(targets, method, 1)
    match = ops.match(hulls, boxes, targets.real.sum(1), method.match_metric)
    owner = match.best_object.where(match.best_overlap >= method.pos_thr, IGNORED)
    owner = owner.where(match.best_overlap >= method.neg_thr, NEGATIVE)
    owner = owner.where(match.chosen_by < 0, match.chosen_by)
    return owner if outside is None else owner.masked_fill(outside, IGNORED), match


@dataclass(frozen=True, eq=False)
class HullSets:
    """S_j of Eq. 10 for every object: [B, M, levels × I], in order of rising loss."""

    members: Tensor  # locations, padded with -1
    losses: Tensor  # L+ of each, padded with 0


def build_sets(
    owner: Tensor, losses: Tensor, rank_by: Tensor, locations: Locations, objects: int, top_i: int
) -> HullSets:
    """Of each object's candidates keep, on each level, the I that are lowest in `rank_by`.

    owner, losses and rank_by are [B, N].
    """
    levels = len(locations.strides)
    # Sort by object and level, and by rank within those; a hull's place in its run is its rank.
    order = rank_by.argsort(dim=1, stable=True)
    groups, regroup = (owner * levels + locations.level).gather(1, order).sort(dim=1, stable=True)
    rank = torch.arange(owner.shape[1], device=owner.device) - torch.searchsorted(groups, groups)
    slot = (groups * top_i + rank).where(rank < top_i, -1)  # negative for all but candidates
    members = place(order.gather(1, regroup), slot, objects * levels * top_i, -1)
    members = members.unflatten(1, (objects, levels * top_i))

    rising, order = pick(losses, members).where(members >= 0, math.inf).sort(dim=-1, stable=True)
    members = members.gather(-1, order)
    return HullSets(members, rising.where(members >= 0, 0))
