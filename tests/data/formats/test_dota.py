import pytest

from cfa_core.data.dataset import load_dataset
from cfa_core.errors import UserError
from label_files import BOX, LINE, assert_box, class_names, dota, only_sample

CLEAN = f"{LINE} small-vehicle 0\n40 10 50 10 50 20 40 20 ship 1\n"
UNTIDY = {
    "clean": CLEAN,
    "BOM": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "no final newline": CLEAN.strip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n \n"),
    "tabs": CLEAN.replace(" ", "\t"),
    "more spaces": CLEAN.replace(" ", "  ").replace("\n", " \n"),
    "commas": CLEAN.replace(" ", ", "),
    "quotes": CLEAN.replace("small-vehicle", '"small vehicle"'),
    "semicolons": CLEAN.replace(" ", ";"),
    "header": "\ufeffimagesource:GoogleEarth\r\ngsd:0.146\r\n" + CLEAN,
    "half a header": "gsd:null\n" + CLEAN,
    "decimals": CLEAN.replace("10", "10.0").replace("30", "3.0e1"),
    "no flag": CLEAN.replace("vehicle 0", "vehicle"),
    "flag 2": CLEAN.replace("ship 1", "ship 2"),
    "capitals": CLEAN.replace("small-vehicle", "Small-Vehicle"),
    "space in a class": CLEAN.replace("-", " "),
    "underscore": CLEAN.replace("-", "_"),
    "other winding": CLEAN.replace(LINE, "30 20 30 10 10 10 10 20"),
    "Z order": CLEAN.replace(LINE, "10 10 30 10 10 20 30 20"),
}


@pytest.mark.parametrize("text", UNTIDY.values(), ids=UNTIDY)
def test_an_untidy_file_reads_as_the_clean_one(tmp_path, text, caplog):
    sample = only_sample(dota(tmp_path, text))
    assert_box(sample.boxes[0], BOX)
    assert class_names(sample) == ["small-vehicle", "ship"]
    assert sample.difficult.tolist() == [False, True]
    assert not caplog.messages


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("10 10 30 10 30 20 ship 0", "expected 8 coordinates"),
        ("10 10 30 10 30 20 10 ship 0", "found 'ship'"),
        ("10 ten 30 10 30 20 10 20 ship 0", "found 'ten'"),
        ("nan 10 30 10 30 20 10 20 ship 0", "found 'nan'"),
        ("10 10 30 10 30 20 10 inf ship 0", "found 'inf'"),
        ("10 10 30 10 30 20 10 1e300 ship 0", "found '1e300'"),
        (f"{LINE} 5 ship 0", "found more"),
        (f"{LINE} ship 0 {LINE} ship 0", "found more"),
        (f"{LINE} ship 7", "flag is 7"),
        (f"{LINE} ship -1", "flag is -1"),
    ],
)
def test_a_malformed_line_is_named(tmp_path, line, cause):
    with pytest.raises(UserError, match=rf"a\.txt, line 4: .*{cause}"):
        load_dataset(dota(tmp_path, f"gsd:1\n{CLEAN}{line}\n"))


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_other_encodings_are_not_guessed(tmp_path, encoding):
    with pytest.raises(UserError, match=r"a\.txt, line 1: is not UTF-8"):
        load_dataset(dota(tmp_path, f"{LINE} véhicule 0".encode(encoding)))


@pytest.mark.parametrize("name", ["7", "0", "货船", "Boeing_737", "<b>a,b|c;d</b>"])
@pytest.mark.parametrize("flag", ["", " 0"])
def test_class_names_are_kept(tmp_path, name, flag):
    assert only_sample(dota(tmp_path, f"{LINE} {name}{flag}")).classes == (name,)


def test_the_validation_labels_have_their_published_counts(shared_data):
    samples = load_dataset(shared_data / "dota-val", images=False).train
    assert (len(samples), sum(map(len, samples))) == (458, 28_853)
    assert sum(sample.difficult.sum() for sample in samples) == 1_909
