"""What a detector gets wrong, and on which objects."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from cfa_core import geometry
from cfa_core.data.sample import Detections, Sample
from cfa_core.engine.matching import Matching

NEAR_MISS = 0.1  # the IoU below which a detection is on the background
REACH = 2.0  # a box is enlarged by this factor to count its neighbours


@dataclass(frozen=True, eq=False)
class ErrorAnalysis:
    """Outcomes at one score threshold. The arrays have a row for each object that is scored."""

    # Objects: found, missed. False detections: duplicate, misplaced, wrong-class, background.
    counts: dict[str, int]
    classes: tuple[str, ...]
    found: np.ndarray = field(repr=False)  # [M] bool
    size: np.ndarray = field(repr=False)  # [M] root of the area, in pixels
    density: np.ndarray = field(repr=False)  # [M] other objects that its box, doubled, touches
    labels: np.ndarray = field(repr=False)  # [M] indices into `classes`
    images: np.ndarray = field(repr=False)  # [M] indices into the samples


def error_analysis(
    detections: Sequence[Detections], samples: Sequence[Sample], score: float = 0.3
) -> ErrorAnalysis:
    """Sort the objects, and the detections that reach `score`, by DOTA's matching at IoU 0.5."""
    matching = Matching(detections, samples, min_score=score)
    ours, truth, scored = matching.found, matching.objects, ~matching.difficult
    true, counted = matching.devkit(0.5)
    detection, target, _ = matching.nearest
    found = np.isin(np.arange(len(scored)), target[true[detection]])[scored]
    counts = {"found": int(found.sum()), "missed": int((~found).sum())}

    i, j, iou = geometry.overlapping_pairs(
        ours.boxes, truth.boxes, ours.images, truth.images, NEAR_MISS
    )
    same = ours.labels[i] == truth.labels[j]
    causes = {"duplicate": same & (iou > 0.5), "wrong-class": iou > 0.5, "misplaced": iou > 0}
    unexplained = counted & ~true
    for cause, pairs in causes.items():  # the first that applies
        counts[cause] = int(unexplained[np.unique(i[pairs])].sum())
        unexplained[i[pairs]] = False
    counts["background"] = int(unexplained.sum())

    density = np.bincount(neighbours(truth.boxes, truth.images)[0], minlength=len(scored))
    columns = np.sqrt(geometry.area(truth.boxes)), density, truth.labels, truth.images
    return ErrorAnalysis(counts, matching.classes, found, *(column[scored] for column in columns))


def neighbours(boxes: np.ndarray, images: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
    """The pairs (i, j) of one image for which box i, doubled, touches box j."""
    images = np.zeros(len(boxes), np.int64) if images is None else images
    centres = boxes.mean(axis=1, keepdims=True)
    around = centres + REACH * (boxes - centres)
    i, j, _ = geometry.overlapping_pairs(around, boxes, images, images, 0.0)
    return i[i != j], j[i != j]
