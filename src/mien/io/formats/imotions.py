"""iMotions' exports of FACET and Affectiva (AFFDEX), and Affectiva's own JSON: signals only.

In an export, `#` lines come before the header. Sensors' rows are interleaved, and face values
repeat on the rows of other sensors. Times are milliseconds. A file can hold several respondents
and stimuli.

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

from mien.core.errors import InputError
from mien.core.files import is_image, read_text
from mien.io.formats.frames import codes_and_names, frames_from_times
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
_BOX = {name: f"FaceRect {name}" for name in ("X", "Y", "Width", "Height")}


def read(source: Source) -> xr.Dataset:
    """One respondent; each stimulus is a segment, and is named in the coordinate `stimulus`."""
    table = NumberTable(source.path, "eventsource")
    is_facet = bool(table.named(["Joy Evidence"]))
    measures = _facet_columns(table) if is_facet else _affectiva_columns(table.names)
    if all(name.startswith("head_pose") for name in measures):
        raise InputError("an iMotions export without FACET or Affectiva columns")
    sensors = [i for i, name in enumerate(table.names) if name.lower() == "eventsource"]
    texts = table.named({"name": "Name", "stimulus": "StimulusName"})
    texts |= table.named({"stimulus": "SourceStimuliName"}) | {str(i): i for i in sensors}
    keys = table.need("Timestamp") | table.named(["NoOfFaces"])
    cells = table.load(keys | measures | texts, texts)
    cells = cells[_face_rows(cells, sensors, measures, is_facet=is_facet)]
    if not len(cells):
        raise InputError("has no rows from the face sensor")
    name, stimulus = (cells.get(key, pd.Series("", cells.index)) for key in ("name", "stimulus"))
    restarts = (cells["Timestamp"].groupby(name).diff() < 0).any()
    part = name + "/" + stimulus if restarts else name
    cells = cells[part == source.choose(part.unique(), "recordings")].drop_duplicates("Timestamp")
    stimuli = stimulus[cells.index].to_numpy(dtype=str)
    software = "iMotions FACET" if is_facet else "iMotions Affectiva"
    records = _records(software, cells, cells["Timestamp"].to_numpy() / 1000)
    records.new_segment = np.r_[False, stimuli[1:] != stimuli[:-1]]
    return to_tracks(records, source).assign_coords(stimulus=("time", stimuli))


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
    records = _records("Affectiva", cells, time)
    if are_pictures:
        records.frame, records.pictures = codes_and_names(files)
    else:
        records.frame = frames_from_times(time)
    return to_tracks(records, source)


def _records(software: str, cells: pd.DataFrame, time: np.ndarray) -> Records:
    records = Records.from_table(software, np.arange(len(cells)), cells, time=time)
    records.signs["head_pose"] = SOURCE_SIGNS
    if "box" in records.signals:
        records.signals["box"] = box_from_size(records.signals["box"])
    scored = [abs(values) > 0 for signal in records.signals.values() for values in signal.values()]
    found = cells["NoOfFaces"] > 0 if "NoOfFaces" in cells else np.any(scored, axis=0)
    records.face_confidence = np.where(found, 1.0, np.nan)
    return records


def _face_rows(
    cells: pd.DataFrame, sensors: list[int], measures: dict[str, int], *, is_facet: bool
) -> np.ndarray:
    sensor = "facet" if is_facet else "affdex|affectiva"
    columns = [cells[str(place)] for place in sensors]
    named = [c.isin([s for s in c.unique() if re.search(sensor, s.lower())]) for c in columns]
    if is_facet or np.any(named):
        return np.any(named, axis=0)
    # Newer exports number their sensors: each has its own EventSource, just before its columns.
    own = max((place for place in sensors if place < min(measures.values())), default=sensors[-1])
    return (cells[str(own)] != "") | cells[[*measures]].notna().any(axis=1)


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
