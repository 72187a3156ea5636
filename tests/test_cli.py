"""The commands, as a user types them."""

import json
import subprocess
import sys

import pytest
from PIL import Image

from cfa_core.cli import main
from cfa_core.config import Scenes
from cfa_core.course import lesson_detector
from toys import toy_folder


@pytest.fixture
def cfa(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy_folder(tmp_path / "data", Scenes(train=2, val=2))
    lesson_detector().save("model.safetensors")

    def run(line, fails=False):
        status = main(line.split())
        printed = capsys.readouterr()
        assert (status != 0) == fails, printed.err
        return printed

    return run


def test_predict_then_evaluate(cfa, tmp_path):
    for _ in range(2):  # its own earlier results are not in the way
        cfa("predict model.safetensors data/val/images --out found --draw")
    scores = json.loads(cfa("evaluate found --data data --json --curves curves").out)
    assert scores["mAP"] > 0.8 and set(scores["AP"]) == {"car", "ship", "plane"}
    assert Image.open(tmp_path / "found/pictures/val_0000.jpg").size == (256, 256)
    assert (
        (tmp_path / "curves/precision_recall.csv")
        .read_text()
        .startswith("class,recall,precision\n")
    )
    assert f"{scores['mAP']:.1%}" in cfa("evaluate found/Task1.zip --data data/val").out


def test_train_twice_trains_once(cfa, tmp_path):
    line = "train --profile smoke --data data --out run --steps 2 --set method.top_i=3"
    assert "done" in cfa(line).out
    assert json.loads((tmp_path / "run/run.json").read_text())["config"]["method"]["top_i"] == 3
    assert "done already" in cfa(line).err
    assert "its seed is 0, not 1" in cfa(f"{line} --seed 1", fails=True).err


def test_one_split_is_trained_on_whole_and_not_scored(cfa):
    assert "Not scored" in cfa("train --profile smoke --data data/train --out run --steps 1").out


def test_inspect_counts_over_all_splits_and_draws(cfa, tmp_path):
    summary = json.loads(cfa("data inspect data --json --draw drawn").out)
    lines = sum(len(file.read_text().splitlines()) for file in tmp_path.glob("data/*/labelTxt/*"))
    assert (summary["images"], summary["objects"]) == (4, lines)
    assert len(list(tmp_path.glob("drawn/*/*.jpg"))) == 4


def test_a_bad_label_is_named_by_file_and_line(cfa, tmp_path):
    (tmp_path / "data/train/labelTxt/train_0001.txt").write_text("\n0 0 9 0 9 nine 0 9 car 0\n")
    for line in ("data inspect data", "train --profile smoke --data data --out run"):
        message = cfa(line, fails=True).err
        assert "train_0001.txt" in message and "2" in message and "nine" in message


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("predict missing.safetensors data/val/images --out x", "missing.safetensors"),
        ("predict model.safetensors nowhere --out x", "nowhere"),
        ("predict model.safetensors data/val/images --out x --format geojson", "map coordinates"),
        ("predict model.safetensors data/val/images --out x --tile 8", "tile"),
        ("predict model.safetensors data/val/images --out model.safetensors", "is a file"),
        ("evaluate nowhere --data data", "nowhere"),
        ("train --out x --profile paper-dota", "needs a data folder"),
        ("train --out x --steps 0", "steps"),
        ("train --out x --device tpu", "tpu"),
        ("train --out model.safetensors/x --profile smoke", "model.safetensors"),
    ],
)
def test_a_mistake_ends_with_one_line(cfa, line, cause):
    printed = cfa(line, fails=True)
    assert cause in printed.err and printed.err.count("\n") == 1 and not printed.out


def test_an_edited_notebook_is_not_replaced_unasked(cfa, tmp_path):
    cfa("notebooks --out mine")
    edited = tmp_path / "mine/experiments/train.ipynb"
    edited.write_text("my work")
    assert "--force" in cfa("notebooks --out mine", fails=True).err
    assert edited.read_text() == "my work"


def test_doctor_checks_the_kernels(cfa):
    assert "comes out right" in cfa("doctor").out


def test_commands_without_a_network_do_not_load_torch(cfa):
    cfa("predict model.safetensors data/val/images --out found")
    script = (
        "import sys; from cfa_core.cli import main\n"
        "assert main(['data', 'inspect', 'data']) == 0\n"
        "assert main(['evaluate', 'found', '--data', 'data']) == 0\n"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0
