from PIL import Image

from cfa_core.engine.run import Run
from cfa_core.report import Experiment
from stored_runs import store_run


def test_data_without_a_val_split_has_a_fifth_held_out(tmp_path, capsys):
    for folder in ("images", "labelTxt"):
        (tmp_path / "data" / folder).mkdir(parents=True)
    for n in range(5):
        Image.new("RGB", (32, 32)).save(tmp_path / f"data/images/{n}.png")
        (tmp_path / f"data/labelTxt/{n}.txt").write_text("2 2 20 2 20 9 2 9 ship 0\n")
    experiment = Experiment("test", "smoke", tmp_path / "data", tmp_path / "out")
    assert experiment.config.holdout == 0.2
    assert "no val split" in capsys.readouterr().err
    assert "data (20% held out)" in experiment.origin


def test_a_measure_is_worked_out_once_and_keeps_the_others(tmp_path):
    experiment = Experiment("test", "smoke", out=tmp_path)
    run = store_run(tmp_path / "runs", experiment.config, 50)
    experiment.record(Run(run.folder), "by another notebook", 1)
    assert experiment.measure(run, "size", lambda run: 2) == 2
    assert experiment.measure(Run(run.folder), "size", lambda run: 3) == 2
    assert Run(run.folder).record["measures"] == {"by another notebook": 1, "size": 2}
