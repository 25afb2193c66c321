"""One input's tracks: read, tracked, or reused from an earlier run."""

import hashlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import NDArray

import mien
from mien.batch.inputs import Input
from mien.batch.options import LoadOptions
from mien.batch.results_folder import without_folders
from mien.batch.runner import report_progress, worker_threads
from mien.core.errors import InputError, MienError, notice
from mien.core.files import check_file
from mien.core.scheme import load_scheme
from mien.io.track_files import read, write

SAMPLE_BYTES, _BLOCK_BYTES = 1 << 16, 1 << 22
# Two boxes are one face if their centres lie within this share of the smaller one's side.
SAME_PLACE = 0.5
SAME_FACE_SHARE = 0.8  # of the frames that show both
SAME_LENGTH = 0.25  # seconds


def tracks_path(folder: Path, entry: Input) -> Path:
    """Where an input's tracks are stored."""
    return folder / f"{entry.name}.nc"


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
    target, key, stored = tracks_path(folder, entry), _cache_key(entry, options), xr.Dataset()
    if target.exists():
        with suppress(InputError):
            stored = read(target)
        if stored.attrs.get("content_hash") != _content_hash(stored):
            why = "in the way, and not an intact result of an earlier run; move it"
            raise MienError(f"{target}: {why}")
        if stored.attrs.get("cache_key") == key:
            return stored
    tracks = _shareable(_compute(entry, options))
    if "box" in stored and not entry.is_tracks:
        tracks = numbered_like(stored, tracks)
    tracks = tracks.assign_attrs(cache_key=key, content_hash=_content_hash(tracks))
    write(tracks, target)
    return tracks


def _compute(entry: Input, options: LoadOptions) -> xr.Dataset:
    if entry.is_tracks:
        tracks = read(entry.path, fps=entry.fps, fallback_fps=options.fps, scheme=options.scheme)
        if most := options.max_faces:
            absence = tracks["face_confidence"].isnull().sum("time").values
            tracks = tracks.isel(individual=absence.argsort(kind="stable")[:most])
    else:
        from mien.tracking.detection import detect_file

        reading = {"threads": worker_threads(), "on_progress": report_progress}
        tracks = detect_file(entry.path, options.tracking, fps=entry.fps, **reading)
    return tracks.assign_attrs(source_file=entry.name)


def _shareable(tracks: xr.Dataset) -> xr.Dataset:
    """Other tools' files name the folders that they were made in."""
    texts = {k: v for k, v in tracks.attrs.items() if isinstance(v, str) and k != "scheme"}
    if "picture" in tracks.coords:
        names = [without_folders(str(name)) for name in tracks["picture"].values]
        tracks = tracks.assign_coords(picture=(tracks["picture"].dims, names))
    return tracks.assign_attrs({name: without_folders(text) for name, text in texts.items()})


def numbered_like(old: xr.Dataset, new: xr.Dataset) -> xr.Dataset:
    """New tracks of a video, in which each face keeps the number that it had in the old ones.

    A design picks faces by number. So a face that cannot be matched gets a number that was never
    used, and a pick of its old one is refused rather than moved to another face.
    """
    if old["box"].isnull().all() or new["box"].isnull().all():
        return new.assign_attrs({k: v for k, v in old.attrs.items() if k == "numbers_used"})
    known = [str(name) for name in old["individual"].values]
    used = int(old.attrs.get("numbers_used", len(known)))
    shared = np.min([_frames_shared(old, new, at) for at in _alignments(old, new)], axis=0)
    names = []
    for index, counts in enumerate(shared.T):
        best = counts.argmax()
        if (counts[best] and shared[best].argmax() == index) or shared.size == 1 == used:
            names.append(known[best])
        else:
            names.append(str(used := used + 1))
    return new.assign_coords(individual=names).assign_attrs(numbers_used=used)


def _alignments(old: xr.Dataset, new: xr.Dataset) -> list[NDArray[np.floating]]:
    """Where the new records may lie on the old clock. A trimmed video lost its start or its end."""
    time, end = new["time"].values, old["time"].values[-1]
    frames, last = new["frame"].values, old["frame"].values[-1]
    if abs(end - time[-1]) <= SAME_LENGTH:
        return [time]
    if abs(last - frames[-1]) <= 0.02 * last:  # the same frames, retimed
        return [np.interp(frames, old["frame"].values, old["time"].values)]
    return [time, time + end - time[-1]]


def _frames_shared(old: xr.Dataset, new: xr.Dataset, at: NDArray[np.floating]) -> NDArray[np.intp]:
    """For each (old, new) individual, the frames in which they coincide; 0 if they often differ."""
    every = slice(None, None, len(at) // 2000 + 1)
    before, after = (
        tracks["box"].values / tracks.attrs["width"]
        for tracks in (old.sel(time=at[every], method="nearest"), new.isel(time=every))
    )
    before, after = before[..., None], after[..., None, :]
    apart = np.linalg.norm((before - after)[:, :2] + (before - after)[:, 2:], axis=1) / 2
    side = np.minimum(*((box[:, 2:] - box[:, :2]).mean(1) for box in (before, after)))
    same = (apart < SAME_PLACE * side).sum(0)
    return np.where(same >= SAME_FACE_SHARE * np.isfinite(apart).sum(0), same, 0)


def _content_hash(tracks: xr.Dataset) -> str:
    digest = hashlib.sha256()
    for name in sorted(map(str, tracks.variables)):
        values = tracks[name].values
        if values.dtype.kind in "OUT":
            digest.update(repr(values.tolist()).encode())
        else:  # in blocks, since an hour's points would be copied whole
            for block in np.array_split(np.atleast_1d(values), values.nbytes // _BLOCK_BYTES + 1):
                digest.update(block.tobytes())
    return digest.hexdigest()[:32]


def _cache_key(entry: Input, options: LoadOptions) -> str:
    """Changes with the input, its rate, the model, the settings and mien's version."""
    status = entry.path.stat()
    if entry.is_tracks:
        scheme = load_scheme(options.scheme).text if options.scheme else None
        settings = repr((options.fps, scheme, options.max_faces))
    else:
        from mien.models.assembly import model_hash

        settings = repr((options.tracking, model_hash(options.tracking)))
    facts = (mien.__version__, entry.name, entry.fps, status.st_size, status.st_mtime_ns, settings)
    with entry.path.open("rb") as file:
        return hashlib.sha256(repr(facts).encode() + file.read(SAMPLE_BYTES)).hexdigest()[:32]
