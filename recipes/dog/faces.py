"""Let the teachers label every face, and keep the labels as arrays with a row for each."""

import zlib
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

import mien
from mien.core.files import pictures_in
from mien.media.frames import Frame
from mien.media.images import read_image
from mien.media.video import read_frames
from mien.media.windows import Window, overlap, window_around
from mien.tracking.tracker import settle
from recipes.data import DATA
from recipes.dog import sources, teacher
from recipes.dog.sources import DOG

FRAME_LABELS = Path(__file__).parents[2] / "benchmarks/labels/frames.csv"
SURE = 0.5  # the small network's confidence from which the first teacher can be trusted
SMALLEST = 40  # pixels
COPY = 0.85  # likeness to a reserved face; renamed copies of test photos read 0.92 or more


def is_good(face):
    """Whether the second teacher's reading of a doubtful face is fit to learn from."""
    return face["disagreement"] < 0.04 and face["head"] > 0.9 and face["error"] < 0.045


def _row(face, path, origin, alone=True):
    kept = {name: face[name] for name in ("points", "visibility", "features")}
    return kept | {"path": str(path), "origin": origin, "alone": alone}


def in_pictures(work, first, second):
    """Clear faces by the first teacher, which is the more exact; turned ones by the second."""
    model = mien.load_model()
    for path in pictures_in([work / "pictures"]):
        image, found = read_image(path), []
        frame = Frame.from_rgb(image)
        for rank, window in enumerate(model.detector(frame, thorough=False)[:4]):
            face = settle(frame, window, model, passes=2, tolerance=0.05)
            known = any(overlap(face.next_window, other.next_window) > 0.7 for other, _ in found)
            if not known and (not rank or face.presence > 0.9):
                found.append((face, window))
        for face, window in found:
            if face.face_confidence > SURE and face.outputs["view"][:2].sum() > 0.5:
                crop = window_around(face.points, DOG, margin=teacher.MARGIN)
                read = first.read(image, crop, mirrored=zlib.crc32(path.stem.encode()) & 1)
                yield _row(read, path, "clear", len(found) == 1)
            elif window.side > SMALLEST:
                start = window_around(face.points, DOG, roll=0.0) if face.presence > 0.5 else window
                if is_good(read := second.settle(image, start)):
                    yield _row(read, path, "turned", len(found) == 1)


def in_labelled(entries, first, origin):
    """Only the features are wanted: people placed these points."""
    for entry in entries:
        crop = window_around(entry.faces[0], DOG, margin=teacher.MARGIN)
        yield _row(first.read(entry.read(), crop), entry.path, origin)


def in_clips(work, second, every=1):
    """Heads in the tuning clips, from the boxes of the labelled frames and a little way onward."""
    (work / "frames").mkdir(exist_ok=True)
    labels = pd.read_csv(FRAME_LABELS).query("split == 'tune' and head == 1")
    for name, rows in list(labels.groupby("file"))[::every]:
        boxes, last, since = {row.frame: row for row in rows.itertuples()}, None, 0
        for frame in read_frames(DATA / "dog_clips" / name, threads=1):
            since = 0 if frame.index in boxes else since + 1
            if since and (last is None or since not in (4, 8)):
                continue
            image = frame.whole(min(480, max(frame.width, frame.height)))[0]
            starts = [] if last is None else [window_around(last["points"], DOG)]
            if not since:
                box, (height, width) = boxes[frame.index], image.shape[:2]
                place = box.x * width, box.y * height, 1.15 * box.size * width
                starts = [Window(*place), *starts, Window(*place, -0.9), Window(*place, 0.9)]
            last = next(filter(is_good, (second.settle(image, w, 4, 0) for w in starts)), None)
            if last:
                path = work / "frames" / f"{Path(name).stem}_{frame.index}.jpg"
                cv2.imwrite(str(path), image[..., ::-1])
                yield _row(last, path, "frame")


def likeness(features, others):
    """The greatest correlation of each face's summary token with one of the `others`."""
    own, theirs = (f[:, 0].astype("f4") - features[:, 0].mean(0, "f4") for f in (features, others))
    own, theirs = (f / np.linalg.norm(f, axis=1, keepdims=True) for f in (own, theirs))
    return (own @ theirs.T).max(1)


def label_all(work, first, second, every=1):
    """Write `work`/faces.npz. Test photos are read only so that copies of them can be left out."""
    entries = sources.labelled()
    test = mien.train.read_labels(sources.DOGFLW / "crops_test.json", DOG)
    rows = [
        *in_labelled([entry for entry in entries if not entry.held_out][::every], first, "dogflw"),
        *in_pictures(work, first, second),
        *in_clips(work, second, min(every, 16)),
    ]
    faces = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    reserved = in_labelled([*test, *(e for e in entries if e.held_out)][::every], first, "")
    like = likeness(faces["features"], np.array([row["features"] for row in reserved]))
    is_copy = like > np.where(faces["origin"] == "dogflw", 0.93, COPY)
    np.savez(work / "faces.npz", **{name: values[~is_copy] for name, values in faces.items()})
