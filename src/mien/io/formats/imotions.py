"""iMotions' exports of FACET and Affectiva (AFFDEX), and Affectiva's own JSON: signals only.

In an export, `#` lines come before the header. Sensors' rows are interleaved, and face values
repeat on the rows of other sensors. Times are milliseconds, or in old files the clock's
(20200101_120059800). A file can hold several respondents and stimuli, and both engines.

Affectiva's sample app writes an object a frame, on a line each or in a list, with times in seconds.
Its scores run from 0 to 100, and a frame without a face is empty or all zeros. Its expressions are
stored under the action unit that they usually stand for.
"""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from mien.core.errors import InputError, notice
from mien.core.files import is_image, read_text
from mien.io.formats.frames import codes_and_names, frames_from_times
from mien.io.formats.naming import without_absolute_paths
from mien.io.formats.records import ANGLES, SOURCE_SIGNS, Records, Source, box_from_size, to_tracks
from mien.io.number_tables import NumberTable

_UNITS = {
    "innerbrowraise": 1, "browraise": 2, "browfurrow": 4, "eyewiden": 5, "cheekraise": 6,
    "lidtighten": 7, "nosewrinkle": 9, "upperlipraise": 10, "smile": 12, "dimpler": 14,
    "lipcornerdepressor": 15, "chinraise": 17, "lippucker": 18, "lipstretch": 20,
    "lippress": 24, "mouthopen": 25, "jawdrop": 26, "lipsuck": 28, "eyeclosure": 43,
}  # fmt: skip
_EMOTIONS = (
    *("anger", "contempt", "disgust", "fear", "sadness", "surprise"),
    *("sentimentality", "confusion", "neutral"),
)
_AFFECTIVA = {
    **{f"action_unit_score.AU{number:02}": name for name, number in _UNITS.items()},
    "emotion_score.happiness": "joy",
    **{f"emotion_score.{name}": name for name in _EMOTIONS},
    **{f"other_score.{name}": name for name in ("valence", "engagement", "attention", "smirk")},
    **{f"head_pose.{name}": name for name in ANGLES},
}
_SENSORS = {"FACET": "facet", "Affectiva": "affdex|affectiva|affraw"}
_FACE_COUNTS = {"FACET": "NoOfFaces", "Affectiva": "Number of faces"}
# Other sensors, such as EEG, also have columns like Valence and Engagement.
_TELLING = ("action_unit", "emotion_score", "emotion_evidence")
_BOX = {name: f"FaceRect {name}" for name in ("X", "Y", "Width", "Height")}


def read(source: Source) -> xr.Dataset:
    """One respondent; each stimulus is a segment, and is named in the coordinate `stimulus`."""
    table = NumberTable(source.path, "eventsource")
    engines = _engines(table)
    sensors = [i for i, name in enumerate(table.names) if name.lower() == "eventsource"]
    texts = table.named({"name": "Name", "stimulus": "StimulusName"})
    texts |= table.named({"name": "Respondent Name", "stimulus": "SourceStimuliName"})
    texts |= {str(place): place for place in sensors}
    stamp = table.need("Timestamp")
    by_clock = any("_" in "".join(row[stamp["Timestamp"] :][:1]) for row in table.first_rows)
    measures = {name: place for columns in engines.values() for name, place in columns.items()}
    cells = table.load(stamp | measures | texts, texts | stamp if by_clock else texts)
    name, stimulus = (cells.get(key, pd.Series("", cells.index)) for key in ("name", "stimulus"))
    time = cells["Timestamp"]
    if by_clock:
        clock = pd.to_datetime(time, format="%Y%m%d_%H%M%S%f")
        time = (clock - clock.groupby(name).transform("min")) / pd.Timedelta(milliseconds=1)
    rows = {key: _face_rows(cells, sensors, key, engines) for key in engines}
    restarts = any((time[own].groupby(name[own]).diff() < 0).any() for own in rows.values())
    part = name + "/" + stimulus if restarts else name
    if not (filmed := np.any([*rows.values()], axis=0)).any():
        raise InputError("has no rows from the face sensor")
    mine = part == source.choose(part[filmed].unique(), "recordings")
    tables = {
        key: _with_faces(cells.loc[own & mine, [*engines[key]]], key).assign(
            time=time[own & mine] / 1000
        )
        for key, own in rows.items()
        if (own & mine).any()
    }
    joined = _on_one_clock(source, [own.drop_duplicates("time") for own in tables.values()])
    records = _records(f"iMotions {' and '.join(tables)}", joined, joined["time"].to_numpy())
    stimuli = stimulus[joined.index].to_numpy(dtype=str)
    records.new_segment = np.r_[False, stimuli[1:] != stimuli[:-1]]
    tracks = to_tracks(records, source).assign_coords(stimulus=("time", stimuli))
    return without_absolute_paths(tracks)


def read_affectiva(source: Source) -> xr.Dataset:
    """One video, or a set of pictures."""
    text = read_text(source.path).strip()
    one = text.startswith("[") or text.count("{") == 1
    parsed = json.loads(text) if one else [json.loads(line) for line in text.splitlines() if line]
    cells = pd.DataFrame([parsed] if isinstance(parsed, dict) else parsed)
    files = cells.get("FileName", pd.Series("", cells.index)).astype(str)
    are_pictures = all(is_image(Path(name)) for name in files.unique())
    if not are_pictures:
        cells = cells[files == source.choose(files.unique(), "videos")]
    time, columns = cells["Timestamp"].to_numpy(dtype=float), _affectiva_columns(list(cells))
    cells = cells.iloc[:, [*columns.values()]].set_axis([*columns], axis=1)
    records = _records("Affectiva", _with_faces(cells.astype(float), "Affectiva"), time)
    if are_pictures:
        records.frame, records.pictures = codes_and_names(files)
    else:
        records.frame = frames_from_times(time)
    return to_tracks(records, source)


def _engines(table: NumberTable) -> dict[str, dict[str, int]]:
    """The columns of each engine that the file has."""
    engines = {"FACET": _facet_columns(table), "Affectiva": _affectiva_columns(table.names)}
    engines = {
        key: columns | table.named([_FACE_COUNTS[key]])
        for key, columns in engines.items()
        if any(name.startswith(_TELLING) for name in columns)
    }
    if not engines:
        raise InputError("an iMotions export without FACET or Affectiva columns")
    if len(engines) > 1:
        second = engines["Affectiva"].items()
        engines["Affectiva"] = {n.replace("_pose.", "_pose_affectiva."): i for n, i in second}
    return engines


def _face_rows(
    cells: pd.DataFrame, sensors: list[int], engine: str, engines: dict[str, dict[str, int]]
) -> np.ndarray:
    columns, measures = [cells[str(place)] for place in sensors], engines[engine]
    named = [
        c.isin([s for s in c.unique() if re.search(_SENSORS[engine], s.lower())]) for c in columns
    ]
    if engine == "FACET" or np.any(named):
        return np.any(named, axis=0)
    # Newer exports number their sensors: each has its own EventSource, just before its columns.
    own = max((place for place in sensors if place < min(measures.values())), default=sensors[-1])
    filled = cells[[*measures]].notna().any(axis=1)
    return np.asarray(filled | cells[str(own)].str.fullmatch(r"[\d.]+"))


def _with_faces(cells: pd.DataFrame, engine: str) -> pd.DataFrame:
    """One engine's values, NaN where it saw no face, and `face`, which is 1 elsewhere."""
    count = _FACE_COUNTS[engine]
    found = cells[count] > 0 if count in cells else (cells.abs() > 0).any(axis=1)
    values = np.where(found, np.vstack([cells.to_numpy().T, found]), np.nan)
    return pd.DataFrame(values.T, cells.index, [*cells, "face"], copy=False)


def _on_one_clock(source: Source, tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Engines stamp one frame a little apart; the one with more rows gives the times."""
    first, *others = sorted(tables, key=len, reverse=True)
    for other in others:
        half_frame = np.nan_to_num(first["time"].diff().median() / 2)
        beside = other.set_index("time").sort_index()
        beside = beside.reindex(first["time"], method="nearest", tolerance=half_frame)
        beside.index = first.index
        if (lost := other["face"].count() - beside["face"].count()) > 0:
            notice(source.path, f"{lost} rows of one engine match no frame of the other: left out")
        face = first["face"].fillna(beside.pop("face"))
        first = pd.concat([first, beside], axis=1).assign(face=face)
    return first


def _records(software: str, cells: pd.DataFrame, time: np.ndarray) -> Records:
    records = Records.from_table(software, np.arange(len(cells)), cells, time=time)
    records.signs = dict.fromkeys(("head_pose", "head_pose_affectiva"), SOURCE_SIGNS)
    records.face_confidence = cells["face"].to_numpy()
    if "box" in records.signals:
        records.signals["box"] = box_from_size(records.signals["box"])
    return records


def _affectiva_columns(headers: list[str]) -> dict[str, int]:
    names = [header.replace(" ", "").lower() for header in headers]
    return {column: names.index(name) for column, name in _AFFECTIVA.items() if name in names}


def _facet_columns(table: NumberTable) -> dict[str, int]:
    columns = {}
    for place, name in enumerate(table.names):
        if emotion := re.fullmatch(r"(?!au\d)(\w+) (evidence|intensity)", name.lower()):
            columns[f"emotion_{emotion[2]}.{emotion[1].replace('joy', 'happiness')}"] = place
    columns |= table.units(r"AU(\d+) Evidence", "action_unit_evidence.")
    columns |= table.named({angle: f"{angle} Degrees" for angle in ANGLES}, "head_pose.")
    return columns | (box if len(box := table.named(_BOX, "box.")) == len(_BOX) else {})
