"""The picture that a core object shows when it ends a notebook cell."""

import io
from typing import TYPE_CHECKING, Any

import matplotlib
from matplotlib.figure import Figure

from cfa_core.data.sample import Boxes
from cfa_core.engine.run import Run
from cfa_core.viz import charts, draw, style
from cfa_core.viz.picture import paint

if TYPE_CHECKING:
    from cfa_core.method import Adaptation


def portrait_png(subject: Any) -> bytes | None:
    """A PNG of a Drawable. None for boxes without an image, which a notebook then prints."""
    file = io.BytesIO()
    if isinstance(subject, Boxes):
        if subject.source is None:
            return None
        paint(subject, max_side=1024, min_side=512).save(file, "png")
    else:
        with matplotlib.rc_context(style.settings()):
            figure = _run(subject) if isinstance(subject, Run) else _adaptation(subject)
            figure.savefig(file, format="png")
    return file.getvalue()


def _run(run: Run) -> Figure:
    figure = Figure(figsize=(style.PAGE, 2.2))
    left, right = figure.subplots(1, 2)
    charts.losses(left, run.history)
    left.set_title(f"{run.config.profile}, {run.config.preset}, seed {run.config.seed}")
    if run.scores:
        scored = {name: 100 * ap for name, ap in run.scores["AP"].items() if ap is not None}
        charts.bars(right, scored, "{:.1f}")
        right.set_title(f"AP on val; mean {100 * run.scores['mAP']:.1f}")
    else:
        right.set_axis_off()
    return figure


def _adaptation(decided: "Adaptation") -> Figure:
    """The first image's objects, its positives, and the candidates that splitting turned away."""
    figure = Figure(figsize=(4.6, 4.9))
    ax, prediction, targets = figure.subplots(), decided.prediction, decided.targets
    hulls, positive = prediction.shapes(1)[0], decided.owner[0] >= 0
    draw.hulls(ax, hulls[(decided.candidate[0] >= 0) & ~positive], style.NEGATIVE, fill=0, dots=0)
    draw.hulls(ax, hulls[positive], fill=0.1, dots=0)
    draw.boxes(ax, targets.boxes[0, targets.real[0]])
    draw.frame(ax, draw.around(prediction.locations.xy))
    draw.legend(figure, [style.TRUTH, style.POSITIVE, style.NEGATIVE])
    return figure
