"""How a model's readings hold up when the picture is spoiled in known ways."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from mien.core.errors import InputError
from mien.core.files import pictures_in
from mien.core.scheme import Scheme
from mien.evaluate.accuracy import UNMOVED, Evaluation, Scorer, face_signals, moved
from mien.evaluate.matching import best_match, point_errors
from mien.evaluate.scores import PRESENT_ABOVE, turn_between
from mien.io.truth import Truth, holds_truth, read_truth, spread
from mien.measure.series import mean_present
from mien.media.frames import GREY, Frame, Image
from mien.media.images import read_image
from mien.media.windows import Points
from mien.models.interfaces import Face, Model, Readings
from mien.simulate.spoiling import compress
from mien.tracking.tracker import find_faces

MOST_PICTURES = 100
LONGEST_SIDE = 1280  # larger pictures are shrunk first
# Brightness and covering follow Py-Feat's experiments (Cheong et al. 2023).
LEVELS: dict[str, tuple[float | str, ...]] = {
    "clean": ("none",),
    "brightness": (0.1, 0.2, 0.4, 0.8, 1.2, 1.5, 1.9),  # factor
    "covered": ("eyes", "nose", "mouth"),
    "rotation": (15, 30, 60, 90),  # degrees, clockwise
    "blur": (2, 5, 10),  # Gaussian sigma in percent of IOD
    "jpeg_quality": (40, 15, 5),
    "face_size": (40, 24, 14),  # IOD in pixels
}
_PART_WORDS = {"eyes": ("eye", "lid"), "nose": ("nose", "nostril"), "mouth": ("mouth", "lip")}


@dataclass(frozen=True)
class _Reference:
    """A face's true points, and what the model made of it in the clean picture."""

    points: Points
    signals: dict[str, np.ndarray]


def stress_test(
    model: Model,
    pictures: str | Path | Truth | Iterable[tuple[Image, Points | None]],
    *,
    limit: int = MOST_PICTURES,
    on_progress: Callable[[float], None] = lambda share: None,
) -> pd.DataFrame:
    """Spoil pictures in known ways, and see how the model's readings hold up.

    Without labelled points, the model's reading of the clean picture is the reference for them.
    Pose, units and emotions are compared with that reading, and also with any labels of them.

    Args:
        model: From `mien.load_model`.
        pictures: A folder of pictures, or labels that `read_truth` takes or gives; or pairs of a
            (row, column, rgb) array and its (face, point, xy) pixels or None.
        limit: How many evenly spread pictures to take from a folder or labels.
        on_progress: Called with the share of those done, from 0 to 1.

    Returns:
        A row for each `test` and `level`: the share `found`, `detection_AP`, `NME` in percent of
        IOD, `confidence` and `pose_error` in degrees; for people also units and emotions.
        Scores against labelled boxes, units, emotions and pose start with `true_`.

    Examples:
        >>> import mien
        >>> from mien.simulate.portraits import Portrait
        >>> table = stress_test(mien.load_model(), [(Portrait.averaged("corgi").image, None)])
        >>> table.loc[0, ["test", "found", "NME"]].tolist()
        ['clean', np.float64(1.0), np.float64(0.0)]
    """
    if isinstance(pictures, str | Path) and holds_truth(Path(pictures)):
        pictures = read_truth(pictures, model.scheme)
    scorers = {}
    if isinstance(pictures, Truth):
        pictures = pictures.sample(limit)
        if not pictures.labelled:
            scorers = {key: Scorer(model, pictures) for key in _experiments(model.scheme)}
    rows, detections = [], []
    for image, labels, labelled_rows in _pictures(pictures, limit, on_progress):
        fitted = UNMOVED
        if (shrink := LONGEST_SIDE / max(image.shape)) < 1:
            image, fitted = _resized(image, shrink)
            labels = None if labels is None else moved(labels, fitted)
        references = _references(model, image, labels)
        for test, level in _experiments(model.scheme) if references else ():
            spoiled, matrix = _spoil(image, references, model.scheme, test, level)
            frame = Frame.from_rgb(spoiled)
            faces, matched = find_faces(frame, model), []
            describe = partial(
                _unturned, model, frame, float(level) if test == "rotation" else 0, {}
            )
            for reference in references:
                truth = moved(reference.points, matrix)
                face = best_match(faces, truth, model.scheme)
                scores = (
                    _compare(model.scheme, face, describe(face), truth, reference) if face else {}
                )
                rows.append({"test": test, "level": str(level), "found": bool(face), **scores})
                matched.append(id(face))
            detections += [(test, str(level), id(f) in matched, f.face_confidence) for f in faces]
            if scorers:
                back = cv2.invertAffineTransform(matrix @ np.vstack([fitted, (0, 0, 1)]))
                scorers[test, level].add(
                    frame, faces, labelled_rows, None, back=back, describe=describe
                )
    if not rows:
        raise InputError("no face was found in any of the clean pictures")
    table = _summarise(pd.DataFrame(rows), detections)
    results = [scorer.result() for scorer in scorers.values()]
    return table.join(_true_scores(results)) if results else table


def _pictures(
    source: str | Path | Truth | Iterable[tuple[Image, Points | None]],
    limit: int,
    on_progress: Callable[[float], None],
) -> Iterator[tuple[Image, Points | None, pd.DataFrame | None]]:
    """Each picture, its labelled points, and its rows of the truth."""
    if isinstance(source, Truth):
        for done, (frame, rows, points) in enumerate(source.pictures()):
            on_progress(done / source.faces["picture"].nunique())
            yield frame.whole()[0], points, rows
    elif isinstance(source, str | Path):
        paths = spread(pictures_in([Path(source)]), limit)
        for done, path in enumerate(paths):
            on_progress(done / len(paths))
            yield read_image(path), None, None
    else:
        yield from ((image, points, None) for image, points in source)


def _true_scores(results: list[Evaluation]) -> pd.DataFrame:
    """A row for each experiment, of which the first is the clean one.

    A face or a unit that the spoiling hides counts against F1, or losing hard ones would raise it.
    """
    figures = pd.DataFrame([result.summary.set_index("figure")["value"] for result in results])
    table = figures.filter(regex="share_found|^AP_|pose_MAE").reset_index(drop=True)
    for kind in ("emotion", "unit"):
        tables = [getattr(result, f"{kind}s") for result in results]
        if len(tables[0]):
            rows = [own.set_index(kind)["f1_with_missed"].drop("mean") for own in tables]
            f1 = pd.DataFrame(rows, table.index)[rows[0].dropna().index].fillna(0)
            table = table.assign(**{f"{kind}_F1": f1.mean(axis=1)}).join(f1.add_prefix("F1_"))
    return (
        table.rename(columns={"share_found": "found"}).add_prefix("true_").rename_axis(columns=None)
    )


def _experiments(scheme: Scheme) -> Iterator[tuple[str, float | str]]:
    for test, levels in LEVELS.items():
        for level in levels:
            if test != "covered" or _part(scheme, str(level)):
                yield test, level


def _part(scheme: Scheme, part: str) -> list[int]:
    words = _PART_WORDS[part]
    names = [name.lower() for name in scheme.points]
    return [i for i, n in enumerate(names) if "brow" not in n and any(word in n for word in words)]


def _references(model: Model, image: Image, labels: Points | None) -> list[_Reference]:
    frame = Frame.from_rgb(image)
    faces = find_faces(frame, model)
    references = []
    for points in [face.points for face in faces] if labels is None else labels:
        face = best_match(faces, points, model.scheme)
        references.append(_Reference(points, face_signals(model, frame, face) if face else {}))
    return references


def _unturned(
    model: Model, frame: Frame, roll: float, known: dict[int, Readings], face: Face
) -> Readings:
    """The face's signals, read once, with the picture's rotation taken out of the pose."""
    if id(face) not in known:
        known[id(face)] = signals = face_signals(model, frame, face)
        if "head_pose" in signals:
            signals["head_pose"] = signals["head_pose"] - (0, 0, roll)
    return known[id(face)]


def _resized(image: Image, factor: float) -> tuple[Image, Points]:
    offset = (factor - 1) / 2
    small = cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
    return small, np.array([[factor, 0, offset], [0, factor, offset]])


def _spoil(
    image: Image, references: list[_Reference], scheme: Scheme, test: str, level: float | str
) -> tuple[Image, Points]:
    """The spoiled picture, and the 2 x 3 map into it from the clean one."""
    iod = float(np.median([scheme.iod(reference.points) for reference in references]))
    if test == "covered":
        image = image.copy()
        for reference in references:
            part = reference.points[_part(scheme, str(level))]
            corners = np.nan_to_num(
                [np.fmin.reduce(part) - iod / 10, np.fmax.reduce(part) + iod / 10]
            )
            cv2.rectangle(image, *corners.astype(int).tolist(), (0, 0, 0), -1)
    if isinstance(level, str):
        return image, UNMOVED
    if test == "rotation":
        return _rotated(image, level)
    if test == "face_size":
        return _resized(image, min(1.0, level / iod))
    if test == "blur":
        return cv2.GaussianBlur(image, (0, 0), level * iod / 100), UNMOVED
    if test == "jpeg_quality":
        return compress(image, int(level)), UNMOVED
    return cv2.convertScaleAbs(image, alpha=level), UNMOVED


def _rotated(image: Image, degrees: float) -> tuple[Image, Points]:
    size = np.array(image.shape[1::-1])
    matrix = cv2.getRotationMatrix2D(((size - 1) / 2).tolist(), -degrees, 1.0)
    grown = np.abs(matrix[:, :2]) @ size
    matrix[:, 2] += (grown - size) / 2
    canvas = grown.round().astype(int).tolist()
    return cv2.warpAffine(image, matrix, canvas, borderValue=(GREY,) * 3), matrix


def _compare(
    scheme: Scheme, face: Face, signals: Readings, truth: Points, reference: _Reference
) -> dict[str, float]:
    scores = {
        "NME": float(mean_present(point_errors(face.points, truth, scheme))),
        "confidence": face.face_confidence,
    }
    for name, clean in reference.signals.items():
        if name == "head_pose":
            scores["pose_error"] = float(np.abs(turn_between(signals[name], clean)).mean())
        elif name == "emotions":
            scores["emotion_agreement"] = float(signals[name].argmax() == clean.argmax())
        elif name == "action_units":
            # The two halves of F1, which is only meaningful once pooled over faces.
            now, before = signals[name] > PRESENT_ABOVE, clean > PRESENT_ABOVE
            scores["units_shared"] = 2 * (now & before).sum()
            scores["units_active"] = now.sum() + before.sum()
    return scores


def _summarise(rows: pd.DataFrame, detections: list[tuple[str, str, bool, float]]) -> pd.DataFrame:
    groups = rows.groupby(["test", "level"], sort=False)
    table = groups.mean().assign(faces=groups.size(), detection_AP=0.0)
    hits = pd.DataFrame(detections, columns=["test", "level", "right", "score"])
    for key, own in hits.groupby(["test", "level"]):
        if own["right"].any():
            precision = average_precision_score(own["right"], own["score"])
            table.loc[key, "detection_AP"] = precision * table.loc[key, "found"]
    if "units_active" in table:
        table["unit_F1"] = table.pop("units_shared") / table.pop("units_active")
    return table.reset_index()
