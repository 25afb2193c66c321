"""Scores of a table of answers, and paired differences, with a subject as the unit.

The table has a row for each answer: the columns of `RUN`, then `file`, `subject`, `label`,
`prediction` (missing for a refusal) and `error` (empty, or why there is no reply to score).
Errors count for nothing, neither as wrong nor as refused.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations, product

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from mien.audit.scenes import ORIGINAL
from mien.stats.mixed import holm

Array = NDArray[np.float64]
Seed = int | list[int]

REPLICATES = 1000
FEWEST_SUBJECTS = 5  # with fewer, a bootstrap's interval is far too narrow

RUN = ["dataset", "model", "prompt", "scene"]
NO_CLASS = "(none)"


def mcnemar(first: ArrayLike, second: ArrayLike, subjects: ArrayLike | None = None) -> float:
    """The exact two-sided p that paired yes-no outcomes are equally common.

    With `subjects`, all of a subject's pairs change sides together. That is McNemar's test when
    each subject has one pair, and stays valid when they have more.

    Args:
        first: (pair,) outcomes, as booleans or 0 and 1.
        second: (pair,) outcomes of the same cases.
        subjects: (pair,) names of whom each pair comes from.

    Returns:
        The p-value.

    Examples:
        >>> mcnemar([1, 1, 1, 1, 1, 1], [0, 0, 0, 0, 0, 0])
        0.03125
        >>> mcnemar([1, 1, 1, 1, 1, 1], [0, 0, 0, 0, 0, 0], subjects=list("aaabbb"))
        0.5
    """
    gains = np.asarray(first, dtype=int) - np.asarray(second, dtype=int)
    if subjects is not None:
        gains = _sum_by_subject(gains, subjects).astype(int)
    chances = np.ones(1)  # of each total that the gains on one side could reach
    for size in np.abs(gains[gains != 0]):
        chances = (np.r_[chances, np.zeros(size)] + np.r_[np.zeros(size), chances]) / 2
    smaller_side = min(gains[gains > 0].sum(), -gains[gains < 0].sum())
    return float(min(1.0, 2 * chances[: smaller_side + 1].sum()))


def resampled_totals(values: ArrayLike, subjects: ArrayLike, seed: Seed) -> Array:
    """Sums of (picture, ...) values: first as observed, then for each draw of the subjects.

    The same subjects and seed give the same draws, which is what pairs two of these.
    """
    sums = _sum_by_subject(np.asarray(values, dtype=float), subjects)
    count = len(sums)
    if count < FEWEST_SUBJECTS:
        return sums.sum(0, keepdims=True)
    draws = np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), REPLICATES)
    return np.tensordot(np.vstack([np.ones(count), draws]), sums, 1)


def estimate(name: str, replicates: Array) -> dict[str, float]:
    """A statistic of `resampled_totals` and its 95% percentile interval, as a table's cells."""
    drawn = replicates[1:][np.isfinite(replicates[1:])]
    low, high = np.percentile(drawn, [2.5, 97.5]) if len(drawn) else (np.nan, np.nan)
    return {name: replicates[0], f"{name}_low": low, f"{name}_high": high}


def ratio(part: ArrayLike, whole: ArrayLike) -> Array:
    """NaN where the whole is nothing."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.divide(part, whole)


def _sum_by_subject(values: np.ndarray, subjects: ArrayLike) -> Array:
    codes, names = pd.factorize(np.asarray(subjects, dtype=object), sort=True)
    sums = np.zeros((len(names), *values.shape[1:]))
    np.add.at(sums, codes, values)
    return sums


def split(table: pd.DataFrame, by: Sequence[str] = RUN[:3]) -> list[tuple[dict, pd.DataFrame]]:
    """Each combination of the columns, in order of appearance, and its rows."""
    groups = table.groupby(list(by), sort=False) if len(table) else []
    return [(dict(zip(by, values, strict=True)), rows) for values, rows in groups]


def replied(rows: pd.DataFrame) -> pd.DataFrame:
    """One run's rows without errors, indexed by file."""
    return rows[rows["error"] == ""].set_index("file")


def classes_of(answers: pd.DataFrame, dataset: str) -> list[str]:
    """A data set's classes; some scenes lack one."""
    return sorted(set(answers.loc[answers["dataset"] == dataset, "label"]))


def score_table(answers: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """A row of scores for each data set, model, prompt and scene."""
    return pd.DataFrame(
        {**run, **_scores(rows, classes_of(answers, run["dataset"]), seed)}
        for run, rows in split(answers, RUN)
    )


def _scores(rows: pd.DataFrame, classes: list[str], seed: int) -> dict[str, object]:
    replies = replied(rows)
    answered = replies.dropna(subset="prediction")
    shares = answered["prediction"].value_counts(normalize=True).sort_index()
    scores, even = _replicates(replies, classes, seed), 1 / len(classes)
    return {
        "pictures": len(rows),
        "subjects": rows["subject"].nunique(),
        "errors": len(rows) - len(replies),
        "answered": float(ratio(len(answered), len(replies))),
        **estimate("accuracy", scores["accuracy"]),
        **{name: scores[name][0] for name in ("macro_f1", "strict_accuracy")},
        "chance": answered["label"].value_counts(normalize=True).max(),
        "collapse": (shares.max() - even) / (1 - even),
        "commonest": shares.idxmax() if len(shares) else None,
    }


def _replicates(replies: pd.DataFrame, classes: list[str], seed: Seed) -> dict[str, Array]:
    """Each score as observed, then in each bootstrap draw."""
    truth, called = (
        replies[column].to_numpy(object)[:, None] == np.array(classes, object)
        for column in ("label", "prediction")
    )
    tallies = np.stack([truth & called, truth & called.any(1, keepdims=True), called, truth], 1)
    totals = resampled_totals(tallies, replies["subject"], seed)
    hits, answered, calls, asked = totals.swapaxes(0, 1)
    f1, recall = ratio(2 * hits, answered + calls), ratio(hits, answered)
    return {
        "accuracy": ratio(hits.sum(1), answered.sum(1)),
        "strict_accuracy": ratio(hits.sum(1), asked.sum(1)),
        "macro_f1": ratio(np.nansum(f1, 1), np.isfinite(f1).sum(1)),
        "skill": (recall.sum(1) - 1) / (len(classes) - 1),
    }


def confusion_table(answers: pd.DataFrame) -> pd.DataFrame:
    """For each run, how often each label got each prediction."""
    cells = []
    for run, rows in split(answers, RUN):
        classes, replies = classes_of(answers, run["dataset"]), replied(rows)
        counts = Counter(zip(replies["label"], replies["prediction"].fillna(NO_CLASS), strict=True))
        cells += [
            {**run, "label": label, "prediction": given, "count": counts[label, given]}
            for label, given in product(classes, [*classes, NO_CLASS])
        ]
    return pd.DataFrame(cells)


def comparison_table(answers: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """Second less first: all pairs of models and of prompts, and each scene with the original."""
    originals, found = answers[answers["scene"] == ORIGINAL], []
    for between, rows in (("model", originals), ("prompt", originals), ("scene", answers)):
        for fixed, family in split(rows, [column for column in RUN if column != between]):
            runs = {run[between]: replied(each) for run, each in split(family, [between])}
            classes = classes_of(answers, fixed["dataset"])
            tests = [
                {"between": between, **dict.fromkeys(RUN, ""), **fixed, "first": a, "second": b}
                | _compare(runs[a], runs[b], classes, seed)
                for a, b in combinations(runs, 2)
                if between != "scene" or a == ORIGINAL
            ]
            adjusted = holm(np.array([test["p"] for test in tests], float))
            found += [test | {"p_holm": p} for test, p in zip(tests, adjusted, strict=True)]
    return pd.DataFrame(found)


def _compare(first: pd.DataFrame, second: pd.DataFrame, classes: list[str], seed: int) -> dict:
    both = first.index.intersection(second.index)
    first, second = first.loc[both], second.loc[both]
    before, after = (_replicates(side, classes, seed) for side in (first, second))
    right = [(side["label"] == side["prediction"]).to_numpy(bool) for side in (first, second)]
    result: dict[str, object] = {
        "pictures": len(both),
        "only_first_right": int((right[0] & ~right[1]).sum()),
        "only_second_right": int((right[1] & ~right[0]).sum()),
    }
    for score in ("strict_accuracy", "accuracy", "macro_f1"):
        result |= estimate(f"{score}_change", after[score] - before[score])
    return result | {
        "p_mcnemar": mcnemar(right[0], right[1]) if len(both) else np.nan,
        "p": mcnemar(right[0], right[1], first["subject"]) if len(both) else np.nan,
    }


def drop_table(answers: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """The fall in skill from one data set to another.

    Skill is (balanced accuracy - 1/k) / (1 - 1/k), so sets with unlike numbers of classes compare.
    """
    found = []
    for fixed, family in split(answers[answers["scene"] == ORIGINAL], ["model", "prompt"]):
        skills = {}
        for number, (run, rows) in enumerate(split(family, ["dataset"])):
            classes = classes_of(answers, run["dataset"])
            skills[run["dataset"]] = _replicates(replied(rows), classes, [seed, number])["skill"]
        for a, b in combinations(skills, 2):
            draws = min(len(skills[a]), len(skills[b]))
            found.append(
                {**fixed, "first": a, "second": b}
                | {"first_skill": skills[a][0], "second_skill": skills[b][0]}
                | estimate("drop", skills[a][:draws] - skills[b][:draws])
            )
    return pd.DataFrame(found)
