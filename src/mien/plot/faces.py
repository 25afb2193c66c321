"""Faces as figures: detections on their picture, and diagrams whose regions show a value."""

import math
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Polygon, Rectangle
from mpl_toolkits.axes_grid1 import make_axes_locatable
from scipy.spatial.transform import Rotation

from mien.core.errors import InputError, UsageError
from mien.core.scheme import Scheme
from mien.core.tracks import POSE_SIGNS, scheme_of, source_of, validate_tracks
from mien.measure.geometry import head_pose
from mien.measure.head import fit_head
from mien.measure.movement import dynamics, mean_present
from mien.measure.series import LEAST_VISIBILITY, MIN_CONFIDENCE, face_series
from mien.media.video import tracked_frames
from mien.plot.charts import bars, given_or_new, nearest_record, plain
from mien.plot.overlay import caption
from mien.plot.study import WIDTH, styled
from mien.signals.from_tracks import select

_PER_ROW = 6
_GAP = 1.15  # between faces, in face sizes
_AXIS_COLOURS = ("#d55e00", "#009e73", "#56b4e9")  # to the subject's left, up, and forward
_BAR_FAMILIES = (
    ("action_units", "action_unit_intensity", "action_unit_evidence", "action_unit_score"),
    ("emotions", "emotion_evidence", "emotion_score"),
)

ByRegion = Mapping[str, float]


def detections(
    tracks: xr.Dataset,
    picture: str | Path | np.ndarray | None = None,
    *,
    time: float | None = None,
    with_bars: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Each face's points, box, name and pose axes, beside bars of its units and emotions.

    Hidden points are grey rings, and a doubtful face has a dotted box. The pose axes point forward
    (blue), up (green) and to the subject's left (red).

    Args:
        tracks: From `mien.detect` or `mien.read`.
        picture: The video or photo that was tracked, or a (row, column, rgb) array.
        time: In seconds; by default the first frame with most faces.
        with_bars: False leaves the bars out.
        ax: Where to draw; by default a new figure.

    Returns:
        The axes.

    Examples:
        >>> import mien
        >>> from matplotlib.figure import Figure
        >>> tracks = mien.simulate.example_tracks()
        >>> mien.plot.detections(tracks, time=1, ax=Figure().subplots()).texts[0].get_text()
        '#1 1.00'
    """
    validate_tracks(tracks)
    faces = tracks["face_confidence"].notnull().sum("individual").values
    record = int(faces.argmax()) if time is None else nearest_record(tracks["time"].values, time)
    moment = tracks.isel(time=[record])
    if isinstance(picture, str | Path):
        if not (found := dict(tracked_frames(moment, Path(picture)))):
            raise InputError(f"{picture}: frame {moment['frame'].item()} is damaged")
        picture = found[0].whole()[0]
    ax = given_or_new(ax, figsize=(12, 5), layout=None, gridspec_kw={"left": 0.02, "right": 0.97})
    _as_picture(ax)
    if picture is not None:
        ax.imshow(picture)
        ax.set_autoscale_on(False)
    moment = moment.isel(individual=np.flatnonzero(moment["face_confidence"].notnull()[0]))
    for number in range(moment.sizes["individual"]):
        _draw_face(ax, moment.isel(individual=[number]), f"C{number}")
    shown = [next((name for name in family if name in moment), "") for family in _BAR_FAMILIES]
    divider = make_axes_locatable(ax)
    for name in filter(None, shown) if with_bars and faces[record] else ():
        panel = divider.append_axes("right", size="35%", pad=0.75)
        bars(select(moment, name, min_confidence=0), ax=panel).tick_params(labelsize=7)
        if legend := panel.get_legend():
            legend.remove()  # the faces have the bars' colours
    return ax


def _as_picture(ax: Axes) -> None:
    """Square pixels, y down, and no frame."""
    ax.set_aspect("equal")
    ax.yaxis.set_inverted(True)
    ax.set_axis_off()


def _draw_face(ax: Axes, face: xr.Dataset, colour: str) -> None:
    points = face["position"].values[0, :, :, 0].T if "position" in face else np.empty((0, 2))
    hidden = np.zeros(len(points), bool)
    if "visibility" in face:
        hidden = face["visibility"].values.ravel() < LEAST_VISIBILITY
    seen = np.where(hidden[:, None], np.nan, points)
    for line in scheme_of(face).outlines if "scheme" in face.attrs else []:
        ax.plot(*seen[line].T, color=colour, lw=0.8)
    ax.plot(*seen.T, ".", color=colour, ms=3)
    ax.plot(*points[hidden].T, "o", color="0.6", ms=3, mew=0.5, fillstyle="none")
    corners = face["box"].values.reshape(2, 2) if "box" in face else points
    if not np.isfinite(corners).any():
        return
    low, high = np.nanmin(corners, axis=0), np.nanmax(corners, axis=0)
    view = face["view"].item() if "view" in face else 0
    text, trusted = caption(face["individual"].item(), face["face_confidence"].item(), view)
    style = "-" if trusted else ":"
    ax.add_patch(Rectangle(tuple(low), *(high - low), fill=False, ec=colour, ls=style))
    label, backing = plain(text), {"fc": colour, "lw": 0, "pad": 1}
    ax.text(low[0], low[1], label, color="white", size=8, va="bottom", bbox=backing)
    if (angles := _pose(face)) is not None:
        centre = np.nanmean(points, axis=0) if len(points) else (low + high) / 2
        tips = centre + 0.4 * (high - low).max() * pose_axes(angles)
        for tip, shade in zip(tips, _AXIS_COLOURS, strict=True):
            ax.plot(*np.c_[centre, tip], color=shade, lw=2)


def _pose(face: xr.Dataset) -> np.ndarray | None:
    """Yaw, pitch and roll. Angles whose signs are another tool's own are not drawn."""
    seen = "head_pose" in face and face["head_pose"].attrs.get("positive") == POSE_SIGNS
    can_fit = "scheme" in face.attrs and scheme_of(face).shape is not None
    return head_pose(face).values.ravel() if seen or can_fit else None


def pose_axes(angles: np.ndarray) -> np.ndarray:
    """Where the subject's left, up and forward point on screen, from degrees of yaw, pitch, roll.

    >>> pose_axes(np.array([90.0, 0, 0]))[2].round().tolist()  # forward is the picture's right
    [1.0, 0.0]
    """
    if not np.isfinite(angles).all():
        return np.full((3, 2), np.nan)
    yaw, pitch, roll = angles
    rotation = Rotation.from_euler("ZYX", [roll, -yaw, -pitch], degrees=True)
    return rotation.apply(np.diag([1.0, -1.0, -1.0]))[:, :2] + 0.0


def face_heatmap(
    tracks: xr.Dataset,
    values: ByRegion | None = None,
    *,
    individual: str | None = None,
    label: str = "",
    ax: Axes | None = None,
) -> Axes:
    """An individual's average face, with each region coloured by a value.

    Args:
        tracks: From `mien.detect` or `mien.read`, with landmarks.
        values: By region of the scheme; by default each region's E. One without a value is grey.
        individual: Whose face; by default the first.
        label: For the colour bar.
        ax: Where to draw; by default a new figure.

    Returns:
        The axes.

    Examples:
        >>> import mien
        >>> from matplotlib.figure import Figure
        >>> tracks = mien.simulate.example_tracks()
        >>> ax = mien.plot.face_heatmap(tracks, {"left_ear": 2}, ax=Figure().subplots())
        >>> ax.texts[0].get_text()
        '2.00'
    """
    everyone = {series.individual: series for series in face_series(tracks)}
    name = next(iter(everyone)) if individual is None else individual
    if name not in everyone:
        raise UsageError(f"no individual {name!r}; there are {', '.join(everyone)}")
    series, scheme = everyone[name], scheme_of(tracks)
    if not (trusted := series.trusted(MIN_CONFIDENCE)).any():
        raise InputError(f"{source_of(tracks)}: individual {name} has no trusted frame")
    if values is None:
        row = dynamics(tracks.sel(individual=[name])).iloc[0]
        values = {region: row[f"E_{region}"] for region in list(scheme.regions)[1:] or ["face"]}
        if np.isnan(list(values.values())).all():
            raise InputError(f"{source_of(tracks)}: {row['reason_face']}")
        label = label or "E (percent of IOD per 1/25 s)"
    if unknown := [region for region in dict(values) if region not in scheme.regions]:
        raise UsageError(f"no region {unknown[0]!r}; there are {', '.join(scheme.regions)}")
    ax, colours = given_or_new(ax), _colours(list(dict(values).values()))
    shape = mean_present(fit_head(series.points[trusted], scheme).frontal)
    _draw_regions(ax, scheme, shape, dict(values), colours)
    ax.figure.colorbar(colours, ax=ax, label=plain(label), shrink=0.7)
    return ax


def _colours(values: list[float]) -> ScalarMappable:
    """A scale from zero, or around zero if any value is negative."""
    reach = max((abs(value) for value in values if np.isfinite(value)), default=0) or 1.0
    if any(value < 0 for value in values):
        return ScalarMappable(Normalize(-reach, reach), "RdBu_r")
    return ScalarMappable(Normalize(0, reach), "YlOrRd")


@styled
def face_map(
    scheme: Scheme, shape: np.ndarray, faces: Mapping[str, ByRegion], units: str
) -> Figure:
    """A face for each title in `faces`, which maps regions to values; `shape` is (point, xy)."""
    low, size = np.nanmin(shape, 0), np.nanmax(shape, 0) - np.nanmin(shape, 0)
    points, cell = (shape - low) / size[0], np.array([_GAP, size[1] / size[0] + 0.3])
    columns, rows = min(len(faces), _PER_ROW), math.ceil(len(faces) / _PER_ROW)
    inches = min(2.6, WIDTH / columns / _GAP)
    figure = Figure(figsize=(max(4.0, inches * columns * _GAP), inches * rows * cell[1] + 0.7))
    bar = 0.7 / figure.get_figheight()
    axes = figure.add_axes((0, bar, 1, 1 - bar))
    colours = _colours([value for face in faces.values() for value in face.values()])
    for number, (title, face) in enumerate(faces.items()):
        corner = cell * divmod(number, _PER_ROW)[::-1]
        _draw_regions(axes, scheme, points + corner, face, colours)
        axes.text(corner[0] + 0.5, corner[1] - 0.1, title, ha="center")
    axes.set(xlim=(-0.075, columns * _GAP - 0.075), ylim=(rows * cell[1] - 0.22, -0.22))
    strip = figure.add_axes((0.3, 0.7 * bar, 0.4, 0.15 * bar))
    figure.colorbar(colours, strip, orientation="horizontal", label=units)
    return figure


def _draw_regions(
    axes: Axes, scheme: Scheme, points: np.ndarray, values: ByRegion, colours: ScalarMappable
) -> None:
    _as_picture(axes)
    # Regions without a value are drawn too, or a larger one's colour would show through them.
    seen = {name: points[scheme.regions[name]] for name in [*list(scheme.regions)[1:], *values]}
    seen = {name: members[np.isfinite(members).all(1)] for name, members in seen.items()}
    hulls = {n: cv2.convexHull(m.astype(np.float32))[:, 0] for n, m in seen.items() if len(m)}
    for region in sorted(hulls, key=lambda name: -cv2.contourArea(hulls[name])):
        hull, value, members = hulls[region], values.get(region, np.nan), seen[region]
        colour = colours.to_rgba(np.array(value)) if np.isfinite(value) else "0.92"
        axes.add_patch(Polygon(hull, color=colour, lw=6, joinstyle="round"))
        if np.isfinite(value):
            # On a point of its own, central and high: the middle of a jaw's hull is the nose.
            away = np.abs(members - (members[:, 0].mean(), members[:, 1].min())) @ (4, 1)
            x, y = members[away.argmin()]
            backing = {"boxstyle": "round,pad=0.12", "fc": "white", "alpha": 0.8, "lw": 0}
            axes.text(x, y, f"{value:.2f}", ha="center", va="center", size=8, bbox=backing)
    for line in [points[line] for line in scheme.outlines] or [points]:
        axes.plot(*line.T, "-" if scheme.outlines else ".", c="#333333", lw=0.7)
