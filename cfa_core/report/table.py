"""A table of text, written as CSV, Markdown, LaTeX and HTML so that every cell stays text."""

import csv
import html
import io
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

MISSING = "–"
_NUMERIC = re.compile(r"[-+\d.,%±\s]+")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
    | {"±": r"$\pm$", "×": r"$\times$", "·": r"$\cdot$", "γ": r"$\gamma$", "Δ": r"$\Delta$"}
    | {"Σ": r"$\Sigma$", "✓": r"$\surd$", "⁺": "$^+$", "²": "$^2$", "−": "$-$", MISSING: "--"}
)


@dataclass(frozen=True)
class Table:
    lines: list[list[str]]  # the first is the header

    @classmethod
    def of(cls, rows: Iterable[Mapping[str, object]]) -> "Table":
        """From one dictionary a row. A float gets two decimals; None or no entry becomes a dash."""
        rows = list(rows)
        header = list(dict.fromkeys(name for row in rows for name in row))
        return cls.of_lines([header, *([row.get(name) for name in header] for row in rows)])

    @classmethod
    def of_lines(cls, lines: Iterable[Iterable[object]]) -> "Table":
        return cls([[_text(value) for value in line] for line in lines])

    @property
    def numeric(self) -> list[bool]:
        """Which columns hold numbers, and so are set flush right."""
        return [
            all(cell == MISSING or _NUMERIC.fullmatch(cell) for cell in column[1:])
            for column in zip(*self.lines, strict=True)
        ]

    def csv(self) -> str:
        def inert(cell: str) -> str:  # a spreadsheet would run it as a formula
            risky = cell.startswith(("=", "+", "-", "@")) and not _NUMERIC.fullmatch(cell)
            return f"'{cell}" if risky else cell

        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(inert, line) for line in self.lines)
        return text.getvalue()

    def markdown(self) -> str:
        lines = [[re.sub(r"[\\`*_\[\]<>|$&~]", r"\\\g<0>", c) for c in line] for line in self.lines]
        lines.insert(1, ["--:" if numeric else ":--" for numeric in self.numeric])
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def latex(self) -> str:
        head, *body = (
            " & ".join(c.translate(_LATEX) for c in line) + r" \\" for line in self.lines
        )
        columns = "".join("r" if numeric else "l" for numeric in self.numeric)
        parts = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", head, r"\hline", *body, r"\hline"]
        return "\n".join([*parts, r"\end{tabular}", ""])

    def _repr_html_(self) -> str:
        sides = [' class="number"' if numeric else "" for numeric in self.numeric]

        def tagged(tag: str, line: list[str]) -> str:
            pairs = zip(sides, map(html.escape, line), strict=True)
            return "<tr>" + "".join(f"<{tag}{side}>{c}</{tag}>" for side, c in pairs) + "</tr>"

        body = "".join(tagged("td", line) for line in self.lines[1:])
        return f"<table><thead>{tagged('th', self.lines[0])}</thead><tbody>{body}</tbody></table>"

    def __repr__(self) -> str:
        return self.markdown()


def _text(value: object) -> str:
    if value is None:
        return MISSING
    return f"{value:.2f}" if isinstance(value, float) else " ".join(str(value).split())
