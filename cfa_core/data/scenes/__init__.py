"""Generated aerial scenes: seeded, densely packed, and labelled exactly."""

from cfa_core.data.scenes.layout import CLASSES, draw_pair, draw_scene, draw_shelf, generate

__all__ = ["CLASSES", "draw_pair", "draw_scene", "draw_shelf", "generate"]
