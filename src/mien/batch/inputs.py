"""Turn what the user typed into a list of uniquely named files."""

import glob
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mien.core.errors import UsageError
from mien.core.files import is_image, is_video, walk_files, write_text
from mien.io.track_files import TRACK_SUFFIXES, holds_tracks

OVERLAY_MARK = ".overlay"
OUTPUT_MARKER = ".mien-output"  # a folder with this file holds results, not inputs


@dataclass(frozen=True)
class Input:
    """`name` is the path relative to the folder given, with forward slashes."""

    path: Path
    name: str

    @property
    def is_tracks(self) -> bool:
        """Whether it is read and not tracked. An unknown suffix is tried as a video."""
        return self.path.suffix.lower() in TRACK_SUFFIXES


def find_inputs(given: Iterable[str | Path], *, skip: Iterable[Path] = ()) -> list[Input]:
    """Files, folders (searched recursively) and wildcards, less the files and folders in `skip`.

    A named file that does not exist stays in the list, to fail on its own.
    """
    given, skipped = list(given), {path.resolve() for path in skip}
    found: dict[Path, Input] = {}
    for path in (match for text in given for match in _expand(str(text))):
        for entry in _in_folder(path, skipped) if path.is_dir() else [Input(path, path.name)]:
            if entry.path.resolve() not in skipped:
                found.setdefault(Path(os.path.abspath(entry.path)), entry)  # noqa: PTH100
    if not found:
        raise UsageError(f"no videos, pictures or track files in {', '.join(map(str, given))}")
    return _named_apart(found)


def mark_output(folder: Path) -> None:
    """Keep a results folder from being taken for input by later runs."""
    if not folder.is_dir() or not any(folder.iterdir()):
        write_text(folder / OUTPUT_MARKER, "mien skips this folder when it searches for inputs.\n")


def _expand(text: str) -> list[Path]:
    # Windows shells pass wildcards on unexpanded.
    matches = [] if Path(text).exists() else sorted(glob.glob(text, recursive=True))  # noqa: PTH207
    return [Path(match) for match in matches or [text]]


def _in_folder(folder: Path, skipped: set[Path]) -> list[Input]:
    files = list(walk_files(folder))
    below = {parent for path in files for parent in path.parents if folder in parent.parents}
    results = {sub for sub in below if sub.resolve() in skipped or (sub / OUTPUT_MARKER).exists()}
    present = set(files)

    def wanted(path: Path) -> bool:
        if results.intersection(path.parents):
            return False
        if is_video(path) or is_image(path):
            return not path.stem.endswith(OVERLAY_MARK)
        # The same clip again: rex.mp4.nc beside rex.mp4, or DeepLabCut's CSV beside its H5.
        original = path.with_suffix({".nc": "", ".csv": ".h5"}.get(path.suffix, path.suffix))
        is_copy = original != path and original in present
        return path.suffix.lower() in TRACK_SUFFIXES and not is_copy and holds_tracks(path)

    return [Input(path, path.relative_to(folder).as_posix()) for path in files if wanted(path)]


def _named_apart(found: dict[Path, Input]) -> list[Input]:
    """Lengthen clashing names by their parent folders. Case is ignored, as many disks do."""
    depth = {path: entry.name.count("/") + 1 for path, entry in found.items()}
    while True:
        names = {path: "/".join(path.parts[1:][-depth[path] :]) for path in found}
        uses = Counter(name.casefold() for name in names.values())
        clashing = [path for path, name in names.items() if uses[name.casefold()] > 1]
        if not clashing:
            return [Input(entry.path, names[path]) for path, entry in found.items()]
        if all(depth[path] >= len(path.parts) for path in clashing):
            listed = ", ".join(str(found[path].path) for path in clashing)
            raise UsageError(
                f"names that differ only in letter case or drive; rename one: {listed}"
            )
        depth |= {path: depth[path] + 1 for path in clashing}
