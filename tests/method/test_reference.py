"""The loss against numbers that mmrotate produced."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from cfa_core.method import adapt, cfa_loss
from cfa_core.profiles import PRESETS
from cfa_core.records import Locations, Prediction, Targets
from oracles import LEVELS, flat_levels, flat_offsets

VARIANTS = {
    "released": PRESETS["released"],
    "corrected": PRESETS["corrected"],
    "nosplit": replace(
        PRESETS["released"], split="none", pos_thr=0.4, neg_thr=0.3, reduction="levels"
    ),
}


@pytest.fixture(scope="module")
def case(shared_data):
    return dict(np.load(shared_data / "reference" / "loss_case.npz"))


def inputs(case, device):
    sizes = tuple(case[f"logits_{level}"].shape[2:] for level in LEVELS)
    leaves = flat_levels(case, "logits"), *(flat_offsets(case, f"offsets{n}") for n in (1, 2))
    prediction = Prediction(
        Locations.of((8, 16, 32, 64, 128), sizes, device),
        *(torch.tensor(leaf, device=device, requires_grad=True) for leaf in leaves),
    )
    boxes = [case[f"gt_corners_{n}"].reshape(-1, 4, 2) for n in range(2)]
    return prediction, Targets.of(boxes, [case[f"gt_labels_{n}"] for n in range(2)]).to(device)


@pytest.mark.parametrize("name", VARIANTS)
def test_assignments_match_the_reference(case, name, device):
    loss = cfa_loss(*inputs(case, device), VARIANTS[name])
    decided = loss.adaptation
    assert_array_equal(loss.centres.cpu(), case[f"{name}_stage1_gt"])
    assert_allclose(decided.overlap.cpu(), case[f"{name}_stage2_max_iou"], atol=2e-5, rtol=0)
    assert_array_equal(decided.candidate.cpu(), case[f"{name}_stage2_gt"])
    if name != "nosplit":
        quality = decided.quality.where(decided.candidate >= 0, torch.nan)
        assert_allclose(quality.cpu(), case[f"{name}_quality"], atol=2e-5, rtol=0)
        assert_array_equal(decided.owner.cpu(), case[f"{name}_final_gt"])
        assert_allclose(decided.weight.cpu(), case[f"{name}_final_weight"], atol=1e-4, rtol=0)


def test_weights_before_the_permutation_match_the_reference(case):
    decided = adapt(*inputs(case, "cpu"), replace(PRESETS["released"], permute_weights=False))
    assert_allclose(decided.weight, case["released_weight_before_permutation"], atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", VARIANTS)
def test_losses_and_gradients_match_the_reference(case, name, device):
    prediction, targets = inputs(case, device)
    loss = cfa_loss(prediction, targets, VARIANTS[name])
    for term in ("cls", "init", "refine", "total"):
        assert getattr(loss, term).item() == pytest.approx(case[f"{name}_loss_{term}"], abs=1e-5)
    loss.total.backward()
    for leaf, read in [
        ("logits", flat_levels),
        ("offsets1", flat_offsets),
        ("offsets2", flat_offsets),
    ]:
        expected = read(case, f"{name}_grad_{leaf}")
        assert_allclose(getattr(prediction, leaf).grad.cpu(), expected, atol=1e-6, rtol=1e-3)


def test_each_level_of_the_generation_loss_matches_the_reference(case):
    prediction, targets = inputs(case, "cpu")
    centres = cfa_loss(prediction, targets, PRESETS["released"]).centres
    for level, expected in enumerate(case["released_loss_init_per_level"]):
        # Keep only the objects that this level trains.
        owners = centres[:, prediction.locations.level == level]
        kept = [row[row >= 0] for row in owners]
        boxes = [targets.boxes[n, row].numpy() for n, row in enumerate(kept)]
        labels = [targets.labels[n, row].numpy() for n, row in enumerate(kept)]
        loss = cfa_loss(prediction, Targets.of(boxes, labels), PRESETS["released"])
        assert loss.init.item() == pytest.approx(expected, abs=1e-5)
