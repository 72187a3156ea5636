"""The detector's whole loss: generation (Eq. 9) plus adaptation (Eq. 15)."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from cfa_core.config import Method
from cfa_core.method.adaptation import Adaptation, adapt
from cfa_core.method.generation import assign_centres
from cfa_core.method.hull_losses import class_loss, iou_score_loss, localization_loss
from cfa_core.method.sets import NEGATIVE
from cfa_core.method.splitting import erfc_confidence
from cfa_core.records import Locations, Prediction, Targets, pick

# Turns one process's count into that of all processes, when several share a batch.
Pool = Callable[[Tensor], Tensor]


@dataclass(frozen=True, eq=False)
class Loss:
    init: Tensor  # localization of the generated hulls
    refine: Tensor  # localization of the refined hulls
    cls: Tensor  # classification, of positives and negatives
    centres: Tensor  # [B, N]: owners in the first stage
    adaptation: Adaptation  # the second stage's decisions

    @property
    def total(self) -> Tensor:
        return self.init + self.refine + self.cls


def cfa_loss(
    prediction: Prediction, targets: Targets, method: Method, pool: Pool = lambda count: count
) -> Loss:
    centres = assign_centres(prediction.locations, targets)
    generated = localization_loss(prediction, targets, centres, method, stage=1)

    adaptation = adapt(prediction, targets, method)
    owner, weight = adaptation.owner, adaptation.weight
    refined = localization_loss(prediction, targets, owner, method, stage=2, weight=weight)
    classified = class_loss(prediction, targets, owner)
    if method.split == "erfc":  # Eq. 12 differentiates f too
        confidence = erfc_confidence(classified + refined)
        weight = weight * confidence / confidence.detach()
    if method.score == "iou":
        classified = iou_score_loss(prediction, targets, owner)

    shares = _paper_shares if method.reduction == "objects" else _released_shares
    of_generated, of_refined, of_classified = shares(centres, adaptation, method, pool)
    return Loss(
        init=method.init_weight * (of_generated * generated).sum(),
        refine=(of_refined * weight * refined).sum(),
        cls=(of_classified * (weight + (owner == NEGATIVE)) * classified).sum(),
        centres=centres,
        adaptation=adaptation,
    )


def _paper_shares(
    centres: Tensor, adaptation: Adaptation, method: Method, pool: Pool
) -> tuple[Tensor, Tensor, Tensor]:
    """Eq. 9 and 15: 1 / J for a generated hull, 1 / (J |S_j|) for a positive, else 1 / |S-|."""
    owner, targets = adaptation.owner, adaptation.targets
    objects = pool(targets.real.sum()).clamp(min=1)
    negatives = pool((owner == NEGATIVE).sum()).clamp(min=1)
    sizes = torch.zeros_like(targets.labels).scatter_add(1, owner.clamp(min=0), (owner >= 0).long())
    of_positive = 1 / (objects * pick(sizes, owner).clamp(min=1))
    return 1 / objects, of_positive, of_positive.where(owner >= 0, 1 / negatives)


def _released_shares(
    centres: Tensor, adaptation: Adaptation, method: Method, pool: Pool
) -> tuple[Tensor, Tensor, Tensor]:
    """The released code: a mean on each level in stage 1, and stage 2 over all its positives."""
    locations, positive = adaptation.prediction.locations, adaptation.owner >= 0
    of_generated = _level_means(centres >= 0, locations, pool)
    if method.reduction == "levels":
        positives = pool(positive.sum(1).clamp(min=1).sum())
        return of_generated, _level_means(positive, locations, pool), 1 / positives
    positives = pool(positive.sum())
    share = 1 / positives.clamp(min=1)
    return of_generated, share, share if method.learn_from_empty else share * (positives > 0)


def _level_means(chosen: Tensor, locations: Locations, pool: Pool) -> Tensor:
    """For each location [N], one over the number of chosen [B, N] on its level."""
    counts = torch.zeros_like(locations.levels[:, 0]).index_add(0, locations.level, chosen.sum(0))
    return (1 / pool(counts).clamp(min=1))[locations.level]
