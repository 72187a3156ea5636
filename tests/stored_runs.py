"""Made-up run records, so that the report can be tested without training."""

from dataclasses import replace

import numpy as np

from cfa_core.config import to_json
from cfa_core.engine.run import Run, run_key, save_record
from cfa_core.report import ablations

ROWS = {"baseline": 60, "ciou": 62, "hulls": 61, "splitting": 70, "cfa": 70}
THRESHOLDS = {0.1: 55, 0.4: 66, 0.5: 69, 0.6: 64}


def store_run(folder, config, mAP, classes=("car", "ship"), **fields):
    """The record of a finished run that scored `mAP` percent."""
    home, share = folder / run_key(config, "data"), mAP / 100
    scores = {"mAP": share, "AP": dict.fromkeys(classes, share), "AP50_95": share / 2}
    scores |= {"AP75": share / 4}
    scores |= {"coco": dict.fromkeys(("AP", "AP75", "AR300"), share), "protocol": "A rule."}
    record = {"format_version": 1, "config": to_json(config), "fingerprint": "data"}
    record |= {"classes": classes, "images": {"train": 9, "val": 3}, "commit": None, "seconds": 1}
    home.mkdir(parents=True, exist_ok=True)
    save_record(home, record | {"finished": True, "scores": scores} | fields)
    return Run(home)


def store_table3(folder, base, seeds=(0, 1, 2), **fields):
    """Table 3 and a threshold sweep at `ROWS` and `THRESHOLDS`, with a little noise."""
    rng = np.random.default_rng(0)
    planned = [(ablations.row(base, name), mAP, seeds) for name, mAP in ROWS.items()]
    planned += [
        (ablations.point(base, "threshold", value), mAP, seeds if value == 0.5 else seeds[:1])
        for value, mAP in THRESHOLDS.items()
    ]
    return [
        store_run(folder, replace(config, seed=seed), mAP + seed + rng.normal(0, 0.1), **fields)
        for config, mAP, own_seeds in planned
        for seed in own_seeds
    ]
