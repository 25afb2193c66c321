"""Differences in filming and tracking that could pass for a finding, and other cautions."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mien.measure.movement import SLOWEST_COMPARABLE_RATE
from mien.stats.formula import Term
from mien.study.analysis import Analysis
from mien.study.clip_table import FAILED, OTHER_SCALE, Sample, as_levels
from mien.study.observations import some_of
from mien.study.outcomes import MOVEMENT_UNITS, is_movement

NOISE_SHARE = 2 / 3
_OF_MOVEMENT = MOVEMENT_UNITS.removeprefix("%")


@dataclass(frozen=True)
class _Trait:
    """Levels are flagged if their means lie both `gap` and `ratio` apart.

    These are sizes, not tests, which would miss much in a small study. `camera` marks what has
    nothing to do with the subject's behaviour.
    """

    label: str
    form: str
    unit: str = field(default="", kw_only=True)  # said once, after the first figure
    gap: float = 0.0
    ratio: float = 1.0
    camera: bool = False


_TRAITS = {
    "coverage": _Trait("coverage", "{:.0%}", unit=" of the time usable", gap=0.15),
    "rate": _Trait("frame rate", "{:.1f} Hz", ratio=1.1, camera=True),
    "resolution": _Trait("resolution", "{:.0f} pixels", ratio=1.2, camera=True),
    "bit_rate": _Trait("bit rate", "{:,.0f}", unit=" bits a second", ratio=1.4, camera=True),
    "flicker": _Trait("flicker", "{:.1f}%", unit=" a frame", gap=0.3, ratio=1.5, camera=True),
    "abs_yaw": _Trait("head yaw", "{:.0f}", unit=" degrees from the camera", gap=5.0),
    "head_speed": _Trait("head speed", "{:.2f}%", unit=_OF_MOVEMENT, gap=0.1, ratio=1.5),
    "face_size": _Trait("face size", "{:.0f}", unit=" pixels between the eyes", ratio=1.25),
    "noise_floor": _Trait("noise floor", "{:.3g}%", unit=_OF_MOVEMENT, gap=0.01, ratio=1.3),
    "duration": _Trait("clip length", "{:.1f} s", ratio=1.5),
}
_KINDS, _KIND_GAP = ("tracker", "codec"), 0.2  # in the share of clips of one kind


@dataclass(frozen=True)
class Difference:
    """A `column` of clips.csv in which a term's levels differ, with the `figures` as a phrase."""

    column: str
    label: str
    figures: str
    camera: bool


def quality_by_level(sample: Sample, factor: str) -> pd.DataFrame:
    """For each level, the mean over subjects of how they were filmed and tracked."""
    levels = pd.Series(as_levels(sample.clips[factor], sample.levels[factor]), name=factor)
    return _quality(sample, levels)


def _quality(sample: Sample, levels: pd.Series) -> pd.DataFrame:
    clips, lead = sample.clips, sample.measures[0] if sample.measures else None
    seen = "coverage" if lead and lead.is_movement else "face_share"
    if lead and (own := lead.variable.column.replace("E_", "coverage_", 1)).startswith("coverage_"):
        seen = own if own in clips else seen
    used = clips["excluded"] == ""
    values = clips[[*_TRAITS, "confidence"]].astype(float).where(used)
    # Coverage counts clips that were too short to use, since losing them is the very concern.
    values["coverage"] = clips[seen].where(~sample.barred)
    for kind in _KINDS:
        known = clips[kind].where(used & (clips[kind] != ""))
        shares = pd.get_dummies(known, dtype=float).where(known.notna())
        values = values.join(shares.add_prefix(f"{kind} "))
    by_subject = values.groupby([levels, clips["subject"]], observed=True).mean()
    return by_subject.groupby(level=0, observed=True).mean().dropna(subset="coverage")


def differences(sample: Sample, analysis: Analysis, term: Term) -> list[Difference]:
    """How the term's levels, or cells, differ in filming. A number is cut in two halves."""
    parts = []
    for name in (variable.column for variable in term):
        values = sample.clips[name]
        if name in sample.levels:
            parts.append(pd.Series(as_levels(values, sample.levels[name])).astype("string"))
        else:
            middle = analysis.rows[name].drop_duplicates().median()
            halves = np.where(values > middle, f"high {name}", f"low {name}")
            parts.append(pd.Series(halves, dtype="string").where(values.notna()))
    quality = _quality(sample, parts[0].str.cat(parts[1:], ", ") if parts[1:] else parts[0])
    spread, found = quality.max() - quality.min(), []

    def extremes(column: str, form: str, unit: str) -> str:
        high, low = quality[column].idxmax(), quality[column].idxmin()
        most, least = (form.format(quality[column][end]) for end in (high, low))
        return f"{most}{unit} in {high} against {least} in {low}"

    for column, trait in _TRAITS.items():
        high, low = quality[column].max(), quality[column].min()
        if high > low and high - low >= trait.gap and high >= trait.ratio * low:
            figures = extremes(column, trait.form, trait.unit)
            found.append(Difference(column, trait.label, figures, trait.camera))
    for kind in _KINDS:
        if (shares := spread[spread.index.str.startswith(f"{kind} ")]).max() >= _KIND_GAP:
            name = shares.idxmax()
            made = extremes(name, "{:.0%}", " of clips")
            figures = f"{name.removeprefix(f'{kind} ')} made {made}"
            found.append(Difference(kind, kind, figures, camera=True))
    return [one for one in found if one.column not in analysis.formula.columns]


def find_flags(sample: Sample, analysis: Analysis) -> list[str]:
    """Sentences for the top of the report."""
    terms = [term for term in analysis.formula.terms if len(term) == 1 and len(analysis.rows)]
    unequal = [
        f"Levels of {term[0].column} differ in {one.label}: {one.figures}."
        for term in terms
        if term[0].column in sample.design_columns
        for one in differences(sample, analysis, term)
    ]
    strays = [flag for factor in analysis.factors for flag in _strays(analysis.rows, factor)]
    return [*_surprising_exclusions(sample), *unequal, *strays, *_cautions(sample)]


def _cautions(sample: Sample) -> Iterator[str]:
    used = sample.included
    told = pd.Series(False, used.index)
    for family in dict.fromkeys(measure.family for measure in sample.measures):
        name, *others = (m.variable.column for m in sample.measures if m.family == family)
        lacking = used[[name, *others]].isna().all(axis=1)
        if not (lacking & ~told).any():
            continue
        told |= lacking
        lead = f"{lacking.sum()} of the clips used have no {name}{' or the like' * bool(others)}"
        if is_movement(name):
            why = used.get(f"reason_{name.removeprefix('E_')}", used["reason"])
            yield f"{lead} (most often: {why[lacking].mode()[0]}); it is analysed without them."
        else:
            yield (
                f"{lead}, or have it from another tool or scale; those outcomes are analysed "
                "without them."
            )
    if len(used) and sample.measures[0].is_movement:
        if used["E_face"].isna().all():
            yield "E_face could not be measured in any clip; clips.csv has the reasons."
        elif (share := (used["noise_floor"] / used["E_face"]).median()) > NOISE_SHARE:
            yield (
                f"In a typical clip the tracker's jitter alone would give {share:.0%} of E, so a "
                "difference in E may be one of tracking."
            )
        if (used["rate"] < SLOWEST_COMPARABLE_RATE).all():
            yield "The clips are under 20 Hz: E and D read lower than in faster recordings."
        if (used["alignment"] == "similarity").any():
            yield "The landmark scheme has no depth, so E still holds head yaw and pitch."
    ordered = used.drop_duplicates("observation").sort_values("start")
    face = [ordered["file"], ordered["individual"]]
    reached = ordered["end"].groupby(face).cummax().groupby(face).shift()
    if count := (ordered["start"] < reached).sum():
        yield f"{count} clips overlap an earlier one of the same face, and share its frames."


def _surprising_exclusions(sample: Sample) -> Iterator[str]:
    """Clips that are left out for another reason than too little face."""
    why = sample.clips["excluded"]
    surprising = (sample.barred & ~why.str.startswith(FAILED)) | (why == OTHER_SCALE)
    for reason, files in sample.clips["file"][surprising].groupby(why, sort=False):
        yield f"Left out: {some_of(files)} ({reason})."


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
