import json
import zipfile

import numpy as np
import pytest
import rasterio
import shapely

from cfa_core.data import results
from cfa_core.data.results import check_output, read_detections, write_detections
from cfa_core.data.sample import Detections
from cfa_core.errors import UserError
from label_files import (
    BOX,
    IMAGE,
    LINE,
    TURNED,
    assert_box,
    class_names,
    only_sample,
    upright,
    write,
)

HOSTILE = ("../../up", "a\\b:c", "50%2F <b>", "货船", "unseen")


def found(name="site.v2__a", classes=("ship", "plane"), labels=(0,), source=None, box=TURNED):
    boxes, scores = np.array([box] * len(labels), float), np.linspace(0.9, 0.1, len(labels))
    return Detections(
        name=name,
        boxes=boxes,
        labels=np.array(labels),
        scores=scores,
        classes=classes,
        source=source,
    )


@pytest.mark.parametrize("packed", ["", "Task1.zip"])
def test_task1_files_round_trip_whatever_the_class_names(tmp_path, packed):
    out, written = tmp_path / "deep/out", found("site,v2.a", HOSTILE, labels=(3, 0, 1, 2))
    files = write_detections([written], out)
    assert {file.parent for file in tmp_path.rglob("*") if file.is_file()} == {out}
    assert zipfile.ZipFile(files[-1]).namelist() == [file.name for file in files[:5]]
    (read,) = read_detections(out / packed, [written])
    assert class_names(read) == class_names(written)
    np.testing.assert_allclose(read.scores, written.scores)
    np.testing.assert_allclose(read.boxes, written.boxes, atol=0.005)


@pytest.mark.parametrize(
    "text",
    [
        f"a 0.5 {LINE}",
        f"\ra 0.5 {LINE}\r",
        f"\ufeff\r\na\t5e-1  {LINE} \r\n\r\n",
        f"a,0.5,{LINE.replace(' ', ',')}",
    ],
)
def test_untidy_task1_files_are_read_and_a_missing_class_is_warned_of(tmp_path, text, caplog):
    (read,) = read_detections(write(tmp_path, {"Task1_Ship.txt": text}), [found("a")])
    assert (read.scores.tolist(), read.boxes.tolist()) == ([0.5], [np.array(BOX).tolist()])
    (message,) = caplog.messages
    assert "Task1_plane.txt" in message


@pytest.mark.parametrize(
    ("line", "cause"),
    [(f"b 0.5 {LINE}", "no image b"), (f"a nan {LINE}", "'nan'"), (f"a {LINE}", "not 9 values")],
)
def test_a_bad_task1_line_is_named(tmp_path, line, cause):
    write(tmp_path, {"Task1_ship.txt": f"a 0.5 {LINE}\n\n{line}\n"})
    with pytest.raises(UserError, match=rf"Task1_ship\.txt, line 3: .*{cause}"):
        read_detections(tmp_path, [found("a")])


@pytest.mark.parametrize("name", ["", "absent", "not.zip"])
def test_a_place_without_task1_files_is_an_error(tmp_path, name):
    with pytest.raises(UserError, match=r"no Task1|cannot be read"):
        read_detections(write(tmp_path, {"not.zip": "text"}) / name, [found()])


def test_detections_on_named_tiles_are_merged_into_their_scene(tmp_path):
    text = f"a__b__0.5__100___200 0.9 {LINE}\na__b__1024__200___400 0.8 20 20 60 20 60 40 20 40"
    (read,) = read_detections(write(tmp_path, {"Task1_ship.txt": text}), [found("a__b")])
    np.testing.assert_array_equal(read.boxes, [upright(220, 420, 40, 20)])


def test_yolo_output_reads_back_as_a_data_set(tmp_path):
    source = write(tmp_path, {"a b.png": IMAGE}) / "a b.png"
    write_detections([found("a b", HOSTILE, (2,), source)], tmp_path, "yolo")
    sample = only_sample(tmp_path)
    assert (sample.classes, sample.labels.tolist()) == (HOSTILE, [2])
    assert_box(sample.boxes[0], TURNED)


@pytest.mark.parametrize("step", [-0.01, 0.01], ids=["north up", "south up"])
def test_geojson_is_in_longitude_and_latitude_and_counter_clockwise(tmp_path, step):
    transform = rasterio.Affine(0.01, 0, 8, 0, step, 50)
    rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", 99, 99, 1, "EPSG:4326", transform, "uint8"
    ).close()
    (file,) = write_detections([found(source=tmp_path / "a.tif")], tmp_path, "geojson")
    (feature,) = json.loads(file.read_text())["features"]
    polygon = shapely.geometry.shape(feature["geometry"])
    assert polygon.exterior.is_ccw and feature["properties"]["class"] == "ship"
    assert polygon.centroid.coords[0] == pytest.approx((8.5, 50 + 40 * step))


def test_a_projected_scene_lands_in_the_bahamas(tmp_path, shared_data):
    # This pixel is at UTM zone 18's easting of 500 km: on its central meridian, 75° west.
    box = upright((500_000 - 101_985) / 300.0379266750948, 0, 1e-3, 1e-3)
    source = shared_data / "geotiff/RGB.byte.tif"
    (file,) = write_detections([found(source=source, box=box)], tmp_path, "geojson")
    longitude, latitude = json.loads(file.read_text())["features"][0]["geometry"]["coordinates"][0][
        0
    ]
    assert longitude == pytest.approx(-75, abs=1e-5) and 25.5 < latitude < 25.6


@pytest.mark.parametrize(
    ("names", "format", "cause"),
    [
        (["a b.png"], "dota", "space"),
        (["a.png", "more/a.png"], "yolo", "2 images are named a"),
        (["a.png"], "geojson", "no map coordinates"),
        (["a.png"], "kml", "choose from"),
    ],
)
def test_what_cannot_be_written_is_refused_before_predicting(tmp_path, names, format, cause):
    write(tmp_path, dict.fromkeys(names, IMAGE))
    with pytest.raises(UserError, match=cause):
        check_output([tmp_path / name for name in names], ["ship"], tmp_path / "out", format)


def test_only_untouched_earlier_results_are_replaced_unasked(tmp_path):
    write_detections([found()], tmp_path)
    write_detections([found(classes=("ship",), labels=(0, 0))], tmp_path)
    assert [file.name for file in tmp_path.glob("*.txt")] == ["Task1_ship.txt"]
    write(tmp_path, {"Task1_ship.txt": "mine"})
    with pytest.raises(UserError, match=r"Task1_ship\.txt: exists"):
        write_detections([found()], tmp_path)
    assert (tmp_path / "Task1_ship.txt").read_text() == "mine"
    write_detections([found()], tmp_path, overwrite=True)
    assert (tmp_path / "Task1_ship.txt").read_text().startswith("site.v2__a 0.9 43.84")


@pytest.mark.parametrize("format", results.FORMATS)
def test_a_file_written_in_parts_is_the_same(tmp_path, monkeypatch, format):
    transform = rasterio.Affine(0.01, 0, 8, 0, -0.01, 50)
    rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", 99, 99, 1, "EPSG:4326", transform, "uint8"
    ).close()
    five = [found(labels=(0, 1, 0, 0, 1), source=tmp_path / "a.tif")]
    whole = write_detections(five, tmp_path / "whole", format)[0].read_bytes()
    monkeypatch.setattr(results, "_AT_ONCE", 2)
    assert write_detections(five, tmp_path / "parts", format)[0].read_bytes() == whole
