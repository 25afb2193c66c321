"""What the action units are read from: the mesh network's own features, blendshapes and lengths.

The features are taken where the mesh puts brows, lids and lips, so they follow a turning head, and
they cost nothing: the network has computed them already.
"""

import numpy as np

from mien.media.windows import Points
from mien.models.human.mesh import head_of, textures_at
from mien.models.interfaces import Face

# Vertices of the mesh: the midline from the top down, then pairs of the right and the left side.
UPPER_SITES = [
    *(151, 9, 168, 197),
    *(69, 299, 107, 336, 105, 334, 70, 300),  # forehead and brows
    *(159, 386, 145, 374, 133, 362, 143, 372, 118, 347, 236, 456),  # lids, cheeks, sides of nose
]
LOWER_SITES = [
    *(164, 0, 13, 14, 17, 18, 199),
    *(129, 358, 205, 425, 61, 291, 212, 432, 39, 269, 181, 405, 204, 424),
]
SITES = np.array(UPPER_SITES + LOWER_SITES)
# From one vertex to another: across lids, between and under brows, down the nose; then the mouth.
_SPANS = [
    *((159, 145), (386, 374)),
    *((107, 336), (107, 133), (336, 362), (105, 33), (334, 263), (168, 2)),
    *((13, 14), (82, 87), (312, 317), (61, 291), (0, 13), (14, 17)),
    *((61, 13), (291, 13), (2, 0), (2, 152)),
]
SPANS = np.array(_SPANS)


def unit_cues(face: Face, blendshapes: np.ndarray) -> Points:
    """In one vector: features by site, blendshapes, spans seen from the front, the view's axis."""
    mesh, (rotation, scale) = face.extra["mesh"], head_of(face)
    textures = textures_at(face.extra, face.window, mesh[SITES, :2])
    spans = (mesh[SPANS[:, 1]] - mesh[SPANS[:, 0]]) @ rotation[:, :2] / scale
    # Blendshapes crowd near zero; their roots spread as lengths do.
    cues = [textures.ravel(), np.sqrt(blendshapes), spans.ravel(), rotation[2]]
    return np.concatenate(cues, dtype=np.float32)
