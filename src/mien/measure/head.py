"""Fit the head's pose, and see the face in the head's own frame.

The camera is weak-perspective: picture = scale * (rotation @ shape)[:2] + shift. The scheme's mean
shape is adapted to each clip, since a muzzle of the wrong length turns a nod into an expression.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mien.core.scheme import Scheme

Array = NDArray[np.floating]

_CROSS = np.cross(np.eye(3), np.eye(3)[:, None]).reshape(3, 9)  # a vector to its product's matrix
SHAPE_FRAMES = 96  # spread over the clip; more change nothing
CHUNK_FRAMES = 4096  # bounds memory on long recordings
OUTLIER_IOD = 0.06  # a rigid point this far from its place counts half
FLAT_PRIOR = 3e-5  # pull of each turn toward frontal, where the points cannot tell
# How far, in IOD, an individual's point typically lies from the mean shape, and from symmetry.
OUTLINE_SPREAD, DEPTH_SPREAD, ASYMMETRY_SPREAD = 0.08, 0.25, 0.06
NEAR, OWN_SHARE = 0.6, 0.1  # points that near depart together, but for this share of the variance
# Trackers' errors last for many frames, so a clip counts as only a few independent views.
INDEPENDENT_VIEWS = 4
# In IOD. Believed more exactly, a still head's jitter and blinks would be explained as depth.
LEAST_RIGID_ERROR, LEAST_POINT_ERROR = 0.006, 0.012
MOST_FORESHORTENING = 0.5  # cos 60 degrees; undoing more would only magnify noise


@dataclass(frozen=True)
class Pose:
    """For each frame: pixels per IOD of the frontal head, a rotation, and a shift in pixels."""

    scale: Array
    rotation: Array
    shift: Array

    def angles(self) -> Array:
        """(frame, 3) yaw, pitch and roll in degrees.

        Positive: the nose turns to the subject's left, the nose rises, and the head tilts toward
        the subject's left shoulder (clockwise on screen).
        """
        return rotation_angles(self.rotation)


@dataclass(frozen=True)
class HeadFit:
    """The pose and the (point, xyz) head that were fitted to the points."""

    pose: Pose
    shape: Array
    points: Array

    @cached_property
    def frontal(self) -> Array:
        """(frame, point, xy) as seen from the front, in IOD."""
        frontal = np.empty(self.points.shape, np.float32)
        for start in range(0, len(frontal), CHUNK_FRAMES):
            rows = np.s_[start : start + CHUNK_FRAMES]
            pose = Pose(self.pose.scale[rows], self.pose.rotation[rows], self.pose.shift[rows])
            frontal[rows] = _unproject(self.points[rows].astype(float), pose, self.shape[:, 2])
        return frontal


def rotation_angles(rotation: Array) -> Array:
    """Yaw, pitch and roll, as in `Pose.angles`, of (..., 3, 3) rotations in the shape's axes."""
    yaw = np.arcsin(rotation[..., 2, 0].clip(-1, 1))
    pitch = -np.arctan2(rotation[..., 2, 1], rotation[..., 2, 2])
    roll = np.arctan2(rotation[..., 1, 0], rotation[..., 0, 0])
    return np.degrees(np.stack([yaw, pitch, roll], axis=-1))


def fit_head(
    points: Array, scheme: Scheme, weights: Array | None = None, shaping: ArrayLike = ()
) -> HeadFit:
    """Fit (frame, point, xy) pixels; missing points are NaN, and `weights` are (frame, point).

    The shape comes from the frames that `shaping` flags, or from all if it flags none.
    """
    present = np.isfinite(points[:, scheme.rigid, 0])
    weights = present * (np.float32(1) if weights is None else weights[:, scheme.rigid])
    some = np.flatnonzero(shaping) if np.any(shaping) else np.arange(len(points))
    some = some[:: -(-len(some) // SHAPE_FRAMES)]
    sample, turns = points[some].astype(float), scheme.shape is not None
    shape = _adapted_shape(sample, weights[some], scheme) if turns else _flat_shape(sample, scheme)
    poses = []
    for start in range(0, len(points), CHUNK_FRAMES):
        rows = np.s_[start : start + CHUNK_FRAMES]
        chunk = points[rows, scheme.rigid].astype(float)
        pose = _fit_pose(chunk, weights[rows], shape[scheme.rigid], turns=turns)
        poses.append((pose.scale, pose.rotation, pose.shift))
    return HeadFit(Pose(*map(np.concatenate, zip(*poses, strict=True))), shape, points)


def _fit_pose(
    points: Array, weights: Array, shape: Array, *, turns: bool = True, rounds: int = 7
) -> Pose:
    """Fit a (point, xyz) shape to each frame, robustly; `turns` allows yaw and pitch."""
    pose = _similarity(points, weights, shape)
    for _ in range(rounds):
        jacobian, residual, _ = _linearise(points, weights, shape, pose, turns)
        hessian, gradient = _normal_equations(jacobian, residual, pose)
        pose = _moved(pose, np.linalg.solve(hessian, gradient)[..., 0])
    return pose


def _similarity(points: Array, weights: Array, shape: Array) -> Pose:
    seen, flat = np.nan_to_num(points) @ (1, 1j), shape[:, :2] @ (1, 1j)
    share = weights / weights.sum(1, keepdims=True)
    centred = flat - (share @ flat)[:, None]
    factor = (share * seen * centred.conj()).sum(1) / (share * np.abs(centred) ** 2).sum(1)
    shift = (share * seen).sum(1) - factor * (share @ flat)
    roll = np.outer(np.angle(factor), (0, 0, 1))
    return Pose(np.abs(factor) + 1e-9, _rodrigues(roll), np.c_[shift.real, shift.imag])


def _rodrigues(vectors: Array) -> Array:
    cross = (vectors @ _CROSS).reshape(-1, 3, 3)
    angle = np.linalg.norm(vectors, axis=1)[:, None, None] / np.pi
    return np.eye(3) + np.sinc(angle) * cross + 0.5 * np.sinc(angle / 2) ** 2 * (cross @ cross)


def _linearise(
    points: Array, weights: Array, shape: Array, pose: Pose, turns: bool
) -> tuple[Array, Array, Array]:
    """Weighted derivatives by (pitch, yaw, roll, log scale, x, y), residuals, and weights."""
    turned = shape @ pose.rotation.mT
    residual = (points - pose.shift[:, None]) / pose.scale[:, None, None] - turned[..., :2]
    residual[weights == 0] = 0
    weight = np.sqrt(weights / (1 + np.square(residual).sum(-1) / OUTLIER_IOD**2))[..., None]
    x, y, z = np.moveaxis(turned, -1, 0)
    jacobian = np.zeros((*residual.shape, 6))
    if turns:
        jacobian[..., 1, 0], jacobian[..., 0, 1] = -z, z
    jacobian[..., 0, 2], jacobian[..., 1, 2] = -y, x
    jacobian[..., 3] = turned[..., :2]
    jacobian[..., 4:] = np.eye(2)
    frames = len(points)
    return (
        (jacobian * weight[..., None]).reshape(frames, -1, 6),
        (residual * weight).reshape(frames, -1, 1),
        weight,
    )


def _normal_equations(jacobian: Array, residual: Array, pose: Pose) -> tuple[Array, Array]:
    transposed = jacobian.mT
    hessian = transposed @ jacobian + np.diag([FLAT_PRIOR, FLAT_PRIOR, 1e-9, 1e-9, 0, 0])
    gradient = transposed @ residual
    facing = pose.rotation[:, :, 2]
    gradient[:, :2, 0] += FLAT_PRIOR * np.c_[facing[:, 1], -facing[:, 0]]
    return hessian, gradient


def _moved(pose: Pose, step: Array) -> Pose:
    step = step / np.maximum(1, 2 * np.abs(step[:, :4]).max(1, keepdims=True))
    return Pose(
        pose.scale * np.exp(step[:, 3]),
        _rodrigues(step[:, :3]) @ pose.rotation,
        pose.shift + pose.scale[:, None] * step[:, 4:],
    )


def _flat_shape(points: Array, scheme: Scheme) -> Array:
    """The median face with its eye corners at (-0.5, 0) and (0.5, 0), and no depth."""
    seen = points @ (1, 1j)
    right, left = (seen[:, [corner]] for corner in scheme.eye_corners)
    level = (seen - (right + left) / 2) / (left - right)
    flat = np.ma.median(np.ma.masked_invalid(np.stack([level.real, level.imag], axis=-1)), axis=0)
    return np.c_[np.ma.filled(flat, 0), np.zeros(len(flat))]


def _adapted_shape(points: Array, weights: Array, scheme: Scheme) -> Array:
    """The scheme's shape, bent toward what the head's turning reveals of this individual."""
    assert scheme.shape is not None
    rigid, prior = scheme.rigid, scheme.shape
    precision, rigid_precision = _shape_precisions(scheme)
    core, pose = _bundle_adjust(points[:, rigid], weights, prior[rigid], rigid_precision)
    shape = _triangulate(points, pose, prior, precision)
    shape[rigid] = core
    return shape / np.linalg.norm(np.subtract(*shape[list(scheme.eye_corners)]))


@lru_cache(maxsize=8)
def _shape_precisions(scheme: Scheme) -> tuple[Array, Array]:
    """The quadratic cost of departing from the mean shape: of all points, and of the rigid ones."""
    assert scheme.shape is not None
    count = len(scheme.points)
    distances = np.linalg.norm(scheme.shape[:, None] - scheme.shape, axis=-1)
    together = (1 - OWN_SHARE) * np.exp(-0.5 * (distances / NEAR) ** 2) + OWN_SHARE * np.eye(count)
    spreads = np.array([OUTLINE_SPREAD, OUTLINE_SPREAD, DEPTH_SPREAD])
    asymmetry = np.eye(3 * count) - np.kron(np.eye(count)[scheme.mirror], np.diag([-1, 1, 1]))
    whole = np.kron(np.linalg.inv(together), np.diag(spreads**-2)) + asymmetry / ASYMMETRY_SPREAD**2
    rows = (3 * np.array(scheme.rigid)[:, None] + np.arange(3)).ravel()
    return whole, np.linalg.inv(np.linalg.inv(whole)[np.ix_(rows, rows)])


def _doubt(mean_square_residual: Array, least_error: float) -> Array:
    """The variance of a clip's evidence. What moves by itself says little about depth."""
    return (mean_square_residual + least_error**2) / INDEPENDENT_VIEWS


def _triangulate(points: Array, pose: Pose, prior: Array, precision: Array) -> Array:
    """Each point's place in the head, the poses being known."""
    camera = pose.rotation[:, :2]
    offset = (points - pose.shift[:, None]) / pose.scale[:, None, None] - prior @ camera.mT
    present = np.isfinite(offset).all(-1)
    share = present / np.maximum(present.sum(0), 1)
    offset = np.nan_to_num(offset)
    blocks = np.einsum("tk,tij->kij", share, camera.mT @ camera)
    gradient = np.einsum("tk,tki->ki", share, offset @ camera)
    free = np.linalg.solve(blocks + 1e-4 * np.eye(3), gradient[..., None])[..., 0]
    misfit = (share * np.square(offset - free @ camera.mT).mean(-1)).sum(0)
    weight = 1 / _doubt(misfit, LEAST_POINT_ERROR)
    hessian = np.einsum("kl,kij->kilj", np.diag(weight), blocks).reshape(precision.shape)
    change = np.linalg.solve(hessian + precision, (weight[:, None] * gradient).ravel())
    return prior + change.reshape(-1, 3)


def _bundle_adjust(
    points: Array, weights: Array, prior: Array, precision: Array
) -> tuple[Array, Pose]:
    """Fit shape and poses together; the poses are eliminated by Schur complement."""
    shape, pose = prior, _fit_pose(points, weights, prior, rounds=5)
    frames, count = points.shape[:2]
    for _ in range(5):
        by_pose, residual, weight = _linearise(points, weights, shape, pose, turns=True)
        by_shape: Array = np.zeros((frames, count, 2, count, 3))
        own = np.arange(count)
        by_shape[:, own, :, own] = (weight[..., None] * pose.rotation[:, None, :2]).swapaxes(0, 1)
        by_shape = by_shape.reshape(frames, 2 * count, -1)
        hessian, gradient = _normal_equations(by_pose, residual, pose)
        coupling = by_pose.mT @ by_shape
        solved = np.linalg.inv(hessian) @ np.concatenate([gradient, coupling], axis=2)
        both = np.concatenate([residual, by_shape], axis=2)
        reduced = np.tensordot(by_shape, both, ((0, 1), (0, 1)))
        reduced = (reduced - np.tensordot(coupling, solved, ((0, 1), (0, 1)))) / frames
        # The misfit of the mean shape is no noise, so only the residuals' variation counts.
        penalty = precision * _doubt(residual.var(0).mean(), LEAST_RIGID_ERROR)
        pull = reduced[:, 0] - penalty @ (shape - prior).ravel()
        change = np.linalg.solve(reduced[:, 1:] + penalty, pull)
        shape = shape + change.reshape(-1, 3)
        pose = _moved(pose, solved[..., 0] - solved[..., 1:] @ change)
    return shape, pose


def _unproject(points: Array, pose: Pose, depth: Array) -> Array:
    """Where each point lies in the head's x and y, taking its depth as fixed."""
    seen = (points - pose.shift[:, None]) / pose.scale[:, None, None]
    seen -= depth[:, None] * pose.rotation[:, None, :2, 2]
    left, stretch, right = np.linalg.svd(pose.rotation[:, :2, :2])
    return seen @ (left / np.maximum(stretch, MOST_FORESHORTENING)[:, None]) @ right
