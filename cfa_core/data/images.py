"""Any image as 8-bit RGB, whole or window by window. docs/data.md has the rules and the limits."""

import io
import logging
import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from cfa_core.config import Pixels
from cfa_core.data.folders import walk
from cfa_core.errors import UserError

PAD_COLOUR = (124, 116, 104)  # ImageNet's mean, which is zero once normalized
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
MAX_SIDE = 200_000
MAX_DECODED = 850_000_000  # pixels held at once; DOTA v2.0's largest scenes fit
GEO_EXTRA = "rasterio (pip install rasterio)"
AS_STORED = Pixels()

_STRIP = 1 << 24  # pixels per step of a pass over a whole scene
_GDAL_CACHE = 1 << 28  # bytes; GDAL's default grows with the machine's memory
_EXIF_ORIENTATION = 274

log = logging.getLogger("cfa")
Source = Path | str | np.ndarray | None


@dataclass
class Raster:
    """An open image. `crs` and `transform` (pixel corner to map) are rasterio's, or None."""

    name: str
    width: int
    height: int
    count: int  # of bands
    stored: Callable[[int, int, int, int, list[int]], np.ndarray]  # x, y, w, h, bands -> [h, w, B]
    pixels: Pixels
    nodata: float | None = None
    crs: Any = None
    transform: Any = None
    truncated: bool = False  # but decoded as far as it goes

    def __post_init__(self) -> None:
        bands = self.pixels.bands or ((1, 2, 3) if self.count >= 3 else (1,))
        if len(bands) not in (1, 3) or not all(1 <= band <= self.count for band in bands):
            raise UserError(
                f"{self.name}: cannot take bands {bands}; choose 1 or 3 out of 1 to {self.count}"
            )
        self.bands = [band - 1 for band in bands]
        self.value_range = self.pixels.value_range
        if self.value_range and not -math.inf < self.value_range[0] < self.value_range[1] < 1e38:
            raise UserError(f"the value range must be finite and rising, got {self.value_range}")

    def read(self, x: int, y: int, w: int, h: int) -> np.ndarray:
        """The part of the window that lies on the image, [h, w, 3] uint8 RGB."""
        left, right = (min(max(int(edge), 0), self.width) for edge in (x, x + w))
        top, bottom = (min(max(int(edge), 0), self.height) for edge in (y, y + h))
        if self.truncated:
            _warn_once(f"{self.name}: is truncated; its missing part is read as grey")
        values = self.stored(left, top, right - left, bottom - top, self.bands)
        if values.dtype != np.uint8 or self.value_range:
            low, high = self.value_range = self.value_range or self._measure_range()
            scaled = np.clip(values.astype(np.float32), low, high) - np.float32(low)
            scaled *= 255 / (high - low)
            values = np.where(self._valid(values), scaled + 0.5, 0).astype(np.uint8)
        return np.ascontiguousarray(values if values.shape[2] == 3 else values.repeat(3, axis=2))

    def strips(self) -> Iterator[tuple[int, int, int, int]]:
        """Full-width windows that cover the image, each small enough to hold."""
        rows = max(1, _STRIP // self.width)
        for y in range(0, self.height, rows):
            yield 0, y, self.width, min(rows, self.height - y)

    def _valid(self, values: np.ndarray) -> np.ndarray:
        return np.isfinite(values) & (self.nodata is None or values != self.nodata)

    def _measure_range(self) -> tuple[float, float]:
        """Up to the fewest bits that hold every value, so one sensor's scenes scale alike."""
        low = high = 0.0
        for strip in self.strips():
            values = self.stored(*strip, self.bands)
            values = values[self._valid(values)]
            low, high = float(values.min(initial=low)), float(values.max(initial=high))
        bits = max(math.ceil(high).bit_length(), 1 if values.dtype.kind == "f" else 8)
        high = 2.0 ** min(bits, 120) - 1
        _warn_once(f"pixel values are scaled so that {high:g} is white; --value-range sets this")
        return low, high


@contextmanager
def open_raster(source: Source, pixels: Pixels = AS_STORED) -> Iterator[Raster]:
    """Open a file or an array. With rasterio, a TIFF is read only as its windows are asked for."""
    if source is None:
        raise UserError("these labels were loaded without their image")
    if isinstance(source, np.ndarray):
        yield _from_array("the image array", source, pixels)
        return
    path = Path(source)
    with ExitStack() as stack:
        with _blaming(path):
            raster = _from_gdal(path, pixels, stack) if _windowed(path) else _decode(path, pixels)
        yield raster


def read_image(source: Source, pixels: Pixels = AS_STORED) -> np.ndarray:
    """The whole image, [H, W, 3] uint8 RGB. It may share memory with an array that is passed in."""
    with open_raster(source, pixels) as raster:
        _check_size(raster.name, raster.width, raster.height, whole=True)
        return raster.read(0, 0, raster.width, raster.height)


def image_size(source: Source) -> tuple[int, int]:
    """(width, height) as displayed, from the header alone."""
    source = Path(source) if isinstance(source, str) else source
    if not isinstance(source, Path) or _windowed(source):
        with open_raster(source) as raster:
            return raster.width, raster.height
    with _blaming(source), _pillow(source) as image:
        _check_size(source, image.width, image.height, whole=True)
        return image.size[::-1] if _orientation(image) >= 5 else image.size


def is_truncated(path: Path) -> bool:
    """Whether a file is cut short; an error if it no longer decodes. Quick on a sound file."""
    with _blaming(path), path.open("rb") as file:
        file.seek(max(0, file.seek(0, io.SEEK_END) - 8))
        if file.read().endswith((b"\xff\xd9", b"IEND\xaeB`\x82")):  # JPEG's and PNG's last bytes
            return False
    with open_raster(path) as raster:
        raster.stored(raster.width - 1, raster.height - 1, 1, 1, [raster.count - 1])
        return raster.truncated


def find_images(paths: Iterable[Path | str]) -> list[Path]:
    """The files named, and the images in and below the folders named, each once."""
    found: list[Path] = []
    for path in map(Path, paths):
        if not path.exists():
            raise UserError(f"{path}: no such file or folder")
        images = [file for file in walk(path) if is_image(file)] if path.is_dir() else [path]
        if not images:
            raise UserError(f"{path}: holds no images ({' '.join(SUFFIXES)})")
        found += images
    return list(dict.fromkeys(found))


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def _windowed(path: Path) -> bool:
    return path.suffix.lower() in (".tif", ".tiff") and find_spec("rasterio") is not None


def _check_size(name: object, width: int, height: int, whole: bool) -> None:
    if not 0 < min(width, height) <= max(width, height) <= MAX_SIDE:
        raise UserError(f"{name}: is {width} × {height}; a side may have 1 to {MAX_SIDE:,} pixels")
    if whole and width * height > MAX_DECODED:
        raise UserError(
            f"{name}: {width} × {height} pixels need {width * height * 4 / 1e9:.1f} GB at once, and"
            f" the limit is {MAX_DECODED:,} pixels; a TIFF is read by windows with {GEO_EXTRA}"
        )


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # decoders raise a dozen unrelated types on damaged files
        cause = getattr(error, "strerror", None) or error.__cause__ or error
        needs_gdal = path.suffix.lower() in (".tif", ".tiff") and not _windowed(path)
        hint = f"; many TIFFs need {GEO_EXTRA}" if needs_gdal else ""
        raise UserError(f"{path}: cannot be read as an image ({cause}){hint}") from error


def _from_array(name: str, array: np.ndarray, pixels: Pixels) -> Raster:
    if array.ndim not in (2, 3) or array.size == 0 or array.dtype.kind not in "uif":
        raise UserError(f"{name}: expected numbers [H, W, bands], got {array.dtype} {array.shape}")
    array = np.atleast_3d(array)
    height, width, count = array.shape

    def stored(x: int, y: int, w: int, h: int, bands: list[int]) -> np.ndarray:
        return _take(array[y : y + h, x : x + w], bands)

    return Raster(name, width, height, count, stored, pixels)


def _take(values: np.ndarray, bands: list[int]) -> np.ndarray:
    return values if bands == list(range(values.shape[2])) else values[..., bands]


def _from_gdal(path: Path, pixels: Pixels, stack: ExitStack) -> Raster:
    import rasterio

    stack.enter_context(rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE))
    with warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning):
        # One driver only: others follow links that a file holds, to other files and to hosts.
        file = stack.enter_context(rasterio.open(path.resolve(), driver="GTiff"))
    _check_size(path, file.width, file.height, whole=False)
    palette = None
    if file.colorinterp[0] == rasterio.enums.ColorInterp.palette:
        palette = np.array(list(file.colormap(1).values()), np.uint8)[:, :3]

    def stored(x: int, y: int, w: int, h: int, bands: list[int]) -> np.ndarray:
        window = ((y, y + h), (x, x + w))
        with _blaming(path):
            if palette is not None:
                return _take(palette[file.read(1, window=window)], bands)
            return file.read([band + 1 for band in bands], window=window).transpose(1, 2, 0)

    count = file.count if palette is None else 3
    place = (file.crs, file.transform) if not file.transform.is_identity else (None, None)
    return Raster(str(path), file.width, file.height, count, stored, pixels, file.nodata, *place)


def _pillow(file: Path | io.BytesIO) -> Any:
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = None  # MAX_DECODED takes its place: Pillow's refuses aerial scenes
    return Image.open(file, formats=("JPEG", "PNG", "BMP", "TIFF", "WEBP"))


def _orientation(image: Any) -> int:
    """The EXIF code: 1 is upright, and 5 to 8 swap width and height."""
    code = image.getexif().get(_EXIF_ORIENTATION) if "exif" in image.info else 1
    return code if code in range(1, 9) else 1


def _decode(path: Path, pixels: Pixels) -> Raster:
    from PIL import ImageOps

    with _pillow(path) as image:
        _check_size(path, image.width, image.height, whole=True)
        deep = ";16" in str(image.tile[:1]) or image.mode in ("I", "F", "I;16")
        if deep and image.format in ("PNG", "TIFF"):
            return _from_array(str(path), _decode_deep(path), pixels)
        turned, truncated = _orientation(image) > 1, False
        try:
            image.load()
        except OSError:
            if image.format != "JPEG":
                raise
            image = _pillow(io.BytesIO(path.read_bytes() + b"\xff\xd9"))  # the missing end marker
            image.load()
            truncated = True
    if turned:
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode not in ("L", "RGB", "RGBA"):
        image = image.convert("RGBA")

    def stored(x: int, y: int, w: int, h: int, bands: list[int]) -> np.ndarray:
        part = image if (w, h) == image.size else image.crop((x, y, x + w, y + h))
        return _take(np.array(part).reshape(h, w, len(image.mode)), bands)

    width, height = image.size
    return Raster(str(path), width, height, len(image.mode), stored, pixels, truncated=truncated)


def _decode_deep(path: Path) -> np.ndarray:
    """Pillow keeps only 8 bits of a colour band; OpenCV keeps them all, with blue first."""
    import cv2

    array = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if array is None:
        raise ValueError("it is damaged")
    return array if array.ndim == 2 else array[..., [2, 1, 0, 3][: array.shape[2]]]
