"""A study's figures: every subject beside the model's means, residuals, and one clip's trace."""

import os
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray
from scipy.special import ndtri

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"]
WIDTH = 10.0  # inches
STYLE = {
    "text.parse_math": False,  # users' names may hold dollar signs
    "font.size": 10,
    "axes.titlesize": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
styled = mpl.rc_context(STYLE)  # type: ignore[arg-type]
_LABEL_WIDTH, _LABEL_LINES = 24, 2


@dataclass(frozen=True)
class Panel:
    """`clips` has the columns value, subject, x and hue, the last two categorical.

    `means` has x, hue, estimate, lower and upper.
    """

    title: str
    units: str
    clips: pd.DataFrame
    means: pd.DataFrame | None = None
    noise_floor: float = np.nan


def short(levels: Iterable[object]) -> list[str]:
    """Labels that leave room for the plot, and that stay apart however alike the levels are.

    >>> short(["a" * 60 + " before", "a" * 60 + " after"])
    ['…before', '…after']
    """
    texts = ["".join(filter(str.isprintable, str(level))) for level in levels]
    if len(texts) > 1 and max(map(len, texts)) > _LABEL_WIDTH * _LABEL_LINES:
        shared = min(len(os.path.commonprefix(texts)), min(map(len, texts)) - 1)  # noqa: RUF071
        texts = [f"\u2026{text[shared:]}" if shared > 3 else text for text in texts]
    most = _LABEL_WIDTH * _LABEL_LINES // 2 - 1
    cut = [t if len(t) <= 2 * most + 2 else f"{t[:most]}\u2026{t[-most:]}" for t in texts]
    apart = [f"{text} ({n})" if cut.count(text) > 1 else text for n, text in enumerate(cut, 1)]
    return [textwrap.fill(text, _LABEL_WIDTH) for text in apart]


def dot_places(figure: Figure) -> list[tuple[float, float, int]]:
    """Each clip's dot in a drawn `subjects_figure`: shares from the top left, and its row."""
    places = []
    for dots in figure.findobj(_Dots):
        to_shares = dots.get_transform() - figure.transFigure
        shares = to_shares.transform(dots.get_xydata()).tolist()
        places += [(x, 1 - y, row) for (x, y), row in zip(shares, dots.rows, strict=True)]
    return places


class _Dots(Line2D):
    rows: Sequence[int] = ()


@styled
def subjects_figure(panels: Sequence[Panel], x_name: str, hue_name: str) -> Figure:
    """Clips as dots, subjects' means as joined rings, and the model's means with intervals."""
    figure = Figure(figsize=(WIDTH if len(panels) > 1 else 0.65 * WIDTH, 4.2), layout="constrained")
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        _draw_subjects(axes, panel)
        axes.set(title=panel.title, xlabel=x_name, ylabel=panel.units)
    if hue_name:
        hues = panels[0].clips["hue"].cat.categories[: 2 * len(COLOURS)]
        marks = [Line2D([], [], color=_colour(i), marker="s", ls="") for i in range(len(hues))]
        labels = [f"{hue_name} {hue}" for hue in short(hues)]
        figure.legend(marks, labels, loc="outside upper center", ncols=min(len(hues), 4))
    return figure


def _colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def _draw_subjects(axes: Axes, panel: Panel) -> None:
    clips = panel.clips.dropna(subset="value")
    xs, hues = (list(clips[name].cat.categories) for name in ("x", "hue"))
    lane = 0.8 / len(hues)
    for number, hue in enumerate(hues):
        own, colour = clips[clips["hue"] == hue], _colour(number)
        centre = (number + 0.5) * lane - 0.4
        rank, subjects = pd.factorize(own["subject"])
        x = own["x"].cat.codes + centre + lane * (0.55 * (rank + 0.5) / max(len(subjects), 1) - 0.4)
        dots = _Dots(x, own["value"], marker=".", ls="", color=colour, alpha=0.35, ms=5, mew=0)
        dots.rows = own.index.tolist()
        axes.add_line(dots)
        means = own["value"].groupby([rank, x]).mean()
        breaks = np.flatnonzero(np.diff(means.index.get_level_values(0))) + 1
        path = np.insert(np.c_[means.index.get_level_values(1), means], breaks, np.nan, axis=0).T
        axes.plot(*path, color=colour, alpha=0.25, lw=0.7)
        axes.plot(*path, "o", color=colour, mfc="white", ms=4.5)
        if panel.means is not None:
            cells = panel.means[panel.means["hue"] == hue]
            at = np.array([xs.index(level) for level in cells["x"]]) + centre + 0.3 * lane
            axes.vlines(at, cells["lower"], cells["upper"], color=colour, lw=2)
            axes.plot(at, cells["estimate"], "s", color=colour, ms=7)
    if np.isfinite(panel.noise_floor):
        axes.axhline(panel.noise_floor, color="grey", ls="--", lw=1)
    if clips["value"].min() >= 0 and axes.get_ylim()[0] < 0.5 * axes.get_ylim()[1]:
        axes.set_ylim(bottom=min(0, axes.get_ylim()[0]))
    labels = short(xs)
    slant, side = (
        (30, "right")
        if sum(min(len(label), _LABEL_WIDTH) for label in labels) > 48
        else (0, "center")
    )
    axes.set_xticks(range(len(xs)), labels, rotation=slant, ha=side)
    axes.set_xlim(-0.5, len(xs) - 0.5)


@styled
def residuals_figure(fitted: pd.Series, residuals: pd.Series, title: str) -> Figure:
    """Residuals against fitted values, and against the normal distribution's quantiles."""
    figure = Figure(figsize=(WIDTH, 3.2), layout="constrained")
    spread, normal = figure.subplots(1, 2)
    spread.axhline(0, color="grey", lw=1)
    spread.plot(fitted, residuals, ".", color=COLOURS[0], alpha=0.6)
    spread.set(xlabel=f"Fitted {title}", ylabel="Residual")
    quantiles = ndtri((np.arange(len(residuals)) + 0.5) / len(residuals))
    normal.plot(quantiles[[0, -1]], quantiles[[0, -1]] * residuals.std(), color="grey", lw=1)
    normal.plot(quantiles, np.sort(residuals), ".", color=COLOURS[0], alpha=0.6)
    normal.set(xlabel="Normal quantile", ylabel="Residual")
    return figure


@styled
def trace_figure(
    time: NDArray[np.floating],
    traces: Mapping[str, NDArray[np.floating]],
    confidence: NDArray[np.floating],
    masked: NDArray[np.bool_],
    *,
    threshold: float,
    units: str,
) -> Figure:
    """One clip's traces over the tracker's confidence, with the masked frames shaded."""
    figure = Figure(figsize=(WIDTH, 3.2), layout="constrained")
    top, bottom = figure.subplots(2, 1, sharex=True, height_ratios=[3, 1])
    for number, (name, values) in enumerate(traces.items()):
        top.plot(time, values, color=_colour(number), lw=1.2, label=name)
    top.set(ylabel=textwrap.fill(units, _LABEL_WIDTH))
    top.legend(loc="upper right", ncols=len(traces))
    bottom.plot(time, np.nan_to_num(confidence), color=COLOURS[2], lw=1.2)
    bottom.axhline(threshold, color="grey", ls="--", lw=1)
    bottom.set(xlabel="Seconds", ylabel="Confidence", ylim=(0, 1.05), xlim=time[[0, -1]])
    for axes in (top, bottom):
        span = axes.get_xaxis_transform()
        axes.fill_between(time, 0, masked, step="mid", color="#e3e6ea", lw=0, transform=span)
    return figure
