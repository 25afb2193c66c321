"""Turn a model's free text into a class.

Class words are first replaced by marks (`qq0`, `qq1`, ...), and negated stretches by `negated`, so
that the rules below are the same for any classes.
"""

import re
import tomllib
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from string import ascii_uppercase

from mien.core.errors import InputError, UsageError
from mien.core.files import read_text

Synonyms = Mapping[str, Sequence[str]]

MAX_FILE_BYTES = 10**6
_BUILT_IN = tomllib.loads(Path(__file__).with_name("synonyms.toml").read_text(encoding="utf-8"))

_MARK = r"\bqq\d+\b"
_REFUSAL = re.compile(
    r"\b(unable|not able|(un|not |not \w+ )(sure|certain|clear|possible)|impossible|i'm sorry"
    r"|i am sorry|i apologi[sz]e|(do not|don't) (know|see an?y? (dog|image))|content policy"
    r"|(insufficient|not enough) (\w+ )?"
    r"(information|context|detail)|no (dog|image|picture|photo)s?\b(?! \w+ (looks|seems))"
    r"|(can't|cannot|can not|won't|will not|couldn't|could not|hard to|difficult to) (\w+ly )?"
    r"(be )?(classif\w+|determined?|tell|say|identif\w+|assess\w*|analy[sz]ed?|predict\w*|judged?"
    r"|assist|help with|provide|answer|infer\w*|interpret\w*|know|make|give|see (the|a|any) "
    r"(dog|image|picture|photo)))\b"
)

_NOT_NEGATION = r"not (?:only|just)|(?:no|without(?: a)?) (?:doubt|question)|(?:n't|not) be more"
_NEW_CLAUSE = (
    r"but|yet|however|so|because|since|which|while|whereas|though|although|as it|instead|rather"
    r"|therefore|thus|hence|suggest(?:s|ing)|indicat(?:es|ing)|means"
    r"|and (?:it|he|she|they|the|its|i|we|is|are|looks?|seems?|appears?|has|shows)"
)
_LIST_TAIL = r"(?:(?:, \w+(?: \w+)?){0,6},? n?or \w+(?: \w+)?)?"
_NEGATED = re.compile(
    # "No" denies a thing, and ends at the next verb; "not" denies the rest of its clause.
    rf"(?:(?:\b(?:not|never|cannot|neither|nor|hardly|unlikely|no longer|nothing(?! but)"
    rf"|no \w+ that|than|instead of|far from|anything but|rul(?:es?|ed|ing) out)\b|n't\b)"
    rf"(?: (?!(?:{_NEW_CLAUSE})\b)[\w'/]+){{0,14}}"
    rf"|\b(?:no|without|lacks?|lacking|absence|free (?:of|from)|unlike)\b"
    rf"(?: (?!(?:{_NEW_CLAUSE}|is|are|looks?|seems?|appears?)\b)[\w'/]+){{0,8}}){_LIST_TAIL}"
    r"|\bnon \w+"
)
_DENIED_AFTER = re.compile(
    rf"{_MARK}(?: (?:or|and) {_MARK}){{0,6}}(?: free\b|[:?] no\b(?! \w)| (?:(?:is|are|seems?) "
    r"(?:not|unlikely|absent|ruled out)|can be (?:ruled out|excluded)"
    r"|does(?: not|n't) (?:fit|apply)|isn't)\b)"
)
_ADJECTIVE = r"(?!(?:with|its|his|her|the|an?|and|in|on|from|by|as|has|dog)\b)\w+"
_DESCRIBES_A_PART = re.compile(
    rf"{_MARK}(?:(?:,| and) {_ADJECTIVE})? (?:{_ADJECTIVE} )?"
    r"(?:ears?|posture|body|mouth|jaws?|tail|eyes|muscles"
    r"|stance|lips|gaze|position|setting|environment|surroundings|background|scene|garden|room)\b"
    r"|\b(?:ears?|posture|body|mouth|jaws?|tail|eyes|muscles|stance|lips) (?:is|are|looks?|seems?"
    rf"|appears?) (?:\w+ly |\w+ and )?{_MARK}"
)

_NOUN = r"(?:prediction|answer|classification|verdict)"
_LOOSE_NOUN = (
    r"(?:conclusion|consensus|decision|assessment|label|class|category|emotion|state|guess)"
)
_JOINT = r"(?:final|consensus|overall|joint|group|panel|revised|corrected|agreed|unanimous)"
_COLON = r"(?: \([^)\n]{0,40}\))?(?: ?[:=|]| -| is:|(?=\n))"
_IS = rf"(?:{_COLON}| is\b| would be:?)"
_NOT_AN_ASIDE = "".join(
    f"(?<!{words} )" for words in ("for", "for the", "for my", "for this", "alternative", "second")
)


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
        if plain(name) not in {*map(plain, classes), *_BUILT_IN}:
            known = ", ".join(sorted(classes))
            raise InputError(f'{path}: "{name}" is none of the classes: {known}')
        if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
            raise InputError(f'{path}: {name} must be a list of words, such as ["glad", "joyful"]')
    return lists


def class_words(classes: Sequence[str], synonyms: Synonyms | None) -> dict[str, int]:
    """Each word's class, by position. A list in `synonyms` replaces that class's built-in one."""
    names = [] if isinstance(classes, str) else [plain(name) for name in classes]
    if not names or not all(names) or len(set(names)) < len(names):
        raise UsageError(f"classes must be a list of different names, not {classes!r}")
    lists = {**_BUILT_IN, **{plain(name): words for name, words in (synonyms or {}).items()}}
    claims = defaultdict(set)
    for index, name in enumerate(names):
        if isinstance(words := lists.get(name, ()), str):
            raise UsageError(f"the synonyms of {name} must be a list of words, not {words!r}")
        for word in filter(None, map(plain, words)):
            claims[word].add(index)
    unshared = {word: min(owners) for word, owners in claims.items() if len(owners) == 1}
    return unshared | {name: index for index, name in enumerate(names)}


def _marker(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})(?=[\s|]*(?P<value>[^\n]{{0,300}}))")


_FINAL = _marker(rf"{_JOINT} (?:\w+ )?{_NOUN}{_COLON}|final (?:{_NOUN}|decision|consensus){_IS}")
_PREDICTION = _marker(rf"{_NOT_AN_ASIDE}prediction{_COLON}")
_AGREEMENT = _marker(
    rf"consensus(?:{_IS}| that| on)|(?:all|we|experts|specialists|panel|group|both|three|remaining)"
    r"(?: \w+){0,2} (?:agrees?|agreed|concludes?|concluded|concur|settled? on)(?: that| on)?:?"
)
_ANSWER = _marker(rf"{_NOT_AN_ASIDE}{_NOUN}{_IS}")
_OPINION = _marker(
    rf"{_LOOSE_NOUN}{_IS}|in conclusion,?|overall,"
    r"|i(?:'d|'ll| would| will)? (?:predict|choose|pick|go with)"
    r"|(?:classif(?:y|ied)|categori[sz]ed?|label(?:l?ed)?) (?:\w+ ){0,4}as"
)
_SPEAKER = re.compile(
    r"(?:expert|specialist|panell?ist) (\w+)(?: \([^)\n]*\))?(?:'s \w+)?(?::| -|$)"
)
_LEAVES = re.compile(r"\b(leaves?|leaving|withdraws?|drop(s|ping)? out|step(s|ping)? (out|back))\b")
_ASIDE = re.compile(
    rf"\((?!or )| - |,(?! (?:or |and )?{_MARK})|\b(?:but|with|because|though|although|as)\b"
)
_OPENING = re.compile(rf"\W*({_MARK})[^\w\n,/?]*(?:$|\n|[.!:(]| - |, (?:because|as|since)|because)")


def parse_answer(
    text: str | None, classes: Sequence[str], *, synonyms: Synonyms | None = None
) -> str | None:
    """The class that an answer gives, or None.

    In order: a stated final prediction decides; refusal words give None; words of exactly one
    class give that class. The rules are for English.

    Args:
        text: A model's raw answer.
        classes: The names of the classes.
        synonyms: For any class, the words that count as it, in place of the built-in ones.

    Returns:
        One of `classes`, or None for a refusal or an answer that names none or several.

    Examples:
        >>> classes = ["angry", "happy", "relaxed", "sad"]
        >>> parse_answer("**Prediction:** Joyful. Its ears are relaxed.", classes)
        'happy'
        >>> parse_answer("This dog is not happy.", classes) is None
        True
    """
    lists = tuple((k, v if isinstance(v, str) else tuple(v)) for k, v in (synonyms or {}).items())
    words, pattern = _vocabulary(classes if isinstance(classes, str) else tuple(classes), lists)
    spoken = plain(re.split(r"</think(?:ing)?>", text or "")[-1])
    marked = pattern.sub(lambda word: f"qq{words[word[0]]}", re.sub(_MARK, "", spoken))
    affirmed = _without_negated(_without_choices(marked, len(classes)))
    found = _final_prediction(affirmed)
    if found is None:
        found = set() if _REFUSAL.search(spoken) else _mentioned(affirmed)
    return classes[int(found.pop()[2:])] if len(found) == 1 else None


def spell_out_letter(text: str, classes: Sequence[str]) -> str:
    """An answer to a multiple-choice question, with the class in place of its letter.

    >>> [spell_out_letter(text, ["calm", "sad"]) for text in ("Answer: (B)", "A dog.")]
    ['Answer: (sad)', 'A dog.']
    """
    names = dict(zip(ascii_uppercase, classes, strict=False))
    chosen = r"(?<![\w'])(?<!Expert )(?<!Specialist )"
    chosen += r"([B-HJ-Z]|[AI](?! (?!or |and |is |because )[a-z]))(?![\w'])"
    return re.sub(chosen, lambda letter: names.get(letter[0], letter[0]), text)


@lru_cache(maxsize=32)
def _vocabulary(classes: tuple[str, ...], lists: tuple) -> tuple[dict[str, int], re.Pattern[str]]:
    words = class_words(classes, dict(lists))
    longest_first = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    return words, re.compile(rf"(?<![\w'])(?:{longest_first})(?![\w'])")


def _without_choices(text: str, count: int) -> str:
    """Drop a recital of the question's list of classes."""
    if count < 3:
        return text
    recital = rf"{_MARK}(?:(?:,? (?:or|and) |, |\n| ?/ ?){_MARK}){{{count - 1}}}"
    return re.sub(recital, lambda m: "choices" if len(_marks(m[0])) == count else m[0], text)


def _without_negated(text: str) -> str:
    text = re.sub(_NOT_NEGATION, "", text)
    return _NEGATED.sub(" negated", _DENIED_AFTER.sub("negated", text))


def _marks(text: str) -> set[str]:
    return set(re.findall(_MARK, text))


def _mentioned(text: str) -> set[str]:
    """The classes named. "Relaxed ears" count only if nothing is said of the dog itself."""
    return _marks(_DESCRIBES_A_PART.sub("", text)) or _marks(text)


def _final_prediction(text: str) -> set[str] | None:
    """The classes in the final prediction, or None if there is none."""
    if final := _stated(_FINAL, text):
        return final[-1]
    # One expert's "prediction" is not the panel's, but their "final answer" or "we agree" is.
    shared, speeches = _split_panel(text)
    agreed = list(filter(None, _stated(_AGREEMENT, text)))
    if stated := _stated(_PREDICTION, shared):
        named = list(filter(None, stated)) or [set()]
        if any(classes != named[-1] for classes in named) and (agreed or speeches):
            return agreed[-1] if agreed else set()
        return named[-1]
    opening = [{word[1]}] if (word := _OPENING.match(shared)) else []
    for found in (agreed, _stated(_ANSWER, shared), opening, _stated(_OPINION, shared)):
        if named := list(filter(None, found)):
            return named[-1]
    return _votes(speeches)


def _stated(marker: re.Pattern[str], text: str) -> list[set[str]]:
    return [_value(match["value"]) for match in marker.finditer(text)]


def _value(text: str) -> set[str]:
    """The classes in a prediction's first sentence, before any aside that follows them."""
    sentence = re.split(r"[.!;|](?: |$)|\b(?:reason(?:ing)?|explanation) ?:", text)[0]
    if _REFUSAL.match(sentence):
        return set()
    return next(filter(None, map(_mentioned, _ASIDE.split(sentence))), set())


def _split_panel(text: str) -> tuple[str, list[tuple[str, str]]]:
    """The lines that are no one expert's, and each (speaker, speech) in order."""
    shared, speeches, lines = [], [], iter(text.splitlines())
    for line in lines:
        if speaker := _SPEAKER.match(line):
            speeches.append((speaker[1], line[speaker.end() :].strip() or next(lines, "")))
        else:
            shared.append(line)
    return "\n".join(shared), speeches


def _votes(speeches: Sequence[tuple[str, str]]) -> set[str] | None:
    """The last opinion of each expert who has not left, if it is one and the same."""
    opinions: dict[str, set[str]] = {}
    for speaker, speech in speeches:
        if _LEAVES.search(speech):
            opinions.pop(speaker, None)
        elif _REFUSAL.search(speech):
            opinions[speaker] = {"unsure", "of any"}
        elif said := _final_prediction(speech) or _mentioned(speech):
            opinions[speaker] = said
    held = set().union(*opinions.values())
    return held if len(held) == 1 else None
