from itertools import pairwise

import nbformat
import pytest
import torch

from cfa_core.course import check
from cfa_core.course.build import lessons, tagged
from cfa_core.course.exercises import EXERCISES
from cfa_core.errors import UserError

# A slip in the lesson's own solution (this text becomes that), and what the check has to say.
SLIPS = [
    ("polygon_area", " / 2", "", "parallelogram"),
    ("polygon_area", "abs(", "(", "other way round"),
    ("is_inside", " or max(sides) < 0", "", "either side"),
    ("is_inside", "range(len", "range(1, len", "beyond the last edge"),
    ("smallest_rectangle_area", "edge / edge.norm()", "torch.tensor([1.0, 0])", "upright"),
    ("empty_share", "convex_hull", "envelope", "upright box"),
    (
        "empty_share",
        "1 - union.area / union.convex_hull.area",
        "union.convex_hull.area / union.area - 1",
        "area of R",
    ),
    ("area_gradient", "[y, -x]", "[-y, x]", "inwards"),
    ("area_gradient", " / 2", "", "half its base"),
    ("descend", "points - rate", "points + rate", "climbs"),
    ("descend", "ops.ciou", "ops.iou", "That is IoU"),
    ("to_pixels", "[column, row]", "[row, column]", "x comes from the column"),
    ("to_pixels", "+ offsets)", "+ offsets / stride)", "in strides too"),
    ("focal", "0.75", "0.25", "weighted by 0.75"),
    ("focal", "weight * error**2 * ", "", "plain cross-entropy"),
    ("suppress", "in kept", "in range(4) if scores[other] > scores[index]", "removes nothing"),
    ("suppress", "scores.argsort(descending=True)", "torch.arange(4)", "falling score"),
    ("slope", "- loss * 2", "- 0 * 2", "product rule"),
    ("slope", "- loss * 2", "+ loss * 2", "negative"),
    ("coefficient", ".clamp(min=0)", "", "count as 0"),
    ("coefficient", "    overlap =", "    gamma = 1\n    overlap =", "γ is missing"),
    ("set_loss", "[losses < ERFC_PEAK]", "", "leave them out"),
    ("set_loss", ".mean()", ".sum() / len(losses)", "positives only"),
    ("blocks_for", " + threads_per_block - 1", "", "without a thread"),
    ("blocks_for", " - 1", "", "spare"),
    ("hull_areas", "if (row >= rows) return;", "", "past the last row"),
    ("hull_areas", "blockIdx.x * blockDim.x + ", "", "172 of 300 rows were never written"),
    ("hull_areas", " + row * 18", "", "first hull"),
    ("coverage", "box.area", "hull.area", "not the hull's"),
    ("turning_point", "f(losses) * losses", "f(losses)", "largest at 0"),
    ("turning_point", "losses[(f(losses) * losses).argmax()]", "max(f(losses) * losses)", "height"),
    ("interval", "stats.t.ppf(0.975, len(gaps) - 1)", "1.96", "Student's t"),
    ("interval", "std()", "std(correction=0)", "n - 1"),
    ("verdict", "seeds < 3 or ", "", "Two seeds"),
    ("verdict", "    if seeds", "    low = high = (low + high) / 2\n    if seeds", "its middle"),
]


@pytest.fixture(scope="module")
def exercises():
    """By name: the blank, the solution, and the lesson's imports and helpers that they may use."""
    found = {}
    for path in lessons():
        cells, names = nbformat.read(path, 4).cells, {}
        for cell, after in pairwise(cells):
            if tagged(cell, "setup"):
                exec(cell.source.replace("style.use()", ""), names)
            elif cell.source.startswith(("def side(", "def hull_of(", "SOURCE =")):
                exec(cell.source.split("\n\n\n")[0].split("\nkernel =")[0], names)
            elif tagged(cell, "exercise"):
                blank, _, name = cell.source.rpartition("check(")
                found[name.rstrip(")")] = blank, after.source, names
    return found


def marked(name, source, names):
    scope = dict(names)
    exec(source, scope)
    return check(scope[name])


def test_every_exercise_is_in_a_lesson_and_has_a_slip(exercises):
    assert set(exercises) == set(EXERCISES) == {name for name, *_ in SLIPS}


@pytest.mark.parametrize("name", EXERCISES)
def test_a_check_passes_the_solution_and_fails_the_blank(exercises, name):
    blank, solution, names = exercises[name]
    solved, unsolved = marked(name, solution, names), marked(name, blank, names)
    assert solved.passed, solved.message
    assert "✗" not in solved._repr_html_()
    assert not unsolved.passed and "Not solved yet" in unsolved.message


@pytest.mark.parametrize(("name", "right", "wrong", "hint"), SLIPS, ids=[s[3] for s in SLIPS])
def test_a_check_names_a_typical_mistake(exercises, name, right, wrong, hint):
    _, solution, names = exercises[name]
    verdict = marked(name, solution.replace(right, wrong), names)
    assert not verdict.passed and hint in verdict.message


@pytest.mark.parametrize("result", ["<b>", [1, [2]], {}, torch.full((9, 2), torch.nan), object()])
def test_any_result_is_shown_as_text_beside_the_expected_one(result):
    def polygon_area(corners):
        return result

    verdict = check(polygon_area)
    assert "expected 480" in verdict.message and "<b>" not in verdict._repr_html_()


def test_an_answer_that_raises_or_edits_its_input_spoils_nothing():
    def polygon_area(corners):
        corners *= 0
        return 1 / 0

    assert "ZeroDivisionError" in check(polygon_area).message
    assert check(polygon_area).rows[0][2] == 480


def test_a_renamed_function_is_told_the_names():
    with pytest.raises(UserError, match="polygon_area"):
        check(lambda corners: 0)
