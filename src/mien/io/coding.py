"""A coding as a whole: what happened, and in which time of which videos anyone looked."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mien.core.errors import InputError, notice
from mien.core.events import MARKS, OBSERVED, UNSEEN, behaviour_key, behaviours_in, listed_in
from mien.core.files import is_video
from mien.io.events import is_project, read_events, read_observed
from mien.io.media_folder import one_spelling


def read_coding(source: str | Path | pd.DataFrame) -> pd.DataFrame:
    """The rows of `read_events`, with `observed` rows wherever a file says what was coded."""
    if isinstance(source, pd.DataFrame):
        return _with_added(_checked(source.reset_index(drop=True), "the table of events"))
    path = Path(source)
    events, observed = read_events(path), read_observed(path)
    empty = observed["observation"][~observed["observation"].isin(events["observation"])].unique()
    if is_project(path) and len(empty):
        names = ", ".join(empty[:5]) + f" and {len(empty) - 5} more" * (len(empty) > 5)
        notice(path, f"observations without events count as coded, with nothing to see: {names}")
    events = _with_added(events, behaviours_in(observed))
    stated = events["observation"][events["behavior"].map(behaviour_key) == OBSERVED]
    parts = [own for own in (events, observed[~observed["observation"].isin(stated)]) if len(own)]
    # BORIS keeps apart codes such as "s" and "S", which in a typed table are one.
    if len(observed):
        _refuse_lookalikes(events["behavior"], events["behavior"], str(path))
    return _checked(pd.concat(parts, ignore_index=True) if parts else events, str(path))


def renamed(events: pd.DataFrame, names: Mapping[str, str]) -> pd.DataFrame:
    """The coding with other names for some `behaviour_key`s, in the rows of marks too."""
    keys = events["behavior"].map(behaviour_key)
    lists = events["modifiers"][keys.isin(MARKS)].map(
        lambda text: ",".join(names.get(key, key) for key in listed_in(text))
    )
    return events.assign(
        behavior=keys.map(lambda key: names.get(key, key)),
        modifiers=lists.reindex(events.index).fillna(events["modifiers"]),
    )


def _checked(events: pd.DataFrame, origin: str) -> pd.DataFrame:
    if lacking := [name for name in ("behavior", "start", "end") if name not in events]:
        raise InputError(f'{origin}: has no column "{lacking[0]}"')
    texts = events.reindex(columns=["observation", "file", "subject", "behavior", "modifiers"])
    events = (
        texts.astype(object).fillna("").astype(str).join(events[["start", "end"]].astype(float))
    )
    events["file"] = events["file"].mask(events["file"] == "", events["observation"])
    if events.empty:
        raise InputError(f"{origin}: holds no events")
    if (unnamed := events[events["file"] == ""]).size and len(unnamed) < len(events):
        name, start = unnamed.iloc[0][["behavior", "start"]]
        raise InputError(f'{origin}: "{name}" at {start:g} s has no file; fill it in on every row')
    events["file"] = events["file"].map(_one_name(events["file"].unique()))
    if unplaced := sorted(set(events["file"][events["start"].isna()])):
        raise InputError(f"{origin}: does not settle the times of events in {', '.join(unplaced)}")
    if endless := sorted(set(events["behavior"][~(events["end"] >= events["start"])])):
        raise InputError(f"{origin}: these states start and never stop: {', '.join(endless)}")
    keys = events["behavior"].map(behaviour_key)
    for file in events["file"][(keys == OBSERVED) & (events["end"] == events["start"])]:
        raise InputError(f'{origin}: the row "{OBSERVED}" of {file or "its video"} needs an end')
    _refuse_lookalikes(events["behavior"], events["behavior"].map(_signs), origin)
    _refuse_second_coders(events, origin)
    _refuse_strays(events[~keys.isin(MARKS)], origin)
    # A lab's own "Out of sight" may have modifiers such as "behind the sofa".
    known = set(behaviours_in(events))
    own = events["modifiers"][(keys == UNSEEN) & (events["behavior"] != UNSEEN)]
    events.loc[
        [row for row, text in own.items() if known.isdisjoint(listed_in(text))], "modifiers"
    ] = ""
    return events


def _with_added(events: pd.DataFrame, ethogram: Sequence[str] = ()) -> pd.DataFrame:
    """What a coder added to mien's export was looked for in every video, found there or not."""
    marks = events[events["behavior"].map(behaviour_key) == OBSERVED]
    lists = marks[marks["modifiers"].map(listed_in).astype(bool)]
    listed, known = behaviours_in(lists), dict.fromkeys([*behaviours_in(events), *ethogram])
    added = "".join(f",{name}" for name in known if name not in listed)
    events.loc[lists.index, "modifiers"] += added
    return events


def _signs(name: str) -> str:
    """What `behaviour_key` drops of a name, apart from the marks that join words."""
    return re.sub(r"[\w\s.,/()'-]", "", unicodedata.normalize("NFKC", name))


def _refuse_lookalikes(names: pd.Series, meanings: pd.Series, origin: str) -> None:
    """Names such as "ears +" and "ears -" have one key, and would be counted together."""
    kinds = pd.DataFrame({"name": names, "key": names.map(behaviour_key), "meaning": meanings})
    kinds = kinds[~kinds["key"].isin(MARKS)].drop_duplicates(["key", "meaning"])
    for key in kinds["key"][kinds["key"].duplicated()]:
        first, second, *_ = kinds["name"][kinds["key"] == key]
        raise InputError(
            f'{origin}: "{first}" and "{second}" would both be counted as {key}; '
            "tell them apart by a letter or digit, or spell them alike"
        )


def _refuse_strays(events: pd.DataFrame, origin: str) -> None:
    """Among several subjects, an event without one would be missing from somebody's count."""
    subjects, keys = events["subject"].map(one_spelling), events["behavior"].map(behaviour_key)
    several = subjects.mask(subjects == "").groupby(events["file"]).transform("nunique") > 1
    strays = events[several & (subjects == "") & keys.isin(keys[subjects != ""])]
    for file, name, start in strays[["file", "behavior", "start"]].to_numpy():
        raise InputError(
            f'{origin}: "{name}" at {start:g} s has no subject; {file or "its video"} has several'
        )


def _one_name(files: Sequence[str]) -> dict[str, str]:
    """A video's first spelling, for those that differ in letter case or lack its extension."""
    spelled = {name.casefold(): name for name in reversed(files)}
    videos = [
        (key.rpartition(".")[0], name) for key, name in spelled.items() if is_video(Path(key))
    ]
    stems = Counter(stem for stem, _ in videos)
    spelled |= {stem: name for stem, name in videos if stems[stem] == 1}
    return {name: spelled[name.casefold()] for name in files}


def _refuse_second_coders(events: pd.DataFrame, origin: str) -> None:
    """Two observations of the same thing would be added up."""
    real = events[~events["behavior"].map(behaviour_key).isin(MARKS)]
    keys = ["file", "subject", "behavior"]
    reach = real.groupby([*keys, "observation"]).agg({"start": "min", "end": "max"})
    reach = reach.reset_index().sort_values("start")
    before = reach.groupby(keys)[["end", "observation"]].shift()
    for row in reach.index[reach["start"] < before["end"]][:1]:
        file, _, behaviour, observation = reach.loc[row, [*keys, "observation"]]
        raise InputError(
            f'{origin}: observations "{before["observation"][row]}" and "{observation}" both code '
            f"{behaviour} in {file}; export each coder's observations to a file of their own"
        )


def names_faces(events: pd.DataFrame, faces: Iterable[object]) -> bool:
    """Whether one file's subjects are faces' numbers, as in mien's own exports."""
    observed = events["subject"][events["behavior"] == OBSERVED].map(one_spelling)
    return bool(observed.isin([one_spelling(str(face)) for face in faces]).any())


def by_subject(events: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """One file's rows for each subject, by `one_spelling`; "" if it names none.

    Rows without a subject go to the only one, and among several only the marks go to all.
    """
    subjects = events["subject"].map(one_spelling)
    named = [name for name in subjects.unique() if name]
    if len(named) < 2:
        return {"".join(named): events}
    shared = (subjects == "") & events["behavior"].map(behaviour_key).isin(MARKS)
    return {name: events[np.asarray((subjects == name) | shared)] for name in named}
