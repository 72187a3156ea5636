"""What an experiment's notebook holds: its configurations, their runs, and a way to publish."""

import base64
import html
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from cfa_core.config import Config, Scenes
from cfa_core.engine.datasets import load_data
from cfa_core.engine.run import Run, save_record
from cfa_core.engine.sweep import Store
from cfa_core.profiles import PRESETS, PROFILES, configure, with_preset
from cfa_core.report import ablations
from cfa_core.report.ablations import seeded
from cfa_core.report.claims import claims
from cfa_core.report.folder import Exhibit, ReportFolder, default_out
from cfa_core.report.study import BySeed, Study
from cfa_core.report.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HOLDOUT = 0.2


class Experiment:
    """One notebook's view of a report. Notebooks with the same `out` share their runs."""

    def __init__(
        self,
        name: str,
        profile: str = "quick",
        data: str | Path | None = None,
        out: str | Path | None = None,
        steps: int | None = None,
        preset: str = "corrected",
        recipe: str | None = None,
        slurm: str | None = None,
    ) -> None:
        self.name, self.slurm = name, slurm
        self.config = configure(profile, data, preset, recipe, steps)
        self.seeds, self.sweep_seeds = PROFILES[profile].seeds, PROFILES[profile].sweep_seeds
        if not isinstance(self.config.data, Scenes) and not load_data(self.config).val:
            self.config = replace(self.config, holdout=HOLDOUT)
            print(f"The data has no val split: holding out {HOLDOUT:.0%} of it", file=sys.stderr)
        self.folder = ReportFolder(out or default_out(profile))
        self.out, self.store = self.folder.path, Store(self.folder.path / "runs")
        self._exhibits: dict[str, Exhibit] = {}

    def __repr__(self) -> str:
        return f"{self.origin} · seeds {', '.join(map(str, self.seeds))}"

    @property
    def origin(self) -> str:
        return Study(self.config, []).origin

    # Configurations. None of these trains anything.

    def row_configs(self, *names: str) -> list[Config]:
        """Rows of Table 3 at every seed. For "tuned", the sweep that has to choose it."""
        rows = [ablations.row(self.config, name) for name in names if name != "tuned"]
        sweep = self.sweep_configs("threshold") if "tuned" in names else []
        return seeded(rows, self.seeds) + sweep

    def sweep_configs(self, *names: str) -> list[Config]:
        values = [(n, value) for n in names for value in ablations.points(self.config.profile, n)]
        return seeded([ablations.point(self.config, *v) for v in values], self.sweep_seeds)

    def preset_configs(self) -> list[Config]:
        presets = [with_preset(self.config, name) for name in PRESETS]
        return seeded(presets, self.sweep_seeds)

    def backbone_configs(self) -> list[Config]:
        """The deeper networks of Tables 1 and 2, which only the paper's profiles have."""
        deeper = ablations.BACKBONES.get(self.config.profile, ())
        return seeded([ablations.with_backbone(self.config, name) for name in deeper], self.seeds)

    def tuned_configs(self) -> list[Config]:
        """Row 3 at its best threshold, once the whole sweep is there to choose from."""
        sweep = [self.store.find(config) for config in self.sweep_configs("threshold")]
        best = Study(self.config, filter(None, sweep)).best_threshold
        if best is None or not all(sweep):
            return []
        return seeded([ablations.point(self.config, "threshold", best)], self.seeds)

    # Runs, which are trained unless the report has them already.

    def runs(self, configs: Iterable[Config]) -> list[Run]:
        return self.store.train(configs, slurm=self.slurm)

    @property
    def main(self) -> Run:
        """The full method at the first seed."""
        return self.runs([self.config])[0]

    def rows(self, *names: str) -> dict[str, BySeed]:
        """Rows of Table 3, by their names in `ablations.ROWS`: `rows("cfa")["cfa"][seed]`."""
        self.runs(self.row_configs(*names))
        self.runs(self.tuned_configs() if "tuned" in names else [])
        study = self.study()
        return {name: study.row(name) for name in names}

    def presets(self) -> dict[str, BySeed]:
        """The full method under each preset, at the seeds of the sweeps."""
        study = Study(self.config, self.runs(self.preset_configs()))
        return {name: study.find(with_preset(self.config, name)) for name in PRESETS}

    def study(self) -> Study:
        """Those of the declared runs that are finished by now."""
        declared = self.row_configs(*ablations.ROWS) + self.sweep_configs(*ablations.SWEEPS)
        declared += self.tuned_configs() + self.preset_configs() + self.backbone_configs()
        return Study(self.config, filter(None, map(self.store.find, declared)))

    def record(self, run: Run, name: str, value: float | str) -> Any:
        """Keep a number or a word in the run's record, where claims and `cfa report` find it."""
        value = value if isinstance(value, str) else float(value)
        with FileLock(run.folder / ".record.lock"):
            run.record = Run(run.folder).record
            if run.record.setdefault("measures", {}).get(name) != value:
                run.record["measures"][name] = value
                save_record(run.folder, run.record)
        return value

    def measure(self, run: Run, name: str, function: Callable[[Run], float]) -> float:
        """The number recorded under this name, which `function` works out only the first time."""
        known = run.record.get("measures", {})
        return known[name] if name in known else self.record(run, name, function(run))

    # Publishing. An item is a section of the page; `name` tells apart its several exhibits.

    def figure(self, item: str, figure: "Figure", caption: str, name: str = "") -> None:
        from matplotlib import pyplot

        self.publish(item, figure, caption, name)
        pyplot.close(figure)

    def table(
        self, item: str, rows: Iterable[Mapping[str, object]], caption: str, name: str = ""
    ) -> None:
        self.publish(item, Table.of(rows), caption, name)

    def animation(
        self, item: str, gif: bytes | Path, caption: str, name: str = "animation"
    ) -> None:
        self.publish(item, gif if isinstance(gif, bytes) else gif.read_bytes(), caption, name)

    def publish(
        self, item: str, content: "Figure | Table | bytes", caption: str, name: str = ""
    ) -> None:
        """Write an exhibit's files, list it for the page, and show it in the notebook."""
        name = f"{item}-{name}" if name else item
        exhibit = self.folder.exhibit(item, name, content, caption, self.origin)
        self._exhibits[exhibit.files[0]] = exhibit
        self.folder.list_for(self.name, list(self._exhibits.values()))
        _show(exhibit, self.out)

    def claims(self, *items: str) -> Table:
        """The verdicts on these items' claims, from the runs that are finished."""
        return Table.of(claim.line() for claim in claims(self.study()) if claim.item in items)


def _show(exhibit: Exhibit, out: Path) -> None:
    from IPython import get_ipython
    from IPython.display import display

    if not get_ipython():
        return
    file = out / exhibit.files[0]
    if exhibit.lines:
        display(Table(exhibit.lines))
    else:
        content = base64.b64encode(file.read_bytes()).decode()
        bundle = {f"image/{file.suffix[1:]}": content, "text/plain": file.name}
        display(bundle, raw=True, metadata={"published": exhibit.files[0]})
    display({"text/html": f"<p><em>{html.escape(exhibit.caption)}</em></p>"}, raw=True)
