"""Which clips are views of one event, and so count once, and how their values are pooled."""

import numpy as np
import pandas as pd

from mien.study.outcomes import weight_columns

NEAR_COPY = 0.5  # share of the longer clip's time that two clips have in common
_FINGERPRINT = ["start", "end", "D_face", "head_speed"]


def number_observations(clips: pd.DataFrame, model_columns: list[str]) -> pd.Series:
    """A number from 1 for each clip, which the views of one event share.

    Those are the rows of a subject's trial, and without a trial, rows that overlap in one file or
    in its copies.
    """
    # Trials are often numbered anew for each subject and condition.
    keys = _same_cell(clips, model_columns)
    if not keys or clips.empty:
        return pd.Series(np.arange(1, len(clips) + 1), clips.index)
    clips = clips.assign(file=_originals(clips))
    trial = clips["trial"] if "trial" in clips else pd.Series(None, clips.index, object)
    cell = clips.assign(trial=trial).groupby([*keys, "trial"], dropna=False).ngroup()
    ordered = clips.sort_values("start", kind="stable")
    together = [cell[ordered.index], ordered["file"]]
    reached = ordered["end"].groupby(together).cummax().groupby(together).shift()
    stretch = (~(ordered["start"] < reached)).groupby(together).cumsum()
    event = pd.DataFrame({"file": clips["file"], "stretch": stretch}).where(trial.isna())
    event = event.assign(cell=cell).loc[clips.index]
    return event.groupby(list(event), dropna=False, sort=False).ngroup() + 1


def _originals(clips: pd.DataFrame) -> pd.Series:
    """Each clip's file, or the first file that has a clip with the very same movement."""
    measured = clips.reindex(columns=_FINGERPRINT)
    first = clips["file"].groupby([measured[name] for name in measured]).transform("first")
    return first.where(measured["D_face"] > 0, clips["file"]).fillna(clips["file"])


def _same_cell(clips: pd.DataFrame, model_columns: list[str]) -> list[str]:
    names = dict.fromkeys(["subject", "group", "condition", *model_columns])
    return [name for name in names if name in clips] if "subject" in clips else []


def pooled(rows: pd.DataFrame, model_columns: list[str]) -> pd.DataFrame:
    """One row for each `observation`, with its views weighted by how much of it each one saw."""
    event = rows["observation"]
    if not event.duplicated().any():
        return rows
    fixed = ["observation", *_same_cell(rows, model_columns)]
    numbers = rows.drop(columns=fixed).select_dtypes("number")
    weights = pd.DataFrame({n: rows[weight_columns(rows, n)].prod(axis=1) for n in numbers})
    weights = weights.where(numbers.notna())
    shares = weights / weights.groupby(event).transform("sum")
    means = (numbers * shares).groupby(event).transform("sum", min_count=1)
    return rows.assign(**means.where(event.duplicated(keep=False), numbers, axis=0))[
        ~event.duplicated()
    ]


def near_copies(clips: pd.DataFrame, model_columns: list[str]) -> pd.Index:
    """Clips that give much the same frames of one face to two subjects or conditions."""
    keys, face = _same_cell(clips, model_columns), ["file", "individual"]
    clips = clips[clips.duplicated(face, keep=False)]
    found = []
    for _, own in clips.groupby(face) if keys else ():
        start, end = own["start"].to_numpy(), own["end"].to_numpy()
        cell = own.groupby(keys, dropna=False).ngroup().to_numpy()
        common = np.minimum.outer(end, end) - np.maximum.outer(start, start)
        copies = common > NEAR_COPY * np.maximum.outer(end - start, end - start)
        # Rows that exclude stretches may share their span and yet no frame.
        whole = own["duration"].to_numpy() >= end - start - 1e-6
        copies &= (cell[:, None] != cell) & whole[:, None] & whole
        found += list(own.index[copies.any(1)])
    return pd.Index(found, dtype=int)


def counting_notes(used: pd.DataFrame, model_columns: list[str], *, events: bool) -> list[str]:
    """Say where rows of one file, subject and condition were joined, or could have been."""
    if not (keys := _same_cell(used, model_columns)):
        return []
    rows = used[used["trial"].isna()] if "trial" in used else used
    copied = _originals(used) != used["file"]
    joined = rows["file"][rows.duplicated("observation") & ~copied[rows.index]]
    apart = rows.drop_duplicates("observation")
    apart = apart["file"][apart.duplicated(["file", *keys])]
    notes = []
    if copied.any():
        notes.append(
            f"Copies of other files, with the very same movement: {some_of(used['file'][copied])}. "
            "In one subject and condition they count once; remove any other copy."
        )
    if len(joined):
        notes.append(
            f"Rows that overlap in time, for one subject and condition, count as one observation: "
            f"{some_of(joined)}."
        )
    if len(apart) and not events:
        notes.append(
            "Several rows for one file, subject and condition count as separate observations: "
            f"{some_of(apart)}. If they are parts of one event, give them the same trial, or use "
            "one row with exclude."
        )
    return notes


def some_of(files: pd.Series) -> str:
    """The first few of the files' names, for a sentence."""
    names = list(files.unique())
    return ", ".join(names[:3]) + f" and {len(names) - 3} more files" * (len(names) > 3)
