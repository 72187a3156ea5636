"""Lets core objects show themselves in a notebook without importing matplotlib until then."""


class Drawable:
    """Shown as the picture that `cfa_core.viz.portrait` makes of it."""

    def _repr_png_(self) -> bytes | None:
        from cfa_core.viz.portrait import portrait_png

        return portrait_png(self)
