"""Convex-hull generation: which hulls the first stage trains, the indicator of Eq. 9."""

import math

import torch
from torch import Tensor

from cfa_core.records import Locations, Targets, pick

CELLS_PER_OBJECT = 4  # an object goes to the level on which it is about this many cells wide


def nearest_locations(locations: Locations, targets: Targets) -> tuple[Tensor, Tensor]:
    """Each object's location [B, M], nearest to its centre on the level that suits its size, and
    how far off that is [B, M], relative to the object's width and height."""
    low, high = targets.boxes.amin(-2), targets.boxes.amax(-2)
    centre, size = (low + high) / 2, (high - low).clamp(min=1e-6)
    octave = (size / CELLS_PER_OBJECT).log2().mean(-1).long()
    level = (octave - int(math.log2(locations.strides[0]))).clamp(0, len(locations.strides) - 1)
    table = locations.levels[level]
    start, cells, stride = table[..., 0], table[..., 1:3].flip(-1), table[..., 3:]
    usable = cells if targets.extents is None else -(-targets.extents[:, None] // stride)
    cell = torch.minimum((centre / stride - 0.5).ceil().long().clamp(min=0), usable - 1)
    distance = ((cell * stride - centre) / size).norm(dim=-1)
    return start + cell[..., 1] * cells[..., 0] + cell[..., 0], distance


def assign_centres(locations: Locations, targets: Targets) -> Tensor:
    """The owner [B, N] of each location. Of two objects that claim one, the nearer gets it."""
    claimed, distance = nearest_locations(locations, targets)
    (b, m), n = claimed.shape, len(locations.xy)
    distance = distance.masked_fill(~targets.real, math.inf)
    least = distance.new_full((b, n), math.inf).scatter_reduce(1, claimed, distance, "amin")
    objects = torch.arange(m, device=claimed.device).expand(b, m)
    nearest = targets.real & (distance == pick(least, claimed))
    first = claimed.new_full((b, n), m).scatter_reduce(
        1, claimed, objects.where(nearest, m), "amin"
    )
    return first.where(first < m, -1)
