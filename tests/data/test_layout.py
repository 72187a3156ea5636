import pytest

from cfa_core.data.dataset import load_dataset
from cfa_core.data.inspect import inspect
from cfa_core.errors import UserError
from label_files import IMAGE, LINE, dota, only_sample, warnings, write

SHIP = f"{LINE} ship 0"


@pytest.mark.parametrize(
    ("image", "label"),
    [
        ("{}/a.png", "{}/a.txt"),
        ("{}/images/a.png", "{}/labelTxt/a.txt"),
        ("{}/images/a.png", "{}/annfiles/a.txt"),
        ("images/{}/a.png", "labels/{}/a.txt"),
        ("{}/images/part1/a.png", "{}/labelTxt-v1.0/labelTxt/a.txt"),
        ("数据/DOTA_{}/images/a.png", "数据/DOTA_{}/labelTxt/a.txt"),
    ],
)
def test_each_usual_layout_gives_train_and_val(tmp_path, image, label):
    for split in ("train", "val"):
        write(tmp_path, {image.format(split): IMAGE, label.format(split): f"{LINE} {split}"})
    data = load_dataset(tmp_path)
    for split, (sample,) in {"train": data.train, "val": data.val}.items():
        assert sample.source == tmp_path / image.format(split)
        assert data.classes[sample.labels[0]] == split
    assert not warnings(tmp_path)


def test_voc_lists_decide_the_splits(tmp_path):
    for name in "abc":
        write(tmp_path, {f"JPEGImages/{name}.jpg": IMAGE, f"Annotations/{name}.txt": SHIP})
    write(tmp_path / "ImageSets/Main", {"train.txt": "a", "val.txt": "b", "trainval.txt": "a\nb"})
    data = load_dataset(tmp_path)
    assert [sample.name for sample in data.train + data.val] == ["a", "b"]
    (warning,) = warnings(tmp_path)
    assert "c.txt: is in no split" in warning


def test_a_lone_split_is_train_and_an_unlabelled_test_set_is_left_out(tmp_path):
    dota(tmp_path / "val", SHIP)
    data = load_dataset(write(tmp_path, {"test/images/b.png": IMAGE}))
    assert (len(data.train), len(data.val)) == (1, 0)


def test_clutter_is_ignored_and_suffixes_may_be_mixed(tmp_path):
    stems = [f"site.v2__a {number}" for number in range(5)]
    for stem, suffix in zip(stems, ["png", "jpg", "JPG", "jpeg", "bmp"], strict=True):
        write(tmp_path, {f"images/{stem}.{suffix}": IMAGE, f"labelTxt/{stem}.txt": SHIP})
    clutter = ["images/.DS_Store", "images/._a.png", "labelTxt/._a.txt", "labelTxt/classes.txt"]
    clutter += ["labelTxt/.ipynb_checkpoints/a.txt", "notes.txt", "notes.json", "env.yaml"]
    write(tmp_path, dict.fromkeys(clutter, b"\x00\xff clutter"))
    assert [sample.name for sample in load_dataset(tmp_path).train] == stems
    assert not warnings(tmp_path)


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    dota(tmp_path / "store", SHIP)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/train").symlink_to(tmp_path / "store")
    (tmp_path / "store/loop").symlink_to(tmp_path / "data")
    assert only_sample(tmp_path / "data").name == "a"


@pytest.mark.parametrize("text", ["", "imagesource:GF\ngsd:null\n"])
def test_an_empty_label_file_is_a_background_image(tmp_path, text):
    write(dota(tmp_path, SHIP), {"images/b.png": IMAGE, "labelTxt/b.txt": text})
    assert [s.boxes.shape for s in load_dataset(tmp_path).train] == [(1, 4, 2), (0, 4, 2)]
    assert not warnings(tmp_path)


@pytest.mark.parametrize("images", [True, False])
def test_images_without_labels_are_background_and_counted_in_one_line(tmp_path, caplog, images):
    write(dota(tmp_path, SHIP), {f"images/{name}.png": IMAGE for name in "bcd"})
    assert list(map(len, load_dataset(tmp_path, images=images).train)) == [1, 0, 0, 0]
    (message,) = caplog.messages
    assert "b.png" in message and "2 more" in message


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"images/a.png": IMAGE}, "found no labels"),
        ({"train/a.png": IMAGE, "train/a.txt": SHIP, "val/images/b.png": IMAGE}, "val split"),
        ({"a.png": IMAGE, "a.txt": SHIP, "b.txt": SHIP}, r"b\.txt: found no image"),
        ({"a.png": IMAGE, "a.jpg": IMAGE, "a.txt": SHIP}, r"a\.jpg and .*a\.png"),
        ({}, "no such file"),
    ],
)
def test_what_cannot_be_paired_is_an_error(tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        load_dataset(write(tmp_path / "data", files))


def test_equal_stems_in_different_folders_stay_apart(tmp_path):
    for site in ("north", "south"):
        write(tmp_path, {f"images/{site}/1.png": IMAGE, f"labels/{site}/1.txt": f"{LINE} {site}"})
    data = load_dataset(tmp_path)
    assert len({sample.name for sample in data.train}) == 2
    assert all(data.classes[s.labels[0]] == s.source.parent.name for s in data.train)


def test_of_two_formats_the_first_is_read_and_named(tmp_path):
    write(dota(tmp_path, SHIP), {"labels/a.txt": "0 0 0 1 0 1 1 0 1", "a.xml": "<annotation/>"})
    summary = inspect(tmp_path).summary()
    assert (summary["format"], summary["classes"]) == ("DOTA", {"ship": 1})


def test_of_two_label_versions_one_is_read_and_the_other_named(tmp_path):
    write(dota(tmp_path, SHIP), {"labelTxt-v1.5/a.txt": f"{LINE} container-crane"})
    assert only_sample(tmp_path).classes == ("ship",)
    assert "labelTxt-v1.5" in warnings(tmp_path)[0]
