"""Tables of scores for boxes, action units, emotions and pose, from labels and readings."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from mien.stats.prediction import class_scores

PRESENT_ABOVE = 0.5
NOT_GIVEN = "not given by the model"
_RATES = ["precision", "recall", "f1"]


def box_scores(outcomes: pd.DataFrame, scores: np.ndarray, faces: pd.Series) -> pd.DataFrame:
    """For each subset, the area under the envelope of precision against recall."""
    rows = []
    for subset, count in faces.items():
        # Equal scores pass a threshold together.
        own = outcomes[subset].groupby(-scores).agg(["sum", "count"]).query("count > 0")
        hits, tried = own["sum"].to_numpy(), own["count"].to_numpy()
        envelope = np.maximum.accumulate((hits.cumsum() / tried.cumsum())[::-1])[::-1]
        rows.append(
            {
                "subset": subset,
                "faces": count,
                "AP": hits @ envelope / (count or np.nan),
                "recall": hits.sum() / (count or np.nan),
                "precision": hits.sum() / (tried.sum() or np.nan),
            }
        )
    return pd.DataFrame(rows)


def unit_scores(truth: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    """A row for each coded unit, and the mean of those that were both present and given."""
    values = values.reindex(truth.index, columns=truth.columns)
    rows = [{"unit": unit, **_unit_row(truth[unit], values[unit])} for unit in truth]
    return _with_mean(pd.DataFrame(rows), [*_RATES, "auc", "f1_with_missed"])


def _unit_row(truth: pd.Series, values: pd.Series) -> dict[str, float | str]:
    coded = truth.notna()
    present, called, read = truth[coded] > 0, values[coded] > PRESENT_ABOVE, values[coded].notna()
    row = {"faces": read.sum(), "present": present[read].sum()}
    if values.isna().all():
        return row | {"note": NOT_GIVEN}
    if present.any():
        row["f1_with_missed"] = class_scores(present, called, [False, True])["f1"].iloc[1]
    if not present[read].any():
        return row | {"note": "never present"}
    rates = class_scores(present[read], called[read], [False, True]).iloc[1][_RATES]
    auc = np.nan if present[read].all() else roc_auc_score(present[read], values[coded][read])
    return row | rates.to_dict() | {"auc": auc}


def emotion_scores(truth: pd.Series, called: pd.Series, classes: list[str]) -> pd.DataFrame:
    """A row for each labelled emotion, and their mean. Those not in `classes` are left out."""
    labels = sorted(truth.dropna().unique())
    known = [label for label in labels if label in classes]
    scored = truth.isin(known)
    read = scored & called.notna()
    table = class_scores(truth[read], called[read], known)
    table["f1_with_missed"] = class_scores(truth[scored], called[scored], known)["f1"]
    table = table.drop(columns="support").reindex(pd.Index(labels, name="emotion"))
    table.insert(0, "faces", called.notna().groupby(truth).sum())
    table = table.reset_index()
    table["note"] = np.where(table["emotion"].isin(known), "", NOT_GIVEN)
    return _with_mean(table, [*_RATES, "f1_with_missed"])


def _with_mean(table: pd.DataFrame, rates: list[str]) -> pd.DataFrame:
    counts = [name for name in table if name not in (*rates, "note")]
    table = table.reindex(columns=[*counts, *rates, "note"])
    # What is never called has no precision, and must not raise the mean by dropping out.
    means = table[rates].fillna({"precision": table["f1"] * 0}).mean()
    table = pd.concat([table, pd.DataFrame([{counts[0]: "mean", **means}])], ignore_index=True)
    return table.assign(note=table["note"].astype(object).fillna(""))


def turn_between(first: np.ndarray, second: np.ndarray | float) -> np.ndarray:
    """The shorter way from the second angles to the first, in degrees.

    >>> turn_between(np.array([350, 10]), np.array([10, 350]))
    array([-20,  20])
    """
    return (first - second + 180) % 360 - 180


def pose_scores(truth: pd.DataFrame, angles: pd.DataFrame) -> pd.DataFrame:
    """For each labelled angle, the mean absolute and signed error in degrees, and Pearson's r."""
    rows = []
    for angle in truth:
        both = pd.DataFrame({"true": turn_between(truth[angle], 0), "read": angles[angle]}).dropna()
        error = pd.Series(turn_between(both["read"], both["true"]))
        r = both.corr().iloc[0, 1]
        rows.append(
            {"angle": angle, "faces": len(both), "mae": error.abs().mean(), "bias": error.mean()}
            | {"r": r, "note": "the labels seem to have the other sign" if r < -0.5 else ""}
        )
    return pd.DataFrame(rows)
