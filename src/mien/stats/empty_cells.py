"""Levels in which nothing ever happens, as when no dog licks at rest.

A ratio to zero has no estimate, and a linear model takes a level that was only seen briefly for an
effect. So one event is counted in the level's longest row. That understates the ratio, and gives
the level the spread of a Poisson count, which an event shared among its rows would not.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mien.stats.families import EVENT_FAMILIES
from mien.stats.layout import Layout, combined_codes
from mien.stats.reml import Array, UntestableError


@dataclass(frozen=True)
class AddedEvent:
    """Throughout `cell` the outcome was `always`, so its `row` (from 0) was fitted as `value`."""

    cell: str
    always: int
    row: int
    value: float

    def __str__(self) -> str:
        return f"always {self.always} in {self.cell}"


def with_added_events(
    family: str, y: Array, exposure: Array | None, layout: Layout
) -> tuple[Array, list[AddedEvent]]:
    """Rates or shares with no cell of the model's factors at a bound, and what was changed."""
    if family not in EVENT_FAMILIES or np.ptp(y) == 0:
        return y, []
    time, filled, added = np.ones(len(y)) if exposure is None else exposure, y.copy(), []
    for bound in (0, 1) if family == "share" else (0,):
        totals = np.abs(y - bound) * time
        # For a share, the least that any row holds stands for one event.
        event = min(totals[totals > 0].min(), np.inf if family == "share" else 1)
        empty = {cell: rows for cell, rows in _cells(layout) if not totals[rows].any()}
        # An event where two empty levels cross would serve both, and fix neither's ratio.
        crossings = np.bincount(np.concatenate([np.arange(len(y)), *empty.values()]))
        for cell, rows in empty.items():
            if (filled[rows] != bound).any():
                continue
            if totals.sum() * time[rows].sum() / time.sum() < event:
                why = "where it was observed too briefly to expect anything else"
                raise UntestableError(f"it is always {bound} in {cell}, {why}")
            row = int(rows[np.lexsort((-time[rows], crossings[rows]))[0]])
            change = min(event / time[row], 0.5 if family == "share" else np.inf)
            filled[row] = abs(bound - change)
            added.append(AddedEvent(cell, bound, row, float(filled[row])))
    return filled, added


def _cells(layout: Layout) -> Iterator[tuple[str, np.ndarray]]:
    """The name and rows of each cell of each term's factors, the smallest cells first."""
    found = layout.predictors
    for term in sorted(layout.terms, key=len, reverse=True):
        if factors := [variable for variable in term if found[variable].levels]:
            codes = combined_codes([found[variable].values for variable in factors])
            for rows in (np.flatnonzero(codes == code) for code in range(codes.max() + 1)):
                names = (f"{v} {found[v].levels[found[v].values[rows[0]]]}" for v in factors)
                yield " with ".join(names), rows
