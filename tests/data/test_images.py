import struct
import zlib

import cv2
import numpy as np
import pytest
import rasterio
from PIL import Image

from cfa_core.config import Pixels
from cfa_core.data import images
from cfa_core.data.images import find_images, image_size, open_raster, read_image
from cfa_core.errors import UserError
from label_files import IMAGE, encode, noise, write

RGB = noise()
pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


@pytest.fixture(params=["rasterio", "no rasterio"])
def either_tiff_reader(request, monkeypatch):
    if request.param == "no rasterio":
        monkeypatch.setattr(images, "find_spec", lambda name: None)


def tiff(path, array, **options):
    height, width, count = array.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, dtype=array.dtype, **options
    ) as file:
        file.write(array.transpose(2, 0, 1))
    return path


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("mode", ["RGB", "L", "LA", "P", "RGBA", "1"])
def test_each_mode_reads_as_its_rgb_version(tmp_path, mode, suffix, either_tiff_reader):
    image = Image.fromarray(RGB).convert(mode)
    image.save(tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(read_image(tmp_path / f"a.{suffix}"), image.convert("RGB"))


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("white", [2047, 65535])
@pytest.mark.parametrize("bands", [[0], [0, 1, 2]])
def test_16_bit_images_are_scaled_by_the_bits_in_use(
    tmp_path, suffix, white, bands, either_tiff_reader
):
    deep = np.round(RGB[..., bands] * (white / 255)).astype(np.uint16)
    cv2.imwrite(tmp_path / f"a.{suffix}", deep[..., ::-1])
    assert (read_image(tmp_path / f"a.{suffix}") == RGB[..., bands]).all()


def test_all_windows_share_one_scale_that_clips_nothing(tmp_path):
    values = np.full((8, 8, 1), 0.2, np.float32)
    values[0, :3, 0] = 1.0, np.nan, -9999
    with open_raster(tiff(tmp_path / "a.tif", values, nodata=-9999)) as raster:
        assert (raster.read(4, 4, 4, 4) == 51).all()
        assert raster.read(0, 0, 3, 1)[0, :, 0].tolist() == [255, 0, 0]


def test_a_fourth_band_is_never_alpha(tmp_path, either_tiff_reader):
    path = tiff(tmp_path / "a.tif", np.dstack([RGB, RGB[::-1, :, 0]]))
    np.testing.assert_array_equal(read_image(path), RGB)


def test_bands_and_range_can_be_set(tmp_path):
    path = tiff(tmp_path / "a.tif", np.array([[[100, 200, 300, 400, 900]]], np.uint16))
    assert read_image(path, Pixels((5, 2, 1), (100, 355))).tolist() == [[[255, 100, 0]]]
    for wrong in Pixels(bands=(6,)), Pixels(bands=(1, 2)), Pixels(value_range=(5, 5)):
        with pytest.raises(UserError, match=r"bands|range"):
            read_image(path, wrong)


def test_an_exif_rotated_photo_is_read_as_displayed(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    write(tmp_path, {"a.jpg": encode(RGB, "JPEG"), "b.jpg": encode(RGB, "JPEG", exif=exif)})
    assert image_size(tmp_path / "b.jpg") == (80, 100)
    expected = np.rot90(read_image(tmp_path / "a.jpg"), -1)
    np.testing.assert_array_equal(read_image(tmp_path / "b.jpg"), expected)


@pytest.mark.parametrize("suffix", ["png", "tif", None])
def test_windows_are_clipped_to_the_image(tmp_path, suffix):
    source = tmp_path / f"a.{suffix}" if suffix else RGB
    if suffix:
        Image.fromarray(RGB).save(source)
    with open_raster(source) as raster:
        np.testing.assert_array_equal(raster.read(90, -5, 32, 32), RGB[:27, 90:])


def test_a_truncated_jpeg_is_read_as_far_as_it_goes(tmp_path, caplog):
    whole = encode(RGB, "JPEG")
    write(tmp_path, {"whole.jpg": whole, "cut.jpg": whole[:-900]})
    assert (read_image(tmp_path / "cut.jpg") == read_image(tmp_path / "whole.jpg"))[:32].all()
    assert "cut.jpg: is truncated" in caplog.text


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("content", [b"", b"text", IMAGE[:200]], ids=["empty", "text", "cut"])
def test_an_unreadable_image_is_named(tmp_path, name, content):
    with pytest.raises(UserError, match=f"{name}: cannot be read"):
        read_image(write(tmp_path, {name: content}) / name)


def test_a_huge_png_is_refused_from_its_header(tmp_path):
    header = b"IHDR" + struct.pack(">II", 30_000, 30_000) + IMAGE[24:29]
    write(
        tmp_path,
        {"a.png": IMAGE[:12] + header + struct.pack(">I", zlib.crc32(header)) + IMAGE[33:]},
    )
    with pytest.raises(UserError, match=r"a\.png: .* 3\.6 GB"):
        read_image(tmp_path / "a.png")


def test_a_huge_tiff_is_read_by_windows(tmp_path):
    path, options = tmp_path / "a.tif", {"dtype": "uint8", "tiled": True, "sparse_ok": True}
    with rasterio.open(path, "w", "GTiff", 30_000, 30_000, 3, **options) as file:
        file.write(RGB.transpose(2, 0, 1), window=((29_000, 29_080), (20_000, 20_100)))
    with open_raster(path) as raster:
        np.testing.assert_array_equal(raster.read(20_000, 29_000, 100, 80), RGB)


def test_images_are_found_once_each_and_without_clutter(tmp_path):
    write(tmp_path, dict.fromkeys(["b.JPG", "more/a.png", "._b.JPG", "b.txt"], b""))
    assert find_images([tmp_path, tmp_path / "b.JPG"]) == [
        tmp_path / "b.JPG",
        tmp_path / "more/a.png",
    ]
    with pytest.raises(UserError, match="no such file"):
        find_images([tmp_path / "c.png"])
