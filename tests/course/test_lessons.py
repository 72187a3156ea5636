import importlib
import re
from pathlib import Path

import nbformat
import pytest

from cfa_core.course import build_course
from cfa_core.course.build import lessons, tagged, with_solutions, without_solutions
from cfa_core.errors import UserError

ROOT = Path(__file__).parents[2]
each_lesson = pytest.mark.parametrize("path", lessons(), ids=lambda path: path.stem)


@each_lesson
def test_a_lesson_opens_with_a_question_and_has_no_outputs(path):
    lesson = nbformat.read(path, 4)
    nbformat.validate(lesson)
    assert lesson.cells[0].source.split("\n\n")[1].endswith("?")
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in lesson.cells)


@each_lesson
def test_the_two_copies_differ_in_three_exercises_and_nothing_else(path):
    lesson = nbformat.read(path, 4)
    pairs = zip(without_solutions(lesson).cells, with_solutions(lesson).cells, strict=True)
    changed = [(blank, solved) for blank, solved in pairs if blank != solved]
    assert len(changed) >= 3
    for blank, solved in changed:
        assert tagged(blank, "exercise") and "return ..." in blank.source
        assert "..." not in solved.source and "unfold" not in solved.source
        assert solved.source.splitlines()[-1] == blank.source.splitlines()[-1]


def test_the_table_of_equations_points_at_what_exists():
    rows = re.findall(r"^\| (\d+) \|(.*)", (ROOT / "docs/equations.md").read_text("utf-8"), re.M)
    assert [int(number) for number, _ in rows] == list(range(1, 16))
    for number, row in rows:
        _, functions, lesson, tests, _ = row.split(" |")
        text = (ROOT / re.search(r"\(\.\./(.*)\)", lesson)[1]).read_text("utf-8")
        assert rf"\\tag{{{number}}}" in text
        for name, file in re.findall(r"\[`(\w+)`\]\(\.\./(.*?)\.py\)", functions):
            assert hasattr(importlib.import_module(file.replace("/", ".")), name)
        for name, file in re.findall(r"\[(.*?)\]\(\.\./(.*?)\)", tests):
            assert f"def test_{name.replace(' ', '_')}(" in (ROOT / file).read_text("utf-8")


def test_a_students_answers_are_not_overwritten(tmp_path):
    answers = tmp_path / "student" / lessons()[0].name
    answers.parent.mkdir()
    answers.write_text("mine")
    with pytest.raises(UserError, match=answers.name):
        build_course(tmp_path)
    assert answers.read_text() == "mine"


@pytest.mark.slow
@pytest.mark.xdist_group("course")
@each_lesson
def test_only_the_solutions_folder_holds_solutions(course, path):
    def words(file):
        return re.sub(r"\W", "", re.sub(r"</?span.*?>|&\w+;|\\n", "", file.read_text("utf-8")))

    solutions = [c for c in nbformat.read(path, 4).cells if tagged(c, "solution")]
    for cell in solutions:
        solution = re.sub(r"\W", "", cell.source.partition("\n")[2])
        assert solution in words(course / "solutions" / path.name)
        assert solution not in words(course / "student" / path.name)
        assert solution not in words(course / "site" / f"{path.stem}.html")
