"""The paper's equations on numbers that can be checked by hand, and the method's switches."""

import math
from dataclasses import fields, replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import optimize, special
from torchvision.ops import sigmoid_focal_loss

from cfa_core import method as cfa
from cfa_core.config import Method
from cfa_core.method.hull_losses import iou_score_loss
from cfa_core.model.network import GRID
from cfa_core.profiles import PRESETS
from cfa_core.records import Locations, Prediction, Targets
from oracles import all_pairs, box, overlaps, random_boxes

LOCATIONS = Locations.of((8, 16), ((12, 12), (6, 6)))
CORRECTED, PAPER = PRESETS["corrected"], PRESETS["paper"]
BASELINE = Method("box", "smooth_l1", split="none", pos_thr=0.5, neg_thr=0.4, init_weight=0.5)


def half_trained(boxes=False, counts=(9, 5)):
    """Random objects, and at each location a noisy copy of the nearest one."""
    rng = np.random.default_rng(0)
    objects = [random_boxes(rng, count, 90, (4, 70)) for count in counts]
    objects[-1][:1] = box(48, 40, 20, 3, 10)  # thin enough for the gradient filter
    labels = [rng.integers(3, size=count) for count in counts]
    xy, stride = LOCATIONS.xy.numpy(), LOCATIONS.stride.numpy()[:, None, None]
    offsets, logits = (
        rng.normal(0, 0.25, (2, len(counts), 180, 9, 2)),
        rng.normal(-3, 1, (len(counts), 180, 3)),
    )
    offsets[:, 1:] /= 10
    for image, (own, classes) in enumerate(zip(objects, labels, strict=True)):
        if len(own):
            nearest = np.linalg.norm(xy[:, None] - own.mean(1), axis=2).argmin(1)
            offsets[:, image] += 0.8 * (own[nearest][:, np.arange(9) % 4] - xy[:, None]) / stride
            logits[image, np.arange(180), classes[nearest]] += 4
    leaves = [logits, *offsets, *([rng.normal(0, 0.3, (len(counts), 180))] if boxes else [])]
    leaves = [torch.tensor(leaf, dtype=torch.float32, requires_grad=True) for leaf in leaves]
    return Prediction(LOCATIONS, *leaves), Targets.of(objects, labels)


def gradient(method, **scene):
    prediction, targets = half_trained(method.representation == "box", **scene)
    leaves = prediction.logits, prediction.offsets1, prediction.offsets2
    parts = torch.autograd.grad(cfa.cfa_loss(prediction, targets, method).total, leaves)
    return torch.cat([part.flatten() for part in parts])


def test_eq2_points_are_the_location_plus_offsets_in_strides():
    points = LOCATIONS.points(torch.tensor(GRID).expand(1, 180, 9, 2))[0]
    assert points[12 + 2, [0, 4, 5]].tolist() == [[8, 0], [16, 8], [24, 8]]
    assert points[144 + 1, 8].tolist() == [32, 16]


def test_eq5_half_overlapping_squares_lose_two_thirds():
    a, b = torch.tensor(box(0, 0, 2, 2)[None]), torch.tensor(box(1, 0, 2, 2)[None])
    assert cfa.ciou_loss(a, b).item() == pytest.approx(2 / 3)


def test_eq6_and_eq8_are_torchvisions_focal_loss():
    logits, labels = torch.linspace(-30, 30, 12).view(4, 3), torch.tensor([0, -1, 2, -1])
    wanted = (labels[:, None] == torch.arange(3)).float()
    assert_allclose(cfa.focal_loss(logits, labels), sigmoid_focal_loss(logits, wanted).sum(1), 1e-5)


def test_eq7_adds_classification_and_localization():
    prediction, targets = half_trained()
    found = cfa.hull_loss(prediction, targets, torch.full((2, 180), 2), PAPER)[0].detach()
    ciou = overlaps(prediction.points(2)[0].detach(), targets.boxes[0, [2] * 180])[1]
    focal = cfa.focal_loss(prediction.logits[0].detach(), targets.labels[0, 2])
    assert_allclose(found, focal.numpy() + 1 - ciou, atol=1e-5)


def test_eq9_each_object_claims_its_nearest_location_and_the_nearer_wins():
    boxes = [box(19, 9, 20, 10), box(17, 8, 20, 10), box(47, 34, 70, 70), box(-30, 500, 9, 9)]
    owner = cfa.assign_centres(LOCATIONS, Targets.of([np.stack(boxes)], [np.zeros(4, int)]))[0]
    claimed = {place: owner[place].item() for place in (owner >= 0).nonzero()[:, 0].tolist()}
    assert claimed == {12 + 2: 1, 144 + 2 * 6 + 3: 2, 11 * 12: 3}


def test_eq10_a_set_is_the_top_i_of_each_level_by_rising_loss():
    owner, losses = torch.full((1, 180), -1), torch.zeros(1, 180)
    places = [3, 4, 5, 150, 7]
    owner[0, places] = torch.tensor([1, 1, 1, 1, 0])
    losses[0, places] = torch.tensor([0.9, 0.2, 0.5, 0.3, 0.1])
    sets = cfa.build_sets(owner, losses, losses, LOCATIONS, objects=3, top_i=2)
    assert sets.members[0].tolist() == [[7, -1, -1, -1], [4, 150, 5, -1], [-1] * 4]


def test_eq11_the_split_is_at_the_peak_of_loss_times_erfc():
    peak = optimize.minimize_scalar(lambda x: -x * special.erfc(x), bounds=(0, 2)).x
    assert pytest.approx(peak, abs=1e-5) == cfa.ERFC_PEAK
    split = cfa.split_sets(torch.tensor([[0.1, 0.5, 0.6], [0.9, 1.0, 1.1]]), rule="erfc")
    assert split.positive.tolist() == [[True, True, False], [True, False, False]]
    assert_allclose(split.confidence[0, :2], special.erfc([0.1, 0.5]), 1e-6)


@pytest.mark.parametrize("losses", [[0.7], [0.7, 0.7, 0.7], [0.1, 0.9]])
def test_a_set_without_spread_keeps_its_first_hull_at_weight_one(losses):
    split = cfa.split_sets(torch.tensor(losses))
    weights = cfa.set_weights(split, torch.full((len(losses),), 0.3), CORRECTED)
    assert weights.tolist() == pytest.approx([1] + [0] * (len(losses) - 1))


def test_eq12_the_papers_gradient_passes_through_f():
    prediction, targets = half_trained()
    loss = cfa.cfa_loss(prediction, targets, PAPER)
    owner = loss.adaptation.owner
    hull_loss = cfa.hull_loss(prediction, targets, owner, PAPER)
    found, plain = (
        torch.autograd.grad(x.sum(), prediction.offsets2)[0] for x in (loss.total, hull_loss)
    )
    (places,) = ((owner[0] >= 0) & (hull_loss[0] < cfa.ERFC_PEAK)).nonzero(as_tuple=True)
    assert len(places) > 3
    for place in places:
        x, size = hull_loss[0, place].item(), (owner[0] == owner[0, place]).sum()
        slope = math.erfc(x) - x * 2 / math.sqrt(math.pi) * math.exp(-x * x)
        p = loss.adaptation.weight[0, place] / math.erfc(x)
        assert_allclose(found[0, place], p * slope / 14 / size * plain[0, place], 1e-3, 1e-8)


def test_eq13_a_hull_shared_by_two_objects_belongs_half_to_each():
    own, total = torch.tensor([0.3, 0.6, -0.2, -0.2]), torch.tensor([0.6, 0.6, 0.0, 0.5])
    assert cfa.ownership(own, total, "ciou").tolist() == [0.5, 1, 1, 0]


def test_eq14_weights_are_gamma_times_share_times_confidence():
    split = cfa.Split(torch.tensor([0.8, 0.4, 0.2]), torch.tensor([True, True, False]))
    weights = cfa.set_weights(split, torch.tensor([0.5, 1, 1]), PAPER)
    assert weights.tolist() == pytest.approx([0.3, 0.3, 0])


def test_eq15_and_eq9_match_a_plain_loop_over_objects():
    prediction, targets = half_trained(counts=(9,))
    loss = cfa.cfa_loss(prediction, targets, PAPER)
    boxes, logits = targets.boxes[0], prediction.logits[0].detach()
    (iou, ciou1), (_, ciou2) = (all_pairs(prediction.points(n)[0].detach(), boxes) for n in (1, 2))
    owner = np.where(ciou1.max(1) >= 0.2, ciou1.argmax(1), -1)
    owner[iou.argmax(0)] = np.arange(9)
    stage2, negative = 0.0, np.ones(180, bool)
    for j in range(9):
        members = []
        for level in (0, 1):
            candidates = np.flatnonzero((owner == j) & (LOCATIONS.level == level).numpy())
            members += sorted(candidates, key=lambda i: -ciou1[i, j])[:6]
        focal = cfa.focal_loss(logits, targets.labels[0, j]).numpy()
        losses = {i: focal[i] + 1 - ciou2[i, j] for i in members}
        positives = [
            i for i in members if losses[i] < 0.531597 or losses[i] == min(losses.values())
        ]
        for i in positives:
            c = ciou1[i].clip(min=0)
            p = 0.75 * (c[j] / c.sum() if c.any() else 1)
            stage2 += p * math.erfc(min(losses[i], 0.531597)) * losses[i] / len(positives) / 9
        negative[positives] = False
    stage2 += cfa.focal_loss(logits, torch.tensor(-1))[negative].mean().item()
    stage1 = sum(1 - ciou1[i, j] for i, j in enumerate(loss.centres[0].tolist()) if j >= 0) / 9
    assert [loss.init.item(), (loss.refine + loss.cls).item()] == pytest.approx(
        [stage1, stage2], 1e-5
    )


def test_baseline_r_has_no_loss_on_a_box_written_with_its_angle():
    targets = Targets.of([box(32, 24, 30, 10, 120)[None]], [np.zeros(1, int)])

    def points_spanning(corners):
        return (torch.tensor(corners).float()[[0, 1, 2, 3] * 2 + [0]] - LOCATIONS.xy[:, None])[
            None
        ] / LOCATIONS.stride[:, None, None]

    def loss_at(degrees):
        offsets = points_spanning(targets.boxes[0, 0].numpy()), points_spanning(box(32, 24, 10, 30))
        angle = torch.full((1, 180), math.radians(degrees))
        prediction = Prediction(LOCATIONS, torch.zeros(1, 180, 1), *offsets, angle)
        return prediction, cfa.cfa_loss(prediction, targets, BASELINE)

    prediction, loss = loss_at(30)
    assert loss.init + loss.refine < 1e-8
    assert overlaps(prediction.shapes(2)[0, :1], targets.boxes[0])[0] == pytest.approx(1, abs=1e-5)
    assert loss_at(0)[1].refine.item() == pytest.approx(math.radians(30) - 0.11 / 2, abs=1e-5)


SWITCHES = {
    "score": "iou",
    "representation": "box",
    "loc_loss": lambda points, boxes: (points.mean(1) - boxes.mean(1)).norm(dim=1) / 50,
    "mirror_match": True,
    "permute_weights": True,
    "match_metric": "ciou",
    "pos_thr": 0.4,
    "neg_thr": 0.01,
    "rank_by": "ciou",
    "top_i": 2,
    "quality_hull": 2,
    "split": "erfc",
    "anti_alias": False,
    "gamma": 0.5,
    "weight_norm": "none",
    "reduction": "objects",
    "init_weight": 1.0,
    "grad_filter": False,
}


@pytest.mark.parametrize("name", SWITCHES)
def test_each_switch_changes_the_gradient(name):
    usual, switched = gradient(CORRECTED), gradient(replace(CORRECTED, **{name: SWITCHES[name]}))
    assert switched.isfinite().all()
    assert (switched - usual).norm() > 1e-3 * usual.norm()


def test_no_switch_is_left_out_above():
    elsewhere = {"dcn_init", "point_init", "learn_from_empty"}
    assert {field.name for field in fields(Method)} == SWITCHES.keys() | elsewhere


def test_gamma_does_nothing_in_the_released_code():
    released = PRESETS["released"]
    assert_allclose(gradient(replace(released, gamma=0.25)), gradient(released), atol=1e-6)


def test_own_functions_that_copy_the_built_in_ones_give_the_same_gradient():
    def gaussian(losses):
        return cfa.split_sets(losses, losses > 0).confidence

    copy = replace(CORRECTED, loc_loss=lambda p, b: cfa.ciou_loss(p, b), split=gaussian)
    assert_allclose(gradient(copy), gradient(CORRECTED), atol=1e-7)


@pytest.mark.parametrize("method", [*PRESETS.values(), BASELINE], ids=[*PRESETS, "baseline"])
def test_a_batch_without_objects_has_only_a_class_loss(method):
    loss = cfa.cfa_loss(*half_trained(method is BASELINE, counts=(0, 0)), method)
    assert loss.init == loss.refine == 0
    assert (loss.cls > 0) == method.learn_from_empty
    assert gradient(method, counts=(0, 0)).isfinite().all()


@pytest.mark.parametrize("method", PRESETS.values(), ids=PRESETS)
def test_collapsed_hulls_give_a_finite_gradient(method):
    prediction, targets = half_trained()
    offsets = torch.zeros_like(prediction.offsets1, requires_grad=True)
    loss = cfa.cfa_loss(replace(prediction, offsets1=offsets, offsets2=offsets), targets, method)
    assert loss.total.isfinite() and torch.autograd.grad(loss.total, offsets)[0].isfinite().all()


def test_locations_in_a_smaller_images_padding_take_no_part():
    prediction, targets = half_trained()
    loss = cfa.cfa_loss(
        prediction, replace(targets, extents=torch.tensor([[64, 32], [96, 96]])), CORRECTED
    )
    padding = (LOCATIONS.xy >= torch.tensor([64, 32])).any(1)
    (by_logits,) = torch.autograd.grad(loss.total, prediction.logits)
    assert (loss.centres[0, padding] < 0).all() and not by_logits[0, padding].any()
    assert by_logits[0, ~padding].all() and by_logits[1].all()


def test_a_positives_score_learns_its_iou_and_all_else_learns_zero():
    prediction, targets = half_trained()
    owner = cfa.adapt(prediction, targets, CORRECTED).owner
    image, place = (owner >= 0).nonzero(as_tuple=True)
    own = owner[image, place]
    hulls, boxes = prediction.points(2)[image, place].detach(), targets.boxes[image, own]
    iou = torch.tensor(overlaps(hulls.numpy(), boxes.numpy())[0]).float()

    logits, entries = prediction.logits, (image, place, targets.labels[image, own])
    score = logits.sigmoid()[entries]
    expected = sigmoid_focal_loss(logits, torch.zeros_like(logits), 0.25)
    expected[entries] = -iou * (iou * score.log() + (1 - iou) * (1 - score).log())
    found = iou_score_loss(prediction, targets, owner)
    torch.testing.assert_close(found, expected.sum(-1), atol=1e-4, rtol=1e-4)
    assert torch.autograd.grad(found.sum(), prediction.offsets2, allow_unused=True) == (None,)
