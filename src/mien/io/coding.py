"""A coding as a whole: what happened, and in which time of which videos anyone looked."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mien.core.errors import InputError, notice
from mien.core.events import MARKS, OBSERVED, behaviour_key
from mien.core.files import is_video
from mien.io.events import is_project, read_events, read_observed
from mien.io.media_folder import one_spelling


def read_coding(source: str | Path | pd.DataFrame) -> pd.DataFrame:
    """The rows of `read_events`, with `observed` rows wherever a file says what was coded."""
    if isinstance(source, pd.DataFrame):
        return _checked(source.reset_index(drop=True), "the table of events")
    path = Path(source)
    events, observed = read_events(path), read_observed(path)
    empty = observed["observation"][~observed["observation"].isin(events["observation"])].unique()
    if is_project(path) and len(empty):
        names = ", ".join(empty[:5]) + f" and {len(empty) - 5} more" * (len(empty) > 5)
        notice(path, f"observations without events count as coded, with nothing to see: {names}")
    stated = events["observation"][events["behavior"].map(behaviour_key) == OBSERVED]
    observed = observed[~observed["observation"].isin(stated)]
    parts = [part for part in (events, observed) if len(part)]
    return _checked(pd.concat(parts, ignore_index=True) if parts else events, str(path))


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
    _refuse_second_coders(events, origin)
    return events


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
