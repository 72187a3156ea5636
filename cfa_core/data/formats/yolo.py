"""YOLO-OBB: `class_index x1 y1 ... x4 y4` as shares of the image's size, described by a YAML."""

from pathlib import Path
from typing import Any

from cfa_core.data.folders import places, walk
from cfa_core.data.formats import Labels, numbers, read_text, split_lines
from cfa_core.data.images import is_image
from cfa_core.data.problems import Problems


def read(file: Path, names: dict[int, str] | None, problems: Problems) -> Labels:
    """Without `names`, a class is called by its index."""
    labels = Labels(file.stem, file)
    with problems.reading(file):
        for line, words in enumerate(split_lines(read_text(file)), 1):
            try:
                if words:
                    labels.add(line, *_parse(words, names))
            except ValueError as error:
                problems.error("malformed line", labels.where(line), error)
    return labels


def _parse(words: list[str], names: dict[int, str] | None) -> tuple[list[float], str]:
    if len(words) == 5:
        raise ValueError("five columns are upright YOLO boxes; export the labels as YOLO-OBB")
    if len(words) != 9:
        raise ValueError(f"expected a class index and 8 coordinates, found {len(words)} values")
    index, *corners = numbers(words)
    if not -1 <= min(corners) <= max(corners) <= 2:
        raise ValueError("the coordinates are not divided by the image's width and height")
    if index < 0 or not index.is_integer():
        raise ValueError(f"{words[0]} is not a class index")
    if names and index not in names:
        known = ", ".join(f"{number} {name}" for number, name in names.items())
        raise ValueError(f"class index {words[0]} is not among the names: {known}")
    return corners, names[int(index)] if names else str(int(index))


def read_description(file: Path) -> dict[str, Any] | None:
    """A data set's YAML, with `names` by index; None for any other YAML."""
    import yaml

    try:
        # BaseLoader leaves every value a string: classes may be called `no` or `007`.
        content = yaml.load(read_text(file), Loader=yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError(f"is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict) or "names" not in content:
        return None
    names = content["names"]
    names = dict(enumerate(names)) if isinstance(names, list) else names
    if not isinstance(names, dict) or not all(
        str(index).isdecimal() and name and isinstance(name, str) for index, name in names.items()
    ):
        raise ValueError("`names` must be a list of names, or map indices to names")
    return content | {"names": dict(sorted((int(index), name) for index, name in names.items()))}


def list_split(description: dict[str, Any], split: str, folder: Path) -> tuple[list[Path], ...]:
    """The images of a split, and the label files in the folders that mirror theirs."""
    entries, base = description[split], description.get("path") or "."
    if not isinstance(base, str) or isinstance(entries, dict):
        raise ValueError(f"`path` and `{split}` must be paths")
    roots = [folder, *places(base, folder)]
    images: list[Path] = []
    labels: list[Path] = []
    for entry in entries if isinstance(entries, list) else [entries]:
        found = _find(entry, roots)
        if found.is_dir():
            images += filter(is_image, walk(found))
            labels += walk(mirror(found)) if mirror(found).is_dir() else []
        else:
            lines = filter(None, map(str.strip, read_text(found).splitlines()))
            images += (_find(line, [found.parent, *roots]) for line in lines)
    return images, labels


def mirror(folder: Path) -> Path:
    """Where the labels of a folder of images are: its last `images` becomes `labels`."""
    for above in (folder, *folder.parents):
        if above.name == "images" and above.with_name("labels").is_dir():
            return above.with_name("labels") / folder.relative_to(above)
    return folder


def _find(written: object, roots: list[Path]) -> Path:
    if not isinstance(written, str):
        raise ValueError("`train`, `val` and `test` must be paths or lists of paths")
    by_root = [places(written, root) for root in roots]
    tried = list(dict.fromkeys(path for paths in zip(*by_root, strict=False) for path in paths))
    for path in tried:
        if path.exists():
            return path
    raise ValueError(f"{written} is in none of these places: {', '.join(map(str, tried))}")
