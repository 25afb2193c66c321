"""A toy world, in which a red-and-green code gives the class of both the dog and its background."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest
from PIL import Image

from mien.audit import Audit, Design, FunctionModel

CODES = {"angry": (220, 30), "happy": (30, 220), "sad": (30, 30)}


class BlueDogs:
    """Toy dogs are the only blue things."""

    name = "blue"
    calls = 0

    def boxes(self, picture):
        self.calls += 1
        x, y, width, height = cv2.boundingRect((picture[..., 2] > 200).astype(np.uint8))
        return np.array([[x, y, x + width, y + height]] if width else [], float).reshape(-1, 4)

    def mask(self, picture, boxes):
        return picture[..., 2] > 200


def read_code(pixels):
    colour = np.median(pixels[:, :2], axis=0)
    return min(CODES, key=lambda name: np.abs(colour - CODES[name]).sum())


class World:
    reads_dog = FunctionModel(
        "dog", lambda p: read_code(p[p[..., 2] > 200]) if (p[..., 2] > 200).any() else "No dog."
    )
    reads_background = FunctionModel("background", lambda p: read_code(p[p[..., 2] < 200]))

    def __init__(self, folder):
        self.folder, self.out, self.finder = folder, folder / "out", BlueDogs()

    def pictures(self, per_class, name="dogs", leaky=True):
        random = np.random.default_rng(len(name))
        for label, code in CODES.items():
            (self.folder / name / label).mkdir(parents=True)
            for number in range(per_class):
                scene = code if leaky else (120, 120)
                picture = np.full((40, 48, 3), (*scene, 20), np.uint8)
                picture += random.integers(0, 12, picture.shape, np.uint8)
                cv2.circle(picture, random.integers(16, 26, 2).tolist(), 9, (*code, 255), -1)
                Image.fromarray(picture).save(self.folder / name / label / f"{label}{number}.png")
        return self.folder / name

    def audit(self, data, models, settings=None, retry_failed=False, **design):
        design = Design(**{"baselines": (), "only": ["original"] if models else None, **design})
        return Audit(
            data, models, self.out, design, settings, finder=self.finder, retry_failed=retry_failed
        )


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.lock:
            self.server.seen.append((self.headers, body))
            number = len(self.server.seen)
        status, headers, reply = self.server.respond(number)
        content = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        try:
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)
        except ConnectionError:
            pass  # the client timed out or was killed

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    """`respond(request number)` gives the status, headers and body."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.seen, self.lock = [], threading.Lock()
        self.respond = lambda number: self.says("Prediction: happy")
        self.model = f"toy@http://127.0.0.1:{self.server_port}/v1"

    @staticmethod
    def says(text, finish_reason="stop", refusal=None):
        message = {"role": "assistant", "content": text, "refusal": refusal}
        return 200, {}, {"choices": [{"message": message, "finish_reason": finish_reason}]}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Server() as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.shutdown()
