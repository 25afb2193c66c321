"""Parquet: the wide table, with all else that the tracks hold as JSON in the file's metadata."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from mien.core.errors import require
from mien.core.files import atomic_path
from mien.core.tracks import FACE_DIMS
from mien.io.formats import tidy
from mien.io.formats.netcdf import as_stored
from mien.io.formats.records import Request, check_size

_KEY = b"mien"


def write(tracks: xr.Dataset, path: Path) -> None:
    """Store the tracks whole."""
    arrow, parquet = (require(name, extra="formats") for name in ("pyarrow", "pyarrow.parquet"))
    wide = tidy.wide_table(tracks)
    described = {}
    for name, variable in tracks.variables.items():
        in_table = set(FACE_DIMS) <= set(variable.dims) or (
            variable.dims == ("time",) and name in wide
        )
        data = {} if in_table else {"data": variable.values}
        described[name] = {"dims": variable.dims, "attrs": variable.attrs, **data}
    layout = {"variables": described, "coords": list(tracks.coords), "attrs": tracks.attrs}
    metadata = {_KEY: json.dumps(layout, default=lambda value: value.tolist())}
    table = arrow.Table.from_pandas(wide, preserve_index=False).replace_schema_metadata(metadata)
    with atomic_path(path) as partial:
        parquet.write_table(table, partial, use_dictionary=["individual"], write_page_checksum=True)


def read(request: Request) -> xr.Dataset:
    """The tracks as they were written; a table saved again elsewhere is read as a CSV is."""
    parquet = require("pyarrow.parquet", extra="formats")
    with parquet.ParquetFile(request.path, page_checksum_verification=True) as file:
        check_size((file.metadata.num_rows, file.metadata.num_columns))
        table = file.read(use_threads=False)
    wide = table.to_pandas(use_threads=False, ignore_metadata=True)
    if _KEY not in (table.schema.metadata or {}):
        return tidy.from_wide(wide, request)
    layout = json.loads(table.schema.metadata[_KEY])
    described = layout["variables"]
    people = described["individual"]["data"]
    if not np.array_equal(wide["individual"], np.tile(people, len(wide) // len(people))):
        return tidy.from_wide(wide, request)

    def values(name: str, entry: dict[str, Any]) -> Any:
        if "data" in entry:
            return entry["data"]
        if entry["dims"] == ["time"]:
            return (
                wide[name].to_numpy(str if name in tidy.ROW_LABELS else None)[:: len(people)].copy()
            )
        dims = [dim for dim in entry["dims"] if dim not in FACE_DIMS]
        labels = [described[dim]["data"] for dim in dims]
        block = wide[tidy.column_names(name, labels)].to_numpy()
        shaped = block.reshape(-1, len(people), *map(len, labels))
        return shaped.transpose([[*FACE_DIMS, *dims].index(dim) for dim in entry["dims"]]).copy()

    variables = {n: (e["dims"], values(n, e), e["attrs"]) for n, e in described.items()}
    tracks = xr.Dataset(variables, attrs=layout["attrs"]).set_coords(layout["coords"])
    return as_stored(tracks, request)
