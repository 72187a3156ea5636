"""Executes a notebook by papermill, and keeps the result in a form that can be published."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

from cfa_core.errors import UserError
from cfa_core.files import bundled
from cfa_core.report.folder import ReportFolder
from cfa_core.report.page import notebook_page


def check_parameters(path: Path, parameters: Mapping[str, Any]) -> None:
    """papermill only warns of a name that the notebook lacks, and then runs the wrong thing."""
    import papermill  # two seconds that a report from records need not pay

    if not path.exists():
        raise UserError(f"the notebook {path} is missing")
    if unknown := parameters.keys() - papermill.inspect_notebook(_literal(path)).keys():
        raise UserError(f"notebook {path.name} has no parameter {', '.join(sorted(unknown))}")


def execute(
    path: Path, parameters: Mapping[str, Any], folder: ReportFolder, environment: Mapping[str, str]
) -> str | None:
    """Write notebooks/<name>.ipynb and .html, as far as it ran. Say where it failed, if it did."""
    import nbformat
    import papermill
    from jupyter_client import AsyncKernelManager
    from jupyter_client.kernelspec import KernelSpecManager

    class OwnKernel(AsyncKernelManager):
        """This interpreter, whatever kernels are installed."""

        def __init__(self, **options: Any) -> None:
            super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)
            if os.name == "posix":  # private sockets, in place of ports that any user can reach
                self.transport, self.ip = "ipc", f"{scratch}/kernel"

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            await super().start_kernel(env={**os.environ, **environment}, **options)

    with TemporaryDirectory() as scratch:
        executed, cause = Path(scratch) / path.name, None
        try:
            papermill.execute_notebook(
                _literal(path),
                _literal(executed),
                dict(parameters),
                kernel_name="python3",
                language="python",
                progress_bar=False,
                kernel_manager_class=OwnKernel,
                extra_arguments=["--log-level=CRITICAL"],  # it logs its own shutdown as an error
            )
        except papermill.PapermillExecutionError as error:
            cause = f"{error.ename}: {error.evalue}"
        except RuntimeError as error:  # the kernel died, or never started
            cause = str(error)
        notebook = nbformat.read(executed if executed.exists() else path, 4)

    failure = cause and f"notebook {path.name} failed{_where(notebook)}: {cause}"
    for part in (notebook, *notebook.cells):
        for key in ("papermill", "execution", "widgets"):  # paths, times and bulk
            part.metadata.pop(key, None)
    notebook = _without(_machine_paths(folder.path, parameters.get("data")), notebook)
    folder.write(f"notebooks/{path.name}", nbformat.writes(nbformat.from_dict(notebook)))
    folder.write(f"notebooks/{path.stem}.html", notebook_page(path.stem, notebook))
    return failure


def _literal(path: Path) -> str:
    """papermill fills in the braces of a path."""
    return str(path).replace("{", "{{").replace("}", "}}")


def _where(notebook: Any) -> str:
    ran = [cell for cell in notebook.cells if cell.get("execution_count")]
    if not ran:
        return ""
    return f" in cell {ran[-1].execution_count} ({ran[-1].source.strip().splitlines()[0][:60]})"


def _machine_paths(out: Path, data: str | None) -> dict[str, str]:
    """What stands in for each, the longest first since they nest."""
    homes = (sys.prefix, sys.base_prefix, bundled("notebooks").parent, Path.home(), gettempdir())
    paths = {f"{home}{os.sep}": "" for home in homes} | {str(out): "."}
    paths |= {data: Path(data).name} if data else {}
    return {path: paths[path] for path in sorted(paths, key=len, reverse=True) if len(path) > 3}


def _without(paths: dict[str, str], value: Any) -> Any:
    if isinstance(value, dict):
        return {k: v if k.startswith("image/") else _without(paths, v) for k, v in value.items()}
    if isinstance(value, list):
        return [_without(paths, item) for item in value]
    if isinstance(value, str):
        for path, stand_in in paths.items():
            value = value.replace(path, stand_in)
    return value
