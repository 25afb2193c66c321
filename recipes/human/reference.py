"""Label every third London photo with dlib's 68-point predictor, for `maps.py`.

It needs only dlib and NumPy, so it can run in an environment of its own.
"""

import argparse
from pathlib import Path

import dlib
import numpy as np


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("london", type=Path, help="the folder with neutral and smiling")
    parser.add_argument("predictor", help="shape_predictor_68_face_landmarks.dat")
    parser.add_argument("out", help="the .npz to write")
    arguments = parser.parse_args()
    detector, predictor = (
        dlib.get_frontal_face_detector(),
        dlib.shape_predictor(arguments.predictor),
    )
    points = {}
    for path in sorted(arguments.london.glob("*/*.jpg"))[::3]:
        image = dlib.load_rgb_image(str(path))
        shape = predictor(image, max(detector(image), key=lambda box: box.area()))
        points[path.name] = np.array([(point.x, point.y) for point in shape.parts()], float)
    np.savez(arguments.out, **points)


if __name__ == "__main__":
    main()
