"""The events of a whole list or folder, as a table or a BORIS project: what `mien events` does."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from mien.batch.cache import load_tracks
from mien.batch.inputs import Given, Input, find_inputs
from mien.batch.options import LoadOptions, prepare
from mien.batch.reviewed import reviewed
from mien.batch.runner import Batch
from mien.behaviour.definitions import Asked, Ethogram, load_ethogram
from mien.behaviour.detection import choose_definitions, code_tracks, recording
from mien.behaviour.sources import Sources
from mien.core.errors import UsageError, notice
from mien.core.events import events_table
from mien.core.files import is_video, walk_files
from mien.io.boris import Media, write_boris
from mien.io.names import InputIndex
from mien.io.tables import write_csv
from mien.tracking.subjects import choose_subject, with_joins

_SUFFIXES = {"csv": ".csv", "boris": ".boris"}


class _Found(NamedTuple):
    events: pd.DataFrame
    media: Media
    descriptions: dict[str, str]
    unproven: set[str]


def events_all(
    inputs: Given,
    out: str | Path | None = None,
    *,
    to: str | None = None,
    behaviours: Asked = (),
    media: str | Path | None = None,
    overwrite: bool = False,
    load: LoadOptions | None = None,
    batch: Batch | None = None,
) -> pd.DataFrame:
    """Find the events of many files, in parallel and with a progress bar, as `mien events` does.

    Args:
        inputs: A video, track file, folder or wildcard, or a list of them.
        out: A .csv or .boris file to write, or a folder for events.csv or events.boris.
        to: "csv" or "boris". By default the suffix of `out` decides.
        behaviours: Names, TOML files or learned folders, as for `find_events`.
        media: The folder with the track files' videos, for a BORIS project. By default they are
            looked for beside the track files.
        overwrite: Replace `out` if it exists. A coder's corrections there would be lost.
        load: The species, model and so on.
        batch: Where the work runs, and who is told of its progress.

    Returns:
        The rows of `find_events(unseen=True)`, with all times as a video player shows them. An
        input that failed has no row; `attrs["errors"]` gives the cause by its name.

    Examples:
        >>> import tempfile
        >>> import mien
        >>> from mien.simulate.portraits import example_tracks
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     mien.write(example_tracks(), f"{folder}/rex.mp4.nc")
        ...     table = mien.events_all(folder, behaviours="head_turn")
        >>> table[["file", "behavior", "modifiers", "end"]].values.tolist()
        [['rex.mp4', 'observed', 'head_turn', 2.0]]
    """
    load, ethogram = load or LoadOptions(), load_ethogram(behaviours)
    target = _target(out, to, overwrite)
    is_project = target is not None and target.suffix.lower() == _SUFFIXES["boris"]
    if media and not (is_project and Path(media).is_dir()):
        raise UsageError(f"{media}: --media needs a folder of videos, and is for a BORIS project")
    found = prepare(load, find_inputs(inputs))
    names = _video_names(found)
    job = partial(_code, load=load, ethogram=ethogram, names=names)
    outcomes = (batch or Batch()).run(job, found)
    done = {outcome.entry: outcome.value for outcome in outcomes if outcome.value is not None}
    tables = [own.events for own in done.values()] or [events_table("", {})]
    table = pd.concat(tables, ignore_index=True)
    unproven = {name for own in done.values() for name in own.unproven}
    if doubtful := sorted(unproven & set(table["behavior"])):
        notice(
            target or Path("events"),
            f"the detection of {', '.join(doubtful)} is unproven on real video; check those events",
        )
    if target and done and is_project:
        videos = _videos(list(done), Path(media) if media else None, target)
        shown = {
            names[entry.name]: own.media._replace(path=videos.get(entry, own.media.path))
            for entry, own in done.items()
        }
        described = {name: text for own in done.values() for name, text in own.descriptions.items()}
        write_boris(table, target, shown, described)
    elif target and done:
        write_csv(table, target)
    table.attrs["errors"] = {one.entry.name: one.error for one in outcomes if one.error}
    return table


def _target(out: str | Path | None, to: str | None, overwrite: bool) -> Path | None:
    if to is not None and to.lower() not in _SUFFIXES:
        raise UsageError(f'events are written to csv or boris, not "{to}"')
    suffix = _SUFFIXES[to.lower()] if to else None
    if out is None and suffix != _SUFFIXES["boris"]:
        return None
    path = Path(out or ".")
    if path.is_dir() or not (path.suffix or path.exists()):
        path /= f"events{suffix or '.csv'}"
    if path.suffix.lower() not in ([suffix] if suffix else _SUFFIXES.values()):
        raise UsageError(f"{path}: needs the suffix {suffix or '.csv or .boris'}")
    if path.exists() and not overwrite:
        raise UsageError(
            f"{path}: already exists, and may hold a coder's corrections. Give another --out, or "
            "--overwrite"
        )
    return path


def _video_names(inputs: list[Input]) -> dict[str, str]:
    """mien's tracks go by their video's name, as a coder's events do, unless that is taken."""
    stems = {entry.name: entry.name.removesuffix(".nc") for entry in inputs}
    uses = Counter(stems.values())
    return {k: stem if is_video(Path(stem)) and uses[stem] == 1 else k for k, stem in stems.items()}


def _code(
    entry: Input, load: LoadOptions, ethogram: Ethogram, names: dict[str, str]
) -> _Found | None:
    if not (review := reviewed(entry.path, load_tracks(entry, load))):
        return None
    tracks = with_joins(review.tracks)
    choice = choose_subject(tracks, asked=review.picked)
    for note in choice.notes:
        notice(entry.path, note)
    sources = Sources(tracks.isel(individual=choice.candidates))
    definitions = choose_definitions(sources, ethogram)
    slowed = float(tracks.attrs.get("slowed", 1))
    if tracks["face_confidence"].isnull().all():
        notice(entry.path, "no face found")
    observed, name = recording(sources.time, sources.rate), names[entry.name]
    events = events_table(name, review.revise(code_tracks(sources, definitions)), observed, slowed)
    events = events.assign(start=events["coded_start"], end=events["coded_end"])
    frames = max(1, int(tracks["frame"].values[-1] - tracks["frame"].values[0]))
    fps = round(frames / (slowed * float(sources.time[-1] - sources.time[0])), 3)
    path = Path(name) if entry.is_tracks else entry.path.absolute()
    media = Media(path, slowed * float(observed[0, 1]), fps)
    unproven = {way.name for way in definitions if not way.proven}
    return _Found(events, media, {way.name: way.description for way in definitions}, unproven)


def _videos(inputs: list[Input], folder: Path | None, project: Path) -> dict[Input, Path]:
    """The video of each track file for which exactly one is found."""
    stored = {entry.name: entry for entry in inputs if entry.is_tracks}
    if folder:
        files = {p.relative_to(folder).as_posix(): p for p in walk_files(folder)}
    else:
        homes = {entry.path.parent: entry.name.rpartition("/")[0] for entry in stored.values()}
        files = {
            f"{at}/{p.name}".lstrip("/"): p for home, at in homes.items() for p in home.iterdir()
        }
    index = InputIndex({name: entry.path for name, entry in stored.items()})
    owners = index.find_all(name for name, path in files.items() if is_video(path))
    claims = Counter(owners.values())
    videos = {
        stored[owner]: files[name].absolute()
        for name, owner in owners.items()
        if isinstance(owner, str) and claims[owner] == 1
    }
    if lost := [name for name, entry in stored.items() if entry not in videos]:
        more = f" and {len(lost) - 1} more" * (len(lost) > 1)
        notice(
            project,
            f"no single video was found for {lost[0]}{more}; give their folder with --media",
        )
    return videos
