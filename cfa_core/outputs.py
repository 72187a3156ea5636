"""Writes results into a user's folder, replacing only what an earlier call left there unchanged."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from cfa_core.errors import UserError
from cfa_core.files import replacing

_LEDGER = ".cfa-written"  # a digest of each file written to the folder


def escape(name: str) -> str:
    """Percent-encode what some file system would take for more than text."""
    return re.sub(r'[\x00-\x1f%/\\:*?"<>|]', lambda found: quote(found[0], safe=""), name)


def check_free(out: Path, names: list[str], overwrite: bool) -> None:
    if out.exists() and not out.is_dir():
        raise UserError(f"{out}: is a file; the results need a folder")
    for name in names:
        if len(name.encode(errors="replace")) > 240:
            raise UserError(f"{name[:60]}...: is too long for a file name")
    present = {name for name in names if (out / name).exists()}
    if not overwrite and (foreign := sorted(present - ours(out, present))):
        raise UserError(
            f"{out / foreign[0]}: exists, and is not an earlier result;"
            " choose another folder, or replace it with --force"
        )


def ours(out: Path, names: Iterable[str]) -> set[str]:
    """Those of the files that are as `write` left them."""
    ledger = out / _LEDGER
    digests = set(ledger.read_text().split()) if ledger.exists() else set()
    files = (name for name in names if (out / name).is_file())
    return {name for name in files if _digest(name, (out / name).read_bytes()) in digests}


def write(out: Path, name: str, content: bytes) -> Path:
    (out / name).parent.mkdir(parents=True, exist_ok=True)
    with (out / _LEDGER).open("a") as ledger:
        ledger.write(f"{_digest(name, content)}\n")
    with replacing(out / name) as scratch:
        scratch.write_bytes(content)
    return out / name


def _digest(name: str, content: bytes) -> str:
    digest = hashlib.sha256(ascii(name).encode())
    digest.update(content)
    return digest.hexdigest()
