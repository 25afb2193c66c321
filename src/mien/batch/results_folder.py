"""A run's result files. A rerun replaces its own, and never loses what the user made or edited."""

import hashlib
import itertools
import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from mien.core.errors import MienError
from mien.core.files import write_bytes, write_text

MANIFEST, SHEET = ".mien-run.json", "design.csv"


def write_results(out: Path, files: Mapping[str, bytes]) -> list[str]:
    """Write the files and remove an earlier run's others; returns messages for the user.

    A file in the way that is not as mien left it is renamed, and a design sheet is left alone.
    """
    known, messages = _read_manifest(out), []
    files = dict(files)

    def is_ours(name: str) -> bool:
        content = (out / name).read_bytes()
        return _digest(content) in known.get(name, []) or content == files.get(name)

    present = [name for name in sorted({*known, *files}) if (out / name).is_file()]
    for name in (name for name in present if not is_ours(name)):
        if name == SHEET:
            files.pop(SHEET, None)
        else:
            messages.append(
                f"{out / name} was not as mien left it; kept as {_set_aside(out / name)}"
            )
    stale = [
        name for name in present if name not in files and (out / name).exists() and is_ours(name)
    ]
    written = {name: [_digest(content)] for name, content in files.items()}
    # Until all is written, both runs' files count as mien's, so an interruption does no harm.
    both = {name: known.get(name, []) + written.get(name, []) for name in {*known, *written}}
    write_text(out / MANIFEST, json.dumps(both))
    _remove(out / name for name in stale)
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
    target = next(name for name in names if not name.exists())
    try:
        return path.rename(target).name
    except OSError as error:
        raise _in_use(path) from error


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        try:
            path.unlink()
        except OSError as error:
            raise _in_use(path) from error


def _in_use(path: Path) -> MienError:
    return MienError(f"{path}: cannot be replaced. If it is open in another program, close it.")
