"""Which detection found which object, over all images and classes at once."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cfa_core import geometry
from cfa_core.data.classes import matches
from cfa_core.data.sample import Boxes, Detections, Sample
from cfa_core.errors import UserError


class Table(NamedTuple):
    """The boxes of all images, one row each."""

    boxes: np.ndarray
    images: np.ndarray
    labels: np.ndarray


class Matching:
    """Objects and detections as two tables, the detections by class and then by falling score."""

    def __init__(
        self,
        detections: Sequence[Detections],
        samples: Sequence[Sample],
        min_score: float = -np.inf,
    ) -> None:
        self.names = [sample.name for sample in samples]
        self._images = {name: index for index, name in enumerate(self.names)}
        if len(self._images) < len(samples):
            raise UserError(f"several images are named {Counter(self.names).most_common(1)[0][0]}")
        self.classes: tuple[str, ...] = samples[0].classes if samples else ()
        self.objects = self._table(samples)
        self.difficult = np.concatenate([np.zeros(0, bool), *(s.difficult for s in samples)]) != 0
        found = self._table(detections)
        scores = np.concatenate([np.zeros(0), *(each.scores for each in detections)])
        order = np.lexsort((-scores, found.labels))
        order = order[scores[order] >= min_score]
        self.found, self.scores = Table(*(column[order] for column in found)), scores[order]
        starts = np.searchsorted(self.found.labels, np.arange(len(self.classes) + 1))
        self.by_class = [slice(start, end) for start, end in pairwise(starts)]

    def devkit(self, threshold: float) -> tuple[np.ndarray, np.ndarray]:
        """Which detections are true, and which count. Each may claim its nearest object only."""
        detection, target, iou = self.nearest
        detection, target = detection[iou > threshold], target[iou > threshold]
        first = np.unique(target, return_index=True)[1]
        return self._verdicts(detection[first], ignored=detection[self.difficult[target]])

    def coco(self, threshold: float, cap: int) -> tuple[np.ndarray, np.ndarray]:
        """The same by COCO's rule: each claims the nearest object that is still free."""
        detection, target, iou = self._pairs
        order = np.lexsort((-target, -iou, self.difficult[target], detection))
        order = order[(iou[order] >= threshold) & (self._ranks[detection[order]] < cap)]
        claims: dict[int, int] = {}
        served = -1
        for one, wanted in zip(detection[order].tolist(), target[order].tolist(), strict=True):
            if one != served and wanted not in claims:
                claims[wanted] = served = one
        winners = np.array(list(claims.values()), int)
        true, counted = self._verdicts(winners, ignored=winners[self.difficult[list(claims)]])
        return true, counted & (self._ranks < cap)

    @cached_property
    def nearest(self) -> tuple[np.ndarray, ...]:
        """(detection, object, IoU): for each detection that has any pair, its best."""
        detection, target, iou = self._pairs
        order = np.lexsort((target, -iou, detection))
        best = order[np.unique(detection[order], return_index=True)[1]]
        return detection[best], target[best], iou[best]

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, ...]:
        """(detection, object, IoU) for all of one image and class that overlap by 0.5 or more."""
        a, b = self.found, self.objects
        return geometry.overlapping_pairs(a.boxes, b.boxes, self._group(a), self._group(b), 0.5)

    @cached_property
    def _ranks(self) -> np.ndarray:
        """Each detection's place by score among those of its image and class."""
        groups = self._group(self.found)
        order = np.argsort(groups, kind="stable")
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
        return ranks

    def _group(self, table: Table) -> np.ndarray:
        return table.images * len(self.classes) + table.labels

    def _verdicts(self, winners: np.ndarray, ignored: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        true, counted = np.zeros(len(self.scores), bool), np.ones(len(self.scores), bool)
        true[winners], counted[ignored] = True, False
        return true & counted, counted

    def _table(self, records: Sequence[Boxes]) -> Table:
        for record in records:
            if record.name not in self._images:
                raise UserError(f"there are detections on {record.name}, which the data lacks")
        lists = dict.fromkeys(record.classes for record in records)
        number = {names: np.array([self._number(name) for name in names], int) for names in lists}
        images = np.array([self._images[record.name] for record in records], int)
        return Table(
            np.concatenate([np.zeros((0, 4, 2)), *(record.boxes for record in records)]),
            images.repeat([len(record) for record in records]),
            np.concatenate([np.zeros(0, int), *(number[r.classes][r.labels] for r in records)]),
        )

    def _number(self, name: str) -> int:
        """The index of a class; one that only the detector knows is added."""
        if not matches(name, self.classes):
            self.classes += (name,)
        return matches(name, self.classes)[0]
