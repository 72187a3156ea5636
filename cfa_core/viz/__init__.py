"""Figures. `style` says how things look, `draw` puts them on axes, `picture` on an image file."""
