"""mien's own tables, for R and spreadsheets.

Both start with time, frame, individual, status, segment and face_confidence. The wide table has a
row for each frame and individual, and columns such as `x.nose` and `head_pose.yaw`. The long one
has a row for each point (keypoint, x, y, confidence) and each other measure (signal, value).
"""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from mien.core.errors import InputError
from mien.core.tracks import FACE_DIMS
from mien.io.delimited import Delimited
from mien.io.formats.records import (
    Columns,
    Records,
    Request,
    check_size,
    codes_and_names,
    to_tracks,
)
from mien.io.tables import write_csv

KEYS = ["time", "frame", "individual", "status", "segment", "face_confidence"]
POINT_PARTS = ("x", "y", "confidence")
ROW_LABELS = ("picture", "stimulus")  # coordinates along time that some sources bring
_TEXTS = ("individual", "keypoint", "signal", *ROW_LABELS)


def label_dims(variable: xr.DataArray) -> list[str]:
    """Its dimensions other than time and individual."""
    return [str(dim) for dim in variable.dims if dim not in FACE_DIMS]


def column_names(name: str, labels: Sequence[Sequence[Any]]) -> list[str]:
    """The wide table's columns for a variable, from the labels of its `label_dims`."""
    start = [] if name == "position" else [name]
    return [".".join([*start, *map(str, parts)]) for parts in product(*labels)]


def wide_table(tracks: xr.Dataset) -> pd.DataFrame:
    """Every variable that has a value for each frame and individual."""
    frames, people = tracks.sizes["time"], tracks.sizes["individual"]
    keys = {name: np.repeat(tracks[name].values, people) for name in KEYS[:2]}
    keys["individual"] = np.tile(tracks["individual"].values.astype(object), frames)
    keys |= {name: tracks[name].values.ravel() for name in KEYS[3:]}
    keys |= {name: np.repeat(tracks[name].values, people) for name in ROW_LABELS if name in tracks}
    return pd.concat([pd.DataFrame(keys), *_blocks(tracks)], axis=1)


def _blocks(tracks: xr.Dataset) -> Iterator[pd.DataFrame]:
    for name, variable in tracks.data_vars.items():
        if name not in KEYS and set(FACE_DIMS) <= set(variable.dims):
            labels = [variable[dim].values.tolist() for dim in label_dims(variable)]
            names = column_names(str(name), labels)
            values = variable.transpose(*FACE_DIMS, ...).values.reshape(-1, len(names))
            yield pd.DataFrame(values, columns=names)


def write_wide(tracks: xr.Dataset, path: Path) -> None:
    """A row for each frame and individual."""
    write_csv(wide_table(tracks), path)


def write_long(tracks: xr.Dataset, path: Path) -> None:
    """A row for each frame, individual, and point or other measure."""
    wide = wide_table(tracks)
    keys = [name for name in (*KEYS, *ROW_LABELS) if name in wide]
    points = tracks["keypoint"].values.tolist() if "position" in tracks else []
    parts = {part: [f"{part}.{point}" for point in points] for part in POINT_PARTS if points}
    signals = list(wide.columns.drop([*keys, *(name for part in parts.values() for name in part)]))
    width = len(points) + len(signals)
    long = wide[keys].iloc[np.repeat(np.arange(len(wide)), width)].reset_index(drop=True)

    def spread(names: list[str], first: int) -> NDArray[np.floating]:
        values = np.full((len(wide), width), np.nan)
        values[:, first : first + len(names)] = wide[names]
        return values.ravel()

    if points:
        long["keypoint"] = np.tile(np.array(points + [""] * len(signals), object), len(wide))
        long = long.assign(**{part: spread(names, 0) for part, names in parts.items()})
    if signals:
        long["signal"] = np.tile(np.array([""] * len(points) + signals, object), len(wide))
        long["value"] = spread(signals, len(points))
    write_csv(long, path)


def read(request: Request) -> xr.Dataset:
    """Either table."""
    table = Delimited(request.path, "face_confidence")
    names = {table.need(name): name for name in KEYS}
    names |= {i: name for i, name in enumerate(table.names) if name and i not in names}
    texts = [place for place, name in names.items() if name in _TEXTS]
    cells = table.load([place for place in names if place not in texts], texts)
    cells = cells.rename(columns=names)
    if cells.columns.has_duplicates:
        raise InputError(f'has two columns named "{cells.columns[cells.columns.duplicated()][0]}"')
    is_long = "keypoint" in cells or "signal" in cells
    return from_wide(_widened(cells) if is_long else cells, request)


def _widened(long: pd.DataFrame) -> pd.DataFrame:
    row = long.groupby(["frame", "individual"], sort=False, dropna=False).ngroup().to_numpy()
    first = np.unique(row, return_index=True)[1]
    blocks = [long.iloc[first].filter([*KEYS, *ROW_LABELS]).reset_index(drop=True)]
    for label, parts in (("keypoint", POINT_PARTS), ("signal", ("value",))):
        if label in long:
            mine = (long[label] != "").to_numpy()
            column, names = codes_and_names(long[label][mine])
            check_size((len(first), len(names), len(parts)))
            cells = np.bincount(row[mine] * len(names) + column, minlength=len(first) * len(names))
            if cells.max(initial=0) > 1 or not cells[-len(names) :].all():
                raise InputError(f"a {label} is repeated in a frame, or the file is cut short")
            for part in parts:
                values = np.full((len(first), len(names)), np.nan)
                values[row[mine], column] = long[part][mine]
                prefix = "" if part == "value" else f"{part}."
                blocks.append(pd.DataFrame(values, columns=[prefix + name for name in names]))
    return pd.concat(blocks, axis=1)


def from_wide(wide: pd.DataFrame, request: Request) -> xr.Dataset:
    """Tracks from a wide table, with its rows in any order."""
    groups: dict[str, dict[str, str]] = {}
    for column in wide.columns.drop([*KEYS, *ROW_LABELS], errors="ignore"):
        name, _, label = column.partition(".")
        groups.setdefault(name, {})[label] = column
    keypoints = list(groups.get("x", ()))
    x, y, confidence = (
        wide[[f"{part}.{point}" for point in keypoints]].to_numpy(float) for part in POINT_PARTS
    )
    # Status and segment travel as signals, which frames without a face keep.
    signals = {
        name: Columns(list(columns), wide[list(columns.values())].to_numpy(float))
        for name, columns in {**groups, "own": {name: name for name in KEYS[3:]}}.items()
        if name not in POINT_PARTS
    }
    records = Records(
        "mien",
        wide["frame"].to_numpy(),
        *codes_and_names(wide["individual"]),
        points=np.stack([x, y], axis=1) if keypoints else None,
        keypoints=keypoints,
        confidence=confidence if keypoints else None,
        signals=signals,
        time=wide["time"].to_numpy(),
        listed_only=True,
    )
    return _restored(to_tracks(records, request), wide)


def _restored(tracks: xr.Dataset, wide: pd.DataFrame) -> xr.Dataset:
    """Put the table's own status, segment, face confidence and row labels in place."""
    own = tracks["own"]
    for name in KEYS[3:]:
        values = own.sel(own_label=name).values
        tracks[name].values[:] = values if name == "face_confidence" else np.nan_to_num(values)
    tracks = tracks.drop_dims("own_label")
    tracks.attrs.pop("face_confidence", None)
    for dim in [dim for dim in tracks.dims if tracks[dim].values.tolist() == [""]]:
        tracks = tracks.squeeze(dim, drop=True)
    first = np.unique(wide["frame"], return_index=True)[1]
    labels = {n: ("time", wide[n].to_numpy(dtype=str)[first]) for n in ROW_LABELS if n in wide}
    return tracks.assign_coords(labels)
