import math

import pytest

from cfa_core.data.dataset import load_dataset
from cfa_core.errors import UserError
from label_files import BOX, IMAGE, TURNED, assert_box, class_names, only_sample, warnings, write

ROLABELIMG = f"""<annotation><path>C:\\photos\\b.png</path>
<size><width>100</width><height>80</height></size>
<object><name>货船</name><difficult>1</difficult><robndbox><cx>50</cx><cy>40</cy><w>10</w><h>20</h>
<angle>{math.radians(120)}</angle></robndbox></object>
<object><name>dog</name><bndbox><xmin>10</xmin><ymin>10</ymin><xmax>30</xmax><ymax>20</ymax>
</bndbox></object></annotation>"""
HRSC = f"""<HRSC_Image><Img_SizeWidth>100</Img_SizeWidth><Img_SizeHeight>80</Img_SizeHeight>
<HRSC_Objects><HRSC_Object><Class_ID>100000013</Class_ID><difficult>0</difficult>
<box_xmin>1</box_xmin><mbox_cx>50</mbox_cx><mbox_cy>40</mbox_cy><mbox_w>20</mbox_w>
<mbox_h>10</mbox_h><mbox_ang>{math.radians(-150)}</mbox_ang></HRSC_Object></HRSC_Objects>
</HRSC_Image>"""


@pytest.mark.parametrize(
    "content",
    [
        ROLABELIMG,
        "\ufeff" + ROLABELIMG,
        f'<?xml version="1.0" encoding="GBK"?>{ROLABELIMG}'.encode("gbk"),
        f'<?xml version="1.0" encoding="UTF-16"?>{ROLABELIMG}'.encode("utf-16"),
    ],
    ids=["plain", "BOM", "GBK", "UTF-16"],
)
def test_rolabelimg_mixes_turned_and_upright_boxes(tmp_path, content):
    sample = only_sample(write(tmp_path, {"a.png": IMAGE, "a.xml": content}))
    assert_box(sample.boxes[0], TURNED)
    assert_box(sample.boxes[1], BOX)
    assert (class_names(sample), sample.difficult.tolist()) == (["货船", "dog"], [True, False])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ROLABELIMG[:-30], ": is truncated"),
        (ROLABELIMG.encode("gbk"), ", line 3: is not UTF-8"),
        (ROLABELIMG.replace("<cx>50</cx>", ""), ", object 1: has no <cx>"),
        (ROLABELIMG.replace(">30<", ">nan<"), ", object 2: .*'nan'"),
        ("<annotations><image/></annotations>", ": is CVAT's.*export as"),
    ],
    ids=["truncated", "undeclared", "no cx", "nan", "CVAT"],
)
def test_a_broken_file_is_named(tmp_path, content, message):
    with pytest.raises(UserError, match=rf"a\.xml{message}"):
        load_dataset(write(tmp_path, {"a.png": IMAGE, "a.xml": content}))


def test_another_machines_path_is_looked_for_beside_the_label(tmp_path):
    with pytest.raises(UserError, match=r"no image a\.\*.*photos.b\.png"):
        load_dataset(write(tmp_path, {"a.xml": ROLABELIMG}))
    assert only_sample(write(tmp_path, {"b.png": IMAGE})).source == tmp_path / "b.png"


@pytest.mark.parametrize("width", [0, 200])
def test_the_images_size_wins_over_the_recorded_one(tmp_path, width):
    write(tmp_path, {"a.png": IMAGE, "a.xml": ROLABELIMG.replace(">100<", f">{width}<")})
    (warning,) = warnings(tmp_path)
    assert f"{width} × 80" in warning and "100 × 80" in warning
    assert_box(only_sample(tmp_path).boxes[0], TURNED)


def test_hrsc_is_one_class_unless_its_ids_are_asked_for(tmp_path):
    write(tmp_path, {"AllImages/1.bmp": IMAGE, "Annotations/1.xml": HRSC})
    assert_box(only_sample(tmp_path).boxes[0], TURNED)
    assert class_names(only_sample(tmp_path)) == ["ship"]
    assert class_names(only_sample(tmp_path, classes=["100000013"])) == ["100000013"]


def test_hrsc_as_downloaded_counts_each_image_once(tmp_path):
    write(tmp_path, {"ImageSets/trainval.txt": "1\n2\n", "ImageSets/test.txt": "3\n"})
    for folder, names in {"FullDataSet": "123", "Train": "12", "Test": "3"}.items():
        for name in names:
            write(
                tmp_path / folder, {f"AllImages/{name}.bmp": IMAGE, f"Annotations/{name}.xml": HRSC}
            )
    data = load_dataset(write(tmp_path, {"FullDataSet/LandMask/1.png": IMAGE}))
    assert [sample.source.name for sample in data.train] == ["1.bmp", "2.bmp"]
    assert [sample.name for sample in data.val] == ["3"]


def test_real_rolabelimg_files_are_read(shared_data):
    data = load_dataset(shared_data / "rolabelimg")
    assert (len(data.train), sum(map(len, data.train)), len(data.classes)) == (7, 14, 5)
