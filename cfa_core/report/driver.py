"""The two ways to a report: by running the experiments, or from the records of earlier runs."""

import sys
import time
from collections.abc import Callable, Iterable
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

from loky import cpu_count

from cfa_core.config import Config, Scenes
from cfa_core.engine.workers import thread_limit
from cfa_core.errors import UserError
from cfa_core.files import bundled
from cfa_core.profiles import named
from cfa_core.report import notebooks
from cfa_core.report.ablations import ROWS, SWEEPS
from cfa_core.report.experiment import Experiment
from cfa_core.report.folder import MARK, ReportFolder, default_out, published
from cfa_core.report.page import write_page
from cfa_core.report.study import stored_studies

# The runs that each notebook will ask for, so that one sweep can train them all beforehand.
# The slowest notebooks come first, which lets those that run side by side end together.
NOTEBOOKS: dict[str, Callable[[Experiment], list[Config]]] = {
    "ablations": lambda e: e.row_configs(*ROWS) + e.sweep_configs(*SWEEPS),
    "heatmaps": lambda e: e.row_configs("baseline", "hulls", "tuned", "cfa"),
    "method_figures": lambda e: e.row_configs("baseline", "cfa"),
    "hull_evolution": lambda e: [e.config],
    "paper_vs_code": lambda e: e.preset_configs(),
    "train": lambda e: [e.config],
    "benchmarks": lambda e: e.row_configs("baseline", "cfa") + e.backbone_configs(),
    "recipe": lambda e: [],
    "speed": lambda e: [],
    "your_data": lambda e: [],
}
ONLY_BY_NAME = ("recipe", "speed", "your_data")
TUNED = ("ablations", "heatmaps")  # these need the control that the threshold sweep chooses
ALONE = ("benchmarks", *ONLY_BY_NAME)  # these time something, or train by themselves


def reproduce(
    profile: str = "quick",
    data: str | Path | None = None,
    out: str | Path | None = None,
    only: Iterable[str] | None = None,
    steps: int | None = None,
    preset: str = "corrected",
    recipe: str | None = None,
    slurm: str | None = None,
) -> Path:
    """Train what is missing, execute the notebooks, and return the report's page.

    If a run or a notebook fails, the rest is done and the page written before `UserError` says so.
    """
    names = list(only or (name for name in NOTEBOOKS if name not in ONLY_BY_NAME))
    needs = {name: named("notebook", NOTEBOOKS, name) for name in names}
    experiment = Experiment("report", profile, data, out, steps, preset, recipe, slurm)
    parameters: dict[str, Any] = {"profile": profile, "out": str(experiment.out)}
    parameters |= {"data": experiment.config.data} if data else {}
    chosen = {"steps": steps, "recipe": recipe, "preset": preset != "corrected" and preset}
    parameters |= {name: value for name, value in chosen.items() if value}
    paths = {name: bundled("notebooks") / "experiments" / f"{name}.ipynb" for name in needs}
    for path in paths.values():
        notebooks.check_parameters(path, parameters)

    configs = {name: wanted(experiment) for name, wanted in needs.items()}
    failures = _train(experiment, [config for own in configs.values() for config in own])
    if tuned := configs.keys() & TUNED:
        failures += _train(experiment, experiment.tuned_configs())
        configs |= {name: configs[name] + experiment.tuned_configs() for name in tuned}
    ready = [name for name, own in configs.items() if all(map(experiment.store.find, own))]
    failures += [
        f"notebook {n}.ipynb was left out for lack of runs" for n in needs if n not in ready
    ]

    together = [paths[name] for name in ready if name not in ALONE]
    failures += _execute(together, parameters, experiment.folder, cpu_count())
    failures += _execute([paths[n] for n in ready if n in ALONE], parameters, experiment.folder, 1)
    page = write_page(experiment.folder, [experiment.study()], experiment.out, bool(failures))
    if failures:
        raise UserError("\n".join([*failures, f"What did finish is in {page}"]))
    return page


def _train(experiment: Experiment, configs: list[Config]) -> list[str]:
    try:
        experiment.runs(configs)
    except UserError as error:
        return [str(error)]
    return []


def _execute(
    paths: list[Path], parameters: dict[str, Any], folder: ReportFolder, at_once: int
) -> list[str]:
    at_once = max(min(at_once, len(paths), 4), 1)  # each kernel holds torch and the data
    environment = thread_limit(cpu_count() // at_once)

    def execute(path: Path) -> str | None:
        start = time.monotonic()
        folder.list_for(path.stem, [])
        failure = notebooks.execute(path, parameters, folder, environment)
        news = f"{'failed' if failure else 'ran'} in {time.monotonic() - start:.0f} s"
        sys.stderr.write(f"Notebook {path.stem} {news}\n")  # in one piece: threads share the stream
        return failure

    with ThreadPool(at_once) as pool:
        return [failure for failure in pool.imap(execute, paths) if failure]


def report(runs: str | Path, out: str | Path | None = None) -> Path:
    """The report of a folder of runs, from their records alone. It is fit to be committed.

    It holds no weights and no path of this machine. Figures and notebooks that were published
    beside the runs are carried over if the data is generated; others' data may not be passed on.
    """
    runs = Path(runs).expanduser().resolve()
    runs = runs / "runs" if (runs / "runs").is_dir() else runs
    studies = stored_studies(runs)
    if not studies:
        raise UserError(f"{runs} has no finished and scored run, as <name>/run.json")
    target = Path(out or default_out("stored")).expanduser().resolve()
    # Records are copied over records of ours, but never into a store that is trained into.
    theirs = "runs/*/*.safetensors" if (target / MARK).exists() else "runs/*/run.json"
    if target / "runs" != runs and any(target.glob(theirs)):
        raise UserError(f"{target / 'runs'} holds other runs; choose another folder")
    folder = ReportFolder(target)
    if target != runs.parent and isinstance(studies[0].base.data, Scenes):
        _carry_over(runs.parent, folder, studies[0].origin)
    return write_page(folder, studies, runs.parent)


def _carry_over(source: Path, folder: ReportFolder, origin: str) -> None:
    for notebook, exhibits in published(source).items():
        if exhibits and all(exhibit.origin == origin for exhibit in exhibits):
            files = [file for exhibit in exhibits for file in exhibit.files]
            for file in (*files, f"notebooks/{notebook}.ipynb", f"notebooks/{notebook}.html"):
                if (source / file).exists():
                    folder.write(file, (source / file).read_bytes())
            folder.list_for(notebook, exhibits)
