"""Can the condition be told from the face, in subjects that the classifier has not seen?"""

import numpy as np
import pandas as pd

from mien.core.errors import InputError
from mien.stats.layout import combined_codes, varies_within
from mien.stats.reml import linked_rows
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
        rows = analysis.rows.assign(subject=_independent_units(analysis))
        found = predict(rows, factor, features)
    except InputError as error:
        return {}, [f"{factor} cannot be predicted: {error}."]
    used = analysis.rows["subject"][found.predictions.index]
    size = {"subjects": used.nunique(), "rows": len(used)}
    summary = found.summary.assign(factor=factor, folds=found.predictions["fold"].nunique(), **size)
    counts = found.confusion.stack().rename("clips").reset_index()
    return {"prediction": summary, "confusion": counts, "importance": found.importance}, []


def _independent_units(analysis: Analysis) -> np.ndarray:
    """Subjects, or the litters that the model names: else a littermate would give one away."""
    rows = analysis.rows
    names = {t.grouping for t in analysis.formula.random or ()} | {("subject",)}
    subjects = combined_codes([rows["subject"].to_numpy()])
    groupings = (combined_codes([rows[name].to_numpy() for name in own]) for own in names)
    holding = [codes for codes in groupings if not varies_within(codes, subjects)]
    units = linked_rows(holding, len(rows))
    return units if units.max() else subjects
