"""Feature anti-aliasing (Eq. 13, 14): a hull that objects share counts for less."""

import torch
from torch import Tensor

from cfa_core.config import Method
from cfa_core.method.splitting import Split

PAPER_GAMMA = 0.75
EPSILON = 1e-6


def ownership(own: Tensor, total: Tensor, metric: str = "iou") -> Tensor:
    """Eq. 13 without γ: the share of a hull's overlaps, summed over objects, that is with its own.

    A CIoU counts as at least 0, or the sum could vanish. A hull with no positive CIoU has share 1.
    """
    if metric == "iou":
        return own / (total + EPSILON)
    return torch.where(total > 0, own.clamp(min=0) / total, 1.0)


def set_weights(split: Split, share: Tensor, method: Method) -> Tensor:
    """p·f of Eq. 14 for each positive of each set [..., size], and 0 for the other hulls."""
    coefficient = method.gamma * share if method.anti_alias else 1
    weights = coefficient * split.confidence
    if method.weight_norm == "none":
        return weights * split.positive
    # The released code makes each object's weights average 1, which cancels γ altogether.
    weights = (weights + EPSILON) * split.positive
    count, total = split.positive.sum(-1, keepdim=True), weights.sum(-1, keepdim=True)
    weights = count * weights / total.where(count > 0, 1)
    restore_gamma = method.weight_norm == "object_gamma" and method.anti_alias
    return weights * (method.gamma / PAPER_GAMMA) if restore_gamma else weights
