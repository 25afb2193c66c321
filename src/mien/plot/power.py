"""Power against the number of subjects, for each number of clips."""

from itertools import cycle

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from mien.plot.study import COLOURS, styled
from mien.stats.power import PowerCurves


@styled
def power_figure(found: PowerCurves) -> Figure:
    """The curves, the simulations behind them as dots, and where each reaches the target."""
    figure = Figure(figsize=(7, 4.4), layout="constrained")
    axes = figure.subplots()
    for (clips, curve), colour in zip(found.curves.groupby("clips"), cycle(COLOURS), strict=False):
        needed = found.needed.set_index("clips")["subjects"][clips]
        size = f"{needed:.0f}" if needed > 0 else f"over {curve['subjects'].max()}"
        label = f"{clips} clip{'s' * (clips != 1)}: {size} subjects"
        axes.plot(curve["subjects"], curve["power"], color=colour, label=label)
        dots = found.simulated[found.simulated["clips"] == clips]
        axes.plot(dots["subjects"], dots["power"], "o", color=colour, ms=4, alpha=0.6)
        axes.vlines(needed, 0, found.target, color=colour, ls=":", lw=1)
    axes.axhline(found.target, color="0.4", ls="--", lw=1)
    reach = found.needed["subjects"].fillna(found.curves["subjects"].max()).max()
    right = min(1.6 * reach, found.curves["subjects"].max())
    axes.set(xlim=(0, right), ylim=(0, 1.02), xlabel="subjects in all", ylabel="power at p < 0.05")
    axes.set_title(f"{found.outcome} by {found.term}: {found.effect}", wrap=True)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    title = "For each subject and condition"
    title += "\n(dots: simulated studies)" * bool(len(found.simulated))
    axes.legend(loc="lower right", title=title, alignment="left", frameon=True, edgecolor="white")
    return figure
