"""Finding files in the folders that users have: cluttered, linked, and moved between machines."""

import os
from pathlib import Path, PureWindowsPath


def walk(folder: Path, _above: frozenset[Path] = frozenset()) -> list[Path]:
    """The files in and below `folder`, by name. Follows links, and leaves hidden clutter out."""
    real = folder.resolve()
    if real in _above:
        return []
    files = []
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if not entry.name.startswith((".", "__MACOSX")):
            path = folder / entry.name
            files += walk(path, _above | {real}) if entry.is_dir() else [path]
    return files


def places(written: str, folder: Path) -> list[Path]:
    """Where a path from a file in `folder` may lead: as written, then its ever shorter tails."""
    path = PureWindowsPath(written)  # takes either kind of slash
    parts = path.parts[bool(path.anchor) :]
    tails = [folder.joinpath(*parts[start:]) for start in range(len(parts))]
    return list(dict.fromkeys([folder / path.as_posix(), *tails]))
