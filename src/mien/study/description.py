"""The sample without a test: its tables, and flags for what could pass for a finding."""

from collections.abc import Iterator

import pandas as pd

from mien.measure.movement import SLOWEST_COMPARABLE_RATE
from mien.stats.layout import natural_key
from mien.study.analysis import Analysis
from mien.study.clip_table import FAILED, OTHER_SCALE, Sample, as_levels

# How far levels' means must lie apart to be flagged. Tests would miss these in small studies.
COVERAGE_GAP, RATE_RATIO, YAW_GAP, TRACKER_GAP = 0.15, 1.1, 5.0, 0.2
NOISE_SHARE = 2 / 3


def describe(sample: Sample, analysis: Analysis) -> dict[str, pd.DataFrame]:
    """The tables `descriptives`, `subjects`, `quality` and `excluded`, where they have rows."""
    left_out = sample.clips[sample.clips["excluded"] != ""]
    labels = [name for name in ("subject", *sample.levels) if name in left_out]
    tables = {"descriptives": _descriptives(sample, analysis), "subjects": _subjects(sample)}
    if quality := {factor: quality_by_level(sample, factor) for factor in analysis.factors}:
        tables["quality"] = pd.concat(quality, names=["factor", "level"]).reset_index()
    tables["excluded"] = left_out[["file", "individual", "start", "end", *labels, "excluded"]]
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


def quality_by_level(sample: Sample, factor: str) -> pd.DataFrame:
    """For each level, the mean over subjects of how they were filmed and tracked.

    Coverage counts clips that were too short to use, since losing them is the very concern.
    """
    seen = "coverage" if sample.measures and sample.measures[0].is_movement else "face_share"
    columns = ["rate", "abs_yaw", "head_speed", "face_size", "confidence", "noise_floor"]
    used = sample.clips["excluded"] == ""
    coverage = sample.clips[seen].where(~sample.barred)
    values = sample.clips[columns].where(used).assign(coverage=coverage)
    trackers = pd.get_dummies(sample.clips["tracker"].where(used), dtype=float).where(used)
    levels = pd.Series(as_levels(sample.clips[factor], sample.levels[factor]), name=factor)
    values = values.join(trackers.add_prefix("tracker "))
    by_subject = values.groupby([levels, sample.clips["subject"]], observed=True)
    return by_subject.mean().groupby(level=0, observed=True).mean().dropna(subset="coverage")


def find_flags(sample: Sample, analysis: Analysis) -> list[str]:
    """Sentences for the top of the report."""
    unequal = [flag for factor in analysis.factors for flag in _unequal(sample, factor)]
    strays = [flag for factor in analysis.factors for flag in _strays(analysis.rows, factor)]
    return [*_surprising_exclusions(sample), *unequal, *strays, *_cautions(sample)]


def _cautions(sample: Sample) -> Iterator[str]:
    used = sample.included
    for family in dict.fromkeys(measure.family for measure in sample.measures):
        columns = [m.variable.column for m in sample.measures if m.family == family]
        if lacking := used[columns].isna().all(axis=1).sum():
            yield (
                f"{lacking} of the clips used have no {columns[0]} or the like, or have it from "
                "another tool or scale; those outcomes are analysed without them."
            )
    if len(used) and sample.measures[0].is_movement:
        if (share := (used["noise_floor"] / used["E_face"]).median()) > NOISE_SHARE:
            yield (
                f"In a typical clip the tracker's jitter alone would give {share:.0%} of E, so a "
                "difference in E may be one of tracking."
            )
        if (used["rate"] < SLOWEST_COMPARABLE_RATE).all():
            yield "The clips are under 20 Hz: E and D read lower than in faster recordings."
        if (used["alignment"] == "similarity").any():
            yield "The landmark scheme has no depth, so E still holds head yaw and pitch."
    ordered = used.sort_values("start")
    face = [ordered["file"], ordered["individual"]]
    reached = ordered["end"].groupby(face).cummax().groupby(face).shift()
    if count := (ordered["start"] < reached).sum():
        yield f"{count} clips overlap an earlier one of the same face, and share its frames."


def _surprising_exclusions(sample: Sample) -> Iterator[str]:
    """Clips that are left out for another reason than too little face."""
    why = sample.clips["excluded"]
    surprising = (sample.barred & ~why.str.startswith(FAILED)) | (why == OTHER_SCALE)
    for reason, files in sample.clips["file"][surprising].groupby(why, sort=False):
        names = list(files.unique())
        more = f" and {len(names) - 3} more files" * (len(names) > 3)
        yield f"Left out: {', '.join(names[:3])}{more} ({reason})."


def _unequal(sample: Sample, factor: str) -> Iterator[str]:
    quality = quality_by_level(sample, factor)
    spread = quality.max() - quality.min()

    def extremes(column: str, form: str) -> str:
        ends = quality[column].idxmax(), quality[column].idxmin()
        return " against ".join(f"{form.format(quality[column][end])} in {end}" for end in ends)

    lead = f"Levels of {factor} differ in"
    if spread["coverage"] >= COVERAGE_GAP:
        yield f"{lead} coverage: {extremes('coverage', '{:.0%} of the time usable')}."
    if quality["rate"].max() >= RATE_RATIO * quality["rate"].min():
        yield f"{lead} frame rate: {extremes('rate', '{:.1f} Hz')}."
    if spread["abs_yaw"] >= YAW_GAP:
        yield f"{lead} head yaw: turned from the camera by {extremes('abs_yaw', '{:.0f} degrees')}."
    trackers = spread[spread.index.str.startswith("tracker ")]
    if trackers.max() >= TRACKER_GAP:
        name = trackers.idxmax()
        shares = extremes(name, "{:.0%} of clips")
        yield f"{lead} tracker: {name.removeprefix('tracker ')} made {shares}."


def _strays(rows: pd.DataFrame, factor: str) -> Iterator[str]:
    """A subject in several groups, or a factor that varies in a few only, is often a slip."""
    counts = rows.groupby("subject")[factor].nunique()
    if factor == "group" and (counts > 1).sum() > len(counts) / 4:
        yield (
            "Subjects appear in more than one group, so group is tested within subjects. If "
            "different subjects merely share a name or number, name them apart."
        )
    elif 0 < (counts > 1).sum() <= len(counts) / 4:
        names = ", ".join(counts.index[counts > 1][:5])
        yield f"Most subjects have one {factor}, but these have several: {names}. Is that a slip?"
