import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
import shapely

from cfa_core.data.dataset import fingerprint, load_dataset
from cfa_core.errors import UserError
from label_files import IMAGE, LINE, dota, encode, noise, only_sample, warnings, write


def lines(*names):
    return "".join(f"{LINE} {name} 0\n" for name in names)


def test_classes_are_in_dotas_order_then_by_name_and_shared_by_the_splits(tmp_path):
    dota(tmp_path / "train", lines("zebra", "helipad", "10", "ship"))
    dota(tmp_path / "val", lines("Ship", "9", "plane"))
    data = load_dataset(tmp_path)
    assert data.classes == ("plane", "ship", "helipad", "9", "10", "zebra")
    assert data.val[0].labels.tolist() == [1, 3, 0]


def test_a_given_class_list_sets_order_and_spelling(tmp_path):
    dota(tmp_path, lines("plane", "small_vehicle"))
    sample = only_sample(tmp_path, classes=["Small Vehicle", "bus", "plane"])
    assert sample.labels.tolist() == [2, 0]


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        (["ship", "bus"], "line 2: .* is not one of: ship, bus"),
        (["ship", "small-vehicle", "small vehicle"], "line 2: .* is ambiguous"),
        (["ship", "ship"], "repeats 'ship'"),
    ],
)
def test_a_class_list_that_does_not_fit_is_an_error(tmp_path, classes, message):
    with pytest.raises(UserError, match=message):
        load_dataset(dota(tmp_path, lines("ship", "Small_Vehicle")), classes=classes)


@pytest.mark.parametrize(
    ("corners", "areas", "cause"),
    [
        ("0 0 4 0 1 1 0 4", [200, 8], "concave"),
        ("0 0 1 1 2 2 3 3", [200], "no area"),
        ("5 5 5 5 5 5 5 5", [200], "no area"),
        (LINE, [200, 200], "repeats"),
        ("200 0 204 0 204 2 200 2", [200, 8], "outside"),
    ],
)
def test_odd_boxes_are_warned_of_by_line(tmp_path, corners, areas, cause):
    dota(tmp_path, f"gsd:1\n{lines('ship')}{corners} ship 0")
    assert shapely.area(shapely.polygons(only_sample(tmp_path).boxes)).tolist() == areas
    (warning,) = warnings(tmp_path)
    assert "a.txt, line 3" in warning and cause in warning


def test_a_truncated_image_warns_if_it_decodes_and_is_an_error_if_not(tmp_path):
    write(tmp_path, {"a.txt": lines("ship"), "a.jpg": encode(noise(), "JPEG")[:-900]})
    assert "a.jpg: is truncated" in warnings(tmp_path)[0]
    with pytest.raises(UserError, match=r"b\.png: cannot be read"):
        load_dataset(write(tmp_path, {"b.txt": "", "b.png": IMAGE[:-900]}))


def test_labels_alone_need_asking_for_and_have_no_image(tmp_path):
    sample = only_sample(write(tmp_path, {"a.txt": lines("ship")}), images=False)
    with pytest.raises(UserError, match="without their image"):
        _ = sample.image


def test_the_fingerprint_follows_content_and_not_place(tmp_path):
    before = fingerprint(load_dataset(dota(tmp_path / "one", lines("ship"))))
    copy = shutil.copytree(tmp_path / "one", tmp_path / "two", copy_function=shutil.copy)
    assert fingerprint(load_dataset(copy)) == before
    changes = [
        {"labelTxt/a.txt": f"{LINE} ship 1"},
        {"labelTxt/a.txt": f"{LINE} plane 1"},
        {"labelTxt/a.txt": f"{LINE}.5 plane 1"},
        {"images/a.png": encode(noise()[::-1])},
    ]
    assert len({before, *(fingerprint(load_dataset(write(copy, c))) for c in changes)}) == 5


def test_the_fingerprint_covers_images_in_memory(tmp_path):
    data = load_dataset(dota(tmp_path, lines("ship")))
    first, same, other = (
        fingerprint(replace(data, train=[replace(data.train[0], source=image)]))
        for image in (noise(), noise(), noise()[::-1])
    )
    assert first == same != other


def test_reading_and_scoring_import_nothing_heavy():
    code = (
        "import sys, cfa_core.data.inspect, cfa_core.data.results, cfa_core.engine.evaluate\n"
        "print(*{'torch', 'cv2', 'PIL', 'yaml', 'rasterio'} & sys.modules.keys(), end='')"
    )
    assert subprocess.check_output([sys.executable, "-c", code]) == b""
