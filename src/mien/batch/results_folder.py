"""A run's result files. A rerun replaces its own, and never loses what the user made or edited."""

import hashlib
import itertools
import json
from collections.abc import Mapping
from pathlib import Path

from mien.core.errors import MienError
from mien.core.files import write_bytes, write_text

MANIFEST, SHEET = ".mien-run.json", "design.csv"


def write_results(out: Path, files: Mapping[str, bytes]) -> list[str]:
    """Write the files and remove an earlier run's others; returns messages for the user.

    A file in the way that is not as mien left it is renamed, and a design sheet is left alone.
    """
    known, files, stale, messages = _read_manifest(out), dict(files), [], []
    try:
        for name in sorted(name for name in {*known, *files} if (out / name).is_file()):
            path, content = out / name, (out / name).read_bytes()
            if _digest(content) in known.get(name, []) or content == files.get(name):
                stale += [path] * (name not in files)
            elif name == SHEET:
                files.pop(SHEET, None)
            else:
                messages.append(f"{path} was not as mien left it; kept as {_set_aside(path)}")
        written = {name: [_digest(content)] for name, content in files.items()}
        # Until all is written, both runs' files count as mien's, so an interruption does no harm.
        both = {name: known.get(name, []) + written.get(name, []) for name in {*known, *written}}
        write_text(out / MANIFEST, json.dumps(both))
        for path in stale:
            path.unlink()
    except OSError as error:
        advice = "If it is open in another program, close it."
        raise MienError(f"{error.filename}: cannot be replaced. {advice}") from error
    for name, content in files.items():
        write_bytes(out / name, content)
    write_text(out / MANIFEST, json.dumps(written, indent=1, sort_keys=True))
    return messages


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _read_manifest(out: Path) -> dict[str, list[str]]:
    try:
        listed = dict(json.loads((out / MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
    inside = out.resolve()
    return {name: sums for name, sums in listed.items() if inside in (out / name).resolve().parents}


def _set_aside(path: Path) -> str:
    names = (path.with_stem(f"{path.stem}.kept-{number}") for number in itertools.count(1))
    return path.rename(next(name for name in names if not name.exists())).name
