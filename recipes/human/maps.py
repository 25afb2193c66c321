"""Fit mesh.toml on the London photos, and write action_face.npz.

The reference is what `reference.py` writes: dlib's 68 points on every third photo. London's own
189 points play no part, so they can test the result.
"""

import itertools
import json
import re

import cv2
import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from mien.core.scheme import load_scheme
from mien.media.frames import Frame
from mien.models.human import downloads
from mien.models.human.mesh import (
    CORNERS,
    EYEBALL_RADIUS,
    IRISES,
    MeshMaps,
    MeshNetwork,
    mesh_window,
)
from mien.models.human.yunet import YuNet
from recipes.human.common import (
    HUMAN,
    NEUTRAL,
    SMILING,
    frame_of,
    ict_unit_shapes,
    recipe_parser,
    toml_array,
)

# Points on an edge must stay on it, or lids and lips would never close. The subject's right half.
EDGES = {
    range(9): [127, 234, 93, 132, 58, 172, 136, 150, 149, 176, 148, 152],
    (37, 38): [33, 246, 161, 160, 159, 158, 157, 173, 133],
    (40, 41): [33, 7, 163, 144, 145, 153, 154, 155, 133],
    (49, 50, 51): [61, 185, 40, 39, 37, 0],
    (57, 58, 59): [61, 146, 91, 181, 84, 17],
    (60, 61, 62): [78, 191, 80, 81, 82, 13],
    (66, 67): [78, 95, 88, 178, 87, 14],
    (36,): [33, 33],
    (39,): [133, 133],
    (48,): [61, 61],
}
OBJ = (HUMAN / "mediapipe/canonical_face_model.obj").read_text().splitlines()
CANONICAL = np.array([line.split()[1:] for line in OBJ if line[:2] == "v "], float) * (1, -1, -1)
CANONICAL /= np.linalg.norm(CANONICAL[33] - CANONICAL[263])
TRIANGLES = np.array([re.findall(r" (\d+)/", line) for line in OBJ if line[:2] == "f "], int) - 1
MIRROR = np.r_[KDTree(CANONICAL).query(CANONICAL * (-1, 1, 1))[1], 473, 476, 475, 474, 477]
MIRROR = np.r_[MIRROR, 468, 471, 470, 469, 472]


def read_mesh(network, detector, path):
    frame = frame_of(path)
    first = network(frame, detector(frame, thorough=False)[0])
    return network(frame, mesh_window(first.mesh)).mesh


def fit_points(meshes, targets, mirror):
    """The best place between two neighbouring vertices for each point, alike on both sides."""
    meshes = np.concatenate([meshes, meshes[:, MIRROR]])[..., :2]
    targets = np.concatenate([targets, targets[:, mirror]])
    candidates = {i: list(itertools.pairwise(line)) for ids, line in EDGES.items() for i in ids}
    between, share = np.zeros((68, 2), int), np.zeros(68)
    for point in [*range(9), *range(17, 22), *range(27, 34), *range(36, 42), *candidates]:
        near = np.linalg.norm(meshes - targets[:, [point]], axis=2).mean(0)[:468].argsort()[:8]
        pairs = np.array(candidates.get(point) or list(itertools.combinations(near, 2)))
        if mirror[point] == point:
            middle = (
                near[MIRROR[near] == near][:2] if point not in candidates else pairs[-1, [1, 1]]
            )
            pairs = np.array([middle[[0, -1]]])
        along = meshes[:, pairs[:, 1]] - meshes[:, pairs[:, 0]]
        wanted = targets[:, [point]] - meshes[:, pairs[:, 0]]
        shares = ((along * wanted).sum((0, 2)) / (np.square(along).sum((0, 2)) + 1e-9)).clip(0, 1)
        best = np.square(wanted - shares[:, None] * along).sum((0, 2)).argmin()
        between[mirror[point]], between[point] = MIRROR[pairs[best]], pairs[best]
        share[[point, mirror[point]]] = shares[best]
    return between, share


def nodded(frame, mesh, degrees):
    """The photo as a skin on its own mesh, turned about the x axis; and that mesh."""
    turned = Rotation.from_euler("x", -degrees, degrees=True).apply(mesh - mesh.mean(0))
    turned += mesh.mean(0)
    owner = np.full((frame.height, frame.width), -1, np.int32)
    for index in np.argsort(-turned[TRIANGLES, 2].mean(1)).tolist():
        cv2.fillConvexPoly(owner, np.int32(16 * turned[TRIANGLES[index], :2]), index, shift=4)
    corners = np.dstack([turned[TRIANGLES, :2], np.ones(TRIANGLES.shape)])
    affines = np.linalg.pinv(corners) @ mesh[TRIANGLES, :2]
    (y, x), lookup = np.nonzero(owner >= 0), np.full((*owner.shape, 2), -5, np.float32)
    lookup[y, x] = np.einsum("ni,nij->nj", np.c_[x, y, np.ones(len(x))], affines[owner[y, x]])
    image = cv2.remap(frame.planes[0], lookup, None, cv2.INTER_LINEAR, borderValue=(128,) * 3)
    return Frame.from_rgb(image), turned


def pitch_gain(network, maps, meshes):
    nods, slopes = (-30, -15, 15, 30), []
    for path in NEUTRAL[::5]:
        renders = [nodded(frame_of(path), meshes[path.name], nod) for nod in nods]
        read = [network(frame, mesh_window(mesh)).mesh for frame, mesh in renders]
        slopes.append(np.polyfit(nods, [maps.angles(maps.head(mesh))[1] for mesh in read], 1)[0])
    return np.mean(slopes)


def eyeballs(maps, meshes):
    """Where the eyes pivot, given that these people look into the camera."""
    offsets = []
    for mesh in meshes:
        rotation, scale = maps.head(mesh)
        pivots = (mesh[IRISES] - mesh[CORNERS].mean(1)) / scale + (0, 0, EYEBALL_RADIUS)
        offsets.append(pivots @ rotation)
    mean = np.mean(offsets, axis=0)
    return (mean + mean[::-1] * (-1, 1, 1)) / 2


def makers_tables():
    text = (HUMAN / "mediapipe/geometry_pipeline_metadata_landmarks.pbtxt").read_text()
    vertices, weights = np.array(re.findall(r"id: (\d+) weight: ([\d.]+)", text), float).T
    vertices, weights = vertices.astype(int), weights / weights.sum()
    blendshapes = json.loads((HUMAN / "mediapipe/blendshapes.json").read_text())
    return {
        "pose_vertices": vertices,
        "pose_weights": weights,
        "pose_shape": CANONICAL[vertices] - weights @ CANONICAL[vertices],
        "blendshape_vertices": blendshapes["input_landmarks"],
        "blendshape_names": blendshapes["names"],
    }


def write_action_face(out):
    neutral, shapes = ict_unit_shapes()
    flat = {name: shape[:, :2].round(4) for name, shape in {"neutral": neutral, **shapes}.items()}
    np.savez_compressed(out / "action_face.npz", **flat)


def main():
    parser = recipe_parser(__doc__)
    parser.add_argument("reference", help="an .npz of (68, xy) points under each photo's name")
    arguments = parser.parse_args()
    write_action_face(out := arguments.out)
    scheme, reference = load_scheme("human"), np.load(arguments.reference)
    network = MeshNetwork(downloads.weights_path(downloads.MESH))
    detector = YuNet(downloads.weights_path(downloads.YUNET))
    paths = NEUTRAL + [path for path in SMILING if path.name in reference]
    meshes = {path.name: read_mesh(network, detector, path) for path in paths}
    seen, targets = (np.array([each[name] for name in reference]) for each in (meshes, reference))
    between, share = fit_points(seen, targets, scheme.mirror)
    table = {"between": between, "share": share, "mirror": MIRROR, **makers_tables()}
    maps = MeshMaps(**table, pitch_gain=1.0, eyeballs=None)
    neutral = [meshes[path.name] for path in NEUTRAL]
    table |= {"pitch_gain": pitch_gain(network, maps, meshes), "eyeballs": eyeballs(maps, neutral)}
    (out / "mesh.toml").write_text(
        "# From recipes/human/maps.py. The pose and blendshape tables are MediaPipe's"
        " (Apache-2.0).\n" + "".join(toml_array(*item) for item in table.items())
    )
    errors = np.linalg.norm([maps.points(mesh)[:, :2] for mesh in seen] - targets, axis=2)
    print(f"distance from the reference: {100 * (errors.T / scheme.iod(targets)).mean():.2f}% IOD")
    print(f"pitch gain: {table['pitch_gain']:.3f}")


if __name__ == "__main__":
    main()
