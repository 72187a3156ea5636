"""Charts of a run's losses, scores and mistakes, on given axes."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from cfa_core.engine.evaluate import Scores
from cfa_core.engine.mistakes import ErrorAnalysis
from cfa_core.viz import style


def bars(ax: Axes, values: Mapping[str, float], form: str = "{:.0f}") -> None:
    """Named values from the top down, each written at the end of its bar."""
    drawn = ax.barh(range(len(values)), list(values.values()), 0.65, color=style.SERIES[0])
    ax.bar_label(drawn, fmt=form, padding=2)
    ax.set_yticks(range(len(values)), [style.literal(name) for name in values])
    ax.set(xticks=[], ylim=(len(values) - 0.4, -0.6))
    ax.margins(x=0.15)
    ax.tick_params(length=0)
    ax.spines["bottom"].set_visible(False)


def losses(ax: Axes, history: Mapping[str, Sequence[float]]) -> None:
    """The three terms of the loss over a run."""
    terms = {"init": "generated hulls", "refine": "refined hulls", "cls": "classification"}
    for (term, label), line in zip(terms.items(), style.LINES, strict=False):
        ax.plot(history["step"], history[term], linestyle=line, label=label)
    ax.set(xlabel="step", ylabel="loss", ylim=(0, None))
    ax.legend()


def precision_recall(ax: Axes, scores: Scores) -> None:
    """One curve for each class, with its AP in the legend."""
    curves, labels = [], []
    for n, (name, (recall, precision)) in enumerate(scores.curves.items()):
        curves += ax.plot(recall, precision, linestyle=style.LINES[n % len(style.LINES)])
        labels.append(f"{style.literal(name)}  {100 * (scores.AP[name] or 0):.1f}")
    ax.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.03))
    ax.legend(curves, labels, title="AP", loc="center left", bbox_to_anchor=(1, 0.5))


def mistakes(axes: np.ndarray, errors: ErrorAnalysis) -> None:
    """On three axes: the kinds of mistake, and the share found by size and by neighbours."""
    bars(axes[0], {kind: count for kind, count in errors.counts.items() if kind != "found"})
    axes[0].set_title(f"Mistakes ({errors.counts['found']:,} found)")
    _share_found(axes[1], errors.found, errors.size, "side in pixels (objects)")
    _share_found(axes[2], errors.found, errors.density, "neighbours (objects)")
    axes[1].set(title="By size", ylabel="objects found, %")
    axes[2].set_title("By crowding")


def _share_found(ax: Axes, found: np.ndarray, by: np.ndarray, label: str) -> None:
    """Four bins of about equal numbers of objects, as far as whole values allow."""
    by = np.rint(by).astype(int)
    starts = np.unique(np.quantile(by, [0, 0.25, 0.5, 0.75], method="lower")) if len(by) else by
    bins = [np.digitize(by, starts) == n + 1 for n in range(len(starts))]
    spans = ["–".join(map(str, sorted({by[own].min(), by[own].max()}))) for own in bins]
    names = [f"{span}\n({own.sum()})" for span, own in zip(spans, bins, strict=True)]
    drawn = ax.bar(names, [100 * found[own].mean() for own in bins], 0.65, color=style.SERIES[0])
    ax.bar_label(drawn, fmt="{:.0f}", padding=2)
    ax.set(xlabel=label, ylim=(0, 110), yticks=[0, 50, 100])
    ax.tick_params(axis="x", length=0, labelsize=7)
