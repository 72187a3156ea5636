"""Section 3 of the paper, as pure functions on batches. `cfa_loss` calls them in order.

An `owner` [B, N] gives each location's object, or NEGATIVE or IGNORED. Shapes never depend on the
values in a tensor, so a training step has no loop over objects and never waits for the device.
"""

from cfa_core.method.adaptation import Adaptation, adapt
from cfa_core.method.antialiasing import ownership, set_weights
from cfa_core.method.generation import assign_centres
from cfa_core.method.hull_losses import ciou_loss, focal_loss, hull_loss
from cfa_core.method.loss import Loss, cfa_loss
from cfa_core.method.sets import IGNORED, NEGATIVE, HullSets, build_sets, match_hulls
from cfa_core.method.splitting import ERFC_PEAK, Split, split_sets

__all__ = [
    "ERFC_PEAK",
    "IGNORED",
    "NEGATIVE",
    "Adaptation",
    "HullSets",
    "Loss",
    "Split",
    "adapt",
    "assign_centres",
    "build_sets",
    "cfa_loss",
    "ciou_loss",
    "focal_loss",
    "hull_loss",
    "match_hulls",
    "ownership",
    "set_weights",
    "split_sets",
]
