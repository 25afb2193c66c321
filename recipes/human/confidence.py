"""Calibrate the mesh's confidences: writes confidence.toml. About 20 s.

Confidence is the chance that the error of a point or face is within 10% or 15% of IOD.
Without labels for spoiled pictures, the truth is the clean picture's mirror-averaged reading.
"""

import cv2
import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from mien.evaluate.accuracy import GOOD_POINT, point_errors
from mien.media.frames import Frame
from mien.models.assembly import load_model
from mien.models.human.mesh import head_of
from mien.models.options import TrackingOptions
from mien.simulate.spoiling import degrade
from mien.tracking.tracker import find_faces, settle
from recipes.human.common import HUMAN, NEUTRAL, SMILING, frame_of, recipe_parser, toml_array


def spoiled(image, points, iod, rng):
    """The picture partly covered, shrunk and degraded, and the factor by which it shrank."""
    image = image.copy()
    if rng.random() < 0.7:
        centre, reach = points[rng.integers(len(points))], iod * rng.uniform(0.2, 0.9, 2)
        colour = rng.integers(0, 256, 3).tolist()
        cv2.ellipse(image, np.int32(centre), np.int32(reach), 0, 0, 360, colour, -1)
    factor = min(1.0, np.exp(rng.uniform(np.log(10), np.log(120))) / iod)
    small = cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
    return Frame.from_rgb(degrade(small, rng)), factor


def readings(paths):
    fast, accurate = (
        load_model(TrackingOptions("human", size, unit_model="off", emotion_model="off"))
        for size in ("fast", "accurate")
    )
    rng = np.random.default_rng(0)
    for path in paths:
        frame = frame_of(path)
        for truth in find_faces(frame, accurate, thorough=False)[:1]:
            for _ in range(5):
                seen, factor = spoiled(frame.planes[0], truth.points, head_of(truth).scale, rng)
                x, y, side, roll = truth.next_window
                window = truth.window._make((x * factor, y * factor, side * factor, roll))
                face = settle(seen, window, fast, passes=2, tolerance=0.02)
                if face.presence > 0.5:
                    points = (face.points + 0.5) / factor - 0.5
                    yield face.extra["quality"], point_errors(points, truth.points, fast.scheme)


def fit(cues, good):
    return LogisticRegression(C=10, fit_intercept=False).fit(cues, good).coef_[0]


def main():
    out = recipe_parser(__doc__).parse_args().out
    paths = NEUTRAL[::3] + SMILING[1::3] + sorted((HUMAN / "pointing04").glob("*.jpg"))[::2]
    cues, errors = map(np.array, zip(*readings(paths), strict=True))
    good = errors.mean(1) < 15  # percent of IOD
    points = [fit(cues, point < GOOD_POINT) for point in errors.T]
    (out / "confidence.toml").write_text(
        "# From recipes/human/confidence.py: logistic weights of `quality_cues`.\n"
        + toml_array("face", fit(cues, good), 2)
        + toml_array("points", points, 2)
    )
    stated = expit(cues @ fit(cues, good))
    bands = pd.cut(stated, [0, 0.4, 0.6, 0.8, 0.9, 1])
    table = pd.DataFrame({"stated": stated, "good": good, "error": errors.mean(1)})
    print(table.groupby(bands, observed=True).mean().assign(faces=bands.value_counts()).round(2))


if __name__ == "__main__":
    main()
