"""Tables that describe the sample, with no test in them."""

import pandas as pd

from mien.stats.layout import natural_key
from mien.study.analysis import Analysis
from mien.study.clip_table import Sample
from mien.study.flags import quality_by_level


def describe(sample: Sample, analysis: Analysis) -> dict[str, pd.DataFrame]:
    """The tables `descriptives`, `subjects`, `quality` and `excluded`, where they have rows."""
    left_out = sample.clips[sample.clips["excluded"] != ""]
    labels = [name for name in ("subject", *sample.levels) if name in left_out]
    quality = [
        quality_by_level(sample, factor).rename_axis("level").reset_index().assign(factor=factor)
        for factor in analysis.factors
    ]
    tables = {
        "descriptives": _descriptives(sample, analysis),
        "subjects": _subjects(sample),
        "quality": pd.concat(quality).set_index("factor").reset_index()
        if quality
        else pd.DataFrame(),
        "excluded": left_out[["file", "individual", "start", "end", *labels, "excluded"]],
    }
    return {name: table for name, table in tables.items() if len(table)}


def design_sheet(sample: Sample) -> pd.DataFrame:
    """A design to fill in: a row for each file, or for each of its lasting faces."""
    several = sample.clips.duplicated("file", keep=False)
    empty = dict.fromkeys(("subject", "group", "condition", "start", "end", "trial"), "")
    individual = sample.clips["individual"].where(several, "")
    return sample.clips[["file"]].assign(**empty, individual=individual)


def _descriptives(sample: Sample, analysis: Analysis) -> pd.DataFrame:
    """Plain summaries of the clips in each cell."""
    rows, factors, found = analysis.rows, analysis.factors, []
    columns = list(dict.fromkeys(measure.variable.column for measure in sample.measures))
    columns += ["noise_floor"] if any(measure.is_movement for measure in sample.measures) else []
    for key, part in rows.groupby(factors, observed=True) if factors else [((), rows)]:
        summary = (
            part[columns].agg(["count", "mean", "std", "median", "min", "max"]) if len(part) else {}
        )
        cell = dict(zip(factors, key, strict=True))
        subjects = {"subjects": part["subject"].nunique()} if "subject" in part else {}
        found += [{"outcome": name, **cell, **subjects, **summary[name]} for name in summary]
    table = pd.DataFrame(sorted(found, key=lambda row: columns.index(row["outcome"])))
    return (
        table.astype({"count": int}).rename(columns={"count": "n", "std": "sd"}) if found else table
    )


def _subjects(sample: Sample) -> pd.DataFrame:
    """Each subject's constant facts, such as sex and age, and how much of it was usable."""
    if "subject" not in sample.clips:
        return pd.DataFrame()
    groups = sample.clips.groupby("subject")
    others = [name for name in sample.design_columns if name not in ("subject", "trial")]
    constant = [name for name in others if groups[name].nunique().max() == 1]
    used = sample.included.groupby("subject")
    table = groups[constant].first().assign(clips=groups.size(), clips_used=used.size())
    table = table.fillna({"clips_used": 0}).astype({"clips_used": int})
    leading = list(dict.fromkeys(measure.variable.column for measure in sample.measures[:2]))
    table = table.join(used[leading].mean())
    return table.loc[sorted(table.index, key=natural_key)].reset_index()
