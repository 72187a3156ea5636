"""Executed lessons as web pages that need no network and no kernel."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from typing import Any

import jinja2
import mistune
import pygments
from latex2mathml.converter import convert
from nbformat import NotebookNode
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from cfa_core.course.widget import RECORDING, WEB


class _Renderer(mistune.HTMLRenderer):
    def block_code(self, code: str, info: str | None = None) -> str:
        return pygments.highlight(code, get_lexer_by_name(info or "text"), HtmlFormatter())

    def inline_math(self, text: str) -> str:
        return convert(text)

    def block_math(self, text: str) -> str:
        formula, *tag = re.split(r"\\tag\{(.*)\}", text)
        number = f"<span>({escape(tag[0])})</span>" if tag else ""
        # Few fonts have the converter's choice of set minus.
        mathml = convert(formula, display="block").replace("&#x029F5;", "&#x2216;")
        return f'<div class="equation">{mathml}{number}</div>'

    def link(self, text: str, url: str, title: str | None = None) -> str:
        return super().link(text, re.sub(r"^(\w+)\.ipynb$", r"\1.html", url), title)


_markdown: Any = mistune.create_markdown(renderer=_Renderer(), plugins=["math", "table"])


@dataclass(frozen=True, eq=False)
class Page:
    file: str
    title: str
    question: str
    blocks: list[str | dict[str, Any]]  # HTML, or a widget's recording


def _blocks(cell: NotebookNode) -> Iterator[str | dict[str, Any]]:
    is_code = cell.cell_type == "code"
    html = _markdown(f"````python\n{cell.source}\n````" if is_code else cell.source)
    folded = {"setup", "parameters"}.intersection(cell.metadata.get("tags", []))
    yield (
        f'<details><summary class="note">{min(folded)}</summary>{html}</details>'
        if folded
        else html
    )
    for output in cell.get("outputs", []):
        data = output.get("data", {})
        if RECORDING in data:
            yield data[RECORDING]
        elif "image/png" in data:
            address = f"data:image/png;base64,{data['image/png']}"
            yield f'<img alt="What the code above draws" src="{address}">'
        elif "text/markdown" in data:
            yield _markdown(data["text/markdown"])
        elif "text/html" in data:
            yield data["text/html"]
        elif output.get("name") != "stderr":
            yield f'<pre class="printed">{escape(output.get("text") or data["text/plain"])}</pre>'


def render_site(lessons: dict[str, NotebookNode]) -> dict[str, str]:
    """A page for each lesson, whose first cell is its title and then its question, and an index."""
    pages = []
    for name, notebook in lessons.items():
        title, question, *_ = notebook.cells[0].source.split("\n\n")
        blocks = [block for cell in notebook.cells for block in _blocks(cell)]
        pages.append(Page(f"{name}.html", title.lstrip("# "), _markdown(question), blocks))
    cover = next((block for block in pages[0].blocks if str(block).startswith("<img")), "")
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(WEB), autoescape=True)
    colours = HtmlFormatter(style="friendly", nobackground=True).get_style_defs(".highlight")
    shared = {"pages": pages, "cover": cover, "colours": colours}
    render = templates.get_template("page.html").render
    return {"index.html": render(shared)} | {page.file: render(shared, page=page) for page in pages}
