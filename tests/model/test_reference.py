"""The network, the checkpoint importer and decoding, against numbers that mmrotate produced."""

import json
import zlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from cfa_core import Detector
from cfa_core.config import Decoding
from cfa_core.model import decode
from oracles import LEVELS, flat_levels, flat_offsets


def noise(name, shape):
    index = np.arange(np.prod(shape), dtype=np.uint32)  # wraps round, as the rule's mod 2³² asks
    h = np.uint32(zlib.crc32(name.encode())) + np.uint32(2654435761) * index
    for _ in range(2):
        h = (h ^ (h >> 16)) * np.uint32(73244475)
    return ((h ^ (h >> 16)) / 2**31 - 1).reshape(shape)


def entry(name, shape):
    if name.endswith("num_batches_tracked"):
        return torch.tensor(0)
    u = noise(name, shape)
    if len(shape) == 4:
        value = u * np.sqrt(3 / np.prod(shape[1:])) * (2 if "cls_out" in name else 1)
    elif name.endswith((".weight", ".running_var")):
        value = 1 + 0.2 * u
    elif "cls_out" in name:
        value = -5.1 + 0.1 * u
    elif "pts_init_out" in name:
        value = np.ravel([(3 * (k // 3 - 1), 2 * (k % 3 - 1)) for k in range(9)]) + 0.1 * u
    else:
        value = 0.1 * u
    return torch.tensor(value, dtype=torch.float32)


@pytest.fixture(scope="module")
def case(shared_data):
    return dict(np.load(shared_data / "reference" / "network_case.npz"))


@pytest.fixture(scope="module")
def detector(shared_data, tmp_path_factory):
    shapes = json.loads((shared_data / "reference" / "mmrotate_state_dict.json").read_text())
    path = tmp_path_factory.mktemp("mmrotate") / "cfa.pth"
    torch.save({"state_dict": {name: entry(name, shape) for name, shape in shapes.items()}}, path)
    return Detector.load(path, device="cpu")


@pytest.fixture(scope="module")
def prediction(case, detector):
    return detector.network(torch.tensor(case["image"][None]))


def test_parameter_counts_match_the_reference(detector):
    parameters = list(detector.network.parameters())
    assert sum(p.numel() for p in parameters) == 36_832_371
    assert sum(p.numel() for p in parameters if p.requires_grad) == 36_607_027
    assert detector.classes[:2] == ("plane", "baseball-diamond")


@torch.no_grad()
def test_features_match_the_reference(case, detector):
    network = detector.network
    maps = network.backbone(network.normalize(torch.tensor(case["image"][None])))
    named = {"c3": maps[8], "c4": maps[16], "c5": maps[32]}
    for name, features in (named | dict(zip(LEVELS, network.pyramid(maps), strict=True))).items():
        assert_allclose(features[:, :8], case[f"{name}_first8"], atol=2e-4, rtol=0)


def test_outputs_match_the_reference(case, prediction):
    assert_allclose(prediction.logits.detach(), flat_levels(case, "logits"), atol=2e-4, rtol=0)
    for name in ("offsets1", "offsets2"):
        actual = getattr(prediction, name).detach()
        assert_allclose(actual, flat_offsets(case, name), atol=2e-4, rtol=0)


def test_gradient_through_the_sampled_points_matches_the_reference(case, detector, prediction):
    outputs = (prediction.logits[0], prediction.offsets2[0])
    probe = sum(level.mean() for output in outputs for level in prediction.locations.maps(output))
    (gradient,) = torch.autograd.grad(probe, detector.network.head.generate_out.bias)
    assert_allclose(gradient.view(9, 2).flip(1).flatten(), case["grad_probe"], atol=5e-5, rtol=0)


def assert_same_detections(case, prefix, boxes, scores, labels):
    assert_array_equal(labels, case[f"{prefix}_labels"])
    assert_allclose(scores, case[f"{prefix}_scores"], atol=2e-5, rtol=0)
    expected = case[f"{prefix}_corners"].reshape(-1, 4, 1, 2)
    assert np.abs(np.asarray(boxes)[:, None] - expected).max(-1).min(-1).max() < 0.01


def test_detections_match_the_reference(case, detector):
    found = detector.predict(case["image"])
    assert_same_detections(case, "det", found.boxes, found.scores, found.labels)


@torch.no_grad()
def test_capped_detections_match_the_reference(case, prediction):
    (found,) = decode(prediction, replace(Decoding(), per_level=10, per_image=8))
    assert_same_detections(case, "det_small", *found)
