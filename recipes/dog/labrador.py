"""Pose and draw the rigged Labrador ("Labrador Dog" by kenchoo, CC BY 4.0), with true landmarks.

Axes are those of a scheme's shape: x to the picture's right, y down, z away.
"""

import json
import struct
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from mien.simulate.meshes import rasterise, vertex_normals
from recipes.data import DATA

LANDMARKS = Path(__file__).with_name("labrador_landmarks.json")  # a vertex for each DogFLW point
IOD = 0.145  # in the model's units
MIDDLE = np.array([0.0, -0.42, -0.79])  # of the head
HIDDEN_BEHIND = 0.14  # IODs of flesh in front of a point that hide it
_TYPES = {5121: "u1", 5122: "i2", 5123: "u2", 5126: "f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
# The bones that move each part; the first is its pivot.
_BONES = {
    "left_ear": [f"Ear{i}.L" for i in range(1, 5)],
    "right_ear": [f"Ear{i}.R" for i in range(1, 5)],
    "jaw": ["Neck3.002"],
    "skull": ["Neck3", "Head", "Neck3.001"],
}


@dataclass(frozen=True)
class Posture:
    """Degrees, signed as `mien.head_pose` signs them. `muzzle` and `breadth` are factors."""

    yaw: float = 0.0
    pitch: float = 0.0
    roll: float = 0.0
    jaw: float = 0.0  # opening; about -14 shuts the mouth
    left_ear: tuple[float, float] = (0.0, 0.0)  # lifted outward, swung backward
    right_ear: tuple[float, float] = (0.0, 0.0)
    body: tuple[float, float] = (0.0, 0.0)  # the trunk's yaw and pitch against the head
    muzzle: float = 1.0
    breadth: float = 1.0
    ear_size: float = 1.0


class Rendering(NamedTuple):
    image: np.ndarray  # (row, column, rgb), black where there is no dog
    cover: np.ndarray  # (row, column), 0-1
    points: np.ndarray  # (point, xy) pixels
    visible: np.ndarray  # (point,)


class _Rig(NamedTuple):
    vertices: np.ndarray
    triangles: np.ndarray
    uv: np.ndarray
    texture: np.ndarray
    weights: dict
    pivots: dict


@cache
def rig():
    """The mesh less its hindquarters, read from the binary glTF file."""
    content = (DATA / "dog_model/labrador_dog.glb").read_bytes()
    (length,) = struct.unpack_from("<I", content, 12)
    scene, data = json.loads(content[20 : 20 + length]), content[28 + length :]

    def array(index):
        entry = scene["accessors"][index]
        view, kind = scene["bufferViews"][entry["bufferView"]], _TYPES[entry["componentType"]]
        width, size = _WIDTHS[entry["type"]], np.dtype(kind).itemsize
        offset, stride = view["byteOffset"] + entry["byteOffset"], view.get("byteStride")
        values = np.ndarray(
            (entry["count"], width), kind, data, offset, (stride or width * size, size)
        )
        return values / np.iinfo(kind).max if entry.get("normalized") else values

    mesh, skin = scene["meshes"][0]["primitives"][0], scene["skins"][0]
    vertices, uv, joints, shares = (
        array(mesh["attributes"][name])
        for name in ("POSITION", "TEXCOORD_0", "JOINTS_0", "WEIGHTS_0")
    )
    names = [scene["nodes"][node]["name"].rpartition("_")[0] for node in skin["joints"]]
    places = np.linalg.inv(array(skin["inverseBindMatrices"]).reshape(-1, 4, 4))[:, 3, :3]
    bones = {part: [names.index(bone) for bone in own] for part, own in _BONES.items()}
    triangles = array(mesh["indices"]).reshape(-1, 3).astype(np.intp)
    view = scene["bufferViews"][scene["images"][0]["bufferView"]]
    texture = np.frombuffer(data, "u1", view["byteLength"], view["byteOffset"])
    flip = np.array([1, -1, -1])
    weights = {part: (shares * np.isin(joints, own)).sum(1) for part, own in bones.items()}
    weights["body"] = 1 - sum(weights.values())
    for ear in ("left_ear", "right_ear"):  # the rig also ties some of the gums to the ears
        weights[ear] *= (np.abs(vertices[:, 0]) > 0.075) & (vertices[:, 2] < 0.79)
    pivots = {part: places[own[0]] * flip for part, own in bones.items()}
    return _Rig(
        vertices * flip,
        triangles[(vertices[triangles, 1:] > (-0.2, -0.3)).all((1, 2))],
        uv,
        cv2.imdecode(texture, cv2.IMREAD_COLOR_RGB),
        weights,
        pivots | {"body": pivots["skull"]},
    )


def _turn(yaw, pitch, roll=0.0):
    return Rotation.from_euler("xyz", [-pitch, -yaw, roll], degrees=True).as_matrix()


def posed(posture):
    """The (vertex, xyz) places in IOD, about the middle of the head."""
    vertices, _, _, _, weights, pivots = rig()
    moved = vertices.copy()
    (left_out, left_back), (right_out, right_back) = posture.left_ear, posture.right_ear
    turns = {
        "left_ear": posture.ear_size * _turn(0, -left_back, -left_out),
        "right_ear": posture.ear_size * _turn(0, -right_back, right_out),
        "jaw": _turn(0, -posture.jaw),
        "body": _turn(*posture.body),
    }
    for part, matrix in turns.items():
        arm = vertices - pivots[part]
        moved += weights[part][:, None] * (arm @ matrix.T - arm)
    moved -= MIDDLE
    moved[:, 2] += (posture.muzzle - 1) * np.minimum(moved[:, 2] + 0.04, 0)
    moved[:, 0] *= posture.breadth
    return moved @ _turn(posture.yaw, posture.pitch, posture.roll).T / IOD


def render(posture, size=256, iod=56.0, *, texture=None, light=(-0.3, -0.6, -0.7), shade=0.4):
    """The dog from 14 IODs away, its head in the middle of a square; `iod` is in pixels."""
    mesh, places = rig(), posed(posture)
    lit = vertex_normals(places, mesh.triangles) @ np.divide(light, np.linalg.norm(light))
    fine = 2 * size  # drawn large and shrunk, for smooth edges
    xy = places[:, :2] * (2 * iod * 14 / (14 + places[:, 2:])) + (fine - 1) / 2
    cover = rasterise(np.c_[xy, places[:, 2]], mesh.triangles, fine)
    maps = cover.picture(np.c_[1 + shade * (lit.clip(-0.3) - 0.6), places[:, 2] - 99])
    colours = cover.textured(mesh.texture if texture is None else texture, mesh.uv)
    image, mask = (
        cv2.resize(layer, (size, size), interpolation=cv2.INTER_AREA)
        for layer in (colours * maps[..., :1], (maps[..., 1] < 0).astype("f4"))
    )
    chosen = json.loads(LANDMARKS.read_text())
    columns, rows = xy[chosen].round().astype(int).clip(0, fine - 1).T
    farthest = cv2.dilate(maps[..., 1], None)[rows, columns] + 99
    visible = farthest > places[chosen, 2] - HIDDEN_BEHIND
    return Rendering(image.clip(0, 255).astype("u1"), mask, xy[chosen] / 2 - 0.25, visible)
