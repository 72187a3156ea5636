"""What one hull costs: localization (Eq. 5), classification (Eq. 6, 8) and their sum (Eq. 7)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from cfa_core import ops
from cfa_core.config import Method
from cfa_core.records import Prediction, Targets, pick, turn, upright_box

FOCAL_ALPHA = 0.25
SMOOTH_L1_BETA = 0.11


def ciou_loss(points: Tensor, boxes: Tensor, where: Tensor | None = None) -> Tensor:
    """Eq. 5. points [N, K, 2], boxes [N, 4, 2] -> [N], from 0 (a perfect fit) towards 2."""
    return 1 - ops.ciou(points, boxes, where)


def focal_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Eq. 6 and 8, summed over classes. logits [..., C], labels [...] (-1: none) -> [...]."""
    true = labels[..., None] == torch.arange(logits.shape[-1], device=logits.device)
    wrongness = torch.where(true, -logits, logits)
    balance = torch.where(true, FOCAL_ALPHA, 1 - FOCAL_ALPHA)
    return (balance * wrongness.sigmoid().square() * F.softplus(wrongness)).sum(-1)


def class_loss(prediction: Prediction, targets: Targets, owner: Tensor) -> Tensor:
    """Each location's focal loss [B, N], for its owner's class or else for the background."""
    return focal_loss(prediction.logits, torch.where(owner >= 0, pick(targets.labels, owner), -1))


def iou_score_loss(prediction: Prediction, targets: Targets, owner: Tensor) -> Tensor:
    """`class_loss`, but a positive's score learns its refined hull's IoU, so that NMS keeps the
    best fit. This is the varifocal loss (Zhang et al., 2021)."""
    logits, owned = prediction.logits, owner >= 0
    rows = (prediction.shapes(2).detach().flatten(0, 1), pick(targets.boxes, owner).flatten(0, 1))
    iou = ops.iou(*rows, owned.flatten()).view_as(owner)
    own = logits.gather(-1, pick(targets.labels, owner).clamp(min=0)[..., None])
    none = torch.full_like(owner, -1)
    as_positive = iou * F.binary_cross_entropy_with_logits(own[..., 0], iou, reduction="none")
    return focal_loss(logits, none) + (as_positive - focal_loss(own, none)) * owned


def hull_loss(
    prediction: Prediction, targets: Targets, owner: Tensor, method: Method, stage: int = 2
) -> Tensor:
    """L+ of Eq. 7, with λ = 1, of each location [B, N] as a positive of its owner."""
    fit = localization_loss(prediction, targets, owner, method, stage)
    return class_loss(prediction, targets, owner) + fit


def stage_boxes(targets: Targets, method: Method, stage: int) -> Tensor:
    """The objects as a stage sees them: baseline-R's first stage knows no angle."""
    upright = method.representation == "box" and stage == 1
    return upright_box(targets.boxes) if upright else targets.boxes


def localization_loss(
    prediction: Prediction,
    targets: Targets,
    owner: Tensor,
    method: Method,
    stage: int,
    weight: Tensor | float = 1.0,
) -> Tensor:
    """The loss [B, N] of each location's shape against its owner, and 0 without an owner.

    `weight` is what the caller will multiply it by, which only the gradient filter looks at.
    """
    owned, boxes = owner >= 0, stage_boxes(targets, method, stage)
    if method.loc_loss == "smooth_l1":
        return _smooth_l1_loss(prediction, boxes, owner, stage) * owned
    shapes = prediction.shapes(stage)
    rows = (shapes.flatten(0, 1), pick(boxes, owner).flatten(0, 1))
    wanted = owned.flatten()
    if callable(method.loc_loss):
        values = method.loc_loss(*(part[wanted] for part in rows))
        loss = values.new_zeros(len(wanted)).masked_scatter(wanted, values).view_as(owner)
    else:
        loss = ciou_loss(*rows, wanted).view_as(owner) * owned
    if method.grad_filter and loss.requires_grad:
        loss = _without_steep_gradients(loss, shapes, 2 * prediction.locations.stride * weight)
    return loss


def _without_steep_gradients(loss: Tensor, shapes: Tensor, scale: Tensor) -> Tensor:
    """The released code's gradient filter, which the paper does not mention: a hull learns nothing
    if moving one of its points right or down would raise its CIoU faster than 1 per two strides."""
    (slope,) = torch.autograd.grad(loss.sum(), shapes, retain_graph=True)
    steep = -slope.amin((-2, -1)) * scale > 1
    return torch.where(steep, loss.detach(), loss)


def _smooth_l1_loss(prediction: Prediction, boxes: Tensor, owner: Tensor, stage: int) -> Tensor:
    """Baseline-R's: on the unturned box's edges, in units of four strides, and its angle."""
    side = boxes[..., 1, :] - boxes[..., 0, :]
    angle = (torch.atan2(side[..., 1], side[..., 0]) + math.pi / 4) % (math.pi / 2) - math.pi / 4
    edges = pick(upright_box(turn(boxes, -angle))[..., ::2, :], owner)
    predicted = upright_box(prediction.points(stage))[..., ::2, :]
    errors = (predicted - edges).flatten(-2) / (4 * prediction.locations.stride[:, None])
    if stage == 2 and prediction.angle is not None:
        errors = torch.cat([errors, (prediction.angle - pick(angle, owner))[..., None]], -1)
    zeros = torch.zeros_like(errors)
    return F.smooth_l1_loss(errors, zeros, reduction="none", beta=SMOOTH_L1_BETA).sum(-1)
