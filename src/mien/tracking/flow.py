"""How each of a face's points moved from one frame to the next, as far as the pixels confirm it.

A patch at each point is matched on the detail of log brightness, with a free offset and contrast,
so that flicker and shade do not count; and with robust weights, so that specks and leads do not.
Each step comes with its standard error. That is NaN where no match was found, and `FAINT_ERROR`
where the patch is so faint that the video's coder would have left its movement out.

Matching cannot follow a blink: the eye is covered, not moved. So the brightness down the middle of
the more open eye is squeezed by each possible amount and compared with the other frame's.

Places are complex numbers, x + iy, in pixels of a crop in which a dog's IOD is about 55. The
constants were tuned on the training photos and `tune` clips of benchmarks/steadiness.py.
"""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mien.core.scheme import Scheme
from mien.measure.series import FAINT_ERROR
from mien.media.frames import Image
from mien.media.windows import Points, Window
from mien.models.interfaces import Face

Places = NDArray[np.complex64]

SIZE = 160
BLACK = 30  # grey levels added before the logarithm, so that noise in the dark is not magnified
SMOOTHING = 0.9  # hides the different sampling of the two crops
SHADE, SHADE_WIDTH = 0.9, 11  # this share of whatever is wider than this is taken for shade
SEARCH_PATCH = 9  # at half size
PATCH_SAMPLES, PATCH_SPACING, PATCH_SIGMA = 11, 1.45, 4.0
# Times that size. Still skin in a large patch holds a moving point back, and a lid moves alone.
RIGID_PATCH, MOBILE_PATCH, LID_PATCH = 1.2, 0.9, 0.5
INSET = 0.3  # of the way to its region's middle: a patch on the silhouette is half background
JAW_DROP = 6.0  # takes the jaw's patches off the line of the lips, where two motions meet
# A patch has left the head only if that costs this share of staying: the second, if the network
# puts the point this far from there.
PREFERENCE, DISPUTED_PREFERENCE, DISPUTED = 0.95, 0.55, 3.0
ROUNDS = 2
LEAST_NOISE = 0.002  # in log brightness
OUTLIER_NOISE, OUTLIER_SHIFT = 4.0, 0.6  # a pixel counts a quarter if off by this noise or shift
MOST_STEEPNESS = 8.0  # times the patch's median, so that no single hard edge leads it
# A match is refused if its residual equals a larger shift, if less of its texture fits, or if the
# residual times the distance from the network's step is larger.
WORST_MISFIT, LEAST_SHARE, WORST_DISPUTE = 0.85, 0.7, 1.4
# In quantiser steps a pixel: the contrast that a patch needs, and that half of the patches need.
FAINT_PATCH, FAINT_FACE = 0.1, 0.17
CODING_ERROR = 0.015  # pixels, at a contrast of 1; a coder's errors last, so no residual shows them
FINEST_QUANTISER = 4.0  # grey levels; a camera's own file, and all whose coding is unknown

UPPER_LID_SHARE = 0.7
# A squeeze must fit this many times better than none: if the network's lids stay, and if they
# narrow by this many pixels.
LEAST_GAINS, NARROWING = (2.2, 1.25), 1.5
# As they narrow by these pixels, its residual may be these shares of the eye's contrast. A speck
# leaves more, but so does a real blink that the network plainly sees.
NARROWINGS, WORST_SQUEEZES = (0.75, 2.0, 3.0), (0.3, 0.6, 5.0)
LEAST_GAP, EYE_RADIUS, LID_ERROR, STIRRED = 5.0, 12.0, 0.05, 0.5
# In units of the open eye's gap, from the upper lid down.
_DEPTHS, _COMPARED = np.linspace(-1.5, 2.5, 65), slice(18, 48)
_ACROSS = np.linspace(-0.35, 0.35, 5)
_CLOSURES, _SLIPS = np.linspace(0, 0.95, 20), np.linspace(-0.2, 0.2, 7)

_LOG = np.log((BLACK + np.arange(256, dtype=np.float32)) / (BLACK + 100))
_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.05)
_QUARTER = 0.25 + 0.25j  # the first pixel's centre at half size, from that at full size
_LINE = PATCH_SPACING * (np.arange(PATCH_SAMPLES) - PATCH_SAMPLES // 2)
_SQUARE = (_LINE + 1j * _LINE[:, None]).ravel().astype(np.complex64)
_OFFSETS = _SQUARE[np.abs(_SQUARE) < _LINE[-1] * 1.1]
_WINDOW = np.exp(-0.5 * np.abs(_OFFSETS / PATCH_SIGMA) ** 2)
# Keeps a patch with no texture solvable: for x, y, contrast and offset.
_INERTIA = np.diag([1e-5, 1e-5, 1e-3, 1e-6]).astype(np.float32)
# Fits a plane to each sample and its nearest ones: (sample, slope by x or y at a sample).
_NEAREST = np.abs(_OFFSETS[:, None] - _OFFSETS) < 1.2 * PATCH_SPACING
_PLANES = np.linalg.pinv(_NEAREST[..., None] * np.c_[_OFFSETS.real, _OFFSETS.imag, _WINDOW**0])
_SLOPES = np.ascontiguousarray(_PLANES[:, :2].T.reshape(len(_OFFSETS), -1).round(6), np.float32)


class Glimpse(NamedTuple):
    """What matching remembers of a face."""

    light: Points  # the detail of log brightness
    rough: Image  # that in eight bits and at half size, for the first search
    window: Window
    points: Places
    patches: Places
    brightness: Points  # at each patch, in quantiser steps: the worth of a unit of `light`


def glimpse(face: Face, scheme: Scheme, quantiser: float = 0.0) -> Glimpse:
    """Reduce a face to what the steps into and out of its frame need."""
    grey = cv2.cvtColor(face.crop, cv2.COLOR_RGB2GRAY)
    if len(grey) != SIZE:
        grey = cv2.resize(grey, (SIZE, SIZE), interpolation=cv2.INTER_AREA)
    light = cv2.GaussianBlur(cv2.LUT(grey, _LOG), (5, 5), SMOOTHING)
    shade = cv2.blur(light, (SHADE_WIDTH, SHADE_WIDTH))
    light = cv2.scaleAdd(shade, -SHADE, light)
    small = cv2.resize(light, (SIZE // 2, SIZE // 2))
    rough = cv2.addWeighted(small, 300, small, 0, 128, dtype=cv2.CV_8U)
    points = ((face.window.to_unit(face.points) * SIZE - 0.5) @ (1, 1j)).astype(np.complex64)
    layout = _layout(scheme)
    patches = layout.inset @ points + layout.drop
    brightness = (BLACK + 100) * np.exp(_sample(shade, patches)) / max(quantiser, FINEST_QUANTISER)
    return Glimpse(light, rough, face.window, points, patches, brightness)


def follow_points(before: Glimpse, after: Glimpse, scheme: Scheme) -> tuple[Points, Points]:
    """Each point's (point, xy) step in the picture's pixels, and its standard error.

    A point that found no match moves with the head, and its error is NaN.
    """
    found = _search(before, after)
    carried, spin = _with_the_head(before.patches, found)
    end, error, contrast = _match(
        before, after, np.stack([carried, found]), spin, _layout(scheme).sizes
    )
    end = np.where(np.isnan(error), carried, end)
    if scheme.lids:
        _follow_lids(before, after, carried, end, error, np.array(scheme.lids))
    for members in (scheme.regions[name] for name in scheme.silhouette):
        end[members] += _beyond_the_inset(before, end, np.isfinite(error), spin, members)
        error[members] /= 1 - INSET
    contrast *= before.brightness
    error = np.hypot(error, CODING_ERROR / (contrast + 1e-9)) * after.window.side / SIZE
    faint = (contrast < FAINT_PATCH) | (_median(contrast) < FAINT_FACE)
    error[faint & np.isfinite(error)] = FAINT_ERROR
    was, now = (
        seen.window.to_picture((_xy(places) + 0.5) / SIZE)
        for seen, places in ((before, before.patches), (after, end))
    )
    return now - was, error


def _xy(places: Places) -> Points:
    return np.ascontiguousarray(places, np.complex64)[..., None].view(np.float32)


def _sample(image: Points, places: Places) -> Points:
    """The image's values, or channels, at (..., sample) places."""
    rows = _xy(places).reshape(-1, places.shape[-1], 2)
    values = cv2.remap(image, rows, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return values.reshape(places.shape + image.shape[2:])


def _median(values: Points) -> Points:
    """Along the last axis, which is kept. Sorting short rows is far faster than `np.median`."""
    return np.sort(values, axis=-1)[..., values.shape[-1] // 2, None]


def _middle(places: Places) -> Places:
    return _median(places.real) + 1j * _median(places.imag)


class _Layout(NamedTuple):
    """Where a scheme's patches lie, `inset @ points + drop`, and their (point, 1) sizes."""

    inset: Places
    drop: Places
    sizes: Points


@lru_cache(maxsize=8)
def _layout(scheme: Scheme) -> _Layout:
    count = len(scheme.points)
    inset, drop = np.eye(count, dtype=np.complex64), np.zeros(count, np.complex64)
    for members in (scheme.regions[name] for name in scheme.silhouette):
        inset[np.ix_(members, members)] += INSET * (1 / len(members) - np.eye(len(members)))
    drop[scheme.jaw] = 1j * JAW_DROP
    sizes = np.full((count, 1), MOBILE_PATCH, np.float32)
    sizes[scheme.rigid] = RIGID_PATCH
    sizes[[point for pair in scheme.lids for point in pair]] = LID_PATCH
    return _Layout(inset, drop, sizes)


def _search(before: Glimpse, after: Glimpse) -> Places:
    """Roughly where each patch went, by Lucas-Kanade from the network's guess."""
    end, found, _ = cv2.calcOpticalFlowPyrLK(
        before.rough,
        after.rough,
        _xy(before.patches / 2 - _QUARTER),
        _xy(after.patches / 2 - _QUARTER),
        winSize=(SEARCH_PATCH, SEARCH_PATCH),
        maxLevel=0,
        criteria=_STOP,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        minEigThreshold=1e-6,
    )
    return np.where(found[:, 0], 2 * (end.view(np.complex64)[:, 0] + _QUARTER), after.patches)


def _with_the_head(start: Places, end: Places) -> tuple[Places, complex]:
    """Where the shift, roll and zoom that most patches share take each; and that roll and zoom."""
    step = end - start
    misfit = step - _middle(step)
    for _ in range(3):
        weight = 1 / (0.1 + np.abs(misfit) ** 2)
        weight /= weight.sum()
        arms = start - weight @ start
        spin = (weight * arms.conj()) @ step / (weight @ np.abs(arms) ** 2 + 1e-3)
        misfit = step - weight @ step - spin * arms
    return end - misfit, 1 + spin


def _beyond_the_inset(
    before: Glimpse, end: Places, confirmed: np.ndarray, spin: complex, members: list[int]
) -> Places:
    """How much farther a region's points moved than their patches, as the region turned."""
    start, weight = before.patches[members], confirmed[members] + 1e-6
    own = end[members] - spin * start
    spread = (own - weight @ own / weight.sum()) * confirmed[members]
    return INSET / (1 - INSET) * spread + (spin - 1) * (before.points[members] - start)


def _match(
    before: Glimpse, after: Glimpse, guesses: Places, spin: complex, sizes: Points
) -> tuple[Places, Points, Points]:
    """Refine the better of two guesses at each patch's place; give its error and contrast too."""
    offsets = sizes * _OFFSETS
    template = _sample(before.light, before.patches[:, None] + offsets)
    offsets *= spin
    terms = np.empty((len(sizes), len(_INERTIA), len(_OFFSETS)), np.float32)
    terms[:, :2], terms[:, 3] = _slopes(template, sizes), 1
    terms[:, 2] = template - template[:, len(_OFFSETS) // 2, None]
    both = template - _sample(after.light, guesses[..., None] + offsets)
    both -= _median(both)
    cost = np.sqrt(np.abs(both)) @ _WINDOW
    needed = np.interp(
        _dispute(guesses[1], after), (1, DISPUTED), (PREFERENCE, DISPUTED_PREFERENCE)
    )
    choice = (cost[1] < needed * cost[0]).astype(int), np.arange(len(sizes))
    end, residual = guesses[choice], both[choice]
    there = _slopes(template - residual, sizes)
    steepness = terms[:, 0] ** 2 + terms[:, 1] ** 2
    # Only an edge that both frames show excuses a residual; a speck's is in one frame alone.
    excuse = OUTLIER_SHIFT**2 * np.minimum(steepness, there[:, 0] ** 2 + there[:, 1] ** 2)
    window = _WINDOW / (1 + steepness / (MOST_STEEPNESS * _median(steepness) + 1e-6))
    for done in range(ROUNDS):
        difference = template - _sample(after.light, end[:, None] + offsets) if done else residual
        noise = OUTLIER_NOISE * (1.5 * _median(np.abs(residual)) + LEAST_NOISE)
        weight = window / (1 + residual**2 / (noise**2 + excuse / (1 + 2 * done))) ** 2
        weighted = terms * weight[:, None]
        inverse = np.linalg.inv(weighted @ terms.mT + _INERTIA)
        change = inverse @ (weighted @ difference[..., None])
        residual = difference - (change.mT @ terms)[:, 0]
        end = end + change[:, 0, 0] + 1j * change[:, 1, 0]
    total, texture = weight.sum(1), np.vecdot(weight, steepness)
    variance = np.vecdot(weight, residual**2) / total + LEAST_NOISE**2
    error = np.sqrt(variance * (inverse[:, 0, 0] + inverse[:, 1, 1]) / 2) / sizes[:, 0]
    misfit = np.sqrt(variance * total / (texture + 1e-9))
    agreed = misfit * _dispute(end, after) < WORST_DISPUTE
    fits = (misfit < WORST_MISFIT) & (texture > LEAST_SHARE * np.vecdot(window, steepness))
    return end, np.where(agreed & fits, error, np.nan), np.sqrt(steepness @ _WINDOW / _WINDOW.sum())


def _slopes(samples: Points, sizes: Points) -> Points:
    """(patch, by x or y, sample) derivatives. Those of whole pictures would cost far more."""
    return (samples / sizes @ _SLOPES).reshape(len(sizes), 2, -1)


def _dispute(end: Places, after: Glimpse) -> Points:
    """How far each patch ends from where the network has it, beyond the network's common error."""
    return np.abs(end - after.patches - _middle(end - after.patches))


def lid_travel(closure: float) -> Points:
    """How far the (upper, lower) lids move down, in units of the open eye's gap."""
    return closure * np.array([UPPER_LID_SHARE, UPPER_LID_SHARE - 1])


def lid_shift(depth: Points, closure: float) -> Points:
    """How far what now lies at `depth` has moved down; depths are gaps below the open upper lid."""
    travel = lid_travel(closure)
    return np.interp(depth, [-1, travel[0], 1 + travel[1], 1.7], [0, *travel, 0])


@lru_cache
def _squeezes() -> Points:
    """The (depth, closure x slip x compared depth) matrix that squeezes a profile in every way."""
    depths = _DEPTHS[_COMPARED] - _SLIPS[:, None]
    sources = np.array([depths - lid_shift(depths, closure) for closure in _CLOSURES]).ravel()
    nearness = 1 - np.abs(sources - _DEPTHS[:, None]) / (_DEPTHS[1] - _DEPTHS[0])
    return nearness.clip(0).astype(np.float32)


def _follow_lids(
    before: Glimpse, after: Glimpse, carried: Places, end: Places, error: Points, lids: np.ndarray
) -> None:
    """Correct `end` and `error` where an eye closed or opened; `lids` is (eye, upper and lower)."""
    stirred = np.abs(np.diff([end[lids] - carried[lids], after.points[lids] - before.points[lids]]))
    if (stirred[0] < STIRRED).all() and (stirred[1] < NARROWING).all() and error[lids].sum() > 0:
        return  # most steps, and the search is a fifth of the work
    distance = np.abs(before.points - before.points[lids].mean(1, keepdims=True))
    distance[:, lids] = np.inf
    resting = carried[lids] + _middle((end - carried)[distance.argsort()[:, :5]])
    drift = (resting - before.points[lids]).mean(1, keepdims=True)
    upper, lower = np.stack([before.points[lids], after.points[lids] - drift]).transpose(2, 0, 1)
    gap = lower - upper + 1e-3j  # (before or after, eye)
    narrowing = np.abs(gap) - np.abs(gap[::-1])
    needed = np.interp(narrowing, (0, NARROWING), LEAST_GAINS)
    gap *= np.maximum(1, LEAST_GAP / np.abs(gap))
    places = upper[..., None, None] + gap[..., None, None] * (_DEPTHS + 1j * _ACROSS[:, None])
    was = _sample(before.light, places).mean(-2)
    now = _sample(after.light, places + drift[..., None]).mean(-2)
    misfit = _squeezed_misfit(np.stack([was[0], now[1]]), np.stack([now[0], was[1]]))
    gain = misfit[..., 0] / misfit.min(-1) / needed
    worst = np.interp(narrowing, NARROWINGS, WORST_SQUEEZES)
    gain *= misfit.min(-1) < worst**2 * np.stack([was, now])[..., _COMPARED].var(-1).min(0)
    for eye in np.flatnonzero(gain.max(0) > 1):
        opens = gain[:, eye].argmax()
        travel = lid_travel(_CLOSURES[misfit[opens, eye].argmin()]) * gap[opens, eye]
        end[lids[eye]], error[lids[eye]] = resting[eye] + (-travel if opens else travel), LID_ERROR
        # The lid drags the patches of the eye's corners along, which E would take for a nod.
        near = distance[eye] < EYE_RADIUS
        end[near], error[near] = carried[near], np.nan


def _squeezed_misfit(wide: Points, narrow: Points) -> Points:
    """(..., closure): how badly each squeeze of the `wide` profile fits the `narrow` one."""
    narrow = narrow[..., None, None, _COMPARED]
    squeezed = wide.reshape(-1, len(_DEPTHS)) @ _squeezes()
    difference = squeezed.reshape(*wide.shape[:-1], len(_CLOSURES), len(_SLIPS), -1) - narrow
    mean = np.full(difference.shape[-1], 1 / difference.shape[-1], np.float32)
    return (np.vecdot(difference**2, mean) - np.vecdot(difference, mean) ** 2).min(-1) + 1e-4
