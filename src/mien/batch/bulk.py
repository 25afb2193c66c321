"""Tracks or dynamics for a whole list or folder: what `mien detect` and `mien dynamics` do."""

from functools import partial
from pathlib import Path

import pandas as pd

from mien.batch.cache import load_tracks, tracks_path
from mien.batch.inputs import OVERLAY_MARK, Given, Input, find_inputs
from mien.batch.options import LoadOptions, prepare
from mien.batch.results_folder import claimed, write_drawn
from mien.batch.runner import Batch
from mien.core.errors import UsageError, notice


def detect_all(
    inputs: Given,
    out: str | Path,
    *,
    overlay: bool = False,
    load: LoadOptions | None = None,
    batch: Batch | None = None,
) -> pd.DataFrame:
    """Track many files in parallel, with a progress bar, as `mien detect` does.

    Args:
        inputs: A file, folder or wildcard, or a list of them.
        out: The folder for the tracks. A rerun skips what is finished there.
        overlay: Also draw the points on a copy of each video or picture.
        load: The species, model and so on.
        batch: Where the work runs, and who is told of its progress.

    Returns:
        A row for each input: `file`, its name; `tracks`, the path of its netCDF file, or None if
        it failed; and `error`, why it failed, or "".

    Examples:
        >>> import tempfile
        >>> import mien
        >>> from mien.simulate.portraits import example_tracks
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     mien.write(example_tracks(), f"{folder}/rex.nc")
        ...     done = mien.detect_all(folder, f"{folder}/tracks")
        >>> done["file"][0], done["tracks"][0].name, done["error"][0]
        ('rex.nc', 'rex.nc.nc', '')
    """
    load, out = load or LoadOptions(), Path(out).absolute()
    found = prepare(load, find_inputs(inputs, out=out))
    if overlay and all(entry.is_tracks for entry in found):
        raise UsageError("--overlay needs pictures to draw on, and every input is a track file")
    with claimed(out):
        job = partial(_store, load=load, folder=out, overlay=overlay)
        outcomes = (batch or Batch()).run(job, found)
    rows = [(one.entry.name, one.value, one.error or "") for one in outcomes]
    return pd.DataFrame(rows, columns=["file", "tracks", "error"], dtype=object)


def dynamics_all(
    inputs: Given, *, load: LoadOptions | None = None, batch: Batch | None = None
) -> pd.DataFrame:
    """D and E of many files, in parallel and with a progress bar, as `mien dynamics` prints them.

    Args:
        inputs: A video, track file, folder or wildcard, or a list of them.
        load: The species, model and so on.
        batch: Where the work runs, and who is told of its progress.

    Returns:
        The rows of `mien.dynamics`, one for each file and individual, in percent of IOD per 1/25 s.
        An input that failed has no row; `attrs["errors"]` gives the cause by its name. The tracks
        in a results folder come with its edits.csv applied.

    Examples:
        >>> import tempfile
        >>> import mien
        >>> from mien.simulate.portraits import example_tracks
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     mien.write(example_tracks(), f"{folder}/rex.nc")
        ...     table = mien.dynamics_all([folder, "gone.mp4"])
        >>> table["file"].tolist(), table.attrs["errors"]
        (['rex.nc'], {'gone.mp4': 'gone.mp4: no such file'})
    """
    load = load or LoadOptions()
    found = prepare(load, find_inputs(inputs))
    outcomes = (batch or Batch()).run(partial(_measure, load=load), found)
    tables = [outcome.value for outcome in outcomes if outcome.value is not None]
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    table.attrs["errors"] = {one.entry.name: one.error for one in outcomes if one.error}
    return table


def _measure(entry: Input, load: LoadOptions) -> pd.DataFrame | None:
    from mien.batch.reviewed import reviewed  # SciPy, which mien detect is quicker without

    review = reviewed(entry.path, load_tracks(entry, load))
    return review.dynamics() if review else None


def _store(entry: Input, load: LoadOptions, folder: Path, overlay: bool) -> Path:
    tracks = load_tracks(entry, load, folder)
    if tracks["face_confidence"].isnull().all():
        notice(entry.path, "no face found")
    if overlay and entry.is_tracks:
        notice(entry.path, "a track file has no picture to draw an overlay on")
    elif overlay:
        from mien.plot.overlay import write_overlay

        draw = partial(write_overlay, tracks, entry.path)
        write_drawn(folder, entry, draw, key=tracks.attrs["content_hash"], mark=OVERLAY_MARK)
    return tracks_path(folder, entry)
