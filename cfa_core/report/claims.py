"""The paper's sentences that a number can test, and the rule that gives each its verdict."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from statistics import fmean, stdev

from scipy.special import stdtrit

from cfa_core.data.classes import DOTA_CLASSES
from cfa_core.profiles import PROFILES
from cfa_core.report import ablations, paper
from cfa_core.report.study import BySeed, Study, measures, scores

VERDICTS = ("contradicted", "unresolved", "reproduced", "not run")
FEWEST_SEEDS = 3
TUNING = (
    "The control's threshold was chosen on the same validation split that scores it, "
    "which favours the control."
)
BY_IOU = (
    "This preset matches by IoU, as the released code does. The paper's threshold is on CIoU, "
    "which is stricter at the same value."
)
CEILING = (
    "Above 90, DOTA's 11-point AP moves in jumps: one missed object costs its class 9 points. "
    "Read AP50:95 beside it."
)


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds, and half the width of its 95% t interval if there are enough of them."""

    mean: float
    margin: float | None
    seeds: int

    def __format__(self, form: str) -> str:
        margin = "" if self.margin is None else f" ± {self.margin:{form.lstrip('+')}}"
        return f"{self.mean:{form}}{margin}"


def estimate(values: Collection[float]) -> Estimate | None:
    count = len(values)
    if count < FEWEST_SEEDS:
        return Estimate(fmean(values), None, count) if values else None
    margin = float(stdtrit(count - 1, 0.975)) * stdev(values) / math.sqrt(count)
    return Estimate(fmean(values), margin, count)


def difference(ours: Mapping[int, float], control: Mapping[int, float]) -> Estimate | None:
    """Paired by seed. A seed that only one side has, or whose value is NaN, is not counted."""
    pairs = [ours[seed] - control[seed] for seed in ours if seed in control]
    return estimate([value for value in pairs if math.isfinite(value)])


def verdict(gain: Estimate | None) -> str:
    """On a claim that `gain` is above zero."""
    if gain is None:
        return "not run"
    if gain.margin is None or abs(gain.mean) <= gain.margin:
        return "unresolved"
    return "reproduced" if gain.mean > 0 else "contradicted"


def text(value: Estimate | None, form: str = "+.2f") -> str | None:
    return None if value is None else format(value, form)


@dataclass(frozen=True)
class Claim:
    id: str
    item: str
    sentence: str
    verdict: str
    metric: str
    ours: Estimate | None
    paper: float | None = None  # the same quantity as the paper prints it
    ours_AP50_95: Estimate | None = None
    note: str = ""

    def line(self) -> dict[str, object]:
        return {
            "claim": self.sentence,
            "verdict": self.verdict,
            "in": self.metric,
            "ours": text(self.ours),
            "the paper's": None if self.paper is None else f"{self.paper:+.2f}",
            "ours in AP50:95": text(self.ours_AP50_95),
            "seeds": self.ours.seeds if self.ours else 0,
        }


_STEPS = {
    "ciou": ("The CIoU loss beats Smooth-L1", "ciou", "baseline"),
    "hull-generation": ("Hulls beat boxes", "hulls", "ciou"),
    "splitting": ("Set splitting adds accuracy", "splitting", "hulls"),
    "anti-aliasing": ("Anti-aliasing adds accuracy", "cfa", "splitting"),
    "total": ("CFA beats baseline-R", "cfa", "baseline"),
    "tuned-hulls": ("Hulls at their best threshold beat boxes", "tuned", "ciou"),
    "splitting-vs-tuned": ("Set splitting beats a tuned threshold", "splitting", "tuned"),
    "adaptation-vs-tuned": ("Feature adaptation beats a tuned threshold", "cfa", "tuned"),
}


def claims(study: Study) -> list[Claim]:
    """Every claim, whether or not the study has runs for it."""
    optima = [_optimum(study, name) for name in ablations.SWEEPS]
    return [*_steps(study), *optima, *_separation(study), _cost(study), *_benchmarks(study)]


def _gain(name: str, item: str, sentence: str, ours: BySeed, control: BySeed) -> Claim:
    gain, strict = (difference(scores(ours, m), scores(control, m)) for m in ("mAP", "AP50_95"))
    note = CEILING if gain and at_ceiling(ours) and at_ceiling(control) else ""
    return Claim(name, item, sentence, verdict(gain), "mAP", gain, ours_AP50_95=strict, note=note)


def at_ceiling(runs: BySeed) -> bool:
    return min(scores(runs).values(), default=0) > 90


def _noted(claim: Claim, note: str) -> Claim:
    return replace(claim, note=f"{note} {claim.note}".strip()) if claim.ours else claim


def _steps(study: Study) -> Iterator[Claim]:
    for name, (sentence, row, control) in _STEPS.items():
        claim = _gain(f"table3-{name}", "table3", sentence, study.row(row), study.row(control))
        if control == "tuned":
            note = f"Against row 3 at threshold {study.best_threshold}. {TUNING}"
            yield _noted(claim, note)
        elif row == "tuned":
            note = (
                "Rows 2 and 3 differ in their thresholds too, which can outweigh the shape. "
                "Here the hulls' threshold is tuned and the boxes' is not, which favours hulls."
            )
            yield _noted(claim, note)
        else:
            yield replace(claim, paper=round(paper.TABLE3[row] - paper.TABLE3[control], 2))


def _optimum(study: Study, sweep: str) -> Claim:
    """The paper's value has to beat every other point, so the worst comparison decides."""
    points, best = study.sweep(sweep), paper.BEST[sweep]
    about = f"fig8-{sweep}", "fig8", f"The best {ablations.SWEEPS[sweep][1]} is {best}"
    contests = [
        _noted(_gain(*about, points.get(best, {}), runs), f"Against {value}, its worst contest.")
        for value, runs in points.items()
        if value != best
    ]
    held = [(VERDICTS.index(c.verdict), c.ours.mean, n) for n, c in enumerate(contests) if c.ours]
    claim = contests[min(held)[2]] if held else _gain(*about, {}, {})
    by_iou = sweep == "threshold" and study.base.method.match_metric == "iou"
    return _noted(claim, BY_IOU) if by_iou else claim


def _separation(study: Study) -> Iterator[Claim]:
    sentence = "Adaptation separates neighbours' heatmaps"
    adapted = measures(study.row("cfa"), "separation")
    for control, name, ending in (
        ("hulls", "fig7-separation", ""),
        ("tuned", "fig7-separation-vs-tuned", " better than a tuned threshold"),
    ):
        gain = difference(adapted, measures(study.row(control), "separation"))
        yield Claim(name, "fig7", sentence + ending, verdict(gain), "separation", gain)


def _cost(study: Study) -> Claim:
    """The paper calls its own overhead negligible, so that is the bound."""
    bound = round(100 * (paper.SECONDS["cfa"] / paper.SECONDS["baseline"] - 1), 2)
    cfa, baseline = (measures(study.row(row), "seconds") for row in ("cfa", "baseline"))
    extra = estimate([100 * (cfa[seed] / baseline[seed] - 1) for seed in cfa if seed in baseline])
    room = extra and replace(extra, mean=bound - extra.mean)
    sentence = "CFA adds a negligible cost to inference"
    note = "Negligible is read as below the overhead that the paper measured."
    return Claim(
        "inference-cost", "cost", sentence, verdict(room), "% time", extra, bound, note=note
    )


def _benchmarks(study: Study) -> Iterator[Claim]:
    dota = paper.TABLE1["CFA", "ResNet-152"][-1], paper.TABLE1["DRN", "Hourglass-104"][-1]
    sku = paper.TABLE2["CFA"][0], paper.TABLE2["DRN"][0]
    # With the fewest training and validation images, and the classes, that a full set has.
    for item, data, profile, metric, (printed, rival), size in (
        ("table1", "DOTA", "paper-dota", ("mAP",), dota, (1411, 458, len(DOTA_CLASSES[:15]))),
        ("table2", "SKU110K-R", "paper-sku110k", ("coco", "AP"), sku, (57_000, 4_000, 1)),
    ):
        backbone = ablations.BACKBONES[profile][-1]
        full = {
            seed: run
            for seed, run in study.find(ablations.with_backbone(study.base, backbone)).items()
            if (run.config.profile, run.config.recipe) == (profile, PROFILES[profile].recipe)
            and run.record["images"]["train"] >= size[0]
            and run.record["images"]["val"] >= size[1]
            and len(run.record["classes"]) == size[2]
        }
        gain = estimate([value - rival for value in scores(full, *metric).values()])
        note = (
            "Ours is scored on the validation split, against DRN's test score in the paper."
            if gain
            else f"Needs all of {data}, {backbone} and the whole recipe of profile {profile}."
        )
        sentence, lead = f"CFA beats DRN on {data}", round(printed - rival, 2)
        yield Claim(item, item, sentence, verdict(gain), metric[-1], gain, lead, note=note)
