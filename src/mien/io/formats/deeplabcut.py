"""DeepLabCut and Lightning Pose: one table, as CSV or H5.

Header rows: scorer, individuals (several animals only), bodyparts, coords. The first column is the
frame; hand labels have a picture's path there instead, in one column or three, and no likelihood.
Missing points are empty, -1,-1 or 0,0 with likelihood 0. Points that belong to no animal sit under
an individual called "single". There is no frame rate. SuperAnimal's individuals, animal0 and up,
are only ranks within each frame.

An H5 file holds a pandas table under any key. Its "table" storage keeps the column names as a
pickle, which pandas would execute. Here that is only parsed, and anything but lists, tuples,
strings and numbers is refused.
"""

import pickletools
import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from mien.core.errors import InputError, notice
from mien.core.files import is_image, write_text
from mien.core.tracks import source_of
from mien.io.formats import hdf5
from mien.io.formats.frames import check_one_recording, check_size, whole_frames
from mien.io.formats.identities import link_faces
from mien.io.formats.records import Records, Source, to_tracks
from mien.io.number_tables import NumberTable
from mien.io.tables import as_text

COORDS = ("x", "y", "likelihood")
_LEVELS = ("scorer", "individuals", "bodyparts", "coords")
_RANKED = re.compile(r"superanimal|\b(animal|idv_)0\b")  # in the scorer or the individuals
Column = tuple[str, str, str]  # individual, body part, coordinate
Block = tuple[list[Any], NDArray[Any]]  # column names, and (row, column) values


def read(source: Source) -> xr.Dataset:
    """Predictions, or hand labels as separate pictures."""
    table = NumberTable(source.path, "coords")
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
    texts = [] if by_frame else index
    cells = table.load({i: i for i in index + places}, texts, may_end_after=ends)
    rows = cells[0].to_numpy() if by_frame else list(map("/".join, cells[index].to_numpy()))
    return _from_columns(
        source, columns, cells[places].to_numpy(), rows, levels.get("scorer", [""])[-1]
    )


def read_h5(source: Source) -> xr.Dataset:
    """As `read`, from an H5 file."""
    with h5py.File(source.path) as file:
        keys = [key for key, node in file.items() if "pandas_type" in node.attrs]
        tables = {key: _stored(file[key]) for key in keys}
    # DeepLabCut and its labelling window each save the same table under a key of their own.
    index, blocks = first = tables[keys[0]]
    if source.part in keys or not all(_same(first, tables[key]) for key in keys[1:]):
        index, blocks = tables[source.choose(keys, "tables")]
    names = [name for block_names, _ in blocks for name in block_names]
    if not names or not all(isinstance(name, tuple) and len(name) in (3, 4) for name in names):
        raise InputError("a pandas table without DeepLabCut's scorer, bodyparts and coords")
    if any(values.shape != (len(index), len(own)) for own, values in blocks):
        raise InputError("its values do not match its column names, or are not plain numbers")
    wanted = [i for i, name in enumerate(names) if name[-1] in (*COORDS, "z")]
    columns = [(str(n[1]) if len(n) == 4 else "1", str(n[-2]), n[-1]) for n in names]
    values = blocks[0][1] if len(blocks) == 1 else np.hstack([values for _, values in blocks])
    return _from_columns(
        source, [columns[i] for i in wanted], values.T[wanted].T, index, str(names[0][0])
    )


def _from_columns(
    source: Source, columns: list[Column], values: Any, index: Any, scorer: str
) -> xr.Dataset:
    """Tracks from (row, column) values; `index` is frame numbers, or a list of pictures."""
    if any(coord == "z" for *_, coord in columns):
        raise InputError("holds 3-D points; mien needs one camera's pixels")
    if len(set(columns)) < len(columns):
        twice = next(column for column in columns if columns.count(column) > 1)
        raise InputError(f'has two columns for {twice[2]} of "{twice[1]}"')
    animals = _animals(source, columns)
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
            column = values[:, place[animal, part, coord]]
            data[axis, parts.index(part), :, animals.index(animal)] = column
    x, y, likelihood = data
    x[((x == -1) & (y == -1)) | ((x == 0) & (y == 0) & (likelihood == 0))] = np.nan
    scored = scored and not np.isnan(likelihood).all()  # sleap-io leaves the columns empty
    points, scores = data[:2].transpose(2, 3, 0, 1), likelihood.transpose(1, 2, 0)
    pictures = index if isinstance(index, list) else None
    frame = index if pictures is None else np.arange(len(index))
    records = Records.from_arrays("DeepLabCut", frame, points, scores if scored else None)
    records.keypoints, records.individuals, records.pictures = parts, animals, pictures
    if pictures is None and len(animals) > 1 and _RANKED.search(f"{scorer} {animals[0]}".lower()):
        _follow_ranks(records, points.reshape(-1, 2, len(parts)))
    return to_tracks(records, source)


def _follow_ranks(records: Records, points: NDArray[np.floating]) -> None:
    """Each animal keeps the name under which it first appears."""
    check_one_recording(whole_frames(records.frame))
    records.individual = link_faces(records.frame, points, longest_first=False)[0]
    records.rank = np.isfinite(points).all(axis=1).any(axis=1)


def _animals(source: Source, columns: list[Column]) -> list[str]:
    names = list(dict.fromkeys(owner for owner, *_ in columns))
    unique = {part for owner, part, _ in columns if owner == "single"}
    others = {part for owner, part, _ in columns if owner != "single"}
    if not unique or not others or unique & others:
        return names
    if source.part is not None:
        return [source.choose(["single"], "part")]
    notice(source.path, f'{", ".join(sorted(unique))} belong to no animal; part "single" has them')
    return [name for name in names if name != "single"]


def write(tracks: xr.Dataset, path: Path) -> None:
    """Points and their confidence by frame, or by picture."""
    if "picture" not in tracks and is_image(Path(source_of(tracks))):
        tracks = tracks.assign_coords(picture=("time", [source_of(tracks)] * tracks.sizes["time"]))
    index, animals, parts = (
        [as_text(label) for label in tracks[name].values.tolist()]
        for name in ("picture" if "picture" in tracks else "frame", "individual", "keypoint")
    )
    columns = pd.MultiIndex.from_product([["mien"], animals, parts, COORDS], names=_LEVELS)
    data = np.concatenate([tracks["position"].values, tracks["confidence"].values[:, None]], axis=1)
    table = pd.DataFrame(data.transpose(0, 3, 2, 1).reshape(len(data), -1), index, columns)
    table = table.droplevel("individuals", axis=1) if animals == ["1"] else table
    write_text(path, table.to_csv(float_format="%.10g", lineterminator="\n"))


def _stored(group: Any) -> tuple[Any, list[Block]]:
    return _table_storage(group) if "table" in group else _fixed_storage(group)


def _same(first: tuple[Any, list[Block]], second: tuple[Any, list[Block]]) -> bool:
    one, other = (
        [pd.DataFrame(values, index, names) for names, values in blocks]
        for index, blocks in (first, second)
    )
    return len(one) == len(other) and all(map(pd.DataFrame.equals, one, other))


def _table_storage(group: Any) -> tuple[Any, list[Block]]:
    table = group["table"]
    rows = hdf5.array(table)
    blocks = [
        (_literal(bytes(table.attrs[f"{field}_kind"])), rows[field])
        for field in table.dtype.names
        if field.startswith("values_block") and rows[field].dtype.kind in "fiu"
    ]
    return _index(rows["index"]), blocks


def _fixed_storage(group: Any) -> tuple[Any, list[Block]]:
    blocks = [
        (_levels(group, f"block{n}_items"), hdf5.array(group[f"block{n}_values"]))
        for n in range(int(group.attrs["nblocks"]))
    ]
    if "axis1" in group:
        return _index(hdf5.array(group["axis1"])), blocks
    return ["/".join(parts) for parts in _levels(group, "axis1")], blocks


def _index(values: NDArray[Any]) -> Any:
    return values if values.dtype.kind in "fiu" else [hdf5.text(value) for value in values]


def _levels(group: Any, axis: str) -> list[tuple[str, ...]]:
    levels = [
        np.array(hdf5.texts(group[f"{axis}_level{n}"]))[hdf5.array(group[f"{axis}_label{n}"])]
        for n in range(int(group.attrs.get(f"{axis}_nlevels", 0)))
    ]
    return list(zip(*(level.tolist() for level in levels), strict=True))


def _literal(pickled: bytes) -> Any:
    """The value of a protocol 0 pickle of plain data.

    >>> _literal(b"(lp0\\n(Vnose\\np1\\nVx\\ntp2\\na(g1\\nVy\\nta.")
    [('nose', 'x'), ('nose', 'y')]
    """
    stacks: list[list[Any]] = [[]]
    memo = {}
    for opcode, argument, _ in pickletools.genops(pickled):
        if opcode.name in ("UNICODE", "STRING", "INT", "LONG"):
            stacks[-1].append(argument)
        elif opcode.name == "MARK":
            stacks.append([])
        elif opcode.name in ("LIST", "TUPLE"):
            items = stacks.pop()
            stacks[-1].append(items if opcode.name == "LIST" else tuple(items))
        elif opcode.name == "APPEND":
            item = stacks[-1].pop()
            stacks[-1][-1].append(item)
        elif opcode.name == "PUT":
            memo[argument] = stacks[-1][-1]
        elif opcode.name == "GET" and isinstance(memo[argument], str):
            stacks[-1].append(memo[argument])
        elif opcode.name != "STOP":
            raise InputError("its column names hold Python objects, which mien does not unpickle")
    return stacks[-1][-1]
