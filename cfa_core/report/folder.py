"""A report's folder, and the figures and tables that are published into it."""

import io
import json
import re
import sys
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from cfa_core import outputs
from cfa_core.errors import UserError
from cfa_core.files import bundled, replacing
from cfa_core.profiles import named
from cfa_core.report.table import Table
from cfa_core.viz import style

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The page's sections in order: their titles, and the notebooks that fill them.
ITEMS = {
    "fig1": ("Figure 1. A box against a hull", "method_figures"),
    "fig2": ("Figure 2. The two stages", "method_figures"),
    "fig3": ("Figure 3. Hulls and their CIoU", "method_figures"),
    "fig4": ("Figure 4. Sets of hulls", "method_figures"),
    "fig5": ("Figure 5. Splitting a set", "method_figures"),
    "train": ("Training the detector", "train"),
    "table1": ("Table 1. AP by class", "benchmarks"),
    "table2": ("Table 2. COCO's metrics", "benchmarks"),
    "fig6": ("Figure 6. How hulls evolve", "hull_evolution"),
    "fig7": ("Figure 7. Heatmaps", "heatmaps"),
    "table3": ("Table 3. What each module adds", "ablations"),
    "table4": ("Table 4. CIoU against Smooth-L1", "ablations"),
    "fig8": ("Figure 8. The hyperparameters", "ablations"),
    "cost": ("Computational cost", "benchmarks"),
    "density": ("The gain against packing density", "ablations"),
    "paper_vs_code": ("The paper against its code", "paper_vs_code"),
    "recipe": ("The project's own recipe", "recipe"),
    "speed": ("Speed", "speed"),
    "your_data": ("Your data", "your_data"),
}
MARK = ".cfa-report"
_WRITTEN = (
    "index.html",
    "scorecard.json",
    "figures",
    "tables",
    "notebooks",
    "published",
    "evidence",
)
DPI = 170


@dataclass(frozen=True)
class Exhibit:
    """One figure, animation or table of the report."""

    item: str
    name: str
    caption: str
    files: list[str]  # relative to the report's folder; a picture's first is the one to show
    origin: str
    lines: list[list[str]] | None = None  # a table's cells


def default_out(profile: str) -> Path:
    """reports/local/<profile>: in the checkout if there is one, else in the working directory."""
    root = bundled("reports").parent
    return (root if (root / "pyproject.toml").exists() else Path()) / "reports" / "local" / profile


class ReportFolder:
    """Refuses a folder in which it would overwrite somebody else's files."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().resolve()
        taken = [name for name in _WRITTEN if (self.path / name).exists()]
        if self.path.is_file() or (taken and not (self.path / MARK).exists()):
            theirs = self.path.joinpath(*taken[:1])
            raise UserError(f"{theirs} is not part of a CFA report; choose another folder")
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / MARK).touch()

    def write(self, name: str, content: str | bytes) -> str:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise UserError(f"{name} lies outside the report's folder")
        file, content = self.path / name, content.encode() if isinstance(content, str) else content
        if file.suffix == ".ipynb":  # the one kind of output that people go on working in
            if file.exists() and not outputs.ours(self.path, [name]):
                copies = (file.with_suffix(f".edited-{n}.ipynb") for n in count(1))
                kept = file.rename(next(copy for copy in copies if not copy.exists()))
                print(f"{name} had been edited, and is kept as {kept.name}", file=sys.stderr)
            outputs.write(self.path, name, content)
            return name
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file) as scratch:
            scratch.write_bytes(content)
        return name

    def exhibit(
        self, item: str, name: str, content: "Figure | Table | bytes", caption: str, origin: str
    ) -> Exhibit:
        """Write a figure, a table or a GIF in each of its formats."""
        named("item", ITEMS, item)
        if not re.fullmatch(r"[\w-]+", name):
            raise UserError(f"{name!r} cannot name a file; use letters, digits, - and _")
        if isinstance(content, Table):
            texts = {"csv": content.csv(), "md": content.markdown(), "tex": content.latex()}
            files = [self.write(f"tables/{name}.{kind}", text) for kind, text in texts.items()]
            return Exhibit(item, name, caption, files, origin, content.lines)
        if isinstance(content, bytes):
            return Exhibit(
                item, name, caption, [self.write(f"figures/{name}.gif", content)], origin
            )
        files = [self.write(f"figures/{name}.{k}", _saved(content, k)) for k in ("png", "pdf")]
        return Exhibit(item, name, caption, files, origin)

    def list_for(self, notebook: str, exhibits: list[Exhibit]) -> None:
        """Each notebook keeps its own list, so that several can publish at once."""
        text = json.dumps([asdict(exhibit) for exhibit in exhibits], indent=1)
        self.write(f"published/{notebook}.json", text)


def published(folder: Path) -> dict[str, list[Exhibit]]:
    """What each notebook has published into a report's folder."""
    lists = sorted((folder / "published").glob("[!.]*.json"))
    return {file.stem: [Exhibit(**e) for e in json.loads(file.read_bytes())] for file in lists}


def _saved(figure: "Figure", kind: str) -> bytes:
    from matplotlib import rc_context

    content, undated = io.BytesIO(), {"CreationDate": None} if kind == "pdf" else {}
    with rc_context(style.settings()):
        figure.savefig(content, format=kind, dpi=DPI, metadata=undated, facecolor="white")
    if kind == "png":  # a palette makes it a third of the size; an octree keeps rare colours
        picture, content = Image.open(content).convert("RGB"), io.BytesIO()
        picture.quantize(256, Image.Quantize.FASTOCTREE).save(content, kind)
    return content.getvalue()
