"""Building DOTA-mini from its public source: iSAID's outlines on 512-pixel tiles of DOTA."""

import csv
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from cfa_core.errors import UserError
from cfa_core.files import cache_folder, replacing

SOURCE = (
    "https://raw.githubusercontent.com/mihajlov39547/iSAID-Sliced-512/"
    "a9db8880a048bbf0505c35bb1bc50fccc1f4770e"
)
MANIFEST = Path(__file__).with_name("dota_mini.csv")  # each tile's split, path and checksums
TERMS = """\
DOTA-mini is for academic use only: commercial use is prohibited, and images from Google Earth
also fall under Google Earth's terms. Images: DOTA (Xia et al., 2018). Outlines: iSAID (Waqas
Zamir et al., 2019), tiled by Marko Mihajlovic. The boxes are fitted to those outlines, so scores
on them do not compare with DOTA's leaderboard.
"""
_TILE = 512
# The source's own class list is wrong; these are what its ids stand for. Others are left out.
_CLASSES = {
    "0": "small-vehicle",
    "1": "large-vehicle",
    "7": "plane",
    "8": "storage-tank",
    "9": "ship",
    "13": "tennis-court",
}


def get_dota_mini(
    out: Path | None = None, url: str | None = None, manifest: Path = MANIFEST
) -> Path:
    """The folder of DOTA-mini, built first if need be. An interrupted call resumes.

    The source is `url`, else $CFA_DOTA_MINI_URL, else the public repository.
    """
    out = Path(out or cache_folder() / "dota-mini")
    tiles = list(csv.DictReader(manifest.read_text().splitlines()))
    if _is_whole(out, tiles):
        return out
    from filelock import FileLock

    mark = out / ".dota-mini"  # tells a build of ours from a folder of the user's
    if out.exists() and not mark.exists() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"{out}: holds something other than DOTA-mini; choose another folder")
    out.mkdir(parents=True, exist_ok=True)
    mark.touch()
    with FileLock(out / ".lock"):
        if not _is_whole(out, tiles):
            _build(out, tiles, (url or os.environ.get("CFA_DOTA_MINI_URL") or SOURCE).rstrip("/"))
    return out


def _files(folder: Path, tile: dict[str, str]) -> tuple[Path, Path]:
    split, name = folder / tile["split"], tile["name"]
    return split / f"images/{name}.jpg", split / f"labelTxt/{name}.txt"


def _is_whole(out: Path, tiles: list[dict[str, str]]) -> bool:
    return all(file.exists() for tile in tiles for file in _files(out, tile))


def _build(out: Path, tiles: list[dict[str, str]], url: str) -> None:
    import pooch
    from tqdm.auto import tqdm

    staging = out / ".partial"  # hidden from the readers until every tile is there
    splits = {tile["split"] for tile in tiles}
    staging.mkdir(exist_ok=True)
    for split in splits:
        if (out / split).exists():  # a set that has lost files is repaired
            (out / split).rename(staging / split)
    print(f"Fetching {len(tiles):,} tiles into {out}.\n{TERMS}", end="", file=sys.stderr)
    pooch.get_logger().setLevel("WARNING")
    with ThreadPoolExecutor(8) as pool:  # `map` cancels what is left when a tile fails
        fetched = pool.map(partial(_get_tile, staging, url), tiles)
        list(tqdm(fetched, "DOTA-mini", len(tiles), unit="tile", disable=None))
    (out / "TERMS.md").write_text(TERMS)
    for split in splits:
        (staging / split).rename(out / split)
    shutil.rmtree(staging)


def _get_tile(staging: Path, url: str, tile: dict[str, str]) -> None:
    image, labels = _files(staging, tile)
    _fetch(f"{url}/{tile['image']}", tile["image_sha256"], image)
    if not labels.exists():
        path = tile["image"].replace("/images/", "/labels/").removesuffix(".jpg") + ".txt"
        outlines = staging / "outlines" / labels.name
        _fetch(f"{url}/{path}", tile["label_sha256"], outlines)
        labels.parent.mkdir(exist_ok=True)
        with replacing(labels) as scratch:
            scratch.write_bytes("".join(map(dota_line, outlines.read_text().splitlines())).encode())


def _fetch(url: str, sha256: str, file: Path) -> None:
    import pooch

    file.parent.mkdir(parents=True, exist_ok=True)
    again = "the same command carries on from here"
    try:
        pooch.retrieve(url, f"sha256:{sha256}", file.name, file.parent)
    except OSError as error:
        raise UserError(f"{url}: cannot be fetched ({error}); {again}") from error
    except ValueError as error:
        cause = "does not match its checksum" if "hash" in str(error) else error
        raise UserError(f"{url}: {cause}, and was not kept; {again}") from error


def dota_line(outline: str) -> str:
    """The label line for a source line, `class x1 y1 x2 y2 ...`; "" for one that is left out."""
    import cv2

    kind, *values = outline.split() or [""]
    if kind not in _CLASSES:
        return ""
    points = np.array(values, np.float32).reshape(-1, 2) * _TILE
    # The set is defined by OpenCV's choice among rectangles of equal area, as a round tank has.
    rectangle = cv2.minAreaRect(points)
    short, long = sorted(rectangle[1])
    if short < 2:
        return ""
    flag = 2 if points.min() <= 1 or points.max() >= _TILE - 1 else int(long < 10)
    corners = " ".join(f"{value:.1f}" for value in cv2.boxPoints(rectangle).ravel())
    return f"{corners} {_CLASSES[kind]} {flag}\n"
