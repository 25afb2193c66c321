"""A face diagram whose regions are coloured by a value."""

import math
from collections.abc import Mapping

import cv2
import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Polygon
from numpy.typing import NDArray

from mien.core.scheme import Scheme
from mien.plot.study import WIDTH, styled

_PER_ROW = 6
_GAP = 1.15  # between faces, in face sizes


@styled
def face_map(
    scheme: Scheme,
    shape: NDArray[np.floating],
    faces: Mapping[str, Mapping[str, float]],
    units: str,
) -> Figure:
    """A face for each title in `faces`, which maps regions to values; `shape` is (point, xy)."""
    low, size = np.nanmin(shape, 0), np.nanmax(shape, 0) - np.nanmin(shape, 0)
    points, cell = (shape - low) / size[0], np.array([_GAP, size[1] / size[0] + 0.3])
    columns, rows = min(len(faces), _PER_ROW), math.ceil(len(faces) / _PER_ROW)
    inches = min(2.6, WIDTH / columns / _GAP)
    figure = Figure(figsize=(max(4.0, inches * columns * _GAP), inches * rows * cell[1] + 0.7))
    bar = 0.7 / figure.get_figheight()
    axes = figure.add_axes((0, bar, 1, 1 - bar))
    values = [value for face in faces.values() for value in face.values() if np.isfinite(value)]
    colours = ScalarMappable(Normalize(0, max(values, default=1) or 1), mpl.colormaps["YlOrRd"])
    for number, (title, face) in enumerate(faces.items()):
        corner = cell * divmod(number, _PER_ROW)[::-1]
        draw_regions(axes, scheme, points + corner, face, colours)
        axes.text(corner[0] + 0.5, corner[1] - 0.1, title, ha="center")
    axes.set(xlim=(-0.075, columns * _GAP - 0.075), ylim=(rows * cell[1] - 0.22, -0.22), aspect=1)
    axes.set_axis_off()
    strip = figure.add_axes((0.3, 0.7 * bar, 0.4, 0.15 * bar))
    figure.colorbar(colours, strip, orientation="horizontal", label=units)
    return figure


def draw_regions(
    axes: Axes,
    scheme: Scheme,
    points: NDArray[np.floating],
    values: Mapping[str, float],
    colours: ScalarMappable,
) -> None:
    hulls = {}
    for region, value in values.items():
        members = points[scheme.regions[region]]
        members = members[np.isfinite(members).all(1)]
        if len(members) and np.isfinite(value):
            hulls[region] = cv2.convexHull(members.astype(np.float32))[:, 0]
    for region in sorted(hulls, key=lambda name: -cv2.contourArea(hulls[name])):
        hull, colour = hulls[region], colours.to_rgba(np.array(values[region]))
        axes.add_patch(Polygon(hull, color=colour, lw=6, joinstyle="round"))
        backing = {"boxstyle": "round,pad=0.12", "fc": "white", "alpha": 0.8, "lw": 0}
        x, y = hull[:, 0].mean(), hull[:, 1].min()
        label = f"{values[region]:.2f}"
        axes.text(x, y, label, ha="center", va="center", size=8, bbox=backing)
    lines = [part for line in scheme.outlines for part in (points[line], [[np.nan, np.nan]])]
    axes.plot(
        *(np.vstack(lines) if lines else points).T, "-" if lines else ".", c="#333333", lw=0.7
    )
