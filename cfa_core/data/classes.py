"""Class names: which spellings mean the same, and in what order they are numbered."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

# DOTA v1.0's fifteen in the devkit's order, then the additions of v1.5 and v2.0.
DOTA_CLASSES = (
    *("plane", "baseball-diamond", "bridge", "ground-track-field", "small-vehicle"),
    *("large-vehicle", "ship", "tennis-court", "basketball-court", "storage-tank"),
    *("soccer-ball-field", "roundabout", "harbor", "swimming-pool", "helicopter"),
    *("container-crane", "airport", "helipad"),
)


def class_key(name: str) -> str:
    """The same for `Small-Vehicle`, `small vehicle` and `small_vehicle`."""
    return re.sub(r"[\s_-]+", "-", unicodedata.normalize("NFC", name).strip().casefold())


def matches(name: str, classes: tuple[str, ...]) -> list[int]:
    """The classes that `name` may mean: the one spelt just so, or else all that are spelt alike."""
    if name in classes:
        return [classes.index(name)]
    key = class_key(name)
    return [index for index, known in enumerate(classes) if class_key(known) == key]


def class_list(names: Iterable[str]) -> tuple[str, ...]:
    """Each class in its commonest spelling: DOTA's first, in its order, then the rest by name."""
    rarest_first = sorted((count, name) for name, count in Counter(names).items())
    spelt = {class_key(name): name for _, name in rarest_first}
    others = sorted(spelt.keys() - set(DOTA_CLASSES), key=_digits_by_value)
    return (*(name for name in DOTA_CLASSES if name in spelt), *(spelt[key] for key in others))


def _digits_by_value(key: str) -> tuple[str, str]:
    return key.zfill(20) if key.isdecimal() else key, key
