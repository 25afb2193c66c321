"""Labelled pictures from class folders or a table, and a seeded, balanced sample of them."""

import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from mien.audit.dogs import video_faces
from mien.audit.models import check_ranges
from mien.audit.pictures import digest, load_picture, picture_digest
from mien.core.errors import InputError
from mien.core.files import is_image, is_video, walk_files
from mien.io.tables import clean_text, is_missing, raise_problems, read_table

T = TypeVar("T")
Progress = Callable[[str, float], None]  # the name of a step, and its share that is done

MAX_CLASSES = 26  # a letter each
_ALIASES = {
    **dict.fromkeys(("filename", "file_name", "path", "image", "picture", "video"), "file"),
    **dict.fromkeys(("class", "emotion"), "label"),
    **dict.fromkeys(("subject_id", "dog", "dog_id", "individual"), "subject"),
}


@dataclass(frozen=True)
class Item:
    """`group` joins pictures that are not independent: a subject's, a video's, or equal ones."""

    name: str
    path: Path
    label: str
    group: str = ""


@dataclass(frozen=True)
class Dataset:
    """`examples` take the classes in turn, and share no group with `items`."""

    name: str
    classes: Sequence[str]
    items: Sequence[Item]
    examples: Sequence[Item] = ()
    problems: Sequence[str] = ()


@dataclass(frozen=True)
class Sampling:
    """Which pictures an audit asks about. With one seed, a larger sample holds a smaller one.

    Attributes:
        per_class: The most pictures from each class. Every class gives the same number.
        frames: Face crops from each video.
        seed: For the sample, the dogs' placement, the folds and the bootstrap.

    Examples:
        >>> Sampling(per_class=25)
        Sampling(per_class=25, frames=5, seed=0)
    """

    per_class: int = 50
    frames: int = 5
    seed: int = 0

    def __post_init__(self) -> None:
        check_ranges(self, {"per_class": (1, 10**9), "frames": (1, 10**9), "seed": (0, 2**32 - 1)})


def stepped(items: Sequence[T], step: str, progress: Progress) -> Iterator[T]:
    """The items, with the share that is done reported before each."""
    for done, item in enumerate(items):
        progress(step, done / len(items))
        yield item


def list_items(source: Path) -> list[Item]:
    """The labelled pictures and videos of a folder of class folders, or of a table."""
    items = _from_folder(source) if source.is_dir() else _from_table(source)
    classes = sorted({item.label for item in items})
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"{source}: an audit needs 2 to {MAX_CLASSES} classes (a folder for each, or a "
            f"table's labels), and this has {len(classes)}: {', '.join(classes[:5])}"
        )
    (_, most), *_, (rarest, fewest) = Counter(item.label for item in items).most_common()
    if fewest < 5 and most >= 10 * fewest:
        raise InputError(
            f'{source}: class "{rarest}" has only {fewest} file(s), which would limit every class. '
            "If it is misspelled, correct it; otherwise leave it out"
        )
    return items


def _label(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", clean_text(text)).lower().strip(".*").split())


def _from_folder(folder: Path) -> list[Item]:
    names = {
        path: path.relative_to(folder)
        for path in walk_files(folder)
        if (is_image(path) or is_video(path)) and path.parent != folder
    }
    items = [Item(name.as_posix(), path, _label(name.parts[0])) for path, name in names.items()]
    if {"train", "test"} <= {item.label for item in items}:
        raise InputError(f"{folder}: train and test are splits, not classes; give one of them")
    return items


def _from_table(path: Path) -> list[Item]:
    table = read_table(path, required=("file", "label"), aliases=_ALIASES)
    folder, problems = path.parent, []
    by_ending = cache(partial(_by_ending, folder))
    subjects = table.cells.get("subject")
    has_subjects = subjects is not None and not subjects.map(is_missing).all()
    items: dict[Path, Item] = {}
    for row, cells in table.cells.iterrows():
        name = cells["file"].replace("\\", "/")
        needed = ("file", "label", "subject") if has_subjects else ("file", "label")
        is_there = os.path.isfile(folder / name)  # noqa: PTH113 - Path raises if a name is too long
        found = [folder / name] if is_there else by_ending().get(_label(name), [])
        if lacking := [column for column in needed if is_missing(cells[column])]:
            problems.append(f"{table.where(row)}: no {lacking[0]}")
        elif len(found) != 1:
            cause = "could be several files; give its folder too" if found else "is not found"
            problems.append(f'{table.where(row)}: "{name}" {cause}')
        else:
            subject = _label(cells["subject"]) if has_subjects else ""
            item = Item(_name(found[0], folder), found[0], _label(cells["label"]), subject)
            if items.setdefault(found[0].resolve(), item) != item:
                problems.append(f'{table.where(row)}: "{name}" has another label or subject above')
    raise_problems(problems)
    return list(items.values())


def _by_ending(folder: Path) -> dict[str, list[Path]]:
    """The pictures and videos below a folder, under each ending of their paths, in lower case."""
    index: dict[str, list[Path]] = {}
    for path in walk_files(folder):
        parts = _label(_name(path, folder)).split("/")
        for start in range(len(parts) if is_image(path) or is_video(path) else 0):
            index.setdefault("/".join(parts[start:]), []).append(path)
    return index


def _name(path: Path, folder: Path) -> str:
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()


def sample(
    name: str, listed: Sequence[Item], sampling: Sampling, examples: int, cache: Path
) -> Dataset:
    """The same number from each class, spread over its subjects, with `examples` set aside.

    A larger sample holds the smaller one, so answers already stored stay of use.
    """
    classes = sorted({item.label for item in listed})
    problems: list[str] = []
    pictures = list(_with_video_faces(listed, sampling, cache, problems))
    ranked = [_ranked([i for i in pictures if i.label == c], sampling.seed) for c in classes]
    shots = _examples(ranked, examples, sampling.seed, problems)
    taken = {item.group for item in shots}
    free = ((i for i in _readable(r, problems) if i.group not in taken) for r in ranked)
    chosen = [list(islice(items, sampling.per_class)) for items in free]
    for label, items in zip(classes, chosen, strict=True):
        if not items:
            beside = " beside the examples' subjects" if examples else ""
            raise_problems([f'{name}: class "{label}" has no usable picture{beside}', *problems])
    balanced = list(chain.from_iterable(zip(*chosen, strict=False)))
    return Dataset(name, classes, balanced, shots, list(dict.fromkeys(problems)))


def _with_video_faces(
    items: Iterable[Item], sampling: Sampling, cache: Path, problems: list[str]
) -> Iterator[Item]:
    for item in items:
        if not is_video(item.path):
            yield item
            continue
        try:
            crops = video_faces(item.path, item.name, sampling.frames, sampling.seed, cache)
        except InputError as error:
            problems.append(str(error))
            continue
        if not crops:
            problems.append(f"{item.path}: no dog's face was found")
        for index, path in crops.items():
            yield Item(f"{item.name}#{index}", path, item.label, item.group or item.name)


def _ranked(items: Sequence[Item], seed: int) -> list[Item]:
    """In a random order in which every group has a turn before any has a second."""
    turns: Counter[str] = Counter()

    def turn(item: Item) -> int:
        turns[item.group or item.name] += 1
        return turns[item.group or item.name]

    return sorted(sorted(items, key=lambda item: digest(seed, item.name)), key=turn)


def _examples(
    ranked: Sequence[Sequence[Item]], count: int, seed: int, problems: list[str]
) -> list[Item]:
    """From as few subjects as can be, and otherwise from the pictures least likely to be drawn."""
    columns = []
    for items in ranked:
        order = sorted(items, key=lambda item: digest(seed, item.group))[::-1]
        columns.append(list(islice(_readable(order, problems), count)))
    return list(chain.from_iterable(zip(*columns, strict=False)))


def _readable(items: Iterable[Item], problems: list[str]) -> Iterator[Item]:
    for item in items:
        try:
            pixels = picture_digest(load_picture(item.path))
        except InputError as error:
            problems.append(str(error))
        else:
            yield replace(item, group=item.group or pixels[:12])
