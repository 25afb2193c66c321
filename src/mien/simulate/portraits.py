"""Render a still face into a video whose every movement is known."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import xarray as xr

from mien.core.scheme import load_scheme
from mien.core.tracks import build_tracks
from mien.media.frames import Image
from mien.media.images import read_image
from mien.media.video import write_video
from mien.media.windows import Points
from mien.simulate.warping import close_eyes, draw_lids, warp_face

FACES = Path(__file__).parent / "faces"
BLINK_SECONDS, BLINK_DEPTH = 0.12, 0.85


@dataclass(frozen=True)
class Portrait:
    """A picture of a dog and its (point, xy) landmarks."""

    image: Image
    points: Points

    @classmethod
    def averaged(cls, breed: str = "beagle") -> "Portrait":
        """One of the bundled faces: beagle, boston or corgi."""
        points = json.loads((FACES / "points.json").read_text())[breed]
        return cls(read_image(FACES / f"{breed}.jpg"), np.array(points))


@dataclass(frozen=True)
class Motion:
    """What the face and the camera do. Lengths are amplitudes, in IOD."""

    left_ear: float = 0.0
    right_ear: float = 0.0
    hertz: float = 2.0
    blinks: tuple[float, ...] = ()  # when each starts, in seconds
    pan: float = 0.15
    zoom: float = 0.05  # share of the size
    roll: float = 5.0  # degrees
    noise: float = 0.0  # grey levels
    seed: int = 0

    def face_at(self, time: float, points: Points) -> Points:
        """The portrait's points at that time."""
        return close_eyes(self.ears_at(time, points), load_scheme("dog"), self.closure_at(time))

    def closure_at(self, time: float) -> float:
        """How far the eyes are shut, from 0 to 1."""
        shut = any(-1e-6 <= time - start < BLINK_SECONDS - 1e-6 for start in self.blinks)
        return BLINK_DEPTH * shut

    def ears_at(self, time: float, points: Points) -> Points:
        """The points with each ear swung about its base; the amplitude is that of its far end."""
        scheme, moved = load_scheme("dog"), points.copy()
        swing = float(scheme.iod(points)) * np.sin(2 * np.pi * self.hertz * time)
        for region, amplitude in (("left_ear", self.left_ear), ("right_ear", -self.right_ear)):
            free = [point for point in scheme.regions[region] if point not in scheme.stable]
            base = [point for point in scheme.regions[region] if point in scheme.stable]
            arms = points[free] - points[base].mean(0)
            moved[free] += amplitude * swing * arms[:, ::-1] * (-1, 1) / np.hypot(*arms.T).max()
        return moved

    def camera_at(self, time: float, portrait: Portrait, size: tuple[int, int]) -> Points:
        """The 2 x 3 map from the portrait to a frame of (width, height) `size`."""
        phases = np.random.default_rng(self.seed).uniform(0, 2 * np.pi, 4)
        x, y, zoom, roll = np.sin(2 * np.pi * np.array([0.45, 0.33, 0.27, 0.4]) * time + phases)
        stored = np.array(portrait.image.shape[1::-1])
        scale = (size / stored).min()
        matrix = cv2.getRotationMatrix2D(
            (stored / 2).tolist(), self.roll * roll, scale * (1 + self.zoom * zoom)
        )
        iod = scale * float(load_scheme("dog").iod(portrait.points))
        matrix[:, 2] += (size - stored) / 2 + self.pan * iod * np.array([x, y])
        return matrix


def render_frames(
    portrait: Portrait, motion: Motion, times: Points, size: tuple[int, int]
) -> Iterator[Image]:
    """The RGB frames at those times."""
    noise = np.random.default_rng(motion.seed)
    for time in times:
        image, points = portrait.image, motion.ears_at(time, portrait.points)
        if np.abs(points - portrait.points).max() > 1e-3:
            image = warp_face(image, portrait.points, points, step=4)
        if closure := motion.closure_at(time):
            image = draw_lids(image, points, load_scheme("dog"), closure)
        matrix = motion.camera_at(time, portrait, size)
        image = cv2.warpAffine(image, matrix, size, borderMode=cv2.BORDER_REPLICATE)
        if motion.noise:
            grain = motion.noise * noise.standard_normal((*image.shape[:2], 1), np.float32)
            image = np.clip(image + grain + 0.5, 0, 255).astype(np.uint8)
        yield image


def render_clip(
    path: Path,
    portrait: Portrait | None = None,
    motion: Motion | None = None,
    *,
    seconds: float = 2.0,
    fps: float = 25.0,
    size: tuple[int, int] = (384, 384),
) -> Points:
    """Write a clip of a synthetic dog whose every movement is known.

    Args:
        path: The .mp4 to write; its frames are marked "synthetic".
        portrait: The face; by default an averaged beagle.
        motion: What the face and the camera do; by default only the camera moves.
        seconds: The clip's length.
        fps: Frames a second.
        size: (width, height) in pixels.

    Returns:
        The true (frame, point, xy) landmarks, in pixels.

    Examples:
        >>> import mien, pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     mien.simulate.render_clip(pathlib.Path(folder, "rex.mp4"), seconds=0.2).shape
        (5, 46, 2)
    """
    portrait, motion = portrait or Portrait.averaged(), motion or Motion()
    times = np.arange(round(seconds * fps)) / fps
    frames = (
        cv2.putText(
            image, "synthetic", (8, size[1] - 10), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255,) * 3
        )
        for image in render_frames(portrait, motion, times, size)
    )
    write_video(path, zip(times, frames, strict=True), fps=fps, quality=20)
    faces = np.array([motion.face_at(time, portrait.points) for time in times])
    cameras = np.array([motion.camera_at(time, portrait, size) for time in times])
    return faces @ cameras[:, :, :2].transpose(0, 2, 1) + cameras[:, None, :, 2]


def example_tracks() -> xr.Dataset:
    """Two seconds of exact landmarks: a dog turns by 20 degrees, and its left ear's tip swings.

    Returns:
        Tracks of one individual at 25 frames a second.

    Examples:
        >>> import mien
        >>> mien.simulate.example_tracks()["position"].shape
        (50, 2, 46, 1)
    """
    scheme, time = load_scheme("dog"), np.arange(50) / 25
    assert scheme.shape is not None
    x, y, z = np.tile(scheme.shape.T[:, None], (1, len(time), 1))
    y[:, scheme.points.index("left_ear_tip")] += 0.1 * np.sin(2 * np.pi * 2 * time)
    yaw = np.radians(np.linspace(-10, 10, len(time)))[:, None]
    position = 100 * np.stack([x * np.cos(yaw) - z * np.sin(yaw), y], axis=1) + 200
    return build_tracks(
        time=time, position=position[..., None], scheme=scheme, software="mien", source="example"
    )
