"""Action-unit classifiers: from coded frames to a folder that `--unit-model` takes."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.svm import LinearSVC

from mien.batch.inputs import Input
from mien.batch.results_folder import claimed
from mien.batch.runner import Batch, report_progress, worker_threads
from mien.core.classifiers import TREE_DEPTH, Arrays, unit_scores
from mien.core.errors import InputError, UsageError
from mien.core.files import atomic_path, write_text
from mien.core.scheme import Scheme
from mien.io.tables import raise_problems, write_csv
from mien.io.unit_codes import Codes, coded_frames
from mien.measure.series import MIN_CONFIDENCE
from mien.media.frames import Frame
from mien.models.assembly import load_model
from mien.models.folders import MODEL_FORMAT
from mien.models.learned_units import ARRAYS_FILE, SETTINGS_FILE, reduced
from mien.models.options import OFF, TrackingOptions
from mien.signals.hog import FEATURES, face_hog
from mien.stats.prediction import assign_folds, class_scores, subject_folds
from mien.tracking.tracker import track

SCORES_FILE, SKIPPED_FILE = "scores.csv", "skipped.csv"
CLASSIFIERS = ("svm", "trees")
MOST_COMPONENTS, VARIANCE_KEPT = 200, 0.95
PCA_ROWS = 4000  # spread over the frames; more change little
TREES = 150
CERTAIN = 10.0  # the logit of a unit that a fold's training subjects never, or always, showed
_MODEL_OPTIONS = ("species", "model", "device", "detector", "landmarker")
_SPLITS = 2**TREE_DEPTH - 1


def fit_units(features: np.ndarray, present: np.ndarray, classifier: str) -> Arrays:
    """The model for (face, feature) HOG and (face, unit) codes, NaN where not coded."""
    arrays = _fit_pca(features)
    return arrays | fit_classifiers(_reduce_all(arrays, features), present, classifier)


def cross_validate(
    features: np.ndarray, present: pd.DataFrame, subjects: pd.Series, classifier: str, folds: int
) -> pd.DataFrame:
    """Each unit's scores on subjects that neither PCA nor the classifier had seen."""
    codes, scores = present.to_numpy(), np.empty(present.shape)
    for train, test in subject_folds(subjects, folds=folds):
        arrays = _fit_pca(features[_spread(train)])
        components = _reduce_all(arrays, features)
        arrays |= fit_classifiers(components[train], codes[train], classifier)
        for rows in np.array_split(test, len(test) // PCA_ROWS + 1):
            scores[rows] = unit_scores(arrays, components[rows])
    table = [_unit_row(truth, score) for truth, score in zip(codes.T, scores.T, strict=True)]
    return pd.DataFrame(table, index=pd.Index(present.columns, name="unit")).reset_index()


def _unit_row(truth: np.ndarray, score: np.ndarray) -> dict[str, float]:
    coded = np.isfinite(truth)
    truth, score = truth[coded] > 0, score[coded]
    return {
        "frames": len(truth),
        "present": truth.sum(),
        **class_scores(truth, score > 0.5, [False, True]).iloc[1][["precision", "recall", "f1"]],
        "f1_if_always_present": 2 * truth.mean() / (1 + truth.mean()),
        "auc": roc_auc_score(truth, score),
    }


def _spread(rows: np.ndarray) -> np.ndarray:
    return rows[:: -(-len(rows) // PCA_ROWS)]


def _fit_pca(features: np.ndarray) -> Arrays:
    sample = _spread(features).astype(np.float32)
    pca = PCA(min(MOST_COMPONENTS, *sample.shape), svd_solver="randomized", random_state=0)
    pca.fit(sample)
    kept = np.searchsorted(pca.explained_variance_ratio_.cumsum(), VARIANCE_KEPT) + 1
    # With a total variance of 1, one strength of regularisation suits every data set.
    scale = np.sqrt(pca.explained_variance_[:kept].sum())
    return {"mean": pca.mean_, "components": pca.components_[:kept] / scale}


def _reduce_all(arrays: Arrays, features: np.ndarray) -> np.ndarray:
    starts = range(0, len(features), PCA_ROWS)
    return np.concatenate([reduced(arrays, features[i : i + PCA_ROWS]) for i in starts])


def fit_classifiers(components: np.ndarray, present: np.ndarray, classifier: str) -> Arrays:
    """A classifier for each column of (row, unit) codes, which are NaN where not coded."""
    fit = {"svm": _fit_line, "trees": _fit_trees}[classifier]
    units = [fit(components[np.isfinite(c)], c[np.isfinite(c)] > 0) for c in present.T]
    return {name: np.array([unit[name] for unit in units]) for name in units[0]}


def _fit_line(components: np.ndarray, present: np.ndarray) -> Arrays:
    if present.all() or not present.any():
        return {"weights": np.zeros(components.shape[1]), "bias": _constant(present)}
    svm = LinearSVC(class_weight="balanced", dual=False).fit(components, present)
    # Doubled, so that the margin's edges read 0.12 and 0.88.
    return {"weights": 2 * svm.coef_[0], "bias": 2 * svm.intercept_[0]}


def _constant(present: np.ndarray) -> np.ndarray:
    return np.array(CERTAIN if present.any() else -CERTAIN)


def _fit_trees(components: np.ndarray, present: np.ndarray) -> Arrays:
    arrays = {
        "split": np.zeros((TREES, _SPLITS), np.int32),
        "threshold": np.zeros((TREES, _SPLITS)),
        "leaf": np.zeros((TREES, _SPLITS + 1)),
    }
    if present.all() or not present.any():
        return arrays | {"bias": _constant(present)}
    booster = boosted_trees(len(present)).fit(components, present)
    # scikit-learn has no public view of these trees; a test compares the copy with the original.
    for number, (tree,) in enumerate(booster._predictors):
        _copy_tree(tree.nodes, {name: array[number] for name, array in arrays.items()})
    return arrays | {"bias": booster._baseline_prediction.reshape(())}


def boosted_trees(rows: int) -> HistGradientBoostingClassifier:
    """The unfitted booster for this many coded frames."""
    return HistGradientBoostingClassifier(
        max_iter=TREES,
        max_depth=TREE_DEPTH,
        max_bins=63,
        min_samples_leaf=min(20, 1 + rows // 20),
        l2_regularization=1.0,
        class_weight="balanced",
        early_stopping=False,
        random_state=0,
    )


def _copy_tree(nodes: Any, heap: Arrays, source: int = 0, place: int = 0) -> None:
    """A leaf above the last level is copied to all the places below it."""
    node = nodes[source]
    if place >= _SPLITS:
        heap["leaf"][place - _SPLITS] = node["value"]
        return
    heap["split"][place], heap["threshold"][place] = node["feature_idx"], node["num_threshold"]
    for offset, side in enumerate(("left", "right"), 1):
        _copy_tree(nodes, heap, source if node["is_leaf"] else node[side], 2 * place + offset)


@dataclass(frozen=True)
class UnitTraining:
    """What `train_units` or `train_behaviours` found; both tables are also in its folder.

    Attributes:
        scores: A row for each unit: `frames`, `present`, and on held-out subjects `precision`,
            `recall`, `f1` and `auc`, beside `f1_if_always_present`. For behaviours, the columns
            of `mien.agreement` on held-out subjects.
        skipped: A row for each coded frame or file that was not used, with its `reason`.
    """

    scores: pd.DataFrame
    skipped: pd.DataFrame


def train_units(
    codes: Codes,
    out: str | Path,
    *,
    tracking: TrackingOptions | None = None,
    classifier: str = "svm",
    folds: int = 5,
    batch: Batch | None = None,
) -> UnitTraining:
    """Learn action units from coded frames, and write a folder that `unit_model` takes.

    Scores come from subject-wise folds; the stored model is then fitted on all subjects.

    Args:
        codes: From `read_codes`. A unit must be present in two subjects and absent in two.
        out: The folder to write. One that holds a model already is refused.
        tracking: The model that finds the faces, such as `mien.LoadOptions(species="human")`.
            The default is the dog's.
        classifier: "svm" for a line, or "trees" for boosted trees.
        folds: How many groups of subjects are held out in turn.
        batch: Where the files are read, such as `mien.Batch(jobs=4)`. The default is one at a time.

    Returns:
        The scores, and the frames that were skipped.

    Examples:
        Three dogs, of which a lighter photo stands for the action:

        >>> import tempfile, PIL.Image
        >>> from importlib.resources import files
        >>> from mien.train import read_codes
        >>> home, lines = tempfile.TemporaryDirectory(), ["file,subject,AU101"]
        >>> for dog in ("beagle", "boston", "corgi"):
        ...     with PIL.Image.open(files("mien.simulate") / f"faces/{dog}.jpg") as photo:
        ...         for code in (0, 1):
        ...             photo.point(lambda v: v + 30 * code).save(f"{home.name}/{dog}{code}.png")
        ...             lines.append(f"{dog}{code}.png,{dog},{code}")
        >>> _ = (table := Path(home.name, "codes.csv")).write_text("\\n".join(lines))
        >>> result = train_units(read_codes(table), Path(home.name, "units"), folds=3)
        >>> result.scores[["unit", "frames", "present"]].values.tolist()
        [['AU101', 6, 3]]
        >>> home.cleanup()
    """
    out = Path(out)
    options = _face_finding(tracking or TrackingOptions())
    _check(codes, out, options, classifier, folds)
    scheme = load_model(options).scheme
    with claimed(out):
        result, arrays = _learn(codes, options, classifier, folds, batch or Batch(jobs=1))
        write_csv(result.scores, out / SCORES_FILE)
        write_csv(result.skipped, out / SKIPPED_FILE)
        units = result.scores["unit"][result.scores["note"] == ""].tolist()
        _write_model(out, arrays, units, scheme, classifier)
    return result


def _learn(
    codes: Codes, options: TrackingOptions, classifier: str, folds: int, batch: Batch
) -> tuple[UnitTraining, Arrays]:
    features, reasons = _features(codes.rows, options, batch)
    used = reasons == ""
    subjects, present = codes.rows["subject"][used], codes.present[used]
    if not (units := _learnable(present, subjects)):
        counts = ", ".join(f"{n} with {why}" for why, n in reasons[~used].value_counts().items())
        raise InputError(
            f"too few coded frames are left to learn from ({counts}); is --species right?"
        )
    scores = cross_validate(features, present[units], subjects, classifier, folds)
    arrays = fit_units(features, present[units].to_numpy(), classifier)
    scores = scores.set_index("unit").reindex(codes.present.columns.rename("unit")).reset_index()
    scores["note"] = np.where(scores["unit"].isin(units), "", "not learned: too few subjects")
    skipped = codes.rows[~used].drop(columns="path").assign(reason=reasons[~used])
    return UnitTraining(scores, skipped), arrays


def _face_finding(given: TrackingOptions) -> TrackingOptions:
    """The options that choose the faces' model. The coded frames leave the others nothing to do."""
    kept = {name: getattr(given, name) for name in _MODEL_OPTIONS}
    usual = vars(type(given)()) | kept
    if idle := [name for name, value in vars(given).items() if value not in (usual[name], OFF)]:
        raise UsageError(f"{', '.join(idle)} would do nothing in learning units")
    return TrackingOptions(**kept, unit_model=OFF, emotion_model=OFF)


def check_request(
    out: Path, files: Sequence[str], options: TrackingOptions, classifier: str
) -> None:
    """Refuse what cannot be learned, or would replace a model's `files` or its scores."""
    if classifier not in CLASSIFIERS:
        raise UsageError(f'classifier must be {" or ".join(CLASSIFIERS)}, not "{classifier}"')
    if options.landmarker == OFF:
        raise UsageError("learning units needs landmarks, and the landmarker is off")
    for name in (*files, SCORES_FILE, SKIPPED_FILE):
        if (out / name).exists():
            raise UsageError(f"{out / name}: already exists; choose another folder")


def _check(codes: Codes, out: Path, options: TrackingOptions, classifier: str, folds: int) -> None:
    check_request(out, (SETTINGS_FILE, ARRAYS_FILE), options, classifier)
    assign_folds(codes.rows["subject"], folds=folds)
    if not _learnable(codes.present, codes.rows["subject"]):
        raise InputError(
            "no unit is present in two subjects and absent in two. Write 0 where a unit is "
            "absent: an empty cell means that it was not coded"
        )


def _learnable(present: pd.DataFrame, subjects: pd.Series) -> list[str]:
    """Units that some held-out subject can test."""
    showing = [present.eq(code).groupby(subjects).any().sum() >= 2 for code in (0, 1)]
    return list(present.columns[showing[0] & showing[1]])


def _features(
    rows: pd.DataFrame, options: TrackingOptions, batch: Batch
) -> tuple[np.ndarray, pd.Series]:
    """HOG of the usable rows, and for every row why it is not usable, or ""."""
    by_time = "time" in rows
    moments = {path: own["time" if by_time else "frame"] for path, own in rows.groupby("path")}
    wanted = {path: own.to_numpy() for path, own in moments.items()}
    job = partial(_read_faces, moments=wanted, by_time=by_time, options=options)
    outcomes = batch.run(job, [Input(path, path.name) for path in moments])
    raise_problems([outcome.error for outcome in outcomes if outcome.error])
    features, reasons = np.empty((len(rows), FEATURES), np.float16), pd.Series("", rows.index)
    for own, outcome in zip(moments.values(), outcomes, strict=True):
        assert outcome.value is not None
        features[own.index], reasons[own.index] = outcome.value
    return features[reasons == ""], reasons


def _read_faces(
    entry: Input, moments: dict[Path, np.ndarray], by_time: bool, options: TrackingOptions
) -> tuple[np.ndarray, np.ndarray]:
    model, wanted = load_model(options), moments[entry.path]
    model = replace(model, describe=lambda f, face: {"hog": face_hog(f, face.points, model.scheme)})
    records = np.full(len(wanted), -1)
    tracked = track(_coded_frames(entry.path, wanted, by_time, records), model)
    features = np.zeros((len(tracked.time) + 1, FEATURES), np.float16)
    faces, confidence = np.zeros((2, len(features)), np.float32)
    for tracklet in tracked.tracklets:
        features[tracklet.records] = tracklet.column("hog")
        confidence[tracklet.records] = tracklet.column("face_confidence")[:, 0]
        faces[tracklet.records] += 1
    faults = {
        "no such frame": records < 0,
        "no face": faces[records] == 0,
        "several faces": faces[records] > 1,
        "a doubtful face": confidence[records] < MIN_CONFIDENCE,
    }
    return features[records], np.select(list(faults.values()), list(faults), "")


def _coded_frames(
    path: Path, wanted: np.ndarray, by_time: bool, records: np.ndarray
) -> Iterator[Frame]:
    """The frames that were coded. `records` is filled with each moment's place among them."""
    frames = coded_frames(path, wanted, by_time=by_time, threads=worker_threads())
    for record, (frame, due) in enumerate(frames):
        records[due] = record
        report_progress(float(np.mean(records >= 0)))
        yield frame


def _write_model(
    out: Path, arrays: Arrays, units: list[str], scheme: Scheme, classifier: str
) -> None:
    with atomic_path(out / ARRAYS_FILE) as partial_file:
        np.savez_compressed(partial_file, **arrays)  # type: ignore[arg-type]
    settings = {"format": MODEL_FORMAT, "classifier": classifier, "units": units}
    settings |= {"scheme": scheme.name, "points": scheme.points}
    lines = (f"{key} = {json.dumps(item, ensure_ascii=False)}\n" for key, item in settings.items())
    write_text(out / SETTINGS_FILE, "".join(lines))
