"""Marks an answer to an exercise, and says what is wrong with a wrong one."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from html import escape
from typing import Any

import numpy as np

from cfa_core.course.exercises import EXERCISES
from cfa_core.course.sketch import Sketch
from cfa_core.course.widget import Widget
from cfa_core.errors import UserError
from cfa_core.profiles import named
from cfa_core.viz import style
from cfa_core.viz.draw import around, array


@dataclass(frozen=True)
class Verdict:
    passed: bool
    message: str
    # For each case: its description, its arguments, the right result and the learner's.
    rows: list[tuple[str, tuple, Any, Any]] = field(default_factory=list, repr=False)

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><td>{_picture(arguments)}</td><td>{escape(case)}{_inputs(arguments)}</td><td>{_show(right)}</td>"
            f"<td>{_show(given)}</td><td>{'✓' if _same(given, right) else '✗'}</td></tr>"
            for case, arguments, right, given in self.rows
        )
        head = "<tr><th></th><th>case</th><th>expected</th><th>yours</th><th></th></tr>"
        return (
            f'<style>{Widget._css}</style><div class="cfa verdict" data-passed="{self.passed}">'
            f"<output>{escape(self.message)}</output><table>{head}{rows}</table></div>"
        )


def check(answer: Callable[..., Any]) -> Verdict:
    """Try a function on the cases of the exercise that has its name. Its errors stop nothing."""
    exercise = named("exercise", EXERCISES, answer.__name__)
    rows, failure = [], ""
    for case, arguments in exercise.cases.items():
        try:
            given = answer(*deepcopy(arguments))
        except Exception as error:  # whatever a learner's code raises is part of the feedback
            cause = error if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
            given, failure = None, failure or f"It fails on {case}: {cause}"
        rows.append((case, arguments, exercise.right(*arguments), given))

    wrong = [(case, right, given) for case, _, right, given in rows if not _same(given, right)]
    if not wrong:
        return Verdict(True, f"Correct on all {len(rows)} cases.", rows)
    if failure or all(given is None or given is ... for *_, given in rows):
        return Verdict(False, failure or "Not solved yet: replace the ... and run again.", rows)
    for hint, mistake in exercise.mistakes.items():
        if all(_same(given, mistake(*arguments)) for _, arguments, _, given in rows):
            return Verdict(False, f"Not yet. {hint}", rows)
    case, right, given = wrong[0]
    said = f"Not yet. For {case}, expected {_text(right)} but got {_text(given)}."
    return Verdict(False, said, rows)


def _numbers(value: Any) -> np.ndarray | None:
    try:
        if isinstance(value, list | tuple):
            return np.array([array(item) for item in value], float)
        return None if value is None else array(value).astype(float)
    except (TypeError, ValueError):
        return None


def _same(given: Any, right: Any) -> bool:
    ours, theirs = _numbers(right), _numbers(given)
    if ours is None or theirs is None:
        return isinstance(given, str) and given == right
    return ours.shape == theirs.shape and np.allclose(theirs, ours, rtol=1e-3, atol=1e-4)


def _text(value: Any) -> str:
    if (numbers := _numbers(value)) is None or isinstance(value, bool):
        return "nothing" if value is None or value is ... else f"{value!r:.60}"
    if numbers.size > 10:
        return f"shape {list(numbers.shape)}, starting {_text(numbers.flat[:3])}"
    text = np.array2string(numbers, separator=", ", formatter={"float": "{:.4g}".format})
    return text.replace("\n", "")


def _inputs(arguments: tuple) -> str:
    """Arguments that are few enough to work through by hand."""
    few = all(numbers is not None and numbers.size <= 10 for numbers in map(_numbers, arguments))
    return f"<br><small>{escape('; '.join(map(_text, arguments)))}</small>" if few else ""


def _show(value: Any) -> str:
    numbers = _numbers(value)
    drawn = _picture((numbers,)) if numbers is not None and numbers.size > 10 else ""
    return drawn + escape(_text(value))


def _picture(values: tuple) -> str:
    """Whatever among the values is a point or a few shapes, drawn together."""
    shapes = [xy for xy in map(_numbers, values) if xy is not None and xy.shape[-1:] == (2,)]
    shapes = [xy for xy in shapes if xy.size < 60 and np.isfinite(xy).all()]
    if not any(xy.ndim > 1 for xy in shapes):
        return ""
    everything = np.concatenate([xy.reshape(-1, 2) for xy in shapes])
    sketch = Sketch(around(everything, 0.1 * np.ptp(everything, axis=0).max() + 1e-3))
    for xy in shapes:
        if xy.ndim > 1:
            sketch.hulls(xy, style.TRUTH if xy.shape[-2] == 4 else style.POSITIVE, 0.2)
        if xy.ndim == 1 or xy.shape[-2] != 4:
            sketch.points(xy, size=12)
    return "".join(sketch.markup())
