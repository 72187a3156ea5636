"""The tables and charts that run records alone decide. Notebooks and `cfa report` share them."""

from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import Any, NamedTuple

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cfa_core.data.classes import DOTA_CLASSES
from cfa_core.profiles import PRESETS, with_preset
from cfa_core.report import ablations, paper
from cfa_core.report.claims import CEILING, TUNING, at_ceiling, difference, estimate, text
from cfa_core.report.study import BySeed, Study, data_name, measures, scores
from cfa_core.report.table import Table
from cfa_core.viz import style

INTERVALS = "± is half of a 95% t interval over seeds, given from three seeds on."
_PAIR = {"baseline": "Baseline-R", "cfa": "CFA"}
_ADAPTATION = {"hulls": "off", "tuned": "off, tuned", "splitting": "split", "cfa": "full"}
_COCO = ("AP", "AP75", "AR300")
_BEFORE = {"ciou": "baseline", "hulls": "ciou", "tuned": "hulls", "splitting": "hulls"}
_BEFORE |= {"cfa": "splitting"}


class Draft(NamedTuple):
    """The arguments of `Experiment.publish`."""

    item: str
    content: Figure | Table
    caption: str
    name: str = ""


def everything(study: Study) -> Iterator[Draft]:
    """Each exhibit that the study has runs for."""
    rows = [name for name in ablations.ROWS if study.row(name)]
    if _detectors(study):
        yield from (table1(study), table2(study))
    if len(rows) > 1:
        yield table3(study)
    if {"baseline", "ciou"} <= set(rows):
        yield table4(study)
    if any(len(study.sweep(name)) > 1 for name in ablations.SWEEPS):
        yield figure8(study)
    if measures(study.row("cfa"), "seconds"):
        yield cost(study)
    if _packings(study):
        yield density(study)


def _mean(runs: BySeed, *path: str, form: str = ".2f") -> str | None:
    return text(estimate(scores(runs, *path).values()), form)


def _detectors(study: Study) -> dict[tuple[str, str], BySeed]:
    base = study.base
    found: dict[tuple[str, str], BySeed]
    found = {(name, base.architecture.backbone): study.row(row) for row, name in _PAIR.items()}
    for backbone in ablations.BACKBONES.get(base.profile, ()):
        found["CFA", backbone] = study.find(ablations.with_backbone(base, backbone))
    return {name: runs for name, runs in found.items() if runs}


def table1(study: Study) -> Draft:
    detectors = _detectors(study)
    record = next(run.record for runs in detectors.values() for run in runs.values())
    whole_dota = tuple(record["classes"]) == DOTA_CLASSES[:15]
    columns = paper.TABLE1_COLUMNS.split() if whole_dota else [*record["classes"], "mAP"]
    lines: list[list[Any]] = [["method", "backbone", *columns, "seeds"]]
    for names, runs in detectors.items():
        by_class = (scores(runs, "AP", name).values() for name in record["classes"])
        means = [fmean(values) if values else None for values in by_class]
        lines.append([*names, *means, _mean(runs), len(runs)])
    caption = f"Our AP on the validation split of {data_name(study.base)}, as a mean over seeds."
    return Draft("table1", Table.of_lines(lines), f"{caption} {record['scores']['protocol']}")


def table2(study: Study) -> Draft:
    table = Table.of(
        {"method": name, "backbone": backbone}
        | {metric: _mean(runs, "coco", metric, form=".1f") for metric in _COCO}
        | {"seeds": len(runs)}
        for (name, backbone), runs in _detectors(study).items()
    )
    caption = f"Our runs on {data_name(study.base)}, by COCO's rule with rotated IoU. {INTERVALS}"
    return Draft("table2", table, caption)


def papers_table1() -> Draft:
    lines: list[list[Any]] = [["the paper's", "backbone", *paper.TABLE1_COLUMNS.split()]]
    lines += [[*names, *values] for names, values in paper.TABLE1.items()]
    caption = (
        "As printed in the paper, for DOTA's test set; nothing here was measured by this project. "
        "The ResNet-101 row's own entries average 74.88. "
        f"The columns are {', '.join(DOTA_CLASSES[:15])}."
    )
    return Draft("table1", Table.of_lines(lines), caption, "paper")


def papers_table2() -> Draft:
    lines = [[name, *map(str, values)] for name, values in paper.TABLE2.items()]
    caption = "As printed in the paper, for SKU110K-R; nothing here was measured by this project."
    return Draft("table2", Table([["the paper's", *_COCO], *lines]), caption, "paper")


def table3(study: Study) -> Draft:
    def line(name: str) -> dict[str, object]:
        runs, before = study.row(name), _BEFORE.get(name)
        threshold = f", {study.best_threshold}" if name == "tuned" and runs else ""
        gains = [
            text(difference(scores(runs), scores(study.row(control)))) if before else None
            for control in (before or name, "baseline")
        ]
        printed = paper.TABLE3.get(name)
        return {
            "row": ablations.ROWS[name] + threshold,
            "mAP": _mean(runs),
            "Δ": gains[0],
            "ΣΔ": gains[1],
            "AP50:95": _mean(runs, "AP50_95"),
            "seeds": len(runs),
            "paper's mAP": printed,
            "paper's Δ": f"{printed - paper.TABLE3[before]:+.2f}" if printed and before else None,
        }

    caption = (
        "Δ is the gain over the paper's previous row (for the tuned control, over row 3) and ΣΔ "
        f"over row 1, both paired by seed. {INTERVALS} {TUNING} "
        "The paper's values are for ResNet-50 on DOTA's validation set."
    ) + f" {CEILING}" * at_ceiling(study.row("cfa"))
    return Draft("table3", Table.of(map(line, ablations.ROWS)), caption)


def table4(study: Study) -> Draft:
    table = Table.of(
        {
            "loss": loss,
            "mAP": _mean(study.row(row)),
            "AP50:95": _mean(study.row(row), "AP50_95"),
            "seeds": len(study.row(row)),
            "paper's mAP": paper.TABLE3[row],
        }
        for row, loss in (("ciou", "CIoU"), ("baseline", "Smooth-L1"))
    )
    return Draft("table4", table, f"The same box detector under the two losses. {INTERVALS}")


def presets(study: Study) -> Draft | None:
    """None unless there are at least two to compare."""
    found = {name: study.find(with_preset(study.base, name)) for name in PRESETS}
    rows = [
        {"preset": name, "mAP": _mean(runs), "AP50:95": _mean(runs, "AP50_95"), "seeds": len(runs)}
        for name, runs in found.items()
        if runs
    ]
    caption = f"The full method under each preset. {INTERVALS}"
    return Draft("paper_vs_code", Table.of(rows), caption, "records") if len(rows) > 1 else None


def cost(study: Study) -> Draft:
    timed = {row: measures(study.row(row), "seconds").values() for row in _PAIR}
    table = Table.of(
        {
            "method": name,
            "ms": text(estimate([1000 * seconds for seconds in timed[row]]), ".1f"),
            "seeds": len(timed[row]),
            "paper's ms": round(1000 * paper.SECONDS[row]),
        }
        for row, name in _PAIR.items()
    )
    device = ", ".join(sorted(set(measures(study.row("cfa"), "timed on").values())))
    caption = (
        f"Median time from a 1024 × 1024 image to its detections after warm-up, on {device}. "
        f"{INTERVALS} The paper's times are for ResNet-50 on a Tesla V100."
    )
    return Draft("cost", table, caption)


def figure8(study: Study) -> Draft:
    with rc_context(style.settings()):
        figure = Figure((style.PAGE, 2.2))
        *swept, modules = figure.subplots(1, 4, sharey=True)
        titles = "a. Row 3", "b. Row 4", "c. Row 5"
        for ax, title, name in zip(swept, titles, ablations.SWEEPS, strict=True):
            points = {value: scores(runs) for value, runs in study.sweep(name).items()}
            _over_seeds(ax, points)
            ax.axvline(paper.BEST[name], color=style.SERIES[1], linestyle="dotted", zorder=0)
            ax.set(title=title, xlabel=ablations.SWEEPS[name][1] + ("" if points else ": not run"))
            ax.set_xticks(list(points), [f"{value:g}" for value in points])
        rows = {float(n): scores(study.row(row)) for n, row in enumerate(_ADAPTATION)}
        _over_seeds(modules, rows, "none")
        modules.set(title="d. Adaptation", xlim=(-0.5, 3.5))
        modules.set_xticks(range(4), [name.replace(" ", "\n") for name in _ADAPTATION.values()])
        swept[0].set_ylabel("mAP")
    caption = (
        "Each small dot is one seed. Large dots are means, with a 95% interval where there are "
        "three seeds. The dotted line marks the paper's best value. Panels a to c each vary one "
        "row of Table 3, and d shows those rows side by side."
    )
    return Draft("fig8", figure, caption)


def _over_seeds(
    ax: Axes, points: Mapping[float, Mapping[int, float]], line: str = "solid", **look: Any
) -> None:
    means = {x: mean for x, values in points.items() if (mean := estimate(values.values()))}
    look = {"color": style.SERIES[0], "marker": "o"} | look
    ax.plot(list(means), [mean.mean for mean in means.values()], linestyle=line, **look)
    for x, mean in means.items():
        ax.errorbar(x, mean.mean, mean.margin, color=look["color"], linewidth=0.9, capsize=2)
        ax.plot([x] * mean.seeds, list(points[x].values()), ".", color=style.INK, markersize=2.5)
    ax.grid(axis="y")
    ax.margins(x=0.12)


def _packings(study: Study) -> list[str]:
    """The names of the measures at each density, such as "gap 0.5" or "neighbours 3"."""
    names = {name for run in study.row("cfa").values() for name in run.record.get("measures", {})}
    packings = [name for name in names if name.startswith(("gap ", "neighbours "))]
    return sorted(packings, key=lambda name: float(name.split()[1]))


def density(study: Study) -> Draft:
    names = _packings(study)
    generated = not names or names[0].startswith("gap")
    metric = "mAP" if generated else "objects found, %"
    label = "gap between neighbours, pixels" if generated else "neighbours, at least"
    at = {row: [measures(study.row(row), name) for name in names] for row in _ADAPTATION}
    with rc_context(style.settings()):
        figure = Figure((style.PAGE, 2.8))
        left, right = figure.subplots(1, 2)
        for n, (row, name) in enumerate(_ADAPTATION.items()):
            look = {"color": style.SERIES[n], "marker": "os^D"[n]}
            means = {x: fmean(values.values()) for x, values in enumerate(at[row]) if values}
            if not means:
                continue
            left.plot(list(means), list(means.values()), ls=style.LINES[n], label=name, **look)
            if row in ("hulls", "tuned"):
                gains = {
                    x + 0.1 * n - 0.05: {s: ours[s] - theirs[s] for s in ours if s in theirs}
                    for x, (ours, theirs) in enumerate(zip(at["cfa"], at[row], strict=True))
                }
                _over_seeds(right, gains, style.LINES[n], label=f"full minus {name}", **look)
        right.axhline(0, color=style.GREY, linewidth=0.8, zorder=1)
        for ax, title, y in ((left, "Adaptation", metric), (right, "Its gain", f"Δ {metric}")):
            ax.set(title=title, xlabel=label, ylabel=y)
            ax.set_xticks(range(len(names)), [name.split()[1] for name in names])
            ax.grid(True, axis="y")
            ax.legend(fontsize=7, loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=2)
    how = (
        "The same models on new scenes with each gap; none was trained again."
        if generated
        else "Validation objects by how many others their doubled box touches, found at any score."
    )
    caption = f"{how} Gains are paired by seed, with a 95% interval where there are three seeds."
    return Draft("density", figure, caption)
