"""Labelled pictures from class folders or a table, and a seeded, balanced sample of them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from mien.audit.dogs import video_faces
from mien.audit.models import check_ranges
from mien.audit.pictures import digest, load_picture, picture_digest
from mien.core.errors import InputError
from mien.core.files import is_video
from mien.io.media_folder import MediaFolder, media_files, one_spelling
from mien.io.tables import is_missing, raise_problems, read_table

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
    """`group` joins pictures that are not independent: a subject's, a video's, or equal ones.

    `name` is what results show. `lot` seeds the item's draws, and so decides its stored answers.
    """

    name: str
    path: Path
    label: str
    lot: str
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


def _from_folder(folder: Path) -> list[Item]:
    names = {path: path.relative_to(folder).as_posix() for path in media_files(folder)}
    items = [
        Item(n, path, one_spelling(n.split("/")[0]), n) for path, n in names.items() if "/" in n
    ]
    if {"train", "test"} <= {item.label for item in items}:
        raise InputError(f"{folder}: train and test are splits, not classes; give one of them")
    return items


def _from_table(path: Path) -> list[Item]:
    table = read_table(path, required=("file", "label"), aliases=_ALIASES)
    files, problems = MediaFolder(path.parent), []
    found = files.find_all(table.cells["file"])
    subjects = table.cells.get("subject")
    has_subjects = subjects is not None and not subjects.map(is_missing).all()
    needed = ("file", "label", "subject") if has_subjects else ("file", "label")
    items: dict[Path, Item] = {}
    for row, cells in table.cells.iterrows():
        try:
            if lacking := [column for column in needed if is_missing(cells[column])]:
                raise InputError(f"no {lacking[0]}")
            if isinstance(file := found[cells["file"]], InputError):
                raise file
            subject = cells["subject"] if has_subjects else ""
            lot = (
                file.relative_to(path.parent) if path.parent in file.parents else file
            ).as_posix()
            item = Item("", file, one_spelling(cells["label"]), lot, one_spelling(subject))
            first = items.setdefault(file.resolve(), item)
            if (first.label, first.group) != (item.label, item.group):
                raise InputError(f'"{cells["file"]}" has another label or subject above')
        except InputError as error:
            problems.append(f"{table.where(row)}: {error}")
    raise_problems(problems)
    names = files.names([item.path for item in items.values()])
    return [replace(item, name=names[item.path]) for item in items.values()]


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
    return Dataset(
        name, classes, balanced, shots, [f"{name}: {p}" for p in dict.fromkeys(problems)]
    )


def _with_video_faces(
    items: Iterable[Item], sampling: Sampling, cache: Path, problems: list[str]
) -> Iterator[Item]:
    for item in items:
        if not is_video(item.path):
            yield item
            continue
        try:
            crops = video_faces(item.path, item.lot, sampling.frames, sampling.seed, cache)
        except InputError as error:
            problems.append(_problem(item, error))
            continue
        if not crops:
            problems.append(f"{item.name}: no dog's face was found")
        for index, path in crops.items():
            name, lot = f"{item.name}#{index}", f"{item.lot}#{index}"
            yield Item(name, path, item.label, lot, item.group or item.name)


def _ranked(items: Sequence[Item], seed: int) -> list[Item]:
    """In a random order in which every group has a turn before any has a second."""
    turns: Counter[str] = Counter()

    def turn(item: Item) -> int:
        turns[item.group or item.name] += 1
        return turns[item.group or item.name]

    return sorted(sorted(items, key=lambda item: digest(seed, item.lot)), key=turn)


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
            problems.append(_problem(item, error))
        else:
            yield replace(item, group=item.group or pixels[:12])


def _problem(item: Item, error: InputError) -> str:
    return str(error).replace(str(item.path), item.name)
