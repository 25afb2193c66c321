"""What counts as a behaviour. Definitions are data: beside the schemes, or in a user's file."""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mien.behaviour.learned import LearnedScores, read_learned
from mien.behaviour.sources import USUAL_SECONDS, VIEWS
from mien.core.errors import InputError, UsageError, blaming, notice
from mien.core.events import MARKS, behaviour_key
from mien.core.files import check_file, read_text
from mien.core.scheme import BUILT_IN
from mien.io.tables import raise_problems

BUNDLED = BUILT_IN["dog"].with_name("behaviours")
DEFINITIONS_FILE = "behaviours.toml"  # in a folder from `mien train-units`
ALL = "all"
# An event needs a frame that scores above the first, and lasts while they score above the second.
BEGINS, GOES_ON = 0.5, 0.4
_TESTS = {"when", "or_when", "unless", "seen_if"}
_TRANSFORMS = ("usual", "from_usual", "of_usual", "wobble", "brief")
_COMMON = "common"  # the bundled file that holds for every scheme

Asked = str | Path | Iterable[str | Path]


@dataclass(frozen=True)
class Criterion:
    """A test of one signal, named as in "states.tongue_out"."""

    signal: str
    above: float | None = None
    below: float | None = None
    margin: float | None = None  # this far past the threshold is beyond doubt
    until: float | None = None  # once met, it holds until the signal is back at this
    usual: bool = False  # in its place, the individual's median around that time
    from_usual: bool = False  # less that median
    of_usual: bool = False  # as a share of that median
    wobble: bool = False  # in its place, how much it quivers
    brief: bool = False  # in its place, the part of a rise that is soon over
    around: float = USUAL_SECONDS  # over which those are taken
    absolute: bool = False

    def score(self, values: NDArray[np.floating]) -> NDArray[np.floating]:
        """From 0 to 1, and 0.5 at the threshold."""
        limits = [(sign, at) for sign, at in ((1, self.above), (-1, self.below)) if at is not None]
        scores = []
        for sign, at in limits:
            past = sign * (values - at)
            rise = fall = (1 - BEGINS) / (self.margin or abs(at) or 1)
            if self.until is not None:
                fall = (BEGINS - GOES_ON) / abs(at - self.until)
            scores.append(BEGINS + past * np.where(past > 0, rise, fall))
        return np.min(scores, axis=0).clip(0, 1)


@dataclass(frozen=True)
class Definition:
    """One way to tell a behaviour. Times are in seconds; docs/events.md explains each key."""

    name: str
    when: tuple[Criterion, ...]  # all must hold
    or_when: tuple[Criterion, ...] = ()
    unless: tuple[Criterion, ...] = ()
    seen_if: tuple[Criterion, ...] = ()
    description: str = ""
    facs: str = ""
    shortest: float = 0.0
    longest: float | None = None
    gap: float = 0.0
    smooth: float = 0.0
    views: tuple[int, ...] = VIEWS
    shows: tuple[str, ...] = ()
    least_rate: float = 0.0
    offered: bool = True
    proven: bool = False
    learned: LearnedScores | None = field(default=None, repr=False, compare=False)

    @property
    def signals(self) -> list[str]:
        """The names of all that it reads."""
        return [
            criterion.signal
            for criterion in (*self.when, *self.or_when, *self.unless, *self.seen_if)
        ]


Definitions = dict[str, list[Definition]]  # for each behaviour, the best way first


@dataclass(frozen=True)
class Ethogram:
    """The behaviours that were asked for: `names`, or else the usual ones, and those in `also`."""

    names: tuple[str, ...] = ()
    own: Definitions = field(default_factory=dict)  # the user's
    also: tuple[str, ...] = ()

    def for_scheme(self, scheme: str) -> Definitions:
        """Every behaviour that could be looked for in that scheme's tracks."""
        return _bundled(scheme if scheme in BUILT_IN else _COMMON) | self.own


def load_ethogram(asked: Asked = ()) -> Ethogram:
    """Behaviours by name, by TOML file, or by a folder from `mien train-units`."""
    items = [asked] if isinstance(asked, str | Path) else list(asked)
    known = {name for scheme in BUILT_IN for name in _bundled(scheme)}
    names: list[str] = []
    own: Definitions = {}
    for item in items:
        path = Path(item)
        is_name = isinstance(item, str) and behaviour_key(item) in (*known, ALL)
        if not is_name and (path.suffix.lower() == ".toml" or path.exists()):
            own |= (found := _read_own(path))
            names += [name for name, ways in found.items() if ways[0].offered]
        else:
            names += [behaviour_key(name) for name in str(item).split(",") if name.strip()]
    if unknown := [name for name in names if name not in (*known, *own, ALL)]:
        raise UsageError(
            f'no behaviour, file or folder "{unknown[0]}"; there are {", ".join(sorted(known))}'
        )
    if withheld := [name for name in own if name not in names and ALL not in names]:
        message = f"{', '.join(withheld)}: often wrong, so found only if named in --behaviours too"
        if not names:
            raise UsageError(message)
        notice(next(path for path in map(Path, items) if path.exists()), message)
    return Ethogram(tuple(dict.fromkeys(names)), own)


def _read_own(path: Path) -> Definitions:
    file = path / DEFINITIONS_FILE if path.is_dir() else path
    try:
        check_file(file)
        with blaming(file, "not a TOML file of behaviours"):
            return _parse(tomllib.loads(read_text(file)), read_learned(file))
    except InputError as error:
        raise UsageError(str(error)) from error


@cache
def _bundled(scheme: str) -> Definitions:
    path = BUNDLED / f"{scheme}.toml"
    own = _parse(tomllib.loads(path.read_text(encoding="utf-8")), None) if path.exists() else {}
    if scheme == _COMMON:
        return own
    common = _bundled(_COMMON)
    return {name: [*own.get(name, ()), *common.get(name, ())] for name in own | common}


def _parse(table: Mapping[str, Any], learned: LearnedScores | None) -> Definitions:
    definitions: Definitions = {}
    problems = [] if table else ["it defines no behaviour"]
    for typed, entries in table.items():
        name = behaviour_key(typed)
        if name in (*MARKS, ALL, "", *definitions):
            problems.append(f'"{typed}" cannot name a behaviour, or names one twice')
        definitions[name] = []
        for entry in entries if isinstance(entries, list) and entries else [entries]:
            faults = _faults(entry, Definition) or _rule_faults(entry)
            problems += [f"{typed}: {fault}" for fault in faults]
            if not faults:
                values: dict[str, Any] = dict(entry)
                values |= {k: tuple(v) for k, v in entry.items() if isinstance(v, list)}
                for key in _TESTS & values.keys():
                    values[key] = tuple(Criterion(**test) for test in values[key])
                definitions[name].append(Definition(name, **values, learned=learned))
    raise_problems(problems)
    return definitions


def _faults(entry: Any, kind: type) -> list[str]:
    """Unknown keys, and values that are not of their field's type."""
    if not isinstance(entry, dict):
        return ["needs a table of keys and values"]
    types = {f.name: f.type for f in fields(kind) if f.name not in ("name", "learned")}
    faults = []
    for key, value in entry.items():
        if key not in types:
            faults.append(f'unknown key "{key}"; there are {", ".join(types)}')
        elif wanted := _wanted(types[key], value):
            faults.append(f"{key} must be {wanted}")
    return faults


def _wanted(kind: Any, value: Any) -> str:
    if kind in (str, bool):
        return "" if type(value) is kind else {str: "text in quotes", bool: "true or false"}[kind]
    if kind in (float, float | None):
        return "" if type(value) in (int, float) and np.isfinite(value) else "a number"
    item = kind.__args__[0]
    item, words = {str: (str, "names"), int: (int, "numbers")}.get(item, (dict, "{...} tests"))
    fits = isinstance(value, list) and all(type(one) is item for one in value)
    return "" if fits else f"a list of {words}, in [ ]"


def _falls_short(level: float, test: dict[str, Any]) -> bool:
    if "above" in test:
        return "below" not in test and level < test["above"]
    return level > test["below"]


def _rule_faults(entry: dict[str, Any]) -> list[str]:
    faults = [] if entry.get("when") else ['needs when = [{signal = "...", above = ...}]']
    numbers = {key: value for key, value in entry.items() if isinstance(value, int | float)}
    faults += [f"{key} cannot be negative" for key, value in numbers.items() if value < 0]
    if not set(entry.get("views", VIEWS) or [0]) <= {*VIEWS, 4}:
        faults.append("views must list some of 1, 2, 3 and 4")
    if entry.get("longest", np.inf) <= entry.get("shortest", 0):
        faults.append("longest must be more than shortest")
    for test in (test for key in sorted(_TESTS) for test in entry.get(key, ())):
        if own := _faults(test, Criterion):
            faults += own
        elif "signal" not in test or not {"above", "below"} & test.keys():
            faults.append("each test needs a signal, and above or below")
        elif min(test.get("margin", 1), test.get("around", 1)) <= 0:
            faults.append("margin and around must be positive")
        elif sum(test.get(key, False) for key in _TRANSFORMS) > 1:
            faults.append(f"a test takes only one of {', '.join(_TRANSFORMS)}")
        elif test.get("above", -np.inf) >= test.get("below", np.inf):
            faults.append("above must be less than below")
        elif "until" in test and not _falls_short(test["until"], test):
            faults.append("until must be less than above, or more than below, and takes only one")
    return faults
