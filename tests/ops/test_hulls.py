"""Hulls, CIoU and rectangles against Shapely and finite differences."""

import numpy as np
import pytest
import shapely
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

from cfa_core import ops
from oracles import box, hulls, overlaps, random_boxes, random_points

SQUARE = box(2, 2, 4, 4)
GRID = np.array([(x, y) for y in (0, 2, 4) for x in (0, 2, 4)], float)
PAIR = box(0, 0, 4, 2), box(1, 0.5, 4, 2, 20)
NEAR_DUPLICATES = np.array(
    [
        *[(0.01035, 1023.4), (0.010242, 0.010259), (0.010291, 0.010244), (1024, 0.010249)],
        *[(1024, 0.7155), (1024, 1024), (1024, 1024), (0.076025, 1024), (1021.1, 666.69)],
    ]
)
# Pairs that have broken other implementations, with their IoU and CIoU.
KNOWN = {
    "long box with itself": (*[box(672.4067, 290.7776, 791.0275, 38.9333, 34.1454)] * 2, 1, 1),
    "diamond with itself": (*[box(0, 0, 2, 2, 45)] * 2, 1, 1),
    "nearly identical": (
        box(296.662018, 458.738831, 23.51573, 47.677002, -0.087952),
        box(296.66201, 458.73882, 23.51573, 47.67702, -0.087951),
        0.999999,
        0.999999,
    ),
    "shared edge": (box(0, 0, 2, 2), box(0, 2, 2, 2), 0, 0),
    "shared corner": (box(0, 0, 2, 2), box(2, 2, 2, 2), 0, -1 / 3),
    "nested on two edges": (box(0, 0, 8, 6, 25), box(0, 0, 4, 6, 25), 0.5, 0.5),
    "eight crossings": (box(0, 0, 2, 2), box(0, 0, 2, 2, 45), 0.707107, 0.535534),
    "apart": (box(0, 0, 2, 2), box(10, 0, 2, 2), 0, -2 / 3),
    "small": (
        box(46.83, 44.03, 3.9, 1.63),
        box(46.83, 44.03, 1.63, 3.9, np.degrees(1.45)),
        0.854834,
        0.782728,
    ),
    "plain": (*PAIR, 0.444189, 0.323072),
    "tiny": (*(1e-4 * shape for shape in PAIR), 0.444189, 0.323072),
    "at 1e4": (*(1e4 + shape for shape in PAIR), 0.444189, 0.323072),
    "at 1e5": (*(1e5 + shape for shape in PAIR), 0.444189, 0.323072),
    "grid": (GRID, SQUARE, 1, 1),
    "tripled triangle": (np.array([(0, 0), (4, 0), (0, 4)] * 3, float), SQUARE, 0.5, 0.5),
    "diagonal": (np.linspace((0, 0), (4, 4), 9), SQUARE, 0, 0),
    "one point inside": (np.full((9, 2), 2.0), SQUARE, 0, 0),
    "one point outside": (np.full((9, 2), (8.0, 2.0)), SQUARE, 0, -1 / 3),
    "near duplicates": (NEAR_DUPLICATES, box(512, 512, 1024, 1024), 0.999980, 0.999980),
    "parked": (box(0, 0, 40, 8, 45), box(-7, 7, 40, 8, 45), 0, -0.106120),
    "two points": (np.zeros((9, 2)), np.zeros((4, 2)), 0, 0),
}


def families(rng, count=150):
    """Random pairs of each awkward kind."""
    boxes, points = random_boxes(rng, count, 20), random_points(rng, count, 20)
    along = rng.random((count, 9, 1))
    first = rng.integers(4, size=(count, 9, 1))
    start, end = (np.take_along_axis(boxes, n % 4, 1) for n in (first, first + 1))
    slivers = np.array([box(0, 0, 1000, 0.01, a) for a in rng.uniform(0, 180, count)])
    return {
        "random": (points, boxes),
        "far from the origin": (points + 1e5, boxes + 1e5),
        "other winding": (points, boxes[:, ::-1]),
        "corners in Z order": (points, boxes[:, [0, 1, 3, 2]]),
        "duplicates": (np.take_along_axis(points, first, 1), boxes),
        "near duplicates": (start * (1 + rng.normal(0, 1e-15, (count, 9, 2))), boxes + 1),
        "collinear": (points[:, :1] + along * (points[:, 1:2] - points[:, :1]), boxes),
        "lattice": (rng.integers(4, size=(count, 9, 2)), np.tile(box(2, 1, 2, 2), (count, 1, 1))),
        "on the box's edges": (start + along * (end - start), boxes),
        "identical": (boxes, boxes),
        "slivers": (slivers + rng.normal(0, 0.003, (count, 4, 2)), slivers),
    }


FAMILIES = {
    name: [np.array(s, float) for s in pair]
    for name, pair in families(np.random.default_rng(0)).items()
}


@pytest.mark.parametrize("name", KNOWN)
def test_known_pairs_in_either_order(name, tensor, dtype, tolerance):
    a, b, *printed = KNOWN[name]
    a, b = tensor(a[None]), tensor(b[None])
    expected = np.ravel(overlaps(a.cpu(), b.cpu()))
    for first, second in ((a, b), (b, a)):
        found = [ops.iou(first, second).item(), ops.ciou(first, second).item()]
        assert_allclose(found, expected, atol=tolerance, rtol=0)
        assert ops.pairwise_iou(first, second).item() == pytest.approx(expected[0], abs=tolerance)
        if dtype == torch.float64:
            assert_allclose(found, printed, atol=1e-6, rtol=0)


@pytest.mark.parametrize("name", FAMILIES)
def test_overlaps_match_shapely_and_have_finite_gradients(name, tensor, tolerance):
    points, boxes = map(tensor, FAMILIES[name])
    expected = overlaps(points.cpu(), boxes.cpu())
    if name == "on the box's edges":  # Shapely's own overlay fails on some of these: use areas
        inside = shapely.area(hulls(points.cpu())) / shapely.area(hulls(boxes.cpu()))
        expected, tolerance = (inside, inside), 10 * tolerance  # rounding puts points outside
    for op, values in zip((ops.iou, ops.ciou), expected, strict=True):
        found = op(points.requires_grad_(), boxes)
        assert_allclose(found.detach().cpu(), values, atol=tolerance, rtol=0)
        assert torch.autograd.grad(found.sum(), points)[0].isfinite().all()


def assert_is_the_hull(points):
    indices, counts = ops.convex_hull(points)
    exact = points.double().cpu().numpy()
    for row, corners, count in zip(exact, indices.tolist(), counts.tolist(), strict=True):
        assert corners[count:] == [-1] * (len(row) - count)
        assert len(set(corners[:count])) == count
        assert row[corners[0], 0] == row[:, 0].min()
        x, y = (row[corners[:count]] - row[0]).T
        signed_area = (x * np.roll(y, -1) - y * np.roll(x, -1)).sum() / 2
        size = np.ptp(row, axis=0).max()
        assert signed_area == pytest.approx(hulls(row - row[0]).area, abs=1e-12 * size**2)


@pytest.mark.parametrize("name", FAMILIES)
def test_hull_corners_run_clockwise_around_shapelys_hull(name, tensor):
    assert_is_the_hull(tensor(FAMILIES[name][0]))


def test_collinear_and_repeated_points_are_no_corners(tensor):
    shapes = [GRID, *(KNOWN[name][0] for name in ("tripled triangle", "diagonal", "two points"))]
    indices, counts = ops.convex_hull(tensor(np.stack(shapes)))
    assert counts.tolist() == [4, 3, 2, 1]
    assert indices[0, :4].tolist() == [0, 2, 8, 6]


@pytest.mark.parametrize("name", FAMILIES)
def test_rectangle_is_the_smallest_that_holds_the_points(name, tensor, dtype):
    points = tensor(FAMILIES[name][0])
    corners, points = (
        ops.min_area_rect(points).double().cpu().numpy(),
        points.double().cpu().numpy(),
    )
    rounding = 8 * torch.finfo(dtype).eps * np.abs(points).max((1, 2))
    corners, points = corners - points[:, :1], points - points[:, :1]
    expected = shapely.area(shapely.oriented_envelope(hulls(points)))
    rim = shapely.length(hulls(corners))
    assert (abs(shapely.area(hulls(corners)) - expected) <= rounding * rim + 1e-9 * expected).all()
    outside = shapely.distance(hulls(corners)[:, None], shapely.points(points))
    assert (outside <= rounding[:, None]).all()


def test_a_rectangle_is_its_own_moment_rectangle(tensor):
    boxes = np.concatenate([random_boxes(np.random.default_rng(3), 200, 40), [box(5, 5, 8, 8, 30)]])
    found = ops.moment_rect(tensor(boxes)).double().cpu().numpy()
    assert_allclose(overlaps(found, boxes)[0], 1, atol=1e-3)


def test_moment_rectangle_has_the_centre_and_spread_of_the_pixels_in_the_hull(tensor):
    points = random_points(np.random.default_rng(4), 20, 40)
    for shape, corners in zip(points, ops.moment_rect(tensor(points)).cpu().numpy(), strict=True):
        x, y = np.meshgrid(*np.linspace(shape.min(0), shape.max(0), 300).T)
        inside = shapely.contains_xy(hulls(shape[None])[0], x, y)
        pixels, sides = np.stack([x[inside], y[inside]]), corners[1:3] - corners[:2]
        size, spread = np.abs(sides).max(), np.cov(pixels)
        assert_allclose(corners.mean(0), pixels.mean(1), atol=0.005 * size)
        lengths = np.linalg.norm(sides, axis=1)
        assert_allclose(np.diag(sides @ spread @ sides.T) * 12, lengths**4, rtol=0.02)
        if lengths.max() > 1.3 * lengths.min():
            assert_allclose(sides.T @ sides / 12, spread, atol=0.002 * size**2)


@pytest.mark.parametrize("name", FAMILIES)
def test_moment_rectangle_of_any_shape_is_finite_and_near_it(name, tensor):
    points = tensor(FAMILIES[name][0])
    reach = (points.amax(1) - points.amin(1)).norm(dim=1) + 1e-6 * points.abs().amax((1, 2))
    assert ((ops.moment_rect(points) - points[:, :1]).norm(dim=2) <= 2 * reach[:, None]).all()


@pytest.mark.parametrize("rectangle", [ops.min_area_rect, ops.moment_rect])
def test_rectangles_of_a_line_and_of_a_point(rectangle, tensor):
    line, point = rectangle(tensor(np.stack([KNOWN["diagonal"][0], np.full((9, 2), 2)])))
    assert sorted((line[1:3] - line[:2]).norm(dim=1).tolist()) == pytest.approx([0, 32**0.5])
    assert (point == 2).all()


@pytest.mark.parametrize("op", [ops.iou, ops.ciou])
def test_gradient_matches_finite_differences(op, device):
    rng = np.random.default_rng(1)
    points = torch.tensor(random_points(rng, 300, 40), device=device, requires_grad=True)
    boxes = torch.tensor(random_boxes(rng, 300, 40), device=device)
    incoming = torch.tensor(rng.normal(size=300), device=device)
    (gradient,) = torch.autograd.grad(op(points, boxes), points, incoming)
    nudges = 1e-6 * torch.eye(18, device=device).double().view(18, 9, 2)
    slopes = [(op(points + n, boxes) - op(points - n, boxes)) / 2e-6 * incoming for n in nudges]
    assert_allclose(gradient.flatten(1).cpu(), torch.stack(slopes, 1).detach().cpu(), atol=1e-7)


def test_ciou_pulls_a_distant_hull_where_iou_is_flat(tensor):
    points, target = (tensor(shape[None]) for shape in KNOWN["apart"][:2])
    points.requires_grad_()
    assert not torch.autograd.grad(ops.iou(points, target), points)[0].any()
    assert torch.autograd.grad(ops.ciou(points, target), points)[0][..., 0].sum() > 0


def test_an_inner_point_gets_no_gradient(tensor):
    points = tensor(GRID[None] + 1).requires_grad_()
    (gradient,) = torch.autograd.grad(ops.ciou(points, tensor(SQUARE[None])), points)
    assert gradient.any() and not gradient[0, 4].any()


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
def test_a_bad_point_spoils_only_its_own_row(poison, tensor):
    points, boxes = (tensor(shapes[:3]) for shapes in FAMILIES["random"])
    bad = points.clone()
    bad[1, 4, 0] = poison
    rectangles = (lambda a, _: ops.min_area_rect(a), lambda a, _: ops.moment_rect(a))
    for op in (ops.ciou, ops.pairwise_iou, *rectangles):
        assert op(bad, boxes)[1].isnan().all()
        assert torch.equal(op(bad, boxes)[::2], op(points, boxes)[::2])
    assert ops.pairwise_iou(boxes, bad)[:, 1].isnan().all()
    assert ops.ciou(boxes, bad).isnan().tolist() == [False, True, False]
    assert ops.convex_hull(bad)[1][1] == 0


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    arrays(
        np.float32, (6, 13, 2), elements=st.floats(width=32, allow_nan=False, allow_infinity=False)
    )
)
def test_any_finite_input_gives_a_ciou_in_range_and_a_finite_gradient(tensor, shapes):
    points = tensor(shapes[:, :9]).requires_grad_()
    value = ops.ciou(points, tensor(shapes[:, 9:]))
    assert (value.abs() <= 1 + 1e-6).all()
    assert torch.autograd.grad(value.sum(), points)[0].isfinite().all()


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(arrays(np.int8, (4, 9, 2), elements=st.integers(0, 3)), st.floats(0, 7))
def test_turned_lattice_points_keep_their_hull(tensor, lattice, angle):
    cos, sin = np.cos(angle), np.sin(angle)
    assert_is_the_hull(tensor(lattice @ np.array([[cos, sin], [-sin, cos]])))


def test_empty_input_gives_empty_output(tensor):
    points, boxes = tensor(np.zeros((0, 9, 2))).requires_grad_(), tensor(np.zeros((0, 4, 2)))
    assert [part.shape for part in ops.convex_hull(points)] == [(0, 9), (0,)]
    assert ops.min_area_rect(points).shape == (0, 4, 2)
    assert torch.autograd.grad(ops.ciou(points, boxes).sum(), points)[0].shape == (0, 9, 2)


def test_unwanted_rows_are_zero(tensor):
    points, boxes = (tensor(shapes[:2]) for shapes in FAMILIES["random"])
    where = torch.tensor([False, True], device=points.device)
    assert ops.ciou(points, boxes, where).tolist() == [0, ops.ciou(points, boxes)[1].item()]


def test_many_points_and_strided_tensors(device):
    rng = np.random.default_rng(2)
    angles = rng.uniform(0, 7, (20, 64))
    rings, boxes = 15 * np.stack([np.cos(angles), np.sin(angles)]), random_boxes(rng, 20, 10)
    points = torch.tensor(rings, device=device).permute(1, 2, 0)
    found = ops.ciou(points, torch.tensor(boxes, device=device))
    assert_allclose(found.cpu(), overlaps(points.cpu(), boxes)[1], atol=1e-9)


@pytest.mark.parametrize("shape", [(3, 9), (3, 9, 3), (3, 0, 2), (3, 257, 2), (2, 9, 2)])
def test_wrong_shapes_are_refused(shape):
    with pytest.raises(ValueError, match=r"shape|own box"):
        ops.ciou(torch.zeros(shape), torch.zeros(3, 4, 2))
