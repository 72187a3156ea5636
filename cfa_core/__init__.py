"""Convex-hull feature adaptation for oriented and densely packed object detection."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cfa_core.engine.detector import Detector

__all__ = ["Detector"]


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which commands that never touch a network should not pay.
    if name == "Detector":
        from cfa_core.engine.detector import Detector

        return Detector
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
