"""A permutation test of a mixed model's own hypothesis, which does not lean on normality.

It shuffles the residuals of the model in which that hypothesis holds and all else is free
(Freedman and Lane). Its unit is the largest that the random terms link: a subject, or a litter.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln

from mien.stats.columns import group_means
from mien.stats.formula import Term
from mien.stats.layout import varies_within
from mien.stats.mixed import MixedFit
from mien.stats.reml import Array, Codes, UntestableError

SHUFFLES = 9999
_VALUES_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Permutation:
    """`smallest_p` is about the least that so many units could give."""

    p: float
    smallest_p: float


def permutation_test(
    fit: MixedFit, term: Term, *, shuffles: int = SHUFFLES, seed: int = 0
) -> Permutation:
    """Test one of the fit's terms again.

    For a term that is constant in each unit, the units' weighted means change places. For any
    other, each unit's residuals change sign together. The statistic is the model's estimate over
    its spread between units, so the units need not be equally precise.
    """
    solution, units, y = fit.solution, fit.solution.linked, fit.response
    if units.max() == 0:
        raise UntestableError("crossed random terms link all subjects, so none can be shuffled")
    basis, triangle = np.linalg.qr(fit.layout.matrix)
    contrasts = np.linalg.solve(triangle.T, fit.layout.hypothesis(term, at_mean=fit.centre).T)
    tested = contrasts.shape[1]
    x = basis @ np.linalg.qr(contrasts, mode="complete")[0][:, ::-1]  # the tested columns last
    x, weighted, rest = _restricted(x, y, tested, solution.weighted)
    constant, others = _constant_in(units, x), _constant_in(units, x[:, :-tested])
    random, count = np.random.default_rng(seed), units.max() + 1

    if between := constant.shape[1] - others.shape[1] == tested:
        profile = _average(fit, term)
        weights = solution.weighted(profile)
        root = np.sqrt(_sums(weights * profile, units))
        extra = constant - others @ np.linalg.lstsq(others, constant)[0]
        x = np.c_[others, np.linalg.svd(extra, full_matrices=False)[0][:, :tested]]
        x *= _sums(weights, units) / root
        means = (_sums(weights * rest[:, None], units) / root)[:, 0]
        scores, _, observed = _restricted(x, means, tested, np.asarray)
        leverage = scores[:, -tested:, None] * scores[:, None]
        # Unequal weights make more orders differ than there are ways to assign the units.
        alike = np.unique(constant.round(9) + 0.0, axis=0, return_counts=True)[1]
        floor = np.exp(gammaln(alike + 1).sum() - gammaln(count + 1))
    else:
        scores, observed, floor = _sums(weighted * rest[:, None], units), np.ones(count), 0.0
        leverage = np.stack([_sums(c[:, None] * weighted, units) for c in x.T[-tested:]], axis=1)

    def statistic(factors: Array) -> Array:
        """For (shuffle, unit) multipliers of the units' scores."""
        total = factors @ scores
        refitted = (total @ leverage.reshape(count * tested, -1).T).reshape(-1, count, tested)
        spread = ((factors[..., None] * scores[:, -tested:] - refitted) ** 2).sum((1, 2))
        return (total[:, -tested:] ** 2).sum(1) / np.maximum(spread, 1e-300)

    def shuffled(times: int) -> Array:
        if between:
            return random.permuted(np.tile(observed, (times, 1)), axis=1)
        return random.choice([-1.0, 1.0], (times, count))

    batches = np.array_split(np.arange(shuffles), 1 + shuffles * count * tested // _VALUES_AT_ONCE)
    null = np.concatenate([statistic(shuffled(len(batch))) for batch in batches])
    reached = null[:, None] >= np.r_[statistic(observed[None]), null.max()] * (1 - 1e-9)
    return Permutation(*((1 + reached.sum(0)) / (1 + shuffles)).clip(min=floor).tolist())


def _average(fit: MixedFit, term: Term) -> Array:
    """The column whose coefficient in a unit is its mean, as the term's hypothesis takes it.

    That is a column of ones, less whatever the term interacts with inside the units.
    """
    found, units = fit.layout.predictors, fit.solution.linked
    crossed = (other for other in fit.formula.terms if set(term) < set(other))
    inside = (tuple(v for v in t if varies_within(found[v].values, units)) for t in crossed)
    layout = replace(fit.layout, terms=tuple(dict.fromkeys(filter(None, inside))))
    centred = (layout.matrix - layout.hypothesis((), at_mean=fit.centre))[:, 1:]
    ones = np.ones((fit.n, 1))
    weighted = fit.solution.weighted(np.hstack([ones, centred]))[:, 1:]
    return ones - centred @ np.linalg.lstsq(weighted.T @ centred, weighted.T @ ones)[0]


def _restricted(
    x: Array, y: Array, tested: int, weigh: Callable[[Array], Array]
) -> tuple[Array, Array, Array]:
    """`x` made orthonormal under the weights, that weighted, and y less the untested columns."""
    weighted = weigh(x)
    back = np.linalg.inv(np.linalg.cholesky(x.T @ weighted)).T
    x, weighted = x @ back, weighted @ back
    return x, weighted, y - x[:, :-tested] @ (weighted[:, :-tested].T @ y)


def _constant_in(units: Codes, x: Array) -> Array:
    """(unit, column) values of the combinations of x's columns that vary within no unit."""
    x = np.linalg.qr(x)[0]
    means = group_means(x, units)
    _, sizes, combinations = np.linalg.svd(x - means[units], full_matrices=False)
    return means @ combinations[sizes < 1e-7].T


def _sums(values: Array, units: Codes) -> Array:
    return group_means(values, units) * np.bincount(units)[:, None]
