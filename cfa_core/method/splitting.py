"""Convex-hull set splitting (Eq. 11, 12; Fig. 5).

With a falling confidence f, a hull contributes f(L)·L. That rises with L up to a peak, and beyond
the peak its gradient opposes the set's. So the hulls before the peak are the positives.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

ERFC_PEAK = 0.531597  # where L·erfc(L) is largest


@dataclass(frozen=True, eq=False)
class Split:
    confidence: Tensor  # f of each hull
    positive: Tensor  # bool


def erfc_confidence(losses: Tensor) -> Tensor:
    """The paper's f, held level past the peak, where its derivative would push the loss up."""
    return torch.erfc(losses.clamp(max=ERFC_PEAK))


def gaussian_confidence(losses: Tensor, member: Tensor) -> Tensor:
    """The released code's f: the tail of a bell curve fitted to each set, falling from 1 to 0."""
    count = member.sum(-1, keepdim=True)
    mean = losses.sum(-1, keepdim=True) / count.clamp(min=1)
    spread = ((losses - mean) * member).square()
    variance = spread.sum(-1, keepdim=True) / (count - 1).clamp(min=1)
    not_last = member.cumsum(-1) < count
    bell = torch.exp(-spread / variance.clamp(min=1e-30)) * not_last
    tail = bell.flip(-1).cumsum(-1).flip(-1)
    return torch.where(count > 1, tail / tail[..., :1], 1.0)


def split_sets(
    losses: Tensor,
    member: Tensor | None = None,
    rule: str | Callable[[Tensor], Tensor] = "gaussian",
) -> Split:
    """Split sets whose losses [..., size] rise along the last axis. `member` marks what is not
    padding. `rule` is "gaussian", "erfc" or any f. A set always keeps its best hull."""
    member = torch.ones_like(losses, dtype=torch.bool) if member is None else member
    place = torch.arange(losses.shape[-1], device=losses.device)
    if rule == "erfc":
        confidence = erfc_confidence(losses)
        before_peak = (losses < ERFC_PEAK) | (place == 0)
    else:
        confidence = rule(losses) if callable(rule) else gaussian_confidence(losses, member)
        peak = (confidence * losses).where(member, -torch.inf).argmax(-1, keepdim=True)
        before_peak = place <= peak
    return Split(confidence.where(member, 0), before_peak & member)
