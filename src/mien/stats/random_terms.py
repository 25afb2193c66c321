"""Which random terms a design calls for, and their columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mien.stats.formula import RandomTerm, Term
from mien.stats.layout import Layout, combined_codes, predictor, varies_within
from mien.stats.reml import Codes, RandomColumns, UntestableError

MAX_CORRELATED = 8  # columns of one random term
# A number that a design sets, such as a day, recurs in a subject's rows; a measured one does not.
_MOST_DISTINCT = 0.9
_MOST_DEFAULT_SLOPES = 2  # more are not correlated unasked


def default_terms(layout: Layout, subject: str, subjects: Codes) -> Iterator[list[RandomTerm]]:
    """The subject, and its own response to each term that varies within subjects.

    Yields simpler and simpler sets: with correlated slopes, with independent ones, with none.
    """
    within = {v: p for v, p in layout.predictors.items() if varies_within(p.values, subjects)}
    sloped = {v for v, p in within.items() if not p.levels and len(np.unique(p.values)) > 2}
    recurring = {
        v
        for v in sloped
        if combined_codes([subjects, within[v].values]).max() < _MOST_DISTINCT * len(subjects) - 1
    }
    slopes: dict[tuple[str, ...], list[Term]] = {(subject,): []}
    for term in layout.terms:
        own = [v for v in term if v in within]
        found = slopes.setdefault((subject, *(v.column for v in own if v not in sloped)), [])
        if (numbers := tuple(v for v in own if v in sloped)) and numbers not in found:
            found.append(numbers)
        slopes.setdefault((subject, *(v.column for v in own if v not in sloped - recurring)), [])
    intercepts = [RandomTerm(grouping) for grouping in slopes]
    if 0 < sum(map(len, slopes.values())) <= _MOST_DEFAULT_SLOPES:
        yield [RandomTerm(grouping, tuple(terms)) for grouping, terms in slopes.items()]
    if sloped:
        # Scaled, since an independent slope would otherwise depend on where the number's zero is.
        yield intercepts + [
            RandomTerm(grouping, (tuple(replace(v, scaled=True) for v in term),), intercept=False)
            for grouping, terms in slopes.items()
            for term in terms
        ]
    yield intercepts


def random_columns(
    terms: Sequence[RandomTerm], columns: Mapping[str, pd.Series], reference: Mapping[str, object]
) -> dict[RandomTerm, tuple[list[str], RandomColumns]]:
    """Each term's names and columns.

    Left out is any that the residual, the intercept or an earlier term already stands for.
    """
    kept: dict[RandomTerm, tuple[list[str], RandomColumns]] = {}
    for term in terms:
        codes = combined_codes([columns[name].to_numpy() for name in term.grouping])
        copied = any(
            replace(other, grouping=term.grouping) == term and (codes == found.codes).all()
            for other, (_, found) in kept.items()
        )
        if 0 < codes.max() < len(codes) - 1 and not copied:
            names, values = term_columns(term, columns, reference)
            kept[term] = names, RandomColumns(codes, values)
    return kept


def term_columns(
    term: RandomTerm, columns: Mapping[str, pd.Series], reference: Mapping[str, object]
) -> tuple[list[str], np.ndarray]:
    """The names and (row, column) values of what the term lets vary."""
    found = {v: predictor(v, columns[v.column], reference.get(v.column)) for v in term.variables}
    if sum(np.prod([len(found[v].levels) or 1 for v in t]) for t in term.slopes) > MAX_CORRELATED:
        raise UntestableError(f"{term} has over {MAX_CORRELATED} columns")
    layout = Layout(term.slopes, found, len(columns[term.grouping[0]]))
    names, values = layout.names(), layout.matrix
    if term.intercept:
        return names, values
    first, *others = term.slopes[0]
    if others or not (levels := found[first].levels):
        return names[1:], values[:, 1:]
    # As in R, the first factor's reference level takes the intercept's place.
    return [f"{first}{levels[0]}", *names[1:]], np.c_[found[first].values == 0, values[:, 1:]]
