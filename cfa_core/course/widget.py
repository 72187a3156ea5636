"""The one widget. Python draws every frame; the browser shows it and reports the pointer."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from itertools import product
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from cfa_core.course.sketch import Sketch
from cfa_core.viz.style import Look

WEB = Path(__file__).with_name("web")
RECORDING = "application/vnd.cfa.recording+json"
Inputs = dict[str, Any]
Frame = Sequence[Sketch | Look | str]  # panels, entries of their legend, and lines of text


def markup(frame: Frame) -> list[str]:
    parts = ['<div class="panels">']
    parts += [part for item in frame if isinstance(item, Sketch) for part in item.markup()]
    parts.append("</div>")
    for item in frame:
        if isinstance(item, Look):
            swatch = f'<i class="{item.line}" style="color:{item.colour}"></i>'
            parts.append(f'<span class="key">{swatch}{escape(item.label)}</span>')
        elif isinstance(item, str):
            parts.append(f"<output>{escape(item)}</output>")
    return parts


class Widget(anywidget.AnyWidget):
    """Shows `draw(*inputs)`: the value of each slider in order, then the other inputs of `start`.

    `advance` makes the next inputs while Play is on. Where there is no kernel the widget replays
    the frames of `recorded` inputs, by default every setting of the sliders.
    """

    _esm = (WEB / "widget.js").read_text("utf-8")
    _css = (WEB / "widget.css").read_text("utf-8")
    controls = traitlets.Dict().tag(sync=True)
    inputs = traitlets.Dict().tag(sync=True)
    frame = traitlets.Unicode().tag(sync=True)

    def __init__(
        self,
        draw: Callable[..., Frame],
        sliders: Mapping[str, Iterable[Any]],
        start: Inputs | None = None,
        advance: Callable[[Inputs], Inputs] | None = None,
        recorded: Sequence[Inputs] | None = None,
    ) -> None:
        options = {name: list(values) for name, values in sliders.items()}
        self.draw, self.start = draw, {name: o[0] for name, o in options.items()} | (start or {})
        settings = (dict(zip(options, row, strict=True)) for row in product(*options.values()))
        self.recorded = recorded or [self.start | setting for setting in settings]
        controls = {"sliders": list(options.items()), "start": self.start, "play": bool(advance)}
        super().__init__(controls=controls, inputs=self.start)
        if advance:
            self.on_msg(lambda *_: setattr(self, "inputs", advance(self.inputs)))

    def _markup(self, inputs: Inputs) -> list[str]:
        return markup(self.draw(*(inputs[name] for name in self.start)))

    @traitlets.observe("inputs")
    def _redraw(self, _change: Any) -> None:
        self.frame = "".join(self._markup(self.inputs))

    def recording(self) -> dict[str, Any]:
        """The recorded frames, each as indices into one list of parts, so an image is kept once."""
        parts: dict[str, int] = {}
        frames = [
            (inputs, [parts.setdefault(part, len(parts)) for part in self._markup(inputs)])
            for inputs in self.recorded
        ]
        return {"controls": self.controls, "frames": frames, "parts": list(parts)}

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict, dict]:
        data, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        return data | {RECORDING: self.recording()}, metadata
