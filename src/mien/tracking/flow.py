"""How each of a face's points moved from one frame to the next, as far as the pixels confirm it.

A patch at each point is matched on the detail of log brightness, with a free offset, slope and
contrast, so that flicker and shade do not count; and with robust weights, so that specks and leads
do not. Each step comes with its standard error, which is NaN where no match was found.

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
from mien.media.frames import Image
from mien.media.windows import Points, Window
from mien.models.interfaces import Face

Places = NDArray[np.complex64]

SIZE = 160
BLACK = 30  # grey levels added before the logarithm, so that noise in the dark is not magnified
SMOOTHING = 0.8  # hides the different sampling of the two crops
SHADE, SHADE_WIDTH = 0.9, 9  # this share of whatever is wider than this is taken for shade
SEARCH_PATCH = 15
PATCH_SAMPLES, PATCH_SPACING, PATCH_SIGMA = 11, 1.45, 4.0
# Times that size. Still skin in a large patch holds a moving point back, and a lid moves alone.
RIGID_PATCH, MOBILE_PATCH, LID_PATCH = 1.2, 0.9, 0.5
INSET = 0.15  # of the way to its region's middle: a patch on the silhouette is half background
LEAST_ARMS = 30.0  # square pixels; patches closer together than this tell little of a turn
JAW_DROP = 3.0  # takes the jaw's patches off the line of the lips, where two motions meet
# A patch has left the head only if that costs this share of staying: the second, if the network
# puts the point this far from there.
PREFERENCE, DISPUTED_PREFERENCE, DISPUTED = 0.85, 0.55, 3.0
ROUNDS = 2
LEAST_NOISE = 0.002  # in log brightness
OUTLIER_NOISE, OUTLIER_SHIFT = 4.0, 0.6  # a pixel counts a quarter if off by this noise or shift
MOST_STEEPNESS = 8.0  # times the patch's median, so that no single hard edge leads it
# A match is refused if its residual equals a larger shift, if less of its texture fits, or if the
# residual times the distance from the network's step is larger.
WORST_MISFIT, LEAST_SHARE, WORST_DISPUTE = 0.7, 0.75, 1.4

UPPER_LID_SHARE = 0.7
# A squeeze must fit this many times better than none: if the network's lids stay, and if they
# narrow by this many pixels.
LEAST_GAINS, NARROWING = (3.0, 1.3), 1.5
LEAST_GAP, EYE_RADIUS, LID_ERROR, STIRRED = 5.0, 12.0, 0.05, 0.5
# In units of the open eye's gap, from the upper lid down.
_DEPTHS, _COMPARED = np.linspace(-1.5, 2.5, 65), slice(18, 48)
_ACROSS = np.linspace(-0.35, 0.35, 5)
_CLOSURES, _SLIPS = np.linspace(0, 0.95, 20), np.linspace(-0.2, 0.2, 7)

_LOG = np.log((BLACK + np.arange(256, dtype=np.float32)) / (BLACK + 100))
_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.05)
_LINE = PATCH_SPACING * (np.arange(PATCH_SAMPLES) - PATCH_SAMPLES // 2)
_SQUARE = (_LINE + 1j * _LINE[:, None]).ravel().astype(np.complex64)
_OFFSETS = _SQUARE[np.abs(_SQUARE) < _LINE[-1] * 1.1]
_WINDOW = np.exp(-0.5 * np.abs(_OFFSETS / PATCH_SIGMA) ** 2)
_LIGHT = np.stack([np.ones_like(_WINDOW), _OFFSETS.real / 8, _OFFSETS.imag / 8])
# Keeps a patch with no texture solvable: for x, y, the three terms of light, and contrast.
_INERTIA = np.diag([1e-5, 1e-5, 1e-6, 1e-6, 1e-6, 1e-3]).astype(np.float32)


class Glimpse(NamedTuple):
    """What matching remembers of a face."""

    light: Points  # the detail of log brightness
    slopes: Points  # (row, column, 4): that, and its derivatives by x and y, for one look-up
    rough: Image  # that in eight bits, for the first search
    window: Window
    points: Places
    patches: Places


def glimpse(face: Face, scheme: Scheme) -> Glimpse:
    """Reduce a face to what the steps into and out of its frame need."""
    grey = cv2.cvtColor(face.crop, cv2.COLOR_RGB2GRAY)
    if len(grey) != SIZE:
        grey = cv2.resize(grey, (SIZE, SIZE), interpolation=cv2.INTER_AREA)
    light = cv2.GaussianBlur(cv2.LUT(grey, _LOG), (5, 5), SMOOTHING)
    light = cv2.scaleAdd(cv2.blur(light, (SHADE_WIDTH, SHADE_WIDTH)), -SHADE, light)
    across, down = (cv2.Sobel(light, -1, *by, ksize=1, scale=0.5) for by in ((1, 0), (0, 1)))
    rough = cv2.addWeighted(light, 300, light, 0, 128, dtype=cv2.CV_8U)
    points = ((face.window.to_unit(face.points) * SIZE - 0.5) @ (1, 1j)).astype(np.complex64)
    patches = points.copy()
    patches[scheme.jaw] += 1j * JAW_DROP
    for members in (scheme.regions[name] for name in scheme.silhouette):
        patches[members] += INSET * (points[members].mean() - points[members])
    slopes = cv2.merge([light, across, down, light])
    return Glimpse(light, slopes, rough, face.window, points, patches)


def follow_points(before: Glimpse, after: Glimpse, scheme: Scheme) -> tuple[Points, Points]:
    """Each point's (point, xy) step in the picture's pixels, and its standard error.

    A point that found no match moves with the head, and its error is NaN.
    """
    found = _search(before, after)
    carried, spin = _with_the_head(before.patches, found)
    end, error = _match(before, after, np.stack([carried, found]), spin, _patch_sizes(scheme))
    end = np.where(np.isnan(error), carried, end)
    if scheme.lids:
        _follow_lids(before, after, carried, end, error, np.array(scheme.lids))
    for members in (scheme.regions[name] for name in scheme.silhouette):
        end[members] += _beyond_the_inset(before, end, np.isfinite(error), spin, members)
    was, now = (
        seen.window.to_picture((_xy(places) + 0.5) / SIZE)
        for seen, places in ((before, before.patches), (after, end))
    )
    return now - was, error * after.window.side / SIZE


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


@lru_cache(maxsize=8)
def _patch_sizes(scheme: Scheme) -> Points:
    sizes = np.full((len(scheme.points), 1), MOBILE_PATCH, np.float32)
    sizes[scheme.rigid] = RIGID_PATCH
    sizes[[point for pair in scheme.lids for point in pair]] = LID_PATCH
    return sizes


def _search(before: Glimpse, after: Glimpse) -> Places:
    """Roughly where each patch went, by Lucas-Kanade from the network's guess."""
    end, found, _ = cv2.calcOpticalFlowPyrLK(
        before.rough,
        after.rough,
        _xy(before.patches),
        _xy(after.patches).copy(),
        winSize=(SEARCH_PATCH, SEARCH_PATCH),
        maxLevel=1,
        criteria=_STOP,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        minEigThreshold=1e-6,
    )
    return np.where(found[:, 0], end.view(np.complex64)[:, 0], after.patches)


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
    arms = start - weight @ start / weight.sum()
    own = end[members] - spin * start
    turn = (confirmed[members] * arms.conj()) @ own / (weight @ np.abs(arms) ** 2 + LEAST_ARMS)
    return (turn + spin - 1) * (before.points[members] - start)


def _match(
    before: Glimpse, after: Glimpse, guesses: Places, spin: complex, sizes: Points
) -> tuple[Places, Points]:
    """Refine the better of two guesses at each patch's place; also give its standard error."""
    seen = _sample(before.slopes, before.patches[:, None] + sizes * _OFFSETS)
    template, offsets = seen[..., 0].copy(), sizes * _OFFSETS * np.complex64(spin)
    terms = np.empty((len(sizes), len(_INERTIA), len(_OFFSETS)), np.float32)
    terms[:, :2], terms[:, 2:5] = seen[..., 1:3].mT, _LIGHT
    terms[:, 5] = template - template[:, len(_OFFSETS) // 2, None]
    both = template - _sample(after.light, guesses[..., None] + offsets)
    both -= _median(both)
    cost = np.sqrt(np.abs(both)) @ _WINDOW
    needed = np.interp(
        _dispute(guesses[1], after), (1, DISPUTED), (PREFERENCE, DISPUTED_PREFERENCE)
    )
    choice = (cost[1] < needed * cost[0]).astype(int), np.arange(len(sizes))
    end, residual = guesses[choice], both[choice]
    there = _sample(after.slopes, end[:, None] + offsets)
    steepness = terms[:, 0] ** 2 + terms[:, 1] ** 2
    # Only an edge that both frames show excuses a residual; a speck's is in one frame alone.
    excuse = OUTLIER_SHIFT**2 * np.minimum(steepness, there[..., 1] ** 2 + there[..., 2] ** 2)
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
    return end, np.where(agreed & fits, error, np.nan)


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
    needed = np.interp(np.abs(gap) - np.abs(gap[::-1]), (0, NARROWING), LEAST_GAINS)
    gap *= np.maximum(1, LEAST_GAP / np.abs(gap))
    places = upper[..., None, None] + gap[..., None, None] * (_DEPTHS + 1j * _ACROSS[:, None])
    was = _sample(before.light, places).mean(-2)
    now = _sample(after.light, places + drift[..., None]).mean(-2)
    misfit = _squeezed_misfit(np.stack([was[0], now[1]]), np.stack([now[0], was[1]]))
    gain = misfit[..., 0] / misfit.min(-1) / needed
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
