"""REML for linear models with random intercepts and slopes, and Satterthwaite's degrees of freedom.

The covariance is s2 * H, with H = D + Z L L' Z'. As in lme4, the parameters are the entries of the
triangular L, so a variance of zero is an ordinary optimum. D is diagonal, and may mix a constant
with each row's own `noise`; the mix is one more parameter, an angle.

All work is done on cross-products, in one small block for each set of linked levels (usually a
subject). The gradient is exact. Its neighbours are evaluated in the same array operations, and
give the Hessian and all that Satterthwaite's method needs by central differences.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mien.core.errors import InputError

Array = NDArray[np.float64]
Codes = NDArray[np.intp]

MAX_RATIO = 1e9  # of a random term's variance to the residual's
MAX_LINKED_LEVELS = 2000
ZERO = 1e-4  # a standard deviation under this share of the residual's is none, as in lme4
_MAX_ITERATIONS = 200
_NUDGE, _TYPICAL = 3e-5, 0.3  # a parameter is nudged by _NUDGE * (its size + _TYPICAL)


class UntestableError(InputError):
    """The data cannot answer the model's question; the message says why."""


@dataclass(frozen=True)
class RandomColumns:
    """(row, column) values whose coefficients, freely correlated, differ between levels.

    `codes` numbers each row's level from 0, without gaps.
    """

    codes: Codes
    columns: Array


@dataclass(frozen=True)
class Solution:
    """A fitted model."""

    _blocks: "_Blocks"
    _point: "_Point"

    @property
    def parameters(self) -> Array:
        """The entries of L, then any angle."""
        return self._point.parameters

    @cached_property
    def beta(self) -> Array:
        """The fixed effects."""
        blocks = self._blocks
        return blocks.back @ (blocks.start + blocks.scale * self._point.beta)

    @cached_property
    def covariance(self) -> Array:
        """Of `beta`."""
        return self._covariances[0]

    @property
    def random_covariances(self) -> list[Array]:
        """For each random term, the covariance of its columns' coefficients."""
        roots = self._blocks.roots(self.parameters * (np.abs(self.parameters) >= ZERO))
        roots = [back @ root for back, root in zip(self._blocks.backs, roots, strict=True)]
        return [self._scales[0] * root @ root.T for root in roots]

    @property
    def singular(self) -> list[bool]:
        """For each random term, whether it has a variance of zero or a perfect correlation."""
        return [
            bool((np.abs(np.diag(r)) < ZERO).any()) for r in self._blocks.roots(self.parameters)
        ]

    @property
    def residual_parts(self) -> tuple[float, float]:
        """(a, b) of a row's residual variance, a + b * noise."""
        if self._blocks.noise is None:
            return float(self._scales[0]), 0.0
        parts = np.array([np.cos(self.parameters[-1]), np.sin(self.parameters[-1])])
        constant, varying = self._scales[0] * parts**2 * (np.abs(parts) >= ZERO)
        return float(constant), float(varying / self._blocks.noise_unit)

    @property
    def total_variance(self) -> tuple[float, float]:
        """Of the average row about its fixed effects, and that estimate's degrees of freedom."""
        totals = self._scales * self._blocks.total(self._point.neighbours)
        return float(totals[0]), float(self._satterthwaite(totals[:, None])[0])

    @property
    def linked(self) -> Codes:
        """Each row's block. Rows of different blocks are independent."""
        return self._blocks.block

    @cached_property
    def residuals(self) -> Array:
        """The outcome less the fixed effects and the predicted random ones."""
        blocks = self._blocks
        rest = blocks.scale * blocks.columns @ np.r_[-self._point.beta, 1]
        return self.weighted(rest[:, None])[:, 0] / blocks.weights(self.parameters[-1:])[0]

    @property
    def prediction_variances(self) -> Array:
        """Of each row's predicted random effects, were the fixed ones known."""
        blocks = self._blocks
        among = self._point.shrink[blocks.block, blocks.places[:, None], blocks.places]
        return self._scales[0] * (blocks.z[:, None] * among * blocks.z).sum((0, 1))

    def refitted(self, y: Array, noise: Array | None, *, roughly: bool = False) -> "Solution":
        """The same model of other, similar values; `roughly` takes one step, and gives no tests."""
        blocks = self._blocks.holding(y, noise)
        if (blocks.noise is None) != (self._blocks.noise is None):
            return _minimise(blocks)
        return Solution(blocks, _descend(blocks, _Point(blocks, self.parameters), once=roughly))

    def weighted(self, columns: Array) -> Array:
        """H^-1 times the (row, column) values."""
        blocks = self._blocks
        weights = blocks.weights(self.parameters[-1:])[0][:, None]
        shrunk = self._point.shrink @ blocks.gather(columns * weights)
        return weights * (columns - blocks.spread(shrunk))

    def degrees_of_freedom(self, contrasts: Array) -> Array:
        """Satterthwaite's, for each row of `contrasts`."""
        return self._satterthwaite(((contrasts @ self._covariances) * contrasts).sum(-1))

    def f_test(self, contrasts: Array) -> tuple[float, float]:
        """F and its denominator degrees of freedom, for all rows being zero (Fai and Cornelius)."""
        variances, axes = np.linalg.eigh(contrasts @ self.covariance @ contrasts.T)
        independent = axes.T @ contrasts
        f = float(((independent @ self.beta) ** 2 / variances).mean())
        df = self.degrees_of_freedom(independent)
        if np.ptp(df) < 1e-8:
            return f, float(df.mean())
        if (df <= 2).any():
            return f, 2.0
        expectation = (df / (df - 2)).sum()
        return f, float(2 * expectation / (expectation - len(df)))

    @cached_property
    def _scales(self) -> Array:
        """s2, at the optimum and at its neighbours."""
        return self._point.sums_of_squares / self._blocks.df * self._blocks.scale**2

    @cached_property
    def _covariances(self) -> Array:
        back = self._blocks.back
        return self._scales[:, None, None] * back @ self._point.phi @ back.T

    @cached_property
    def _parameter_covariance(self) -> Array:
        """Of the parameters in units of their sizes; as in lmerTest, flat directions add none."""
        values, vectors = np.linalg.eigh(self._point.hessian)
        kept = values > 1e-7
        return 2 * (vectors[:, kept] / values[kept]) @ vectors[:, kept].T

    def _satterthwaite(self, variances: Array) -> Array:
        """Degrees of freedom of variances that are given at the optimum and its neighbours."""
        slopes = _differences(variances) / variances[0]
        spread = ((self._parameter_covariance @ slopes) * slopes).sum(0)
        return 2 / (spread + 2 / self._blocks.df)


def fit_reml(
    x: Array,
    y: Array,
    terms: Sequence[RandomColumns],
    noise: Array | None = None,
    *,
    pure: bool = False,
) -> Solution:
    """Fit y on the full-rank `x`.

    With `noise`, a row's residual variance is a + b * noise, if the data can tell a from b.
    With `pure`, a is zero.
    """
    return _minimise(_Blocks(x, terms, pure).holding(y, noise))


def _minimise(blocks: "_Blocks") -> Solution:
    angle = np.pi / 2 if blocks.pure else np.pi / 4
    usual = np.r_[0.7 * blocks.diagonal, [angle] * (blocks.noise is not None)]
    point = _descend(blocks, _Point(blocks, usual))
    # The deviance can have a second optimum, at which every variance is zero.
    origin = np.r_[0 * blocks.diagonal, point.parameters[len(blocks.diagonal) :]]
    if _Point(blocks, origin, alone=True).deviance < point.deviance - 1e-7:
        point = _descend(blocks, _Point(blocks, origin))
    return Solution(blocks, point)


class _Blocks:
    """The data as (block, level, ...) arrays, padded with empty levels."""

    noise: Array | None

    def __init__(self, x: Array, terms: Sequence[RandomColumns], pure: bool) -> None:
        self.pure = pure  # the angle stays where D is the noise alone
        # Orthonormal columns and a unit residual keep the cross-products exact at any scale.
        self.basis, triangle = np.linalg.qr(x)
        self.back, self.df = np.linalg.inv(triangle), len(x) - x.shape[1]
        self._place(terms, len(x))
        # A variance can be estimated only if its pattern differs from all the others'. Patterns
        # are compared by what they make of a few arbitrary residuals.
        self._probes = self._residual(np.random.default_rng(0).normal(size=(len(x), 4)))
        gathered = self.gather(self._probes)
        images = [self._probes, *(self.spread((p + p.T) @ gathered) for p in self.patterns)]
        self._images, triangle = np.linalg.qr(np.transpose([self._image(i) for i in images]))
        if np.abs(np.diag(triangle)).min() < 1e-6:
            why = "there are too few subjects or repeats to tell its terms from chance differences"
            raise UntestableError(why)

    def holding(self, y: Array, noise: Array | None) -> "_Blocks":
        """A copy with this outcome, and with this noise unless its pattern is not its own."""
        blocks, rest = copy(self), self._residual(y)
        blocks._hold(self.basis.T @ y, rest, noise)
        if blocks.scale <= 1e-10 * np.linalg.norm(y):
            raise UntestableError("the outcome does not vary, beyond what the model's terms fix")
        return blocks

    def _hold(self, start: Array, rest: Array, noise: Array | None) -> None:
        self.start, self.scale = start, float(np.linalg.norm(rest))
        self.columns = np.column_stack([self.basis, rest / (self.scale or 1)])
        self._crosses: dict[float, tuple[Array, ...]] = {}
        self.noise = None
        if noise is not None:
            self.noise_unit = np.exp(np.log(noise).mean())
            image = self._image(noise[:, None] / self.noise_unit * self._probes)
            if self.pure or np.linalg.norm(image - self._images @ (self._images.T @ image)) > 1e-6:
                self.noise = noise / self.noise_unit

    def _residual(self, columns: Array) -> Array:
        return columns - self.basis @ (self.basis.T @ columns)

    def _image(self, columns: Array) -> Array:
        return self._residual(columns).ravel() / (np.linalg.norm(columns) + 1e-3)

    def _place(self, terms: Sequence[RandomColumns], rows: int) -> None:
        """Give each row's random columns their places in its block, and each parameter its own."""
        self.block = linked_rows([term.codes for term in terms], rows)
        self.backs, places, z, entries, size = [], [], [], [], 0
        for term in terms:
            basis, triangle = np.linalg.qr(term.columns / np.sqrt(rows))
            if np.abs(np.diag(triangle)).min() < 1e-9 * np.abs(term.columns).max():
                raise UntestableError("a random slope is constant, or follows from the others")
            rank, width = _rank_within(self.block, term.codes), len(triangle)
            firsts = size + width * np.arange(rank.max() + 1)
            self.backs.append(np.linalg.inv(triangle))
            places += [firsts[rank] + column for column in range(width)]
            z += list(basis.T * np.sqrt(rows))
            entries += [(firsts + i, firsts + j) for i in range(width) for j in range(i + 1)]
            size += width * len(firsts)
        if size > MAX_LINKED_LEVELS:
            raise UntestableError(f"its random terms link over {MAX_LINKED_LEVELS} levels")
        self.shape = self.block.max() + 1, size
        self.places = np.array(places, np.intp).reshape(-1, rows)
        self.z, self.slots = np.reshape(z, (-1, rows)), self.block * size + self.places
        self.diagonal = np.array([float(i[0] == j[0]) for i, j in entries])
        self.patterns = np.zeros((len(entries), size, size))
        for pattern, entry in zip(self.patterns, entries, strict=True):
            pattern[entry] = 1

    def gather(self, columns: Array) -> Array:
        """Z' times (row, column) values, as (block, level, column)."""
        (count, size), width = self.shape, columns.shape[1]
        cells = (self.slots[..., None] * width + np.arange(width)).ravel()
        sums = np.bincount(cells, (self.z[..., None] * columns).ravel(), count * size * width)
        return np.asarray(sums, float).reshape(count, size, width)

    def spread(self, levels: Array) -> Array:
        """Z times (block, level, column) values, as (row, column)."""
        return (self.z[..., None] * levels[self.block, self.places]).sum(0)

    def roots(self, parameters: Array) -> list[Array]:
        """Each term's triangle of L."""
        roots, entries = [np.zeros(back.shape) for back in self.backs], iter(parameters)
        for root in roots:
            for entry in zip(*np.tril_indices(len(root)), strict=True):
                root[entry] = next(entries)
        return roots

    def weights(self, angle: Array) -> Array:
        """The diagonal of D^-1, and its derivative by the angle."""
        if self.noise is None:
            return np.ones((1, len(self.block)))
        weights = 1 / (1 + np.sin(angle) ** 2 * (self.noise - 1))
        return np.array([weights, -(weights**2) * np.sin(2 * angle) * (self.noise - 1)])

    def total(self, parameters: Array) -> Array:
        """The mean of H's diagonal, for each row of parameters."""
        random = (parameters[:, : len(self.patterns)] ** 2).sum(1)
        if self.noise is None:
            return random + 1
        return random + 1 + np.sin(parameters[:, -1]) ** 2 * (self.noise.mean() - 1)

    def crosses(self, angles: Array) -> list[Array]:
        """Z'WZ, Z'WA, A'WA and log |D|, where A = [X y], as (angle, value or derivative, ...)."""
        angles = np.zeros(1) if self.noise is None else angles
        found = {a: self._crosses.get(a) or self._cross(a) for a in set(angles.tolist())}
        self._crosses = found
        return [np.array(part) for part in zip(*map(found.get, angles.tolist()), strict=True)]  # type: ignore[arg-type]

    def _cross(self, angle: float) -> tuple[Array, ...]:
        both, (count, size) = self.weights(np.array(angle)), self.shape
        pairs, products = (
            (self.slots[:, None] * size + self.places).ravel(),
            self.z[:, None] * self.z,
        )
        zz = [np.bincount(pairs, (products * w).ravel(), count * size**2) for w in both]
        weighted = both[..., None] * self.columns
        za = np.array([self.gather(columns) for columns in weighted])
        logs = np.append(np.log(both[0]).sum(), (both[1:] / both[0]).sum(1))
        return np.reshape(zz, (len(both), count, size, size)), za, self.columns.T @ weighted, -logs


def linked_rows(groupings: Sequence[Codes], rows: int) -> Codes:
    """Number the sets of rows that share levels, directly or through other rows."""
    label = np.arange(rows)
    while True:
        before = label
        for codes in groupings:
            lowest = np.full(codes.max() + 1, rows)
            np.minimum.at(lowest, codes, label)
            label = lowest[codes]
        if (label == before).all():
            return np.unique(label, return_inverse=True)[1]


def _rank_within(block: Codes, codes: Codes) -> Codes:
    """For each row, its level's number among the levels of its block."""
    levels = codes.max() + 1
    keys, index = np.unique(block * levels + codes, return_inverse=True)
    return index - np.searchsorted(keys, block * levels)


def _differences(values: Array) -> Array:
    """Derivatives by each parameter, in units of its size, of values at `_Point.neighbours`."""
    up, down = np.split(values[1:], 2)
    return (up - down) / (2 * _NUDGE)


class _Point:
    """The profiled REML deviance; the first axis of its arrays is the point and its neighbours."""

    def __init__(self, blocks: _Blocks, parameters: Array, *, alone: bool = False) -> None:
        self.parameters, self.sizes = parameters, np.abs(parameters) + _TYPICAL
        nudges = np.diag(_NUDGE * self.sizes)[: 0 if alone else None]
        self.neighbours = np.vstack([parameters, parameters + nudges, parameters - nudges])
        count, size = len(blocks.patterns), blocks.shape[1]
        patterns, batch = blocks.patterns.reshape(count, size**2), len(self.neighbours)
        root = (self.neighbours[:, :count] @ patterns).reshape(batch, 1, size, size)
        zz, za, aa, logs = blocks.crosses(self.neighbours[:, -1:].ravel())
        zz_root = zz[:, 0] @ root
        inner = root.mT @ zz_root + np.eye(size)
        solved = np.linalg.inv(inner)
        shrink = root @ solved @ root.mT
        shrunk = shrink @ za[:, 0]
        cross = aa[:, 0] - _summed(za[:, 0], shrunk)  # A' H^-1 A
        self.phi = np.linalg.inv(cross[:, :-1, :-1])
        beta = (self.phi @ cross[:, :-1, -1:])[..., 0]
        self.sums_of_squares = (cross[:, -1, -1] - (cross[:, -1, :-1] * beta).sum(1)).clip(1e-300)
        self.beta, self.shrink = beta[0], shrink[0]
        self.deviance = logs[0, 0] + blocks.df * np.log(self.sums_of_squares[0])
        self.deviance += np.linalg.slogdet(inner[0])[1].sum() - np.linalg.slogdet(self.phi[0])[1]
        if alone:
            return
        contrast = np.hstack([-beta, np.ones((batch, 1))])
        by_cross = contrast[:, None] * contrast[..., None]  # the deviance's derivative by `cross`
        by_cross *= blocks.df / self.sums_of_squares[:, None, None]
        by_cross[:, :-1, :-1] += self.phi
        zha = za[:, 0] - zz[:, 0] @ shrunk
        explained = _summed((zha @ by_cross[:, None]).mT, zha.mT) @ root[:, 0]
        gradients = 2 * ((zz_root @ solved).sum(1) - explained).reshape(batch, -1) @ patterns.T
        if blocks.noise is not None:
            change = aa[:, 1] + _summed(shrunk, zz[:, 1] @ shrunk - 2 * za[:, 1])
            by_angle = (shrink * zz[:, 1]).sum((1, 2, 3)) + (by_cross * change).sum((1, 2))
            gradients = np.column_stack([gradients, (logs[:, 1] + by_angle) * (not blocks.pure)])
        gradients *= self.sizes
        hessian = _differences(gradients)
        self.gradient, self.hessian = gradients[0], (hessian + hessian.T) / 2


def _summed(first: Array, second: Array) -> Array:
    """first' second of (batch, block, level, column) arrays, summed over the blocks."""
    rows = first.shape[1] * first.shape[2]
    one, other = (part.reshape(len(part), rows, part.shape[3]) for part in (first, second))
    return one.mT @ other


def _descend(blocks: _Blocks, point: _Point, *, once: bool = False) -> _Point:
    """Newton's method, which leaves a saddle (a zero that should not be one) downhill."""
    for _ in range(_MAX_ITERATIONS):
        if (point.parameters**2 > MAX_RATIO).any():
            raise UntestableError("repeated clips have identical values; are some files copies?")
        values, vectors = np.linalg.eigh(point.hessian)
        slopes = vectors.T @ point.gradient
        lengths = np.abs(slopes) / np.maximum(np.abs(values), 1e-6)
        lengths = np.where(values < -1e-4, np.maximum(lengths, 0.2), lengths).clip(max=0.6)
        if np.abs(slopes) @ lengths < 1e-13 and not (values < -1e-4).any():
            return point
        step = -point.sizes * (vectors @ np.copysign(lengths, slopes))
        for share in 0.4 ** np.arange(12):
            trial = _Point(blocks, point.parameters + share * step, alone=once)
            if trial.deviance <= point.deviance + 1e-11:
                break
        else:
            return point
        if once or point.deviance - trial.deviance < 1e-9:
            return trial
        point = trial
    raise UntestableError("the fit did not converge")
