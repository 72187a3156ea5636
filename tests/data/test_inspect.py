import json

from cfa_core.data.inspect import inspect
from label_files import IMAGE, LINE, dota, write


def test_counts_are_over_all_splits(tmp_path):
    for split, name in {"train": "ship", "val": "ship", "test": "plane"}.items():
        dota(tmp_path / split, f"{LINE} {name} 0")
    summary = json.loads(json.dumps(inspect(tmp_path).summary()))
    assert (summary["images"], summary["objects"]) == (3, 3)
    assert summary["classes"] == {"plane": 1, "ship": 2}
    assert summary["splits"]["test"]["classes"] == {"plane": 1}
    assert summary["sizes"]["object size"]["median"] == 14.1


def test_one_pass_finds_every_problem_and_keeps_what_is_sound(tmp_path):
    files = {"a.txt": f"1 2 3\n{LINE} ship\nx {LINE}", "a.png": IMAGE, "b.txt": f"{LINE} ship"}
    found = inspect(write(tmp_path, files | {"c.txt": "", "c.png": b"no image", "d.png": IMAGE}))
    assert found.summary()["problem_counts"] == {
        "malformed line": 2,
        "label without image": 1,
        "unreadable image": 1,
        "image without labels": 1,
    }
    assert len(found.errors) == 4 and all(error in str(found) for error in found.errors)
    assert len(found.dataset.train[0]) == 1


def test_a_folder_of_labels_alone_is_counted(tmp_path):
    found = inspect(write(tmp_path, {"labelTxt/a.txt": f"{LINE} ship"}))
    assert (found.summary()["objects"], found.errors) == (1, [])
    assert "holds no images" in str(found)


def test_real_scenes_have_their_known_counts(shared_data):
    classes = inspect(shared_data / "scenes").summary()["classes"]
    assert classes == {"ship": 531, "harbor": 5, "large-vehicle": 50, "small-vehicle": 14}


def test_damage_in_the_middle_of_an_image_is_found(tmp_path):
    write(tmp_path, {"a.txt": f"{LINE} ship", "a.png": IMAGE[:500] + IMAGE[900:]})
    (error,) = inspect(tmp_path).errors
    assert "a.png: cannot be read" in error
