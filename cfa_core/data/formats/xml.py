"""roLabelImg (VOC with `robndbox`) and HRSC2016. Both give radians, clockwise on screen."""

import re
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from cfa_core.data.formats import Labels, is_number, numbers, rectangle, upright
from cfa_core.data.problems import Problems


def parse(file: Path) -> Element:
    data = file.read_bytes()
    declared = re.match(rb"<\?xml[^>]*encoding=[\"']([\w.-]+)", data)  # expat knows no GBK
    try:
        if data.startswith((b"\xff\xfe", b"\xfe\xff")):  # XML's own mark of UTF-16
            return ElementTree.fromstring(data)
        return ElementTree.fromstring(data.decode(declared[1].decode() if declared else "utf-8"))
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(f"is truncated or not valid XML ({error})") from error


def read_rolabelimg(file: Path, root: Element, problems: Problems) -> Labels:
    labels = Labels(file.stem, file, unit="object")
    labels.written_path = _text(root, "path") or _text(root, "filename")
    labels.written_size = _size(root, "size/width", "size/height")
    for place, item in enumerate(root.findall("object"), 1):
        try:
            if (box := item.find("robndbox")) is not None:
                corners = rectangle(_numbers(box, "cx", "cy", "w", "h", "angle"))
            elif (box := item.find("bndbox")) is not None:
                corners = upright(*_numbers(box, "xmin", "ymin", "xmax", "ymax"))
            else:
                raise ValueError("has neither <robndbox> nor <bndbox>")
            if not _text(item, "name"):
                raise ValueError("has no <name>")
            labels.add(place, corners, _text(item, "name"), _difficult(item))
        except ValueError as error:
            problems.error("malformed object", labels.where(place), error)
    return labels


def read_hrsc(file: Path, root: Element, problems: Problems, by_id: bool) -> Labels:
    """Every object is a `ship`, as the set is usually scored, unless classes go `by_id`."""
    labels = Labels(file.stem, file, unit="object")
    labels.written_size = _size(root, "Img_SizeWidth", "Img_SizeHeight")
    for place, item in enumerate(root.iter("HRSC_Object"), 1):
        try:
            corners = rectangle(
                _numbers(item, "mbox_cx", "mbox_cy", "mbox_w", "mbox_h", "mbox_ang")
            )
            labels.add(
                place, corners, _text(item, "Class_ID") if by_id else "ship", _difficult(item)
            )
        except ValueError as error:
            problems.error("malformed object", labels.where(place), error)
    return labels


def _text(element: Element, tag: str) -> str:
    return element.findtext(tag, "").strip()


def _numbers(element: Element, *tags: str) -> list[float]:
    for tag in tags:
        if not _text(element, tag):
            raise ValueError(f"has no <{tag}>")
    return numbers([_text(element, tag) for tag in tags])


def _size(root: Element, *tags: str) -> tuple[float, ...] | None:
    words = [_text(root, tag) for tag in tags]
    return tuple(numbers(words)) if all(map(is_number, words)) else None


def _difficult(item: Element) -> bool:
    return numbers([_text(item, "difficult") or "0"]) != [0]
