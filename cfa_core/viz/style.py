"""One look for every figure and widget. Importing this changes nothing; `use` does.

The colours are Okabe and Ito's, which stay apart under colour blindness, some brightened to stand
out on imagery. Roles differ by line or marker as well, so they survive a grey print.
"""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Look:
    """How one role is drawn, and what a legend calls it."""

    label: str
    colour: str
    line: Literal["solid", "dashed", "dashdot", "dotted", "none"] = "solid"
    marker: str = "o"
    width: float = 1.2


TRUTH = Look("ground truth", "#00c592", "dashed", "", 1.0)
POSITIVE = Look("positive hull", "#ffa600")
NEGATIVE = Look("negative hull", "#56b4e9", "dotted", "X")
SECOND = Look("positive hull of a neighbour", "#f06eb8", "dashdot", "s")
POINT = Look("feature point", "#ffffff", "none")
LOCATION = Look("location", "#f0e442", "none", "P")

INK, GREY = "#22262b", "#8a9099"
SERIES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", INK)  # on white
LINES = ("solid", "dashed", "dashdot", "dotted")
CLASS_COLOURS = ("#f0e442", "#ff7ac6", "#3ec1ff", "#ff6a3d", "#9aa3ad", "#b79cff", "#ffa600")
HEAT = "magma"
COLUMN, PAGE = 3.4, 7.0  # inches: the widths of a two-column paper

_RC = {
    "figure.figsize": (COLUMN * 1.3, COLUMN * 0.85),
    "figure.dpi": 120,
    "figure.constrained_layout.use": True,
    "font.size": 8,
    "axes.titlesize": 8.5,
    "figure.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "grid.color": "#e4e6ea",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "image.cmap": HEAT,
    "pdf.fonttype": 42,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
}


def settings() -> dict[Any, Any]:
    """The style as matplotlib's rcParams."""
    from matplotlib.rcsetup import cycler

    return {**_RC, "axes.prop_cycle": cycler(color=SERIES)}


def use() -> None:
    """Draw every later figure of this process in the project's style."""
    import matplotlib

    matplotlib.rcParams.update(settings())


def class_colour(label: int) -> str:
    return CLASS_COLOURS[label % len(CLASS_COLOURS)]


def literal(text: str) -> str:
    """A class or file name as matplotlib must be given it, lest it read `$...$` as mathematics."""
    return text.replace("$", r"\$")
