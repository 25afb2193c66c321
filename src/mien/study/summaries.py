"""Tables that describe the sample, with no test in them, and the design sheet to fill in."""

import pandas as pd

from mien.stats.layout import natural_key
from mien.study.analysis import Analysis
from mien.study.clip_table import Sample
from mien.study.design import EXCLUDE, FPS
from mien.study.filming import quality_by_level
from mien.study.page.results import each_once

_SHEET_COLUMNS = ("subject", "group", "condition", "start", "end", "trial")


def describe(sample: Sample, analysis: Analysis) -> dict[str, pd.DataFrame]:
    """The tables `descriptives`, `subjects`, `quality` and `excluded`, where they have rows."""
    left_out = sample.clips[sample.clips["excluded"] != ""]
    labels = [name for name in ("subject", *sample.levels) if name in left_out]
    tables = {
        "descriptives": _descriptives(sample, analysis),
        "subjects": _subjects(sample, analysis),
    }
    if quality := {factor: quality_by_level(sample, factor) for factor in analysis.factors}:
        tables["quality"] = pd.concat(quality, names=["factor", "level"]).reset_index()
    tables["excluded"] = left_out[["file", "individual", "start", "end", *labels, "excluded"]]
    return {name: table for name, table in tables.items() if len(table)}


def design_sheet(sample: Sample) -> pd.DataFrame:
    """A design to fill in: a row for each file, or for each of its lasting faces."""
    several = sample.clips.duplicated("file", keep=False)
    empty = dict.fromkeys(_SHEET_COLUMNS, "")
    individual = sample.clips["individual"].where(several, "")
    return sample.clips[["file"]].assign(**empty, individual=individual, exclude="", fps="")


def _descriptives(sample: Sample, analysis: Analysis) -> pd.DataFrame:
    """Plain summaries of the clips in each cell."""
    rows, factors, found = analysis.rows, analysis.factors, []
    if rows.empty:
        return pd.DataFrame()
    columns = list(dict.fromkeys(measure.variable.column for measure in sample.measures))
    columns += ["noise_floor"] if any(measure.is_movement for measure in sample.measures) else []
    for key, part in rows.groupby(factors, observed=True) if factors else [((), rows)]:
        summary = part[columns].agg(["count", "mean", "std", "median", "min", "max"])
        cell = dict(zip(factors, key, strict=True))
        cell |= {"subjects": part["subject"].nunique()} if "subject" in part else {}
        found += [{"outcome": name, **cell, **summary[name]} for name in summary]
    table = pd.DataFrame(sorted(found, key=lambda row: columns.index(row["outcome"])))
    return table.astype({"count": int}).rename(columns={"count": "n", "std": "sd"})


def _subjects(sample: Sample, analysis: Analysis) -> pd.DataFrame:
    """Each subject's constant facts in the model, how much of it was usable, and its mean."""
    if "subject" not in sample.clips:
        return pd.DataFrame()
    groups = each_once(sample.clips).groupby("subject")
    others = [
        name for name in sample.design_columns if name not in ("subject", "trial", EXCLUDE, FPS)
    ]
    constant = [name for name in others if groups[name].nunique().max() == 1]
    used = sample.included.groupby("subject")
    table = groups[constant].first().assign(clips=groups.size(), clips_used=used.size())
    table = table.fillna({"clips_used": 0}).astype({"clips_used": int})
    leading = list(dict.fromkeys(measure.variable.column for measure in sample.measures[:2]))
    table = table.join(analysis.rows.groupby("subject")[leading].mean())
    return table.loc[sorted(table.index, key=natural_key)].reset_index()
