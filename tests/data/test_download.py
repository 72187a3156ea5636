import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from cfa_core.data.dataset import load_dataset
from cfa_core.data.download import MANIFEST, dota_line, get_dota_mini
from cfa_core.errors import UserError


@pytest.fixture
def source(tmp_path, shared_data, monkeypatch):
    """Six source tiles on a loopback server, and a `get` that builds the set of those."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = tmp_path / "source"
    shutil.copytree(shared_data / "dota-mini-source/samples", folder, copy_function=shutil.copyfile)
    header, *rows = MANIFEST.read_text().splitlines()
    manifest = tmp_path / "manifest.csv"
    manifest.write_text(
        "\n".join([header, *(r for r in rows if (folder / r.split(",")[2]).exists())])
    )
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        get = partial(
            get_dota_mini, tmp_path / "out", f"http://127.0.0.1:{server.server_port}", manifest
        )
        yield SimpleNamespace(folder=folder, requests=requests, get=get, server=server)
        server.shutdown()


def test_the_result_equals_the_reference_copy_and_is_fetched_once(source, shared_data, capsys):
    out = source.get()
    files = list(out.glob("*/*/*"))
    assert len(files) == 12 and len(load_dataset(out).val) == 3
    for file in files:
        assert file.read_bytes() == (shared_data / "dota-mini" / file.relative_to(out)).read_bytes()
    assert "academic use only" in capsys.readouterr().err
    assert source.get() == out and len(source.requests) == 12


def test_a_corrupt_file_leaves_no_data_set_and_the_next_call_resumes(source, tmp_path):
    file = min(source.folder.glob("train/images/*"))
    sound = file.read_bytes()
    file.write_bytes(sound[:-1])
    with pytest.raises(UserError, match=f"{file.name}: does not match its checksum"):
        source.get()
    with pytest.raises(UserError, match="found no labels"):
        load_dataset(tmp_path / "out")
    file.write_bytes(sound)
    assert len(list(source.get().glob("*/*/*"))) == 12
    assert len(source.requests) == 13


def test_a_set_that_lost_a_file_is_repaired(source):
    lost = min(source.get().glob("val/images/*"))
    lost.unlink()
    source.get()
    assert lost.exists() and len(source.requests) == 13


def test_an_unreachable_source_is_named(source):
    source.server.shutdown()
    source.server.server_close()
    with pytest.raises(UserError, match=r"127\.0\.0\.1.*cannot be fetched"):
        source.get()


def test_a_folder_of_the_users_is_left_alone(source, tmp_path):
    (tmp_path / "out/train").mkdir(parents=True)
    with pytest.raises(UserError, match="choose another folder"):
        source.get()
    assert not source.requests


@pytest.mark.parametrize(
    ("kind", "x", "w", "h", "ending"),
    [
        (9, 50, 20, 5, ["ship", "0"]),
        (9, 50, 9, 5, ["ship", "1"]),
        (7, 0.5, 9, 5, ["plane", "2"]),
        (9, 50, 20, 1, []),
        (2, 50, 20, 5, []),
    ],
)
def test_outlines_are_flagged_or_dropped_by_size_place_and_class(kind, x, w, h, ending):
    outline = [x, 50, x + w, 50, x + w, 50 + h, x, 50 + h]
    assert dota_line(f"{kind} " + " ".join(str(v / 512) for v in outline)).split()[8:] == ending
