"""Labels for `mien train`: which frame to label next, and a COCO file with its pictures."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mien.batch.inputs import LABELS
from mien.batch.results_folder import claimed
from mien.core.errors import InputError, blaming
from mien.core.files import write_bytes, write_text
from mien.core.scheme import Scheme
from mien.measure.series import mean_present
from mien.review.clip_view import ClipView

COCO_FILE = "labels.json"
MOST_CANDIDATES = 2000
LEAST_DOUBT = 0.1  # a model can be sure and wrong, so no frame is ruled out
TIME_WEIGHT = 0.15  # a whole clip apart counts like a change of shape by this share of the face


def propose(view: ClipView, out: Path, skipped: list[int]) -> int | None:
    """The page's frame that is most doubtful and least like those labelled or skipped."""
    scheme = _scheme(view)
    if view.subject is None:
        raise InputError("Pick the subject first.")
    points = view.tracks["position"].values[view.records, :, :, view.subject]
    there = np.isfinite(points).all((1, 2))
    done = [frame for frame in (*labels_of(view, out), *skipped) if 0 <= frame < len(there)]
    free = np.setdiff1d(np.flatnonzero(there & ~view.stretch.excluded), done)
    if not len(free := free[:: len(free) // MOST_CANDIDATES + 1]):
        return None

    def looks(frames: np.ndarray) -> np.ndarray:
        shapes = points[frames] - points[frames][..., scheme.rigid].mean(-1, keepdims=True)
        flat = shapes.reshape(len(frames), -1)
        flat = flat / (np.linalg.norm(flat, axis=1, keepdims=True) + 1e-9)
        return np.c_[flat, TIME_WEIGHT * frames / len(there)]

    sure = mean_present(view.tracks["confidence"].values[view.records[free], :, view.subject], 1)
    worth = 1 - sure + LEAST_DOUBT
    if len(seen := np.array([frame for frame in done if there[frame]], int)):
        others = looks(free)
        worth *= np.min([np.linalg.norm(others - one, axis=1) for one in looks(seen)], axis=0)
    return int(free[worth.argmax()])


def labels_of(view: ClipView, out: Path) -> dict[int, dict[str, Any]]:
    """The saved points, and which are hidden, by the page's frame."""
    document, numbers = _document(out), view.tracks["frame"].values[view.records].tolist()
    frames = {_picture(view, number): frame for frame, number in enumerate(numbers)}
    own = {i["id"]: frames[i["file_name"]] for i in document["images"] if i["file_name"] in frames}
    labels = {}
    for annotation in (one for one in document["annotations"] if one["image_id"] in own):
        rows = np.reshape(annotation["keypoints"], (-1, 3))
        hidden = np.flatnonzero(rows[:, 2] == 0).tolist()
        labels[own[annotation["image_id"]]] = {"points": rows[:, :2].tolist(), "hidden": hidden}
    return labels


def save_label(view: ClipView, out: Path, asked: Mapping[str, Any], jpeg: bytes | None) -> None:
    """Put a frame's label in place of any that it had; without a picture, just remove that."""
    scheme = _scheme(view)
    name = _picture(view, view.tracks["frame"].values[view.record(asked.get("frame"))])
    with view.session.changing(), claimed(out / LABELS):
        document = _document(out)
        category = {"id": 1, "name": scheme.name, "keypoints": scheme.points}
        if document.setdefault("categories", [category])[0]["keypoints"] != scheme.points:
            raise InputError(f"{LABELS}/{COCO_FILE} holds labels with other points.")
        old = {image["id"] for image in document["images"] if image["file_name"] == name}
        images = [image for image in document["images"] if image["id"] not in old]
        notes = [one for one in document["annotations"] if one["image_id"] not in old]
        if jpeg:
            number = 1 + max((one["id"] for one in (*images, *notes)), default=0)
            notes.append({"id": number, "image_id": number, **_annotation(scheme, asked)})
            size = {side: int(view.tracks.attrs[side]) for side in ("width", "height")}
            images.append({"id": number, "file_name": name, **size})
            write_bytes(out / LABELS / name, jpeg)
        document |= {"images": images, "annotations": notes}
        write_text(out / LABELS / COCO_FILE, json.dumps(document))
        if old and not jpeg:
            (out / LABELS / name).unlink(missing_ok=True)


def _annotation(scheme: Scheme, asked: Mapping[str, Any]) -> dict[str, Any]:
    with blaming(Path(COCO_FILE), "a label needs a place for every point"):
        points = np.array(asked["points"], float).reshape(len(scheme.points), 2)
        seen = np.isfinite(points).all(1)
        seen[np.array(asked.get("hidden", []), int)] = False
    # Training scales each face by them, and would drop this one without a word.
    seen[list(scheme.eye_corners)] = True
    if not scheme.iod(points) > 0:
        raise InputError("Put both outer eye corners in their places, even if they are hidden.")
    low, high = points[seen].min(0), points[seen].max(0)
    return {
        "category_id": 1,
        "keypoints": np.c_[np.nan_to_num(points).round(2), 2 * seen].ravel().tolist(),
        "num_keypoints": int(seen.sum()),
        "bbox": np.r_[low, high - low].round(2).tolist(),
    }


def _scheme(view: ClipView) -> Scheme:
    if not view.scheme:
        raise InputError("This clip has no points to label.")
    return view.scheme


def _picture(view: ClipView, number: int) -> str:
    return f"{view.clip.file}.{number:06}.jpg"


def _document(out: Path) -> dict[str, Any]:
    if not (path := out / LABELS / COCO_FILE).exists():
        return {"images": [], "annotations": []}
    with blaming(path):
        return json.loads(path.read_bytes())
