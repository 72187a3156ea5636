"""Every exercise: its cases, the right result, and the wrong results that have a known cause."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import shapely
import torch
from scipy.special import stdtrit
from torch import Tensor

from cfa_core import ops
from cfa_core.method import ERFC_PEAK, focal_loss, ownership
from cfa_core.model.network import GRID
from cfa_core.records import turn, upright_box


@dataclass(frozen=True)
class Exercise:
    cases: dict[str, tuple]
    right: Callable[..., Any]
    mistakes: dict[str, Callable[..., Any]]  # a hint, and what an answer that needs it returns


def _t(*values: Any) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)


def _hull(*shapes: Tensor) -> Any:
    return shapely.MultiPoint(torch.cat(shapes).tolist()).convex_hull


def _gradient(function: Callable[[Tensor], Tensor], at: Tensor) -> Tensor:
    return torch.autograd.functional.jacobian(lambda x: function(x).sum(), at)


def _signed_area(xy: Tensor) -> Tensor:
    (x, y), (next_x, next_y) = xy.T, xy.roll(-1, 0).T
    return (x * next_y - y * next_x).sum() / 2


def _step(op: Callable[..., Tensor], points: Tensor, box: Tensor, rate: float) -> Tensor:
    return points + rate * _gradient(lambda xy: op(xy[None], box[None]), points)


def _empty(points: Tensor, box: Tensor, region: Any) -> float:
    return (region - _hull(points) - _hull(box)).area


def _unopposed(boxes: Tensor, scores: Tensor, threshold: float) -> Tensor:
    order = scores.argsort(descending=True)
    return order[ops.pairwise_iou(boxes[order], boxes[order]).triu(1).amax(0) <= threshold]


def _areas(function: Callable[[Any, Any], float]) -> Callable[[Tensor, Tensor], list[float]]:
    return lambda hulls, boxes: list(map(function, map(_hull, hulls), map(_hull, boxes)))


def _interval(differences: Tensor, factor: float | None = None, correction: int = 1) -> Tensor:
    factor = factor or stdtrit(len(differences) - 1, 0.975)
    error = differences.std(correction=correction) / math.sqrt(len(differences))
    return differences.mean() + _t(-1, 1) * factor * error


def _verdict(low: float, high: float, seeds: int) -> str:
    if seeds < 3 or low <= 0 <= high:
        return "unresolved"
    return "better" if low > 0 else "worse"


_LEVEL = _t((0, 0), (40, 0), (40, 12), (0, 12))
_SHIP = turn(_LEVEL, torch.tensor(0.6))
_NINE = _t((2, 3), (9, -6), (21, -4), (31, 9), (33, 20), (22, 18), (8, 9), (17, 5), (20, 10))
_PENTAGON = _t((0, 4), (6, 0), (12, 3), (10, 10), (2, 9))
_ROW = torch.stack([_LEVEL + _t(x, x / 8) for x in (0, 12, 24, 90)])
_NOISE = torch.randn(300, 9, 2, generator=torch.Generator().manual_seed(0))
_PAIRS = {f"{n} pairs": (_NINE + 4 * _NOISE[:n], _SHIP.repeat(n, 1, 1)) for n in (3, 128, 300)}
_LOSSES = torch.linspace(0, 5, 5001)

EXERCISES = {
    # Lesson 1
    "polygon_area": Exercise(
        {"a level box": (_LEVEL,), "a pentagon": (_PENTAGON,), "anticlockwise": (_SHIP.flip(0),)},
        lambda xy: _hull(xy).area,
        {
            "A cross product is a parallelogram, twice the triangle.": lambda xy: (
                2 * _hull(xy).area
            ),
            "The sum is negative when the corners run the other way round.": _signed_area,
        },
    ),
    "is_inside": Exercise(
        {
            "the centre": (_t(20, 6), _SHIP),
            "a point beside the ship": (_t(34, -4), _SHIP),
            "the centre, with the corners anticlockwise": (_t(20, 6), _SHIP.flip(0)),
            "a point beyond the last edge": (_t(0, -8), _SHIP),
        },
        lambda point, xy: _hull(xy).contains(shapely.Point(point.tolist())),
        {
            "Inside is the same side of every edge, and that may be either side.": lambda p, xy: (
                _hull(xy).contains(shapely.Point(p.tolist())) and bool(_signed_area(xy) > 0)
            ),
        },
    ),
    "smallest_rectangle_area": Exercise(
        {"a turned box": (_SHIP,), "a pentagon": (_PENTAGON,), "a hull": (_NINE[:7],)},
        lambda xy: _hull(ops.min_area_rect(xy[None])[0]).area,
        {
            "That is the upright rectangle. Measure along and across each edge.": lambda xy: (
                _hull(upright_box(xy)).area
            ),
        },
    ),
    # Lesson 2
    "empty_share": Exercise(
        {"an overlap": (_NINE, _SHIP), "shapes apart": (_NINE + _t(40, -9), _SHIP)},
        lambda p, b: (ops.iou(p[None], b[None]) - ops.ciou(p[None], b[None]))[0],
        {
            "R is the convex hull of both shapes, not their upright box.": lambda p, b: (
                _empty(p, b, _hull(p, b).envelope) / _hull(p, b).envelope.area
            ),
            "Divide by the area of R, not of the union.": lambda p, b: (
                _empty(p, b, _hull(p, b)) / (_hull(p) | _hull(b)).area
            ),
        },
    ),
    "area_gradient": Exercise(
        {"a level box": (_LEVEL,), "a triangle": (_PENTAGON[:3],), "a turned box": (_SHIP,)},
        lambda xy: _gradient(_signed_area, xy),
        {
            "Yours point inwards, where the area shrinks.": lambda xy: -_gradient(_signed_area, xy),
            "A triangle is half its base times its height.": lambda xy: (
                2 * _gradient(_signed_area, xy)
            ),
        },
    ),
    "descend": Exercise(
        {"an overlap": (_NINE, _SHIP, 300), "shapes apart": (_NINE + _t(40, -9), _SHIP, 900)},
        lambda p, b, rate: _step(ops.ciou, p, b, rate),
        {
            "Yours climbs the loss. Descend 1 - CIoU, which is to climb CIoU.": lambda p, b, rate: (
                _step(ops.ciou, p, b, -rate)
            ),
            "That is IoU, which cannot move a hull that misses the box.": lambda p, b, rate: _step(
                ops.iou, p, b, rate
            ),
        },
    ),
    # Lesson 3
    "to_pixels": Exercise(
        {"the starting grid": (_t(*GRID), 2, 5, 8), "a hull": (_NINE / 10 - 1, 3, 1, 16)},
        lambda offsets, row, column, stride: (_t(column, row) + offsets) * stride,
        {
            "x comes from the column and y from the row.": lambda o, r, c, s: (_t(r, c) + o) * s,
            "The offsets are in strides too.": lambda o, r, c, s: _t(c, r) * s + o,
        },
    ),
    "focal": Exercise(
        {"a found object": (0.9, True), "a missed one": (0.1, True), "a false alarm": (0.9, False)},
        lambda p, true: focal_loss(_t(p).logit(), torch.tensor(true - 1)),
        {
            "The background is weighted by 0.75, not 0.25.": lambda p, true: (
                focal_loss(_t(p).logit(), torch.tensor(true - 1)) / (1 if true else 3)
            ),
            "That is plain cross-entropy.": lambda p, true: -math.log(p if true else 1 - p),
        },
    ),
    "suppress": Exercise(
        {
            "three boxes in a chain": (_ROW, _t(0.9, 0.8, 0.7, 0.6), 0.4),
            "unsorted scores": (_ROW, _t(0.5, 0.9, 0.7, 0.95), 0.4),
        },
        ops.nms,
        {
            "A box that was removed removes nothing: compare with kept ones only.": _unopposed,
            "Go through the boxes by falling score.": lambda b, s, t: ops.nms(b, s * 0, t),
        },
    ),
    # Lesson 4
    "slope": Exercise(
        {"before the peak": (_t(0.1)[0],), "at it": (_t(0.53)[0],), "past it": (_t(1)[0],)},
        lambda loss: _gradient(lambda x: x * x.erfc(), loss),
        {
            "f depends on L too, so use the product rule.": torch.erfc,
            "erfc falls, so its derivative is negative.": lambda loss: (
                2 * loss.erfc() - _gradient(lambda x: x * x.erfc(), loss)
            ),
        },
    ),
    "coefficient": Exercise(
        {
            "a hull between two objects": (_t(0.3, 0.3), 0, 0.75),
            "a hull with far objects about": (_t(-0.9, 0.6, -0.8, 0.2), 1, 0.5),
            "a hull that fits nothing": (_t(-0.2, -0.7), 0, 0.75),
        },
        lambda c, own, gamma: gamma * ownership(c[own], c.relu().sum(), "ciou"),
        {
            "A negative CIoU has to count as 0.": lambda c, own, gamma: gamma * c[own] / c.sum(),
            "γ is missing.": lambda c, own, _: ownership(c[own], c.relu().sum(), "ciou"),
        },
    ),
    "set_loss": Exercise(
        {
            "three good hulls": (_t(0.2, 0.3, 0.5), _t(0.75, 0.6, 0.4)),
            "two good and two bad": (_t(0.1, 0.4, 0.9, 1.6), _t(0.75, 0.5, 0.4, 0.4)),
        },
        lambda x, p: (p * x.erfc() * x)[x < ERFC_PEAK].mean(),
        {
            "Hulls past the peak are negatives: leave them out.": lambda x, p: (
                p * x.erfc() * x
            ).mean(),
            "Divide by the number of positives only.": lambda x, p: (
                p * x.erfc() * x * (x < ERFC_PEAK)
            ).mean(),
        },
    ),
    # Lesson 5
    "blocks_for": Exercise(
        {f"{rows} rows, 128 threads": (rows, 128) for rows in (50, 256, 300)},
        lambda rows, threads: math.ceil(rows / threads),
        {
            "Rounding down leaves the last rows without a thread.": lambda n, size: n // size,
            "When the rows fill their blocks exactly, one is spare.": lambda n, size: n // size + 1,
        },
    ),
    "hull_areas": Exercise(
        _PAIRS,
        _areas(lambda hull, box: hull.area),
        {
            "Every thread reads the first hull: move on by row * 18 floats.": lambda hulls, _: (
                [_hull(hulls[0]).area] * len(hulls)
            ),
        },
    ),
    "coverage": Exercise(
        _PAIRS,
        _areas(lambda hull, box: (hull & box).area / box.area),
        {
            "That is still IoU. Divide by the box's area.": ops.iou,
            "Divide by the box's area, not the hull's.": _areas(lambda h, b: (h & b).area / h.area),
        },
    ),
    # Lesson 6
    "turning_point": Exercise(
        {"erfc(L)": (torch.erfc,), "exp(-L)": (lambda x: (-x).exp(),)},
        lambda f: _LOSSES[(_LOSSES * f(_LOSSES)).argmax()],
        {
            "f is largest at 0. The split is at the peak of f(L)·L.": lambda f: 0,
            "That is the height of the peak, not its L.": lambda f: (_LOSSES * f(_LOSSES)).max(),
        },
    ),
    "interval": Exercise(
        {
            "three seeds": (_t(71, 78, 75), _t(70, 76, 74.5)),
            "five seeds": (_t(60, 62, 59, 64, 61), _t(61, 60, 60, 63, 62)),
        },
        lambda ours, control: _interval(ours - control),
        {
            "1.96 is for many seeds. Use Student's t.": lambda a, b: _interval(a - b, 1.96),
            "The standard deviation needs the divisor n - 1.": lambda a, b: _interval(
                a - b, correction=0
            ),
        },
    ),
    "verdict": Exercise(
        {
            f"{low} to {high}, {seeds} seeds": (low, high, seeds)
            for low, high, seeds in [(0.4, 2, 3), (-0.1, 5, 3), (-3, -1, 5), (1, 2, 2)]
        },
        _verdict,
        {
            "Two seeds settle nothing.": lambda low, high, _: _verdict(low, high, 3),
            "Judge by the whole interval, not by its middle.": lambda low, high, seeds: _verdict(
                low + high, low + high, seeds
            ),
        },
    ),
}
