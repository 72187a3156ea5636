"""What the lessons look at: a trained model, a scene, and the project's own source."""

import inspect
import re
from pathlib import Path
from textwrap import dedent
from typing import Any

from IPython.display import Markdown

from cfa_core.config import Scenes
from cfa_core.data.dataset import load_dataset
from cfa_core.data.sample import Sample
from cfa_core.data.scenes import draw_scene
from cfa_core.engine.detector import Detector
from cfa_core.errors import UserError
from cfa_core.files import bundled
from cfa_core.viz.closeups import crowded_spots, views

SHIPPED_MODEL = Path(__file__).with_name("lesson_model.safetensors")


def lesson_detector(model: str | Path | None = None) -> Detector:
    """The main model of the `quick` profile, or else any that `Detector.load` opens, on the CPU."""
    return Detector.load(model or SHIPPED_MODEL, "cpu")


def lesson_scene(data: str | Path | None = None, side: int = 128) -> Sample:
    """A crowded square of the first validation image: the harbour, or else from a data folder."""
    if data is None:
        spots = crowded_spots([draw_scene(Scenes(), "val", 0)], side=side)
        return next(spot.scene for spot in spots if spot.kind == "ship")
    dataset = load_dataset(Path(data))
    if not (found := views(dataset.val or dataset.train, 1, side)):
        raise UserError(f"{data} has no image with an object in it")
    return found[0]


def show_source(subject: Any, name: str | None = None) -> Markdown:
    """A Python function as it stands now, or the function `name` of a file in kernels/."""
    if name is None:
        return Markdown(f"```python\n{dedent(inspect.getsource(subject))}```")
    text = (bundled("kernels") / subject).read_text("utf-8")
    found = re.search(rf"^(?:(?://|template).*\n)*\w.* {name}\((?s:.*?)^}}", text, re.MULTILINE)
    if found is None:
        raise UserError(f"kernels/{subject} has no function {name}")
    return Markdown(f"```cpp\n{found[0]}\n```")
