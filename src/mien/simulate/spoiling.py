"""Spoil a clean photo as phones, codecs and bad light do."""

import cv2
import numpy as np

from mien.media.frames import Image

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
