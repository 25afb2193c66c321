"""The labels of FACS-coded data sets, as their makers lay them out."""

import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from mien.core.errors import InputError, blaming
from mien.core.files import is_image, is_video, read_text, walk_files

CK_EMOTIONS = (
    *("neutral", "anger", "contempt", "disgust"),
    *("fear", "happiness", "sadness", "surprise"),
)
_DISFA = re.compile(r"(sn\d+)_au(\d+)\.txt")
_DISFA_PLUS = re.compile(r"sn\d+/[^/]+/au(\d+)\.txt")
_CK = re.compile(r"((s\d{3})_\d{3}_\d{8})_(facs|emotion)\.txt")
_RAF = re.compile(r"raf-?au_label\.txt")
_RAF_UNIT = re.compile(r"[lrtb]?(\d+)[lrtb]?")  # one side, or one lip


class CodedSet(NamedTuple):
    """Row for row: `path`, `subject`, `frame` and perhaps `emotion`; and each unit's intensity."""

    rows: pd.DataFrame
    levels: pd.DataFrame
    usual_threshold: float = 1  # from which papers count an intensity as present


Reader = Callable[[list[Path], Path], CodedSet]


def find_coded_set(path: Path) -> tuple[Reader, list[Path]] | None:
    """The reader and label files of the one data set that the folder or file holds, if any."""
    found: dict[Reader, list[Path]] = defaultdict(list)
    for file in walk_files(path) if path.is_dir() else [path] * _is_raf(path):
        if _DISFA.fullmatch(file.name.lower()):
            found[_read_disfa].append(file)
        elif _CK.fullmatch(file.name.lower()):
            found[_read_ck].append(file)
        elif _is_raf(file):
            found[_read_raf].append(file)
        elif file.suffix == ".txt" and _DISFA_PLUS.fullmatch(_ending(file)):
            found[_read_disfa_plus].append(file)
    if len(found) > 1:
        examples = " and ".join(files[0].name for files in found.values())
        raise InputError(f"{path}: holds several data sets ({examples}); give a folder with one")
    return next(iter(found.items()), None)


def _is_raf(file: Path) -> bool:
    return bool(_RAF.fullmatch(file.name.lower()))


def _ending(file: Path) -> str:
    return "/".join(file.absolute().parts[-3:]).lower()


def _unit(number: str | float) -> str:
    return f"AU{int(number):02}"


def _by_name(files: list[Path], name: Callable[[Path], str]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for file in files:
        if (first := named.setdefault(name(file), file)) != file:
            raise InputError(f"{file}: has a twin, {first}; give a folder with only one of them")
    return named


def _pictures(names: list[str], media: Path, name: Callable[[Path], str]) -> list[Path]:
    wanted = set(names)
    found = _by_name([f for f in walk_files(media) if is_image(f) and name(f) in wanted], name)
    if absent := sorted(wanted - found.keys()):
        raise InputError(
            f"{media}: lacks {len(absent)} of the {len(wanted)} coded pictures, such as "
            f"{absent[0]}. Give the folder that holds them as --media"
        )
    return [found[key] for key in names]


def _read_disfa(files: list[Path], media: Path) -> CodedSet:
    """SN001_au12.txt holds `frame,intensity` lines from frame 1; a video's name holds SN001."""
    coded: dict[str, dict[str, pd.Series]] = defaultdict(dict)
    for name, file in _by_name(files, lambda file: file.name.lower()).items():
        subject, number = _DISFA.findall(name)[0]
        with blaming(file, "expected lines of frame,intensity"):
            table = pd.read_csv(file, header=None, dtype=int)
            coded[subject][_unit(number)] = table.drop_duplicates(0).set_index(0)[1]
    videos, rows, levels = list(filter(is_video, walk_files(media))), [], []
    for subject, units in coded.items():
        own = [video for video in videos if re.search(rf"{subject}(?!\d)", video.name.lower())]
        # Both cameras show the same frames.
        own = [video for video in own if "left" in video.name.lower()] or own
        if len(own) != 1:
            count = "several videos" if own else "no video"
            raise InputError(f"{media}: has {count} with {subject.upper()} in the name")
        levels.append(pd.DataFrame(units))
        rows.append(
            pd.DataFrame({"path": own[0], "subject": subject, "frame": levels[-1].index - 1})
        )
    return CodedSet(pd.concat(rows), pd.concat(levels).sort_index(axis=1), 2)


def _read_disfa_plus(files: list[Path], media: Path) -> CodedSet:
    """Labels/SN001/TRIAL/AU12.txt has a heading, then lines of a picture and an intensity."""
    coded: dict[str, dict[str, float]] = defaultdict(dict)
    for name, file in _by_name(files, _ending).items():
        lines = re.findall(r"^\s*(\S+\.(?:jpe?g|png))\s+(\d)\s*$", read_text(file), re.M | re.I)
        if not lines:
            raise InputError(f"{file}: expected lines such as 000.jpg 3")
        trial, unit = name.rpartition("/")[0], _unit(_DISFA_PLUS.findall(name)[0])
        for picture, level in lines:
            coded[f"{trial}/{picture.lower()}"][unit] = float(level)
    subjects = [name.partition("/")[0] for name in coded]
    paths = _pictures(list(coded), media, _ending)
    rows = pd.DataFrame({"path": paths, "subject": subjects, "frame": 0})
    return CodedSet(rows, pd.DataFrame(list(coded.values())).sort_index(axis=1), 2)


def _read_ck(files: list[Path], media: Path) -> CodedSet:
    """A sequence's last picture has a file of `unit intensity` lines, and some have an emotion."""
    units: dict[str, dict[str, float]] = {}
    emotions, subjects = {}, {}
    for name, file in _by_name(files, lambda file: file.name.lower()).items():
        picture, subject, kind = _CK.findall(name)[0]
        subjects[picture] = subject
        with blaming(file, "not in the layout of CK+"):
            numbers = np.array(read_text(file).split(), float)
            if kind == "emotion":
                emotions[picture] = CK_EMOTIONS[int(numbers[0])]
            else:  # an intensity of 0 means that none was given
                units[picture] = {_unit(n): level or np.inf for n, level in numbers.reshape(-1, 2)}
    paths = _pictures(list(subjects), media, lambda file: file.stem.lower())
    rows = pd.DataFrame({"path": paths, "subject": pd.Series(subjects), "frame": 0})
    rows = rows.assign(emotion=pd.Series(emotions)) if emotions else rows
    return CodedSet(rows, _unlisted_absent(units).reindex(rows.index))


def _read_raf(files: list[Path], media: Path) -> CodedSet:
    """Lines are `0001.jpg 1+4+L12`, or `0002.jpg null` for a picture without codes."""
    (file,) = _by_name(files, lambda file: "").values()
    units = {}
    for number, line in enumerate(read_text(file).lower().splitlines(), 1):
        picture, *codes = line.replace("+", " ").split() or ["", "null"]
        if codes != ["null"]:
            if not (codes and all(map(_RAF_UNIT.fullmatch, codes))):
                raise InputError(f"{file}, line {number}: expected a line such as 0001.jpg 1+4+25")
            units[Path(picture).stem] = {_unit(code.strip("lrtb")): np.inf for code in codes}
    whole = {picture.stem.lower() for picture in walk_files(media)} >= units.keys()
    names = [name if whole else f"{name}_aligned" for name in units]
    paths = _pictures(names, media, lambda file: file.stem.lower())
    # Who is pictured is not recorded.
    rows = pd.DataFrame({"path": paths, "subject": list(units), "frame": 0})
    return CodedSet(rows, _unlisted_absent(units))


def _unlisted_absent(units: dict[str, dict[str, float]]) -> pd.DataFrame:
    return pd.DataFrame(list(units.values()), list(units)).fillna(0).sort_index(axis=1)
