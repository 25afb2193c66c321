"""The columns x_0 ... y_67 that OpenFace and Py-Feat share."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mien.core.errors import InputError
from mien.core.scheme import load_scheme
from mien.io.delimited import Delimited

COUNT = 68


def point_columns(table: Delimited) -> list[int]:
    """Every x, then every y; none if the file has no points. Capital X and Y are millimetres."""
    names = [f"{axis}_{number}" for axis in "xy" for number in range(COUNT)]
    places = {name: place for place, name in enumerate(table.names)}
    absent = [name for name in names if name not in places]
    if 0 < len(absent) < len(names):
        raise InputError(f'has some of the {COUNT} points, but no column "{absent[0]}"')
    return [] if absent else [places[name] for name in names]


def points_of(
    cells: pd.DataFrame, columns: list[int]
) -> tuple[NDArray[np.floating] | None, list[str]]:
    """(row, xy, keypoint) positions and their names."""
    if not columns:
        return None, []
    return cells[columns].to_numpy().reshape(-1, 2, COUNT), load_scheme("human").points


def named_columns(table: Delimited, names: dict[str, str]) -> dict[str, int]:
    """Label to column, for those of `names` (label to header) that the file has."""
    places = {label: table.find(name) for label, name in names.items()}
    return {label: place for label, place in places.items() if place is not None}
