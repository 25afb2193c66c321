"""Make the demo's faces: each is the average of 24 DogFLW training photos of one breed."""

import json

import cv2
import numpy as np

import mien
from mien.io.labels import read_labels
from mien.media.frames import cut
from mien.media.windows import Window, window_around
from mien.simulate.portraits import FACES
from mien.simulate.warping import warp_face
from recipes.dog.sources import DOGFLW

BREEDS = {"beagle": "n02088364", "boston": "n02096585", "corgi": "n02113023"}
SIZE, PHOTOS, IODS_ACROSS = 384, 24, 4.2

scheme = mien.load_scheme("dog")
labelled = read_labels(DOGFLW / "crops_train.json", scheme)
points = {}
for breed, code in BREEDS.items():
    views = []
    for entry in labelled:
        face = entry.faces[0]
        if entry.group == code and np.isfinite(face).all():
            centre = face[list(scheme.eye_corners)].mean(0)
            side = IODS_ACROSS * float(scheme.iod(face))
            window = Window(*centre, side, window_around(face, scheme).roll)
            image = cut(entry.read(), window.matrix(SIZE), (SIZE, SIZE))
            views.append((image, window.to_unit(face) * SIZE - 0.5))
    typical = np.median([face for _, face in views], axis=0)
    views = sorted(views, key=lambda view: np.abs(view[1] - typical).mean())[:PHOTOS]
    assert len(views) == PHOTOS
    mean = np.median([face for _, face in views], axis=0)
    mean = (mean + mean[scheme.mirror] * (-1, 1) + (SIZE - 1, 0)) / 2
    average = np.mean([warp_face(image, face, mean) for image, face in views], axis=0)
    sharpened = average + 0.9 * (average - cv2.GaussianBlur(average, (0, 0), 2.5))
    picture = np.clip(128 + 1.2 * (sharpened - 122), 0, 255).astype(np.uint8)
    cv2.imwrite(str(FACES / f"{breed}.jpg"), picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])
    points[breed] = mean.round(2).tolist()
(FACES / "points.json").write_text(json.dumps(points) + "\n")
