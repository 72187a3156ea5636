"""The picture that a core object shows when it ends a notebook cell."""

import io
from typing import Any

from cfa_core.data.sample import Boxes
from cfa_core.viz.picture import paint


def portrait_png(subject: Any) -> bytes | None:
    """A PNG of a Drawable, or None if it has no image, so that a notebook prints it instead."""
    if not isinstance(subject, Boxes) or subject.source is None:
        return None
    file = io.BytesIO()
    paint(subject, max_side=1024, min_side=512).save(file, "png")
    return file.getvalue()
