"""REML for linear models with random intercepts, and Satterthwaite's degrees of freedom.

The covariance is s2 * H, with H = I + sum(ratio_k * Z_k Z_k'). All work is done on cross-products,
in one small block for each set of linked levels (usually a subject), with exact derivatives.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mien.core.errors import InputError

Array = NDArray[np.float64]
Codes = NDArray[np.intp]

MAX_RATIO = 1e9
MAX_LINKED_LEVELS = 2000
_MAX_ITERATIONS = 100


class UntestableError(InputError):
    """The data cannot answer the model's question; the message says why."""


@dataclass(frozen=True)
class Solution:
    """A fitted model. `variances` has one entry for each grouping, then the residual's."""

    beta: Array
    covariance: Array
    variances: Array
    residuals: Array  # less the predicted random effects
    covariance_slopes: Array  # derivatives of `covariance` by each free variance parameter
    parameter_covariance: Array

    def degrees_of_freedom(self, contrasts: Array) -> Array:
        """Satterthwaite's, for each row of `contrasts`."""
        variance = ((contrasts @ self.covariance) * contrasts).sum(-1)
        slopes = ((contrasts @ self.covariance_slopes) * contrasts).sum(-1)
        return 2 * variance**2 / ((self.parameter_covariance @ slopes) * slopes).sum(0)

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


def fit_reml(x: Array, y: Array, groupings: Sequence[Codes]) -> Solution:
    """Fit y on the full-rank `x`; each grouping numbers its levels from 0, without gaps."""
    # An orthonormal basis and a unit residual keep the cross-products exact at any scale.
    basis, triangle = np.linalg.qr(x)
    start = basis.T @ y
    rest = y - basis @ start
    scale = float(np.linalg.norm(rest))
    if scale <= 1e-10 * np.linalg.norm(y):
        raise UntestableError("the outcome does not vary, beyond what the model's terms fix")
    blocks = _Blocks(np.c_[basis, rest / scale], groupings)
    point = _minimise(blocks)
    back = np.linalg.inv(triangle)
    residual_variance = point.sum_of_squares / blocks.df * scale**2
    covariance = residual_variance * back @ point.phi @ back.T
    # As in lmerTest, a variance estimated at zero adds no uncertainty.
    free = point.ratios > 0
    slopes = residual_variance * back @ point.phi @ point.spread[free] @ point.phi @ back.T
    predicted = (point.u * (point.ratios @ blocks.member)).ravel()[blocks.slots].sum(0)
    hessian = _bordered(point.curvature[free][:, free], point.explained[free], blocks.df)
    return Solution(
        beta=back @ (start + scale * point.beta),
        covariance=covariance,
        variances=residual_variance * np.r_[point.ratios, 1],
        residuals=rest - scale * (basis @ point.beta + predicted),
        covariance_slopes=np.concatenate([slopes, covariance[None]]),
        parameter_covariance=2 * _positive_inverse(hessian),
    )


class _Blocks:
    """Cross-products of Z and [X y], as (block, level, ...) arrays padded with empty levels."""

    def __init__(self, columns: Array, groupings: Sequence[Codes]) -> None:
        rows, width = columns.shape
        self.df, self.cross = rows - (width - 1), columns.T @ columns
        counts = np.array([codes.max() + 1 for codes in groupings], dtype=np.intp)
        self.level_shares = counts / rows
        block = _linked_rows(groupings, rows)
        blocks, size = block.max() + 1, 0
        places, kinds = [], []
        for kind, codes in enumerate(groupings):
            places.append(size + _rank_within(block, codes))
            kinds += [kind] * (places[-1].max() + 1 - size)
            size = len(kinds)
        if size > MAX_LINKED_LEVELS:
            raise UntestableError(f"its random terms link over {MAX_LINKED_LEVELS} levels")
        place = np.array(places, dtype=np.intp).reshape(len(groupings), rows)
        self.slots = block * size + place  # (grouping, row) into the flattened (block, level)
        self.member = (np.arange(len(groupings))[:, None] == np.array(kinds)).astype(float)
        pairs = (self.slots[:, None] * size + place[None]).ravel()
        zz = np.bincount(pairs, minlength=blocks * size * size)
        self.zz = zz.reshape(blocks, size, size).astype(float)
        self.za = np.zeros((blocks, size, width))
        np.add.at(self.za, (block, place), columns)


def _linked_rows(groupings: Sequence[Codes], rows: int) -> Codes:
    """Number the sets of rows that share levels, directly or through other rows."""
    label = np.arange(rows) if groupings else np.zeros(rows, np.intp)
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


class _Point:
    """The profiled REML deviance and its derivatives at given variance ratios."""

    def __init__(self, blocks: _Blocks, ratios: Array) -> None:
        self.ratios, self.df = ratios, blocks.df
        member, zz, za = blocks.member, blocks.zz, blocks.za
        root = np.sqrt(ratios @ member)
        outer = root[:, None] * root
        inner = zz * outer + np.eye(len(root))
        shrink = np.linalg.inv(inner) * outer
        shrunk = shrink @ za
        cross = blocks.cross - (za.transpose(0, 2, 1) @ shrunk).sum(0)  # [X y]' H^-1 [X y]
        self.phi = np.linalg.inv(cross[:-1, :-1])
        self.beta = self.phi @ cross[:-1, -1]
        self.sum_of_squares = max(cross[-1, -1] - cross[:-1, -1] @ self.beta, 1e-300)
        logs = np.linalg.slogdet(inner)[1].sum() + np.linalg.slogdet(cross[:-1, :-1])[1]
        self.deviance = logs + self.df * np.log(self.sum_of_squares)
        zha, zhz = za - zz @ shrunk, zz - zz @ shrink @ zz  # Z' H^-1 [X y] and Z' H^-1 Z
        self.u = zha[..., -1] - zha[..., :-1] @ self.beta  # Z' P y
        self._derive(member, zha[..., :-1], zhz)

    def _derive(self, member: Array, zhx: Array, zhz: Array) -> None:
        """Traces and quadratic forms of Z'PZ = Z'H^-1 Z - zhx phi zhx', which is never formed."""
        per_level = zhx.transpose(1, 2, 0) @ zhx.transpose(1, 0, 2)
        self.spread = np.tensordot(member, per_level, 1)  # (grouping, p, p)
        weighted = self.phi @ self.spread
        fixed_part = zhx @ self.phi @ zhx.transpose(0, 2, 1)
        self.traces = member @ np.einsum("bii->i", zhz - fixed_part)
        self.information = member @ (zhz * (zhz - 2 * fixed_part)).sum(0) @ member.T
        self.information += np.einsum("kij,lji->kl", weighted, weighted)
        pulled = member @ (self.u[..., None] * zhx).sum(0)
        quadratic = member @ (self.u[..., None] * zhz * self.u[:, None]).sum(0) @ member.T
        quadratic -= pulled @ self.phi @ pulled.T
        precision = self.df / self.sum_of_squares
        self.explained = precision * member @ (self.u**2).sum(0)
        self.curvature = 2 * precision * quadratic - self.information
        self.gradient = self.traces - self.explained
        self.hessian = self.curvature - np.outer(self.explained, self.explained) / self.df


def _bordered(matrix: Array, edge: Array, corner: float) -> Array:
    """Add the row and column of the log of the residual variance."""
    return np.block([[matrix, edge[:, None]], [edge, corner]])


def _minimise(blocks: _Blocks) -> _Point:
    """The better of the optimum inside, and any at which every variance is zero."""
    origin = _Point(blocks, np.zeros(len(blocks.member)))
    if not len(blocks.member):
        return origin
    # A variance can be estimated only if its pattern differs from the others' and the residual's.
    information = _bordered(origin.information, origin.traces, blocks.df)
    if np.linalg.eigvalsh(information)[0] < 1e-9 * np.trace(information):
        why = "there are too few subjects or repeats to tell its terms from chance differences"
        raise UntestableError(why)
    inside = _descend(blocks, _Point(blocks, np.ones(len(blocks.member))))
    best = _descend(blocks, origin) if origin.deviance < inside.deviance - 1e-9 else inside
    if best.ratios.max() > MAX_RATIO / 2:
        raise UntestableError("repeated clips have identical values; are some files copies?")
    return best


def _descend(blocks: _Blocks, point: _Point) -> _Point:
    """Newton's method on log(ratio + 1 / rows per level), where the deviance is nearly convex."""
    shift = blocks.level_shares
    for _ in range(_MAX_ITERATIONS):
        size = point.ratios + shift
        free = (point.ratios > 0) | (point.gradient < 0)
        gradient = point.gradient * size
        hessian = point.hessian * np.outer(size, size) + np.diag(gradient)
        step = _newton_step(gradient, hessian, free)
        if (blocked := (point.ratios == 0) & (step < 0)).any():
            step = _newton_step(gradient, hessian, free & ~blocked)
        if -gradient @ step < 1e-14:
            return point
        step *= min(1, 3 / np.abs(step).max())
        for length in 0.5 ** np.arange(20):
            ratios = (point.ratios + size * np.expm1(length * step)).clip(0, MAX_RATIO)
            trial = _Point(blocks, ratios)
            if trial.deviance <= point.deviance + 1e-10:
                break
        else:
            return point
        if point.deviance - trial.deviance < 1e-11:
            return trial
        point = trial
    raise UntestableError("the fit did not converge")


def _newton_step(gradient: Array, hessian: Array, free: NDArray[np.bool_]) -> Array:
    values, vectors = np.linalg.eigh(hessian[free][:, free])
    step = np.zeros(len(gradient))
    step[free] = -vectors @ (vectors.T @ gradient[free] / np.maximum(np.abs(values), 1e-8))
    return step


def _positive_inverse(matrix: Array) -> Array:
    """The inverse over directions of positive curvature, whatever the parameters' scales."""
    scale = np.sqrt(np.abs(np.outer(np.diag(matrix), np.diag(matrix))))
    values, vectors = np.linalg.eigh(matrix / scale)
    kept = values > 1e-10
    return (vectors[:, kept] / values[kept]) @ vectors[:, kept].T / scale
