"""Plots of faces. Each draws on `ax`, or on a new figure, and returns the axes."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.patches import Rectangle
from mpl_toolkits.axes_grid1 import make_axes_locatable
from scipy.spatial.transform import Rotation

from mien.core.errors import InputError, UsageError
from mien.core.tracks import POSE_SIGNS, scheme_of, source_of, validate_tracks
from mien.measure.geometry import head_pose
from mien.measure.head import fit_head
from mien.measure.movement import dynamics, mean_present
from mien.measure.series import MIN_CONFIDENCE, face_series
from mien.media.video import read_frames
from mien.plot.face_map import draw_regions
from mien.plot.series import bars, given_or_new, nearest_record, plain
from mien.signals.selection import select

_AXIS_COLOURS = ("#d55e00", "#009e73", "#56b4e9")  # to the subject's left, up, and forward
_BAR_FAMILIES = (
    ("action_units", "action_unit_intensity", "action_unit_evidence", "action_unit_score"),
    ("emotions", "emotion_evidence", "emotion_score"),
)


def detections(
    tracks: xr.Dataset,
    picture: str | Path | np.ndarray | None = None,
    *,
    time: float | None = None,
    with_bars: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Each face's points, box, name and pose axes, beside bars of its units and emotions.

    `picture` is the video or photo that was tracked, or an RGB array. `time` defaults to the first
    frame with most faces. The axes point forward (blue), up (green) and to the subject's left.
    """
    validate_tracks(tracks)
    faces = tracks["face_confidence"].notnull().sum("individual").values
    record = int(faces.argmax()) if time is None else nearest_record(tracks["time"].values, time)
    moment = tracks.isel(time=[record])
    image = None if picture is None else _picture(picture, int(moment["frame"].item()))
    ax = ax or plt.subplots(figsize=(12, 5), gridspec_kw={"left": 0.02, "right": 0.97})[1]
    if image is None:
        ax.set_aspect("equal")
        ax.yaxis.set_inverted(True)
    else:
        ax.imshow(image)
        ax.set_autoscale_on(False)
    ax.set_axis_off()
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


def _picture(source: str | Path | np.ndarray, index: int) -> np.ndarray:
    if isinstance(source, np.ndarray):
        return source
    (frame,) = read_frames(Path(source), indices=[index])
    if not frame.planes:
        raise InputError(f"{source}: frame {index} is damaged")
    return frame.whole()[0]


def _draw_face(ax: Axes, face: xr.Dataset, colour: str) -> None:
    points = face["position"].values[0, :, :, 0].T if "position" in face else np.empty((0, 2))
    for line in scheme_of(face).outlines if "scheme" in face.attrs else []:
        ax.plot(*points[line].T, color=colour, lw=0.8)
    ax.plot(*points.T, ".", color=colour, ms=3)
    corners = face["box"].values.reshape(2, 2) if "box" in face else points
    if not np.isfinite(corners).any():
        return
    low, high = np.nanmin(corners, axis=0), np.nanmax(corners, axis=0)
    trusted = face["face_confidence"].item() >= MIN_CONFIDENCE
    ax.add_patch(
        Rectangle(tuple(low), *(high - low), fill=False, ec=colour, ls="-" if trusted else ":")
    )
    label = plain(f"#{face['individual'].item()}")
    ax.text(
        low[0],
        low[1],
        label,
        color="white",
        size=8,
        va="bottom",
        bbox={"fc": colour, "lw": 0, "pad": 1},
    )
    if (angles := _pose(face)) is not None:
        centre = np.nanmean(points, axis=0) if len(points) else (low + high) / 2
        for direction, shade in zip(pose_axes(angles), _AXIS_COLOURS, strict=True):
            ax.plot(
                *np.c_[centre, centre + 0.4 * (high - low).max() * direction], color=shade, lw=2
            )


def _pose(face: xr.Dataset) -> np.ndarray | None:
    """Yaw, pitch and roll. Angles whose signs are another tool's own are not drawn."""
    if "head_pose" in face and face["head_pose"].attrs.get("positive") == POSE_SIGNS:
        return face["head_pose"].values.ravel()
    if "scheme" in face.attrs and scheme_of(face).shape is not None:
        return head_pose(face).values.ravel()
    return None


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
    values: Mapping[str, float] | None = None,
    *,
    individual: str | None = None,
    label: str = "",
    ax: Axes | None = None,
) -> Axes:
    """An individual's average face, with regions coloured by `values`; by default, by their E."""
    everyone = {series.individual: series for series in face_series(tracks)}
    name = next(iter(everyone)) if individual is None else individual
    if name not in everyone:
        raise UsageError(f"no individual {name!r}; there are {', '.join(everyone)}")
    series, scheme = everyone[name], scheme_of(tracks)
    if not (trusted := series.trusted(MIN_CONFIDENCE)).any():
        raise InputError(f"{source_of(tracks)}: individual {name} has no trusted frame")
    if values is None:
        row = dynamics(tracks.sel(individual=[name])).iloc[0]
        if row["reason"]:
            raise InputError(f"{source_of(tracks)}: {row['reason']}")
        values = {region: row[f"E_{region}"] for region in list(scheme.regions)[1:] or ["face"]}
        label = label or "E (percent of IOD per 1/25 s)"
    if unknown := [region for region in dict(values) if region not in scheme.regions]:
        raise UsageError(f"no region {unknown[0]!r}; there are {', '.join(scheme.regions)}")
    numbers = np.array(list(dict(values).values()), dtype=float)
    reach = float(np.abs(numbers[np.isfinite(numbers)]).max(initial=0)) or 1.0
    signed = (numbers < 0).any()
    colours = ScalarMappable(
        Normalize(-reach if signed else 0, reach), "RdBu_r" if signed else "YlOrRd"
    )
    ax = given_or_new(ax)
    shape = mean_present(fit_head(series.points[trusted], scheme).frontal)
    draw_regions(ax, scheme, shape, dict(values), colours)
    ax.set_aspect("equal")
    ax.yaxis.set_inverted(True)
    ax.set_axis_off()
    ax.figure.colorbar(colours, ax=ax, label=plain(label), shrink=0.7)
    return ax
