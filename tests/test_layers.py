"""Imports point one way, as in the table of docs/contributing.md."""

import ast
from pathlib import Path

import pytest

import cfa_core

PACKAGE = Path(cfa_core.__file__).parent
LAYERS = [
    ["ops"],
    ["model", "method", "data"],
    ["engine"],
    ["viz"],
    ["report"],
    ["course"],
    ["cli"],
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}


def imported_folders(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("cfa_core"):
            names = node.module.split(".")[1:2] or [alias.name for alias in node.names]
            yield from HEIGHT.keys() & names


@pytest.mark.parametrize("folder", HEIGHT)
def test_a_folder_imports_only_from_those_below_it(folder):
    used = {name for file in (PACKAGE / folder).rglob("*.py") for name in imported_folders(file)}
    assert not {name for name in used - {folder} if HEIGHT[name] >= HEIGHT[folder]}


def test_the_shared_modules_import_from_no_folder():
    upward = {file.stem for file in PACKAGE.glob("[!_]*.py") if any(imported_folders(file))}
    assert upward == {"drawable"}
