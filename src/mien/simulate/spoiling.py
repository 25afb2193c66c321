"""Spoil a clean photo as phones, codecs, bad light and things in the way do."""

import cv2
import numpy as np

from mien.media.frames import GREY, Image

Rng = np.random.Generator


def compress(image: Image, quality: int) -> Image:
    """The image after a round trip through JPEG."""
    _, encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED)


def degrade(image: Image, rng: Rng) -> Image:
    """Random colour, then by chance blur, low resolution, noise and compression."""
    image = _recolour(image, rng)
    height, width = image.shape[:2]
    chance = rng.random()
    if chance < 0.07:
        image = _motion_blur(image, rng)
    elif chance < 0.17:
        factor = rng.uniform(0.25, 0.7)
        small = cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
        image = cv2.resize(small, (width, height))
    if rng.random() < 0.1:
        noise = rng.standard_normal((height, width, 1), dtype=np.float32) * rng.uniform(2, 9)
        image = np.clip(image + noise, 0, 255).astype(np.uint8)
    return compress(image, int(rng.integers(20, 80))) if rng.random() < 0.15 else image


def _recolour(image: Image, rng: Rng) -> Image:
    grey = np.tile([0.299, 0.587, 0.114], (3, 1))
    saturation = 0.0 if rng.random() < 0.05 else rng.uniform(0.6, 1.35)
    mix = (saturation * np.eye(3) + (1 - saturation) * grey) * rng.uniform(0.9, 1.1, (3, 1))
    gain = rng.uniform(0.25, 0.7) if rng.random() < 0.06 else rng.uniform(0.8, 1.25)
    curve = 255 * gain * np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.17)) + rng.normal(2, 6)
    return cv2.LUT(cv2.transform(image, mix), np.clip(curve, 0, 255).astype(np.uint8))


def _motion_blur(image: Image, rng: Rng) -> Image:
    kernel = np.zeros((9, 9), np.float32)
    dx, dy = (int(v) for v in rng.integers(-4, 5, 2))
    cv2.line(kernel, (4 - dx, 4 - dy), (4 + dx, 4 + dy), (1.0,))
    return cv2.filter2D(image, -1, kernel / kernel.sum())


def occlude(image: Image, scenery: Image, rng: Rng) -> Image:
    """Cover part of a square image in place, and return the cover as a 0-255 mask.

    The cover is a lump, a hand, a lead or bars, cut from `scenery` or plain; or the frame's edge.
    """
    size, kind = len(image), rng.choice(5, p=(0.38, 0.2, 0.13, 0.09, 0.2))
    mask, centre = np.zeros((size, size), np.uint8), rng.uniform(0.15, 0.85, 2) @ (1, 1j) * size
    along = np.exp(1j * rng.uniform(0, 2 * np.pi))

    def stroke(start: complex, end: complex, width: float) -> None:
        ends = [(int(z.real), int(z.imag)) for z in (start, end)]
        cv2.line(mask, *ends, (255,), max(2, int(width * size)))

    if kind == 0:
        turns = np.exp(2j * np.pi * (np.arange(7) + rng.random(7)) / 7)
        rim = centre + turns * rng.uniform(0.6, 1.3, 7) * rng.uniform(0.08, 0.3) * size
        cv2.fillPoly(mask, [np.c_[rim.real, rim.imag].astype(np.int32)], (255,))
    elif kind == 1:
        palm = centre + 0.22 * size * along
        stroke(palm, palm + size * along, rng.uniform(0.15, 0.35))
        for spread in rng.uniform(-0.7, 0.7, 4):
            stroke(palm, palm - 0.4 * size * along * np.exp(1j * spread), rng.uniform(0.05, 0.09))
    elif kind in (2, 3):
        width, gap = rng.uniform(0.03, 0.11), 1j * along * size * rng.uniform(0.25, 0.45)
        for bar in range(-2, 3) if kind == 3 else [0]:
            stroke(centre + bar * gap - size * along, centre + bar * gap + size * along, width)
    else:
        edge = (0.5 + 0.5j) * size + along * size * rng.uniform(0.6, 0.9)
        stroke(edge - 1j * size * along, edge + 1j * size * along, 1.0)
        image[mask > 0] = GREY
        return mask
    if kind == 1 or rng.random() < 0.35:
        skin = np.array([235, 180, 155]) * rng.uniform(0.35, 1.05) + rng.normal(0, 8, 3)
        plain = skin if kind == 1 else rng.uniform(0, 255) + rng.normal(0, 45, 3)
        scenery = (0.8 * plain + 0.2 * scenery).clip(0, 255).astype(np.uint8)
    share = cv2.GaussianBlur(mask, (0, 0), rng.uniform(0.5, 1.8)).astype(np.float32) / 255
    image[:] = cv2.blendLinear(scenery, image, share, 1 - share)
    return mask
