import pytest

from cfa_core.data.dataset import load_dataset
from cfa_core.errors import UserError
from label_files import IMAGE, TURNED, assert_box, class_names, only_sample, write

CORNERS = " ".join(f"{x / 100} {y / 80}" for x, y in TURNED)
SPLITS = "train: images/train\nval: images/val\n"


def yolo(folder, description, line=f"1 {CORNERS}"):
    files = {"images/train/a.png": IMAGE, "images/val/b.png": IMAGE, "data.yaml": description}
    return write(folder, files | {"labels/train/a.txt": line, "labels/val/b.txt": f"0 {CORNERS}"})


@pytest.mark.parametrize(
    "description",
    [
        SPLITS + "names: [no, car]",
        SPLITS + "test:\nnames:\n  1: car\n  0: no",
        SPLITS + "test: images/absent\npath: /home/else/data\nnames: [no, car]",
        "train: C:\\data\\images\\train\nval: ../images/val\nnames: [no, car]",
        "train: [images/train]\nval: val.txt\nnames: [no, car]",
        "names: [no, car]",
    ],
)
def test_descriptions_lead_to_the_same_data(tmp_path, description):
    data = load_dataset(write(yolo(tmp_path, description), {"val.txt": "./images/val/b.png\n"}))
    assert data.classes == ("no", "car")
    assert [class_names(sample) for sample in data.train + data.val] == [["car"], ["no"]]
    assert_box(data.train[0].boxes[0], TURNED)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 0.5 0.5 0.2 0.1", "upright"),
        (f"2 {CORNERS}", "not among the names: 0 a, 1 b"),
        (f"0.5 {CORNERS}", "not a class index"),
        ("0 10 10 30 10 30 20 10 20", "not divided"),
    ],
)
def test_a_malformed_line_is_named(tmp_path, line, cause):
    with pytest.raises(UserError, match=rf"a\.txt, line 1: .*{cause}"):
        load_dataset(yolo(tmp_path, SPLITS + "names: [a, b]", line))


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        ("train: D:\\gone\\away\nnames: [a, b]", "none of these places: .*gone.away"),
        ("names: [a, b", "not valid YAML"),
        ("names: a", "`names` must be"),
    ],
)
def test_a_broken_description_is_named(tmp_path, description, cause):
    with pytest.raises(UserError, match=rf"data\.yaml: .*{cause}"):
        load_dataset(yolo(tmp_path, description))


def test_a_label_without_its_image_is_an_error(tmp_path):
    write(yolo(tmp_path, SPLITS + "names: [a, b]"), {"labels/val/c.txt": f"0 {CORNERS}"})
    with pytest.raises(UserError, match=r"c\.txt: found no image"):
        load_dataset(tmp_path)


def test_without_a_description_names_come_from_classes_txt_or_are_the_indices(tmp_path):
    write(tmp_path, {"a.png": IMAGE, "a.txt": f"1 {CORNERS}"})
    assert class_names(only_sample(tmp_path)) == ["1"]
    assert class_names(only_sample(write(tmp_path, {"classes.txt": "car\nbus\n"}))) == ["bus"]


def test_one_split_finds_the_description_above_it(tmp_path):
    files = {"valid/images/a.png": IMAGE, "valid/labels/a.txt": f"1 {CORNERS}"}
    write(tmp_path, files | {"data.yaml": "train: ../train/images\nnames: [car, bus]"})
    assert class_names(only_sample(tmp_path / "valid")) == ["bus"]


def test_dota8_is_matched_to_dota_by_name(shared_data):
    data = load_dataset(shared_data / "yolo-obb")
    assert data.classes[:3] == ("plane", "baseball-diamond", "bridge")
    assert [sum(map(len, split)) for split in (data.train, data.val)] == [125, 8]
    assert sum(class_names(sample).count("ship") for sample in data.train) == 105
