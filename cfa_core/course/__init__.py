"""What the lessons need beside the method itself, and the builder of the course."""

from pathlib import Path

from cfa_core.course import widgets
from cfa_core.course.checks import check
from cfa_core.course.kernel import Kernel
from cfa_core.course.materials import lesson_detector, lesson_scene, show_source
from cfa_core.course.sketch import Sketch
from cfa_core.course.widget import Widget

__all__ = [
    "Kernel",
    "Sketch",
    "Widget",
    "build_course",
    "check",
    "lesson_detector",
    "lesson_scene",
    "show_source",
    "widgets",
]


def build_course(out: Path, overwrite: bool = False) -> Path:
    """Run every lesson, write out/site, out/student and out/solutions, and return the site's index.

    An earlier build is replaced, but a file that someone has edited only with `overwrite`.
    """
    from cfa_core.course import build  # takes seconds, which a lesson should not pay

    return build.write_course(Path(out), overwrite)
