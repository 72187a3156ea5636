"""The evidence for the project's own recipe: a short trial of each change, then all of them."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean, stdev

from cfa_core.config import Config, Decoding, Scenes
from cfa_core.engine.run import Run
from cfa_core.overrides import override
from cfa_core.profiles import OWN, PROFILES, configure, own_changes
from cfa_core.report.ablations import seeded
from cfa_core.report.exhibits import Draft
from cfa_core.report.study import BySeed, Study, scores
from cfa_core.report.table import Table

FOLDER = "recipe"  # beside a report's runs/, as these are no part of the paper's comparisons
HOLDOUT = 0.15
LARGE = Scenes(train=40, val=4, zoom=6)
METRICS = {"mAP": "mAP", "AP75": "AP75", "AP50:95": "AP50_95"}


def trials(plain: Config) -> dict[str, Config]:
    """The plain recipe, and then one more change in each row. None of them sees the val split."""
    rows = {"plain": (config := replace(plain, holdout=HOLDOUT))}
    for name, settings in own_changes(plain.profile).items():
        rows[f"+ {name}"] = config = override(config, *settings)
    return rows


def finals(plain: Config, steps: int | None = None) -> list[Config]:
    """`plain` and then the own recipe on the same data, seed by seed."""
    own = configure(plain.profile, preset=plain.preset, recipe=OWN, steps=steps, data="any")
    own = replace(own, data=plain.data, holdout=plain.holdout)
    return seeded([plain, own], PROFILES[plain.profile].seeds)


def on_large_objects(own: Config) -> list[Config]:
    """With and without shrinking, on enlarged scenes. It never acts on DOTA-mini's objects."""
    return [override(replace(own, data=LARGE), f"recipe.fit_size={fit}") for fit in (False, True)]


def tables(runs: list[Run]) -> Iterator[tuple[Draft, str]]:
    """What these runs' records can fill, each with its origin. Later runs count over earlier."""
    tried = [run for run in runs if run.config.holdout == HOLDOUT]
    large = [run for run in runs if run.config.data == LARGE]
    whole = [run for run in runs if run not in tried + large]

    if plain := [run for run in tried if run.config.decoding == Decoding()]:
        study = Study(plain[-1].config, tried)
        rows = [_line(name, study.find(config)) for name, config in trials(study.base).items()]
        caption = (
            "Each row adds one change to those above it. The trials are short, and are scored on a "
            "part of the training split. With one seed, a difference of a point may be noise."
        )
        yield Draft("recipe", Table.of(rows), caption, "trials"), study.origin

    if large:
        study = Study(large[-1].config, large)
        pair = zip(("as they are", "shrunk"), on_large_objects(study.base), strict=True)
        rows = [_line(name, study.find(config)) for name, config in pair]
        caption = f"Generated scenes enlarged {LARGE.zoom} times, with and without shrinking."
        yield Draft("recipe", Table.of(rows), caption, "large"), study.origin

    last = {OWN if run.config.recipe.switches else "plain": run.config for run in whole}
    if OWN in last:
        study = Study(last[OWN], whole)
        rows = [
            _line(name, study.find(last[name])) | {"steps": last[name].recipe.steps}
            for name in sorted(last, reverse=True)
        ]
        caption = "At full length, on the validation split. ± is the standard deviation over seeds."
        yield Draft("recipe", Table.of(rows), caption, "result"), study.origin


def _line(name: str, runs: BySeed) -> dict[str, object]:
    line: dict[str, object] = {"recipe": name}
    for column, metric in METRICS.items():
        values = list(scores(runs, metric).values())
        spread = f" ± {stdev(values):.1f}" if len(values) > 1 else ""
        line[column] = f"{fmean(values):.1f}{spread}" if values else None
    return line | {"seeds": len(runs)}
