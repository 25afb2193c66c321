"""Can the condition be told from the face, in subjects that the classifier has not seen?"""

import pandas as pd

from mien.core.errors import InputError
from mien.study.analysis import Analysis
from mien.study.clip_table import Sample


def prediction_tables(
    sample: Sample, analysis: Analysis, factor: str | None
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """The tables `prediction`, `confusion` and `importance`; or none, and a note that says why."""
    if factor is None:
        return {}, []
    from mien.stats.prediction import predict

    measures = [measure.variable.column for measure in sample.measures]
    # D moves with the head, so it stands in for the face only where there is nothing else.
    features = list(dict.fromkeys([m for m in measures if not m.startswith("D_")] or measures))
    try:
        if analysis.rows.empty:
            raise InputError("no clip is usable")
        found = predict(analysis.rows, factor, features)
    except InputError as error:
        return {}, [f"{factor} cannot be predicted: {error}."]
    size = found.scores.loc["model", ["subjects", "rows"]].astype(int)
    summary = found.summary.assign(factor=factor, folds=found.predictions["fold"].nunique(), **size)
    counts = found.confusion.stack().rename("clips").reset_index()
    return {"prediction": summary, "confusion": counts, "importance": found.importance}, []
