"""Score a model on labelled pictures, starting from the whole picture."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mien.core.scheme import Scheme
from mien.io.labels import Labelled
from mien.measure.series import mean_present
from mien.media.frames import Frame
from mien.media.windows import Points
from mien.models.interfaces import Face, Model
from mien.tracking.tracker import find_faces

FOUND_BELOW_NME = 30.0
# What confidences are calibrated to: the chance that the error, in percent of IOD, is below these.
GOOD_POINT, GOOD_FACE = 10.0, 12.0


@dataclass(frozen=True)
class Evaluation:
    """NME is 100 x mean point error / labelled IOD, over the faces that were found."""

    faces: pd.DataFrame  # a row for each labelled face
    summary: pd.DataFrame
    groups: pd.DataFrame  # by breed, or by folder
    calibration: pd.DataFrame  # stated confidence against the share that was good


def point_errors(points: Points, truth: Points, scheme: Scheme) -> Points:
    """Each point's error in percent of the true IOD."""
    return 100 * np.linalg.norm(points - truth, axis=-1) / scheme.iod(truth)


def best_match(faces: Sequence[Face], truth: Points, scheme: Scheme) -> Face | None:
    """The face that is the labelled one, if any is."""
    errors = [mean_present(point_errors(face.points, truth, scheme)) for face in faces]
    return faces[int(np.argmin(errors))] if faces and min(errors) < FOUND_BELOW_NME else None


def evaluate(
    model: Model,
    labelled: Sequence[Labelled],
    *,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Evaluation:
    """Score a model on labelled pictures. It finds the faces with no help from the labels.

    Args:
        model: From `mien.load_model`.
        labelled: From `read_labels`, in the model's scheme.
        on_progress: Called with the share done, from 0 to 1.

    Returns:
        The tables `faces`, `summary`, `groups` and `calibration`. NME is in percent of IOD.

    Examples:
        >>> import mien
        >>> from mien.simulate.portraits import FACES, Portrait
        >>> corgi = Labelled(FACES / "corgi.jpg", Portrait.averaged("corgi").points[None])
        >>> evaluate(mien.load_model(), [corgi]).faces["found"].tolist()
        [True]
    """
    scheme, rows, points = model.scheme, [], [np.empty((0, 2))]
    for done, entry in enumerate(labelled):
        on_progress(done / len(labelled))
        faces = find_faces(Frame.from_rgb(entry.read()), model)
        for truth in entry.faces:
            face = best_match(faces, truth, scheme)
            errors = point_errors(face.points if face else truth * np.nan, truth, scheme)
            if face:
                points.append(np.c_[face.confidence, errors][np.isfinite(errors)])
            rows.append(
                {
                    "file": entry.path.name,
                    "group": entry.group,
                    "found": face is not None,
                    "confidence": face.face_confidence if face else np.nan,
                    **{
                        f"NME_{k}": float(mean_present(errors[v]))
                        for k, v in scheme.regions.items()
                    },
                }
            )
    table = pd.DataFrame(rows)
    found = table[table["found"]]
    by_group = table.groupby("group", as_index=False).agg(
        faces=("found", "size"), found=("found", "mean"), NME_face=("NME_face", "mean")
    )
    point_confidence, point_error = np.vstack(points).T
    calibration = pd.concat(
        [
            _calibration("face", found["confidence"], found["NME_face"], GOOD_FACE),
            _calibration("point", point_confidence, point_error, GOOD_POINT),
        ]
    )
    return Evaluation(table, _summary(table), by_group.sort_values("NME_face"), calibration)


def _summary(table: pd.DataFrame) -> pd.DataFrame:
    found = table[table["found"]].sort_values("confidence")
    tenth = max(1, round(len(found) / 10))
    figures = {
        "faces": len(table),
        "missed": len(table) - len(found),
        "share_found": table["found"].mean(),
        **found.filter(like="NME_").mean(),
        "NME_least_confident_tenth": found["NME_face"].iloc[:tenth].mean(),
        "NME_other_nine_tenths": found["NME_face"].iloc[tenth:].mean(),
    }
    return pd.DataFrame({"figure": list(figures), "value": list(figures.values())})


def _calibration(kind: str, confidence: Points, error: Points, good_below: float) -> pd.DataFrame:
    table = pd.DataFrame({"kind": kind, "confidence": confidence, "error": error})
    table["good"] = table["error"] < good_below
    table["band"] = pd.cut(
        table["confidence"],
        [0, 0.4, 0.6, 0.8, 0.9, 1],
        include_lowest=True,
        labels=["0-0.4", "0.4-0.6", "0.6-0.8", "0.8-0.9", "0.9-1"],
    )
    return table.groupby(["kind", "band"], observed=True, as_index=False).agg(
        count=("good", "size"),
        confidence=("confidence", "mean"),
        share_good=("good", "mean"),
        mean_error=("error", "mean"),
    )
