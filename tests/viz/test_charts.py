import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from cfa_core.data.sample import Dataset
from cfa_core.data.scenes import CLASSES, draw_pair
from cfa_core.engine.mistakes import ErrorAnalysis
from cfa_core.engine.run import Run, new_record, save_record
from cfa_core.engine.train import new_detector
from cfa_core.method import adapt
from cfa_core.profiles import configure
from cfa_core.viz import charts


def bars_by_size(found, size):
    none = np.zeros(len(found), int)
    errors = ErrorAnalysis({"found": 0, "missed": 0}, ("a",), found, size, none, none, none)
    axes = Figure().subplots(1, 3)
    charts.mistakes(axes, errors)
    return [bar.get_height() for bar in axes[1].patches]


def test_objects_are_binned_into_quarters_by_size():
    size = np.arange(101.0)
    assert bars_by_size(size >= 50, size) == [0, 0, 100, 100]


def test_equal_objects_share_one_bin_and_none_have_none():
    assert bars_by_size(np.array([True, False]), np.array([9.0, 9.0])) == [50]
    assert bars_by_size(np.empty(0, bool), np.empty(0)) == []


def test_the_decisions_of_a_step_draw_their_positives_in_the_positives_colour():
    config = configure("smoke")
    decided = adapt(*new_detector(config, CLASSES).look(draw_pair()), config.method)
    above_legend = np.asarray(Image.open(io.BytesIO(decided._repr_png_())))[:-60, :, :3]
    assert (above_legend == (255, 166, 0)).all(axis=2).any()


@pytest.mark.parametrize("scores", [None, {"mAP": 0.5, "AP": {r"$\bad{$": 0.5, "absent": None}}])
def test_a_run_draws_itself_from_its_record_alone(tmp_path, scores):
    record = new_record(configure("smoke"), Dataset(CLASSES, [], []), "", steps=1)
    save_record(tmp_path, record | {"scores": scores})
    assert Image.open(io.BytesIO(Run(tmp_path)._repr_png_())).size == (840, 264)
