"""Affectiva's measures, and the JSON that its SDK's sample app writes: signals only.

One object a frame, on a line each or in a list. Scores run from 0 to 100 and times are seconds.
Expressions are stored under the action unit that they usually stand for.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from mien.core.files import is_image, read_text
from mien.io.formats.records import (
    ANGLES,
    SOURCE_SIGNS,
    Columns,
    Records,
    Request,
    codes_and_names,
    frames_from_times,
    take_columns,
    to_tracks,
)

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
_MEASURES = {
    "action_unit_score": {f"AU{number:02}": name for name, number in _UNITS.items()},
    "emotion_score": {"happiness": "joy", **{name: name for name in _EMOTIONS}},
    "other_score": {name: name for name in ("valence", "engagement", "attention", "smirk")},
    "head_pose": {name: name for name in ANGLES},
}


def groups(headers: Mapping[Any, str]) -> dict[str, dict[str, Any]]:
    """For each signal, its labels' columns, from each column's header."""
    columns = {name.replace(" ", "").lower(): key for key, name in reversed(list(headers.items()))}
    return {
        signal: {label: columns[name] for label, name in names.items() if name in columns}
        for signal, names in _MEASURES.items()
    }


def has_face(signals: Mapping[str, Columns]) -> NDArray[np.bool_]:
    """A frame without a face is empty, or all zeros."""
    return np.any(
        [(np.abs(columns.values) > 0).any(axis=1) for columns in signals.values()], axis=0
    )


def read(request: Request) -> xr.Dataset:
    """One video, or a set of pictures."""
    text = read_text(request.path).strip()
    one = text.startswith("[") or text.count("{") == 1
    parsed = json.loads(text) if one else [json.loads(line) for line in text.splitlines() if line]
    cells = pd.DataFrame([parsed] if isinstance(parsed, dict) else parsed)
    files = cells.get("FileName", pd.Series("", cells.index)).astype(str)
    are_pictures = all(is_image(Path(name)) for name in files.unique())
    if not are_pictures:
        cells = cells[files == request.choose(files.unique(), "videos")]
    signals = {
        name: Columns(
            found.labels, found.values.astype(float), SOURCE_SIGNS * (name == "head_pose")
        )
        for name, found in take_columns(cells, groups({name: name for name in cells})).items()
    }
    time = cells["Timestamp"].to_numpy(dtype=float)
    frame, pictures = codes_and_names(files) if are_pictures else (frames_from_times(time), None)
    records = Records(
        "Affectiva",
        frame,
        face_confidence=np.where(has_face(signals), 1.0, np.nan),
        signals=signals,
        time=time,
        pictures=pictures,
    )
    return to_tracks(records, request)
