"""Find the input that a name in a design table or an event file means: the one matcher of names.

A name may lack folders or its extension, in any letter case, and a video's name finds that video's
track file. Folders that a name does give must be the input's own, since cameras give the same names
to different recordings. Only a full path from another computer may begin differently.
"""

import difflib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from mien.core.errors import InputError, notice
from mien.core.files import is_image, is_video
from mien.io.tables import clean_text

# What DeepLabCut, SLEAP and OpenFace 3 put before and after a video's name.
_TOOL_MARKS = re.compile(
    r"^(.*\.v\d{3}\.\d{3}_|face_analysis_)"
    r"|(dlc_|deepcut_|_superanimal_).*$|(\.\d{6}_\d{6})?(\.predictions|\.analysis)+$"
)
_ROOT = re.compile(r"[\\/]|[a-z]:", re.IGNORECASE)
# Folders that say what kind of files they hold, and not whose.
_KINDS = {
    *("video", "videos", "clips", "media", "movies", "footage", "recordings"),
    *("tracks", "landmarks", "predictions", "results", "processed"),
}
_HOMES = {"users", "home", "volumes", "mnt"}  # the folders in these stand for computers
_WHOLLY = 1000  # an agreement above any count of folders

Parts = tuple[str, ...]


class NotAmongInputs(InputError):
    """A name that fits no input."""


@dataclass(frozen=True)
class _Candidate:
    name: str
    path: Path
    folders: Parts  # of its full path
    is_media: bool


class InputIndex:
    """Inputs by name.

    Args:
        inputs: Each input's path, by its name (its path below the folder that the user gave).

    Examples:
        >>> index = InputIndex({"rexDLC_resnet50_a.h5": Path("before/rexDLC_resnet50_a.h5")})
        >>> index.find("Before/Rex.MP4")
        'rexDLC_resnet50_a.h5'
    """

    def __init__(self, inputs: Mapping[str, Path]) -> None:
        self._inputs: dict[str, _Candidate] = {}
        self._by_last: dict[str, list[tuple[int, _Candidate]]] = defaultdict(list)
        for name, path in inputs.items():
            *folders, last = _parts(os.path.abspath(path))  # noqa: PTH100
            self._inputs[name] = entry = _Candidate(name, path, tuple(folders), _is_media(last))
            for distance, key in enumerate(_spellings(last)):
                self._by_last[key].append((distance, entry))

    def find(self, typed: str) -> str:
        """The input's name; `NotAmongInputs` if none fits, `InputError` if several fit equally."""
        return self._match(typed)[0].name

    def find_all(self, names: Iterable[str]) -> dict[str, str | InputError]:
        """What `find` gives or raises for each name of one table.

        Where paths in different folders all come near one input, only the nearest is taken for it.
        """
        found: dict[str, str | InputError] = {}
        claims: dict[_Candidate, dict[str, int]] = defaultdict(dict)
        for typed in dict.fromkeys(names):
            try:
                entry, agreement = self._match(typed)
            except InputError as error:
                found[typed] = error
            else:
                found[typed] = entry.name
                if len(_parts(typed)) > 1:
                    claims[entry][typed] = agreement
        moved = []
        for entry, rivals in claims.items():
            for typed, agreement in rivals.items():
                others = [n for o, n in rivals.items() if _parts(o)[:-1] != _parts(typed)[:-1]]
                if _WHOLLY > agreement <= max(others, default=-1):
                    found[typed] = NotAmongInputs(f'"{typed[:200]}" is not among the inputs.')
                elif not agreement:
                    moved.append((entry.path, typed))
        if moved:
            more = f", and {len(moved) - 1} more files likewise" if len(moved) > 1 else ""
            notice(moved[0][0], f"taken for the {_parts(moved[0][1])[-1]} of another disk{more}")
        return found

    def _match(self, typed: str) -> tuple[_Candidate, int]:
        if typed in self._inputs:
            return self._inputs[typed], _WHOLLY
        last = (_parts(typed) or ("",))[-1]
        candidates = self._by_last.get(last, [])
        if _is_media(last):
            # A track file stands in for a video, unless the video that it belongs to is an input.
            stem = PurePosixPath(last).stem
            filmed = {entry.folders for _, entry in self._by_last.get(stem, []) if entry.is_media}
            stand_ins = self._by_last.get(f"{stem}/", [])
            candidates = candidates + [pair for pair in stand_ins if pair[1].folders not in filmed]
        ranks = {
            entry: (agreement, -distance)
            for distance, entry in reversed(candidates)
            if (agreement := _agreement(typed, entry)) is not None
        }
        best = sorted(entry.name for entry, rank in ranks.items() if rank == max(ranks.values()))
        if len(best) == 1:
            return self._inputs[best[0]], max(ranks.values())[0]
        if best:
            listed = " or ".join(f'"{name}"' for name in best[:4])
            raise InputError(f'"{typed[:200]}" could be {listed}; write the name in full')
        hint = self._suggestion(last)
        if candidates:
            elsewhere = candidates[0][1]
            folder = elsewhere.path.absolute().parent.name
            hint = f' "{elsewhere.name}" is in another folder, "{folder}".'
        raise NotAmongInputs(f'"{typed[:200]}" is not among the inputs.{hint}')

    def _suggestion(self, last: str) -> str:
        # Comparing is slow, so only the names that sort nearby are tried.
        keys = sorted({*self._by_last, last})
        place = keys.index(last)
        near = [key for key in keys[max(0, place - 200) : place + 200] if key in self._by_last]
        close = difflib.get_close_matches(last[:200], near, n=1)
        return f' Did you mean "{self._by_last[close[0]][0][1].name}"?' if close else ""


def recording_name(track_file: str) -> str:
    """The lower-case name of the video that a track file is named after, as far as it shows.

    >>> [recording_name(name) for name in ("RexDLC_resnet50_x.h5", "rex.mp4.predictions.slp")]
    ['rex', 'rex.mp4']
    """
    stem = PurePosixPath(_parts(track_file)[-1]).stem
    return _TOOL_MARKS.sub("", stem) or stem


def _parts(name: str) -> Parts:
    parts = clean_text(name).casefold().replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", ".", ".."))


def _is_media(name: str) -> bool:
    return is_video(Path(name)) or is_image(Path(name))


def _spellings(last: str) -> list[str]:
    """The names that a file answers to, nearest first. "rex/" is rex with any video's extension."""
    stem = PurePosixPath(last).stem
    if _is_media(last):
        return [last, stem]
    video = recording_name(last)
    return [last, stem, video, PurePosixPath(video).stem if _is_media(video) else f"{video}/"]


def _agreement(typed: str, entry: _Candidate) -> int | None:
    """How many of the input's nearest folders the typed path has; None if it is another file's."""
    given, actual = _parts(typed)[:-1], entry.folders
    if not given or actual[-len(given) :] == given:
        return _WHOLLY + 1
    is_foreign = bool(_ROOT.match(typed.strip())) and not os.path.exists(typed)  # noqa: PTH110
    if entry.is_media and not is_foreign:
        is_link = os.path.realpath(typed) == os.path.realpath(entry.path)
        return _WHOLLY + 1 if is_link else None
    in_kind_folder = bool({given[-1], *actual[-1:]} & _KINDS)
    own = _parts(entry.name)[:-1]
    given, actual, own = (
        tuple(part for part in reversed(parts) if part not in _KINDS and not part.endswith(":"))
        for parts in (given, actual, own)
    )
    shared = len(os.path.commonprefix([given, actual]))  # noqa: RUF071
    if shared == len(given) and (shared or not is_foreign):
        return _WHOLLY
    # study/Rex and study/Bo are two branches of one tree, not one folder on two computers.
    parent = set(given[shared + 1 : shared + 2]) & set(actual[shared + 1 : shared + 2]) - _HOMES
    is_near = shared >= len(own) and (shared or in_kind_folder)
    return shared if is_foreign and is_near and not parent else None
