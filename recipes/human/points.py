"""Fit points.npz on LFPW's training photos, and write the human scheme's shape. About a minute.

Each photo is read as it is and mirrored, and both again small and degraded, as video is.
"""

import re
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from mien.core.scheme import BUILT_IN, load_scheme
from mien.evaluate.accuracy import point_errors
from mien.media.frames import Frame
from mien.media.images import read_image
from mien.media.windows import window_around
from mien.models.human import downloads
from mien.models.human.mesh import FITTED, MeshNetwork, mesh_maps, mesh_window, point_cues
from mien.models.human.points import OUTLINED, TEXTURED, PointShifts, roll_of
from mien.models.human.yunet import YuNet
from mien.simulate.spoiling import degrade
from recipes.human.common import NEUTRAL, frame_of, recipe_parser, toml_array

SCHEME, MAPS = load_scheme("human"), mesh_maps()
# The labels count from 1, and lie one more pixel right of and below the features at every size of
# face. The mesh, whose readings of a mirrored photo agree to 0.1 pixel, must not learn that.
LABEL_ORIGIN = 2
WORST_NME = 20  # beyond it the mesh has read another face
FORMS, FORM_PENALTY, TEXTURE_PENALTY = 60, 0.7, 500
# Lids and inner lips share one offset with their counterparts, or they would never close.
TIES = [*SCHEME.lids, (61, 67), (62, 66), (63, 65)]
FOLDS = 4


def read(network, frame, window):
    """The points' places on the mesh, the head's scale, and the cues."""
    for _ in range(2):
        window = mesh_window(network(frame, window).mesh)
    reading = network(frame, window)
    head, places = MAPS.head(reading.mesh), MAPS.points(reading.mesh)[:, :2]
    return places, head.scale, point_cues(reading, window, head, places)


def versions(image, truth, rng):
    for smallest_iod in (np.inf, rng.uniform(30, 90)):
        if (factor := smallest_iod / SCHEME.iod(truth)) < 1:
            image = cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
            truth = (truth + 0.5) * factor - 0.5
        image = image if np.isinf(smallest_iod) else degrade(image, rng)
        yield image, truth
        yield cv2.flip(image, 1), truth[SCHEME.mirror] * (-1, 1) + (image.shape[1] - 1, 0)


def examples(network, folder):
    """(photo's number, version's number, places, truth, scale, cues) of each usable reading."""
    rng = np.random.default_rng(0)
    for photo, path in enumerate(sorted(folder.glob("*.png"))):
        labels = np.loadtxt(path.with_suffix(".pts"), skiprows=3, max_rows=68) - LABEL_ORIGIN
        for version, (image, truth) in enumerate(versions(read_image(path), labels, rng)):
            window = window_around(truth, SCHEME)
            places, scale, cues = read(network, Frame.from_rgb(image), window)
            if point_errors(places, truth, SCHEME).mean() < WORST_NME:
                yield photo, version, places, truth, scale, cues


def least_distance(design, wanted, penalty):
    """Ridge weights for (face, xy, weight) `design`, reweighted toward the least mean distance."""
    weights, rows = np.ones((len(wanted), 1, 1), np.float32), design.reshape(-1, len(penalty))
    for _ in range(3):
        weighted = (design * weights).reshape(rows.shape).T
        solved = np.linalg.solve(weighted @ rows + np.diag(penalty), weighted @ wanted.ravel())
        distance = np.linalg.norm(design @ solved - wanted, axis=1)
        weights = (0.04 / np.maximum(distance, 0.01))[:, None, None].astype(np.float32)
    return solved


def fit(cues, wanted):
    """The shifts that come closest to the (face, point, xy) `wanted` ones."""
    rotation, frontal, textures = map(np.array, zip(*cues, strict=True))
    vertices = np.union1d(MAPS.blendshape_vertices, MAPS.pose_vertices)
    form = frontal[:, vertices].reshape(len(frontal), -1)
    mean_form, mean_texture, spread = form.mean(0), textures.mean(0), textures.std((0, 1))
    axes = np.linalg.svd(form - mean_form, full_matrices=False)[2][:FORMS]
    camera, roll = rotation[:, :2], np.array([roll_of(one) for one in rotation])

    def along(directions, values):
        return (directions[..., None] * values[:, None, None]).reshape(len(values), 2, -1)

    offsets, by_form = np.zeros((68, 3)), np.zeros((OUTLINED, 3, form.shape[1]))
    by_texture = np.zeros((len(TEXTURED), 2, len(spread)))
    rows = {point: row for row, point in enumerate(TEXTURED.tolist())}
    loners = [(point,) for point in range(68) if not any(point in tie for tie in TIES)]
    for group in map(list, TIES + loners):
        point = group[0]
        row = rows.get(point)
        # Off the jaw, a point keeps the mesh's depth, which these photos turn too little to better.
        parts = [(camera * (1, 1, point < OUTLINED), 1e-3)]
        if row is not None:
            standard = (textures[:, row] - mean_texture[row]) / spread
            parts.append((along(roll, standard), TEXTURE_PENALTY))
        if point < OUTLINED:
            parts.append((along(camera, (form - mean_form) @ axes.T), FORM_PENALTY))
        design = np.concatenate([part for part, _ in parts], axis=2, dtype=np.float32)
        penalty = np.concatenate([np.full(part.shape[2], value) for part, value in parts])
        solved = least_distance(design, wanted[:, group].mean(1), penalty)
        offsets[group], of_texture, of_form = np.split(solved, [3, 3 + 2 * len(spread)])
        if row is not None:
            by_texture[row] = of_texture.reshape(2, -1) / spread
        if point < OUTLINED:
            by_form[point] = of_form.reshape(3, -1) @ axes
    offsets[:OUTLINED] -= by_form @ mean_form
    bias = -np.vecdot(by_texture, mean_texture[:, None])
    return PointShifts(offsets, vertices, by_form.astype("f4"), by_texture.astype("f4"), bias)


def cross_validated(rows):
    """NME on the plain photos. A person's photos are neighbours, so the folds are blocks."""
    folds, errors = rows["photo"] * FOLDS // (rows["photo"].max() + 1), []
    for fold in range(FOLDS):
        seen = rows[folds != fold]
        shifts = fit(seen["cues"], np.stack(seen["wanted"]))
        for row in rows[(folds == fold) & (rows["version"] == 0)].itertuples():
            fitted, as_given = row.places + row.scale * shifts(row.cues), row.truth + 1
            pairs = (row.places, as_given), (fitted, as_given), (fitted, row.truth)
            errors.append([point_errors(*pair, SCHEME).mean() for pair in pairs])
    return pd.DataFrame(errors, columns=["unshifted", "shifted", "without the labels' pixel"])


def mean_shape(network, shifts):
    """Of London's neutral faces, which look into the camera."""
    detector, shapes = YuNet(downloads.weights_path(downloads.YUNET)), []
    for frame in map(frame_of, NEUTRAL):
        cues = read(network, frame, detector(frame, thorough=False)[0])[2]
        shape = MAPS.points(cues.frontal) + shifts.on_head(cues.frontal)
        shape[TEXTURED, :2] += shifts.by_looks(cues.textures)
        shape -= shape[list(SCHEME.eye_corners)].mean(0)
        shapes.append(shape / SCHEME.iod(shape))
    mean = np.mean(shapes, axis=0)
    return (mean + mean[SCHEME.mirror] * (-1, 1, 1)) / 2


def main():
    parser = recipe_parser(__doc__)
    parser.add_argument("lfpw", type=Path, help="the folder that holds trainset")
    arguments = parser.parse_args()
    out, network = arguments.out, MeshNetwork(downloads.weights_path(downloads.MESH))
    columns = ["photo", "version", "places", "truth", "scale", "cues"]
    rows = pd.DataFrame(examples(network, arguments.lfpw / "trainset"), columns=columns)
    rows["wanted"] = (rows["truth"] - rows["places"]) / rows["scale"]
    shifts = fit(rows["cues"], np.stack(rows["wanted"]))
    np.savez_compressed(out / "points.npz", **vars(shifts))
    shape = toml_array("shape", mean_shape(network, shifts), 3)
    text = re.sub(r"(?ms)^shape = \[.*?^\]\n", shape, SCHEME.text)
    (BUILT_IN["human"] if out == FITTED else out / "human.toml").write_text(text)
    print("NME in cross-validation:", cross_validated(rows).mean().round(2).to_dict())


if __name__ == "__main__":
    main()
