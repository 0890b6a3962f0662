"""The build's download of a source archive, from an index in a folder or on loopback."""

import base64
import functools
import hashlib
import http.server
import os
import threading

import pytest

from fetch_source import fetch

NAME, CONTENT = "sample-1.0.tar.gz", b"an archive"
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def index(tmp_path, monkeypatch):
    """A folder that is laid out as an index. pip's own settings are hidden."""
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", (tmp_path / "nothing").as_uri())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "simple/sample").mkdir(parents=True)
    (tmp_path / "simple/sample/index.html").write_text(f'<a href="../../{NAME}#sha256=0">it</a>')
    (tmp_path / NAME).write_bytes(CONTENT)
    return tmp_path


class PrivateIndex(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] == f"Basic {base64.b64encode(b'ann:sesame').decode()}":
            super().do_GET()
        else:
            self.send_error(403)


def test_an_index_with_a_login(index, monkeypatch):
    handler = functools.partial(PrivateIndex, directory=index)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            url = f"http://ann:sesame@127.0.0.1:{server.server_port}/simple"
            monkeypatch.setenv("PIP_INDEX_URL", url)
            with pytest.raises(SystemExit, match="not listed") as refusal:
                fetch("sample", "2.0", SHA256)
            assert "sesame" not in str(refusal.value)
            assert fetch("sample", "1.0", SHA256).read_bytes() == CONTENT
        finally:
            server.shutdown()


def test_a_folder_from_a_file_of_settings_and_then_the_cache(index, monkeypatch):
    (index / "pip.conf").write_text(f"[global]\nno-index = yes\nfind_links = {index}\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(index / "pip.conf"))
    path = fetch("sample", "1.0", SHA256)
    path.write_bytes(b"damaged")
    assert fetch("sample", "1.0", SHA256).read_bytes() == CONTENT
    (index / NAME).unlink()
    assert fetch("sample", "1.0", SHA256) == path


def test_another_hash_is_refused(index, monkeypatch):
    monkeypatch.setenv("PIP_FIND_LINKS", str(index))
    with pytest.raises(SystemExit, match=f"expected SHA-256 0, but got {SHA256}"):
        fetch("sample", "1.0", "0")
    assert not (index / "cache").exists()
