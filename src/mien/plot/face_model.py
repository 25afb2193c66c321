"""A line face that shows action units. Its shapes derive from ICT-FaceKit (Li et al. 2020, MIT)."""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Annulus, Circle, Ellipse, Patch, Polygon
from PIL import Image as Pillow

from mien.core.errors import InputError, UsageError
from mien.core.files import atomic_path
from mien.core.scheme import load_scheme
from mien.media.frames import Image
from mien.media.video import write_video
from mien.models.folders import BUNDLED
from mien.signals.channels import check_choice, check_positive

Units: TypeAlias = Mapping[str, float] | pd.Series | xr.DataArray

STYLES = ("lines", "arrows", "muscles")
HEAT = colormaps["YlOrRd"]
SHORTEST_ARROW = 0.008  # IOD
MOST_GIF_FRAMES = 1500


def action_points(units: Units) -> np.ndarray:
    """The 68 (point, xy) of a face with these 0-1 activations, in IOD with y down.

    Units that are missing or NaN are at rest.

    >>> moved = action_points({"AU12": 1}) - action_points({})
    >>> bool(moved[48, 1] < 0)  # the mouth's corner rises
    True
    """
    shapes = _shapes()
    return shapes["neutral"] + sum(level * shapes[unit] for unit, level in _levels(units).items())


def action_face(
    units: Units, *, style: str = "lines", title: str | None = None, ax: Axes | None = None
) -> Figure:
    """Draw a human face that shows action units.

    Args:
        units: Activations from 0 to 1, such as {"AU06": 0.8, "AU12": 1}, or one frame of one
            individual's `action_units`. Units that are missing or NaN are at rest.
        style: "lines", "arrows" (from the neutral face) or "muscles" (a heat map).
        title: Written above the face.
        ax: Where to draw; by default a new figure.

    Returns:
        The figure.

    Examples:
        >>> import mien
        >>> mien.plot.action_face({"AU06": 0.8, "AU12": 1}, title="smile").axes[0].get_title()
        'smile'
    """
    levels, ax = _levels(units), ax or _new_axes(style)
    _draw(ax, levels, style)
    ax.set_title(title or "", parse_math=False)
    return ax.get_figure(root=True)  # type: ignore[return-value]


def animate_action_face(
    units: Sequence[Units] | pd.DataFrame | xr.DataArray,
    path: str | Path,
    *,
    style: str = "lines",
    seconds: float = 1.0,
    fps: float = 20.0,
) -> None:
    """Write a film of a human face that shows action units.

    Args:
        units: One individual's (time, unit) `action_units`, played at their own speed; or faces as
            for `action_face`, in a list or as a table's rows, which ease from one to the next.
        path: A .gif (of at most 1,500 frames) or an .mp4.
        style: "lines", "arrows" (from the neutral face) or "muscles" (a heat map).
        seconds: From one face of a list or table to the next.
        fps: The film's frames a second.

    Examples:
        >>> import mien, pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     film = pathlib.Path(folder, "smile.gif")
        ...     mien.plot.animate_action_face([{}, {"AU12": 1}], film, fps=2)
        ...     film.exists()
        True
    """
    path = Path(path)
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise UsageError(f"{path}: an animation must end in .gif or .mp4")
    check_positive(seconds=seconds, fps=fps)
    faces = _played(units, fps) if isinstance(units, xr.DataArray) else _eased(units, seconds * fps)
    pictures = _pictures(faces, style)
    if path.suffix.lower() == ".mp4":
        write_video(path, ((n / fps, picture) for n, picture in enumerate(pictures)), fps=fps)
        return
    if len(faces) > MOST_GIF_FRAMES:
        raise UsageError(f"{path}: over the limit of {MOST_GIF_FRAMES} frames for a GIF; use .mp4")
    first, *rest = (Pillow.fromarray(picture).quantize(128, 2) for picture in pictures)
    with atomic_path(path) as partial:
        first.save(partial, save_all=True, append_images=rest, duration=1000 / fps, loop=0)


@cache
def _shapes() -> dict[str, np.ndarray]:
    with np.load(BUNDLED / "human" / "action_face.npz") as shapes:
        return dict(shapes)


@cache
def _muscles() -> dict[str, dict]:
    return tomllib.loads((BUNDLED / "human" / "muscles.toml").read_text(encoding="utf-8"))


def _levels(units: Units) -> dict[str, float]:
    if isinstance(units, xr.DataArray):
        units = _only(units, "unit").to_series()
    levels = {}
    for name, level in units.items():
        number = re.fullmatch(r"(?:AU)?[ _]?(\d+)", str(name).strip().upper())
        unit = f"AU{int(number[1]):02}" if number else ""
        if unit not in _shapes():
            known = ", ".join(key for key in _shapes() if key != "neutral")
            raise InputError(f'the face model has no unit "{name}"; it has {known}')
        if level < 0 or level > 1:
            raise InputError(f"{name} is {level:g}, not 0-1; divide FACS intensities by 5")
        if not np.isnan(level):
            levels[unit] = float(level)
    return levels


def _only(units: xr.DataArray, *dims: str) -> xr.DataArray:
    others = [dim for dim in units.dims if dim not in dims]
    if any(units.sizes[dim] > 1 for dim in others) or not set(dims) <= set(units.dims):
        wanted = f"action units over {' and '.join(dims)} alone"
        raise UsageError(f"expected {wanted}, not {dict(units.sizes)}; select or average the rest")
    return units.squeeze(others, drop=True).transpose(*dims)


def _played(units: xr.DataArray, fps: float) -> list[dict[str, float] | None]:
    """None stands for a frame without a face, which must not pass for a neutral one."""
    units = _only(units, "time", "unit")
    start, end = units["time"].values[[0, -1]]
    shown = units.sel(time=np.arange(start, end + 0.5 / fps, 1 / fps), method="nearest")
    return [_levels(row) if row.notna().any() else None for _, row in shown.to_pandas().iterrows()]


def _eased(units: Sequence[Units] | pd.DataFrame, steps: float) -> list[dict[str, float] | None]:
    faces = [row for _, row in units.iterrows()] if isinstance(units, pd.DataFrame) else units
    if isinstance(faces, Mapping) or len(faces) < 2:
        raise UsageError('an animation needs two or more faces, such as [{}, {"AU12": 1}]')
    keys = pd.DataFrame([_levels(face) for face in faces]).fillna(0.0)
    clock = np.linspace(0, len(keys) - 1, max(1, round(steps)) * (len(keys) - 1) + 1)
    eased = clock - np.sin(2 * np.pi * clock) / (2 * np.pi)
    return [{u: float(np.interp(t, keys.index, keys[u])) for u in keys} for t in eased]


def _pictures(faces: list[dict[str, float] | None], style: str) -> Iterator[Image]:
    ax = _new_axes(style)
    canvas = FigureCanvasAgg(ax.figure)  # type: ignore[arg-type]
    for levels in faces:
        for artist in [*ax.collections, *ax.patches, *ax.texts]:
            artist.remove()
        if levels is None:
            ax.set_axis_off()
            ax.text(0.5, 0.5, "no face", ha="center", color="grey", transform=ax.transAxes)
        else:
            _draw(ax, levels, style)
        canvas.draw()
        yield np.asarray(canvas.buffer_rgba())[..., :3].copy()


def _new_axes(style: str) -> Axes:
    figure = Figure(figsize=(4, 4.4))
    if style == "muscles":
        bar = figure.add_axes((0.86, 0.3, 0.025, 0.4))
        figure.colorbar(ScalarMappable(cmap=HEAT), cax=bar, ticks=[0, 1], label="activation")
    return figure.add_axes((0.02, 0.02, 0.82 if style == "muscles" else 0.96, 0.9))


def _draw(ax: Axes, levels: dict[str, float], style: str) -> None:
    check_choice("style", style, STYLES)
    scheme, points, neutral = load_scheme("human"), action_points(levels), action_points({})
    if style == "arrows":
        ax.add_collection(LineCollection([neutral[line] for line in scheme.outlines], color="0.8"))
        moved = np.linalg.norm(points - neutral, axis=1) > SHORTEST_ARROW
        if moved.any():
            arrows = (*neutral[moved].T, *(points - neutral)[moved].T)
            ax.quiver(*arrows, angles="xy", scale_units="xy", scale=1, color="#d55e00", zorder=4)
    if style == "muscles":
        _draw_muscles(ax, points, levels)
    lines = [points[line] for line in scheme.outlines]
    ax.add_collection(LineCollection(lines, color="0.1", capstyle="round", zorder=3))
    for side in ("right_eye", "left_eye"):
        iris = Circle(neutral[scheme.regions[side]].mean(0), 0.055, color="0.35", zorder=2)
        ax.add_patch(iris)
        iris.set_clip_path(Polygon(points[scheme.regions[side]], transform=ax.transData))
    ax.set(xlim=(-1, 1), ylim=(1.6, -0.9 if style == "muscles" else -0.55), aspect="equal")
    ax.set_axis_off()


def _draw_muscles(ax: Axes, points: np.ndarray, levels: dict[str, float]) -> None:
    scheme = load_scheme("human")
    for muscle in _muscles().values():
        level = max(levels.get(unit, 0.0) for unit in muscle["units"])
        for seen, flip in ((points, (1, 1)), (points[scheme.mirror], (-1, 1))):
            place = dict(zip(scheme.points, seen, strict=True))
            patch = ax.add_patch(_muscle_shape(muscle, place, np.array(flip)))
            patch.set(facecolor=HEAT(level), edgecolor="0.8", linewidth=0.5, zorder=level)


def _muscle_shape(muscle: dict, place: dict[str, np.ndarray], flip: np.ndarray) -> Patch:
    if "ring" in muscle:
        centre = np.mean([place[name] for name in muscle["ring"]], axis=0)
        return Annulus(centre, muscle["radii"], muscle["width"])
    origin, insertion = (place[name] + flip * offset for name, *offset in muscle["ends"])
    dx, dy = insertion - origin
    angle = np.degrees(np.arctan2(dy, dx))
    return Ellipse((origin + insertion) / 2, np.hypot(dx, dy), muscle["width"], angle=angle)
