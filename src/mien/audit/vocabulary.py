"""The words that stand for each class."""

import re
import tomllib
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from pathlib import Path

from mien.core.errors import InputError, UsageError
from mien.core.files import read_text

Synonyms = Mapping[str, Sequence[str]]

MAX_FILE_BYTES = 10**6


def plain(text: str) -> str:
    """Lower-case text without Markdown, tags or quotation marks.

    >>> plain('## **Prediction:** _"Laid-back"_')
    'prediction: laid back'
    """
    text = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    text = re.sub(r"</?answer>", lambda tag: "\n" if "/" in tag[0] else "\nanswer: ", text)
    text = re.sub(r"[\u2013\u2014]|--+|->", " - ", text)
    text = re.sub(r"</?\w+ ?/?>|\\(?:boxed|text\w*)|(?<=\w)-(?=\w)|[_#>{}\[\]$\\]", " ", text)
    text = re.sub(r"[*`\"\u201c\u201d\u2018]|(?<!\w)'|'(?!\w)", "", text)
    lines = (" ".join(line.split()) for line in text.splitlines())
    return "\n".join(filter(None, (re.sub(r"^([-+\u2022]|\d\d?[.)]) ", "", s) for s in lines)))


def read_settings(path: Path) -> str:
    """The text of a small file, with the same line ends on every system."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: over the limit of {MAX_FILE_BYTES // 10**6} MB")
    return "\n".join(read_text(path).splitlines()).strip()


def read_toml(path: Path) -> dict:
    """A small TOML file, with its keys in lower case."""
    try:
        return {key.lower(): value for key, value in tomllib.loads(read_settings(path)).items()}
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from error


def read_synonyms(path: Path, classes: Collection[str]) -> dict[str, list[str]]:
    """A file of lines such as `happy = ["joyful", "glad"]`."""
    lists = read_toml(path)
    for name, words in lists.items():
        if plain(name) not in {*map(plain, classes), *_built_in()}:
            raise InputError(
                f'{path}: "{name}" is none of the classes: {", ".join(sorted(classes))}'
            )
        if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
            raise InputError(f'{path}: {name} must be a list of words, such as ["glad", "joyful"]')
    return lists


@cache
def _built_in() -> dict[str, list[str]]:
    return tomllib.loads(Path(__file__).with_name("synonyms.toml").read_text(encoding="utf-8"))


def class_words(classes: Sequence[str], synonyms: Synonyms | None) -> dict[str, int]:
    """Each word's class, by position. A list in `synonyms` replaces that class's built-in one."""
    names = [] if isinstance(classes, str) else [plain(name) for name in classes]
    if not names or not all(names) or len(set(names)) < len(names):
        raise UsageError(f"classes must be a list of different names, not {classes!r}")
    lists = {**_built_in(), **{plain(name): words for name, words in (synonyms or {}).items()}}
    claims = defaultdict(set)
    for index, name in enumerate(names):
        if isinstance(words := lists.get(name, ()), str):
            raise UsageError(f"the synonyms of {name} must be a list of words, not {words!r}")
        for word in filter(None, map(plain, words)):
            claims[word].add(index)
    unshared = {word: min(owners) for word, owners in claims.items() if len(owners) == 1}
    return unshared | {name: index for index, name in enumerate(names)}
