"""The dog model's other outputs: states, view, heads reported, visibility, yaw and false dogs.

Usage: python benchmarks/dog_outputs.py [PART...] [--pictures FOLDER] [--split tune]
FOLDER holds the pictures of recipes/dog/data.toml; without it, states are scored on frames alone.
The labels in benchmarks/labels are model-labelled, from contact sheets.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from common import DATA, DOGFLW
from sklearn.metrics import roc_auc_score

import mien
from mien.core.files import is_video
from mien.evaluate.accuracy import best_match
from mien.media.frames import Frame
from mien.media.images import read_image
from mien.media.windows import window_around
from mien.tracking.tracker import find_faces
from mien.train.material import Material
from recipes.dog import labrador, sources

LABELS = Path(__file__).with_name("labels")
DOG = mien.load_scheme("dog")


def reading_at(tracks, record, x, y, side):
    """The view and states of the head whose middle is within half a side of that place."""
    now = tracks.isel(time=record)
    apart = np.hypot(*(now["position"].mean("keypoint").values - [[x], [y]]))
    if not (apart < side / 2).any():
        return {}
    head = now.isel(individual=np.nanargmin(apart))
    return {"read_view": int(head["view"]), **head["states"].to_series().add_prefix("read_")}


def read_frames(split):
    labels = pd.read_csv(LABELS / "frames.csv").query("split == @split and head == 1")
    for name, rows in labels.groupby("file"):
        tracks = mien.detect(DATA / "dog_clips" / name)
        width, height = tracks.attrs["width"], tracks.attrs["height"]
        for row in rows.to_dict("records"):
            record = int(np.abs(tracks["frame"].values - row["frame"]).argmin())
            place = row["x"] * width, row["y"] * height, row["size"] * width
            yield row | {"kind": "frame"} | reading_at(tracks, record, *place)


def read_pictures(folder):
    for row in pd.read_csv(LABELS / "pictures.csv").query("split == 'test'").to_dict("records"):
        size = row["width"], row["height"]
        image = cv2.resize(read_image(folder / row["picture"]), size, interpolation=cv2.INTER_AREA)
        place = row["x"], row["y"], row["side"]
        yield row | {"kind": "picture"} | reading_at(mien.detect(image), 0, *place)


def states(arguments):
    pictures = read_pictures(arguments.pictures) if arguments.pictures else []
    table = pd.DataFrame([*read_frames(arguments.split), *pictures])
    frames = table.query("kind == 'frame'")
    reported = frames["read_view"].notna()
    print(f"heads reported in {reported.sum()} of {len(frames)} frames; by view:", end=" ")
    print(reported.groupby(frames["view"]).agg(["sum", "size"]).to_numpy().tolist())
    found = table.dropna(subset="read_view")
    for kind, rows in [("all", found), *found.groupby("kind")]:
        right = (rows["view"] == rows["read_view"]).mean()
        print(f"{kind}: {len(rows)} heads, view right in {right:.3f}")
        for state in sources.STATES:
            known = rows.dropna(subset=state)
            auc = roc_auc_score(known[state], known[f"read_{state}"])
            print(f"  {state}: AUC {auc:.3f}, {known[state].sum():.0f} of {len(known)}")
    print(pd.crosstab(found["view"], found["read_view"]))


def untrained_cover(kind, shape, face, rng):
    """A mask and its picture: bold letters or chequered cloth, neither of which training draws."""
    mask, side = np.zeros(shape[:2], np.uint8), window_around(face, DOG).side
    x, y = face[rng.choice(np.flatnonzero(np.isfinite(face[:, 0])))]
    first, second = rng.integers(0, 256, (2, 3), np.uint8)
    if kind == "letters":
        word = "".join(rng.choice(list("ABEGHKMORSW"), 3))
        cv2.putText(mask, word, (int(x - side / 3), int(y + side / 8)), 0, side / 85, 255)
        return cv2.dilate(mask, np.ones((int(side / 16),) * 2)) > 127, np.broadcast_to(first, shape)
    cloth = (x, y), tuple(rng.uniform(0.25, 0.5, 2) * side), rng.uniform(0, 90)
    cv2.fillPoly(mask, [cv2.boxPoints(cloth).astype(np.int32)], 255)
    squares = (np.indices(shape[:2]) // max(2, int(side / 20))).sum(0) % 2
    return mask > 0, np.where(squares[..., None], first, second)


def visibility(arguments):
    """Points count by where their labels lie; those outside the picture are left out."""
    model, rng = mien.load_model(), np.random.default_rng(0)
    entries = mien.train.read_labels(DOGFLW / "crops_test.json", DOG)[::3]
    for kind in ("letters", "cloth"):
        hidden, seen = [], []
        for entry in entries:
            image, truth = entry.read(), entry.faces[0]
            mask, cover = untrained_cover(kind, image.shape, truth, rng)
            frame = Frame.from_rgb(np.where(mask[..., None], cover, image))
            if face := best_match(find_faces(frame, model), truth, DOG):
                inside = ((truth >= 0) & (truth < image.shape[1::-1])).all(1)
                hidden.append(mask[*truth[inside].astype(int).T[::-1]])
                seen.append(face.outputs["visibility"][inside])
        auc = roc_auc_score(np.concatenate(hidden), -np.concatenate(seen))
        print(f"{kind}: AUC {auc:.3f}, on the {len(seen)} of {len(entries)} faces still found")


def yaw(arguments):
    """Single renders in the model's own coat, at poses of their own."""
    rng = np.random.default_rng(2027)
    scenery = Material(DOG, [], list(map(read_image, DATA.glob("scenes/room/*[13579].jpg"))))
    for turn in (0, 15, 30, 45, 60, 75):
        errors = []
        for sign in (1, -1) * 6:
            pitch, roll, jaw = rng.uniform((-25, -15, -14), (10, 15, 8))
            posture = labrador.Posture(
                sign * turn, pitch, roll, jaw, body=(rng.uniform(-30, 30), 0)
            )
            tracks = mien.detect(sources.rendered(posture, scenery, rng, size=320).image)
            errors.append(sign * float(mien.head_pose(tracks)[0, 0, 0]) - turn)
        errors = np.array(errors)
        print(
            f"yaw {turn}: bias {np.nanmean(errors):.1f}, mean error {np.nanmean(abs(errors)):.1f},",
            end=" ",
        )
        print(
            f"worst {np.nanmax(abs(errors)):.1f}, {np.isnan(errors).sum()} of {len(errors)} missing"
        )


def false_dogs(arguments):
    clips = pd.read_csv(DATA / "dog_clips/SOURCES.tsv", sep="\t")
    others = clips.query("kind == 'other species' and split == @arguments.split")["file"]
    groups = {
        "scenes": DATA.glob("scenes/*/*[13579].jpg"),
        "cats": [
            *(DATA / "cat_videos").iterdir(),
            *(DATA / "dog_clips" / n for n in others if "cat" in n),
        ],
        "horses": [DATA / "dog_clips" / name for name in others if "horse" in name],
        "people": filter(is_video, (DATA / "human/media").iterdir()),
    }
    for name, paths in groups.items():
        seen = [mien.detect(path)["face_confidence"].notnull().any("individual") for path in paths]
        print(f"{name}: a dog in {sum(int(s.sum()) for s in seen)} of {sum(s.size for s in seen)}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (states, visibility, yaw, false_dogs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, metavar="|".join(parts))
    parser.add_argument("--pictures", type=Path)
    parser.add_argument("--split", default="test")
    chosen = parser.parse_args()
    for part in chosen.parts:
        parts[part](chosen)
