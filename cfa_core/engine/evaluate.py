"""Average precision of oriented boxes, by the rules of DOTA's devkit and of COCO."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cfa_core.data.sample import Detections, Sample
from cfa_core.engine.matching import Matching
from cfa_core.engine.mistakes import error_analysis
from cfa_core.errors import UserError

__all__ = ["RULES", "Scores", "average_precision", "error_analysis", "evaluate"]

IOUS = np.linspace(0.5, 0.95, 10)
COCO_CAP = 300  # detections per image and class; COCO's own 100 is too few for a shelf
RULES = {"voc07": "VOC07 11-point AP (DOTA's rule)", "all-points": "All-points AP"}
# As the devkit and pycocotools write them: some come out a hair high, which shows in the scores.
_RECALLS = {"voc07": np.arange(0, 1.1, 0.1), "coco": np.linspace(0, 1, 101)}

Curve = tuple[np.ndarray, np.ndarray]  # recall and precision after each detection


def evaluate(
    detections: Sequence[Detections], samples: Sequence[Sample], rule: str = "voc07"
) -> "Scores":
    """Score detections against the samples' objects. Images and classes are matched by name."""
    if rule not in RULES:
        raise UserError(f"rule is {rule!r}; choose from {', '.join(RULES)}")
    return Scores(Matching(detections, samples), rule)


def average_precision(recall: np.ndarray, precision: np.ndarray, rule: str) -> float:
    """The mean, over the rule's recalls, of the best precision at that recall or a higher one."""
    envelope = np.maximum.accumulate(np.append(precision, 0)[::-1])[::-1]
    if rule == "all-points":
        return float((np.diff(recall, prepend=0) * envelope[:-1]).sum())
    return float(envelope[np.searchsorted(recall, _RECALLS[rule])].mean())


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    """Metrics from 0 to 1, each computed when it is first asked for."""

    matching: Matching = field(repr=False)
    rule: str

    @cached_property
    def objects(self) -> dict[str, int]:
        """How many objects of each class are there to be found: the difficult ones are not."""
        truth, classes = self.matching.objects, self.matching.classes
        counts = np.bincount(truth.labels[~self.matching.difficult], minlength=len(classes))
        return dict(zip(classes, counts.tolist(), strict=True))

    @cached_property
    def curves(self) -> dict[str, Curve]:
        """(recall, precision) at IoU 0.5, for each class that has objects."""
        return self._curves(*self.matching.devkit(0.5))

    @cached_property
    def AP(self) -> dict[str, float | None]:
        """By class, at IoU 0.5. None for a class without objects, which no mean includes."""
        scored = {name: average_precision(*curve, self.rule) for name, curve in self.curves.items()}
        return {name: scored.get(name) for name in self.objects}

    @property
    def mAP(self) -> float:
        return _mean([ap for ap in self.AP.values() if ap is not None])

    @property
    def AP75(self) -> float:
        return self._by_iou[5]

    @property
    def AP50_95(self) -> float:
        return _mean(self._by_iou)

    @cached_property
    def coco(self) -> dict[str, float]:
        """SKU110K-R's metrics: COCO's AP, AP75 and recall, with rotated IoU."""
        by_iou = [self._curves(*self.matching.coco(iou, COCO_CAP)) for iou in IOUS]
        aps = [_mean_ap(curves, "coco") for curves in by_iou]
        recalls = [recall.max(initial=0) for curves in by_iou for recall, _ in curves.values()]
        return {"AP": _mean(aps), "AP75": aps[5], f"AR{COCO_CAP}": _mean(recalls)}

    @property
    def protocol(self) -> str:
        absent = [name for name, count in self.objects.items() if not count]
        return (
            f"{RULES[self.rule]} at polygon IoU above 0.5, on {len(self.matching.names)} images"
            " taken whole, with difficult objects ignored"
            + (
                f"; left out of the mean, having no objects: {', '.join(absent)}."
                if absent
                else "."
            )
        )

    def summary(self) -> dict[str, Any]:
        """Every number, ready for JSON."""
        keys = ("mAP", "AP", "AP75", "AP50_95", "coco", "protocol", "objects")
        return {key: getattr(self, key) for key in keys}

    def __repr__(self) -> str:
        return f"Scores(mAP={self.mAP:.4f}, rule={self.rule!r})"

    @cached_property
    def _by_iou(self) -> list[float]:
        return [_mean_ap(self._curves(*self.matching.devkit(iou)), self.rule) for iou in IOUS]

    def _curves(self, true: np.ndarray, counted: np.ndarray) -> dict[str, Curve]:
        curves = {}
        for own, (name, objects) in zip(self.matching.by_class, self.objects.items(), strict=True):
            if objects:
                found = true[own][counted[own]].cumsum()
                curves[name] = found / objects, found / np.arange(1, len(found) + 1)
        return curves


def _mean_ap(curves: dict[str, Curve], rule: str) -> float:
    return _mean([average_precision(*curve, rule) for curve in curves.values()])


def _mean(values: list[float]) -> float:
    return float(np.mean(values)) if values else 0.0
