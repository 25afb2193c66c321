"""DeepLabCut and Lightning Pose H5: one pandas table, under any key, read without pandas.

"table" storage keeps the column names as a pickle, which pandas would execute. Here it is only
parsed, and anything but lists, tuples, strings and numbers is refused.
"""

import pickletools
from typing import Any

import h5py
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mien.core.errors import InputError
from mien.io.formats import hdf5
from mien.io.formats.deeplabcut import COORDS, from_columns
from mien.io.formats.records import Request

Block = tuple[list[Any], NDArray[Any]]  # column names, and (row, column) values


def read(request: Request) -> xr.Dataset:
    """Predictions, or hand labels as separate pictures."""
    with h5py.File(request.path) as file:
        keys = [key for key, node in file.items() if "pandas_type" in node.attrs]
        group = file[keys[0] if len(keys) == 1 else request.choose(keys, "tables")]
        index, blocks = _table_storage(group) if "table" in group else _fixed_storage(group)
    names = [name for block_names, _ in blocks for name in block_names]
    if not names or not all(isinstance(name, tuple) and len(name) in (3, 4) for name in names):
        raise InputError("a pandas table without DeepLabCut's scorer, bodyparts and coords")
    if any(values.shape != (len(index), len(own)) for own, values in blocks):
        raise InputError("its values do not match its column names, or are not plain numbers")
    wanted = [i for i, name in enumerate(names) if name[-1] in (*COORDS, "z")]
    columns = [(str(n[1]) if len(n) == 4 else "1", str(n[-2]), n[-1]) for n in names]
    values = blocks[0][1] if len(blocks) == 1 else np.hstack([values for _, values in blocks])
    return from_columns(request, [columns[i] for i in wanted], values.T[wanted].T, index)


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
