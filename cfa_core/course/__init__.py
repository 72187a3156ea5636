"""What the lessons need beside the method itself, and the builder of the course."""

from cfa_core.course import widgets
from cfa_core.course.build import build_course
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
