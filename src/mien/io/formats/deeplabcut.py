"""DeepLabCut and Lightning Pose CSV.

Header rows: scorer, individuals (several animals only), bodyparts, coords. The first column is the
frame; hand labels have a picture's path there instead, in one column or three, and no likelihood.
Missing points are empty, -1,-1 or 0,0 with likelihood 0. Points that belong to no animal sit under
an individual called "single". There is no frame rate.
"""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from mien.core.errors import InputError, notice
from mien.core.files import write_text
from mien.io.delimited import Delimited
from mien.io.formats.records import Records, Request, check_size, to_tracks
from mien.io.tables import as_text, csv_text

COORDS = ("x", "y", "likelihood")
Column = tuple[str, str, str]  # individual, body part, coordinate


def read(request: Request) -> xr.Dataset:
    """Predictions, or hand labels as separate pictures."""
    table = Delimited(request.path, "coords")
    levels = {row[0].lower(): row for row in table.above if row}
    owners, parts = levels.get("individuals", ["1"] * len(table.names)), levels.get("bodyparts", [])
    places = [i for i, name in enumerate(table.names) if name.lower() in (*COORDS, "z")]
    if not places or not len(owners) == len(parts) == len(table.names):
        raise InputError("needs header rows bodyparts and coords of one length; is it cut short?")
    columns = [(owners[i], parts[i], table.names[i].lower()) for i in places]
    first = next((row[0] for row in table.first_rows if any(row)), "0")
    by_frame = places[0] == 1 and first.replace(",", ".").lstrip("-").replace(".", "", 1).isdigit()
    index = list(range(places[0]))
    # Rows may stop early, but only between points.
    ends = {i for i in places if table.names[i].lower() == "x"}
    cells = table.load(
        index + places if by_frame else places,
        [] if by_frame else index,
        may_end_after=ends.__contains__,
    )
    rows = cells[0].to_numpy() if by_frame else list(map("/".join, cells[index].to_numpy()))
    return from_columns(request, columns, cells[places].to_numpy(), rows)


def from_columns(
    request: Request,
    columns: Sequence[Column],
    values: NDArray[Any],
    index: NDArray[Any] | list[str],
) -> xr.Dataset:
    """Tracks from (row, column) values; `index` is frame numbers, or a list of pictures."""
    if any(coord == "z" for *_, coord in columns):
        raise InputError("holds 3-D points; mien needs one camera's pixels")
    if len(set(columns)) < len(columns):
        twice = next(column for column in columns if columns.count(column) > 1)
        raise InputError(f'has two columns for {twice[2]} of "{twice[1]}"')
    animals = _animals(request, columns)
    place = {column: i for i, column in enumerate(columns) if column[0] in animals}
    pairs = dict.fromkeys(column[:2] for column in place)
    parts = list(dict.fromkeys(part for _, part in pairs))
    scored = any(coord == "likelihood" for *_, coord in place)
    check_size((len(values), len(animals), len(parts), 3))
    # Points first: each of the file's columns is then one contiguous copy.
    data = np.full((3, len(parts), len(values), len(animals)), np.nan, np.float32)
    for animal, part in pairs:
        for axis, coord in enumerate(COORDS[: 2 + scored]):
            if (animal, part, coord) not in place:
                raise InputError(f'"{part}" has no {coord} column')
            with np.errstate(over="ignore", invalid="ignore"):
                column = values[:, place[animal, part, coord]]
                data[axis, parts.index(part), :, animals.index(animal)] = column
    x, y, likelihood = data
    x[((x == -1) & (y == -1)) | ((x == 0) & (y == 0) & (likelihood == 0))] = np.nan
    rows = data.reshape(3, len(parts), -1).transpose(2, 0, 1)
    pictures = index if isinstance(index, list) else None
    records = Records(
        "DeepLabCut",
        frame=np.repeat(index if pictures is None else np.arange(len(index)), len(animals)),
        individual=np.tile(np.arange(len(animals)), len(values)),
        individuals=animals,
        points=rows[:, :2],
        keypoints=parts,
        confidence=rows[:, 2] if scored else None,
        pictures=pictures,
    )
    return to_tracks(records, request)


def _animals(request: Request, columns: Sequence[Column]) -> list[str]:
    names = list(dict.fromkeys(owner for owner, *_ in columns))
    unique = {part for owner, part, _ in columns if owner == "single"}
    others = {part for owner, part, _ in columns if owner != "single"}
    if not unique or not others or unique & others:
        return names
    if request.part == "single":
        return ["single"]
    notice(request.path, f'{", ".join(sorted(unique))} belong to no animal; part "single" has them')
    return [name for name in names if name != "single"]


def write(tracks: xr.Dataset, path: Path) -> None:
    """Points and their confidence by frame, or by picture."""
    animals, parts = (tracks[dim].values.tolist() for dim in ("individual", "keypoint"))
    columns = pd.MultiIndex.from_product([["mien"], animals, parts, COORDS])
    levels = ("scorer", "individuals", "bodyparts", "coords")
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerows(
        [name, *map(as_text, columns.get_level_values(level))]
        for level, name in enumerate(levels)
        if name != "individuals" or animals != ["1"]
    )
    data = np.concatenate([tracks["position"].values, tracks["confidence"].values[:, None]], axis=1)
    table = pd.DataFrame(data.transpose(0, 3, 2, 1).reshape(len(data), -1))
    table.insert(0, "index", tracks["picture" if "picture" in tracks else "frame"].values)
    write_text(path, header.getvalue() + csv_text(table).partition("\n")[2])
