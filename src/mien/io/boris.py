"""Write a BORIS project: JSON, format 7.0, with an observation for each video.

BORIS keeps times to a millisecond and marks no starts or stops: the entries of a state alternate,
for each subject and modifier. It looks for a relative path beside the project, opens the file in
the system's own encoding, and allows no | in a name.
"""

import json
import os
import string
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from mien.core.events import MARKS, OBSERVED, UNSEEN
from mien.core.files import write_text

_MULTIPLE_CHOICE = 1  # the type of a set of modifiers
_DESCRIPTIONS = {
    OBSERVED: "The time that was coded, and the behaviours that were looked for",
    UNSEEN: "These behaviours could not have been seen",
}


class Media(NamedTuple):
    """A video as a player sees it. `path` may be just a name, if the file was not found."""

    path: Path
    seconds: float
    fps: float


def write_boris(
    events: pd.DataFrame, path: Path, media: Mapping[str, Media], ethogram: Mapping[str, str]
) -> None:
    """Write states with the columns of `find_events`, and each behaviour's description."""
    now = datetime.now().isoformat(timespec="seconds")
    events = events.assign(subject=events["subject"].str.replace("|", "/"))
    by_file = dict(list(events.groupby("file")))
    subjects = [
        {"key": str(number) * (number < 10), "name": name, "description": ""}
        for number, name in enumerate(events["subject"].unique(), 1)
    ]
    project = {
        "project_format_version": "7.0",
        "project_name": path.stem,
        "project_date": now,
        "project_description": "Events found by mien",
        "time_format": "hh:mm:ss",
        "subjects_conf": dict(enumerate(subjects)),
        "behaviors_conf": dict(enumerate(_ethogram(ethogram))),
        "observations": {
            name: _observation(by_file.get(name, events[:0]), video, path.absolute().parent, now)
            for name, video in media.items()
        },
        "behavioral_categories": [],
        "behavioral_categories_config": {},
        "independent_variables": {},
        "coding_map": {},
        "behaviors_coding_map": [],
        "converters": {},
    }
    write_text(path, json.dumps(project, allow_nan=False))


def _ethogram(descriptions: Mapping[str, str]) -> list[dict[str, Any]]:
    choices = {"name": "behaviours", "type": _MULTIPLE_CHOICE, "values": list(descriptions)}
    entries, free = [], list(string.ascii_lowercase)
    for code, description in {**descriptions, **_DESCRIPTIONS}.items():
        key = next((letter for letter in (*code, *free) if letter in free), "")
        free = [letter for letter in free if letter != key]
        entries.append(
            {
                "type": "State event",
                "key": key,
                "code": code,
                "description": description,
                "modifiers": {"0": choices | {"description": ""}} if code in MARKS else {},
                **dict.fromkeys(("color", "category", "excluded", "coding map"), ""),
            }
        )
    return entries


def _observation(events: pd.DataFrame, video: Media, home: Path, now: str) -> dict[str, Any]:
    file = _relative(video.path, home)
    entries = []
    for event in events.itertuples():
        label = [event.subject, event.behavior, event.modifiers]
        comment = "" if pd.isna(event.confidence) else f"confidence {event.confidence:.2f}"
        entries += [[event.start, *label, comment], [event.end, *label, ""]]
    facts = {"length": round(video.seconds, 3), "fps": video.fps, "hasVideo": True}
    return {
        "type": "MEDIA",
        "file": {str(player): [file] * (player == 1) for player in range(1, 9)},
        "date": now,
        "description": "",
        "time offset": 0.0,
        "observation time interval": [0, 0],
        "independent_variables": {},
        "visualize_spectrogram": False,
        "visualize_waveform": False,
        "close_behaviors_between_videos": False,
        "events": sorted(entries, key=lambda entry: entry[:3]),
        "media_info": {
            **{name: {file: value} for name, value in facts.items()},
            "hasAudio": {file: False},
            "display": {file: "Nothing"},
            "offset": {"1": 0.0},
        },
    }


def _relative(video: Path, home: Path) -> str:
    """From the project's folder, so that both can move together; Windows' drives may differ."""
    if video.is_absolute() and video.anchor == home.anchor:
        return Path(os.path.relpath(video, home.resolve())).as_posix()
    return video.as_posix()
