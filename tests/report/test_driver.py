import json
import re
import subprocess
import sys
from dataclasses import replace
from urllib.parse import unquote

import nbformat
import pytest
from matplotlib.figure import Figure
from nbformat.v4 import new_code_cell, new_notebook

from cfa_core.errors import UserError
from cfa_core.files import bundled
from cfa_core.profiles import configure
from cfa_core.report import Experiment, ablations, driver, page, recipe
from cfa_core.report.study import stored_studies
from stored_runs import store_run, store_table3

QUICK = configure("quick")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Stands in for the project's own notebooks and stored reports."""
    for module in (driver, page):
        monkeypatch.setattr(module, "bundled", lambda name: tmp_path / "project" / name)
    (tmp_path / "project/notebooks/experiments").mkdir(parents=True)
    return tmp_path / "project"


def add_notebook(project, name, *sources):
    parameters = new_code_cell("profile = None\nout = None", metadata={"tags": ["parameters"]})
    notebook = new_notebook(cells=[parameters, *map(new_code_cell, sources)])
    notebook.metadata.kernelspec = {"name": "absent", "display_name": "", "language": "python"}
    nbformat.write(notebook, project / f"notebooks/experiments/{name}.ipynb")


def all_text(out):
    files = (file for file in out.rglob("*.*") if file.suffix not in (".png", ".pdf"))
    return "".join(file.read_text() for file in files)


def broken_links(index):
    links = set(re.findall(r'(?:href|src)="(?!#|data:)([^"]+)"', index.read_text()))
    return [link for link in links if not (index.parent / unquote(link)).exists()]


def test_records_alone_make_a_report_with_the_evidence_of_larger_profiles(tmp_path, project):
    store_table3(tmp_path / "runs", QUICK, classes=("<script>", "ship"))
    mini = configure("mini", tmp_path / "<i>photos")
    for seed, row, mAP in [(0, "hulls", 70), (0, "splitting", 73), (1, "splitting", 74)]:
        store_run(project / "reports/mini/runs", replace(ablations.row(mini, row), seed=seed), mAP)
    store_run(project / "reports/smoke/runs", configure("smoke"), 1)

    index = driver.report(tmp_path / "runs", tmp_path / "out")
    card = json.loads((tmp_path / "out/scorecard.json").read_text())
    assert [item["id"] for item in card["items"]] == ["fig8", *(f"table{n}" for n in range(1, 5))]
    assert all((index.parent / file).exists() for item in card["items"] for file in item["files"])
    splitting = {
        c["profile"]: c["verdict"] for c in card["claims"] if c["id"] == "table3-splitting"
    }
    assert splitting == {"quick": "reproduced", "mini": "unresolved"}
    assert not broken_links(index)
    assert "&lt;script&gt;" in index.read_text()
    assert not re.search("<script>|<i>photos|profile smoke", index.read_text())
    assert str(tmp_path) not in all_text(index.parent)


def test_runs_of_different_recipes_are_never_compared(tmp_path):
    store_table3(tmp_path, QUICK)
    store_run(tmp_path, configure("quick", steps=7), 1)
    store_run(tmp_path, replace(QUICK, seed=5), 1, finished=False)
    fuller, other = stored_studies(tmp_path)
    assert (list(fuller.row("cfa")), len(other.runs)) == ([0, 1, 2], 1)
    assert "7 steps" in other.origin


def test_a_report_from_records_does_not_import_torch(tmp_path):
    store_run(tmp_path / "runs", configure("paper-sku110k", "absent"), 50)
    code = "import sys; from cfa_core.report.driver import report; report(*sys.argv[1:]); "
    code += "sys.exit('torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, tmp_path / "runs", tmp_path / "out"])
    assert done.returncode == 0


@pytest.mark.parametrize("data", [None, "photos"])
def test_a_copy_has_pictures_only_of_generated_data(tmp_path, data):
    experiment = Experiment("heatmaps", "quick", out=tmp_path / "local")
    experiment.config = configure("quick", data)
    experiment.figure("fig7", Figure((1, 1)), "A caption.")
    run = store_run(tmp_path / "local/runs", experiment.config, 50)
    (run.folder / "model.safetensors").touch()
    index = driver.report(tmp_path / "local/runs", tmp_path / "copy")
    assert (tmp_path / "copy/figures/fig7.png").exists() == (data is None)
    assert not list(index.parent.rglob("*.safetensors")) and not broken_links(index)
    with pytest.raises(UserError, match="holds other runs"):
        driver.report(tmp_path / "copy/runs", tmp_path / "local")


def test_a_users_page_is_not_overwritten(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(UserError, match=r"index\.html is not part of a CFA report"):
        driver.reproduce("smoke", out=tmp_path)
    assert (tmp_path / "index.html").read_text() == "mine"


def test_mistakes_are_refused_before_anything_is_trained(tmp_path, project):
    add_notebook(project, "train")
    with pytest.raises(UserError, match="no notebook 'trian'"):
        driver.reproduce("smoke", out=tmp_path / "out", only=["trian"])
    with pytest.raises(UserError, match=r"train\.ipynb has no parameter steps"):
        driver.reproduce("smoke", out=tmp_path / "out", only=["train"], steps=3)
    assert not (tmp_path / "out/runs").exists()


def test_the_driver_knows_every_notebook_and_two_of_them_need_one_run(tmp_path):
    assert {path.stem for path in bundled("notebooks").glob("experiments/*.ipynb")} <= set(
        driver.NOTEBOOKS
    )
    experiment = Experiment("test", out=tmp_path / "out")
    needs = [driver.NOTEBOOKS[name](experiment) for name in ("train", "hull_evolution")]
    assert needs == [[QUICK], [QUICK]]


@pytest.mark.slow
def test_a_failing_notebook_is_named_and_the_others_are_kept(tmp_path, project):
    add_notebook(project, "speed", "open(out + '/absent')")
    add_notebook(
        project,
        "your_data",
        f"import sys; assert sys.executable == {sys.executable!r}",
        "from cfa_core.report import Experiment",
        "Experiment('your_data', profile, out=out).table('your_data', [{'a': 1}], 'It ran.')",
    )
    out = tmp_path / "a {folder}"
    with pytest.raises(UserError, match=r"speed\.ipynb failed in cell 3 \(open.*FileNotFound"):
        driver.reproduce("smoke", out=out, only=["speed", "your_data"])
    assert "It ran." in (out / "index.html").read_text()
    assert not broken_links(out / "index.html") + broken_links(out / "notebooks/your_data.html")
    assert str(tmp_path) not in all_text(out) and sys.prefix + "/" not in all_text(out)
    nbformat.validate(nbformat.read(out / "notebooks/speed.ipynb", 4))


def test_the_recipes_tables_come_from_records_and_reach_smaller_reports(tmp_path, project):
    plain, stored = configure("laptop", tmp_path / "photos"), project / "reports/laptop/recipe"
    trials = recipe.trials(configure("laptop", tmp_path / "photos", steps=60))
    for mAP, config in enumerate(trials.values(), 40):
        store_run(stored, config, mAP)
    for mAP, config in zip((61, 68, 60, 70, 59, 72), recipe.finals(plain), strict=True):
        store_run(stored, config, mAP)
    store_run(tmp_path / "runs", QUICK, 50)

    out = driver.report(tmp_path / "runs", tmp_path / "out").parent
    tried, result = (
        [line.split(",")[:2] for line in (out / "tables" / name).read_text().splitlines()[1:]]
        for name in ("recipe-trials-laptop.csv", "recipe-result-laptop.csv")
    )
    assert [float(mAP) for _, mAP in tried] == list(range(40, 40 + len(trials)))
    assert result == [["plain", "60.0 ± 1.0"], ["own", "70.0 ± 2.0"]]
    assert str(tmp_path) not in all_text(out)
