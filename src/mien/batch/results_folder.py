"""A folder of results: one run at a time writes there, and never over what the user made.

Tables and pages are known as mien's by a manifest of their digests. Previews and overlays are
written by workers, and each carries its own digest in a stamp at its end.
"""

import hashlib
import itertools
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unicodedata import normalize

from filelock import FileLock, Timeout

from mien.batch.inputs import OUTPUT_MARKER, Input
from mien.core.errors import MienError, UsageError
from mien.core.files import atomic_path, is_image, is_video, write_bytes, write_text

MANIFEST, SHEET, LOCK = ".mien-run.json", "design.csv", ".mien-lock"
# An MP4 box that players skip, and that a JPEG reader never reaches; then a key and a digest.
_STAMP, _STAMP_BYTES = b"\0\0\0\x4cfreemien", 76
_FOLDERS = re.compile(
    r"""(?:^|(?<=[\s"'(=\[]))(?:file:/*)?(?:[A-Za-z]:[\\/]+|\\{2,}|~?/(?=\S))"""
    r"""(?:(?:[^\\/"\n:*?<>|](?!\s[\\/]))+[\\/]+)*"""
)


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Make the folder, mark it as holding results, and keep other runs out meanwhile.

    The lock is the operating system's, so it goes with a run that is killed.
    """
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder}: is a file, and the results need a folder")
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / LOCK, timeout=0))
        except Timeout as error:
            advice = "Wait until it ends, or give another --out"
            raise UsageError(f"{folder}: another mien run is writing there. {advice}") from error
        except OSError as error:
            raise UsageError(f"{folder}: cannot be written: {error.strerror}") from error
        if not (folder / OUTPUT_MARKER).exists():
            write_text(folder / OUTPUT_MARKER, "mien does not take its results here for inputs.\n")
        yield


def without_folders(text: str) -> str:
    r"""The text with each absolute path cut down to its file's name.

    >>> without_folders(r'"C:\Users\Ann Lee\rex.mp4" is not /home/ann/bo.mp4: 1/25 s')
    '"rex.mp4" is not bo.mp4: 1/25 s'
    """
    return _FOLDERS.sub("", text)


def write_drawn(
    folder: Path, entry: Input, draw: Callable[[Path], None], *, key: str, mark: str = ""
) -> Path:
    """An input's preview or overlay, drawn unless it is there with this `key` already.

    Where a file of the user's has its name, it takes a numbered one.
    """
    suffix, key = ".jpg" if is_image(entry.path) else ".mp4", _digest(key.encode())
    numbers = itertools.chain([""], (f".{number}" for number in itertools.count(2)))
    for target in (folder / f"{entry.name}{number}{mark}{suffix}" for number in numbers):
        if (found := _stamped_key(target)) or not target.exists():
            break
    if found != key:
        with atomic_path(target) as partial:
            draw(partial)
            stamp = _STAMP + key.encode() + _drawn_digest(partial, target.name, 0)
            with partial.open("ab") as file:
                file.write(stamp)
    return target


def remove_drawn(folder: Path, keep: Collection[Path]) -> list[str]:
    """Remove mien's other previews from the folder; returns messages for the user."""
    foreign, kept = [], set(map(_spelling, keep))
    for path in sorted(folder.rglob("*"), reverse=True):
        if _spelling(path) in kept or path.is_symlink():
            continue
        if path.is_file() and (path.name.startswith(".partial-") or _stamped_key(path)):
            with _replacing():
                path.unlink()
                for parent in path.parents[: len(path.relative_to(folder).parents) - 1]:
                    if not any(parent.iterdir()):
                        parent.rmdir()
        elif is_video(path) or is_image(path):
            foreign.append(path.relative_to(folder).as_posix())
    if not foreign:
        return []
    names = ", ".join(foreign[::-1][:3]) + f" and {len(foreign) - 3} more" * (len(foreign) > 3)
    return [f"{folder} also holds files that are not this run's; look before sharing it: {names}"]


def _spelling(path: Path) -> str:
    """A disk may list a name with other accents or capitals than it was written with."""
    return normalize("NFC", str(path)).casefold()


def _stamped_key(path: Path) -> str:
    """The key of a file that is just as `write_drawn` left it, or else ""."""
    if not path.is_file() or path.stat().st_size < _STAMP_BYTES:
        return ""
    with path.open("rb") as file:
        file.seek(-_STAMP_BYTES, 2)
        stamp = file.read()
    ours = stamp.startswith(_STAMP) and stamp[-32:] == _drawn_digest(path, path.name, _STAMP_BYTES)
    return stamp[-64:-32].decode(errors="replace") if ours else ""


def _drawn_digest(path: Path, name: str, trailing: int) -> bytes:
    """Of the name too: a copy that the user has renamed is theirs."""
    digest, left = (
        hashlib.sha256(ascii(normalize("NFC", name)).encode()),
        path.stat().st_size - trailing,
    )
    with path.open("rb") as file:
        for start in range(0, left, 1 << 20):
            digest.update(file.read(min(1 << 20, left - start)))
    return digest.hexdigest()[:32].encode()


@contextmanager
def _replacing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "If it is open in another program, close it."
        raise MienError(f"{error.filename}: cannot be replaced. {advice}") from error


def write_results(out: Path, files: Mapping[str, bytes], manifest: str = MANIFEST) -> list[str]:
    """Write the files and remove an earlier run's others; returns messages for the user.

    A file in the way that is not as mien left it is renamed, and a design sheet is left alone.
    """
    known, files, stale, messages = _read_manifest(out, manifest), dict(files), [], []
    with _replacing():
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
        write_text(out / manifest, json.dumps(both))
        for path in stale:
            path.unlink()
    for name, content in files.items():
        write_bytes(out / name, content)
    write_text(out / manifest, json.dumps(written, indent=1, sort_keys=True))
    return messages


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _read_manifest(out: Path, manifest: str) -> dict[str, list[str]]:
    try:
        listed = dict(json.loads((out / manifest).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
    inside = out.resolve()
    return {name: sums for name, sums in listed.items() if inside in (out / name).resolve().parents}


def _set_aside(path: Path) -> str:
    names = (path.with_stem(f"{path.stem}.kept-{number}") for number in itertools.count(1))
    return path.rename(next(name for name in names if not name.exists())).name
