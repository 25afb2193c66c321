"""mien's own tables, for R and spreadsheets, as CSV or Parquet.

Both start with time, frame, individual, status, segment and face_confidence. The wide table has a
row for each frame and individual, and columns such as `x.nose` and `head_pose.yaw`. The long one
has a row for each point (keypoint, x, y, confidence, and whatever else is known of points, such as
visibility) and each other measure (signal, value).
Parquet is the wide table, with all else that the tracks hold as JSON in the file's metadata.
"""

import json
import re
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from mien.core.errors import InputError, require
from mien.core.files import atomic_path
from mien.core.tracks import FACE_DIMS, POSE_SIGNS
from mien.io.formats.frames import check_size, codes_and_names
from mien.io.formats.naming import ROW_LABELS
from mien.io.formats.netcdf import OF_FRAMES, as_stored
from mien.io.formats.records import Records, Source, to_tracks
from mien.io.number_tables import NumberTable
from mien.io.tables import write_csv

KEYS = ["time", "frame", "individual", "status", "segment", "face_confidence"]
_ROW_KEYS = (*KEYS, *ROW_LABELS, *OF_FRAMES)
_TEXTS = ("individual", "keypoint", "signal", *ROW_LABELS)
_METADATA_KEY = b"mien"


def column_names(name: str, labels: Iterable[Iterable[Any]]) -> list[str]:
    """The wide table's columns for a variable, from the labels of its other dimensions."""
    start = [] if name == "position" else [name]
    return [".".join([*start, *map(str, parts)]) for parts in product(*labels)]


def wide_table(tracks: xr.Dataset) -> pd.DataFrame:
    """Every variable that has a value for each frame and individual."""
    frames, people = tracks.sizes["time"], tracks.sizes["individual"]
    keys = {name: np.repeat(tracks[name].values, people) for name in KEYS[:2]}
    keys["individual"] = np.tile(tracks["individual"].values.astype(object), frames)
    keys |= {name: tracks[name].values.ravel() for name in KEYS[3:]}
    keys |= {
        name: np.repeat(tracks[name].values, people)
        for name in _ROW_KEYS[len(KEYS) :]
        if name in tracks
    }
    blocks = [pd.DataFrame(keys)]
    for name, variable in tracks.data_vars.items():
        if name not in KEYS and set(FACE_DIMS) <= set(variable.dims):
            rows = variable.transpose(*FACE_DIMS, ...)
            names = column_names(str(name), [rows[dim].values.tolist() for dim in rows.dims[2:]])
            blocks.append(pd.DataFrame(rows.values.reshape(-1, len(names)), columns=names))
    return pd.concat(blocks, axis=1)


def write_wide(tracks: xr.Dataset, path: Path) -> None:
    """A row for each frame and individual."""
    write_csv(wide_table(tracks), path)


def write_long(tracks: xr.Dataset, path: Path) -> None:
    """A row for each frame, individual, and point or other measure."""
    wide = wide_table(tracks)
    keys = [name for name in _ROW_KEYS if name in wide]
    points = tracks["keypoint"].values.tolist() if "position" in tracks else []
    prefixes = [
        prefix
        for name, variable in tracks.data_vars.items()
        if variable.dims[-2:] == ("keypoint", "individual") and variable.dims[0] == "time"
        for prefix in column_names(str(name), [variable[d].values for d in variable.dims[1:-2]])
    ]
    parts = {prefix: [f"{prefix}.{point}" for point in points] for prefix in prefixes}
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


def read(source: Source) -> xr.Dataset:
    """Either table."""
    table = NumberTable(source.path, "face_confidence")
    names = {place: name for name, place in table.need(*KEYS).items()}
    names |= {i: name for i, name in enumerate(table.names) if name and i not in names}
    if not table.names[next(iter(names))].islower():  # the header was put in capitals
        names = {i: re.sub(r"^[^.]*", lambda start: start[0].lower(), n) for i, n in names.items()}
    if (headers := pd.Index(names.values())).has_duplicates:
        raise InputError(f'has two columns named "{headers[headers.duplicated()][0]}"')
    cells = table.load({name: place for place, name in names.items()}, _TEXTS)
    is_long = "keypoint" in cells or "signal" in cells
    return from_wide(_widened(cells) if is_long else cells, source)


def _widened(long: pd.DataFrame) -> pd.DataFrame:
    row = long.groupby(["frame", "individual"], sort=False, dropna=False).ngroup().to_numpy()
    first = np.unique(row, return_index=True)[1]
    blocks = [long.iloc[first].filter(_ROW_KEYS).reset_index(drop=True)]
    of_points = long.columns.drop([*_ROW_KEYS, "keypoint", "signal", "value"], errors="ignore")
    for label, parts in (("keypoint", of_points), ("signal", ("value",))):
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


def from_wide(wide: pd.DataFrame, source: Source) -> xr.Dataset:
    """Tracks from a wide table, with its rows in any order."""
    # Status, segment and face confidence travel as a signal, which frames without a face keep.
    names = {name: f"{name}." for name in wide if "." not in name and name not in _ROW_KEYS}
    table = wide.rename(columns=names | {name: f"own.{name}" for name in KEYS[3:]})
    records = Records.from_table("mien", wide["frame"].to_numpy(), table, listed_only=True)
    records.individual, records.individuals = codes_and_names(wide["individual"])
    records.time = wide["time"].to_numpy()
    if "measures" in records.signals:  # only mien's tracker stores them
        records.signs = {"head_pose": POSE_SIGNS}
    tracks, source.is_own = to_tracks(records, source), True
    for name in KEYS[3:]:
        values = tracks["own"].sel(own_label=name).values
        tracks[name].values[:] = values if name == "face_confidence" else np.nan_to_num(values)
    tracks = tracks.drop_dims("own_label")
    tracks.attrs.pop("face_confidence", None)
    first = np.unique(wide["frame"], return_index=True)[1]
    labels = {n: ("time", wide[n].to_numpy(dtype=str)[first]) for n in ROW_LABELS if n in wide}
    shared = {n: ("time", wide[n].to_numpy(np.float32)[first]) for n in OF_FRAMES if n in wide}
    return _with_own_dimensions(tracks).assign(shared).assign_coords(labels)


def _with_own_dimensions(tracks: xr.Dataset) -> xr.Dataset:
    """Columns' labels show which variables have one value a face, or one or two a point."""
    points = tracks["keypoint"].values.tolist() if "position" in tracks else []
    layouts = {
        ("",): (),
        tuple(points): ("keypoint",),
        tuple(column_names("position", ["xy", points])): ("space", "keypoint"),
    }
    for name in [str(name) for name in tracks.data_vars if f"{name}_label" in tracks.dims]:
        if (dims := layouts.get(tuple(tracks[f"{name}_label"].values.tolist()))) is not None:
            dims = ("time", *dims, "individual")
            values = tracks[name].values.reshape([tracks.sizes[dim] for dim in dims])
            values = np.nan_to_num(values).astype(np.int8) if name == "view" else values
            tracks = tracks.drop_dims(f"{name}_label").assign({name: (dims, values)})
    return tracks


def write_parquet(tracks: xr.Dataset, path: Path) -> None:
    """Store the tracks whole."""
    arrow, parquet = (require(name, extra="formats") for name in ("pyarrow", "pyarrow.parquet"))
    wide = wide_table(tracks)
    described = {}
    for name, variable in tracks.variables.items():
        by_row = variable.dims == ("time",) and name in wide
        data = {} if by_row or set(FACE_DIMS) <= set(variable.dims) else {"data": variable.values}
        described[name] = {"dims": variable.dims, "attrs": variable.attrs, **data}
    layout = {"variables": described, "coords": list(tracks.coords), "attrs": tracks.attrs}
    metadata = {_METADATA_KEY: json.dumps(layout, default=lambda value: value.tolist())}
    table = arrow.Table.from_pandas(wide, preserve_index=False).replace_schema_metadata(metadata)
    with atomic_path(path) as partial:
        parquet.write_table(table, partial, use_dictionary=["individual"], write_page_checksum=True)


def read_parquet(source: Source) -> xr.Dataset:
    """The tracks as they were written; a table saved again elsewhere is read as a CSV is."""
    parquet = require("pyarrow.parquet", extra="formats")
    with parquet.ParquetFile(source.path, page_checksum_verification=True) as file:
        check_size((file.metadata.num_rows, file.metadata.num_columns))
        table = file.read(use_threads=False)
    wide = table.to_pandas(use_threads=False, ignore_metadata=True)
    if _METADATA_KEY not in (table.schema.metadata or {}):
        return from_wide(wide, source)
    layout = json.loads(table.schema.metadata[_METADATA_KEY])
    described = layout["variables"]
    people = described["individual"]["data"]
    if not np.array_equal(wide["individual"], np.tile(people, len(wide) // len(people))):
        return from_wide(wide, source)

    def values(name: str, entry: dict[str, Any]) -> Any:
        if "data" in entry:
            return entry["data"]
        if entry["dims"] == ["time"]:
            return wide[name].to_numpy(str if name in ROW_LABELS else None)[:: len(people)].copy()
        dims = [dim for dim in entry["dims"] if dim not in FACE_DIMS]
        labels = [described[dim]["data"] for dim in dims]
        block = wide[column_names(name, labels)].to_numpy()
        shaped = block.reshape(-1, len(people), *map(len, labels))
        return shaped.transpose([[*FACE_DIMS, *dims].index(dim) for dim in entry["dims"]]).copy()

    variables = {n: (e["dims"], values(n, e), e["attrs"]) for n, e in described.items()}
    tracks = xr.Dataset(variables, attrs=layout["attrs"]).set_coords(layout["coords"])
    return as_stored(tracks, source)
