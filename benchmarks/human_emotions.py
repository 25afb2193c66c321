"""Score the shipped emotion network on FER+'s test split, without duplicates. About a minute."""

import sys

import cv2
import numpy as np
from human_common import HUMAN, face_points, read_ferplus

from mien.media.frames import Frame
from mien.models.assembly import load_model
from mien.models.human.emotions import EMOTIONS, Emotions
from mien.models.human.mesh import FITTED
from mien.models.interfaces import Face
from mien.models.options import TrackingOptions
from mien.stats.prediction import accuracy, class_scores, macro_f1
from mien.tracking.tracker import find_faces

MODEL = load_model(TrackingOptions("human", unit_model="off", emotion_model="off"))
NETWORK = Emotions(FITTED, MODEL.scheme)


def predict(grey, points):
    frame = Frame.from_rgb(cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB))
    return NETWORK(frame, Face(points, *[None] * 6), {})["emotions"].argmax()


def from_scratch(image):
    """As a photo, enlarged and padded, with nothing known of where the face is; -1 if not found."""
    large = np.pad(cv2.resize(image, (192, 192), interpolation=cv2.INTER_CUBIC), 64)
    faces = find_faces(Frame.from_rgb(cv2.cvtColor(large, cv2.COLOR_GRAY2RGB)), MODEL)
    return predict(large, faces[0].points) if faces else -1


def report(title, truth, predicted):
    scores = f"accuracy {accuracy(truth, predicted):.4f}, macro-F1 {macro_f1(truth, predicted):.3f}"
    print(f"{title}: {len(truth)} images, {scores}")


def main():
    split = read_ferplus(HUMAN / "ferplus")[sys.argv[1] if sys.argv[1:] else "PrivateTest"]
    scored = split.votes.argmax(1) < len(EMOTIONS)
    images, votes, label = (part[scored] for part in split)
    points = face_points(images, MODEL.landmarker)
    predicted, clear = np.array(list(map(predict, images, points))), label >= 0
    report("with a majority vote", label[clear], predicted[clear])
    print(class_scores(label[clear], predicted[clear]).set_axis(EMOTIONS).round(2))
    report("most votes, majority or not", votes.argmax(1), predicted)
    truth, found = label[clear][::3], np.array(list(map(from_scratch, images[clear][::3])))
    report(
        f"every third as a photo ({(found >= 0).mean():.1%} found)",
        truth[found >= 0],
        found[found >= 0],
    )


if __name__ == "__main__":
    main()
