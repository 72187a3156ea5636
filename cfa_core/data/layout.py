"""Making sense of a folder: its label format, its splits, and the image of each label."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any

from cfa_core.data.classes import matches
from cfa_core.data.folders import places, walk
from cfa_core.data.formats import Labels, coco, dota, is_number, read_text, split_lines, xml, yolo
from cfa_core.data.images import is_image
from cfa_core.data.problems import Problems
from cfa_core.errors import UserError

DOTA, YOLO = "DOTA", "YOLO-OBB"
FORMATS = "DOTA, YOLO-OBB, roLabelImg, HRSC2016, SKU110K-R and COCO"
_SPLIT = re.compile(r"(?<![a-z])(trainval|train|val|test)(?:ing|id|idation)?(?![a-z])")
_IMAGE_FOLDERS = {"images", "jpegimages", "allimages"}
_LABEL_FOLDER = re.compile(r"(labels?|annfiles|annotations)$|labeltxt", re.IGNORECASE)
_CLUTTER = re.compile(r"(classes|labels|readme.*|licen[cs]e.*|requirements|task[12]_.*)\.txt")


class Layout:
    """Reads every label file below `path` into `splits`, and pairs it with its image."""

    def __init__(self, path: Path, classes: tuple[str, ...] | None, images: bool | None) -> None:
        if not path.exists():
            raise UserError(f"{path}: no such file or folder")
        self.path, self.classes = path, classes
        self.root = path if path.is_dir() else path.parent
        if path.is_file() and _LABEL_FOLDER.match(self.root.name):
            self.root = self.root.parent
        self.problems = Problems()
        self.notes: list[str] = []
        self.declared: tuple[str, ...] = ()  # classes that the data lists, in its order
        self.splits: dict[str, list[Labels]] = defaultdict(list)  # "" holds those of no split
        self._split_of = cache(self._find_split)

        files = walk(self.root)
        self._images: dict[str, list[Path]] = defaultdict(list)
        self._files: dict[str, list[Path]] = defaultdict(list)
        for file in files:
            if is_image(file):
                self._images[file.stem].append(file)
            elif path.is_dir() or file == path:
                self._files[file.suffix.lower()].append(file)
        self.needs_images = bool(self._images) if images is None else images
        self.format = self._read()
        if images is None and not self.needs_images:
            self.problems.warn(
                "no images", path, "holds no images: enough to evaluate, not to train"
            )

    def _read(self) -> str:
        """Read the first format that the folder holds, and return its name."""
        aside = Problems()  # files that cannot be parsed matter only if their format is the one
        description = self._description(aside)
        texts = self._texts(has_yaml=description is not None or bool(aside))
        if texts[DOTA]:
            return self._read_dota(texts[DOTA] + texts[""])
        if texts[YOLO] or (description and self.path.is_file()):
            self.problems += [] if description else aside
            return self._read_yolo(texts[YOLO] + texts[""], description)
        if name := self._read_xml(aside) or self._read_json(aside):
            return name
        if texts[""]:  # all empty or malformed
            return (
                self._read_yolo(texts[""], description)
                if description
                else self._read_dota(texts[""])
            )
        aside.settle()
        raise UserError(f"{self.path}: found no labels; the formats read are {FORMATS}")

    def _texts(self, has_yaml: bool) -> dict[str, list[Path]]:
        """The text files that may be labels, by their folder's format; "" where nothing tells."""
        folders = defaultdict(list)
        texts: dict[str, list[Path]] = defaultdict(list)
        for file in self._files[".txt"]:
            listing = _SPLIT.fullmatch(file.stem) or "ImageSets" in file.parts
            if file.stem in self._images or not (listing or _CLUTTER.fullmatch(file.name.lower())):
                folders[file.parent].append(file)
        for folder, files in folders.items():
            if not any(map(_LABEL_FOLDER.match, folder.absolute().parts[-2:])):
                files = [f for f in files if f.stem in self._images or _sniff(f, has_yaml)]
            votes = Counter(filter(None, (_sniff(file, has_yaml) for file in files[:20])))
            late = (_sniff(file, has_yaml) for file in files[20:])
            texts[votes.most_common(1)[0][0] if votes else next(filter(None, late), "")] += files
        return texts

    def _description(self, problems: Problems) -> tuple[Path, dict[str, Any]] | None:
        """YOLO's YAML: in the folder, or just above a folder that is one of its splits."""
        files = sorted(self._files[".yaml"] + self._files[".yml"], key=lambda f: len(f.parts))
        if _SPLIT.fullmatch(self.root.absolute().name):
            files += sorted(self.root.absolute().parent.glob("[!.]*.y*ml"))
        for file in files:
            with problems.reading(file):
                if content := yolo.read_description(file):
                    return file, content
        return None

    def _read_dota(self, files: list[Path]) -> str:
        self._pair([dota.read(file, self.problems) for file in files])
        return DOTA

    def _read_yolo(self, files: list[Path], description: tuple[Path, dict[str, Any]] | None) -> str:
        self.needs_images = True  # for their sizes
        source, content = description or (self.root, {})
        names = content.get("names") or dict(enumerate(self._class_file() or self.classes or ()))
        self.declared = tuple(dict.fromkeys(names.values()))
        splits = [split for split in ("train", "val", "test") if content.get(split)]
        if not splits or source not in self._files[source.suffix.lower()]:
            self._pair([yolo.read(file, names, self.problems) for file in files])
            return YOLO
        for split in splits:
            with (Problems() if split == "test" else self.problems).reading(source):
                self._mirror(split, *yolo.list_split(content, split, source.parent), names=names)
        return YOLO

    def _class_file(self) -> list[str]:
        for file in self._files[".txt"]:
            if file.name == "classes.txt":
                with self.problems.reading(file):
                    return [line.strip() for line in read_text(file).strip().splitlines()]
        return []

    def _mirror(self, split: str, *listed: list[Path], names: dict[int, str]) -> None:
        images, others = listed
        mirror, paired = cache(yolo.mirror), set()
        for image in images:
            file = mirror(image.parent) / f"{image.stem}.txt"
            labels = yolo.read(file, names, self.problems) if file.exists() else None
            self.splits[split].append(labels or Labels(image.stem, None))
            self.splits[split][-1].image = image
            paired.add(file)
        for file in others:
            if file not in paired and file.suffix == ".txt" and _sniff(file, has_yaml=True):
                self.problems.error("label without image", file, f"found no image {file.stem}.*")
        self._name_apart(split)

    def _parse(
        self, suffix: str, parse: Callable[[Path], Any], problems: Problems
    ) -> dict[Path, Any]:
        parsed = {}
        for file in self._files[suffix]:
            with problems.reading(file):
                parsed[file] = parse(file)
        return parsed

    def _read_xml(self, aside: Problems) -> str | None:
        broken = Problems()
        by_tag = defaultdict(list)
        for file, root in self._parse(".xml", xml.parse, broken).items():
            by_tag[root.tag].append((file, root))
        if by_tag["annotation"]:
            self.problems += broken
            self._pair([xml.read_rolabelimg(*each, self.problems) for each in by_tag["annotation"]])
            return "roLabelImg"
        if by_tag["HRSC_Image"]:
            self.problems += broken
            by_id = self.classes is not None and not matches("ship", self.classes)
            self._pair(
                [xml.read_hrsc(*each, self.problems, by_id) for each in by_tag["HRSC_Image"]]
            )
            return "HRSC2016"
        for file, _ in by_tag["annotations"]:
            aside.error("other tool", file, "is CVAT's own format; export as YOLO-OBB or COCO")
        aside += broken
        return None

    def _read_json(self, aside: Problems) -> str | None:
        broken = Problems()
        parsed = self._parse(".json", coco.parse, broken)
        files = [file for file, content in parsed.items() if coco.is_coco(content)]
        if not files:
            for file, content in parsed.items():
                if isinstance(content, dict) and "shapes" in content:
                    aside.error("other tool", file, "is LabelMe's own format; export it as COCO")
            aside += broken
            return None
        self.problems += broken
        found = [each for f in files for each in coco.read(f, parsed[f], self.problems, self.notes)]
        self._pair(found, listed=True)
        return "SKU110K-R" if self.notes else "COCO"  # a note tells how rbbox was read

    def _pair(self, found: list[Labels], listed: bool = False) -> None:
        """Give labels their split and image. `listed`: they name every image that belongs."""
        sets = self._image_sets()
        for labels in found:
            assert labels.file
            split = self._split_of(labels.file if listed else labels.file.parent)
            labels.image = self._image_of(labels, labels.file, split, listed)
            for each in sets.get(labels.name, [""]) if sets else [split]:
                self.splits[each].append(labels)
        if self.path.is_dir():
            self._add_unlabelled(found, sets, listed)
        known = {labels.name for split in self.splits.values() for labels in split}
        for name in sorted(sets.keys() - known):
            if sets[name] != ["test"] and self.needs_images:
                self.problems.error(
                    "missing image", self.root, f"ImageSets lists {name}: not found"
                )
        for split in self.splits:
            self._name_apart(split, copies=bool(sets))

    def _image_of(self, labels: Labels, file: Path, split: str, listed: bool) -> Path | None:
        written = PureWindowsPath(labels.written_path)
        named = self._images.get(labels.name) or self._images.get(written.stem, [])
        named = [i for i in named if not split or listed or self._split_of(i.parent) in (split, "")]
        if len(named) > 1:
            near = {*file.parent.parts, *(written.parts if listed else ())}
            closeness = [
                (
                    listed and image.name == written.name,
                    self._split_of(image.parent) == split,
                    len(near.intersection(image.parent.parts)),
                    image.parent == file.parent or image.parent.name.lower() in _IMAGE_FOLDERS,
                )
                for image in named
            ]
            named = [i for i, c in zip(named, closeness, strict=True) if c == max(closeness)]
        tried = [] if named or not written.name else places(labels.written_path, file.parent)
        with suppress(OSError):  # a path that this system cannot even spell
            named = named or [path for path in tried if is_image(path) and path.is_file()][:1]
        if len(named) > 1 and self.needs_images:
            self.problems.error("two images", file, f"fits {' and '.join(map(str, named))}")
        elif not named and self.needs_images:
            cause = f"found no image {labels.name}.* below {self.root}"
            others = "".join(f", nor {path}" for path in tried)
            self.problems.error("label without image", file, cause + others)
        return named[0] if named else None

    def _add_unlabelled(
        self, found: list[Labels], sets: dict[str, list[str]], listed: bool
    ) -> None:
        used = {labels.image for labels in found}
        taken = {(image.parent, image.stem) for image in used if image}
        folders = {folder for folder, _ in taken}
        for image in (image for images in self._images.values() for image in images):
            if image in used or (image.parent, image.stem) in taken:
                continue
            above = {part.lower() for part in image.relative_to(self.root).parts}
            if listed or not (image.parent in folders or above & _IMAGE_FOLDERS):
                self.problems.warn("stray image", image, "no labels refer to it; left out")
            else:
                for split in sets.get(image.stem, [""]) if sets else [self._split_of(image.parent)]:
                    self.splits[split].append(Labels(image.stem, None, image))

    def _name_apart(self, split: str, copies: bool = False) -> None:
        """Leave no two images of one name in a split, since detections are matched by name."""
        kept: dict[str, Labels] = {}
        for labels in self.splits[split]:
            first, image = kept.setdefault(labels.name, labels), labels.image
            if first is labels or copies:
                continue
            if image is None or first.image is None or image == first.image:
                cause = f"{labels.name} is also labelled by {first.file}, which is the one read"
                self.problems.warn("labelled twice", labels.file, cause)
            elif image.parent == first.image.parent:
                self.problems.error("two images", image, f"has the same stem as {first.image}")
            else:
                own = [part for part in image.parent.parts if part not in first.image.parts]
                labels.name = "/".join([*own, labels.name])
                kept[f"{image}/"] = labels
        self.splits[split] = sorted(kept.values(), key=lambda labels: labels.name)

    def _image_sets(self) -> dict[str, list[str]]:
        """VOC's lists: the splits that each name is in."""
        sets = defaultdict(list)
        for file in self._files[".txt"]:
            listing = _SPLIT.fullmatch(file.stem)
            if listing and file.parent.name in ("ImageSets", "Main"):
                with self.problems.reading(file):
                    for name in filter(None, map(str.strip, read_text(file).splitlines())):
                        sets[name].append(listing[1])
        return dict(sets)

    def _find_split(self, path: Path) -> str:
        parts = [part.lower() for part in path.relative_to(self.root).parts]
        guesses: Iterable[Any] = [*map(_SPLIT.fullmatch, parts), *map(_SPLIT.search, parts[::-1])]
        return next((guess[1] for guess in guesses if guess), "")


def _sniff(file: Path, has_yaml: bool) -> str:
    """The format that a text file's first line looks like, or ""."""
    if not file.is_file():
        return ""
    with file.open(encoding="utf-8-sig", errors="replace") as text:
        start = text.read(1024)
    words = next(filter(None, split_lines(start)), [])
    values = [float(word) for word in words if is_number(word)]
    if len(words) == len(values) >= 5 and max(values[1:]) <= 2 and words[0].isdecimal():
        return YOLO
    if has_yaml and len(words) == len(values) == 9:
        return YOLO
    return DOTA if dota.HEADER.match(start) or len(values) >= 8 else ""
