"""A web server on the loopback address, for the tests of downloads."""

import http.server
import threading

import pytest


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        folder, _, name = self.path.rpartition("/")
        if name not in self.server.files or folder == "/gone":
            self.send_error(404)
            return
        content = self.server.files[name]
        self.send_response(200)
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content[:-1] if folder == "/cut" else content)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """It serves `files` by name. In the folder "gone" none exists, and in "cut" each ends early."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests = {}, []
        server.url = f"http://127.0.0.1:{server.server_port}/"
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield server
        server.shutdown()
        thread.join()
