"""The precision-recall curves of `cfa evaluate`, as a picture and as numbers."""

import io
from pathlib import Path

from matplotlib.figure import Figure

from cfa_core import outputs
from cfa_core.engine.evaluate import Scores
from cfa_core.report.table import Table
from cfa_core.viz import charts, style

PICTURE, NUMBERS = "precision_recall.png", "precision_recall.csv"


def write_curves(scores: Scores, out: Path, overwrite: bool) -> None:
    outputs.check_free(out, [PICTURE, NUMBERS], overwrite)
    style.use()
    figure, picture = Figure(figsize=(style.PAGE, 3.6)), io.BytesIO()
    charts.precision_recall(figure.subplots(), scores)
    figure.savefig(picture, format="png", dpi=150)
    outputs.write(out, PICTURE, picture.getvalue())

    lines = [["class", "recall", "precision"]]
    for name, curve in scores.curves.items():
        lines += [[name, f"{r:.6f}", f"{p:.6f}"] for r, p in zip(*curve, strict=True)]
    outputs.write(out, NUMBERS, Table(lines).csv().encode())
