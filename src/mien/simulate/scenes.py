"""Film a head as real clips are filmed: turning, passed by other things, in bad light.

A `Scene` is all that happens but the face's own movement, so E should not notice any of it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Protocol

import cv2
import numpy as np

from mien.core.scheme import Scheme
from mien.media.frames import Image
from mien.media.video import write_video
from mien.media.windows import Points
from mien.simulate.heads import IOD, SIDE, Placement

FPS = 25
Rng = np.random.Generator
Effect = Callable[[Image, float], Image]  # from a picture and its time in seconds to a picture


class Head(Protocol):
    """What can be filmed: see `SolidHead`."""

    scheme: ClassVar[Scheme]

    def picture(self, placement: Placement, part: str = "", amount: float = 0.0) -> Image: ...

    def landmarks(self, placement: Placement, part: str = "", amount: float = 0.0) -> Points: ...


def held(time: float) -> Placement:
    """A head at rest, before a camera that is held by hand."""
    x, y, roll = np.sin(2 * np.pi * np.array([0.43, 0.31, 0.37]) * time + (0, 1, 2))
    return Placement(roll=roll, x=0.04 * x, y=0.04 * y)


def turning(time: float) -> Placement:
    """Twenty degrees each way, at 40 degrees a second on average."""
    return held(time)._replace(yaw=20 * np.sin(np.pi * time))


def nodding(time: float) -> Placement:
    """Twelve degrees up and down, along the line in which jaw, brows and lids move too."""
    return held(time)._replace(pitch=12 * np.sin(np.pi * time))


def _unchanged(image: Image, time: float) -> Image:
    return image


def sliding(image: Image, time: float) -> Image:
    """A background that passes at an IOD a second."""
    return np.roll(image, round(IOD * time), axis=1)


def specks(image: Image, time: float) -> Image:
    """Snow."""
    rng = np.random.default_rng(0)
    starts, speeds = rng.uniform(0, SIDE, (90, 2)), rng.normal((20, 170), 35, (90, 2))
    for place, radius in zip((starts + speeds * time) % SIDE, rng.integers(1, 4, 90), strict=True):
        cv2.circle(image, place.astype(int).tolist(), int(radius), (245,) * 3, -1, cv2.LINE_AA)
    return image


def lead(image: Image, time: float) -> Image:
    """A lead that swings across the face."""
    foot = SIDE / 2 + 2.2 * IOD * np.sin(2 * np.pi * 0.7 * time)
    return cv2.line(image, (SIDE // 2, -80), (int(foot), SIDE), (170, 30, 40), 7, cv2.LINE_AA)


def bars(image: Image, time: float) -> Image:
    """A kennel's bars, which slide past as the camera moves."""
    for x in np.arange(-SIDE, SIDE, 1.1 * IOD) + 25 * time % (1.1 * IOD):
        ends = (int(16 * x), 0), (int(16 * x), 16 * SIDE)
        cv2.line(image, *ends, (70, 75, 80), 4, cv2.LINE_AA, shift=4)
    return image


def hand(image: Image, time: float) -> Image:
    """Fingers that reach over the muzzle for a third of the time."""
    reach = SIDE * (0.25 + 0.75 * np.abs(np.cos(np.pi * time / 2)) ** 0.6) + 0.3 * IOD
    for finger in range(4):
        x, top = int(SIDE / 2 + 15 * finger), int(reach + 9 * abs(finger - 1.3)) + 40
        for colour, width in ((150, 105, 90), 16), ((215, 165, 140), 11):
            cv2.line(image, (x, top), (x + 40, top + 200), colour, width, cv2.LINE_AA)
    return image


def shadows(image: Image, time: float) -> Image:
    """Soft bands of shade, half as bright, that sweep over everything."""
    along = np.add.outer(0.5 * np.arange(SIDE), np.arange(SIDE)) / IOD - 1.2 * time
    light = 0.75 + 0.25 * np.clip(2.5 * np.sin(np.pi * along), -1, 1)
    return (image * light[..., None].astype(np.float32)).astype(np.uint8)


def flicker(image: Image, time: float) -> Image:
    """A lamp that beats against the shutter, by a tenth of its brightness."""
    return cv2.convertScaleAbs(image, alpha=1 + 0.1 * np.sin(2 * np.pi * 9.3 * time))


def dim(image: Image, time: float) -> Image:
    """A quarter of the light; the sensor's noise stays."""
    return cv2.convertScaleAbs(image, alpha=0.25)


def blur(image: Image, time: float) -> Image:
    """A focus that hunts."""
    return cv2.GaussianBlur(image, (0, 0), 1.5 + 0.7 * np.sin(2 * np.pi * 0.8 * time))


@dataclass(frozen=True)
class Scene:
    """The head's path, what happens behind it and before it, and the camera."""

    path: Callable[[float], Placement] = held
    behind: Effect = _unchanged
    before: Effect = _unchanged
    cut_off: bool = False  # the picture ends just above the brows, and just beside the right eye
    noise: float = 2.0  # grey levels
    quality: int = 18  # H.264's CRF, about that of a camera's own file


SCENES = {
    "still": Scene(),
    "turning": Scene(turning),
    "nodding": Scene(nodding),
    "background": Scene(behind=sliding),
    **{
        effect.__name__: Scene(before=effect)
        for effect in (specks, lead, bars, hand, shadows, flicker, dim, blur)
    },
    "cut_off": Scene(cut_off=True),
    "crf_23": Scene(quality=23),
    "crf_33": Scene(quality=33),
}


def film(
    path: Path, head: Head, scene: Scene, backdrop: Image, amounts: Points, part: str = ""
) -> Points:
    """Write a clip in which one part of the face moves.

    Args:
        path: The MP4 file to write, at 25 frames a second.
        head: Whom to film.
        scene: What else happens.
        backdrop: Any RGB picture.
        amounts: For each frame, how far the part has moved, in IOD.
        part: One of `heads.PARTS`, or none for a frozen face.

    Returns:
        The true (frame, point) length of the step into each frame, in percent of IOD, that is
        not the head's doing. It is NaN for the first frame.
    """
    times = np.arange(len(amounts)) / FPS
    frames = _frames(head, scene, cv2.resize(backdrop, (SIDE, SIDE)), amounts, part)
    write_video(path, zip(times, frames, strict=True), fps=FPS, quality=scene.quality)
    steps = np.full((len(times), len(head.scheme.points)), np.nan)
    iod = head.scheme.iod(head.landmarks(Placement()))  # as pictured: perspective enlarges it
    for frame, placement in enumerate(map(scene.path, times[1:]), start=1):
        ends = (head.landmarks(placement, part, amounts[frame - back]) for back in (0, 1))
        steps[frame] = 100 * np.linalg.norm(np.subtract(*ends), axis=1) / iod
    return steps


def _frames(
    head: Head, scene: Scene, backdrop: Image, amounts: Points, part: str
) -> Iterator[Image]:
    rng, right_eye = np.random.default_rng(0), head.scheme.eye_corners[0]
    x, y = scene.cut_off * (head.landmarks(Placement())[right_eye] - (0.35 * IOD, 0.6 * IOD))
    grain = (scene.noise * rng.standard_normal((2 * SIDE, 2 * SIDE, 1))).round().repeat(3, axis=2)
    grain = grain.astype(np.int16)
    for frame, amount in enumerate(amounts):
        time = frame / FPS
        cutout = head.picture(scene.path(time), part, amount)
        cover = cutout[..., 3] / np.float32(255)
        face = cv2.cvtColor(cutout, cv2.COLOR_RGBA2RGB)
        image = cv2.blendLinear(face, scene.behind(backdrop, time), cover, 1 - cover)
        top, left = rng.integers(SIDE, size=2)
        noise = grain[top : top + SIDE, left : left + SIDE]
        yield cv2.add(scene.before(image, time), noise, dtype=cv2.CV_8U)[int(y) :, int(x) :]
