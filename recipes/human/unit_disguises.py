"""Alter a level face on a canvas: its picture's kind, its lids, or what is in front of it."""

from functools import cache

import cv2
import numpy as np

from mien.media.frames import GREY, Image
from mien.media.images import read_image
from mien.media.windows import Window
from mien.simulate.spoiling import Rng
from recipes.human.common import DATA
from recipes.human.ferplus import SIDE

CANVAS, FACE = 288, 160  # pixels: a view, and the face's window in its middle
MIDDLE = Window((CANVAS - 1) / 2, (CANVAS - 1) / 2, FACE)
# The vertices that a cover of each part hides.
HIDDEN = {
    "brows": [70, 105, 107, 55, 285, 336, 334, 300, 151],
    "eyes": [33, 159, 145, 133, 362, 386, 374, 263],
    "mouth": [61, 0, 291, 17],
}
# Each eye's upper and lower lid, from the picture's left to its right.
LIDS = [
    ([33, 161, 160, 159, 158, 157, 133], [33, 163, 144, 145, 153, 154, 133]),
    ([362, 384, 385, 386, 387, 388, 263], [362, 381, 380, 374, 373, 390, 263]),
]


@cache
def _scenes():
    paths = sorted((DATA / "scenes").glob("*/*[02468].jpg"))  # odd numbers are for testing
    return [cv2.resize(read_image(path), (CANVAS, CANVAS)) for path in paths]


def like_a_photo(view: Image, rng: Rng) -> Image:
    """A FER2013 face sharpened and tinted as skin, with grain."""
    soft = cv2.GaussianBlur(view, (0, 0), 3)
    sharp = cv2.addWeighted(view, 1 + (gain := rng.uniform(0, 1)), soft, -gain, 0)
    powers = 1 + np.array([-0.2, 0.1, 0.3]) * rng.uniform(0.5, 1.6) + rng.normal(0, 0.03, 3)
    curves = 255 * np.linspace(0, 1, 256)[:, None, None] ** powers * (1, 0.93, 0.88)
    grain = rng.standard_normal((CANVAS, CANVAS, 1), np.float32) * rng.uniform(0, 5)
    return (cv2.LUT(sharp, curves.astype(np.uint8)) + grain).clip(0, 255).astype(np.uint8)


def like_ferplus(view: Image, rng: Rng) -> Image:
    """A sharp photo as FER2013 would have it: small, grey, and cut close."""
    side = int(FACE * rng.uniform(1.05, 1.3))
    left, top = (CANVAS - side) // 2, (CANVAS - side) // 2 - rng.integers(5, 20)
    box, result = np.s_[top : top + side, left : left + side], np.full_like(view, GREY)
    grey = cv2.cvtColor(view[box], cv2.COLOR_RGB2GRAY)
    small = cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    result[box] = cv2.resize(small, (side, side), interpolation=cv2.INTER_CUBIC)[..., None]
    return result


def cover(view: Image, mesh: np.ndarray, part: str, rng: Rng) -> Image:
    """The view with a part behind something plain, skin-coloured or patterned, or dark glasses."""
    points, mask = mesh[HIDDEN[part], :2], np.zeros(view.shape[:2], np.uint8)
    glasses = part == "eyes" and rng.random() < 0.5
    if glasses:
        axes = (FACE * rng.uniform((0.16, 0.1), (0.21, 0.16))).astype(int).tolist()
        for eye in points.reshape(2, -1, 2).mean(1):
            cv2.ellipse(mask, np.add(eye, (0, 3)).astype(int).tolist(), axes, 0, 0, 360, 255, -1)
    else:
        # Hats and hair come from above, masks and hands from below, blindfolds from the sides.
        away = {"brows": (0, -0.5), "eyes": (rng.uniform(-0.5, 0.5), 0), "mouth": (0, 0.4)}[part]
        reach = away * rng.random(1) + rng.uniform(-0.3, 0.3, (len(points), 1)) * (1, 0)
        far = points + FACE * reach
        hull = cv2.convexHull(np.vstack([points, far]).astype(np.int32))
        rim = rng.uniform(*{"brows": (0.05, 0.09), "eyes": (0.1, 0.2), "mouth": (0.1, 0.4)}[part])
        cv2.fillPoly(mask, [hull], 255)
        cv2.polylines(mask, [hull], True, 255, int(rim * FACE))
    skin = view[tuple(mesh[197, 1::-1].astype(int).clip(0, CANVAS - 1))] * rng.uniform(0.8, 1.1)
    colours = [skin, rng.uniform(0, 255) + rng.normal(0, 25, 3), np.full(3, rng.uniform(0, 45))]
    plain = colours[2 if glasses else rng.integers(3)]
    pattern = rng.uniform(0, 0.15) if glasses else rng.random() ** 2
    stuff = (1 - pattern) * plain + pattern * _scenes()[rng.integers(len(_scenes()))]
    share = cv2.GaussianBlur(mask, (0, 0), rng.uniform(0.6, 2)).astype(np.float32) / 255
    return cv2.blendLinear(stuff.clip(0, 255).astype(np.uint8), view, share, 1 - share)


def shut_eyes(view: Image, mesh: np.ndarray, rng: Rng) -> Image:
    """The upper lids, with their lashes, stretched down onto the lower ones."""
    rows, columns = np.indices(view.shape[:2], np.float32)
    fold, lashes = FACE * rng.uniform((0.03, 0.006), (0.05, 0.014))
    for upper, lower in LIDS:
        for x in range(max(int(mesh[upper[0], 0]), 0), min(int(mesh[upper[-1], 0]) + 1, CANVAS)):
            top, bottom = (np.interp(x, *mesh[lid, :2].T) for lid in (upper, lower))
            shown = [0, top - fold, bottom - 1.5 * lashes, bottom, bottom + 1, CANVAS]
            taken = [0, top - fold, top - 1.5 * lashes, top - 0.5, bottom + 1, CANVAS]
            rows[:, x] = np.interp(rows[:, x], np.maximum.accumulate(shown), taken)
    seam = np.zeros(view.shape[:2], np.uint8)
    cv2.polylines(seam, [mesh[lower, :2].astype(np.int32) for _, lower in LIDS], False, 255, 2)
    shade = 1 - rng.uniform(0.4, 0.9) * cv2.GaussianBlur(seam, (0, 0), rng.uniform(0.6, 1.3)) / 255
    return (cv2.remap(view, columns, rows, cv2.INTER_LINEAR) * shade[..., None]).astype(np.uint8)


def hand_on_mouth(view: Image, mesh: np.ndarray, rng: Rng) -> Image:
    """Four rounded fingers, in the colour of the face's own skin."""
    cheeks = mesh[[50, 280, 197], :2].astype(int).clip(0, CANVAS - 1)
    skin = np.median(view[cheeks[:, 1], cheeks[:, 0]], 0) * rng.uniform(0.85, 1.15)
    along, width = np.exp(1j * rng.uniform(-0.4, np.pi + 0.4)), FACE * rng.uniform(0.1, 0.135)
    middle = mesh[[13, 14], :2].mean(0) @ (1, 1j) + FACE * rng.normal(0, 0.02, 2) @ (1, 1j)
    result, shading = view.astype(np.float32), rng.uniform(0.1, 0.5)
    for finger in rng.permutation(4) - 1.5:
        base, mask = middle + 0.92j * finger * width * along, np.zeros(view.shape[:2], np.uint8)
        tip = base - FACE * rng.uniform(0.12, 0.3) * along * np.exp(1j * rng.normal(0, 0.08))
        ends = [(int(z.real), int(z.imag)) for z in (tip, base + 0.7 * FACE * along)]
        cv2.line(mask, *ends, 255, int(width))
        inside = (cv2.distanceTransform(mask, cv2.DIST_L2, 3) / (width / 2)).clip(0, 1)[..., None]
        share = cv2.GaussianBlur(mask, (0, 0), 1)[..., None] / 255
        lit = skin * rng.uniform(0.95, 1.05) * (1 - shading * (1 - inside) ** 3)
        result += share * (lit - result)
    return result.clip(0, 255).astype(np.uint8)
