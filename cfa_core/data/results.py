"""Detections in files: DOTA's Task1 in and out, YOLO-OBB and GeoJSON out."""

import io
import json
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from cfa_core import geometry, outputs
from cfa_core.data.classes import matches
from cfa_core.data.folders import walk
from cfa_core.data.formats import numbers, split_lines, tidy_table
from cfa_core.data.images import GEO_EXTRA, Raster, Source, image_size, open_raster
from cfa_core.data.problems import Problems
from cfa_core.data.sample import Detections, Sample
from cfa_core.data.tiling import MERGE_IOU
from cfa_core.errors import UserError

FORMATS = ("dota", "yolo", "geojson")
MAX_UNZIPPED = 2_000_000_000  # bytes
_AT_ONCE = 10_000
_TASK1 = re.compile(r"Task1_(.+)\.txt", re.IGNORECASE)
_TILE = re.compile(r"(.+)__(\d{1,5}(?:\.\d+)?)__(\d{1,7})___(\d{1,7})")
_ROW = np.dtype([("image", object), ("numbers", float, 9)])  # the score and the corners


def read_detections(path: Path | str, samples: Sequence[Sample]) -> list[Detections]:
    """One record for each sample, from a folder or a zip of `Task1_<class>.txt` files.

    Detections on tiles named `scene__scale__left___top` are merged into their scene.
    """
    problems, tables = Problems(), {}
    known = {sample.name: index for index, sample in enumerate(samples)}
    for file, data in _task1_files(Path(path)).items():
        name = unquote(file.stem[len("Task1_") :])
        if name in tables:
            problems.error("repeated class", file, f"is a second file for the class {name}")
        with problems.reading(file):
            text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
            tables[name] = _place(_parse(file, text, problems), known, file, text, problems)
    classes = tuple(tables)
    for name in samples[0].classes if samples else ():
        if not matches(name, classes):
            problems.warn("missing class", path, f"has no {_task1_name(name)}; its AP is 0")
    problems.settle()

    images, values = (np.concatenate(column) for column in zip(*tables.values(), strict=True))
    labels = np.arange(len(classes)).repeat([len(table[0]) for table in tables.values()])
    order = np.lexsort((-values[:, 0], images))
    by_image = np.split(order, np.searchsorted(images[order], np.arange(1, len(samples))))
    return [
        Detections(
            name=sample.name,
            boxes=values[own, 1:].reshape(-1, 4, 2),
            scores=values[own, 0],
            labels=labels[own],
            classes=classes,
            source=sample.source,
            pixels=sample.pixels,
        )
        for sample, own in zip(samples, by_image, strict=False)
    ]


def _task1_files(path: Path) -> dict[Path, bytes]:
    try:
        if path.is_dir() or _TASK1.fullmatch(path.name):
            found = [
                f for f in (walk(path) if path.is_dir() else [path]) if _TASK1.fullmatch(f.name)
            ]
            files = {f: f.read_bytes() for f in [f for f in found if f.parent == path] or found}
        else:
            with zipfile.ZipFile(path) as archive:
                members = [m for m in archive.infolist() if _TASK1.fullmatch(Path(m.filename).name)]
                if sum(member.file_size for member in members) > MAX_UNZIPPED:
                    raise UserError(f"{path}: unzips to more than {MAX_UNZIPPED:,} bytes")
                files = {path / member.filename: archive.read(member) for member in members}
    except (OSError, ValueError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"{path}: cannot be read as a folder or a zip ({cause})") from error
    if not files:
        raise UserError(f"{path}: holds no Task1_<class>.txt files")
    return files


def _parse(file: Path, text: str, problems: Problems) -> np.ndarray:
    if (rows := tidy_table(text, _ROW)) is not None:
        return rows
    good = []
    for line, words in enumerate(split_lines(text), 1):
        try:
            if len(words) not in (0, 10):
                raise ValueError(
                    f"expected an image, a score and 8 numbers, not {len(words)} values"
                )
            good += [(words[0], numbers(words[1:]))] if words else []
        except ValueError as error:
            problems.error("malformed line", f"{file}, line {line}", error)
    return np.array(good, _ROW)


def _place(
    rows: np.ndarray, known: dict[str, int], file: Path, text: str, problems: Problems
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's sample, and its score and corners on that sample."""
    written, values = rows["image"].tolist(), rows["numbers"]
    places, tiled = {}, False  # sample, left, top, scale
    for name in dict.fromkeys(written):
        if name in known:
            places[name] = known[name], 0, 0, 1.0
        elif (tile := _TILE.fullmatch(name)) and tile[1] in known and float(tile[2]):
            scale = float(tile[2]) if float(tile[2]) < 32 else 1.0  # some write the tile's size
            places[name], tiled = (known[tile[1]], int(tile[3]), int(tile[4]), scale), True
        else:
            firsts = [words[:1] for words in split_lines(text)]
            line = firsts.index([name]) + 1
            problems.error("unknown image", f"{file}, line {line}", f"the data has no image {name}")
            return np.zeros(0, int), values[:0]
    if not tiled:
        return np.fromiter(map(known.__getitem__, written), int, len(written)), values
    place = np.array([places[name] for name in written])
    images = place[:, 0].astype(int)
    values[:, 1:] = (values[:, 1:] + np.tile(place[:, 1:3], 4)) / place[:, 3:]
    keep = geometry.nms(values[:, 1:].reshape(-1, 4, 2), values[:, 0], MERGE_IOU, images)
    return images[keep], values[keep]


def check_output(
    images: Sequence[Path],
    classes: Sequence[str],
    out: Path | str,
    format: str,
    overwrite: bool = False,
) -> None:
    """Raise now what `write_detections` would raise after these images have been predicted."""
    files = _file_names([image.stem for image in images], classes, format)
    outputs.check_free(Path(out), files, overwrite)
    for image in images if format == "geojson" else ():
        _map_of(image)


def write_detections(
    detections: Sequence[Detections], out: Path | str, format: str = "dota", overwrite: bool = False
) -> list[Path]:
    """Write one model's detections into the folder `out`, and return the files.

    Without `overwrite`, a file is replaced only if it is as an earlier call left it.
    """
    out, classes = Path(out), detections[0].classes if detections else ()
    if any(found.classes != classes for found in detections):
        raise UserError("detections that are written together must share one class list")
    names = _file_names([found.name for found in detections], classes, format)
    outputs.check_free(out, names, overwrite)
    if format == "dota":
        contents = _task1(detections, len(classes))
        contents.append(_zip(names, contents))
    elif format == "yolo":
        contents = [*map(_yolo, detections), _yolo_names(classes)]
    else:
        contents = list(map(_geojson, detections))

    for name, content in zip(names, contents, strict=True):
        outputs.write(out, name, content)
    if format == "dota":  # another model's classes would be scored along with these
        for stale in outputs.ours(
            out, {file.name for file in out.glob("Task1_*.txt")} - set(names)
        ):
            (out / stale).unlink()
    return [out / name for name in names]


def _file_names(images: list[str], classes: Sequence[str], format: str) -> list[str]:
    if format not in FORMATS:
        raise UserError(f"format is {format!r}; choose from {', '.join(FORMATS)}")
    for name, count in Counter(images).items():
        if count > 1:
            raise UserError(f"{count} images are named {name}; their results would be mixed up")
        if format == "dota" and name.split() != [name]:
            raise UserError(f"{name!r}: Task1 files cannot hold an image name with a space")
    if format == "dota":
        return [*map(_task1_name, classes), "Task1.zip"]
    if format == "yolo":
        return [*(f"{outputs.escape(name)}.txt" for name in images), "data.yaml"]
    return [f"{outputs.escape(name)}.geojson" for name in images]


def _task1_name(name: str) -> str:
    return f"Task1_{outputs.escape(name)}.txt"


def _parts(found: Detections) -> list[slice]:
    """A scene may have a million detections, which as Python objects would fill gigabytes."""
    return [slice(start, start + _AT_ONCE) for start in range(0, len(found), _AT_ONCE)]


def _task1(detections: Sequence[Detections], classes: int) -> list[bytes]:
    line = "%s %.8g" + " %.2f" * 8 + "\n"
    files = [io.BytesIO() for _ in range(classes)]
    for found in detections:
        for part in _parts(found):
            rows = np.c_[found.scores[part], found.boxes[part].reshape(-1, 8)].tolist()
            for label, row in zip(found.labels[part].tolist(), rows, strict=True):
                files[label].write((line % (found.name, *row)).encode())
    return [file.getvalue() for file in files]


def _zip(names: list[str], contents: list[bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in zip(names, contents, strict=False):
            archive.writestr(name, content)
    return buffer.getvalue()


def _yolo(found: Detections) -> bytes:
    line = "%d" + " %.7f" * 8 + "\n"
    rows = np.c_[found.labels, (found.boxes / image_size(found.source)).reshape(-1, 8)]
    return b"".join((line % tuple(row)).encode() for p in _parts(found) for row in rows[p].tolist())


def _yolo_names(classes: Sequence[str]) -> bytes:
    import yaml

    return yaml.safe_dump({"names": dict(enumerate(classes))}, allow_unicode=True).encode()


def _map_of(source: Source) -> Raster:
    with open_raster(source) as raster:
        if not raster.crs or not (raster.crs.is_geographic or raster.crs.is_projected):
            raise UserError(
                f"{raster.name}: has no map coordinates; GeoJSON needs a GeoTIFF and {GEO_EXTRA}"
            )
        return raster


def _geojson(found: Detections) -> bytes:
    raster, content = _map_of(found.source), io.BytesIO()
    content.write(b'{"type": "FeatureCollection", "features": [')
    for part in _parts(found):
        content.write(
            b", " * bool(part.start) + json.dumps(_features(found, part, raster))[1:-1].encode()
        )
    content.write(b"]}")
    return content.getvalue()


def _features(found: Detections, part: slice, raster: Raster) -> list[dict]:
    from rasterio.warp import transform

    corners = found.boxes[part].reshape(-1, 2)
    x, y, _ = np.reshape(raster.transform, (3, 3)) @ np.c_[corners, np.ones(len(corners))].T
    rings = np.transpose(transform(raster.crs, "EPSG:4326", x, y)).reshape(-1, 4, 2)
    # A box on the date line stays in one piece.
    rings[..., 0] = np.unwrap(rings[..., 0], period=360)
    a, b = rings[:, 2] - rings[:, 0], rings[:, 3] - rings[:, 1]
    clockwise = a[:, 0] * b[:, 1] < a[:, 1] * b[:, 0]
    rings[clockwise] = rings[clockwise, ::-1]  # RFC 7946's right-hand rule
    columns = rings.round(9).tolist(), found.labels[part].tolist(), found.scores[part].tolist()
    return [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [[*ring, ring[0]]]},
            "properties": {"class": found.classes[label], "score": score, "image": found.name},
        }
        for ring, label, score in zip(*columns, strict=True)
    ]
