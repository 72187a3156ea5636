"""Small data folders for the readers' tests."""

import io

import numpy as np
from PIL import Image

from cfa_core.data.dataset import load_dataset
from cfa_core.data.inspect import inspect

LINE = "10 10 30 10 30 20 10 20"
BOX = [(10, 10), (30, 10), (30, 20), (10, 20)]
# Centre (50, 40), 20 by 10, turned 30° clockwise.
TURNED = [(43.840, 30.670), (61.160, 40.670), (56.160, 49.330), (38.840, 39.330)]


def noise(width=100, height=80):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


def encode(image, format="PNG", **options):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


IMAGE = encode(noise())


def write(folder, files):
    """`files` maps relative paths to text or bytes."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def dota(folder, text):
    return write(folder, {"images/a.png": IMAGE, "labelTxt/a.txt": text})


def only_sample(folder, **options):
    (sample,) = load_dataset(folder, **options).train
    return sample


def class_names(sample):
    return [sample.classes[label] for label in sample.labels]


def warnings(folder):
    problems = inspect(folder).summary()["problems"]
    assert all(problem["severity"] == "warning" for problem in problems), problems
    return [problem["message"] for problem in problems]


def assert_box(box, expected, atol=1e-3):
    """The same corners in the same clockwise order, from any start."""
    start = np.abs(box - expected[0]).sum(axis=1).argmin()
    np.testing.assert_allclose(np.roll(box, -start, axis=0), expected, atol=atol)


def upright(x, y, w, h):
    return np.array([(x, y), (x + w, y), (x + w, y + h), (x, y + h)], float)
