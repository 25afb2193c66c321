"""The model that suits each kind of outcome: a mean, an amount, a count or a share of time.

All are fitted by the same REML. A row's residual has two parts, both estimated: one that longer
observation averages away, and one that it does not. For counts the two together allow any
overdispersion, whether quasi-Poisson or negative binomial.

An amount, such as movement, spreads more where it is higher, which a linear model takes for
effects. Its logarithm is no cure, since a short clip's has a lower mean than a long one's. So the
logarithm of its mean is modelled, as for a count. Such models are made linear about the current fit
again and again (penalised quasi-likelihood), and so get Satterthwaite's tests too.

With rare events that can run away: subjects without any sink toward zero, where they seem to have
no noise. The model is then made linear about its fixed effects alone (marginal quasi-likelihood),
and the residual keeps only the part that falls with time, as so few events cannot tell the two.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy import special

from mien.core.errors import InputError, UsageError
from mien.stats.reml import Array, RandomColumns, Solution, UntestableError, fit_reml

FAMILIES = ("mean", "amount", "count", "rate", "share")
EVENT_FAMILIES = ("count", "rate", "share")
UNEQUAL = 1.5  # means count as equally precise unless one was observed this many times as long
_MAX_ROUNDS, _SETTLED, _FURTHEST = 60, 1e-4, 15.0

Function = Callable[[Array], Array]


@dataclass(frozen=True)
class Link:
    """`slope` is the mean's derivative by the linear predictor; `noise` goes with 1 / exposure."""

    linear: Function
    mean: Function
    slope: Function  # of the mean
    noise: Function  # of the slope


_COUNT = Link(np.log, np.exp, np.asarray, np.reciprocal)
LINKS = {
    "amount": Link(np.log, np.exp, np.asarray, np.ones_like),
    "count": _COUNT,
    "rate": _COUNT,
    "share": Link(special.logit, special.expit, lambda mean: mean * (1 - mean), np.reciprocal),
}


def in_range(family: str, y: Array) -> bool:
    """Whether the family can have these values."""
    return family not in LINKS or not ((y < 0) | (y > (1 if family == "share" else np.inf))).any()


def checked_outcome(family: str, y: Array, exposure: Array | None) -> Array:
    """The outcome as a mean for each row: a count is divided by its exposure."""
    if family not in FAMILIES:
        raise UsageError(f'family must be one of {", ".join(FAMILIES)}, not "{family}"')
    if exposure is not None and exposure.min() <= 0:
        raise InputError(f"every exposure must be positive, and the lowest is {exposure.min():g}")
    if not in_range(family, y):
        allowed = "from 0 to 1" if family == "share" else "0 or more"
        raise InputError(f"every {family} must be {allowed}; they run {y.min():g} to {y.max():g}")
    return y / exposure if family == "count" and exposure is not None else y


def fit_family(
    family: str, x: Array, y: Array, terms: Sequence[RandomColumns], exposure: Array | None
) -> tuple[Solution, Array, bool]:
    """The fit, the values that it is linear in (`y`, or working values), and if it is marginal."""
    time = np.ones(len(y)) if exposure is None else exposure
    if family in ("mean", "amount") and time.max() < UNEQUAL * time.min():
        time = np.ones(len(y))
    if family not in LINKS:
        return fit_reml(x, y, terms, 1 / time if np.ptp(time) else None), y, False
    if np.ptp(y) == 0:
        raise UntestableError("the outcome does not vary")
    at_bound = (y == 0) | ((y == 1) & (family == "share"))
    if family not in EVENT_FAMILIES or at_bound.mean() <= 0.5:
        with suppress(UntestableError):
            return *_quasi_likelihood(family, x, y, terms, time, marginal=False), False
    return *_quasi_likelihood(family, x, y, terms, time, marginal=True), True


def _quasi_likelihood(
    family: str, x: Array, y: Array, terms: Sequence[RandomColumns], time: Array, *, marginal: bool
) -> tuple[Solution, Array]:
    link = LINKS[family]
    centre = link.linear(np.average(y, weights=time, keepdims=True))
    linear, spread, solution = np.full(len(y), centre), np.zeros(len(y)), None
    for number in range(_MAX_ROUNDS):
        # The score is averaged over what is unknown of each random effect. Without that, short
        # clips would be drawn toward another mean than long ones.
        means = link.mean(linear + np.array([[-1], [1]]) * spread)
        slopes = link.slope(means)
        noises = link.noise(slopes) / time
        constant, sampling = solution.residual_parts if solution else (0, 1)
        weights = 1 / (constant + sampling * noises)
        working = linear + np.average((y - means) / slopes, axis=0, weights=weights)
        noise = 1 / (1 / noises).mean(0)
        if solution is None:
            solution = fit_reml(
                x, working, terms, noise, pure=marginal and family in EVENT_FAMILIES
            )
        else:
            solution = solution.refitted(working, noise, roughly=True)
        change = (x @ solution.beta if marginal else working - solution.residuals) - linear
        # A variance can flip on and off its bound for ever, which moves the fit only a little.
        if np.abs(change).max() < (_SETTLED if number < _MAX_ROUNDS - 10 else 0.1):
            return solution.refitted(working, noise), working
        share = min(1 if number < 10 else 0.5 if number < 30 else 0.1, 1 / np.abs(change).max())
        linear = linear + share * change
        if not marginal:
            spread += share * (np.sqrt(solution.prediction_variances.clip(0)) - spread)
        if np.abs(linear - centre).max() > _FURTHEST:
            break
    stuck = "0 or 1" if family == "share" else "0"
    raise UntestableError(f"its {family} model does not settle, as when most values are {stuck}")
