"""How well measures predict something, in subjects that the model has not seen."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import special
from sklearn import config_context, metrics
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mien.core.errors import InputError, UsageError
from mien.stats.columns import Names, codes_of, column_list, number_array, subjects_of

OTHER = "(other)"
_SUMMARY = ["score", "value", "lower", "upper", "chance", "chance_upper", "p"]
_MOST_LEVELS, _JACKKNIFE_PARTS, _IMPORTANCE_ROWS = 12, 50, 5000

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
    places = ([place.get(value, len(names)) for value in side] for side in (actual, called))
    return names, *(np.array(side, np.intp) for side in places)


@dataclass(frozen=True)
class Prediction:
    """The result of `predict`. All but `model` is from held-out subjects.

    Attributes:
        scores: A row for the "model", and one for a "baseline" that ignores the features.
        summary: One row: the name of the main `score` (balanced_accuracy or r2), its `value`, a 95%
            interval from `lower` to `upper`, the mean score of shuffled targets (`chance`), the
            score that one shuffle in 20 reaches (`chance_upper`), `p`, and `permutations`.
        confusion: Counts of true classes by predicted ones; empty for a numeric target.
        importance: For each `feature`, the `drop` in the main score when its values are shuffled,
            largest first. Features that say the same thing cover for each other.
        predictions: `fold`, `truth` and `predicted`, with the table's index.
        model: The model, fitted to everyone.
    """

    scores: pd.DataFrame
    summary: pd.DataFrame
    confusion: pd.DataFrame
    importance: pd.DataFrame
    predictions: pd.DataFrame
    model: Any


def predict(
    table: pd.DataFrame,
    target: str,
    features: Names,
    *,
    subject: str | None = "subject",
    model: Any = None,
    folds: int = 5,
    permutations: int = 199,
    seed: int = 0,
) -> Prediction:
    """Cross-validate a model, keeping each subject's rows in one fold, and test it against chance.

    Args:
        table: A row for each clip. Rows with no target or no features are left out.
        target: The column to predict.
        features: The columns to predict it from.
        subject: The column that says whose each row is; None if rows are independent.
        model: A scikit-learn estimator. The default is logistic regression for a target that is
            text or two whole numbers, and ridge regression otherwise, on standardised features.
        folds: How many parts the subjects are split into.
        permutations: How often all of it is repeated with shuffled targets. With 0 there is no
            chance level, interval, p or importance.
        seed: For the folds and the shuffles.

    Returns:
        The scores, their test, and what they rest on.

    Examples:
        >>> clips = pd.DataFrame({"subject": np.arange(24) // 2})
        >>> clips["condition"] = ["rest", "play"] * 12
        >>> clips["E"] = (clips["condition"] == "play") + np.linspace(0, 0.2, 24)
        >>> predict(clips, "condition", "E", permutations=19).summary[["value", "p"]]
           value     p
        0    1.0  0.05
    """
    if column_list(table, target)[0] in (names := column_list(table, features)):
        raise UsageError(f'"{target}" is both the target and a feature')
    if permutations < 0:
        raise UsageError(f"permutations must be 0 or more, not {permutations}")
    x = number_array(table, features)
    kept = table[target].notna().to_numpy() & np.isfinite(x).any(axis=1)
    x, y = x if kept.all() else x[kept], table[target][kept]
    subjects = pd.factorize(subjects_of(table, subject)[kept])[0]
    if y.nunique() < 2:
        raise InputError(f'"{target}" has fewer than two values in the rows that have features')
    if usual := model is None:
        is_text = not pd.api.types.is_numeric_dtype(y)
        named = is_text or (y.nunique() == 2 and not (y.astype(float) % 1).any())
        last = LogisticRegression(class_weight="balanced", max_iter=1000) if named else Ridge()
        model = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), last)
    classes = is_classifier(model)
    truth = y.to_numpy() if classes else y.to_numpy(dtype=float)
    task = _CrossValidation(x, subjects, classes, folds, seed)
    fold = task.folds_for(truth)
    if classes and any(len(pd.unique(truth[fold != n])) < 2 for n in np.unique(fold)):
        raise InputError(f'too few subjects: without one fold, "{target}" has a single class')
    dummy = DummyClassifier() if classes else DummyRegressor()
    predicted, fitted = task.run(model, truth, fold)
    both = {"model": predicted, "baseline": replace(task, x=x[:, :1]).run(dummy, truth, fold)[0]}
    counts = {"subjects": subjects.max() + 1, "rows": len(truth)}
    scores = {name: counts | _scores(truth, values, classes) for name, values in both.items()}
    value, random = task.score(truth, predicted), np.random.default_rng(seed)
    summary = {"score": "balanced_accuracy" if classes else "r2", "value": value}
    drops = np.full(len(names), np.nan)
    if permutations:
        null = task.null_scores(model[-1] if usual else model, truth, permutations, scale=usual)
        summary |= task.against_chance(truth, predicted, null)
        drops = value - task.scores_without_each(fitted, truth, fold, random)
    importance = pd.DataFrame({"feature": names, "drop": drops})
    return Prediction(
        pd.DataFrame.from_dict(scores, "index"),
        pd.DataFrame([summary], columns=_SUMMARY).assign(permutations=permutations),
        confusion(truth, predicted) if classes else pd.DataFrame(),
        importance.sort_values("drop", ascending=False, kind="stable", ignore_index=True),
        pd.DataFrame({"fold": fold, "truth": truth, "predicted": predicted}, y.index),
        clone(model).fit(x, truth),
    )


def _scores(truth: np.ndarray, predicted: np.ndarray, classes: bool) -> dict[str, float]:
    if classes:
        means = class_scores(truth, predicted).mean()
        right = accuracy(truth, predicted)
        return {"accuracy": right, "balanced_accuracy": means["recall"], "macro_f1": means["f1"]}
    error = predicted - truth
    return {"r2": 1 - np.mean(error**2) / truth.var(), "mean_absolute_error": np.abs(error).mean()}


@dataclass(frozen=True)
class _CrossValidation:
    x: np.ndarray
    subjects: NDArray[np.intp]
    classes: bool
    folds: int
    seed: int

    def folds_for(self, truth: np.ndarray) -> NDArray[np.intp]:
        if self.classes:
            return assign_folds(self.subjects, labels=truth, folds=self.folds, seed=self.seed)
        everyone = np.arange(self.subjects.max() + 1)
        return assign_folds(everyone, folds=self.folds, seed=self.seed)[self.subjects]

    def run(
        self, learner: Any, truth: np.ndarray, fold: np.ndarray, *, scale: bool = False
    ) -> tuple[np.ndarray, list[Any]]:
        """Held-out predictions, and each fold's model.

        `scale` does the default pipeline's imputing and scaling, in a fraction of its time.
        """
        predicted, fitted = np.empty_like(truth), []
        for test in fold == np.unique(fold)[:, None]:
            seen, unseen = (self.x.T.compress(rows, axis=1).T for rows in (~test, test))
            if scale:
                mean = np.nansum(seen, axis=0) / np.isfinite(seen).sum(0).clip(1)
                seen, unseen = np.nan_to_num(seen - mean), np.nan_to_num(unseen - mean)
                sd = np.where((sd := seen.std(0)) > 1e-12 * np.abs(mean), sd, 1)
                seen, unseen = seen / sd, unseen / sd
            single = self.classes and (truth[~test] == truth[~test][0]).all()
            fitted.append((DummyClassifier() if single else clone(learner)).fit(seen, truth[~test]))
            predicted[test] = fitted[-1].predict(unseen)
        return predicted, fitted

    def score(self, truth: np.ndarray, predicted: np.ndarray) -> float:
        """Balanced accuracy or r2, without sklearn's checks, which would take most of the time."""
        if not self.classes:
            return float(1 - np.mean((predicted - truth) ** 2) / (truth.var() or np.nan))
        codes = pd.factorize(truth)[0]
        return float(np.mean(np.bincount(codes, truth == predicted) / np.bincount(codes)))

    def null_scores(
        self, learner: Any, truth: np.ndarray, count: int, *, scale: bool
    ) -> np.ndarray:
        """Scores with shuffled targets; the folds are drawn anew, as they depend on the classes."""
        random, scores = np.random.default_rng(self.seed), []
        own = list(pd.Series(self.subjects).groupby(self.subjects).indices.values())
        codes, values = pd.factorize(truth, sort=True)
        with config_context(skip_parameter_validation=True):
            for _ in range(count):
                shuffled = values[_shuffled(codes, own, random)]
                predicted, _ = self.run(learner, shuffled, self.folds_for(shuffled), scale=scale)
                scores.append(self.score(shuffled, predicted))
        return np.array(scores)

    def against_chance(
        self, truth: np.ndarray, predicted: np.ndarray, null: np.ndarray
    ) -> dict[str, float]:
        value, count = self.score(truth, predicted), min(self.subjects.max() + 1, _JACKKNIFE_PARTS)
        rests = self.subjects % count != np.arange(count)[:, None]
        # Leaving out test subjects misses the luck of training, which adds about as much again.
        variance = 2 * (count - 1) * np.nanvar([self.score(truth[r], predicted[r]) for r in rests])
        t = special.stdtrit(count - 1, 0.975)
        centre, margin = value, t * np.sqrt(variance)
        if self.classes:  # Wilson's interval, for as many independent rows as that variance implies
            implied = (
                value * (1 - value) / variance if variance > 1e-12 else self.subjects.max() + 1
            )
            rows = min(implied, len(truth))
            centre = (value * rows + t**2 / 2) / (rows + t**2)
            margin = t * np.sqrt(value * (1 - value) * rows + t**2 / 4) / (rows + t**2)
        lower, upper = centre - margin, min(centre + margin, 1)
        p = (1 + (null >= value - 1e-12).sum()) / (1 + len(null))
        chance = {"chance": null.mean(), "chance_upper": np.quantile(null, 0.95)}
        return {"lower": lower, "upper": upper, **chance, "p": p}

    def scores_without_each(
        self, fitted: list[Any], truth: np.ndarray, fold: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """The mean held-out score when one feature's values are shuffled."""
        repeats = int(np.clip(_IMPORTANCE_ROWS // len(truth), 1, 20))
        truths, folds = np.tile(truth, repeats), np.tile(fold, repeats)
        x, predicted, scores = np.tile(self.x, (repeats, 1)), np.empty_like(truths), []
        for column in x.T:
            kept, column[:] = column.copy(), random.permutation(column)
            for number, model in enumerate(fitted):
                predicted[folds == number] = model.predict(x[folds == number])
            scores.append(self.score(truths, predicted))
            column[:] = kept
        return np.array(scores)


def _shuffled(codes: np.ndarray, own: list[np.ndarray], random: np.random.Generator) -> np.ndarray:
    """The target with what ties it to the features broken, and the dependence of its rows kept.

    Subjects with one value swap it among themselves. In the others whole levels change names, since
    the clips of one session resemble each other; a series of many values is turned in a circle.
    """
    shuffled, levels = codes.copy(), [np.unique(codes[rows], return_inverse=True) for rows in own]
    singles = iter(random.permutation([found[0] for found, _ in levels if len(found) == 1]))
    for rows, (found, places) in zip(own, levels, strict=True):
        if len(found) == 1:
            shuffled[rows] = next(singles)
        elif len(found) <= _MOST_LEVELS:
            shuffled[rows] = random.permutation(found)[places]
        else:
            shuffled[rows] = np.roll(codes[rows], random.integers(len(rows)))
    return shuffled
