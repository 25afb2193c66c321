"""Turn what the user typed into a list of uniquely named files."""

import glob
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from mien.core.errors import UsageError
from mien.core.files import is_image, is_video, walk_files
from mien.io.track_files import TRACK_SUFFIXES, holds_tracks

OVERLAY_MARK = ".overlay"
OUTPUT_MARKER = ".mien-output"  # mien has written results into a folder with this file
TRACKS, PREVIEWS, LABELS = "tracks", "previews", "labelled"  # a study's folders

Given = str | Path | Iterable[str | Path]


@dataclass(frozen=True)
class Input:
    """`name` is the path relative to the folder given, with forward slashes.

    `fps`, if any, is the file's real frame rate, which overrides its own times.
    """

    path: Path
    name: str
    fps: float | None = None

    @property
    def is_tracks(self) -> bool:
        """Whether it is read and not tracked. An unknown suffix is tried as a video."""
        return self.path.suffix.lower() in TRACK_SUFFIXES


def find_inputs(given: Given, *, out: Path | None = None, skip: Iterable[Path] = ()) -> list[Input]:
    """Files, folders (searched recursively) and wildcards, less mien's results and `skip`.

    Results are told by their names, in `out` and in earlier runs' folders; the user's own files
    there still count. A named file that does not exist stays in the list, to fail on its own.
    """
    texts = [str(text) for text in ([given] if isinstance(given, str | Path) else given)]
    skipped, results = {path.resolve() for path in skip}, _Products(out)
    found: dict[Path, Input] = {}
    for text in texts:
        for path in (matches := _expand(text)):
            if path.is_dir():
                entries = _in_folder(path, results)
            else:
                # A shell may have expanded a wildcard that reaches into the results.
                searched = len(matches) > 1 or len(texts) > 1
                entries = [] if searched and results.is_preview(path) else [Input(path, path.name)]
            for entry in entries:
                if entry.path.resolve() not in skipped:
                    found.setdefault(Path(os.path.abspath(entry.path)), entry)  # noqa: PTH100
    if not found:
        raise UsageError(f"no videos, pictures or track files in {', '.join(texts)}")
    return _named_apart(found)


class _Products:
    """Tells which files mien made: each is named after its input, suffix and all."""

    def __init__(self, out: Path | None) -> None:
        own = [out.resolve() / name for name in ("", TRACKS, PREVIEWS)] if out else []
        self._marked = cache(lambda at: at.resolve() in own or (at / OUTPUT_MARKER).exists())

    def is_preview(self, path: Path) -> bool:
        folders = [folder for folder in path.absolute().parents if folder.name == PREVIEWS]
        return _named_after_input(path) and any(map(self._marked, folders))

    def is_label(self, path: Path, searched: Path) -> bool:
        """What `mien review` saved for training is no input, unless its own folder is searched."""
        return any(
            f.name == LABELS and searched in f.parents and self._marked(f) for f in path.parents
        )

    def is_stored_track(self, path: Path, searched: Path) -> bool:
        """Tracks are inputs when their own folder is the one searched."""
        below = [folder for folder in path.parents if searched in folder.parents]
        return path.suffix == ".nc" and _named_after_input(path) and any(map(self._marked, below))


def _named_after_input(path: Path) -> bool:
    return path.suffix in (".nc", ".mp4", ".jpg") and bool(Path(path.stem).suffix)


def _expand(text: str) -> list[Path]:
    # Windows shells pass wildcards on unexpanded.
    matches = [] if Path(text).exists() else sorted(glob.glob(text, recursive=True))  # noqa: PTH207
    return [Path(match) for match in matches or [text]]


def _in_folder(folder: Path, results: _Products) -> list[Input]:
    files = [path for path in walk_files(folder) if not results.is_label(path, folder)]
    present = set(files)

    def wanted(path: Path) -> bool:
        if is_video(path) or is_image(path):
            return not (path.stem.endswith(OVERLAY_MARK) or results.is_preview(path))
        if results.is_stored_track(path, folder):
            return False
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
