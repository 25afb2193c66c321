"""Tracks or dynamics for a whole list or folder: what `mien detect` and `mien dynamics` do."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import pandas as pd

from mien.batch.cache import LoadOptions, drawn_path, is_stale, load_tracks, tracks_path
from mien.batch.inputs import OVERLAY_MARK, Input, find_inputs, mark_output
from mien.batch.runner import Batch, Outcome
from mien.core.errors import notice
from mien.measure.movement import dynamics


def measure_all(
    given: Iterable[str], load: LoadOptions, batch: Batch
) -> list[Outcome[pd.DataFrame]]:
    """Each input's rows of `mien.dynamics`."""
    load.check(inputs := find_inputs(given))
    return batch.run(lambda entry: dynamics(load_tracks(entry, load)), inputs)


def detect_all(
    given: Iterable[str], out: Path, load: LoadOptions, batch: Batch, *, overlay: bool
) -> list[Outcome[None]]:
    """Store each input's tracks, and its overlay if asked."""
    load.check(inputs := find_inputs(given, skip=[out]))
    mark_output(out)
    return batch.run(partial(_store, load=load, folder=out.absolute(), overlay=overlay), inputs)


def _store(entry: Input, load: LoadOptions, folder: Path, overlay: bool) -> None:
    tracks = load_tracks(entry, load, folder)
    if tracks["face_confidence"].isnull().all():
        notice(entry.path, "no face found")
    if overlay and entry.is_tracks:
        notice(entry.path, "a track file has no picture to draw an overlay on")
    elif overlay:
        from mien.plot.overlay import write_overlay

        target = drawn_path(folder, entry, OVERLAY_MARK)
        if is_stale(target, tracks_path(folder, entry)):
            write_overlay(entry.path, tracks, target, rate=load.tracking.rate)
