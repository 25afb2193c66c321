"""How well measures predict something, in subjects that the model has not seen."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn import metrics
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mien.core.errors import InputError, UsageError
from mien.stats.columns import Names, codes_of, column_list, number_columns, subjects_of

OTHER = "(other)"

Classes = Sequence[Hashable] | None
Split = tuple[NDArray[np.intp], NDArray[np.intp]]


def assign_folds(
    subjects: ArrayLike, *, labels: ArrayLike | None = None, folds: int = 5, seed: int = 0
) -> NDArray[np.intp]:
    """Each row's fold, from 0. A subject's rows share a fold; `labels` are spread evenly.

    With fewer subjects than `folds`, each subject is a fold. Where every row stands alone, pass
    `range(len(labels))` as the subjects.

    >>> fold = assign_folds(["rex", "rex", "bo", "max"])
    >>> bool(fold[0] == fold[1]), len(set(fold))
    (True, 3)
    """
    if folds < 2:
        raise UsageError(f"folds must be 2 or more, not {folds}")
    groups = codes_of(subjects, "subject")
    classes = np.zeros_like(groups) if labels is None else codes_of(labels, "label")
    if len(classes) != len(groups):
        raise UsageError(f"{len(groups)} subjects were given for {len(classes)} labels")
    count = len(set(groups))
    if count < 2:
        raise InputError(f"cross-validation needs two or more subjects, and there is {count}")
    if count <= folds:
        return groups
    if np.bincount(classes).max() < folds:
        classes = np.zeros_like(groups)
    alone = count == len(groups)
    kind = StratifiedKFold if alone else StratifiedGroupKFold
    splitter, fold = kind(folds, shuffle=True, random_state=seed), np.empty_like(groups)
    splits = splitter.split(groups, classes, None if alone else groups)
    with warnings.catch_warnings():
        # A rare class cannot be in every fold, and need not be.
        warnings.filterwarnings("ignore", "The least populated class")
        for number, (_, test) in enumerate(splits):
            fold[test] = number
    return np.unique(fold, return_inverse=True)[1]


def subject_folds(
    subjects: ArrayLike, *, labels: ArrayLike | None = None, folds: int = 5, seed: int = 0
) -> list[Split]:
    """The (training rows, test rows) of each fold of `assign_folds`; fits scikit-learn's `cv`."""
    fold = assign_folds(subjects, labels=labels, folds=folds, seed=seed)
    return [(np.flatnonzero(fold != n), np.flatnonzero(fold == n)) for n in np.unique(fold)]


def confusion(truth: ArrayLike, predicted: ArrayLike, classes: Classes = None) -> pd.DataFrame:
    """Counts with a row for each true class and a column for each predicted one.

    `classes` defaults to the true ones, sorted. A last column, "(other)", appears when some
    predictions are none of them.

    >>> confusion(["a", "a", "b"], ["a", None, "a"]).to_numpy().tolist()
    [[1, 0, 1], [1, 0, 0]]
    """
    names, *pair = _numbered(truth, predicted, classes)
    counts = metrics.confusion_matrix(*pair, labels=range(len(names) + 1))[:-1]
    table = pd.DataFrame(counts, names, [*names, OTHER])
    table = table.rename_axis(index="truth", columns="predicted")
    return table if counts[:, -1].any() else table.iloc[:, :-1]


def accuracy(truth: ArrayLike, predicted: ArrayLike) -> float:
    """The share of right predictions; NaN for none at all."""
    names, *pair = _numbered(truth, predicted, None)
    return metrics.accuracy_score(*pair) if names else np.nan


def class_scores(truth: ArrayLike, predicted: ArrayLike, classes: Classes = None) -> pd.DataFrame:
    """`precision`, `recall`, `f1` and `support` of each class; NaN where one is undefined."""
    names, *pair = _numbered(truth, predicted, classes)
    table = pd.DataFrame(np.nan, pd.Index(names, name="class"), ["precision", "recall", "f1"])
    if len(pair[0]):
        options = {"labels": range(len(names)), "zero_division": np.nan}
        table[:] = np.transpose(metrics.precision_recall_fscore_support(*pair, **options)[:3])
    return table.assign(support=np.bincount(pair[0], minlength=len(names)))


def macro_f1(truth: ArrayLike, predicted: ArrayLike, classes: Classes = None) -> float:
    """The mean F1 over those of the classes that occur or are predicted."""
    return float(class_scores(truth, predicted, classes)["f1"].mean())


def _numbered(truth: ArrayLike, predicted: ArrayLike, classes: Classes) -> tuple[Any, ...]:
    """The classes, and both sides as places among them; any other prediction is one further."""
    actual, called = (np.asarray(side, dtype=object).tolist() for side in (truth, predicted))
    names = sorted(set(filter(pd.notna, actual))) if classes is None else list(classes)
    place = {name: i for i, name in enumerate(names)}
    if unknown := set(actual) - place.keys():
        raise InputError(f"labels {sorted(map(str, unknown))} are not among the classes {names}")
    return names, *(np.intp([place.get(v, len(names)) for v in side]) for side in (actual, called))


@dataclass(frozen=True)
class Prediction:
    """Scores and predictions are all from held-out subjects; `model` is then fitted to everyone."""

    scores: pd.DataFrame  # a row for "model", and one for a "baseline" that ignores the features
    predictions: pd.DataFrame  # fold, truth and predicted, with the table's index
    model: Any


def predict(
    table: pd.DataFrame,
    target: str,
    features: Names,
    *,
    subject: str | None = "subject",
    model: Any = None,
    folds: int = 5,
    seed: int = 0,
) -> Prediction:
    """Cross-validate a scikit-learn `model`, keeping each subject's rows in one fold.

    The default is logistic regression for a target that is text or two whole numbers, and ridge
    regression otherwise, on standardised features. Rows with no target or no features are left out.
    """
    if column_list(table, target)[0] in column_list(table, features):
        raise UsageError(f'"{target}" is both the target and a feature')
    x = number_columns(table, features).to_numpy()
    kept = table[target].notna().to_numpy() & np.isfinite(x).any(axis=1)
    x, y = x if kept.all() else x[kept], table[target][kept]
    subjects = subjects_of(table, subject)[kept]
    if y.nunique() < 2:
        raise InputError(f'"{target}" has fewer than two values in the rows that have features')
    if model is None:
        is_text = not pd.api.types.is_numeric_dtype(y)
        named = is_text or (y.nunique() == 2 and not (y.astype(float) % 1).any())
        last = LogisticRegression(class_weight="balanced", max_iter=1000) if named else Ridge()
        model = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), last)
    classes = is_classifier(model)
    truth = y.to_numpy() if classes else y.to_numpy(dtype=float)
    if classes:
        fold = assign_folds(subjects, labels=truth, folds=folds, seed=seed)
    else:
        subjects, everyone = pd.factorize(subjects)
        fold = assign_folds(everyone, folds=folds, seed=seed)[subjects]
    learners = {"model": model, "baseline": DummyClassifier() if classes else DummyRegressor()}
    predicted = {name: np.empty_like(truth) for name in learners}
    for test in fold == np.unique(fold)[:, None]:
        if classes and len(pd.unique(truth[~test])) < 2:
            raise InputError(f'too few subjects: without one fold, "{target}" has a single class')
        seen, unseen = (x.T.compress(rows, axis=1).T for rows in (~test, test))
        for name, learner in learners.items():
            predicted[name][test] = clone(learner).fit(seen, truth[~test]).predict(unseen)
    counts = {"subjects": len(np.unique(subjects)), "rows": len(truth)}
    scores = {name: counts | _scores(truth, values, classes) for name, values in predicted.items()}
    unseen = pd.DataFrame({"fold": fold, "truth": truth, "predicted": predicted["model"]}, y.index)
    return Prediction(pd.DataFrame.from_dict(scores, "index"), unseen, clone(model).fit(x, truth))


def _scores(truth: np.ndarray, predicted: np.ndarray, classes: bool) -> dict[str, float]:
    if classes:
        means = class_scores(truth, predicted).mean()
        right = accuracy(truth, predicted)
        return {"accuracy": right, "balanced_accuracy": means["recall"], "macro_f1": means["f1"]}
    error = predicted - truth
    return {"r2": 1 - np.mean(error**2) / truth.var(), "mean_absolute_error": np.abs(error).mean()}
