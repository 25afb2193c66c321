"""How often dogs, cats and horses are tracked as people, on data that no recipe has seen.

Usage: human_or_animal.py [FOLDER], where pictures of the faces are saved: some may be real people.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from common import DATA, DOGFLW

import mien
from mien.io.labels import read_labels
from mien.media.frames import Frame
from mien.media.video import read_frames
from mien.media.windows import overlap, window_around
from mien.tracking.tracker import find_faces

OPTIONS = {"species": "human", "unit_model": "off", "emotion_model": "off", "flow": "off"}
DOG, HUMAN = mien.load_scheme("dog"), mien.load_scheme("human")


def save(name, frame, window):
    for folder in sys.argv[1:]:
        crop = frame.view(window._replace(side=2 * window.side).matrix(160), (160, 160))
        cv2.imwrite(str(Path(folder, f"{name}.png")), crop[..., ::-1])


def photos(name):
    model, entries, taken = mien.load_model(**OPTIONS), read_labels(DOGFLW / f"{name}.json", DOG), 0
    for entry in entries:
        frame, head = Frame.from_rgb(entry.read()), window_around(entry.faces[0], DOG)
        on_dog = [f for f in find_faces(frame, model) if overlap(f.next_window, head) > 0.7]
        for face in on_dog[:1]:
            save(f"{name} {entry.path.stem}", frame, face.next_window)
            taken += 1
    print(f"DogFLW's {name}: {taken} of {len(entries)} dogs taken for people")


def clips():
    names = pd.read_csv(DATA / "dog_clips/SOURCES.tsv", sep="\t").query("split == 'test'")["file"]
    frames, taken = 0, {}
    for path in (DATA / "dog_clips" / name for name in names):
        tracks = mien.detect(path, **OPTIONS)
        confidence = tracks["face_confidence"].values
        frames += len(confidence)
        if seen := int(np.isfinite(confidence).any(1).sum()):
            taken[path.stem] = seen
            record, who = np.unravel_index(np.nanargmax(confidence), confidence.shape)
            (frame,) = read_frames(path, indices=[tracks["frame"].values[record]])
            save(
                path.stem,
                frame,
                window_around(tracks["position"].values[record, ..., who].T, HUMAN),
            )
    print(f"test clips with a person: {len(taken)} of {len(names)}")
    print(f"frames with one: {sum(taken.values())} of {frames}", taken)


if __name__ == "__main__":
    photos("photos_test")
    photos("crops_test")
    clips()
