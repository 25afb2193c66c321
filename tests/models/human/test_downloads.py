import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from mien.core.errors import MienError
from mien.models.human import downloads

CONTENT = b"weights" * 1000


@pytest.fixture
def server(tmp_path, monkeypatch):
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

        def log_message(self, *_):
            pass

    (tmp_path / "net.onnx").write_bytes(CONTENT)
    monkeypatch.delenv("MIEN_MODELS", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloads, "cache_folder", lambda: tmp_path / "cache")
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{httpd.server_port}/net.onnx"
        httpd.weights = downloads.Weights("net.onnx", url, hashlib.sha256(CONTENT).hexdigest())
        httpd.requests = requests
        yield httpd
        httpd.shutdown()


def test_downloads_once_and_again_if_the_cache_is_damaged(server):
    path = downloads.weights_path(server.weights)
    assert downloads.weights_path(server.weights).read_bytes() == CONTENT
    assert len(server.requests) == 1
    path.write_bytes(CONTENT[:100])
    assert downloads.weights_path(server.weights).read_bytes() == CONTENT


def test_a_wrong_download_is_refused_and_not_kept(server, tmp_path):
    (tmp_path / "net.onnx").write_bytes(b"<html>Sign in to the hotel's network</html>")
    with pytest.raises(MienError, match="SHA-256 is wrong"):
        downloads.weights_path(server.weights)
    assert not list((tmp_path / "cache").iterdir())


def test_offline_the_error_says_which_file_to_put_where(server, tmp_path):
    server.shutdown()
    server.server_close()
    with pytest.raises(MienError) as error:
        downloads.weights_path(server.weights)
    for fact in (server.weights.url, str(tmp_path / "cache" / "net.onnx"), "MIEN_MODELS"):
        assert fact in str(error.value)


def test_a_named_folder_is_only_read(server, tmp_path, monkeypatch):
    monkeypatch.setenv("MIEN_MODELS", str(tmp_path))
    assert downloads.weights_path(server.weights) == tmp_path / "net.onnx"
    with pytest.raises(MienError, match="another version"):
        downloads.weights_path(server.weights._replace(sha256="0" * 64))
    with pytest.raises(MienError, match=r"other\.onnx is missing"):
        downloads.weights_path(server.weights._replace(name="other.onnx"))
    assert (tmp_path / "net.onnx").read_bytes() == CONTENT
    assert not server.requests
