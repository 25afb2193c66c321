"""A permutation test whose unit is the subject, for a main effect of a mixed model."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import orth

from mien.stats.columns import group_means
from mien.stats.formula import Variable
from mien.stats.layout import combined_codes, varies_within
from mien.stats.mixed import MixedFit
from mien.stats.reml import Array

SHUFFLES = 9999
_VALUES_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Permutation:
    """`smallest_p` is about the least that so many subjects could give."""

    p: float
    smallest_p: float


def permutation_test(
    fit: MixedFit, reduced: MixedFit, variable: Variable, *, shuffles: int = SHUFFLES, seed: int = 0
) -> Permutation:
    """Shuffle the residuals of `reduced`, the model without the variable (Freedman and Lane).

    Between subjects, whole subjects' means change places. Within subjects, each subject's means
    for the levels change places among themselves. Repeated clips never count separately.
    """
    found, subjects = fit.layout.predictors[variable], fit.subjects
    within = varies_within(found.values, subjects)
    units = combined_codes([subjects, found.values])
    others = reduced.layout.matrix
    values = group_means(fit.response[:, None] - others @ reduced.solution.beta[:, None], units)
    tested = group_means(replace(fit.layout, terms=((variable,),)).matrix[:, 1:], units)
    owner = np.zeros(len(values), np.intp)
    if within:
        owner[units] = subjects
        values, tested = (part - group_means(part, owner)[owner] for part in (values, tested))
        nuisance = np.zeros((len(values), 0))
    else:
        between = [not varies_within(column, subjects) for column in others.T]
        nuisance = orth(group_means(others[:, between], units))
        values, tested = (part - nuisance @ (nuisance.T @ part) for part in (values, tested))
    order = np.argsort(owner, kind="stable")
    owner, nuisance = owner[order], nuisance[order]
    values, tested = values[order, 0], orth(tested[order])

    def share_explained(rows: Array) -> Array:
        left = (rows**2).sum(-1) - ((rows @ nuisance) ** 2).sum(-1)
        return ((rows @ tested) ** 2).sum(-1) / np.maximum(left, 1e-300)

    random = np.random.default_rng(seed)
    batches = np.array_split(np.arange(shuffles), 1 + shuffles * len(values) // _VALUES_AT_ONCE)
    orders = (np.argsort(owner + random.random((len(batch), len(owner)))) for batch in batches)
    shuffled = np.concatenate([share_explained(values[order]) for order in orders])
    reached = shuffled[:, None] >= np.array([share_explained(values), shuffled.max()]) * (1 - 1e-9)
    return Permutation(*((1 + reached.sum(0)) / (1 + shuffles)).tolist())
