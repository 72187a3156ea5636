"""A trained network with all that it needs to turn an image of any size into detections."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save

from cfa_core.config import Architecture, Decoding, Method, Pixels, Tiling, from_json, to_json
from cfa_core.data.classes import DOTA_CLASSES
from cfa_core.data.images import open_raster
from cfa_core.data.sample import Boxes, Detections, Sample
from cfa_core.data.tiling import Found, merge, windows
from cfa_core.engine.devices import choose_device, precision
from cfa_core.errors import UserError
from cfa_core.files import replacing
from cfa_core.model import Network, decode
from cfa_core.model.mmrotate import read_mmrotate
from cfa_core.model.weights import read_safetensors
from cfa_core.profiles import PRESETS
from cfa_core.records import Prediction, Targets

FORMAT_VERSION = 1
Image = str | Path | np.ndarray | Sample


@dataclass(frozen=True)
class Settings:
    """What a model file holds beside its weights."""

    classes: tuple[str, ...]
    architecture: Architecture
    method: Method
    decoding: Decoding = field(default_factory=Decoding)
    pixels: Pixels = field(default_factory=Pixels)
    tiling: Tiling = field(default_factory=Tiling)


class Detector:
    """`Detector.load("model.safetensors").predict("scene.tif")`"""

    def __init__(self, settings: Settings, device: torch.device | str | None = None) -> None:
        self.settings, self.device = settings, choose_device(device)
        network = Network(len(settings.classes), settings.architecture, settings.method)
        self.network = network.to(self.device).eval()

    @property
    def classes(self) -> tuple[str, ...]:
        return self.settings.classes

    def __repr__(self) -> str:
        return f"Detector({self.settings.architecture.backbone}, {self.classes}, on {self.device})"

    def configure(self, **changes: Decoding | Pixels | Tiling) -> "Detector":
        """Replace `decoding`, `pixels` or `tiling` for the predictions to come."""
        self.settings = replace(self.settings, **changes)  # type: ignore[arg-type]
        return self

    @classmethod
    def load(cls, path: str | Path, device: torch.device | str | None = None) -> "Detector":
        """Open a model file, a run's folder or an mmrotate checkpoint. No pickled code is run."""
        path = Path(path) / "model.safetensors" if Path(path).is_dir() else Path(path)
        read = _read_mmrotate if path.suffix in (".pth", ".pt") else _read_model
        weights, settings = read(path)
        with torch.random.fork_rng(devices=[]):
            detector = cls(settings, device)
        try:
            detector.network.load_state_dict(weights)
        except RuntimeError as error:
            cause = str(error).splitlines()[1].strip()[:200]
            raise UserError(f"{path}: the weights do not fit the network: {cause}") from error
        return detector

    def save(self, path: str | Path) -> None:
        weights = {key: value.contiguous() for key, value in self.network.state_dict().items()}
        # One entry, since safetensors writes several in no fixed order.
        about = {"format_version": FORMAT_VERSION, "settings": to_json(self.settings)}
        with replacing(Path(path)) as scratch:
            scratch.write_bytes(save(weights, {"cfa": json.dumps(about)}))

    @torch.no_grad()
    def __call__(self, images: np.ndarray) -> Prediction:
        """The network's output at every location of an image [H, W, 3] or a batch of them."""
        batch = torch.tensor(np.ascontiguousarray(images), device=self.device)
        with precision(self.device):
            return self.network(batch.view(-1, *batch.shape[-3:]))

    def look(self, sample: Sample) -> tuple[Prediction, Targets]:
        """What the loss would be given for one sample, on the CPU: for figures and lessons."""
        if sample.classes != self.classes:
            known = {name: label for label, name in enumerate(self.classes)}
            names = [sample.classes[label] for label in sample.labels]
            if unknown := set(names) - known.keys():
                raise UserError(f"the model knows {', '.join(known)}, not {', '.join(unknown)}")
            sample = replace(sample, labels=np.array([known[name] for name in names], np.int64))
        return self(sample.image).cpu(), Targets.of([sample.boxes], [sample.labels])

    def predict(self, image: Image) -> Detections:
        """The objects in a file, an RGB array or a sample. A large scene is read tile by tile."""
        return next(self.predict_all([image]))

    def predict_all(self, images: Iterable[Image]) -> Iterator[Detections]:
        """As `predict`, for many images, whose tiles share batches."""
        scenes: list[tuple[Boxes, np.ndarray, tuple[int, int]]] = []

        def tiles() -> Iterator[np.ndarray]:
            for image in images:
                blank = self._blank(image)
                with open_raster(blank.source, blank.pixels) as raster:
                    size = raster.width, raster.height
                    scenes.append((blank, windows(*size, self.settings.tiling), size))
                    yield from (raster.read(*window) for window in scenes[-1][1].tolist())

        per_window: list[Found] = []
        for batch in self._batches(tiles()):
            for found in decode(self(batch), self.settings.decoding):
                boxes, scores, labels = (part.cpu().numpy().copy() for part in found)
                per_window.append((boxes, scores, labels))
                blank, grid, size = scenes[0]
                if len(per_window) == len(grid):
                    yield Detections.on(blank, *merge(grid, per_window, *size))
                    del scenes[0], per_window[:]

    def _batches(self, tiles: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """Tiles of one size, as many as fill a GPU or as still fit a CPU's caches."""
        budget = 1024**2 * 4 if self.device.type == "cuda" else 512**2
        for (height, width, _), alike in groupby(tiles, np.shape):
            count = max(1, budget // (height * width))
            while batch := list(islice(alike, count)):
                yield np.stack(batch)

    def _blank(self, image: Image) -> Boxes:
        source: Path | np.ndarray | None
        if isinstance(image, Sample):
            name, source, pixels = image.name, image.source, image.pixels
        elif isinstance(image, str | Path):
            name, source, pixels = Path(image).stem, Path(image), self.settings.pixels
        else:
            name, source, pixels = "image", np.asarray(image), self.settings.pixels
            if source.ndim == 3 and source.shape[0] <= 4 < source.shape[2]:
                raise UserError(f"an image is [H, W, bands], not bands first: got {source.shape}")
        return Boxes(
            name=name,
            boxes=np.empty((0, 4, 2)),
            labels=np.empty(0, np.int64),
            classes=self.classes,
            source=source,
            pixels=pixels,
        )


def _read_model(path: Path) -> tuple[dict[str, torch.Tensor], Settings]:
    weights, metadata = read_safetensors(path)
    try:
        about = json.loads(metadata["cfa"])
        if about["format_version"] > FORMAT_VERSION:
            raise UserError(f"{path} was written by a later release of CFA; upgrade to open it")
        return weights, from_json(Settings, about["settings"])
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is not a CFA model: it has no valid settings") from error


def _read_mmrotate(path: Path) -> tuple[dict[str, torch.Tensor], Settings]:
    weights, architecture, classes = read_mmrotate(path)
    count = len(weights["head.class_out.bias"])
    if classes is None or len(classes) != count:
        classes = DOTA_CLASSES[:15] if count == 15 else tuple(map(str, range(count)))
    return weights, Settings(classes, architecture, PRESETS["released"])
