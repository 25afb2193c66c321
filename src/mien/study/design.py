"""The design: which stretch of which file shows which subject, in which group and condition."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from mien.batch.inputs import Input
from mien.core.errors import InputError, UsageError
from mien.core.events import MARKS
from mien.core.files import is_image
from mien.io.events import read_events
from mien.io.names import InputIndex
from mien.io.tables import Table, column_name, is_missing, parse_number, read_table
from mien.io.times import clock_doubts, parse_time, time_aliases
from mien.study.times import parse_fps, parse_stretches

CLIP_KEY = ["file", "individual", "start", "end"]
EXCLUDE, FPS = "exclude", "fps"
LABELS = ("subject", "trial", "group", "condition")  # text, even when they look like numbers
ALIASES = {
    **dict.fromkeys(("file_name", "filename", "video"), "file"),
    **dict.fromkeys(("subject_id", "dog", "participant"), "subject"),
    **time_aliases(start="start", begin="start", end="end", stop="end"),
}
_OTHER_UNITS = re.compile(r"(start|begin|end|stop)(_time)?_(min|mins|minutes|ms|frames?)")
# Columns of mien's own results. A design's column of such a name becomes design_<name>.
_RESERVED = {
    *("rate", "steps", "coverage", "reason", "noise_floor", "alignment", "excluded", "frames"),
    *("face_share", "head_speed", "face_size", "confidence", "abs_yaw", "tracker", "scheme"),
    *("estimate", "se", "df", "t", "p", "d", "lower", "upper", "first", "second", "clips", "row"),
    *("resolution", "codec", "bit_rate", "flicker", "seconds", "observation"),
    *("duration", "observed", "outcome", "subjects", "n", "sd", "mean", "median", "min", "max"),
    *("count", "std", "clips_used", "difference", "left", "right", "p_holm", "d_lower", "d_upper"),
    *("ratio", "ratio_lower", "ratio_upper"),
}
_RESERVED_STARTS = ("coverage_", "reason_")


@dataclass(frozen=True)
class StudyDesign:
    """`rows` has the columns `CLIP_KEY`, then the user's; each row's index says where it is from.

    An open `start` or `end` is NaN, and `individual` is "" until one is chosen. `problems` stop a
    run; `unreadable` holds, for columns that are nearly all numbers, why they stayed text.
    """

    rows: pd.DataFrame
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    from_events: bool = False

    @property
    def columns(self) -> list[str]:
        """The user's columns, `subject` among them."""
        return [name for name in self.rows if name not in CLIP_KEY]

    def column(self, typed: str) -> str | None:
        """The user's column of that name, if any."""
        name = _own_name(column_name(typed))
        return name if name in self.columns else None


def load_design(
    inputs: Sequence[Input],
    table: str | Path | None = None,
    pattern: str | None = None,
    events: str | Path | None = None,
) -> StudyDesign:
    """The design from whichever sources are given; without any, every input whole."""
    if table and pattern:
        raise UsageError("give --design or --pattern, not both")
    try:
        design = read_design(Path(table), inputs) if table else None
        design = design_from_pattern(pattern, inputs) if pattern else design
        design = design_from_events(Path(events), inputs, design) if events else design
    except InputError as error:
        raise UsageError(str(error)) from error
    names = [entry.name for entry in inputs]
    whole = {"file": names, "individual": "", "start": np.nan, "end": np.nan}
    return design or StudyDesign(pd.DataFrame(whole, index=names))


def read_design(path: Path, inputs: Sequence[Input]) -> StudyDesign:
    """The design in a table with the columns `file` and `subject`."""
    table = read_table(path, required=("file", "subject"), aliases=ALIASES)
    if table.cells.empty:
        raise UsageError(f"{path}: has a header but no rows")
    return design_of(table, [table.where(row) for row in table.cells.index], inputs)


def design_from_pattern(pattern: str, inputs: Sequence[Input]) -> StudyDesign:
    """The design in the files' names, by a pattern such as `{condition}_{subject}_*`."""
    pieces = re.split(r"\{([^{}]*)\}", pattern.replace("\\", "/"))
    literals, names = pieces[::2], [column_name(name) for name in pieces[1::2]]
    valid = "subject" in names and len({*names, "", "file"}) == len(names) + 2
    if not valid or not all(literals[1:-1]) or len(names) + pattern.count("*") > 12:
        raise UsageError(
            f'the pattern "{pattern}" needs {{subject}}, and up to 12 different fields with '
            'something between them, as in "{condition}_{subject}_*"'
        )
    # A field never holds a separator, so a name can be split in only one way.
    separators = re.escape("".join({c for c in "".join(literals) if c in "_- "}))
    expression = f"([^/{separators}]+)".join(
        re.escape(literal).replace(r"\*", "[^/]*?") for literal in literals
    )
    cells, problems = [], []
    for entry in inputs:
        path = PurePosixPath(*PurePosixPath(entry.name).parts[-1 - "".join(literals).count("/") :])
        path = path.with_suffix("") if path.suffix == ".nc" and len(path.suffixes) > 1 else path
        tries = (
            re.fullmatch(expression, str(p), re.IGNORECASE) for p in (path.with_suffix(""), path)
        )
        if match := next(filter(None, tries), None):
            cells.append([entry.name, *match.groups()])
        else:
            problems.append(f'"{entry.name}" does not fit the pattern "{pattern}"')
    table = Table(Path("pattern"), pd.DataFrame(cells, columns=["file", *names], dtype=object), ",")
    design = design_of(table, list(table.cells["file"]), inputs)
    design.problems.extend(problems)
    return design


def design_of(table: Table, places: Sequence[str], inputs: Sequence[Input]) -> StudyDesign:
    """Interpret a table's cells; `places` names each row for messages."""
    index, cells = InputIndex({entry.name: entry.path for entry in inputs}), table.cells
    problems, unreadable, keys = clock_doubts(table), {}, []
    problems += [
        f'{table.path.name}: column "{name}" must be start or end, in seconds or mm:ss'
        for name in filter(_OTHER_UNITS.fullmatch, cells)
    ]
    names = index.find_all(filter(None, cells["file"]))
    for place, row in zip(places, cells.to_dict("records"), strict=True):
        key, faults = _clip_key(row, names.get(row["file"], ""))
        faults += _exclusion_faults(row.get(EXCLUDE, ""), *key[2:])
        keys.append(key)
        problems += [f"{place}: {fault}" for fault in faults]
    rows = pd.DataFrame(keys, columns=CLIP_KEY, index=cells.index)
    for name in (name for name in cells if name not in (*CLIP_KEY, EXCLUDE, FPS)):
        rows[_own_name(name)] = levels(cells[name], subject=name == "subject")
        if name not in LABELS and _mostly_numbers(cells[name]):
            try:
                rows[_own_name(name)] = table.numbers(name)
            except InputError as error:
                unreadable[_own_name(name)] = str(error)
    rows.index = pd.Index(places)
    if EXCLUDE in cells:
        rows[EXCLUDE] = [None if is_missing(cell) else cell for cell in cells[EXCLUDE]]
    if FPS in cells:
        rows[FPS], faults = _frame_rates(cells[FPS].set_axis(rows.index), rows["file"])
        problems += faults
    empty = [name for name in rows.columns[len(CLIP_KEY) :] if rows[name].isna().all()]
    return StudyDesign(rows.drop(columns=empty), problems, _lookalike_subjects(rows), unreadable)


def levels(cells: pd.Series, *, subject: bool = False) -> pd.Series:
    """Spellings that differ only in case, spacing or a full stop become the commonest one."""
    tidy = [" ".join(cell.split()) for cell in cells]
    keys = {text: unicodedata.normalize("NFKC", text).casefold().rstrip(".") for text in tidy}
    spelling: dict[str, str] = {}
    for text, _ in sorted(Counter(tidy).items(), key=lambda item: (-item[1], item[0].swapcase())):
        spelling.setdefault(keys[text], text)
    # A subject may well have the initials NA.
    absent = {text for text in keys if not text or (is_missing(text) and not subject)}
    merged = [None if text in absent else spelling[keys[text]] for text in tidy]
    return pd.Series(merged, cells.index, dtype=object)


def duplicates(rows: pd.DataFrame) -> list[str]:
    """A problem for each row that lists a clip again, which would count it twice."""
    first: dict[tuple, str] = {}
    problems = []
    keys = rows[CLIP_KEY].fillna({"start": 0.0, "end": np.inf}).itertuples(index=False)
    for place, key in zip(rows.index, keys, strict=True):
        if key.file and key in first:
            problems.append(
                f'{place}: "{key.file}" is listed already ({first[key]}). Rows of one file need '
                "their own start and end, or their own individual"
            )
        first.setdefault(key, place)
    return problems


def _clip_key(row: dict[str, str], name: str | InputError) -> tuple[list[Any], list[str]]:
    empty = [column for column in ("file", "subject") if not row[column]]
    faults = [f"{column} is empty; fill it in, or delete the row" for column in empty]
    if isinstance(name, InputError):
        name, faults = "", [*faults, str(name)]
    times = []
    for edge in ("start", "end"):
        cell = row.get(edge, "")
        time = np.nan if is_missing(cell) else parse_time(cell)
        if time is None:
            faults.append(f'{edge} is "{cell}"; write seconds or mm:ss')
        times.append(np.nan if time is None else time)
    if times[1] <= np.nan_to_num(times[0]):
        faults.append(f'end "{row["end"]}" is not after the start')
    individual = row.get("individual", "").removeprefix("#").removesuffix(".0")
    return [name, "" if is_missing(individual) else individual, *times], faults


def _exclusion_faults(cell: str, start: float, end: float) -> list[str]:
    if (stretches := parse_stretches(cell)) is None:
        return [
            f'exclude is "{cell}"; write stretches such as 2.5-5 or 0:16-0:19; 1:02-1:10. If the '
            "spreadsheet makes a date of one, add an s (2-5 s). To drop a clip, delete its row"
        ]
    return [
        f"exclude {first:g}-{last:g} s lies outside the row's start and end; count it from the "
        "beginning of the file, as they are"
        for first, last in stretches
        if last < start or first > end
    ]


def _frame_rates(cells: pd.Series, files: pd.Series) -> tuple[list[float], list[str]]:
    """Each row's file's rate, which one of that file's rows is enough to give, and the problems."""
    rates: dict[str, float] = {}
    problems = []
    for place, cell, name in zip(cells.index, cells, files, strict=True):
        if (rate := parse_fps(cell)) is None:
            problems.append(f'{place}: fps is "{cell}"; write frames a second, such as 240')
        elif name and rate > 0 and is_image(Path(name)):
            problems.append(f'{place}: "{name}" is a picture, which has no fps')
        elif name and rate > 0 and rates.setdefault(name, rate) != rate:
            problems.append(
                f'{place}: fps is {rate:g}, but {rates[name]:g} in another row of "{name}"'
            )
    return [rates.get(name, np.nan) for name in files], problems


def _own_name(name: str) -> str:
    return f"design_{name}" if name in _RESERVED or name.startswith(_RESERVED_STARTS) else name


def _mostly_numbers(cells: pd.Series) -> bool:
    filled = [cell for cell in cells if not is_missing(cell)]
    is_code = any(re.match(r"0\d|\d{16}", cell) for cell in filled)
    return not is_code and 2 * sum(parse_number(cell) is not None for cell in filled) > len(filled)


def _lookalike_subjects(rows: pd.DataFrame) -> list[str]:
    """Spreadsheets drop leading zeros, which would make two subjects of one."""
    seen: dict[str, str] = {}
    return [
        f'Subjects "{first}" and "{name}" are counted as two; if they are one, spell them alike.'
        for name in sorted(rows["subject"].dropna().unique())
        if (first := seen.setdefault(re.sub(r"(?<!\d)0+|[ _-]", "", name.casefold()), name)) != name
    ]


def design_from_events(
    path: Path, inputs: Sequence[Input], files: StudyDesign | None
) -> StudyDesign:
    """The events' design. `files` adds what is known of each file, such as subject and group."""
    events = read_events(path)
    events = events[~events["behavior"].isin(MARKS)]
    if len(events) and (events["file"].fillna("") == "").all():
        raise UsageError(f'{path}: names no video; give it a column "file" with the videos\' names')
    if unplaced := sorted(set(events["file"][events["start"].isna()])):
        raise UsageError(f"{path}: does not settle the times of events in {', '.join(unplaced)}")
    if endless := sorted(set(events["behavior"][events["end"].isna()])):
        raise UsageError(f"{path}: these states start and never stop: {', '.join(endless)}")
    states = events[events["end"] > events["start"]].reset_index(drop=True)
    if states.empty:
        raise UsageError(f"{path}: has no state events, and a point event has no duration")
    coded = states["subject"].fillna("").astype(str).replace("No focal subject", "")
    cells = pd.DataFrame(
        {
            "file": states["file"].fillna(""),
            "start": states["start"].clip(lower=0).map("{:.6f}".format),
            "end": states["end"].map("{:.6f}".format),
            "subject": coded if files is None else coded.replace("", "?"),
            "condition": states["behavior"],
        },
        dtype=object,
    )
    places = [f'{path.name}, "{e.behavior}" at {e.start:g} s' for e in states.itertuples()]
    design = design_of(Table(path, cells, ","), places, inputs)
    if points := len(events) - len(states):
        design.notes.append(f"{points} point events have no duration and were left out.")
    return replace(design if files is None else _joined(design, files), from_events=True)


def _joined(events: StudyDesign, files: StudyDesign) -> StudyDesign:
    if "condition" in files.columns or files.rows[["start", "end"]].notna().any(axis=None):
        raise UsageError("with --events, the design may have no condition, start or end of its own")
    problems = [*files.problems, *events.problems]
    if problems:
        return replace(files, problems=problems)
    by_file, rows, places = dict(list(files.rows.groupby("file"))), [], []
    for place, event in events.rows.iterrows():
        known = by_file.get(event["file"], files.rows[:0])
        if len(known) > 1:
            known = known[known["subject"].str.casefold() == event["subject"].casefold()]
        if len(known) == 1:
            rows.append({**known.iloc[0], **event[["start", "end", "condition"]]})
            places.append(place)
        else:
            problems.append(
                f'{place}: the design needs one row for "{event["file"]}", or one for each subject '
                "that the events name"
            )
    coded = events.rows[events.rows["subject"] != "?"].groupby("file")["subject"].nunique()
    problems += [
        f'the events of "{name}" name {count} subjects; give each a row and an individual'
        for name, count in coded.items()
        if len(by_file.get(name, ())) == 1 < count
    ]
    joined = pd.DataFrame(rows, places, [*files.rows.columns, "condition"])
    if "trial" in joined:
        # A file's trial joins cameras' views of the file, not its separate events.
        joined = joined.sort_values("start")
        number = joined.groupby(["file", "subject", "condition"]).cumcount()
        joined["trial"] = joined["trial"].str.cat((number + 1).astype(str).to_numpy(), sep=".")
    notes = [*files.notes, *events.notes]
    return StudyDesign(joined, problems, notes, files.unreadable)
