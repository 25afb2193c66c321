"""A dog's photo lifted into a solid head, which can turn and can move one part at a time.

The head is a relief: the photo, cut out, with a depth at each pixel. Its depths are the scheme's
with errors of their own, so that nothing that mien assumes about a head is exactly true of it.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import ClassVar, NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from mien.core.scheme import Scheme, load_scheme
from mien.media.frames import Image
from mien.media.windows import Points, window_around
from mien.simulate.portraits import Portrait
from mien.simulate.warping import close_eyes, draw_lids

SIDE, IOD = 320, 72.0  # pixels, of the flat head and of the pictures of it
CAMERA_DISTANCE, NECK_DEPTH = 10.0, 0.7  # IOD; the head turns about a point behind the eyes
MUZZLE_LENGTHS, DEPTH_ERROR = (0.6, 1.3), 0.15  # times the scheme's; IOD
PARTS = ("ear", "mouth", "brow", "lids")
_DOG = load_scheme("dog")
_MIDDLE = (SIDE - 1) / 2
_PIXELS = np.dstack(np.meshgrid(range(SIDE), range(SIDE))).astype(np.float32)
_RAY_DEPTHS = np.linspace(-2.4, 1.6, 14, dtype=np.float32) * np.float32(IOD)


class Placement(NamedTuple):
    """Where the head is: degrees, with the signs of `mien.head_pose`, and a shift in IOD."""

    yaw: float = 0.0
    pitch: float = 0.0
    roll: float = 0.0
    x: float = 0.0
    y: float = 0.0

    def rotation(self) -> Points:
        """From the head's axes to the camera's."""
        angles = -self.pitch, -self.yaw, self.roll
        return Rotation.from_euler("xyz", angles, degrees=True).as_matrix()


@dataclass(frozen=True, eq=False)
class SolidHead:
    """A flat RGBA picture, its (point, xy) landmarks, and each pixel's depth in pixels."""

    image: Image
    points: Points
    depth: Points
    scheme: ClassVar[Scheme] = _DOG

    @classmethod
    def lifted(cls, portrait: Portrait, seed: int = 0) -> "SolidHead":
        """Cut the head out of a near-frontal portrait; `seed` chooses its depths."""
        window = window_around(portrait.points, _DOG)
        window = window._replace(side=SIDE * float(_DOG.iod(portrait.points)) / IOD)
        blur = 0.4 * window.side / SIDE
        flat = cv2.warpAffine(
            cv2.GaussianBlur(portrait.image, (0, 0), blur),
            window.matrix(SIDE),
            (SIDE, SIDE),
            flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REFLECT,
        )
        points = window.to_unit(portrait.points) * SIDE - 0.5
        ears = [points[_DOG.regions[ear]] for ear in ("left_ear", "right_ear")]
        skull = points[[*_DOG.stable, *_DOG.regions["nose_mouth"], *_DOG.regions["left_eye"]]]
        cover = np.maximum.reduce([_cover(skull, 0.2), *(_cover(ear, 0.05) for ear in ears)])
        image = np.dstack([flat, (255 * cover).astype(np.uint8)])
        return cls(image, points, _relief(points, np.random.default_rng(seed)))

    @property
    def upright_ears(self) -> bool:
        """Whether the left ear's tip is above its base."""
        return bool(self._at("left_ear_tip")[1] < self._at("left_ear_inner_base")[1])

    def picture(self, placement: Placement, part: str = "", amount: float = 0.0) -> Image:
        """RGBA of the head with one of `PARTS` moved by `amount` IOD.

        The parts are the left ear, the lower jaw, the right brow and the lids of both eyes.
        """
        image = self.image
        if part == "lids":
            image = draw_lids(image, self.points, _DOG, self._closure(amount))
        elif part:
            source = _PIXELS - np.float32(amount * IOD) * self._fields[part]
            image = cv2.remap(image, source, None, cv2.INTER_LINEAR)
        return cv2.remap(image, _lookup(self, placement), None, cv2.INTER_LINEAR)

    def landmarks(self, placement: Placement, part: str = "", amount: float = 0.0) -> Points:
        """The true (point, xy) pixels in that `picture`."""
        points = self.points
        if part == "lids":
            points = close_eyes(points, _DOG, self._closure(amount))
        elif part:
            for _ in range(30):  # the picture is warped backward, so this inverts the warp
                shift = amount * IOD * _sampled(self._fields[part], points)
                points = (points + self.points + shift) / 2
        solid = np.c_[points - _MIDDLE, _sampled(self.depth, points)] @ placement.rotation().T
        seen = solid[:, :2] / (1 + solid[:, 2:] / (CAMERA_DISTANCE * IOD))
        return seen + _MIDDLE + IOD * np.array([placement.x, placement.y])

    def _at(self, *names: str) -> Points:
        return self.points[[_DOG.points.index(name) for name in names]].mean(0)

    def _closure(self, amount: float) -> float:
        gap = np.linalg.norm(np.subtract(*self.points[list(_DOG.lids[0])]))
        return min(float(amount * IOD / gap), 0.9)

    @cached_property
    def _fields(self) -> dict[str, Points]:
        """For each part, how the skin moves when the part's far end moves by one pixel."""
        ear = self.points[_DOG.regions["left_ear"]]
        base = self._at("left_ear_inner_base", "left_ear_outer_base")
        swing = (_PIXELS - base)[..., ::-1] * (-1, 1) / np.linalg.norm(ear - base, axis=1).max()
        eye = self.points[_DOG.regions["left_eye"]]
        swing *= (_cover(ear, 0.2) * (1 - _cover(eye, 0.1)))[..., None]
        lips = [self._at("right_mouth_corner"), self._at("upper_lip", "lower_lip")]
        across, down = np.transpose([*lips, self._at("left_mouth_corner")])
        below = (_PIXELS[..., 1] - np.interp(_PIXELS[..., 0], across, down)) / IOD
        aside = np.abs(_PIXELS[..., 0] - across[1]) / np.ptp(across)
        jaw = _ramp(below, 0, 0.1) * _ramp(aside, 0.7, 0.35)
        from_brow = np.linalg.norm(_PIXELS - self._at("right_inner_brow"), axis=-1) / IOD
        over_eye = (self._at("right_upper_lid")[1] - _PIXELS[..., 1]) / IOD
        brow = _ramp(from_brow, 0.32, 0.1) * _ramp(over_eye, 0, 0.12)
        fields = {"ear": swing, "mouth": jaw[..., None] * (0, 1), "brow": brow[..., None] * (0, -1)}
        return {part: field.astype(np.float32) for part, field in fields.items()}


def _ramp(values: Points, zero: float, one: float) -> Points:
    share = np.clip((values - zero) / (one - zero), 0, 1)
    return share * share * (3 - 2 * share)


def _cover(points: Points, margin: float) -> Points:
    """1 over the points' hull and `margin` IOD around it, with a soft edge."""
    hull, mask = cv2.convexHull(points.round().astype(np.int32)), np.zeros((SIDE, SIDE), np.uint8)
    cv2.fillConvexPoly(mask, hull, (255,))
    cv2.polylines(mask, [hull], True, (255,), round(2 * margin * IOD))
    return cv2.GaussianBlur(mask.astype(np.float32) / 255, (0, 0), 1 + 0.15 * margin * IOD)


def _sampled(field: Points, points: Points) -> Points:
    return cv2.remap(field, points[None].astype(np.float32), None, cv2.INTER_LINEAR)[0]


def _relief(points: Points, rng: np.random.Generator) -> Points:
    """A smooth surface near the points' depths, measured from the neck."""
    assert _DOG.shape is not None
    depths = _DOG.shape[:, 2].copy()
    depths[_DOG.regions["nose_mouth"]] *= rng.uniform(*MUZZLE_LENGTHS)
    for ear in ("left_ear", "right_ear"):
        depths[_DOG.regions[ear]] += rng.normal(0, DEPTH_ERROR)
    distances = np.linalg.norm(_PIXELS[2::4, 2::4, None] - points, axis=-1) / IOD
    weights = (distances**2 + 0.15**2) ** -3
    coarse = (weights @ depths / weights.sum(-1) - NECK_DEPTH) * IOD
    return cv2.GaussianBlur(cv2.resize(coarse.astype(np.float32), (SIDE, SIDE)), (0, 0), 4)


@lru_cache(maxsize=64)
def _lookup(head: SolidHead, placement: Placement) -> Points:
    """For each pixel of the picture, where its ray first meets the relief."""
    grid = _PIXELS[::2, ::2] + 0.5 - _MIDDLE - (IOD * np.array(placement[3:], np.float32))
    rotation = placement.rotation().astype(np.float32)
    origin = grid @ rotation[:2]
    direction = origin / np.float32(CAMERA_DISTANCE * IOD) + rotation[2]
    place, heading = origin[..., :2] + _MIDDLE, direction[..., :2].copy()

    def inside(depth: Points) -> Points:
        there = place + heading * depth[..., None]
        surface = cv2.remap(head.depth, there, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        return origin[..., 2] + direction[..., 2] * depth - surface

    entered = np.array([inside(depth) > 0 for depth in _RAY_DEPTHS[:, None, None]]).argmax(0)
    near, far = _RAY_DEPTHS[entered - 1], _RAY_DEPTHS[entered]
    before, after = inside(near), inside(far)
    for _ in range(3):  # false position
        depth = near + (far - near) * before / np.minimum(before - after, -1e-6)
        now = inside(depth)
        near, before = np.where(now > 0, near, depth), np.where(now > 0, before, now)
        far, after = np.where(now > 0, depth, far), np.where(now > 0, now, after)
    return cv2.resize(place + heading * depth[..., None], (SIDE, SIDE))
