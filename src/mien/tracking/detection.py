"""From a video or picture to tracks."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from mien.core.errors import InputError, UsageError
from mien.core.files import is_image
from mien.core.tracks import (
    FACE_DIMS,
    POSITION_DIMS,
    Status,
    build_tracks,
    flags,
    logged,
    signal,
    source_of,
    stride_for,
)
from mien.measure.geometry import head_signals
from mien.media.frames import Frame
from mien.media.video import read_frames
from mien.models.assembly import load_model
from mien.models.options import PARTS, TrackingOptions
from mien.tracking import tuning
from mien.tracking.identity import Individual, find_individuals
from mien.tracking.tracker import Tracked, track

# Individuals x frames. The container is dense, so each brief visitor costs as much as the subject.
MOST_FACE_RECORDS = 1_500_000
# What to tell the user, by the attribute of the tracks that counts it.
LOSSES = {
    "slowed": "it was filmed at {:.3g} times the rate at which it plays; times are real seconds, "
    "not a player's. If that is wrong, give its fps",
    "missing_frames": "the video is damaged; {} frames are missing, and the rest were analysed",
    "individuals_left_out": "the {} individuals seen least were left out to bound memory; "
    "cut the video into shorter parts to keep them",
    "individuals_without_neutral": "{} individuals were not seen in the neutral period, "
    "so their action units are missing",
    "crowded_frames": f"in {{}} frames, only the {tuning.MOST_CANDIDATES} likeliest faces were "
    "read; crop the picture into parts to find the rest",
}


def detect(
    source: str | PathLike[str] | Iterable[ArrayLike], *, fps: float | None = None, **options: Any
) -> xr.Dataset:
    """Track every face in a video or picture.

    Args:
        source: A video's or picture's path, or pixels. A picture is a uint8 array of (row, column,
            rgb) or (row, column). Frames are any iterable of pictures, with `fps`.
        fps: The real frames a second: of frames, or of a video whose own times are wrong, as in
            slow motion.
        **options: Any of these.

            - `species`: "dog" (the default) or "human".
            - `model`: "fast" (the default), "accurate" or a folder from `mien train`.
            - `rate`: Frames are analysed at this many Hz or just above; 25 by default.
            - `max_faces`: Keep only the first few individuals.
            - `device`: "cpu" (the default) or "cuda".
            - `detector`, `landmarker`, `unit_model`, `emotion_model`: "off" or a model folder.
            - `mesh`: Also keep a person's 478 vertices.
            - `flow`: "off" skips the matching of pixels. That is faster, but points are not
              steadied and E is missing.
            - `neutral`: "median", or seconds such as "0-2". Action units are then relative to each
              individual's resting face.

    Returns:
        Tracks, with a record for every analysed frame: `position` (time, space, keypoint,
        individual) in pixels, and the other variables of docs/tracks.md. With no face there is one
        individual, all NaN. Anything left out gives a warning.

    Examples:
        >>> from mien.simulate.portraits import Portrait
        >>> picture = Portrait.averaged("beagle").image
        >>> detect(picture)["position"].shape
        (1, 2, 46, 1)
        >>> detect([picture] * 3, fps=10)["time"].values.tolist()
        [0.0, 0.1, 0.2]
    """
    chosen = TrackingOptions(**options)
    if isinstance(source, str | PathLike):
        tracks = detect_file(Path(source), chosen, fps=fps)
    else:
        frames = _frames_of(source, fps, chosen.rate)
        tracks = _detect(frames, "array", chosen, is_picture=fps is None, fps=fps)
    for note in losses(tracks):
        warnings.warn(f"{source_of(tracks)}: {note}", stacklevel=2)
    return tracks


def losses(tracks: xr.Dataset) -> list[str]:
    """What the user should know was left out of these tracks."""
    return [note.format(tracks.attrs[key]) for key, note in LOSSES.items() if tracks.attrs.get(key)]


def detect_file(
    path: Path, options: TrackingOptions, *, fps: float | None = None, **reading: Any
) -> xr.Dataset:
    """`detect`, with `read_frames`'s `threads` and `on_progress`."""
    facts: dict[str, Any] = {}
    frames = read_frames(path, rate=options.rate, fps=fps, on_facts=facts.update, **reading)
    tracks = _detect(frames, path.name, options, is_picture=is_image(path), fps=fps)
    return tracks.assign_attrs(facts)


def _detect(
    frames: Iterable[Frame],
    source: str,
    options: TrackingOptions,
    *,
    is_picture: bool,
    fps: float | None,
) -> xr.Dataset:
    if fps is not None and not 0 < fps < np.inf:
        raise UsageError(f"fps must be a positive number of frames a second, not {fps}")
    if fps and is_picture:
        raise UsageError(f"{source}: a picture has no frame rate; leave out fps")
    model = load_model(options).for_pictures() if is_picture else load_model(options)
    if options.neutral and "action_units" not in model.signals:
        raise UsageError("neutral is a baseline for action units, and these models give none")
    if options.neutral and is_picture:
        raise InputError(f"{source}: a picture cannot be its own neutral baseline")
    tracks = assemble_tracks(track(frames, model), source, options.max_faces)
    if options.neutral:
        from mien.signals.from_tracks import relative_to_rest  # slow to import, and seldom needed

        tracks = relative_to_rest(tracks, options.neutral_seconds)
    settings = asdict(options) | {part: Path(getattr(options, part)).name for part in PARTS}
    settings |= {"model": model.name} | ({"fps": fps} if fps else {})
    return logged(tracks.assign_attrs(missing_frames=0), "detect", **settings)


def _frames_of(pixels: Any, fps: float | None, rate: float) -> Iterator[Frame]:
    """One picture, or with `fps` a series of them."""
    shapes, stride = set(), stride_for(fps or rate, rate)
    for index, picture in islice(enumerate(pixels if fps else [pixels]), 0, None, stride):
        # A copy, since readers reuse their buffer while the second thread still needs this frame.
        image = np.array(picture, order="C")
        is_rgb = image.shape[2:] == (3,)
        # Each row of one colour picture would pass for a grey frame, three pixels wide.
        is_grey = image.ndim == 2 and image.shape[1] > 4
        if image.dtype != np.uint8 or not image.size or not (is_rgb or is_grey):
            raise InputError(
                "expected a path, one uint8 picture of (row, column, rgb) or (row, column), or "
                f"several such frames with fps=; got {image.dtype.name} of shape {image.shape}"
            )
        shapes.add(image.shape[:2])
        if len(shapes) > 1:
            raise InputError(f"frame {index} has {image.shape[:2]} pixels, unlike those before it")
        rgb = image if is_rgb else np.dstack([image] * 3)
        yield Frame.from_rgb(rgb, index=index, time=index / (fps or 1))
    if not shapes:
        raise InputError("no frames were given")


def assemble_tracks(tracked: Tracked, source: str, max_faces: int | None = None) -> xr.Dataset:
    """Give each tracklet an identity, and lay all out in the container."""
    model, time = tracked.model, np.array(tracked.time)
    everyone = find_individuals(tracked.tracklets, time)
    wanted = everyone[:max_faces]
    most_records = MOST_FACE_RECORDS // (6 if "mesh" in model.signals else 1)
    individuals = wanted[: max(1, most_records // len(time))] or [Individual([])]

    def gather(name: str, *shape: int) -> np.ndarray:
        values = np.full((len(individuals), len(time), *shape), np.nan, np.float32)
        for own, individual in zip(values, individuals, strict=True):
            for piece in individual.pieces:
                own[piece.records] = piece.column(name).reshape(-1, *shape)
        for tracklet in tracked.tracklets:
            tracklet.forget(name)  # or an hour would be held twice
        return np.moveaxis(values, 0, -1)

    count = len(model.scheme.points)
    position = gather("points", count, 2).swapaxes(1, 2)
    corners = np.concatenate([position.min(2), position.max(2)], axis=1)
    signals = {"box": signal(corners, "edge", ["left", "top", "right", "bottom"], units="pixels")}
    for name, kind in model.signals.items():
        values = gather(name, *(len(labels) for labels in (kind.labels, kind.axes) if labels))
        signals[name] = signal(values, kind.dim, kind.labels, kind.axes, units=kind.units)
        signals[name].attrs |= kind.attrs
    if model.finds_points and len(time) > 1:
        pixels = {"units": "pixels"}
        slip, error = gather("slip", count, 2).swapaxes(1, 2), gather("step_error", count)
        signals["slip"] = xr.DataArray(slip, dims=POSITION_DIMS, attrs=pixels)
        signals["step_error"] = xr.DataArray(error, dims=("time", *POSITION_DIMS[2:]), attrs=pixels)
    for name in ("still", "presumed"):
        verdicts = np.array([getattr(one, name) for one in individuals], np.int16)
        signals[name] = xr.DataArray(verdicts, dims="individual")
    grey = np.array(tracked.brightness, np.float32)
    signals["brightness"] = xr.DataArray(grey, dims="time", attrs={"units": "grey level, 0-255"})
    if "view" in signals:
        signals["view"] = _likeliest_view(signals["view"])
    status, segment = _status(individuals, tracked)
    attrs = {"model_hash": model.hash, "width": tracked.size[0], "height": tracked.size[1]}
    counts = {
        "individuals_beyond_max_faces": len(everyone) - len(wanted),
        "individuals_left_out": len(wanted) - len(individuals),
        "crowded_frames": tracked.crowded,
    }
    attrs |= {key: count for key, count in counts.items() if count > 0}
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


def _likeliest_view(chances: xr.DataArray) -> xr.DataArray:
    names = ["no_head", *chances["view"].values]
    codes = np.where(chances[:, 0].isnull(), 0, 1 + chances.values.argmax(1)).astype(np.int8)
    return xr.DataArray(codes, dims=FACE_DIMS, attrs=flags(names))


def _status(individuals: list[Individual], tracked: Tracked) -> tuple[np.ndarray, np.ndarray]:
    """The container's `status` and `segment`."""
    status = np.full((len(tracked.time) + 1, len(individuals)), Status.NO_FACE, np.int8)
    breaks = np.zeros(status.shape, bool)
    for column, individual in enumerate(individuals):
        for piece in individual.pieces:
            start, stop = piece.start, piece.stop
            status[start:stop, column] = Status.FOLLOWED
            status[[start, stop], column] = Status.FOUND, Status.LOST
            breaks[[start, stop], column] = start > 0, True
    status[tracked.undecoded] = Status.UNDECODED
    return status[:-1], breaks[:-1].cumsum(0)
