import json
import re
from dataclasses import replace

import pytest
import shapely
import torch
from PIL import Image

from cfa_core.course import Sketch, Widget, lesson_detector, lesson_scene, show_source, widgets
from cfa_core.course.materials import SHIPPED_MODEL
from cfa_core.engine.evaluate import evaluate
from cfa_core.errors import UserError
from cfa_core.profiles import configure

BOX = torch.tensor([[60, 30], [100, 30], [100, 50], [60, 50.0]])
POINTS = torch.tensor([(x, y) for x in (20, 30, 40.0) for y in (30, 40, 50)])


def number(widget, label):
    return float(re.search(rf"{label} (-?[\d.]+\d)", widget.frame)[1])


def test_the_shipped_model_is_the_quick_profiles_and_finds_objects():
    detector, scene = lesson_detector(), lesson_scene(side=256)
    assert SHIPPED_MODEL.stat().st_size < 3_000_000
    assert detector.settings.architecture == configure("quick").architecture
    assert evaluate([detector.predict(scene)], [scene]).mAP > 0.6


def test_a_teacher_can_bring_a_model_and_an_image(tmp_path):
    detector = lesson_detector()
    detector.settings = replace(detector.settings, classes=("<i>", "ship", "b"))
    detector.save(tmp_path / "own.safetensors")
    for part in ("images", "labelTxt"):
        (tmp_path / "data" / part).mkdir(parents=True)
    Image.new("RGB", (200, 90)).save(tmp_path / "data/images/a.png")
    (tmp_path / "data/labelTxt/a.txt").write_text("10 10 50 10 50 30 10 30 ship 0\n")
    scene = lesson_scene(tmp_path / "data", side=64)
    frame = widgets.locations(lesson_detector(tmp_path / "own.safetensors"), scene).frame
    assert scene.image.shape == (64, 64, 3) and "&lt;i&gt;" in frame and "<i>" not in frame


def test_a_dragged_point_shows_the_ciou_that_shapely_finds():
    widget, moved = widgets.ciou(POINTS, BOX), [*POINTS[:8].tolist(), [90, 45]]
    widget.inputs = widget.inputs | {"points": moved}
    hull, box = shapely.MultiPoint(moved).convex_hull, shapely.Polygon(BOX.tolist())
    union = hull | box
    expected = (hull & box).area / union.area - 1 + union.area / union.convex_hull.area
    assert number(widget, "= CIoU") == pytest.approx(expected, abs=1e-3)


def test_play_brings_a_distant_hull_home_by_ciou_and_not_by_iou():
    widget = widgets.ciou(POINTS, BOX)
    ends = {inputs["measure"]: inputs for inputs in widget.recorded}
    assert ends["IoU"]["points"] == POINTS.tolist()
    widget.inputs = ends["CIoU"]
    assert number(widget, "= CIoU") > 0.7


@pytest.mark.parametrize(("preset", "ratio"), [("paper", 2), ("corrected", 2), ("released", 1)])
def test_gamma_scales_the_weights_except_in_the_released_code(preset, ratio):
    widget, totals = widgets.adaptation(lesson_detector()), []
    for gamma in (0.5, 1):
        widget.inputs = widget.inputs | {"preset": preset, "γ": gamma}
        totals.append(number(widget, "total weight"))
    assert totals[1] == pytest.approx(ratio * totals[0], abs=0.02) and totals[0] > 0


def test_a_recording_holds_the_live_frame_of_every_setting():
    widget = Widget(lambda a, b: [Sketch((0, 0, 9, 9)), f"{a}{b}"], {"a": "xy", "b": range(3)})
    recording = json.loads(json.dumps(widget.recording()))
    assert len(recording["frames"]) == 6
    for inputs, parts in recording["frames"]:
        widget.inputs = inputs
        assert "".join(recording["parts"][part] for part in parts) == widget.frame


def test_show_source_shows_one_whole_function():
    text = show_source("geometry.h", "intersection_area").data
    assert text.count("FUNCTION") == 1 and text.count("{") == text.count("}")
    with pytest.raises(UserError, match="no function"):
        show_source("geometry.h", "missing")
