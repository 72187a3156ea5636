"""Assembles index.html and scorecard.json from what was published and from the runs' records."""

import json
import re
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import mistune
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from cfa_core.config import Scenes, to_json
from cfa_core.engine.run import RECORD, Run, save_record
from cfa_core.files import bundled
from cfa_core.profiles import PROFILES, with_preset
from cfa_core.report import ablations, exhibits, recipe
from cfa_core.report.claims import Claim, claims, text
from cfa_core.report.folder import ITEMS, Exhibit, ReportFolder, published
from cfa_core.report.study import Study, data_name, stored_runs, stored_studies
from cfa_core.report.table import Table

PRINTED = "the paper"

_templates = Environment(
    loader=PackageLoader("cfa_core.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "estimate": text,
    "table": lambda lines: Markup(Table(lines)._repr_html_()),
    "markdown": lambda source: Markup(mistune.html(source)),
    "python": lambda source: Markup(highlight(source, PythonLexer(), HtmlFormatter())),
    "plain": lambda output: re.sub(r"\x1b\[[\d;]*m", "", output),
}


@dataclass(frozen=True)
class _Evidence:
    """A study as the page shows it."""

    study: Study
    stored: bool  # in the project's own reports, and not among this report's runs
    claims: dict[str, Claim]
    exhibits: list[Exhibit]
    runs: list[tuple[str, str, Run]]  # what each is, and where its record lies

    @property
    def tally(self) -> Counter[str]:
        return Counter(claim.verdict for claim in self.claims.values())


def write_page(
    folder: ReportFolder, studies: list[Study], source: Path, incomplete: bool = False
) -> Path:
    """The first study is the report's own, from the report folder `source`. Those stored from
    larger profiles are added."""
    own, order = studies[0], list(PROFILES)
    larger = order[order.index(own.base.profile) + 1 :] if own.base.profile in order else []
    sources = {"runs": studies}
    for profile in larger:
        sources[f"evidence/{profile}"] = stored_studies(bundled("reports") / profile / "runs")
    evidence: list[_Evidence] = []
    for place, found in sources.items():
        for study in found:
            # A preset with one row is only a line in the table of presets that its runs are in.
            seen = any(study.runs == other.study.runs for other in evidence)
            if not seen or any(claim.ours for claim in claims(study)):
                evidence.append(_evidence(folder, study, place, len(evidence)))

    # A folder that was used for another experiment may still list that one's figures.
    shown = {
        exhibit.files[0]: exhibit
        for listed in published(folder.path).values()
        for exhibit in listed
        if exhibit.origin == own.origin or exhibit.item in ("speed", "your_data")
    }
    executed = {ITEMS[exhibit.item][1] for exhibit in shown.values()}
    executed &= {path.stem for path in folder.path.glob("notebooks/*.html")}
    for exhibit in evidence[0].exhibits + _recipe(folder, source, ""):
        if exhibit.item != "paper_vs_code" or exhibit.item not in executed:
            shown[exhibit.files[0]] = exhibit
    listed = [*shown.values(), *(e for other in evidence[1:] for e in other.exhibits)]
    for profile in larger:
        listed += _recipe(folder, bundled("reports") / profile, profile)
    quoted = exhibits.papers_table1(), exhibits.papers_table2()
    listed += [_written(folder, draft, "", PRINTED) for draft in quoted]
    sections = {item: [e for e in listed if e.item == item] for item in ITEMS}

    folder.write("scorecard.json", json.dumps(_scorecard(sections, evidence), indent=1) + "\n")
    page = _templates.get_template("index.html").render(
        titles=ITEMS,
        sections={item: shows for item, shows in sections.items() if shows},
        evidence=evidence,
        executed=executed,
        incomplete=incomplete,
        data_name=data_name,
        PRINTED=PRINTED,
    )
    return folder.path / folder.write("index.html", page)


def notebook_page(name: str, notebook: dict[str, Any]) -> str:
    """An executed notebook to read offline. Its figures are the report's files, not copies."""
    return _templates.get_template("notebook.html").render(name=name, cells=notebook["cells"])


def _evidence(folder: ReportFolder, study: Study, place: str, number: int) -> _Evidence:
    drafts = list(exhibits.everything(study))
    if study.base.preset == "corrected" and (presets := exhibits.presets(study)):
        drafts.append(presets)
    suffix = re.sub(r"[^\w-]", "_", f"{number}-{study.base.profile}") if number else ""
    written = [_written(folder, draft, suffix, study.origin) for draft in drafts]
    roles = _roles(study)
    runs = [
        (roles.get(run) or _variation(run), _record(folder, run, place), run) for run in study.runs
    ]
    runs.sort(key=lambda run: (run[0], run[2].config.seed))
    return _Evidence(study, place != "runs", {c.id: c for c in claims(study)}, written, runs)


def _recipe(folder: ReportFolder, source: Path, profile: str) -> list[Exhibit]:
    """The tables of the own recipe, if `source` has their runs. `profile` names a stored report."""
    runs = stored_runs(source / recipe.FOLDER)
    for run in runs:
        _record(folder, run, f"evidence/{profile}-{recipe.FOLDER}" if profile else recipe.FOLDER)
    return [_written(folder, draft, profile, origin) for draft, origin in recipe.tables(runs)]


def _written(folder: ReportFolder, draft: exhibits.Draft, suffix: str, origin: str) -> Exhibit:
    name = "-".join(filter(None, (draft.item, draft.name, suffix)))
    return folder.exhibit(draft.item, name, draft.content, draft.caption, origin)


def _roles(study: Study) -> dict[Run, str]:
    """Each run's row of Table 3, or else its point of Fig. 8."""
    groups = {
        f"{label} = {value}": runs
        for name, (_, label) in ablations.SWEEPS.items()
        for value, runs in study.sweep(name).items()
    } | {label: study.row(name) for name, label in reversed(ablations.ROWS.items())}
    return {run: label for label, runs in groups.items() for run in runs.values()}


def _variation(run: Run) -> str:
    method = to_json(with_preset(run.config, run.config.preset).method)
    changed = [f"{k} = {v}" for k, v in to_json(run.config.method).items() if v != method[k]]
    return ", ".join([f"preset {run.config.preset}", run.config.architecture.backbone, *changed])


def _record(folder: ReportFolder, run: Run, place: str) -> str:
    """Where the report has the run's record: a copy without paths, unless the run lies there."""
    home = folder.path / place / run.folder.name
    if home.resolve() != run.folder.resolve():
        config = run.record["config"]
        weights = config["architecture"]["weights"]
        if weights and Path(weights).is_absolute():
            config["architecture"]["weights"] = Path(weights).name
        if not isinstance(run.config.data, Scenes):
            config["data"] = data_name(run.config)
        home.mkdir(parents=True, exist_ok=True)
        save_record(home, run.record)
    return f"{place}/{home.name}/{RECORD}"


def _scorecard(sections: dict[str, list[Exhibit]], evidence: list[_Evidence]) -> dict[str, Any]:
    items = [
        {"id": item, "files": [file for exhibit in shown for file in exhibit.files]}
        for item, shown in sorted(sections.items())
        if re.fullmatch(r"(fig|table)\d", item) and any(e.origin != PRINTED for e in shown)
    ]
    verdicts = [
        {"id": claim.id, "profile": base.profile, "preset": base.preset, "data": data_name(base)}
        | asdict(claim)
        | {"origin": source.study.origin}
        for source, base in ((source, source.study.base) for source in evidence)
        for claim in source.claims.values()
        if claim.ours or source is evidence[0]
    ]
    return {"items": items, "claims": verdicts}
