"""Coded events: BORIS projects and exports, Solomon Coder, and tables of behaviours with times.

BORIS keeps one clock for an observation. It includes the observation's time offset and runs on
across chained videos, so its times are not those of any one file until they are placed here. It can
also be set to the videos' creation dates, which only the project records.

Solomon Coder writes a row for every bin of time, filled or not.
"""

import gzip
import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mien.core.errors import InputError, UsageError, blaming, notice
from mien.core.events import COLUMNS, OBSERVED, behaviour_key
from mien.core.files import check_file, decode
from mien.io.tables import (
    MAX_BYTES,
    Table,
    column_name,
    is_missing,
    parse_number,
    raise_problems,
    read_table,
)
from mien.io.times import clock_doubts, parse_time, time_aliases

_ALIASES = {
    **dict.fromkeys(("media_file_name", "media_file_path", "media_file", "video"), "file"),
    **dict.fromkeys(("file_name", "filename", "video_file", "video_name", "video_id"), "file"),
    **dict.fromkeys(("clip", "clip_name", "clip_id", "recording"), "file"),
    **dict.fromkeys(("subject_id", "dog", "dog_id", "dog_name", "animal", "animal_id"), "subject"),
    **dict.fromkeys(("participant", "participant_id", "individual"), "subject"),
    **dict.fromkeys(("behaviour", "event"), "behavior"),
    **dict.fromkeys(("observer", "rater"), "coder"),
    # BORIS's own headings come before any variable of the user's that it exports beside them.
    "start_s": "start",
    "stop_s": "end",
    **time_aliases(start="start", onset="start", begin="start", time="time", duration="duration"),
    **time_aliases(end="end", stop="end", offset="end", finish="end"),
    "observation_id": "observation",
}
_OTHER_END = re.compile(r"(end|stop|offset|finish|duration)(_time)?_(min(ute)?s?|ms|frames?)")
_USED = re.compile(
    r"observation|file|subject|behavior(_type)?|modifiers?(_\d+)?|start|end|time|status|source"
    r"|time_offset_s|media_duration_s|total_length|duration|coder|" + _OTHER_END.pattern
)
_EDGES = ("START", "STOP", "POINT")
DATES_FROM = 1e8  # seconds: three years, so a later time is a date
# Each media file, with the moment on the observation's clock at which it begins; NaN if unknown.
Playlist = list[tuple[str, float]]


class Event(NamedTuple):
    """Times are on the observation's clock."""

    subject: str
    behavior: str
    modifiers: str
    start: float
    end: float
    file: str = ""


# Its name, events and playlist, which is empty where each event names its own file, or none.
Observation = tuple[str, list[Event], Playlist]


def read_events(
    path: str | Path, *, player: int = 1, durations: Mapping[str, float] | None = None
) -> pd.DataFrame:
    """Coded behaviours, each with its times within its own video.

    Args:
        path: A BORIS project (.boris or .boris.gz) or export, a Solomon Coder export, or a table
            with the columns behavior, start and optionally end or duration, file and subject.
        player: Which of a project's simultaneous cameras to give the times for.
        durations: Chained videos' lengths in seconds, by name and in playing order, for exports
            from before BORIS 8, which lack them.

    Returns:
        A row for each event: observation, file, subject, behavior, modifiers, start and end.
        `start` and `end` are seconds within `file`, equal for a point event, and NaN where the
        source does not settle them. A state that runs across chained videos has a row for each.
        `coded_start` and `coded_end` are the times as BORIS shows them.

    Examples:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = Path(folder, "events.csv")
        ...     _ = path.write_text("Video;Behaviour;Start;Stop\\nrex.mp4;play;1,5;4")
        ...     read_events(path)[["file", "behavior", "start", "end"]].values.tolist()
        [['rex.mp4', 'play', 1.5, 4.0]]
    """
    path = Path(path)
    check_file(path)
    if is_project(path):
        if durations:
            raise UsageError(f"{path}: a project holds its videos' durations; give none")
        observations = _read_project(path, player)
    elif player != 1:
        raise UsageError(f"{path}: only a .boris project holds the offset of player {player}")
    else:
        observations = list(_read_export(path, durations or {}))
    if not observations and player != 1:
        raise UsageError(f"{path}: no observation has a video in player {player}")
    rows = [row for observation in observations for row in _placed(*observation)]
    events = pd.DataFrame(rows, columns=COLUMNS)
    if unplaced := sorted(set(events["file"][events["start"].isna()])):
        notice(
            path,
            f"does not say when {', '.join(unplaced)} began, so the events there have no times; "
            "use the .boris project, which does",
        )
    return events.astype(dict.fromkeys(events.columns[5:], float))


def is_project(path: Path) -> bool:
    """Whether the name is a BORIS project's."""
    return path.suffix.lower() in (".boris", ".json", ".gz")


def holds_events(path: Path) -> bool:
    """Whether it is a BORIS project, or a table with a column of behaviours."""
    with suppress(InputError):
        return is_project(path) or bool(_export_table(path))
    return False


def _export_table(path: Path) -> Table:
    return read_table(path, required=["behavior"], aliases=_ALIASES, used=_USED.fullmatch)


def read_observed(path: Path) -> pd.DataFrame:
    """`observed` rows for the videos that BORIS says were coded, with a project's ethogram."""
    with blaming(path, "not a BORIS file, or a damaged one"):
        videos = list(_project_videos(path) if is_project(path) else _export_videos(path))
    rows = [
        (name, _slashed(file), "", OBSERVED, ethogram, start, end, start, end)
        for name, file, ethogram, start, end in videos
        if end > start
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def _project_videos(path: Path) -> Iterator[tuple[str, str, str, float, float]]:
    project = json.loads(decode(_unzipped(path))[0])
    codes = [behaviour_key(entry["code"]) for entry in project["behaviors_conf"].values()]
    for name, entry in project["observations"].items():
        first, last = entry.get("observation time interval") or (0, 0)
        lengths, begins = entry.get("media_info", {}).get("length", {}), 0.0
        for file in (entry.get("file") or {}).get("1", []):
            seconds = float(lengths.get(file, "nan"))
            end = min(seconds, (last or math.inf) - begins)
            yield name, file, ",".join(codes), max(0.0, first - begins), end
            begins += seconds


def _export_videos(path: Path) -> Iterator[tuple[str, str, str, float, float]]:
    cells = _export_table(path).cells
    described = cells.filter(["observation", "source", "media_duration_s"]).drop_duplicates()
    for row in described.to_dict("records"):
        for file, seconds in zip(*_first_player(row), strict=False):
            yield row.get("observation", ""), file, "", 0.0, seconds


def _first_player(row: Mapping[str, str]) -> tuple[list[str], list[float]]:
    """The videos that a row of an export names, and their lengths."""
    source = re.match(r"(?i)player #1:([^|]*)", row.get("source", ""))
    lengths = row.get("media_duration_s", "").split("|")[0].split(";")
    seconds = [parse_number(length.strip()) or math.nan for length in lengths]
    return source[1].strip("; ").split(";") if source else [], seconds


def _placed(name: str, events: list[Event], playlist: Playlist) -> Iterator[tuple[Any, ...]]:
    for event in sorted(events, key=lambda event: event.start):
        for file, start, end in _pieces(event, playlist):
            times = round(start, 6), round(end, 6), event.start, event.end
            yield name, file, event.subject, event.behavior, event.modifiers, *times


def _pieces(event: Event, playlist: Playlist) -> list[tuple[str, float, float]]:
    """The event's part in each file that it touches."""
    if not playlist:
        return [(event.file, event.start, event.end)]
    if any(math.isnan(begins) for _, begins in playlist):
        begins = dict(playlist).get(event.file, math.nan)
        return [(event.file, event.start - begins, event.end - begins)]
    edges = [-math.inf, *(begins for _, begins in playlist[1:]), math.inf]
    return [
        (file, max(event.start, low) - begins, min(event.end, high) - begins)
        for (file, begins), low, high in zip(playlist, edges, edges[1:], strict=False)
        if low <= event.start < high or event.start < low < event.end
    ]


def _chain(files: list[str], lengths: list[float], offset: float) -> Playlist:
    known = [*lengths, *[math.nan] * len(files)]
    return list(zip(map(_slashed, files), accumulate(known, initial=offset), strict=False))


def _slashed(file: str) -> str:
    return file.strip().replace("\\", "/")


def _read_project(path: Path, player: int) -> list[Observation]:
    with blaming(path, "not a BORIS project, or a damaged one"):
        project = json.loads(decode(_unzipped(path))[0])
        kinds = {entry["code"]: entry["type"] for entry in project["behaviors_conf"].values()}
        return [
            (name, _project_events(path, name, entry, kinds), _playlist(entry, player))
            for name, entry in project["observations"].items()
            if player == 1 or (entry.get("file") or {}).get(str(player))
        ]


def _unzipped(path: Path) -> bytes:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"over the limit of {MAX_BYTES // 10**6} MB for a project")
    return content


def _playlist(entry: dict[str, Any], player: int) -> Playlist:
    files = (entry.get("file") or {}).get(str(player), [])
    media = entry.get("media_info", {})
    offset = float(entry.get("time offset", 0)) + float(media.get("offset", {}).get(str(player), 0))
    if entry.get("media_creation_date_as_offset"):
        created = [(_slashed(file), offset + media["media_creation_time"][file]) for file in files]
        return sorted(created, key=lambda pair: pair[1])
    return _chain(files, [float(media.get("length", {}).get(f, "nan")) for f in files], offset)


def _project_events(
    path: Path, name: str, entry: dict[str, Any], kinds: dict[str, str]
) -> list[Event]:
    """A project marks no starts and stops: a state's entries alternate."""
    events: list[Event] = []
    running: dict[tuple[str, str, str], float] = {}
    timed = [row for row in entry["events"] if row[0] != "NA" and math.isfinite(float(row[0]))]
    if untimed := len(entry["events"]) - len(timed):
        notice(path, f'observation "{name}": {untimed} events without a time are left out')
    for time, subject, code, modifiers, *_ in sorted(timed, key=lambda row: float(row[0])):
        key = (str(subject), str(code), str(modifiers))
        if code not in kinds:
            raise InputError(f'observation "{name}" uses "{code}", not in the ethogram')
        if not kinds[code].lower().startswith("state"):
            events.append(Event(*key, float(time), float(time)))
        elif key in running:
            events.append(Event(*key, running.pop(key), float(time)))
        else:
            running[key] = float(time)
    for key, start in running.items():
        notice(path, f'observation "{name}": "{key[1]}" starts at {start:g} s and never stops')
        events.append(Event(*key, start, math.nan))
    return events


def _read_export(path: Path, durations: Mapping[str, float]) -> Iterator[Observation]:
    table = _export_table(path)
    cells = table.cells
    if "start" not in cells and "time" not in cells:
        raise InputError(f'{path}: has no column "Start (s)", "start" or "Time"')
    if durations and not (
        "total_length" in cells and {*map(_slashed, durations)} & {*_files(table)}
    ):
        raise UsageError(f"{path}: durations are for the chained videos that an old export names")
    # Exports from before BORIS 8 state the observation and its offset above the header.
    above = table.above if "status" in cells and "observation" not in cells else []
    preamble = {column_name(row[0]): row[1] for row in above if len(row) > 1}
    names = cells.get("observation", pd.Series(preamble.get("observation_id", ""), cells.index))
    is_whole = _has_whole_events(table)
    if not _is_boris(table):
        raise_problems(_typed_faults(table, is_whole))
    for name, rows in cells.groupby(names, sort=False):
        part = Table(path, rows, table.separator)
        events = _whole_events(part) if is_whole else _binned(part) or _paired_edges(part)
        yield (
            str(name),
            events,
            _settled(_export_playlist(part, events, preamble, durations), events),
        )


def _is_boris(table: Table) -> bool:
    return "total_length" in table.cells or _edges(table).isin([*_EDGES, "STATE"]).any()


def _edges(table: Table) -> pd.Series:
    """What each row is: a START, STOP, POINT or whole STATE; "" if the table does not say."""
    cells = table.cells
    return cells.get("behavior_type", cells.get("status", pd.Series("", cells.index))).str.upper()


def _has_whole_events(table: Table) -> bool:
    """Whether each row is an event. A list of starts and stops may have a variable "start"."""
    cells = table.cells
    if "time" in cells and "duration" not in cells and _edges(table).isin(_EDGES).all():
        return False
    return bool({"start", "end", "duration"} & set(cells)) and (
        "start" in cells or not _is_boris(table)
    )


def _typed_faults(table: Table, is_whole: bool) -> list[str]:
    """What would be misread in a table that someone typed."""
    cells, faults = table.cells, clock_doubts(table, ("start", "end", "time"))
    if ends := [name for name in ("end", "duration") if name in cells and is_whole]:
        keys = cells["behavior"].map(behaviour_key)
        is_open = cells[ends].map(is_missing).all(axis=1).astype(bool)
        faults += [
            f'{table.where(row)}: "{cells["behavior"][row]}" has no end, though it has elsewhere; '
            "for a moment, repeat the start"
            for row in cells.index[is_open & keys.isin(keys[~is_open]) & (keys != "")]
        ]
    else:
        faults += [
            f'{table.path.name}: column "{name}" must be end or duration, in seconds or mm:ss'
            for name in filter(_OTHER_END.fullmatch, cells)
        ]
    if "coder" in cells and "observation" not in cells:
        named = cells[cells["coder"] != ""].map(behaviour_key)
        coders = named.groupby([key for key in ("file", "subject", "behavior") if key in cells])
        faults += [
            f"{table.where(row)}: a second coder of the same behaviour and video would count each "
            "event twice; give each coder a file"
            for row in named.index[named["coder"] != coders["coder"].transform("first")][:1]
        ]
    return faults


def _seconds(table: Table, column: str) -> pd.Series:
    """BORIS gives three decimals, which must not be taken for thousands."""
    cells = table.cells[column]
    clocks = cells[cells.map(parse_number).isna()].map(parse_time).astype(float).dropna()
    plain = replace(table, cells=table.cells.drop(clocks.index))
    return pd.concat([plain.numbers(column, thousands=not _is_boris(table)), clocks])[cells.index]


def _labels(table: Table) -> list[tuple[str, str, str]]:
    """Subject, behaviour and modifiers of each row."""
    cells = table.cells
    subjects = cells.get("subject", pd.Series("", cells.index))
    subjects = subjects.mask(subjects.str.lower() == "no focal subject", "")
    subjects = subjects.str.replace(r"^(\d+)\.0$", r"\1", regex=True)  # a number saved as a float
    modifiers = cells.filter(regex=r"^modifiers?(_\d+)?$").to_numpy()
    joined = ["|".join(row).rstrip("|") for row in modifiers]
    return list(zip(subjects, cells["behavior"], joined, strict=True))


def _files(table: Table) -> list[str]:
    files = table.cells.get("file", [""] * len(table.cells))
    return ["" if file == "NA" else _slashed(file) for file in files]


def _whole_events(table: Table) -> list[Event]:
    cells = table.cells
    starts = _seconds(table, "start" if "start" in cells else "time")
    ends = _seconds(table, "end") if "end" in cells else starts * math.nan
    if "duration" in cells and ends.isna().any() and not _is_boris(table):
        ends = ends.fillna(starts + _seconds(table, "duration"))
    if "behavior_type" not in cells or "end" not in cells:  # then no end marks a point event
        ends = ends.fillna(starts)
    for row in starts.index[~(ends >= starts) | (cells["behavior"] == "")]:
        raise InputError(f"{table.where(row)}: needs a behavior, a start, and an end not before it")
    rows = zip(_labels(table), starts, ends, _files(table), strict=True)
    return [Event(*label, start, end, file) for label, start, end, file in rows]


def _binned(table: Table) -> list[Event]:
    """States from a row for each bin of time; none if the rows are anything else."""
    cells = table.cells
    if "behavior_type" in cells or "status" in cells or len(cells) < 3:
        return []
    times = _seconds(table, "time").to_numpy()
    width = (times[-1] - times[0]) / (len(times) - 1)
    is_even = width > 0 and np.allclose(np.diff(times), width, rtol=0.05)
    if not (is_even and ((cells["behavior"] == "").any() or (times[0] == 0 and len(cells) >= 10))):
        return []
    notice(table.path, f"its rows are read as bins of {width:g} s, and runs of them as states")
    events, edges, first = [], [*times, times[-1] + width], 0
    for (label, file), run in groupby(zip(_labels(table), _files(table), strict=True)):
        last = first + len(list(run))
        events += [Event(*label, edges[first], edges[last], file)] if label[1] else []
        first = last
    return events


def _paired_edges(table: Table) -> list[Event]:
    cells = table.cells
    edges = _edges(table) if _edges(table).any() else pd.Series("POINT", cells.index)
    events: list[Event] = []
    running: dict[tuple[str, str, str], tuple[int, float, str]] = {}
    rows = zip(cells.index, _labels(table), edges, _files(table), strict=True)
    for (row, label, edge, file), time in zip(rows, _seconds(table, "time"), strict=True):
        if math.isnan(time) or not label[1]:
            raise InputError(f"{table.where(row)}: needs a time and a behavior")
        if edge == "POINT":
            events.append(Event(*label, time, time, file))
        elif edge == "START" and label not in running:
            running[label] = (row, time, file)
        elif edge == "STOP" and label in running and time >= running[label][1]:
            _, start, first_file = running.pop(label)
            events.append(Event(*label, start, time, first_file))
        else:
            raise InputError(
                f'{table.where(row)}: "{edge}" of "{label[1]}" is out of turn; '
                "each START needs one STOP after it"
            )
    for label, (row, *_) in running.items():
        raise InputError(f'{table.where(row)}: "{label[1]}" never stops; is the file cut short?')
    return events


def _settled(playlist: Playlist, events: list[Event]) -> Playlist:
    """The playlist, or one without times if the events are on another clock than it says."""
    offset = playlist[0][1] if playlist else 0
    for event in (event for event in events if event.file):
        near = event._replace(start=event.start - 1, end=event.start + 1)
        is_astray = event.file not in [file for file, *_ in _pieces(near, playlist)]
        # With an offset, it is the file that BORIS names that is not to be trusted.
        is_astray &= not offset and event.file in dict(playlist)
        if is_astray or event.start - offset > DATES_FROM:
            return [(event.file, math.nan)]
    return playlist


def _export_playlist(
    table: Table, events: list[Event], preamble: dict[str, str], durations: Mapping[str, float]
) -> Playlist:
    first = {**preamble, **table.cells.iloc[0]}
    offset = parse_number(first.get("time_offset_s") or "0")
    if offset is None:
        raise InputError(f'{table.path}: the time offset "{first["time_offset_s"]}" is no number')
    files, seconds = _first_player(first)
    if files:
        return _chain(files, seconds, offset)
    if "total_length" not in first:
        return []
    in_order = sorted(events, key=lambda event: event.start)
    files = list(dict.fromkeys(event.file for event in in_order))
    if len(files) > 1 and set(files) & set(map(_slashed, durations)):
        return _chain(list(durations), list(durations.values()), offset)
    return _chain(files, [], offset)
