"""Scores of a table of answers, and differences between its models, prompts, scenes and data sets.

The table has a row for each answer: the columns of `RUN`, then `file`, `subject`, `label`,
`prediction` (missing for a refusal) and `error` (empty, or why there is no reply to score).
Errors count for nothing, neither as wrong nor as refused.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from mien.audit.inference import Array, estimate, mcnemar, ratio, resampled_totals
from mien.audit.scenes import ORIGINAL
from mien.stats import prediction as shared
from mien.stats.mixed import holm

RUN = ["dataset", "model", "prompt", "scene"]
NO_CLASS = "(none)"


def split(answers: pd.DataFrame, by: Sequence[str]) -> Iterator[tuple[dict, pd.DataFrame]]:
    """Each combination of the columns, in order of appearance, and its rows."""
    for values, rows in answers.groupby(list(by), sort=False):
        yield dict(zip(by, values, strict=True)), rows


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
    truth, predicted = answered["label"], answered["prediction"]
    shares, even = predicted.value_counts(normalize=True).sort_index(), 1 / len(classes)
    return {
        "pictures": len(rows),
        "subjects": rows["subject"].nunique(),
        "errors": len(rows) - len(replies),
        "answered": float(ratio(len(answered), len(replies))),
        **estimate(_replicates(replies, classes, seed)["accuracy"]).columns("accuracy"),
        "macro_f1": shared.macro_f1(truth, predicted, classes),
        "strict_accuracy": shared.accuracy(replies["label"], replies["prediction"]),
        "chance": truth.value_counts(normalize=True).max(),
        "collapse": (shares.max() - even) / (1 - even),
        "commonest": shares.idxmax() if len(shares) else None,
    }


def _replicates(
    replies: pd.DataFrame, classes: list[str], seed: int | list[int]
) -> dict[str, Array]:
    """Each score as observed, then in each bootstrap draw."""
    truth, called = (
        replies[column].to_numpy(object)[:, None] == np.array(classes, object)
        for column in ("label", "prediction")
    )
    tallies = np.stack([truth & called, truth & called.any(1, keepdims=True), called, truth], 1)
    hits, answered, calls, asked = resampled_totals(tallies, replies["subject"], seed).swapaxes(
        0, 1
    )
    f1, recall = ratio(2 * hits, answered + calls), ratio(hits, answered)
    present = np.isfinite(recall).sum(1)
    return {
        "accuracy": ratio(hits.sum(1), answered.sum(1)),
        "strict_accuracy": ratio(hits.sum(1), asked.sum(1)),
        "macro_f1": ratio(np.nansum(f1, 1), np.isfinite(f1).sum(1)),
        "skill": ratio(
            np.nansum(recall, 1) - 1, np.where(present == len(classes), present - 1, np.nan)
        ),
    }


def confusion_table(answers: pd.DataFrame) -> pd.DataFrame:
    """For each run, how often each label got each prediction."""
    cells = []
    for run, rows in split(answers, RUN):
        classes, replies = classes_of(answers, run["dataset"]), replied(rows)
        counts = shared.confusion(replies["label"], replies["prediction"], classes)
        counts = counts.reindex(columns=[*classes, shared.OTHER], fill_value=0)
        cells += [
            {**run, "label": label, "prediction": prediction, "count": count}
            for label, row in zip(classes, counts.to_numpy(), strict=True)
            for prediction, count in zip([*classes, NO_CLASS], row, strict=True)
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


def _compare(
    first: pd.DataFrame, second: pd.DataFrame, classes: list[str], seed: int
) -> dict[str, object]:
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
        result |= estimate(after[score] - before[score]).columns(f"{score}_change")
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
                | estimate(skills[a][:draws] - skills[b][:draws]).columns("drop")
            )
    return pd.DataFrame(found)
