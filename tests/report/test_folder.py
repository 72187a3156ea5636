from cfa_core.report.folder import ReportFolder


def test_an_edited_notebook_is_kept_and_an_untouched_one_replaced(tmp_path):
    folder = ReportFolder(tmp_path)
    for content in ("first", "second"):
        folder.write("notebooks/train.ipynb", content)
    (tmp_path / "notebooks/train.ipynb").write_text("my notes")
    folder.write("notebooks/train.ipynb", "third")
    files = {file.name: file.read_text() for file in (tmp_path / "notebooks").iterdir()}
    assert files == {"train.ipynb": "third", "train.edited-1.ipynb": "my notes"}
