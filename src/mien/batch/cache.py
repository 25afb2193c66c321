"""One input's tracks: read, tracked, or reused from an earlier run."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import xarray as xr

import mien
from mien.batch.inputs import Input
from mien.batch.runner import report_progress, worker_threads
from mien.core.errors import InputError, MienError, notice
from mien.core.files import check_file, is_image
from mien.core.scheme import load_scheme
from mien.io.track_files import read, write
from mien.models.options import TrackingOptions

SAMPLE_BYTES = 1 << 16


@dataclass(frozen=True)
class LoadOptions:
    """`tracking` is for videos and pictures; `fps` and `scheme` are for track files."""

    tracking: TrackingOptions = field(default_factory=TrackingOptions)
    fps: float | None = None
    scheme: str | None = None

    def check(self, inputs: list[Input]) -> None:
        """Raise now what would otherwise fail once for every input."""
        if self.scheme:
            load_scheme(self.scheme)
        if not all(entry.is_tracks for entry in inputs):
            from mien.models.assembly import model_hash
            from mien.models.networks import check_device

            check_device(self.tracking.device)
            model_hash(self.tracking)


def tracks_path(folder: Path, entry: Input) -> Path:
    """Where an input's tracks are stored."""
    return folder / f"{entry.name}.nc"


def drawn_path(folder: Path, entry: Input, mark: str = "") -> Path:
    """Where an input's overlay or preview is stored."""
    return folder / f"{entry.name}{mark}{'.jpg' if is_image(entry.path) else '.mp4'}"


def is_stale(drawn: Path, tracks: Path) -> bool:
    """Whether an overlay or preview is absent, or older than its tracks."""
    return not drawn.exists() or drawn.stat().st_mtime_ns < tracks.stat().st_mtime_ns


def load_tracks(entry: Input, options: LoadOptions, folder: Path | None = None) -> xr.Dataset:
    """The input's tracks. With `folder` they are stored there, and reused while nothing changes."""
    check_file(entry.path)
    tracks = _stored_or_computed(entry, options, folder) if folder else _compute(entry, options)
    if not entry.is_tracks:
        from mien.tracking.detection import losses

        for loss in losses(tracks):
            notice(entry.path, loss)
    return tracks


def _stored_or_computed(entry: Input, options: LoadOptions, folder: Path) -> xr.Dataset:
    """What an earlier run left, if it still holds. A file that the user edited is protected."""
    target, key = tracks_path(folder, entry), _cache_key(entry, options)
    if target.exists():
        stored = xr.Dataset()
        with suppress(InputError):
            stored = read(target)
        if stored.attrs.get("content_hash") != _content_hash(stored):
            raise MienError(
                f"{target}: in the way, and not an intact result of an earlier run; move it"
            )
        if stored.attrs.get("cache_key") == key:
            return stored
    tracks = _compute(entry, options)
    tracks = tracks.assign_attrs(cache_key=key, content_hash=_content_hash(tracks))
    write(tracks, target)
    return tracks


def _compute(entry: Input, options: LoadOptions) -> xr.Dataset:
    if entry.is_tracks:
        tracks = read(entry.path, fps=options.fps, scheme=options.scheme)
        if most := options.tracking.max_faces:
            absence = tracks["face_confidence"].isnull().sum("time").values
            tracks = tracks.isel(individual=absence.argsort(kind="stable")[:most])
    else:
        from mien.tracking.detection import detect_file

        tracks = detect_file(
            entry.path, options.tracking, threads=worker_threads(), on_progress=report_progress
        )
    return tracks.assign_attrs(source_file=entry.name)


def _content_hash(tracks: xr.Dataset) -> str:
    digest = hashlib.sha256()
    for name in sorted(map(str, tracks.variables)):
        values = tracks[name].values
        is_text = values.dtype.kind in "OUT"
        digest.update(repr(values.tolist()).encode() if is_text else values.tobytes())
    return digest.hexdigest()[:32]


def _cache_key(entry: Input, options: LoadOptions) -> str:
    """Changes with the input, the model, the settings and mien's version."""
    status = entry.path.stat()
    if entry.is_tracks:
        scheme = load_scheme(options.scheme).text if options.scheme else None
        settings = repr((options.fps, scheme, options.tracking.max_faces))
    else:
        from mien.models.assembly import model_hash

        settings = repr((options.tracking, model_hash(options.tracking)))
    facts = (mien.__version__, entry.name, status.st_size, status.st_mtime_ns, settings)
    with entry.path.open("rb") as file:
        return hashlib.sha256(repr(facts).encode() + file.read(SAMPLE_BYTES)).hexdigest()[:32]
