import nbformat
import pytest

from cfa_core.files import bundled
from cfa_core.report.driver import NOTEBOOKS


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_an_experiment_has_its_parameters_and_no_outputs(name):
    cells = nbformat.read(bundled("notebooks") / "experiments" / f"{name}.ipynb", 4).cells
    (parameters,) = [cell for cell in cells if "parameters" in cell.metadata.get("tags", [])]
    assert all(f"{each} = " in parameters.source for each in ("profile", "data", "out"))
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)
