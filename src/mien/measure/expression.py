"""E: how fast each region moves on the head, in the steps where that can be known.

Each point's step is the one that the pixels confirmed or, in other tools' tracks, the change of
its position. The head's own part is fitted and removed. What is left counts only as far as it
stands out from that step's noise, since the length of a noisy step is never zero.

Places and steps are complex numbers, x + iy, in frontal IOD, and arrays are (frame, point). The
constants were tuned on the training photos and `tune` clips of benchmarks/steadiness.py.
"""

from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import convolve1d, maximum_filter1d, uniform_filter1d

from mien.core.scheme import Scheme
from mien.core.tracks import frame_rate, stride_for
from mien.measure.head import Array, fit_head
from mien.measure.series import (
    FAINT_ERROR,
    MIN_CONFIDENCE,
    STEP,
    FaceSeries,
    joined_to_last,
    mean_present,
)

Plane = NDArray[np.complexfloating]
Flags = NDArray[np.bool_]
Reasons = NDArray[np.int8]

MARGIN = 1  # frames left out on each side of a gap
EDGE = 0.06  # IOD; a point nearer than this to the picture's edge is outside it
LOOSE_EDGE = 0.15  # and so is all of a loose part, since networks fold a cut-off ear inward
FAINT_SHARE, FAINT_SECONDS = 0.15, 1.0  # a patch may be too faint in this share of nearby steps
CONFIRMED_DOUBT = 0.25  # share of the usual confidence that a point needs if pixels confirm it

# A step's noise along one axis. It is made of its standard error, which matching underrates, and
# of shares of the head's shift, its turn, the misfit of the stiller points, and the point's slip.
LEAST_NOISE, BY_ERROR = 0.0002, 1.1
BY_SHIFT, BY_TURN, BY_MISFIT, BY_SLIP = 0.01, 0.03, 1.3, 1.6
LOOSE_BY_TURN = 0.05  # more of the turn for loose parts, whose depth changes most in it
SLIP_SECONDS, LOOSE_BY_SLIP = 0.5, 0.8
TROUBLE = (0.01, 0.04)  # shares of unconfirmed steps: in a clear view, and with things passing
SPILL, SPILL_REACH = 0.3, 0.35  # this share of a loose part's step gets into patches this near
BY_JITTER = 0.5  # stands for the standard error in other tracks; less than 1, since it cancels
MOST_NOISE, MOST_JITTER = 0.012, 0.06  # of confirmed steps, and of any others

# How far a point moves by itself in a usual step: on the face, and on a loose part.
MOBILITY, LOOSENESS = 0.002, 0.02
DEPTH_DOUBT, DEPTH_SECONDS = 0.2, 2.0  # a point's depth is known this well, and refitted this often
NEARNESS, NEARNESS_DOUBT = 0.07, 0.07  # one over the camera's distance, which is refitted too
DETECTION, SHARPNESS = 1.4, 4  # movement counts half at this multiple of the noise's variance
# Times that: what a loose part's mean step needs in those two views, and what one point needs.
TOGETHER, ALONE = (1.2, 2.3), 16
# A frozen face reads this multiple of what the rigid points read, and this share of the noise:
# of all steps, and more of those beside unconfirmed ones.
FLOOR_BY_RIGID, FLOOR_BY_NOISE, FLOOR_BY_UNCONFIRMED = 1.3, 0.005, 1.0

FASTEST_TURN = 0.1  # radians a step
MOST_UNREST = 0.003  # of the rigid points, as when a hand lies on the face
JOLT, JOLT_SECONDS = 0.04, 0.2  # a change of the head's step that flings loose parts, and how long
JOLT_BY_JITTER = 6  # jitter alone changes it by up to this multiple of itself

# An unseen point borrows from those near it or its mirror image, if one is within reach.
NEAR, REACH = 0.1, 0.3
ENOUGH = 0.8  # share of a region's mobile points that must be seen or have such a stand-in
_NEARBY = [0.1, 0.25, 0.3, 0.25, 0.1]  # the steps whose evidence is shared
_INERTIA = np.diag([1, 1, 30]).astype(np.complex64)  # for steps with too few points to fit
CHUNK, OVERLAP = 2048, 128  # frames; bounds memory on long recordings


class Why(IntEnum):
    """Why a region's step is unmeasured."""

    MEASURED = 0
    NO_FACE = 1
    DOUBTFUL_FACE = 2
    BESIDE_A_GAP = 3
    OUTSIDE_THE_PICTURE = 4
    HIDDEN = 5
    DOUBTFUL_POINTS = 6
    NOT_CONFIRMED_BY_THE_PIXELS = 7
    TOO_NOISY = 8
    HEAD_TURNING_TOO_FAST = 9
    FLUNG_BY_THE_HEAD = 10
    RIGID_POINTS_DISAGREE = 11
    TOO_DARK_OR_COMPRESSED = 12


REASONS = ("", *(why.name.lower().replace("_", " ") for why in list(Why)[1:]))


class Expression(NamedTuple):
    """For the step into each frame. Speeds are in percent of IOD per 1/25 s."""

    time: Array
    speed: Array  # (frame, region); NaN where unmeasured
    reason: Reasons  # (frame, region), each a `Why`
    floor: Array  # (frame,): what a frozen face would read as E_face in this noise
    size: Array  # (frame,): the frontal IOD in pixels
    yaw: Array  # (frame,): degrees; NaN for a scheme without depth


class _Skull(NamedTuple):
    """For each frame, pixels per IOD and the line of sight; and for each point, what is fixed."""

    scale: Array
    sight: Array
    shape: Array
    jitter: Array | None  # only for tracks without confirmed steps


def measure_expression(series: FaceSeries, min_confidence: float) -> Expression:
    """E for every step of the series, thinned to about 25 Hz."""
    memo, series = series.memo, _thinned(series)
    frames, regions = len(series.time), len(series.scheme.regions)
    posed = series.posed(min_confidence)
    reason = _frame_reasons(series, posed)
    speed, (floor, size, yaw) = np.full((frames, regions), np.nan), np.full((3, frames), np.nan)
    result = Expression(series.time, speed, reason[:, None].repeat(regions, 1), floor, size, yaw)
    if not posed.any():
        return result
    if _Skull not in memo:
        memo[_Skull] = _fit(series)
    head = _within(memo[_Skull], series, posed, reason == 0)
    size[:] = head.scale
    if series.scheme.shape is not None:
        yaw[posed] = np.degrees(np.arcsin(head.sight[posed, 0].clip(-1, 1)))
    for first in range(0, frames * (not reason.all()), CHUNK):
        rows = slice(max(0, first - OVERLAP), first + CHUNK + OVERLAP)
        near = head._replace(scale=head.scale[rows], sight=head.sight[rows])
        part = _measure(series[rows], near, reason[rows], min_confidence)
        for whole, values in zip((speed, result.reason, floor), part, strict=True):
            whole[first : first + CHUNK] = values[first - rows.start :][:CHUNK]
    return result


def face_points(scheme: Scheme, region: str = "face") -> list[int]:
    """The points that E averages for a region: for the whole face, all but the loose ones."""
    loose = {point for name in scheme.loose for point in scheme.regions[name]} - {*scheme.rigid}
    return [point for point in scheme.regions[region] if region != "face" or point not in loose]


def _thinned(series: FaceSeries) -> FaceSeries:
    stride = stride_for(frame_rate(series.time), 1 / STEP)
    thin = series[::stride]
    if stride == 1 or "slip" not in series.extras:
        return thin
    between = (np.arange(0, len(series.time), stride) - np.arange(stride)[:, None]).clip(0)
    slip, error = (series.extras[name][between] for name in ("slip", "step_error"))
    return replace(thin, extras=thin.extras | {"slip": slip.sum(0), "step_error": error.max(0)})


def _frame_reasons(series: FaceSeries, posed: Flags) -> Reasons:
    clear = ~maximum_filter1d(~posed, 2 * MARGIN + 1)
    stepped = joined_to_last(clear, series.segment, series.time)
    causes = [np.isnan(series.confidence), ~posed, ~stepped]
    return np.select(causes, [Why.NO_FACE, Why.DOUBTFUL_FACE, Why.BESIDE_A_GAP]).astype(np.int8)


def _fit(series: FaceSeries) -> _Skull:
    """The head in every frame that has one, so that all thresholds of confidence share the fit."""
    posed = series.posed(-np.inf)
    weights, shaping = series.point_weights()[posed], series.posed(MIN_CONFIDENCE)[posed]
    fit = fit_head(series.points[posed], series.scheme, weights, shaping)
    scale, sight = np.full(len(posed), np.nan, np.float32), np.zeros((len(posed), 3), np.float32)
    scale[posed], sight[posed] = fit.pose.scale, fit.pose.rotation[:, 2]
    return _Skull(scale, sight, fit.shape.astype(np.float32), None)


def _within(head: _Skull, series: FaceSeries, posed: Flags, stepped: Flags) -> _Skull:
    """The head in the `posed` frames alone, with their jitter."""
    scale = np.where(posed, head.scale, np.nan)
    jitter = None if "slip" in series.extras else _jitter(series.points, scale, stepped)
    return _Skull(scale, head.sight * posed[:, None], head.shape, jitter)


def _jitter(points: Array, scale: Array, stepped: Flags) -> Array:
    """The standard error that white jitter gives each point's step, along one axis.

    Fourth differences hold 35 times that variance and little smooth movement, and their median
    ignores blinks.
    """
    starts = np.flatnonzero(stepped[1:-3] & stepped[2:-2] & stepped[3:-1] & stepped[4:])
    starts = starts[:: len(starts) // CHUNK + 1]  # plenty for a median
    fourths = np.diff(points[starts + np.arange(5)[:, None]], n=4, axis=0)[0]
    fourths = (fourths - mean_present(fourths, axis=1)[:, None]) / scale[starts, None, None]
    lengths = np.ma.masked_invalid(np.linalg.norm(fourths, axis=-1))
    typical = np.ma.median(lengths, axis=0) if len(starts) else np.zeros(points.shape[1])
    return (np.ma.filled(typical, 0) / np.sqrt(35 * 2 * np.log(2))).astype(np.float32)


def _measure(
    series: FaceSeries, head: _Skull, frame_reason: Reasons, min_confidence: float
) -> tuple[Array, Reasons, Array]:
    scheme, rate = series.scheme, frame_rate(series.time)
    reason = _point_reasons(series, head.scale, min_confidence)
    seen = (reason == 0) & (frame_reason == 0)[:, None]
    step, variance, slip = _steps(series, head, seen)
    own, variance, motion = _without_the_head(step, variance, _basis(series, head), scheme, rate)
    face, unconfirmed = face_points(scheme), reason == Why.NOT_CONFIRMED_BY_THE_PIXELS
    trouble = _smoothed(unconfirmed.mean(1, dtype=np.float32), round(rate) | 1)
    own = np.where(seen, own, 0)
    variance += (np.abs(own) @ _spill(head.shape, scheme)) ** 2
    noise = np.sqrt(variance + _by_slip(own, slip, trouble, face, rate))
    reason[seen & (noise > (MOST_NOISE if head.jitter is None else MOST_JITTER))] = Why.TOO_NOISY
    seen &= reason == 0
    speed = _beyond_noise(np.where(seen, own, 0), noise, scheme, trouble)
    too_fast, flung = _upheavals(motion, frame_reason == 0, rate, head.jitter)
    unrest = speed[:, scheme.rigid].mean(1)
    # With confirmed steps and a depth for each point, only something else can move the skull's.
    torn = (_smoothed(unrest, 5) > MOST_UNREST) & (head.jitter is None and scheme.shape is not None)
    causes = [frame_reason > 0, too_fast, torn]
    frame_reason = np.select(
        causes, [frame_reason, Why.HEAD_TURNING_TOO_FAST, Why.RIGID_POINTS_DISAGREE]
    )
    speeds, reasons = [], []
    for name in scheme.regions:
        members = face_points(scheme, name)
        value, enough = _region_mean(speed, seen, members, head.shape, scheme)
        causes = [frame_reason > 0, ~enough, flung & (name in scheme.loose)]
        why = np.select(
            causes, [frame_reason, commonest(reason[:, members].T), Why.FLUNG_BY_THE_HEAD]
        )
        reasons.append(why)
        speeds.append(np.where(why == 0, value, np.nan))
    typical = mean_present(np.where(seen, noise, np.nan)[:, face], axis=1)
    floor = (FLOOR_BY_NOISE + FLOOR_BY_UNCONFIRMED * unconfirmed[:, face].mean(1)) * typical
    floor += FLOOR_BY_RIGID * unrest
    return 100 * np.transpose(speeds), np.transpose(reasons), 100 * floor


def commonest(reasons: Reasons) -> NDArray[np.intp]:
    """The `Why` that occurs most often along the first axis, `MEASURED` aside."""
    return np.argmax([(reasons == why).sum(0) for why in list(Why)[1:]], axis=0) + 1


def _plane(xy: Array) -> Plane:
    return (xy[..., 0] + 1j * xy[..., 1]).astype(np.complex64)


def _point_reasons(series: FaceSeries, scale: Array, min_confidence: float) -> Reasons:
    extras, size = series.extras, scale[:, None, None]
    least = min_confidence * (CONFIRMED_DOUBT if "slip" in extras else 1)
    outside, near = series.outside(EDGE * size), series.outside(LOOSE_EDGE * size)
    for members in (series.scheme.regions[name] for name in series.scheme.loose):
        loose = np.setdiff1d(members, series.scheme.rigid)
        outside[:, loose] = near[:, loose].any(1, keepdims=True)
    at_a_frame = {
        Why.OUTSIDE_THE_PICTURE: outside,
        Why.HIDDEN: series.hidden(),
        Why.DOUBTFUL_POINTS: extras["confidence"] < np.float32(least),
    }
    causes = {why: bad | np.roll(bad, 1, axis=0) for why, bad in at_a_frame.items()}
    if "slip" in extras:
        causes[Why.TOO_DARK_OR_COMPRESSED] = _faint(extras["step_error"], frame_rate(series.time))
        causes[Why.NOT_CONFIRMED_BY_THE_PIXELS] = np.isnan(extras["step_error"])
    return np.select(list(causes.values()), list(causes)).astype(np.int8)


def _faint(step_error: Array, rate: float) -> Flags:
    """Whole stretches of too faint a patch: its contrast changes as it moves, and would select."""
    faint = step_error >= FAINT_ERROR
    share = _smoothed(faint.astype(np.float32), 2 * round(FAINT_SECONDS * rate) + 1)
    return faint | (share > FAINT_SHARE)


def _steps(series: FaceSeries, head: _Skull, seen: Flags) -> tuple[Plane, Array, Plane]:
    """Steps per 1/25 s; their variance, infinite if unseen; and their slips on the face."""
    place = _plane(series.points)
    pace = (STEP / np.diff(series.time, prepend=np.nan))[:, None].astype(np.float32)
    unit = pace / head.scale[:, None]
    if head.jitter is None:
        slip, error = _plane(series.extras["slip"]) * unit, series.extras["step_error"] * unit
        error *= BY_ERROR
    else:
        slip, error = np.zeros_like(place), BY_JITTER * head.jitter * pace
    step = np.diff(place, axis=0, prepend=place[:1]) * unit + slip
    variance = np.where(seen, error**2 + LEAST_NOISE**2, np.inf)
    slip = np.where(seen, slip, 0)
    slip -= slip.sum(1, keepdims=True) / seen.sum(1, keepdims=True).clip(1)
    return np.where(seen, step, 0), variance, slip


def _basis(series: FaceSeries, head: _Skull) -> Plane:
    """(frame, point, 3): a rigid move is shift * 1 + spin * place + turn * depth."""
    rigid, place = series.scheme.rigid, _plane(series.points)
    arms = np.nan_to_num(place) - np.ma.masked_invalid(place[:, rigid]).mean(1).filled(0)[:, None]
    depth = head.sight @ (head.shape - head.shape[rigid].mean(0)).T
    arms = arms * np.nan_to_num(1 / head.scale)[:, None]
    return np.stack([np.ones_like(arms), arms, depth], axis=-1).astype(np.complex64)


def _without_the_head(
    step: Plane, variance: Array, basis: Plane, scheme: Scheme, rate: float
) -> tuple[Plane, Array, Plane]:
    """Each point's own step and its variance, and the head's (frame, 3) shift, spin and turn.

    The fit is robust, and starts from the rigid points alone.
    """
    face = face_points(scheme)
    loose = ~np.isin(range(len(scheme.points)), face)
    mobility = np.where(loose, LOOSENESS, MOBILITY).astype(np.float32)
    mobility[scheme.rigid] = 0
    prior = basis[..., 2].real.copy()
    depth_variance = np.full_like(prior, DEPTH_DOUBT**2)
    spread = variance + (20 * mobility) ** 2 + 0.003**2
    flat, nearness = step, np.full((len(step), 1), NEARNESS, np.float32)
    for refit_depth in (False, False, True, False, True, False):
        weighted = basis.conj().mT * (1 / spread)[:, None]
        inverse = np.linalg.inv(weighted @ basis + _INERTIA)
        motion: Plane = inverse @ (weighted @ flat[..., None])
        rest, turn = step - (basis @ motion)[..., 0], motion[:, 2]
        # In perspective, the side that turns toward the camera grows.
        keystone = basis[..., 1] * (basis[..., 1] * turn.conj()).real
        own = rest - nearness * keystone
        if refit_depth:
            unexplained = variance + _smoothed(np.where(variance < np.inf, np.abs(own) ** 2, 0), 7)
            nearness = _nearness(rest, keystone, turn, unexplained, rate)
            own = rest - nearness * keystone
            parallax = own + turn * (basis[..., 2].real - prior)
            change, depth_variance = _depths(parallax, turn, unexplained, rate)
            basis[..., 2] = prior + change
        flat = step - nearness * keystone
        spread = (
            variance + mobility**2 + depth_variance * np.abs(turn) ** 2 / 4 + np.abs(own) ** 2 / 2
        )
    misfits = np.sort(np.where(variance < np.inf, np.abs(own), np.inf)[:, face], axis=1)
    misfit = np.take_along_axis(misfits, np.isfinite(misfits).sum(1, keepdims=True) // 4, 1)
    shared = np.hstack([BY_SHIFT * motion[:, 0], BY_TURN * turn, BY_MISFIT * misfit.clip(0, 1)])
    of_fit = ((basis @ inverse) * basis.conj()).real.sum(-1)
    of_fit += loose * np.abs(LOOSE_BY_TURN * turn) ** 2
    return own, variance + of_fit + (np.abs(shared) ** 2).sum(1, keepdims=True), motion[..., 0]


def _smoothed(values: Array, frames: int) -> Array:
    return uniform_filter1d(values, max(frames, 1), axis=0).clip(min=values.min())


def _depths(parallax: Plane, turn: Plane, unexplained: Array, rate: float) -> tuple[Array, Array]:
    """How much deeper each point lies than was thought, and the variance of that.

    A point that moves by itself has much `unexplained` variance, and so keeps its depth: else a
    swinging ear could be explained away. Four steps' errors count as one, since they last.
    """
    frames = round(DEPTH_SECONDS * rate)
    power, pull = (
        frames / 4 * _smoothed((values * turn.conj()).real / unexplained, frames)
        for values in (turn, parallax)
    )
    variance = 1 / (power + DEPTH_DOUBT**-2)
    return pull * variance, variance


def _nearness(rest: Plane, keystone: Plane, turn: Plane, unexplained: Array, rate: float) -> Array:
    """One over the camera's distance, from steps across the turn, which no depth can explain."""
    frames, along = round(DEPTH_SECONDS * rate), np.exp(-1j * np.angle(turn))
    expected, found = (keystone * along).imag, ((rest - NEARNESS * keystone) * along).imag
    power, pull = (
        frames / 4 * _smoothed((values * expected / unexplained).sum(1, keepdims=True), frames)
        for values in (expected, found)
    )
    return (NEARNESS + pull / (power + NEARNESS_DOUBT**-2)).clip(0)


def _by_slip(own: Plane, slip: Plane, trouble: Array, face: list[int], rate: float) -> Array:
    """Lasting movement that slips from where the network sees the point is of something before it.

    But networks often miss an ear's slow swing, so that holds less for ears in an untroubled view.
    """
    lasting = uniform_filter1d(own, round(SLIP_SECONDS * rate) | 1, axis=0)
    loose = np.interp(trouble, TROUBLE, (LOOSE_BY_SLIP, BY_SLIP)).astype(np.float32)
    share = np.where(np.isin(range(own.shape[1]), face), BY_SLIP, loose[:, None])
    return share**2 * (slip * lasting.conj()).real.clip(0)


def _spill(shape: Array, scheme: Scheme) -> Array:
    """(from, to): how much of a loose point's step shows at a face's, as a hanging ear's does."""
    flat, face = _plane(shape), np.isin(range(len(shape)), face_points(scheme))
    nearness = np.exp(-((np.abs(flat[:, None] - flat) / SPILL_REACH) ** 2)) * np.outer(~face, face)
    return SPILL * nearness / nearness.sum(0).clip(1)


def _beyond_noise(own: Plane, noise: Array, scheme: Scheme, trouble: Array) -> Array:
    """The length of each step that is no noise.

    Jitter goes to and fro and so cancels over three steps, as real movement does not. A loose part
    moves as a whole, so its mean step and its middling point decide for all its points.
    """
    lasting = convolve1d(own, [0.25, 0.5, 0.25], axis=0) * (1 / noise)
    evidence = convolve1d(np.abs(lasting) ** 2, _NEARBY, axis=0)
    together = np.interp(trouble, TROUBLE, TOGETHER)
    for members in (scheme.regions[name] for name in scheme.loose):
        each, weight = evidence[:, members], 1 / noise[:, members]
        mean = np.abs(np.vecdot(weight, lasting[:, members])) ** 2 / (
            np.vecdot(weight, weight) + 1e-9
        )
        middling = np.sort(each)[:, -max(1, (len(members) - 1) // 2)]
        whole = np.minimum(convolve1d(mean, _NEARBY) / together, middling)
        evidence[:, members] = np.maximum(whole[:, None], each / ALONE)
    odds = (evidence / DETECTION) ** SHARPNESS
    return np.abs(own) * odds / (1 + odds)


def _upheavals(
    motion: Plane, stepped: Flags, rate: float, jitter: Array | None
) -> tuple[Flags, Flags]:
    """Steps in which the head turns too fast to follow; and those in which it flings the ears."""
    motion = np.where(stepped[:, None], motion, np.nan)
    too_fast = np.abs(motion[:, 2]) > FASTEST_TURN
    least = JOLT + (0 if jitter is None else JOLT_BY_JITTER * np.median(jitter))
    jolt = np.linalg.norm(np.diff(motion, axis=0, prepend=motion[:1]), axis=1) * rate * STEP > least
    return too_fast, maximum_filter1d(jolt | too_fast, 2 * round(JOLT_SECONDS * rate) + 1)


def _region_mean(
    values: Array, seen: Flags, members: list[int], shape: Array, scheme: Scheme
) -> tuple[Array, Flags]:
    """The mean over all members, seen or not; and whether enough was seen for it to hold.

    Unseen rigid points count as still, and `values` must be 0 for unseen points.
    """
    mobile = [point for point in members if point not in scheme.rigid] or members
    flat = _plane(shape)
    distance = np.minimum(
        *(abs(flat[mobile, None] - to[mobile]) for to in (flat, flat[scheme.mirror]))
    )
    nearness = (distance**2 + NEAR**2) ** -2
    borrowed = values[:, mobile] @ nearness / (seen[:, mobile] @ nearness + 1e-9)
    total = values[:, members].sum(1) + (borrowed * ~seen[:, mobile]).sum(1)
    covered = seen[:, mobile] @ (distance < REACH).astype(np.float32) > 0
    return total / len(members), covered.mean(1) >= ENOUGH
