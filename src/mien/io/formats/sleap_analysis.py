"""SLEAP's analysis H5: dense arrays whose axis order varies from file to file.

The attribute `dims` gives the order; older files have one of two fixed ones. Scores can pass 1.
"""

import json

import h5py
import numpy as np
import xarray as xr

from mien.core.errors import InputError
from mien.io.formats import hdf5
from mien.io.formats.records import Records, Request, to_tracks

_AXES = ["frame", "track", "xy", "node"]


def read(request: Request) -> xr.Dataset:
    """Every track as an individual."""
    with h5py.File(request.path) as file:
        if "dims" in file["tracks"].attrs:
            axes = json.loads(hdf5.text(file["tracks"].attrs["dims"]))
        elif file.attrs.get("transpose", True):
            axes = ["track", "xy", "node", "frame"]
        else:
            axes = ["frame", "node", "xy", "track"]
        points = hdf5.array(file["tracks"]).transpose([axes.index(axis) for axis in _AXES])
        scores = None
        if "point_scores" in file:
            order = [[a for a in axes if a != "xy"].index(axis) for axis in _AXES if axis != "xy"]
            scores = hdf5.array(file["point_scores"]).transpose(order)
            scores = np.where(np.isnan(scores), 1, scores)  # hand-placed points have no score
        nodes, names = hdf5.texts(file["node_names"]), hdf5.texts(file["track_names"])
        video = json.loads(hdf5.text(file.attrs.get("video_backend_metadata", "{}")))
    frames, tracks = points.shape[:2]
    if points.shape[2:] != (2, len(nodes)) or len(names) not in (0, tracks):
        raise InputError("its points do not match its names of nodes and tracks")
    records = Records(
        "SLEAP",
        frame=np.repeat(np.arange(frames), tracks),
        individual=np.tile(np.arange(tracks), frames),
        individuals=names or [str(number + 1) for number in range(tracks)],
        points=points.reshape(-1, 2, len(nodes)),
        keypoints=nodes,
        confidence=None if scores is None else scores.reshape(frames * tracks, len(nodes)),
        fps=video.get("fps"),
    )
    return to_tracks(records, request)
