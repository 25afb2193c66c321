"""Print the dog scheme's symmetric 3-D mean shape, from DogFLW's training labels.

Only yaw is used: up and down, a hanging ear or an open jaw would pass for a nod. Photos of
different dogs give relative depths but not their scale, so that is set by MUZZLE_DEPTH.
"""

import numpy as np

import mien
from mien.io.labels import read_labels
from recipes.dog.sources import DOGFLW

MUZZLE_DEPTH = 0.9  # IOD from the eye corners to the foremost point, for a medium muzzle

scheme = mien.load_scheme("dog")
faces = np.array([entry.faces[0] for entry in read_labels(DOGFLW / "crops_train.json", scheme)])
seen = faces[np.isfinite(faces).all((1, 2))] @ (1, 1j)
right, left = (seen[:, [corner]] for corner in scheme.eye_corners)
level = (seen - (right + left) / 2) / (left - right)
# With the eye corners pinned, a turn slides each point sideways by depth x tan(yaw).
sideways = (level.real + level.real[:, scheme.mirror]) / 2
turn = sideways[:, scheme.rigid].mean(1)
turned = np.abs(turn) > np.median(np.abs(turn))
depth = -np.median(sideways[turned] / turn[turned, None], axis=0)
depth *= MUZZLE_DEPTH / -depth.min()
shape = np.c_[np.median(level[~turned].real, 0), np.median(level[~turned].imag, 0), depth]
shape = (shape + shape[scheme.mirror] * (-1, 1, 1)) / 2
rows = [f"[{x:.3f}, {y:.3f}, {z:.3f}]," for x, y, z in shape.round(3) + 0.0]
print(
    "shape = [", *("  " + " ".join(rows[i : i + 4]) for i in range(0, len(rows), 4)), "]", sep="\n"
)
