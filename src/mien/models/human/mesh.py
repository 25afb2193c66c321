"""MediaPipe's 478-point mesh as a landmarker, and what it says of the head: 68 points, pose, gaze.

Axes are those of a scheme's shape: x to the picture's right, y down, z away.
"""

import math
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from mien.core.scheme import Scheme
from mien.measure.geometry import POSE_SIGNS
from mien.measure.head import rotation_angles
from mien.media.frames import Frame, Image
from mien.media.windows import Points, Window
from mien.models.human.lite import LiteNetwork
from mien.models.human.points import TEXTURED, PointCues, PointShifts
from mien.models.interfaces import Face, Readings, Signal

VERTICES = 478
EYE_CORNERS = (33, 263)
SIZE = 256  # the network sees this many pixels, two thirds of them from forehead to chin
FACE_SHARE = 2 / 3
# Windows frame brows to chin, as for every landmarker: this part of what the network sees.
INNER, DROP = 160, 14
_LEFT, _TOP = (SIZE - INNER) // 2, (SIZE - INNER) // 2 + DROP
# The network's tensors of (32, 32, 64) and (16, 16, 128) that describers read, over all it sees.
TEXTURES = {"textures_fine": 344, "textures_coarse": 358}
_OPPOSITE = np.array([(1, 1), (0, 1), (1, 0), (0, 0)], np.float32)  # to each corner of a cell


class MeshReading(NamedTuple):
    """What the mesh network made of a window."""

    mesh: Points  # (vertex, xyz) in the picture's pixels; z points away from the camera
    logit: float  # that there is a face
    crop: Image
    textures: dict[str, np.ndarray]


class MeshNetwork:
    """Reads a window of a frame."""

    def __init__(self, task: Path) -> None:
        self._network = LiteNetwork(task, "face_landmarks_detector", list(TEXTURES.values()))

    def __call__(self, frame: Frame, window: Window) -> MeshReading:
        matrix = window.matrix(INNER)
        matrix[:, 2] -= matrix[:, :2] @ (_LEFT, _TOP)
        image = frame.view(matrix, (SIZE, SIZE))
        mesh, logit, *inner = self._network(image, 1 / 255)
        mesh = mesh.reshape(VERTICES, 3)
        # The network counts from the corner of the first pixel, not from its centre.
        flat = (mesh[:, :2] - 0.5) @ matrix[:, :2].T + matrix[:, 2]
        mesh = np.column_stack([flat, mesh[:, 2] * (window.side / INNER)])
        textures = {name: tensor[0] for name, tensor in zip(TEXTURES, inner, strict=True)}
        crop = image[_TOP : _TOP + INNER, _LEFT : _LEFT + INNER]
        return MeshReading(mesh, logit.item(), crop, textures)


def textures_at(textures: Mapping[str, np.ndarray], window: Window, points: Points) -> Points:
    """The (point, channel) values of all `TEXTURES` at points of the picture."""
    share = (window.to_unit(points) * INNER + (_LEFT, _TOP)).astype(np.float32) / SIZE
    values = []
    for cells in (textures[name] for name in TEXTURES):
        side = len(cells)
        within, corner = np.modf((share * side - 0.5).clip(0, side - 1.001))
        around = cells.reshape(side * side, -1)[
            corner.astype(int) @ [[1], [side]] + (0, 1, side, side + 1)
        ]
        weights = np.abs(within[:, None] - _OPPOSITE).prod(2)
        values.append((weights[:, None] @ around)[:, 0])
    return np.hstack(values)


def mesh_window(mesh: Points) -> Window:
    """The window through which the network sees this face as it saw those that it learned from."""
    dx, dy, _ = (mesh[EYE_CORNERS[1]] - mesh[EYE_CORNERS[0]]).tolist()
    roll = math.atan2(dy, dx)
    axes = np.array([[math.cos(roll), math.sin(roll)], [-math.sin(roll), math.cos(roll)]])
    level = axes @ mesh[:, :2].T
    low, high = level.min(1), level.max(1)
    pixel = float((high - low).max()) / (FACE_SHARE * SIZE)
    x, y = (((low + high) / 2 + (0, DROP * pixel)) @ axes).tolist()
    return Window(x, y, INNER * pixel, roll)


FITTED = Path(__file__).parents[1] / "weights" / "human"
# The mesh's vertices: each eye's corners, the middles of its lids, and its iris. Right eye first.
CORNERS, LIDS, IRISES = [[33, 133], [263, 362]], [[159, 145], [386, 374]], [468, 473]
EYEBALL_RADIUS = 10.5 / 90  # mm from the pupil to the eye's pivot, over mm of IOD
SHUT_BELOW = 0.04  # IOD between the lids; open eyes have about 0.1
GAZE_SIGNS = "yaw: to the subject's left; pitch: up; zero: into the camera"


class MeshHead(NamedTuple):
    """picture = scale * rotation @ frontal + shift, with `scale` in pixels per typical IOD."""

    rotation: Points
    scale: float


@dataclass(frozen=True)
class MeshMaps:
    """The contents of mesh.toml, which recipes/human/maps.py fits."""

    between: np.ndarray  # (point, 2): the vertices that each of the 68 points lies between
    share: Points  # (point,): how far toward the second
    mirror: np.ndarray  # (vertex,)
    pose_vertices: np.ndarray
    pose_weights: Points
    pose_shape: Points  # (pose vertex, xyz) in IOD, centred by the weights
    pitch_gain: Points  # degrees that the mesh nods for each true degree
    eyeballs: Points  # (eye, xyz) in IOD, from the middle of the eye's corners
    blendshape_vertices: np.ndarray
    blendshape_names: np.ndarray

    def points(self, mesh: Points) -> Points:
        """The 68 points' (point, xyz) places on a (vertex, xyz) mesh, before `PointShifts`."""
        first, second = mesh[self.between.T]
        return first + self.share[:, None] * (second - first)

    def head(self, mesh: Points) -> MeshHead:
        """Weighted Procrustes fit of the average face to the parts that expression moves least."""
        weighted = self.pose_weights[:, None] * self.pose_shape
        left, stretch, right = np.linalg.svd(mesh[self.pose_vertices].T @ weighted)
        return MeshHead(left @ right, float(stretch.sum() / np.vdot(weighted, self.pose_shape)))

    def angles(self, head: MeshHead) -> Points:
        """Yaw, pitch and roll in degrees."""
        return rotation_angles(head.rotation) / (1, float(self.pitch_gain), 1)

    def gaze(self, mesh: Points, head: MeshHead) -> Points:
        """Yaw and pitch of the eyes in degrees from the camera; NaN while both are shut."""
        gaps = (mesh[LIDS][:, 1] - mesh[LIDS][:, 0]) @ head.rotation[:, 1]
        is_open = gaps > SHUT_BELOW * head.scale
        if not is_open.any():
            return np.full(2, np.nan)
        pivots = mesh[CORNERS].mean(1) + head.scale * self.eyeballs @ head.rotation.T
        x, y, _ = (mesh[IRISES] - pivots)[is_open].mean(0) / (head.scale * EYEBALL_RADIUS)
        toward_camera = math.sqrt(max(1 - x * x - y * y, 0))
        return np.degrees(
            [math.atan2(x, toward_camera), math.atan2(-y, math.hypot(x, toward_camera))]
        )


def read_fitted(name: str) -> dict[str, np.ndarray]:
    """The arrays in one of the bundled TOML files."""
    table = tomllib.loads((FITTED / name).read_text(encoding="utf-8"))
    return {key: np.array(value) for key, value in table.items()}


@cache
def mesh_maps() -> MeshMaps:
    """The bundled maps."""
    return MeshMaps(**read_fitted("mesh.toml"))


@cache
def point_shifts() -> PointShifts:
    """The bundled shifts."""
    with np.load(FITTED / "points.npz") as arrays:
        return PointShifts(**arrays)


def point_cues(reading: MeshReading, window: Window, head: MeshHead, places: Points) -> PointCues:
    """What shifts the 68 points from their `places` on the mesh."""
    maps = mesh_maps()
    centred = reading.mesh - maps.pose_weights @ reading.mesh[maps.pose_vertices]
    textures = textures_at(reading.textures, window, places[TEXTURED])
    return PointCues(head.rotation, centred @ (head.rotation / head.scale), textures)


def person_cues(textures: Mapping[str, np.ndarray]) -> Points:
    """What tells skin from fur: the mean textures of 4 x 4 parts of the face."""
    return textures["textures_coarse"][2:14, 2:14].reshape(4, 3, 4, 3, -1).mean((1, 3)).ravel()


def quality_cues(logit: float, head: MeshHead) -> Points:
    """What foretells the points' error: the network's own doubt, a turned head, a small face."""
    turned = 1 - head.rotation[2, 2]
    return np.array([1.0, logit / 10, turned, 20 / max(head.scale, 1.0)])


class MeshLandmarker:
    """With `mirrored`, each reading is averaged with that of the mirror image."""

    slack = 0.04  # see `Model.slack`; the mesh then differs by less than its own jitter

    def __init__(self, task: Path, scheme: Scheme, *, mirrored: bool = False) -> None:
        self._maps, self._shifts, self._network = mesh_maps(), point_shifts(), MeshNetwork(task)
        self._mirrored, self._counterparts = mirrored, scheme.mirror
        self._calibration = read_fitted("confidence.toml")
        with np.load(FITTED / "person.npz") as person:
            self._person_weights, self._person_bias = person["weights"], float(person["bias"])

    def __call__(self, frame: Frame, window: Window) -> Face:
        (mesh, logit, crop, textures), head, points = self._read(frame, window)
        if self._mirrored:
            other_mesh, other_logit, other_points = self._in_mirror(frame, window)
            mesh, logit = (mesh + other_mesh) / 2, (logit + other_logit) / 2
            head, points = self._maps.head(mesh), (points + other_points) / 2
        # The network's own logit is as high for many dogs and cats as for people.
        person = float(self._person_weights @ person_cues(textures)) + self._person_bias
        cues, presence = quality_cues(logit, head), float(expit(min(logit, person)))
        in_view = ((points > -0.5) & (points < (frame.width - 0.5, frame.height - 0.5))).all(1)
        confidence = presence * in_view * expit(self._calibration["points"] @ cues)
        whole = presence * float(in_view.mean() * expit(self._calibration["face"] @ cues))
        extra = {"mesh": mesh, "rotation": head.rotation, "scale": np.array(head.scale)}
        extra |= {"quality": cues, **textures}
        return Face(points, confidence, presence, whole, window, crop, mesh_window(mesh), extra)

    def reread(self, frame: Frame, face: Face) -> Face:
        """Average the 68 points with the mirror image's. The mesh stays as in a video."""
        if self._mirrored:
            return face
        return replace(face, points=(face.points + self._in_mirror(frame, face.window)[2]) / 2)

    def _read(self, frame: Frame, window: Window) -> tuple[MeshReading, MeshHead, Points]:
        reading = self._network(frame, window)
        head, places = self._maps.head(reading.mesh), self._maps.points(reading.mesh)[:, :2]
        shifts = self._shifts(point_cues(reading, window, head, places))
        return reading, head, places + head.scale * shifts

    def _in_mirror(self, frame: Frame, window: Window) -> tuple[Points, float, Points]:
        """The mesh, logit and 68 points of the mirror image, turned back."""
        flip = np.array([-1, 1, 1])
        mirror_image = replace(frame, to_stored=frame.to_stored * flip)
        reading, _, points = self._read(
            mirror_image, window._replace(x=-window.x, roll=-window.roll)
        )
        mesh = reading.mesh[self._maps.mirror] * flip
        return mesh, reading.logit, points[self._counterparts] * flip[:2]


def head_of(face: Face) -> MeshHead:
    """The head that `MeshLandmarker` fitted to this face."""
    return MeshHead(face.extra["rotation"], float(face.extra["scale"]))


class MeshOutputs:
    """Head pose, gaze, blendshapes and, if asked, the mesh itself."""

    def __init__(self, task: Path, *, keep_mesh: bool = False) -> None:
        self._maps, self._blendshapes = mesh_maps(), LiteNetwork(task, "face_blendshapes")
        angles, names = ["yaw", "pitch", "roll"], self._maps.blendshape_names.tolist()
        self.signals = {
            "head_pose": Signal("angle", angles, "degrees", {"positive": POSE_SIGNS}),
            "gaze": Signal("gaze_angle", angles[:2], "degrees", {"positive": GAZE_SIGNS}),
            "blendshapes": Signal("blendshape", names, "weight, 0-1"),
        }
        if keep_mesh:
            vertices = [str(number) for number in range(VERTICES)]
            self.signals["mesh"] = Signal("vertex", vertices, "pixels", axes=("x", "y", "z"))

    def __call__(self, frame: Frame, face: Face, earlier: Readings) -> Readings:
        mesh, head = face.extra["mesh"], head_of(face)
        # Levelled, so that a tilted head or camera does not read as an expression.
        level = face.next_window.to_unit(mesh[self._maps.blendshape_vertices, :2])
        return {
            "head_pose": self._maps.angles(head),
            "gaze": self._maps.gaze(mesh, head),
            "blendshapes": self._blendshapes(level)[0],
            **({"mesh": mesh} if "mesh" in self.signals else {}),
        }
