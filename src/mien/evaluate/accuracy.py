"""Score a model against ground truth, starting from the whole picture."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from mien.core.errors import UsageError
from mien.core.files import is_video
from mien.evaluate import matching, scores
from mien.evaluate.matching import best_match, point_errors
from mien.io.labels import Labelled
from mien.io.truth import BOX, POSE, Truth, emotion_name
from mien.measure.head import fit_head
from mien.measure.series import mean_present
from mien.media.frames import Frame
from mien.media.windows import Points
from mien.models.interfaces import Face, Model, Readings
from mien.tracking.tracker import find_faces

# What confidences are calibrated to: the chance that the error, in percent of IOD, is below these.
GOOD_POINT, GOOD_FACE = 10.0, 12.0
UNMOVED: Points = np.eye(2, 3)


@dataclass(frozen=True)
class Evaluation:
    """The tables of `evaluate`. One that the labels give no ground for is empty.

    NME is 100 x mean point error / labelled IOD, over the faces that were found.
    """

    faces: pd.DataFrame  # a row for each labelled face
    summary: pd.DataFrame
    groups: pd.DataFrame  # by breed, subject or folder
    calibration: pd.DataFrame  # stated confidence against the share that was good
    boxes: pd.DataFrame = field(default_factory=pd.DataFrame)
    units: pd.DataFrame = field(default_factory=pd.DataFrame)
    emotions: pd.DataFrame = field(default_factory=pd.DataFrame)
    pose: pd.DataFrame = field(default_factory=pd.DataFrame)


def evaluate(
    model: Model,
    labelled: Truth | Sequence[Labelled],
    *,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Evaluation:
    """Score a model on labelled pictures. It finds the faces with no help from the labels.

    Args:
        model: From `mien.load_model`.
        labelled: From `read_truth`, or from `read_labels` in the model's scheme.
        on_progress: Called with the share done, from 0 to 1.

    Returns:
        The tables `faces`, `summary` and `groups`, and as far as the labels go, `calibration`,
        `boxes`, `units`, `emotions` and `pose`. NME is in percent of IOD, and pose in degrees.

    Examples:
        >>> import mien
        >>> from mien.simulate.portraits import FACES, Portrait
        >>> corgi = Labelled(FACES / "corgi.jpg", Portrait.averaged("corgi").points[None])
        >>> evaluate(mien.load_model(), [corgi]).faces["found"].tolist()
        [True]
    """
    truth = labelled if isinstance(labelled, Truth) else Truth.of_points(labelled)
    scorer, count = Scorer(model, truth), truth.faces["picture"].nunique()
    for done, (frame, rows, points) in enumerate(truth.pictures()):
        on_progress(done / count)
        scorer.add(frame, find_faces(frame, model), rows, points)
    return scorer.result()


def face_signals(model: Model, frame: Frame, face: Face) -> Readings:
    """What the model's describers say of a face, and its pose."""
    signals = dict(model.describe(frame, face))
    if "head_pose" not in signals and model.scheme.shape is not None:
        signals["head_pose"] = fit_head(face.points[None], model.scheme).pose.angles()[0]
    return signals


def moved(points: Points, matrix: Points) -> Points:
    """The points under a 2 x 3 map."""
    return points @ matrix[:, :2].T + matrix[:, 2]


class Scorer:
    """Gathers a model's readings of the labelled faces, picture by picture, and scores them."""

    def __init__(self, model: Model, truth: Truth) -> None:
        self._model, self._truth = model, truth
        names = {name: list(signal.labels) for name, signal in model.signals.items()}
        self._units = names.get("action_units", [])
        self._emotions = list(map(emotion_name, names.get("emotions", [])))
        self._angles = [angle for angle in POSE if angle in truth.faces]
        self._labels = truth.units.join(truth.faces.filter(["emotion", *POSE]))
        self._rows: dict[int, dict] = {}
        self._points = [np.empty((0, 2))]
        self._detections = [np.empty((0, 1 + truth.subsets.columns.size))]
        self._check()

    def _check(self) -> None:
        emotions = set(self._truth.faces.get("emotion", pd.Series()).dropna())
        wanted = {*self._truth.units, *emotions, *self._angles}
        has_pose = self._model.finds_points and self._model.scheme.shape is not None
        self._angles = self._angles if has_pose else []
        if wanted and not wanted & {*self._units, *self._emotions, *self._angles}:
            given = ", ".join([*self._units, *self._emotions]) or "no units or emotions"
            raise UsageError(
                f"the labels are of {', '.join(sorted(wanted)[:8])}, but {self._model.name} gives "
                f"{given}. Is --species or --unit-model missing?"
            )

    def add(
        self,
        frame: Frame,
        faces: list[Face],
        rows: pd.DataFrame,
        points: Points | None,
        *,
        back: Points = UNMOVED,
        describe: Callable[[Face], Readings] | None = None,
    ) -> None:
        """Take a picture's faces, its rows of the truth, and their points.

        If the frame is an altered copy, `back` maps it onto the labelled picture. `describe`
        stands in for `face_signals`.
        """
        placed = [replace(face, points=moved(face.points, back)) for face in faces]
        originals = dict(zip(map(id, placed), faces, strict=True))
        boxes = rows.reindex(columns=BOX).to_numpy(float)
        is_unplaced = points is None and np.isnan(boxes).all()
        for place, face in enumerate(self._match(placed, boxes, points)):
            row = self._rows[rows.index[place]] = {"found": face is not None}
            if face is None:
                row["note"] = "several faces" if faces and is_unplaced else "no face"
                continue
            row |= {"confidence": face.face_confidence, "note": ""}
            if points is not None:
                row |= self._point_scores(face, points[place])
            if self._labels.columns.size:
                seen = originals[id(face)]
                row |= self._read(
                    describe(seen) if describe else face_signals(self._model, frame, seen)
                )
        if self._truth.subsets.columns.size:
            ranked = sorted(placed, key=lambda face: -face.face_confidence)
            counted = self._truth.subsets.loc[rows.index].to_numpy(bool)
            outcomes = matching.detection_outcomes(matching.boxes_of(ranked), boxes, counted)
            self._detections.append(np.c_[[face.face_confidence for face in ranked], outcomes])

    def _match(self, faces: list[Face], boxes: Points, points: Points | None) -> list[Face | None]:
        if points is not None:
            return [best_match(faces, own, self._model.scheme) for own in points]
        if np.isnan(boxes).all():
            return [matching.main_face(faces)]
        is_strict = self._truth.subsets.columns.size
        least = matching.HIT_FROM_IOU if is_strict else matching.SAME_FROM_IOU
        return matching.match_boxes(faces, boxes, least)

    def _point_scores(self, face: Face, truth: Points) -> dict[str, float]:
        scheme = self._model.scheme
        errors = point_errors(face.points, truth, scheme)
        self._points.append(np.c_[face.confidence, errors][np.isfinite(errors)])
        return {f"NME_{k}": float(mean_present(errors[v])) for k, v in scheme.regions.items()}

    def _read(self, signals: Readings) -> dict:
        values = dict(zip(self._units, signals.get("action_units", ()), strict=True))
        values |= dict(zip(POSE, signals["head_pose"], strict=True)) if self._angles else {}
        if self._emotions and np.isfinite(signals["emotions"]).all():
            values["emotion"] = self._emotions[signals["emotions"].argmax()]
        return values

    def result(self) -> Evaluation:
        """The tables, in which a labelled frame that was never added counts as missed."""
        truth, faces = self._truth, self._faces()
        tables, figures = {}, {"faces": len(faces), "missed": (~faces["found"]).sum()}
        figures["share_found"] = faces["found"].mean()
        if truth.labelled:
            figures |= _point_figures(faces)
        if truth.subsets.columns.size:
            found = np.vstack(self._detections)
            outcomes = pd.DataFrame(found[:, 1:], columns=truth.subsets.columns)
            tables["boxes"] = boxes = scores.box_scores(outcomes, found[:, 0], truth.subsets.sum())
            figures |= dict(zip("AP_" + boxes["subset"], boxes["AP"], strict=True))
        if truth.units.columns.size:
            tables["units"] = units = scores.unit_scores(truth.units, faces)
            figures |= {"unit_F1": units["f1"].iloc[-1], "unit_AUC": units["auc"].iloc[-1]}
        if "emotion" in truth.faces:
            labels, called = truth.faces["emotion"], faces["emotion"]
            tables["emotions"] = scores.emotion_scores(labels, called, self._emotions)
            figures["emotion_F1"] = tables["emotions"]["f1"].iloc[-1]
            read = labels.isin(self._emotions) & called.notna()
            figures["emotion_accuracy"] = (labels[read] == called[read]).mean()
        if self._angles:
            tables["pose"] = scores.pose_scores(truth.faces[self._angles], faces)
            figures["pose_MAE"] = tables["pose"]["mae"].mean()
        summary = pd.DataFrame({"figure": list(figures), "value": list(figures.values())})
        calibration = self._calibration(faces) if truth.labelled else pd.DataFrame()
        return Evaluation(faces, summary, _groups(faces), calibration, **tables)

    def _faces(self) -> pd.DataFrame:
        """Each label stands as `NAME_true`, after the readings."""
        truth = self._truth
        missing = {"found": False, "note": "no such frame"}
        read = pd.DataFrame(
            [self._rows.get(i, missing) for i in truth.faces.index], truth.faces.index
        )
        regions = [f"NME_{name}" for name in self._model.scheme.regions] * bool(truth.labelled)
        read = read.reindex(columns=["found", "confidence", *regions, *self._labels, "note"])
        clock = ["frame", "time"] * any(map(is_video, truth.faces["path"].unique()))
        names = truth.faces.filter(["file", *clock, "group", *BOX])
        faces = pd.concat([names, read, self._labels.add_suffix("_true")], axis=1)
        return faces[truth.subsets.any(axis=1)] if truth.subsets.columns.size else faces

    def _calibration(self, faces: pd.DataFrame) -> pd.DataFrame:
        found, (confidence, error) = faces[faces["found"]], np.vstack(self._points).T
        by_face = _calibration("face", found["confidence"], found["NME_face"], GOOD_FACE)
        return pd.concat([by_face, _calibration("point", confidence, error, GOOD_POINT)])


def _point_figures(faces: pd.DataFrame) -> dict[str, float]:
    found = faces[faces["found"]].sort_values("confidence")
    tenth = max(1, round(len(found) / 10))
    return {
        **found.filter(like="NME_").mean(),
        "NME_least_confident_tenth": found["NME_face"].iloc[:tenth].mean(),
        "NME_other_nine_tenths": found["NME_face"].iloc[tenth:].mean(),
    }


def _groups(faces: pd.DataFrame) -> pd.DataFrame:
    """The hardest last."""
    groups = faces.groupby("group")
    table = groups["found"].agg(faces="size", found="mean")
    if "NME_face" in faces:
        return table.join(groups["NME_face"].mean()).sort_values("NME_face").reset_index()
    return table.sort_values("found", ascending=False).reset_index()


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
