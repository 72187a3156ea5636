"""From a folder to checked samples that share one class list."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from cfa_core import geometry
from cfa_core.config import Pixels
from cfa_core.data.classes import DOTA_CLASSES, class_key, class_list, matches
from cfa_core.data.formats import Labels
from cfa_core.data.images import AS_STORED, image_size, is_truncated, open_raster
from cfa_core.data.layout import YOLO, Layout
from cfa_core.data.problems import Problem, Problems, log
from cfa_core.data.sample import Dataset, Sample
from cfa_core.errors import UserError

_HASHED = 1 << 30  # bytes of image files that a fingerprint reads, about
_BLOCK = 1 << 14


@dataclass(frozen=True, eq=False)
class Reading:
    """All that could be read of a folder, and all that could not."""

    format: str
    classes: tuple[str, ...]
    splits: dict[str, list[Sample]]  # train, and val and test if there are any
    sizes: dict[Path, tuple[int, int]]  # of the images that could be opened
    problems: Problems
    notes: list[str]

    @property
    def dataset(self) -> Dataset:
        return Dataset(self.classes, self.splits.get("train", []), self.splits.get("val", []))


def load_dataset(
    folder: Path | str,
    *,
    classes: Sequence[str] | None = None,
    pixels: Pixels = AS_STORED,
    images: bool = True,
) -> Dataset:
    """Read a data set in any format and layout of docs/data.md. A single split becomes `train`.

    `classes` fixes the class list and its order. With `images=False` the labels are enough.
    """
    reading = read_folder(folder, classes, pixels, images)
    reading.problems.settle()
    for note in reading.notes:
        log.info("%s", note)
    return reading.dataset


def read_folder(
    folder: Path | str, classes: Sequence[str] | None, pixels: Pixels, images: bool | None
) -> Reading:
    """What `load_dataset` does, but keeping the problems. `images=None`: if there are any."""
    classes = tuple(classes) if classes else None
    if classes and len(set(classes)) < len(classes):
        raise UserError(f"the class list repeats {Counter(classes).most_common(1)[0][0]!r}")
    layout = Layout(Path(folder), classes, images)
    problems, splits = layout.problems, _choose_splits(layout)
    found = list(dict.fromkeys(chain(*splits.values())))
    sizes = _measure(found, problems) if layout.needs_images else {}
    if pixels != AS_STORED and sizes:
        with open_raster(next(iter(sizes)), pixels):  # refuses bands that the images do not have
            pass
    classes = classes or _classes(found, layout.declared)
    samples = _samples(found, classes, sizes, layout.format == YOLO, pixels, problems)
    by_split = {split: [samples[labels] for labels in own] for split, own in splits.items()}
    return Reading(layout.format, classes, by_split, sizes, problems, layout.notes)


def _choose_splits(layout: Layout) -> dict[str, list[Labels]]:
    """Train, val and test out of the splits that a folder has."""
    found, problems = {name: own for name, own in layout.splits.items() if own}, layout.problems
    if len(found) > 1 and "test" in found and not any(labels.names for labels in found["test"]):
        layout.notes.append(f"{len(found.pop('test')):,} test images have no labels; left out")
    order = [name for name in ("train", "trainval", "", "val", "test") if name in found]
    splits = {"train": found[order[0]]} if order else {}
    held_out = [name for name in order[1:] if name in ("val", "test")]
    if order[:2] == ["trainval", "val"] and "test" in held_out:
        held_out.remove("val")  # it is part of what is trained on
    splits |= {role: found[name] for role, name in zip(("val", "test"), held_out, strict=False)}
    if held_out == ["test"]:
        layout.notes.append("the test split takes the place of val")
    used = set(chain(*splits.values()))
    for labels in dict.fromkeys(labels for labels in chain(*found.values()) if labels not in used):
        problems.warn("in no split", labels.file or labels.image, "is in no split; left out")
    trained_on = {labels.image for labels in splits.get("train", [])}
    for labels in splits.get("val", []):
        if labels.image and labels.image in trained_on:
            problems.warn("in two splits", labels.image, "is in train and in val")
    for split, own in splits.items():
        unlabelled = [labels.image for labels in own if labels.file is None]
        for image in unlabelled:
            problems.warn("image without labels", image, "has no label file; taken as background")
        if len(unlabelled) == len(own):
            problems.error("no labels", layout.path, f"no image of the {split} split has labels")
    if not splits and not problems.brief("error", 1):
        problems.error("no labels", layout.path, "lists no images")
    return splits


def _measure(found: list[Labels], problems: Problems) -> dict[Path, tuple[int, int]]:
    sizes = {}
    for labels in found:
        if labels.image is None:
            continue
        try:
            size = image_size(labels.image)
            if is_truncated(labels.image):
                problems.warn("truncated image", labels.image, "is truncated, but still decodes")
        except UserError as error:
            problems.append(Problem("error", "unreadable image", str(error)))
            continue
        sizes[labels.image] = size
        if labels.written_size not in (None, size):
            written = " × ".join(f"{side:g}" for side in labels.written_size or ())
            cause = f"records {written}, but {labels.image.name} shows as {size[0]} × {size[1]}"
            problems.warn("size differs", labels.file, f"{cause}; the image wins")
    return sizes


def _classes(found: list[Labels], declared: tuple[str, ...]) -> tuple[str, ...]:
    if not {class_key(name) for name in declared} <= set(DOTA_CLASSES):
        return declared  # so that indices written out mean what the user's do
    return class_list(chain(declared, *(labels.names for labels in found)))


def _samples(
    found: list[Labels],
    classes: tuple[str, ...],
    sizes: dict[Path, tuple[int, int]],
    relative: bool,
    pixels: Pixels,
    problems: Problems,
) -> dict[Labels, Sample]:
    """Check and tidy the objects of all images in one pass."""
    counts = [len(labels.names) for labels in found]
    owner, starts = np.arange(len(found)).repeat(counts), np.cumsum([0, *counts])

    def where(row: int) -> str:
        labels = found[owner[row]]
        return labels.where(labels.places[row - starts[owner[row]]])

    def warn(rows: np.ndarray, kind: str, cause: str) -> None:
        for row in np.flatnonzero(rows).tolist():
            problems.warn(kind, where(row), cause)

    names = list(chain.from_iterable(labels.names for labels in found))
    indices = _class_indices(names, classes, where, problems)
    difficult = np.fromiter(chain.from_iterable(labels.difficult for labels in found), bool)
    corners = np.frombuffer(b"".join(labels.corners for labels in found))
    size = np.reshape([sizes.get(each.image or Path(), (1, 1)) for each in found], (-1, 1, 2))[
        owner
    ]
    corners = corners.reshape(-1, 4, 2) * (size if relative else 1)

    hull, vertices = geometry.convex_hull(corners)
    hull = np.where(hull < 0, hull[:, :1], hull).clip(0)
    boxes = corners[np.arange(len(hull))[:, None], hull]
    flat = geometry.area(boxes) < 1e-6
    measured = np.array([labels.image in sizes for labels in found], bool)[owner]
    outside = ((boxes.min(axis=1) >= size[:, 0]) | (boxes.max(axis=1) <= 0)).any(axis=1)
    repeated = _repeats(np.c_[owner, indices, boxes.reshape(-1, 8)])
    warn(flat, "zero area", "the box has no area; skipped")
    warn(~flat & (vertices < 4), "concave", "the box is concave or a triangle; its hull is used")
    warn(~flat & repeated, "duplicate", "repeats an earlier object; both are kept")
    warn(~flat & measured & outside, "outside the image", "the box lies outside its image; kept")

    keep = ~flat & (indices >= 0)
    boxes, indices, difficult = boxes[keep], indices[keep], difficult[keep]
    ends = pairwise(np.searchsorted(owner[keep], np.arange(len(found) + 1)))
    return {
        labels: Sample(
            name=labels.name,
            boxes=boxes[start:end],
            labels=indices[start:end],
            difficult=difficult[start:end],
            classes=classes,
            source=labels.image,
            pixels=pixels,
        )
        for labels, (start, end) in zip(found, ends, strict=True)
    }


def _class_indices(
    names: list[str], classes: tuple[str, ...], where: Callable[[int], str], problems: Problems
) -> np.ndarray:
    """[N], with -1 and an error for a name that means no class, or more than one."""
    index = {}
    for name, count in Counter(names).items():
        meant = matches(name, classes)
        index[name] = meant[0] if len(meant) == 1 else -1
        if len(meant) != 1:
            verdict = "is ambiguous among" if meant else "is not one of"
            cause = f"class {name!r} ({count:,} objects) {verdict}: {', '.join(classes)}"
            problems.error("unknown class", where(names.index(name)), cause)
    return np.fromiter(map(index.__getitem__, names), np.int64, len(names))


def _repeats(rows: np.ndarray) -> np.ndarray:
    """[N] bool: the same as an earlier row."""
    keys = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    repeats = np.ones(len(rows), bool)
    repeats[np.unique(keys, return_index=True)[1]] = False
    return repeats


def fingerprint(dataset: Dataset) -> str:
    """A digest of the labels and images, wherever they lie.

    An image file that is larger than its share of 1 GB is hashed by its length and evenly spaced
    blocks, so that a full-size data set takes seconds.
    """
    samples = dataset.train + dataset.val
    blocks = max(4, _HASHED // _BLOCK // max(1, len(samples)))
    digest = hashlib.sha256(ascii((dataset.classes, len(dataset.train))).encode())
    for sample in samples:
        digest.update(ascii((sample.name, len(sample))).encode())
        for array in (sample.boxes, sample.labels, sample.difficult):
            digest.update(np.ascontiguousarray(array, np.float64).tobytes())
        if isinstance(sample.source, np.ndarray):
            digest.update(str(sample.source.shape).encode())
            digest.update(np.ascontiguousarray(sample.source).data)
        elif sample.source is not None:
            length = sample.source.stat().st_size
            digest.update(b"%d" % length)
            with sample.source.open("rb", buffering=0) as file:
                for start in range(0, length, max(_BLOCK, length // blocks)):
                    file.seek(start)
                    digest.update(file.read(_BLOCK))
    return digest.hexdigest()[:16]
