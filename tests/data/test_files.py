import functools
import hashlib
import http.server
import os
import socket
import subprocess
import sys
import threading

import pooch
import pytest

from graphflow.data import files, load

FILE, CONTENT = "toy/deep/graph.txt", b"0 1\n1 2\n"


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Every source is a loopback server, and the data directory is temporary."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            server.requests.append(self.path)

    handler = functools.partial(Handler, directory=tmp_path / "upstream")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        server.requests = []
        server.file = tmp_path / "upstream/deep/graph.txt"
        server.file.parent.mkdir(parents=True)
        server.file.write_bytes(CONTENT)
        server.url = f"http://127.0.0.1:{server.server_port}"
        for source in "toy", *files.SOURCES:
            monkeypatch.setitem(files.SOURCES, source, server.url)
        monkeypatch.setitem(files.CHECKSUMS, FILE, hashlib.sha256(CONTENT).hexdigest())
        monkeypatch.setenv("GRAPHFLOW_DATA", str(tmp_path / "data"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_file_is_downloaded_once_and_then_nothing_is_written(server, capsys):
    [path] = files.fetch([FILE])
    assert path.read_bytes() == CONTENT
    assert "100%" in capsys.readouterr().err
    touched = path, *path.parents[:3]
    for each in touched:
        os.utime(each, (0, 0))
    assert files.fetch([FILE]) == [path]
    assert server.requests == ["/deep/graph.txt"]
    assert not any(each.stat().st_mtime for each in touched)


def test_the_argument_comes_before_the_variable_and_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / name)
    assert files.fetch([FILE], tmp_path / "given") == [tmp_path / "given" / FILE]
    assert files.fetch([FILE]) == [tmp_path / "data" / FILE]
    monkeypatch.delenv("GRAPHFLOW_DATA")
    assert files.fetch([FILE]) == [tmp_path / "graphflow" / FILE]


@pytest.mark.parametrize("served", [b"<html>Sign in</html>", CONTENT[:-1]])
def test_a_bad_download_is_not_kept(server, tmp_path, served):
    server.file.write_bytes(served)
    with pytest.raises(OSError, match="does not match"):
        files.fetch([FILE])
    assert not list((tmp_path / "data" / FILE).parent.iterdir())


def test_a_present_file_that_differs_is_refused_and_left_alone(server):
    [path] = files.fetch([FILE])
    path.write_bytes(b"edited")
    with pytest.raises(ValueError, match="checksum"):
        files.fetch([FILE])
    assert path.read_bytes() == b"edited"
    assert len(server.requests) == 1


def test_offline_the_error_says_what_to_fetch_and_where_to_put_it(
    server, tmp_path, monkeypatch
):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setitem(files.SOURCES, "planetoid", url)
        with pytest.raises(OSError) as error:
            load("Cora", tmp_path)
    split = "splits/cora_split_0.6_0.2_9.npz"
    for source, folder, name in [
        (url, "planetoid", "ind.cora.graph"),
        (server.url, "geom-gcn", split),
    ]:
        assert f"{source}/{name} -> {tmp_path / folder / name}" in str(error.value)


def test_names_are_forgiving_and_an_unknown_one_lists_the_known(server):
    with pytest.raises(OSError, match="404"):
        load("Squirrel_Filtered")
    assert server.requests == ["/squirrel_filtered.npz"]
    with pytest.raises(ValueError, match=r"'kora'.*cora, citeseer.*syn-cora-0\.2"):
        load("kora")


def test_importing_leaves_pooch_unloaded():
    code = "import sys, graphflow.data.catalogue; sys.exit('pooch.core' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
