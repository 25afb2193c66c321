"""Choose what the study's figures show, and draw them as SVG."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from mien.measure.series import MIN_CONFIDENCE
from mien.plot.faces import face_map
from mien.plot.study import (
    Panel,
    dot_places,
    residuals_figure,
    short,
    subjects_figure,
    trace_figure,
)
from mien.plot.trend import trend_figure
from mien.report import Spot, svg_of
from mien.stats.layout import numbers
from mien.study.outcomes import MOVEMENT_UNITS, Response, is_movement
from mien.study.page.clip_list import anchor, title
from mien.study.page.results import StudyResults

_MAX_FACES, _MAX_TRACE_BYTES = 18, 300_000


class Drawing(NamedTuple):
    """A figure for the page and for figures/."""

    svg: bytes
    caption: str
    spots: Sequence[Spot] = ()


def draw_figures(results: StudyResults) -> dict[str, Drawing]:
    """Those of `subjects`, `trend`, `regions`, `residuals` and `trace` that the study allows."""
    if results.analysis.rows.empty:
        return {}
    makers = {"subjects": _subjects, "trend": _trend, "regions": _regions}
    makers |= {"residuals": _residuals, "trace": _trace}
    return {name: drawing for name, make in makers.items() if (drawing := make(results))}


def _subjects(results: StudyResults) -> Drawing:
    analysis = results.analysis
    # A factor that varies within subjects goes along the axis, so that lines can follow each one.
    factors = sorted(analysis.factors[:2], key=lambda f: not analysis.varies_within_subjects(f))
    x, hue = (*factors, "", "")[:2]
    panels = [_panel(results, measure, x, hue) for measure in results.shown]
    repeats = panels[0].clips.duplicated(["subject", "x", "hue"]).any()
    caption = "Dots are clips, and rings each subject's mean." if repeats else "Rings are clips."
    caption += " Lines join those of one subject." * bool(x and analysis.varies_within_subjects(x))
    caption += " Squares are the model's means with 95% intervals." * bool(analysis.fits and x)
    if any(np.isfinite(panel.noise_floor) for panel in panels):
        caption += (
            " The dashed line is the median noise floor: what tracking jitter alone would score."
        )
    svg = svg_of(figure := subjects_figure(panels, x, hue))
    rows = results.sample.clips.to_dict("records")
    spots = [(x, y, title(rows[row]), anchor(results, row)) for x, y, row in dot_places(figure)]
    return Drawing(svg, f"{caption} Click a clip to see it.", spots)


def _panel(results: StudyResults, measure: Response, x: str, hue: str) -> Panel:
    rows = results.analysis.rows.dropna(subset=measure.variable.column)
    roles = {"x": x, "hue": hue}
    clips = pd.DataFrame({role: rows.get(name, "") for role, name in roles.items()}, rows.index)
    clips = clips.apply(lambda levels: levels.astype("category").cat.remove_unused_categories())
    clips["value"] = numbers(measure.variable, rows[measure.variable.column])
    clips["subject"] = rows.get("subject", rows.index)
    means = None
    if x and measure in results.analysis.fits:
        means = results.analysis.fits[measure].marginal_means(*filter(None, (x, hue)))
        means = means.assign(**{role: means.get(name, "") for role, name in roles.items()})
    floor = rows["noise_floor"].median() if measure.name == "E_face" else np.nan
    return Panel(measure.name, measure.units, clips, means, floor)


def _trend(results: StudyResults) -> Drawing | None:
    """The outcome against the model's first number, if it has one."""
    analysis = results.analysis
    fits = {m: analysis.fits[m] for m in results.shown if m in analysis.fits}
    variables = (v for v in analysis.formula.variables if v.column not in analysis.factors)
    if not fits or (number := next(variables, None)) is None:
        return None
    hue, panels = next(iter(analysis.factors), ""), []
    for measure, fit in fits.items():
        clips = _panel(results, measure, "", hue).clips.loc[fit.rows]
        line = fit.trend(number, *filter(None, [hue]))
        clips["x"] = fit.layout.predictors[number].values
        line = line.assign(x=line["at"], hue=line.get(hue, ""))
        panels.append(Panel(measure.name, measure.units, clips, line))
    caption = "Dots are clips, and thin lines join each subject's means. The thick line is the "
    return Drawing(
        svg_of(trend_figure(panels, str(number), hue)), f"{caption}model's, with its 95% band."
    )


def _regions(results: StudyResults) -> Drawing | None:
    rows, lead = results.analysis.rows, results.shown[0]
    footage = results.sample.footage.get(rows.index[0])
    if not (lead.is_movement and footage and footage.scheme and footage.shape is not None):
        return None
    scheme, letter = footage.scheme, lead.variable.column[0]
    columns = {f"{letter}_{region}": region for region in list(scheme.regions)[1:] or ["face"]}
    values = rows[list(columns)].rename(columns=columns)
    subjects = rows.get("subject", rows["file"])
    faces: dict[str, dict[str, float]] = {}
    for factor in results.analysis.factors[:2]:
        means = values.groupby([rows[factor], subjects], observed=True).mean()
        means = means.groupby(level=0, observed=True).mean()
        labels = [f"{factor} {label}" for label in short(means.index)]
        faces |= dict(zip(labels, means.to_dict("records"), strict=True))
    faces = faces or {"all clips": values.groupby(subjects).mean().mean().to_dict()}
    shown = dict(list(faces.items())[:_MAX_FACES])
    figure = face_map(scheme, footage.shape, shown, f"{letter}, {MOVEMENT_UNITS}")
    caption = f"{letter} by region, as the mean over subjects. The subject's left is on the right."
    return Drawing(svg_of(figure), caption)


def _residuals(results: StudyResults) -> Drawing | None:
    lead = results.shown[0]
    if (fit := results.analysis.fits.get(lead)) is None:
        return None
    caption = (
        f"Residuals of {lead.name}. The model expects an even band on the left and a straight line "
        "on the right; otherwise, give more weight to the log-scale and permutation checks."
    )
    return Drawing(svg_of(residuals_figure(fit.fitted, fit.residuals, lead.name)), caption)


def _trace(results: StudyResults) -> Drawing | None:
    used = results.sample.included.sort_values("frames", kind="stable")
    row = used.index[len(used) // 2]
    footage = results.sample.footage.get(row)
    if not footage or len(footage.playback.time) < 2:
        return None
    playback = footage.playback.within(_MAX_TRACE_BYTES)
    *traces, confidence = playback.traces.T
    units = {measure.name: measure.units for measure in results.sample.measures}
    figure = trace_figure(
        playback.time,
        dict(zip(playback.names, traces, strict=True)),
        confidence,
        playback.mask.codes[:, 0] > 0,
        threshold=MIN_CONFIDENCE,
        units=MOVEMENT_UNITS
        if is_movement(playback.names[0])
        else units.get(playback.names[0], ""),
    )
    caption = f"The clip of median length, {used['file'][row]}. Shaded frames were not measured."
    return Drawing(svg_of(figure), caption)
