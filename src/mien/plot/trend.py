"""An outcome against a number, such as the day or the age, with the model's line."""

from collections.abc import Sequence
from itertools import cycle

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mien.plot.study import COLOURS, WIDTH, Panel, short, styled


@styled
def trend_figure(panels: Sequence[Panel], x_name: str, hue_name: str) -> Figure:
    """Clips as dots, each subject's means joined, and the model's line with its band.

    The panels' `x` holds numbers.
    """
    figure = Figure(figsize=(WIDTH if len(panels) > 1 else 0.65 * WIDTH, 4.2), layout="constrained")
    lines = {}
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        assert panel.means is not None
        for hue, colour in zip(panel.clips["hue"].cat.categories, cycle(COLOURS), strict=False):
            own, line = (table[table["hue"] == hue] for table in (panel.clips, panel.means))
            axes.plot(own["x"], own["value"], ".", color=colour, alpha=0.35, ms=5, mew=0)
            for _, subject in own.groupby("subject"):
                axes.plot(subject.groupby("x")["value"].mean(), color=colour, alpha=0.25, lw=0.7)
            axes.fill_between(line["x"], line["lower"], line["upper"], fc=colour, alpha=0.15)
            [lines[hue]] = axes.plot(line["x"], line["estimate"], color=colour, lw=2)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=not (panel.clips["x"] % 1).any()))
        axes.set(title=panel.title, xlabel=x_name, ylabel=panel.units)
    if hue_name:
        labels = [f"{hue_name} {hue}" for hue in short(lines)]
        figure.legend(lines.values(), labels, loc="outside upper center", ncols=min(len(lines), 4))
    return figure
