"""Folders that a release wrote open, whole, in every later one. Never regenerate the examples."""

from pathlib import Path

import numpy as np
import pytest

from cfa_core import Detector
from cfa_core.engine.run import Run

EXAMPLES = sorted((Path(__file__).parent / "stored").glob("format-*"))


@pytest.mark.parametrize("folder", EXAMPLES, ids=lambda folder: folder.name)
def test_a_stored_run_opens_and_its_model_says_what_it_said(folder):
    run = Run(folder)
    assert run.finished and run.config.method.gamma == 0.75 and run.scores["mAP"] > 0
    assert run.history["step"][-1] == run.snapshots.steps[-1] == run.record["steps"]
    assert sum(map(len, run.detections)) > 0

    # The last snapshot holds the finished model's own hulls, on images that the folder holds too.
    points = Detector.load(folder, "cpu")(run.snapshots.images[0]).points(2)[0].numpy()
    stored = run.snapshots.hulls[-1, 1, 0]
    assert np.abs(stored[:, None] - points).max((2, 3)).min(1).max() < 1e-3


def test_there_is_an_example():
    assert EXAMPLES
