"""Slow, independent answers, and inputs that several test files share."""

import numpy as np
import shapely

LEVELS = ("p3", "p4", "p5", "p6", "p7")


def hulls(points):
    return shapely.convex_hull(shapely.multipoints(np.asarray(points, np.float64)))


def ratio(top, bottom):
    return np.divide(top, bottom, out=np.zeros(np.shape(top)), where=bottom > 0)


def overlaps(a, b):
    """Shapely's IoU and CIoU of shapes [N, K, 2] and [N, L, 2], row by row."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    a, b = a - b[:, :1], b - b[:, :1]
    shared = shapely.area(shapely.intersection(hulls(a), hulls(b)))
    joint = shapely.area(hulls(a)) + shapely.area(hulls(b)) - shared
    region = shapely.area(hulls(np.concatenate([a, b], 1)))
    return ratio(shared, joint), ratio(shared, joint) - ratio(region - joint, region)


def all_pairs(a, b):
    """Shapely's IoU and CIoU of every pair, [N, M] each."""
    i, j = np.indices((len(a), len(b))).reshape(2, -1)
    return [v.reshape(len(a), len(b)) for v in overlaps(np.asarray(a)[i], np.asarray(b)[j])]


def box(cx, cy, w, h, degrees=0.0):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    half = np.array([[-w, -h], [w, -h], [w, h], [-w, h]]) / 2
    return half @ np.array([[cos, sin], [-sin, cos]]) + (cx, cy)


def random_boxes(rng, count, field=100, sides=(4, 40)):
    rows = np.c_[
        rng.uniform(0, field, (count, 2)),
        rng.uniform(*sides, (count, 2)),
        rng.uniform(0, 180, count),
    ]
    return np.array([box(*row) for row in rows]).reshape(count, 4, 2)


def random_points(rng, count, field=100, spread=10, k=9):
    return rng.uniform(0, field, (count, 1, 2)) + rng.normal(0, spread, (count, k, 2))


def flat_levels(case, name):
    """A reference case's maps [B, C, H, W] for each level -> [B, N, C]."""
    maps = [case[f"{name}_{level}"] for level in LEVELS]
    return np.concatenate([m.reshape(*m.shape[:2], -1) for m in maps], 2).transpose(0, 2, 1).copy()


def flat_offsets(case, name):
    """The same for mmrotate's 18 channels of (y, x) -> [B, N, 9, 2] of (x, y)."""
    flat = flat_levels(case, name)
    return flat.reshape(*flat.shape[:2], 9, 2)[..., ::-1].copy()
