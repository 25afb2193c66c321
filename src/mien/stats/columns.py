"""A table's columns as arrays: checked at the door, numbered, and averaged by group."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mien.core.errors import InputError, UsageError

Names = str | Sequence[str]


def column_list(table: pd.DataFrame, names: Names) -> list[str]:
    """The names as a list, each of them a column."""
    listed = [names] if isinstance(names, str) else list(names)
    if absent := [name for name in listed if name not in table]:
        known = ", ".join(map(str, table.columns[:30]))
        raise UsageError(f"the table has no column {', '.join(map(repr, absent))}; it has {known}")
    if not listed or len(set(listed)) < len(listed):
        raise UsageError("name one or more columns, each once")
    return listed


def number_array(table: pd.DataFrame, names: Names) -> np.ndarray:
    """Those columns as (row, column) floats."""
    columns = table[column_list(table, names)]
    is_numeric = pd.api.types.is_numeric_dtype
    if texts := [name for name, kind in columns.dtypes.items() if not is_numeric(kind)]:
        raise InputError(f"{', '.join(map(repr, texts))} must hold numbers")
    values = columns.to_numpy(float)
    if np.isinf(values).any():
        raise InputError("the table holds infinite values")
    return values


def subjects_of(table: pd.DataFrame, subject: str | None) -> np.ndarray:
    """Each row's subject as a number. With None, the caller vouches that rows are independent."""
    if subject is None:
        return np.arange(len(table))
    if subject not in table:
        raise UsageError(
            f'the table has no column "{subject}". A subject\'s rows are not independent, so name '
            "the column that says whose each row is, or pass subject=None if no two share one"
        )
    return codes_of(table[subject], subject)


def codes_of(values: ArrayLike, what: str) -> np.ndarray:
    """Number the values from 0, in order of appearance; none may be missing."""
    codes = pd.factorize(values if isinstance(values, pd.Series) else np.array(values, object))[0]
    if (codes < 0).any():
        raise InputError(f"{(codes < 0).sum()} of {len(codes)} rows have no {what}")
    return codes


def group_means(values: np.ndarray, groups: np.ndarray, count: int = 0) -> np.ndarray:
    """(group, column) means of the (row, column) values that are present."""
    sums, sizes = np.zeros((2, count or groups.max(initial=-1) + 1, values.shape[1]))
    # A subject's rows usually lie together, so stretches are summed first.
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    totals = np.add.reduceat(values.T, starts, axis=1).T
    np.add.at(sizes, groups[starts], np.diff(starts, append=len(groups))[:, None])
    if np.isnan(totals).any():
        missing = np.isnan(values)
        totals = np.add.reduceat(np.where(missing, 0, values), starts)
        np.subtract.at(sizes, groups[starts], np.add.reduceat(missing, starts, dtype=int))
    np.add.at(sums, groups[starts], totals)
    return sums / np.where(sizes, sizes, np.nan)
