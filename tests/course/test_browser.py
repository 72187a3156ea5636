import json
import os
import re
import secrets
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect

from cfa_core.course.build import lessons

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("course")]
expect.set_options(timeout=120_000)
WIDGETS = {"01": 2, "02": 1, "03": 2, "04": 1}


@pytest.mark.parametrize("name", ["index", *(path.stem for path in lessons())])
def test_a_page_works_without_a_network_or_a_kernel(course, page, name):
    page.goto((course / "site" / f"{name}.html").as_uri())
    assert not re.search(r"\$|\\[a-z]{3}", page.inner_text("main"))  # no maths is left as TeX
    for link in page.locator("a").all():
        assert (course / "site" / link.get_attribute("href")).exists()
    recordings = page.locator(".recording").all()
    assert len(recordings) == WIDGETS.get(name[:2], 0)
    for recording in recordings:
        assert recording.locator("polyline").count() > 1
        for slider in recording.locator("input").all():
            before = recording.locator(".stage").inner_html()
            slider.press("End" if slider.input_value() == "0" else "Home")
            assert recording.locator(".stage").inner_html() != before
    assert page.errors == page.outside == []


def test_the_site_answers_play_and_a_click(course, page):
    page.goto((course / "site/02_ciou.html").as_uri())
    page.get_by_role("button", name="Play").click()
    expect(page.locator(".recording output")).to_contain_text("CIoU 0.")
    page.goto((course / "site/03_the_detector.html").as_uri())
    page.locator("svg[data-click=click]").click(position={"x": 3, "y": 3})
    expect(page.locator(".recording output").first).to_contain_text("Location (0, 0)")


@pytest.fixture
def lab(course, tmp_path):
    """The address of the student's lesson 2 in a JupyterLab that shares nothing with the user's."""
    token, homes = secrets.token_hex(), ("CONFIG", "DATA", "RUNTIME")
    private = {f"JUPYTER_{name}_DIR": str(tmp_path / name) for name in homes}
    (tmp_path / "lesson.ipynb").write_bytes((course / "student/02_ciou.ipynb").read_bytes())
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
        f"--IdentityProvider.token={token}",
        f"--ServerApp.root_dir={tmp_path}",
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(command, env=os.environ | private) as server:
        try:
            while not (found := list(tmp_path.glob("RUNTIME/jpserver-*-open.html"))):
                assert server.poll() is None
                time.sleep(0.2)
            about = json.loads(next(found[0].parent.glob("jpserver-*.json")).read_text())
            yield f"{about['url']}lab/tree/lesson.ipynb?token={token}"
        finally:
            server.terminate()


def test_dragging_a_point_in_jupyterlab_changes_the_value(lab, page):
    page.goto(lab)
    page.set_default_timeout(120_000)
    page.wait_for_function("""() => {
        const kernel = window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel;
        return kernel?.connectionStatus === "connected" && kernel.status === "idle";
    }""")
    page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells') }")
    page.wait_for_function(
        "jupyterapp.shell.currentWidget.content.widgets.at(-1).model.executionCount"
    )
    page.evaluate("""() => {
        const { content } = jupyterapp.shell.currentWidget;
        const shows = (cell) => cell.model.sharedModel.source.includes("widgets.ciou(");
        content.scrollToItem(content.widgets.findIndex(shows), "start");
    }""")
    value, point = page.locator(".stage output"), page.locator("circle[data-drag=points]").nth(3)
    expect(value).to_contain_text("IoU 0.000")
    point.hover()
    at = point.bounding_box()
    page.mouse.down()
    page.mouse.move(at["x"] + 200, at["y"], steps=5)
    page.mouse.up()
    expect(value).not_to_contain_text("IoU 0.000")

    page.get_by_role("button", name="Play", exact=True).click()
    expect(value).to_contain_text(re.compile(r"CIoU 0\.[5-9]"))
    assert page.outside == []
