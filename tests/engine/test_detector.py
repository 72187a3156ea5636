"""Model files, and prediction on images of any size."""

import os
from dataclasses import replace

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from safetensors.torch import save_file

from cfa_core import Detector
from cfa_core.config import Decoding, Scenes, Tiling
from cfa_core.course import lesson_detector
from cfa_core.data.scenes import draw_scene
from cfa_core.engine.evaluate import evaluate
from cfa_core.engine.train import new_detector
from cfa_core.errors import UserError
from cfa_core.model.backbone import Backbone
from cfa_core.profiles import NARROW
from toys import toy_config

SCENE = draw_scene(Scenes(size=512), "val", 0)


@pytest.fixture
def model_file(tmp_path):
    lesson_detector().save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


@pytest.fixture
def detector(model_file):
    return Detector.load(model_file, "cpu")


def test_a_file_an_array_and_a_sample_give_the_same_detections(detector, tmp_path):
    Image.fromarray(SCENE.image).save(tmp_path / "a scene.png")
    found = [
        detector.predict(image) for image in (SCENE, SCENE.image, str(tmp_path / "a scene.png"))
    ]
    assert [each.name for each in found] == [SCENE.name, "image", "a scene"]
    assert all(np.array_equal(each.boxes, found[0].boxes) for each in found)
    assert evaluate(found[:1], [SCENE]).mAP > 0.8


def test_a_scene_in_tiles_scores_as_well_as_whole(detector):
    whole = evaluate([detector.predict(SCENE)], [SCENE], "all-points").mAP
    tiled = detector.configure(tiling=Tiling(192, 64)).predict(SCENE)
    assert evaluate([tiled], [SCENE], "all-points").mAP > whole - 0.03


def test_images_of_mixed_sizes_come_back_in_order(detector):
    detector.configure(tiling=Tiling(192, 64))
    images = [
        SCENE.image[:h, :w] for h, w in [(192, 192), (300, 192), (192, 192), (1, 1), (70, 45)]
    ]
    for image, found in zip(images, detector.predict_all(images), strict=True):
        np.testing.assert_allclose(found.boxes, detector.predict(image).boxes, atol=1e-2)


def test_no_cap_cuts_a_crowded_tile():
    untrained = new_detector(toy_config(), ("a",)).configure(decoding=Decoding(score=0.0, iou=1.0))
    assert len(untrained.predict(SCENE)) == 64 * 64 + 32 * 32


def test_damaged_and_foreign_model_files_get_a_message(model_file, tmp_path):
    model_file.write_bytes(model_file.read_bytes()[:-100])
    save_file({"a": torch.zeros(1)}, tmp_path / "other.safetensors")
    causes = {
        model_file.name: "truncated",
        "other.safetensors": "not a CFA model",
        "x": "no such file",
    }
    for name, cause in causes.items():
        with pytest.raises(UserError, match=f"{name}.*{cause}"):
            Detector.load(tmp_path / name)


def test_a_checkpoints_pickled_code_is_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state_dict": {}, "meta": MakesFolder()}, tmp_path / "cfa.pth")
    with pytest.raises(UserError, match="pickled code"):
        Detector.load(tmp_path / "cfa.pth")
    assert not (tmp_path / "ran").exists()


@torch.no_grad()
def test_backbone_weights_from_a_file_give_torchvisions_features(tmp_path):
    resnet, path = torchvision.models.resnet18().eval(), tmp_path / "resnet.pth"
    torch.save(resnet.state_dict(), path)
    backbone = Backbone(replace(NARROW, weights=str(path))).eval()
    backbone.load_pretrained()
    images = torch.randn(1, 3, 64, 64)
    expected = torch.nn.Sequential(*list(resnet.children())[:7])(images)
    torch.testing.assert_close(backbone(images)[16], expected)
    with pytest.raises(UserError, match="does not hold a resnet50"):
        Backbone(replace(NARROW, backbone="resnet50", weights=str(path))).load_pretrained()


@pytest.mark.parametrize("start", ["zero", "grid"])
def test_points_start_where_the_method_says(start):
    prediction = new_detector(toy_config().switch(point_init=start), ("a",))(SCENE.image[:64, :64])
    assert prediction.offsets2.abs().max().item() == pytest.approx(int(start == "grid"), abs=0.01)
    assert prediction.logits.sigmoid().mean().item() == pytest.approx(0.01, abs=1e-3)


def test_the_released_code_starts_its_deformable_layers_wider():
    def spread(init):
        config = toy_config().switch(dcn_init=init)
        return new_detector(config, ("a",)).network.head.class_deform.weight.std().item()

    assert [spread("normal"), spread("uniform")] == pytest.approx(
        [0.01, (2 / 288) ** 0.5], rel=0.05
    )


def test_an_image_with_its_bands_first_is_refused(detector):
    with pytest.raises(UserError, match="bands first"):
        detector.predict(torch.zeros(3, 64, 64))
