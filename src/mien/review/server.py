"""The app's server, for this computer and the one who started it alone.

Every address begins with a secret token, which other users of the computer and other sites in the
browser lack. A request never names a file: it names a clip, which the study's record resolves.
"""

import secrets
import socket
import threading
import webbrowser
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from mien import report
from mien.core.errors import InputError, MienError, UsageError
from mien.core.files import is_image
from mien.io.edits import EDITS, change_edits
from mien.media.frames import Frame
from mien.media.seeking import TrackedVideo
from mien.media.video import read_frames
from mien.review.changes import edit_for
from mien.review.clip_view import ClipView, stored_tracks
from mien.review.design_table import design_grid, save_design
from mien.review.labelling import labels_of, propose, save_label
from mien.review.session import ChangedError, Session
from mien.study.record import digest

HOST = "127.0.0.1"
MAX_BODY = 20_000_000
FACES_AT_ONCE = 50  # frames
SIDES = {"quick": 960, "sharp": 2560}  # pixels, while playing and when paused
_STATIC = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

Json = dict[str, Any]


class Api:
    """A method for each address. Each takes the address's parameters, and a POST's `body`."""

    def __init__(self, session: Session) -> None:
        self.session, self._viewing, self._decoding = session, threading.Lock(), threading.Lock()
        self._views = lru_cache(4)(lambda code, *_: ClipView(session, session.clip(code)))
        self._video: tuple[Any, TrackedVideo] | None = None

    def _view(self, code: str) -> ClipView:
        edits = self.session.edits(self.session.clip(code).file)
        with self._viewing:
            return self._views(code, self.session.study, digest(edits), *(e.row for e in edits))

    def _current(self, code: str, body: Json) -> ClipView:
        if (view := self._view(code)).version != body.get("version"):
            raise ChangedError("This clip was changed in another tab, so that was not saved.")
        return view

    def asset(self, name: str = "index.html") -> Response:
        """The app's own files, and the player that it shares with the report."""
        own = {path.name: path for path in _STATIC.iterdir()}
        if name not in (*own, "player.js"):
            return PlainTextResponse("no such page", 404)
        text = own[name].read_text("utf-8") if name in own else report.asset(name)
        return Response(text, media_type=_TYPES[Path(name).suffix])

    def state(self) -> Json:
        """Asked for often, to notice other tabs, a run's progress and a stopped server."""
        session, update = self.session, dict(self.session.update)
        update["lines"] = update["lines"][: None if session.revealed else 1]
        if update["error"] and not session.revealed and ", row " in update["error"]:
            update["error"] = "The design has errors. Open Design to see them."
        facts = {"stale": len(session.stale_files()), "revealed": session.revealed}
        facts["redesigned"] = session.has_new_design
        return {"version": session.version, "update": update, **facts}

    def reveal(self, body: Json) -> Json:
        """Show groups, conditions and names, until the server stops."""
        self.session.revealed = True
        return self.state()

    def open_report(self, body: Json) -> Json:
        """Have the browser open the report's file, which shows the groups too."""
        from mien.study.page import REPORT

        open_in_browser((self.session.out / REPORT).as_uri())
        return self.reveal(body)

    def name(self, code: str, body: Json) -> Json:
        """Show whose clip this one is."""
        self.session.named.add(code)
        return self.clip(code)

    def update(self, body: Json) -> Json:
        """Run the study again."""
        self.session.start_update()
        return self.state()

    def clips(self) -> Json:
        """The list."""
        return {"outcome": self.session.study.record.outcome, "clips": self.session.listing()}

    def clip(self, code: str) -> Json:
        """One clip."""
        return self._view(code).described()

    def faces(self, code: str, first: int) -> Json:
        """The faces in some frames."""
        return {"frames": self._view(code).faces_in(first, FACES_AT_ONCE)}

    def picture(self, code: str, frame: int, kind: str) -> Response:
        """A frame as JPEG; no content if it is damaged."""
        found = self._frame(code, frame)
        if not found.planes:
            return Response(status_code=204)
        side = min(SIDES.get(kind, SIDES["quick"]), max(found.width, found.height))
        return Response(_jpeg(found, side, 88), media_type="image/jpeg")

    def _frame(self, code: str, frame: int) -> Frame:
        clip, record = self.session.clip(code), self._view(code).record(frame)
        if not (entry := self.session.study.inputs.get(clip.file)) or entry.is_tracks:
            raise InputError("This clip's video is not at hand.")
        if is_image(entry.path):
            return next(read_frames(entry.path))
        tracks = stored_tracks(self.session, clip)
        key = entry.path, tracks.attrs.get("cache_key")
        if (video := self._video) and video[0] == key and (kept := video[1].kept.get(record)):
            return kept  # without waiting for a seek that looks ahead
        with self._decoding:
            if not self._video or self._video[0] != key:
                self.close()
                self._video = key, TrackedVideo(entry.path, tracks)
            return self._video[1].frame(record)

    def close(self) -> None:
        """Let go of the open video."""
        if self._video:
            self._video[1].close()
        self._video = None

    def edit(self, code: str, body: Json) -> Json:
        """Save one correction."""
        with self.session.changing():
            edit = edit_for(self._current(code, body), body)
            change_edits(self.session.out / EDITS, add=[edit])
        return self.clip(code)

    def undo(self, code: str, body: Json) -> Json:
        """Remove one of the corrections that the clip lists."""
        with self.session.changing():
            edits, number = self._current(code, body).edits, body.get("number", -1)
            if number not in range(len(edits)):
                raise InputError("There is nothing to undo in this clip.")
            change_edits(self.session.out / EDITS, remove=[edits[int(number)].row])
        return self.clip(code)

    def design(self) -> Json:
        """The design's cells, which name the groups."""
        if not self.session.revealed:
            raise InputError("The design is hidden while the review is blind.")
        return design_grid(self.session)

    def set_design(self, body: Json) -> Json:
        """Save them."""
        save_design(self.session, body.get("version"), body.get("grid"))
        return self.design()

    def propose(self, code: str, body: Json) -> Json:
        """The clip's labels, and the frame to label next."""
        view, out, skipped = self._view(code), self.session.out, body.get("skipped")
        skipped = [n for n in skipped if isinstance(n, int)] if isinstance(skipped, list) else []
        return {"next": propose(view, out, skipped), "labels": labels_of(view, out)}

    def label(self, code: str, body: Json) -> Json:
        """Save a frame's points with its picture, or without points remove its label."""
        view, jpeg = self._current(code, body), None
        if "points" in body:
            if not (found := self._frame(code, body.get("frame", -1))).planes:
                raise InputError("This frame is damaged.")
            jpeg = _jpeg(found, None, 95)
        save_label(view, self.session.out, body, jpeg)
        return self.propose(code, body)


def open_in_browser(address: str) -> None:
    """On a thread, since some browsers' commands return only when they are closed."""
    threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()


def _jpeg(frame: Frame, side: int | None, quality: int) -> bytes:
    picture = cv2.cvtColor(frame.whole(side)[0], cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def build_app(api: Api, port: int, token: str) -> Starlette:
    """The application that answers at http://127.0.0.1:`port`/`token`/."""
    hosts = {f"{name}:{port}" for name in (HOST, "localhost")}

    def is_ours(request: Request) -> bool:
        host = request.headers.get("host", "")
        origin = request.headers.get("origin", f"http://{host}")
        given = request.path_params["token"].encode(errors="replace")
        knows = secrets.compare_digest(given, token.encode())
        return knows and host in hosts and origin == f"http://{host}"

    def route(method: str, path: str, handler: Callable[..., Any]) -> Route:
        async def endpoint(request: Request) -> Response:
            if not is_ours(request):
                return _refusal()
            arguments = {k: v for k, v in request.path_params.items() if k != "token"}
            try:
                arguments |= {"body": await _body(request)} if method == "POST" else {}
                response = await run_in_threadpool(_answer, handler, arguments)
            except MienError as error:
                clip = api.session.study.clips.get(arguments.get("code", ""))
                text = api.session.discreet(str(error), clip) if clip else str(error)
                status = 409 if isinstance(error, ChangedError) else 400
                response = JSONResponse({"error": text}, status)
            response.headers.update(_HEADERS)
            return response

        return Route("/{token}/" + path, endpoint, methods=[method])

    reads = {"": api.asset, "{name}": api.asset, "api/state": api.state, "api/clips": api.clips}
    reads |= {
        "api/design": api.design,
        "api/clips/{code}": api.clip,
        "api/clips/{code}/faces/{first:int}": api.faces,
        "api/clips/{code}/{kind}/{frame:int}.jpg": api.picture,
    }
    writes = {"api/reveal": api.reveal, "api/update": api.update, "api/design": api.set_design}
    writes["api/report"] = api.open_report
    for name in ("edit", "undo", "name", "propose", "label"):
        writes[f"api/clips/{{code}}/{name}"] = getattr(api, name)
    routes = [route("GET", *pair) for pair in reads.items()]  # type: ignore[arg-type]
    routes += [route("POST", *pair) for pair in writes.items()]
    return Starlette(routes=routes, exception_handlers={404: lambda *_: _refusal()})


def _refusal() -> Response:
    return PlainTextResponse("Open the whole address that mien review printed.", 403)


def _answer(handler: Callable[..., Any], arguments: Json) -> Response:
    result = handler(**arguments)
    return result if isinstance(result, Response) else JSONResponse(result)


async def _body(request: Request) -> Json:
    if not int(request.headers.get("content-length", MAX_BODY)) < MAX_BODY:
        raise InputError(f"a request must state a length of under {MAX_BODY // 10**6} MB")
    try:
        return dict(await request.json())
    except (ValueError, TypeError) as error:
        raise InputError("a request must be a JSON object") from error


def serve(session: Session, port: int, on_ready: Callable[[str], None]) -> None:
    """Serve until Ctrl-C; `on_ready` gets the address. Port 0 is any free one."""
    try:
        listener = socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise UsageError(f"port {port} cannot be used; give another, or no --port") from error
    api, token, port = Api(session), secrets.token_urlsafe(24), listener.getsockname()[1]
    # Without this, each small answer waits 40 ms for the browser's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(build_app(api, port, token), log_level="warning", lifespan="off")
    with listener:
        on_ready(f"http://{HOST}:{port}/{token}/")
        uvicorn.Server(config).run([listener])
