"""Flags for what could pass for a finding."""

from collections.abc import Iterator

import pandas as pd

from mien.measure.movement import SLOWEST_COMPARABLE_RATE
from mien.study.analysis import Analysis
from mien.study.clip_table import FAILED, OTHER_SCALE, Sample, as_levels

# How far levels' means must lie apart to be flagged. Tests would miss these in small studies.
COVERAGE_GAP, RATE_RATIO, YAW_GAP, TRACKER_GAP = 0.15, 1.1, 5.0, 0.2
NOISE_SHARE = 2 / 3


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
