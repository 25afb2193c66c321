"""From a video or picture to tracks."""

import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from mien.core.errors import InputError, UsageError
from mien.core.files import is_image
from mien.core.tracks import Status, build_tracks, logged, signal
from mien.measure.geometry import head_signals
from mien.media.video import read_frames
from mien.models.assembly import load_model
from mien.models.options import PARTS, TrackingOptions
from mien.signals.from_tracks import relative_to_rest
from mien.tracking.identity import group_tracklets
from mien.tracking.tracker import Tracked, track
from mien.tracking.tracklets import Tracklet

# Individuals x frames. The container is dense, so each brief visitor costs as much as the subject.
MOST_FACE_RECORDS = 1_500_000


def detect(path: str | Path, **options: Any) -> xr.Dataset:
    """Track every face in a video or picture.

    `model` is "fast", "accurate" or a folder from `mien train`. Frames are analysed at `rate` Hz
    or just above. Individuals are ordered by time on screen, and `max_faces` keeps the first few.

    Each of the four parts may be "off" or a model folder. `mesh` keeps a person's 478 vertices.
    `neutral`, "median" or seconds such as "0-2", makes action units relative to each individual's
    resting face.
    """
    tracks = detect_file(Path(path), TrackingOptions(**options))
    for note in losses(tracks):
        warnings.warn(f"{path}: {note}", stacklevel=2)
    return tracks


def losses(tracks: xr.Dataset) -> list[str]:
    """What the user should know was left out of these tracks."""
    notes = {
        "missing_frames": "the video is damaged; {} frames are missing, and the rest were analysed",
        "individuals_left_out": "the {} individuals seen least were left out to bound memory; "
        "cut the video into shorter parts to keep them",
        "individuals_without_neutral": "{} individuals were not seen in the neutral period, "
        "so their action units are missing",
    }
    return [note.format(tracks.attrs[key]) for key, note in notes.items() if tracks.attrs.get(key)]


def detect_file(path: Path, options: TrackingOptions, **reading: Any) -> xr.Dataset:
    """`detect`, with `read_frames`'s `threads` and `on_progress`."""
    model, missing = load_model(options), list[int]()
    if options.neutral and "action_units" not in model.signals:
        raise UsageError("neutral is a baseline for action units, and these models give none")
    if options.neutral and is_image(path):
        raise InputError(f"{path}: a picture cannot be its own neutral baseline")
    frames = read_frames(path, rate=options.rate, on_missing=missing.append, **reading)
    tracks = assemble_tracks(track(frames, model), path.name, options.max_faces)
    if options.neutral:
        tracks = relative_to_rest(tracks, options.neutral_seconds)
    settings = asdict(options) | {part: Path(getattr(options, part)).name for part in PARTS}
    settings["model"] = model.name
    return logged(tracks.assign_attrs(missing_frames=sum(missing)), "detect", **settings)


def assemble_tracks(tracked: Tracked, source: str, max_faces: int | None = None) -> xr.Dataset:
    """Give each tracklet an identity, and lay all out in the container."""
    model, time = tracked.model, np.array(tracked.time)
    if len(time) == 1:
        tracked.tracklets.sort(key=lambda tracklet: -tracklet.column("window")[0, 2])
    wanted = group_tracklets(tracked.tracklets, time)[:max_faces]
    most_records = MOST_FACE_RECORDS // (6 if "mesh" in model.signals else 1)
    individuals = wanted[: max(1, most_records // len(time))] or [[]]

    def gather(name: str, *shape: int) -> np.ndarray:
        values = np.full((len(individuals), len(time), *shape), np.nan, np.float32)
        for own, tracklets in zip(values, individuals, strict=True):
            for tracklet in tracklets:
                own[tracklet.records] = tracklet.column(name).reshape(-1, *shape)
        return np.moveaxis(values, 0, -1)

    count = len(model.scheme.points)
    position = gather("points", count, 2).swapaxes(1, 2)
    corners = np.concatenate([position.min(2), position.max(2)], axis=1)
    signals = {"box": signal(corners, "edge", ["left", "top", "right", "bottom"], units="pixels")}
    for name, kind in model.signals.items():
        values = gather(name, *(len(labels) for labels in (kind.labels, kind.axes) if labels))
        signals[name] = signal(values, kind.dim, kind.labels, kind.axes, units=kind.units)
        signals[name].attrs |= kind.attrs
    status, segment = _status(individuals, tracked)
    attrs = {"model_hash": model.hash, "width": tracked.size[0], "height": tracked.size[1]}
    if len(wanted) > len(individuals):
        attrs["individuals_left_out"] = len(wanted) - len(individuals)
    tracks = build_tracks(
        time=time,
        frame=tracked.frame,
        position=position if model.finds_points else None,
        confidence=gather("confidence", count),
        face_confidence=gather("face_confidence"),
        status=status,
        segment=segment,
        scheme=model.scheme if model.finds_points else None,
        signals=signals,
        software=model.name,
        source=source,
        attrs=attrs,
    )
    implied = head_signals(tracks) if model.finds_points else {}
    return tracks.assign({name: array for name, array in implied.items() if name not in tracks})


def _status(individuals: list[list[Tracklet]], tracked: Tracked) -> tuple[np.ndarray, np.ndarray]:
    """The container's `status` and `segment`."""
    status = np.full((len(tracked.time) + 1, len(individuals)), Status.NO_FACE, np.int8)
    breaks = np.zeros(status.shape, bool)
    for column, tracklets in enumerate(individuals):
        for tracklet in tracklets:
            start, stop = tracklet.records.start, tracklet.records.stop
            status[start:stop, column] = Status.FOLLOWED
            status[[start, stop], column] = Status.FOUND, Status.LOST
            breaks[[start, stop], column] = start > 0, True
    status[tracked.undecoded] = Status.UNDECODED
    return status[:-1], breaks[:-1].cumsum(0)
