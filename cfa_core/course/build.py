"""From the lessons' one source to student notebooks, solutions and a static site.

A cell tagged `exercise` is a blank function and then its `check`. The next, tagged `solution`, is
folded away in JupyterLab: a line that says so, and the same function filled in.
"""

import logging
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbformat import NotebookNode

from cfa_core import outputs
from cfa_core.course.site import render_site
from cfa_core.errors import UserError
from cfa_core.files import bundled
from cfa_core.report.folder import ReportFolder
from cfa_core.report.notebooks import execute

log = logging.getLogger("cfa")


def lessons() -> list[Path]:
    return sorted((bundled("notebooks") / "lessons").glob("[0-9]*.ipynb"))


def tagged(cell: NotebookNode, tag: str) -> bool:
    return tag in cell.metadata.get("tags", [])


def without_solutions(lesson: NotebookNode) -> NotebookNode:
    copy = deepcopy(lesson)
    copy.cells = [cell for cell in copy.cells if not tagged(cell, "solution")]
    return copy


def with_solutions(lesson: NotebookNode) -> NotebookNode:
    """Each solution in the place of its blank, above the same check."""
    copy = deepcopy(lesson)
    for blank, solution in zip(copy.cells, copy.cells[1:], strict=False):
        if tagged(solution, "solution"):
            code, check = solution.source.partition("\n")[2], blank.source.splitlines()[-1]
            blank.source = f"{code}\n\n\n{check}"
    return without_solutions(copy)


def _clean(path: Path) -> NotebookNode:
    """A lesson without the outputs that someone may have saved into it."""
    lesson = nbformat.read(path, 4)
    lesson.metadata.pop("widgets", None)
    for cell in lesson.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    return lesson


def _executed(path: Path) -> NotebookNode:
    log.info("running %s", path.name)
    with TemporaryDirectory() as scratch:
        if failure := execute(path, {}, ReportFolder(Path(scratch)), {}):
            raise UserError(failure)
        return nbformat.read(Path(scratch) / "notebooks" / path.name, 4)


def write_course(out: Path, overwrite: bool) -> Path:
    files = {}
    for path in lessons():
        files[f"student/{path.name}"] = nbformat.writes(without_solutions(_clean(path)))
        files[f"solutions/{path.name}"] = nbformat.writes(with_solutions(_clean(path)))
    pages = [f"site/{name}.html" for name in ("index", *(path.stem for path in lessons()))]
    outputs.check_free(out, [*files, *pages], overwrite)
    out.mkdir(parents=True, exist_ok=True)  # fails now if it must, and not after the lessons ran
    site = render_site({path.stem: without_solutions(_executed(path)) for path in lessons()})
    for name, text in (files | {f"site/{name}": page for name, page in site.items()}).items():
        outputs.write(out, name, f"{text}\n".encode())
    return out / pages[0]
