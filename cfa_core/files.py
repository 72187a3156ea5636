"""Where the project's own files are, and how it writes a file without ever leaving half of one."""

import ast
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path


def bundled(name: str) -> Path:
    """The top-level folder `name` (kernels, notebooks, reports), in a wheel or in a checkout."""
    package = Path(__file__).parent
    installed = package / "bundled" / name
    return installed if installed.is_dir() else package.parent / name


def cache_folder() -> Path:
    """Where downloads and whatever can be made again are kept: $CFA_CACHE, or the user's cache."""
    return Path(os.environ.get("CFA_CACHE") or user_cache_path("cfa"))


@cache
def code_digest(*parts: str) -> str:
    """Changes with the code of these modules or subpackages, but not with comments or layout."""
    digest, package = hashlib.sha256(), Path(__file__).parent
    for part in parts:
        for path in sorted((package / part).glob("*.py")) or [package / part]:
            tree = ast.parse(path.read_bytes())
            for node in ast.walk(tree):
                if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                    node.value.value = ""  # a docstring
            digest.update(ast.unparse(tree).encode())
    return digest.hexdigest()[:16]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once it is wholly on disk."""
    scratch = path.with_name(f".partial-{path.name}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)
