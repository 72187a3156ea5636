import csv
import io
import re

import mistune

from cfa_core.report.table import Table

NAMES = ["<b>a</b>", "x|y", "50%_of&$1", "=1+1", 'say "a,b"', "back\\slash", "*star*"]
TABLE = Table.of({"name": name, "gain": "+1.50 ± 0.20", "AP": 1 / 3} for name in NAMES)


def cells(html):
    return re.findall(r"<td[^>]*>(.*?)</td>", html)


def test_csv_reads_back_and_holds_no_formula():
    lines = list(csv.reader(io.StringIO(TABLE.csv())))[1:]
    assert [line[0] for line in lines] == [name.replace("=", "'=") for name in NAMES]
    assert lines[0][1:] == ["+1.50 ± 0.20", "0.33"]


def test_markdown_renders_to_the_same_text_as_html():
    assert cells(mistune.html(TABLE.markdown())) == cells(TABLE._repr_html_())
    assert "<b>" not in TABLE._repr_html_()


def test_latex_is_escaped():
    assert r"50\%\_of\&\$1 & +1.50 $\pm$ 0.20 & 0.33 \\" in TABLE.latex()
    assert r"back\textbackslash{}slash" in TABLE.latex()
    assert TABLE.latex().startswith(r"\begin{tabular}{lrr}")


def test_a_missing_value_is_a_dash():
    assert Table.of([{"a": 1}, {"a": None, "b": 2}]).lines == [["a", "b"], ["1", "–"], ["–", "2"]]
