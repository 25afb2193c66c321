"""What a run leaves for `mien review`: how it was called, and a short entry for each clip.

Results are shared, so their paths are relative. Where the way to an input would spell out the
user's home folder or another disk, it is noted in the user's cache, and the record has only a key.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from mien.batch.options import LoadOptions
from mien.core.edits import Edit
from mien.core.errors import MienError, UsageError
from mien.core.files import write_bytes
from mien.models.options import PARTS
from mien.study.clip_table import Sample
from mien.study.design import EXCLUDE
from mien.study.plan import AnalysisOptions

RECORD, FORMAT = ".mien-review.json", 1
_MAY_BE_PATHS = ("model", *PARTS, "scheme", "behaviours", "coding")
_FACTS = ("file", "start", "end", "subject", "excluded", "coverage", "confidence", EXCLUDE)


@dataclass(frozen=True)
class Call:
    """The arguments of `run_study` that a rerun needs."""

    inputs: list[Path]
    design: Path | None
    pattern: str | None
    events: Path | None
    options: AnalysisOptions
    load: LoadOptions
    previews: bool
    notice: str


@dataclass(frozen=True)
class Record:
    """`clips` has an entry for each row of clips.csv, and `replayed` each file's `digest`."""

    call: Call
    clips: list[dict[str, Any]]
    outcome: str
    replayed: dict[str, str]


def digest(edits: Iterable[Edit]) -> str:
    """Tells whether edits have changed; "" for none."""
    text = "".join(repr(replace(edit, row=0)) for edit in edits)
    return text and hashlib.sha256(text.encode()).hexdigest()[:16]


def record_bytes(
    call: Call,
    out: Path,
    sample: Sample,
    edits: Mapping[str, Sequence[Edit]],
    remarks: Mapping[str, list[str]],
) -> bytes:
    """The content of `RECORD`."""
    table, outcome = sample.clips, sample.measures[0].variable.column if sample.measures else ""
    own = f"coverage_{outcome.removeprefix('E_')}"
    clips = table.reindex(columns=list(_FACTS)).assign(
        coverage=table[own if own in table else "coverage"],
        individual=sample.asked,
        value=table.get(outcome),
        labels=table[list(sample.levels)].to_dict("records") or [{}] * len(table),
        notes=pd.Series([remarks.get(name, []) for name in table["file"]], table.index),
    )
    arguments = asdict(call)
    for options in (arguments["options"], arguments["load"]):
        options |= {name: _as_paths(options[name]) for name in _MAY_BE_PATHS if name in options}
    stored = {
        "format": FORMAT,
        "call": arguments,
        "clips": json.loads(clips.to_json(orient="records")),
        "outcome": outcome,
        "replayed": {name: digest(own) for name, own in edits.items()},
    }
    return json.dumps(stored, default=lambda path: _portable(path, out)).encode()


def read_record(out: Path) -> Record:
    """The record in a results folder, with its paths as they are from there now."""

    def revive(stored: dict[str, Any]) -> Any:
        return _found(out, **stored) if list(stored) == ["path", "key"] else stored

    if not out.is_dir():
        raise UsageError(f"{out}: no such folder; give the --out folder of mien run")
    try:
        stored = json.loads((out / RECORD).read_bytes())
        call = json.loads(json.dumps(stored["call"]), object_hook=revive)
        call |= {"options": AnalysisOptions(**call["options"]), "load": LoadOptions(**call["load"])}
        return Record(Call(**call), stored["clips"], stored["outcome"], stored["replayed"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UsageError(
            f"{out}: holds no results of this version's mien run. Run that with this folder as "
            "--out, then review it"
        ) from error


def _as_paths(value: Any) -> Any:
    """A word such as "fast" stays one; the name of a file or of a model's folder is a path."""
    if isinstance(value, list | tuple):
        return [_as_paths(one) for one in value]
    path = Path(value or "")
    return path if value and (path.is_file() or any(path.glob("*.toml"))) else value


def _portable(path: Path, out: Path) -> dict[str, str]:
    path, out = (Path(os.path.abspath(own)) for own in (path, out))  # noqa: PTH100
    enters_home = path.is_relative_to(Path.home()) and not out.is_relative_to(Path.home())
    if path.parts[:2] == out.parts[:2] and not enters_home:
        return {"path": Path(os.path.relpath(path, out)).as_posix(), "key": ""}
    # Files in one folder share a note.
    key = hashlib.sha256(folder := os.fsencode(path.parent)).hexdigest()[:32]
    if not _note(key).exists():
        with suppress(MienError):  # review then asks for the place
            write_bytes(_note(key), folder)
    return {"path": path.name, "key": key}


def _note(key: str) -> Path:
    import pooch

    return Path(pooch.os_cache("mien"), "folders", Path(key).name)


def _found(out: Path, path: str, key: str) -> Path:
    """Where the record says, or else by its name beside the results."""
    start = Path(os.fsdecode(_note(key).read_bytes())) if key and _note(key).is_file() else out
    said = Path(os.path.abspath(start / path))  # noqa: PTH100
    beside = out.absolute().parent / said.name
    return beside if beside.exists() and not said.exists() else said
