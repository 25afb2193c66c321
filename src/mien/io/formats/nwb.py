"""NWB with the ndx-pose extension, read with h5py.

A `PoseEstimation` group is one individual, with a series for each point. Groups list their members
alphabetically, so the points' order comes from `nodes`. Converters that know no frame rate write
frame numbers as seconds.
"""

from typing import Any

import h5py
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mien.core.errors import InputError
from mien.io.formats import hdf5
from mien.io.formats.frames import check_size, frames_from_times
from mien.io.formats.records import Records, Source, to_tracks

Series = tuple[NDArray[Any], NDArray[Any]]  # times, and (time, x y confidence)


def read(source: Source) -> xr.Dataset:
    """The individuals of one processing module."""
    with h5py.File(source.path) as file:
        modules = {n: _members(m, "PoseEstimation") for n, m in file["processing"].items()}
        chosen = source.choose((n for n, found in modules.items() if found), "pose modules")
        animals = {name: _animal(group) for name, group in modules[chosen].items()}
    keypoints = list(dict.fromkeys(point for animal in animals.values() for point in animal))
    if not keypoints:
        raise InputError("holds no pose series")
    time = np.unique(np.concatenate([t for a in animals.values() for t, _ in a.values()]))
    check_size((len(time), len(animals), 3, len(keypoints)))
    data = np.full((len(animals), 3, len(keypoints), len(time)), np.nan, np.float32)
    for i, animal in enumerate(animals.values()):
        for point, (own_time, values) in animal.items():
            rows = slice(None) if len(own_time) == len(time) else np.searchsorted(time, own_time)
            data[i, :, keypoints.index(point)][:, rows] = values.T
    data = data.transpose(3, 0, 1, 2)
    timed = len(time) < 2 or (time != time.round()).any()
    frame, stamps = (frames_from_times(time), time) if timed else (time, None)
    records = Records.from_arrays("NWB", frame, data[:, :, :2], data[:, :, 2], time=stamps)
    records.keypoints = keypoints
    records.individuals = ["1"] if list(animals) == ["PoseEstimation"] else list(animals)
    return to_tracks(records, source)


def _members(group: Any, kind: str) -> dict[str, Any]:
    return {
        name: node
        for name, node in group.items()
        if node is not None and hdf5.text(node.attrs.get("neurodata_type")) == kind
    }


def _animal(group: Any) -> dict[str, Series]:
    series = _members(group, "PoseEstimationSeries")
    holders = [node for node in (group, *_members(group, "Skeleton").values()) if "nodes" in node]
    nodes = hdf5.texts(holders[0]["nodes"]) if holders else []
    return {
        name: _series(series[name]) for name in dict.fromkeys([*nodes, *series]) if name in series
    }


def _series(group: Any) -> Series:
    data, scale = hdf5.array(group["data"]), group["data"].attrs
    if data.shape[1:] != (2,):
        raise InputError("holds points that are not 2-D; mien needs one camera's pixels")
    data = data * scale.get("conversion", 1.0) + scale.get("offset", 0.0)
    if "timestamps" in group:
        time = hdf5.array(group["timestamps"])
    else:
        start = group["starting_time"]
        time = start[()] + np.arange(len(data)) / float(start.attrs["rate"])
    if len(time) != len(data) or not (np.diff(time) > 0).all():
        raise InputError(f"the times of {group.name} do not rise, or do not match its points")
    scores = hdf5.array(group["confidence"]) if "confidence" in group else np.ones(len(data))
    return time, np.c_[data, np.where(np.isnan(scores), 1, scores)]
