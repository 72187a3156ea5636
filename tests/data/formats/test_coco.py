import json
import math

import numpy as np
import pytest
import shapely

from cfa_core.data.dataset import load_dataset
from cfa_core.data.inspect import inspect
from cfa_core.errors import UserError
from label_files import BOX, IMAGE, TURNED, assert_box, class_names, only_sample, warnings, write

OUTLINE = np.ravel(TURNED).tolist()


def coco(*annotations, file_name="D:\\export\\a.png"):
    return json.dumps(
        {
            "images": [{"id": 17, "file_name": file_name, "width": 100, "height": 80}],
            "categories": [{"id": 0, "name": "unused"}, {"id": 9, "name": "tin"}],
            "annotations": [{"id": 5, "image_id": 17, "category_id": 9} | a for a in annotations],
        }
    )


def folder(path, *annotations):
    return write(path, {"images/a.png": IMAGE, "labels.json": coco(*annotations)})


def test_all_parts_of_a_polygon_share_one_rectangle(tmp_path):
    parts = [[*OUTLINE[:4], 50, 40], [*OUTLINE[4:], 50, 41]]
    sample = only_sample(folder(tmp_path, {"segmentation": parts}))
    assert_box(sample.boxes[0], TURNED, atol=0.01)
    assert class_names(sample) == ["tin"]


def test_a_long_outline_gets_shapelys_rectangle(tmp_path):
    turns = np.linspace(0, 2 * np.pi, 1000)
    points = np.c_[30 * np.cos(turns), 10 * np.sin(turns)] @ [[0.8, 0.6], [-0.6, 0.8]] + 40
    sample = only_sample(folder(tmp_path, {"segmentation": [points.ravel().tolist()]}))
    expected = shapely.oriented_envelope(shapely.MultiPoint(points))
    assert shapely.Polygon(sample.boxes[0]).area == pytest.approx(expected.area, rel=2e-3)


def test_crowds_and_bare_bboxes_are_warned_of(tmp_path):
    crowd = {"iscrowd": 1, "segmentation": {"counts": "abc", "size": [80, 100]}}
    folder(tmp_path, crowd, {"segmentation": [], "bbox": [10, 10, 20, 10]})
    first, second = warnings(tmp_path)
    assert "crowd" in first and "upright" in second
    assert_box(*only_sample(tmp_path).boxes, BOX)


@pytest.mark.parametrize("outline", [[OUTLINE], []], ids=["with corners", "alone"])
@pytest.mark.parametrize(
    ("angle", "reading"),
    [(math.radians(30), "radians, clockwise"), (-30, "degrees, counter-clockwise")],
)
def test_the_reading_of_rbbox_is_stated(tmp_path, outline, angle, reading):
    folder(tmp_path, {"rbbox": [50, 40, 20, 10, angle], "segmentation": outline})
    summary = inspect(tmp_path).summary()
    assert summary["format"] == "SKU110K-R" and reading in summary["notes"][0]
    assert len(summary["problems"]) == (0 if outline else 1)
    assert_box(only_sample(tmp_path).boxes[0], TURNED)


def test_corners_win_over_an_rbbox_that_disagrees(tmp_path):
    folder(tmp_path, {"rbbox": [50, 40, 20, 10, 1.5], "segmentation": [OUTLINE]})
    assert "differ" in warnings(tmp_path)[0]
    assert_box(only_sample(tmp_path).boxes[0], TURNED)


@pytest.mark.parametrize(
    "layout",
    [
        ("sku110k-r_{split}.json", "images/{split}_0.png"),
        ("annotations/instances_{split}2017.json", "{split}2017/0.png"),
        ("{split}/_annotations.coco.json", "{split}/0.png"),
    ],
)
def test_splits_are_named_by_file_or_folder(tmp_path, layout):
    paths = {split: [path.format(split=split) for path in layout] for split in ("train", "val")}
    for labels, image in paths.values():
        content = coco({"segmentation": [OUTLINE]}, file_name=image.split("/")[1])
        write(tmp_path, {labels: content, image: IMAGE})
    data = load_dataset(tmp_path)
    assert [s.source for s in data.train + data.val] == [tmp_path / p[1] for p in paths.values()]
    assert only_sample(tmp_path / paths["val"][0]).source == data.val[0].source


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (coco()[:-9], ": is truncated"),
        (coco({"image_id": 3}), ", annotation 5: no image has the id 3"),
        (coco({"category_id": 3}), ", annotation 5: no category .*tin"),
        (coco({"segmentation": [[1, 2, 3]]}), ", annotation 5: .*odd"),
        (coco({"segmentation": [[math.nan] * 8]}), ", annotation 5: .*nan"),
        (coco({}), ", annotation 5: 'bbox' is missing"),
        (coco(file_name=None), ": is not laid out"),
        (coco(file_name="x" * 300 + ".png"), ": found no image x"),
        ('{"shapes": []}', ": is LabelMe's.*export"),
    ],
    ids=range(9),
)
def test_a_broken_file_is_named(tmp_path, content, message):
    with pytest.raises(UserError, match=rf"a\.json{message}"):
        load_dataset(write(tmp_path, {"a.png": IMAGE, "a.json": content}))
