"""Hull geometry on float32 or float64 tensors, on the CPU or on CUDA.

Coordinates are pixels, (x, y). A shape is `[K, 2]` points in any order, and stands for their convex
hull. A shape with a NaN or an infinity in it gives NaN for its own row and touches no other.
"""

from cfa_core.ops.hulls import ciou, convex_hull, iou, min_area_rect, moment_rect
from cfa_core.ops.pairs import Match, match, nms, pairwise_iou
from cfa_core.ops.sampling import sample_points

__all__ = [
    "Match",
    "ciou",
    "convex_hull",
    "iou",
    "match",
    "min_area_rect",
    "moment_rect",
    "nms",
    "pairwise_iou",
    "sample_points",
]
