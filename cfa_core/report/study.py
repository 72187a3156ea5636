"""Finished runs, sorted into the paper's rows and sweeps by their configurations alone."""

import re
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from cfa_core.config import Config, Scenes
from cfa_core.engine.run import RECORD, Run
from cfa_core.profiles import PRESETS, with_preset
from cfa_core.report import ablations

BySeed = dict[int, Run]


def scores(runs: BySeed, *path: str) -> dict[int, float]:
    """A metric in percent for each seed that has it: `scores(runs, "coco", "AP75")`."""
    found = {}
    for seed, run in runs.items():
        value = run.record["scores"]
        for key in path or ("mAP",):
            value = value[key]
        if value is not None:
            found[seed] = 100 * value
    return found


def measures(runs: BySeed, name: str) -> dict[int, Any]:
    """What a notebook has measured under this name, for each seed that has it."""
    noted = {seed: run.record.get("measures", {}) for seed, run in runs.items()}
    return {seed: own[name] for seed, own in noted.items() if name in own}


def data_name(config: Config) -> str:
    if isinstance(config.data, Scenes):
        return "generated scenes"
    return re.split(r"[/\\]", config.data)[-1]


class Study:
    """The runs that share `base`'s data, network and recipe. Any of them may be missing."""

    def __init__(self, base: Config, runs: Iterable[Run]) -> None:
        self.base = base
        # Of two runs with one configuration, the later counts.
        self.runs = list({(_variant(run.config), run.config.seed): run for run in runs}.values())

    def find(self, config: Config) -> BySeed:
        wanted = _variant(config)
        found = {run.config.seed: run for run in self.runs if _variant(run.config) == wanted}
        return dict(sorted(found.items()))

    def row(self, name: str) -> BySeed:
        """A row of Table 3, by its name in `ablations.ROWS`."""
        if name != "tuned":
            return self.find(ablations.row(self.base, name))
        best = self.best_threshold
        return {} if best is None else self.sweep("threshold")[best]

    def sweep(self, name: str) -> dict[float, BySeed]:
        """Every point of a sweep of Fig. 8 that has a run."""
        switch = "pos_thr" if name == "threshold" else name
        values = sorted({getattr(run.config.method, switch) for run in self.runs})
        found = {value: self.find(ablations.point(self.base, name, value)) for value in values}
        return {value: runs for value, runs in found.items() if runs}

    @property
    def best_threshold(self) -> float | None:
        """Row 3's: the highest mean mAP over the seeds that all thresholds have; ties go low."""
        swept = {value: scores(runs) for value, runs in self.sweep("threshold").items()}
        seeds = set.intersection(*map(set, swept.values())) if len(swept) > 1 else set()
        if not seeds:
            return None
        return max(swept, key=lambda value: fmean(swept[value][seed] for seed in seeds))

    @property
    def origin(self) -> str:
        """Where the numbers come from, in one line."""
        base, recipe = self.base, self.base.recipe
        data = data_name(base) + (f" ({base.holdout:.0%} held out)" if base.holdout else "")
        length = f"{recipe.steps:,} steps" if recipe.steps else f"{recipe.epochs} epochs"
        training = f"{base.architecture.backbone}, {length} of {recipe.optimizer}"
        training += ", own recipe" * bool(recipe.switches)
        return f"profile {base.profile} · preset {base.preset} · {data} · {training}"


def stored_runs(folder: Path) -> list[Run]:
    """The finished and scored runs in a folder of them, the latest last."""
    runs = sorted(map(Run, sorted(folder.glob(f"*/{RECORD}"))), key=_written)
    return [run for run in runs if run.finished and run.scores]


def stored_studies(folder: Path) -> list[Study]:
    """A study for each preset of each setting in a folder of run records, the fullest first.

    Of two settings that a reader could not tell apart, the fuller is kept, or else the later.
    """
    settings: dict[object, list[Run]] = {}
    for run in stored_runs(folder):
        setting = _variant(with_preset(_ablated(run.config), "corrected"))
        data = run.config.data if isinstance(run.config.data, Scenes) else None
        settings.setdefault((setting, data, run.record["fingerprint"]), []).append(run)
    studies = [
        Study(with_preset(_ablated(runs[-1].config), preset), runs)
        for runs in settings.values()
        for preset in PRESETS
        if any(run.config.preset == preset for run in runs)
    ]
    distinct: dict[str, Study] = {}
    for study in sorted(studies, key=_rank, reverse=True):
        if distinct.setdefault(study.origin, study) is not study:
            print(f"Left out: runs of another version of {study.origin}", file=sys.stderr)
    return list(distinct.values())


def _rank(study: Study) -> tuple[int, bool, float]:
    rows = sum(len(study.row(name)) for name in ablations.ROWS)
    return rows, study.base.preset == "corrected", max(map(_written, study.runs))


def _written(run: Run) -> float:
    return (run.folder / RECORD).stat().st_mtime


def _ablated(config: Config) -> Config:
    """The deeper networks of Tables 1 and 2 belong with their profile's ablations."""
    deeper = config.architecture.backbone in ablations.BACKBONES.get(config.profile, ())
    return ablations.with_backbone(config, "resnet50") if deeper else config


def _variant(config: Config) -> Config:
    return replace(config, profile="", preset="", data="", seed=0)
