"""What `mien detect` and `mien dynamics` do for each input."""

from pathlib import Path

import pandas as pd

from mien.batch.cache import LoadOptions, load_tracks, tracks_path
from mien.batch.inputs import OVERLAY_MARK, Input
from mien.core.errors import notice
from mien.core.files import is_image
from mien.measure.movement import dynamics


def dynamics_job(entry: Input, options: LoadOptions) -> pd.DataFrame:
    """The input's rows of `mien.dynamics`."""
    return dynamics(load_tracks(entry, options))


def detect_job(entry: Input, options: LoadOptions, folder: Path, overlay: bool) -> None:
    """Store the input's tracks, and its overlay if asked."""
    tracks = load_tracks(entry, options, folder)
    if tracks["face_confidence"].isnull().all():
        notice(entry.path, "no face found")
    if not overlay:
        return
    if entry.is_tracks:
        notice(entry.path, "a track file has no picture to draw an overlay on")
        return
    from mien.plot.overlay import write_overlay

    suffix = ".jpg" if is_image(entry.path) else ".mp4"
    target = folder / f"{entry.name}{OVERLAY_MARK}{suffix}"
    tracked_at = tracks_path(folder, entry).stat().st_mtime_ns
    if not target.exists() or target.stat().st_mtime_ns < tracked_at:
        write_overlay(entry.path, tracks, target, rate=options.tracking.rate)
