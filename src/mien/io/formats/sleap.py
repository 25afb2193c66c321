"""SLEAP: projects (.slp), analysis H5 and CSV. Tracks are not animals: one animal can have many.

A project is HDF5 tables of frames, instances and points, with JSON for the names. Only frames with
an instance are stored, and an instance may have no track. A hand-placed instance overrides a
prediction, and its points score 1.

An analysis file is dense arrays whose axis order varies. The attribute `dims` gives it; older files
have one of two fixed orders. Scores can pass 1.

A CSV has a row for each instance (`nose.x`), each point (`node`, `x`) or each frame
(`inst0.nose.x`). Hand-placed points have no score.

sleap-io is not used: it reads large files at half the speed, and would add twenty packages.
"""

import json
import re
from typing import Any

import h5py
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from mien.core.errors import InputError, notice
from mien.io.formats import hdf5
from mien.io.formats.frames import check_size, codes_and_names
from mien.io.formats.records import Records, Source, to_tracks
from mien.io.number_tables import NumberTable

_AXES = ["frame", "track", "xy", "node"]
_CSV_COLUMN = re.compile(r"frame_idx|video_(path|idx)|node|(.+\.)?(x|y|score|track)")
_CSV_TEXTS = ("track", "node", "video_path", "video_idx")
Fields = dict[str, NDArray[Any]]


def read(source: Source) -> xr.Dataset:
    """A project's instances in one video, from frame 0."""
    with h5py.File(source.path) as file:
        version = float(file["metadata"].attrs["format_id"])
        if version >= 3:
            raise InputError(f"SLEAP format {version:g} is too new; export an analysis H5 file")
        metadata = json.loads(hdf5.text(file["metadata"].attrs["json"]))
        videos = [json.loads(video).get("backend", {}) for video in hdf5.texts(file["videos_json"])]
        tracks = [str(json.loads(track)[1]) for track in hdf5.texts(file["tracks_json"])]
        frames, instances, placed, predicted = (
            _table(file[name]) for name in ("frames", "instances", "points", "pred_points")
        )
    video, frame, instances = _one_video(source, videos, frames, instances)
    keypoints = _keypoints(metadata, instances["skeleton"])
    by_hand = instances["instance_type"] == 0
    data = np.empty((len(frame), 3, len(keypoints)), np.float32)
    for rows, points in ((by_hand, placed), (~by_hand, predicted)):
        data[rows] = _points(points, instances["point_id_start"][rows], len(keypoints))
    if version < 1.1:  # these files count from the corner of the first pixel
        data[:, :2] -= 0.5
    track = instances["track"].astype(int)
    records = Records("SLEAP", frame, individuals=tracks, keypoints=keypoints, fps=video.get("fps"))
    return _from_instances(source, records, track, data, by_hand)


def read_csv(source: Source) -> xr.Dataset:
    """One video's instances, from any of sleap-io's layouts."""
    table = NumberTable(source.path, "frame_idx")
    # Only a node's own name keeps its letter case.
    names = [re.sub(r"[^.]*$", lambda end: end[0].lower(), name) for name in table.names]
    wanted = {n: i for i, n in enumerate(names) if _CSV_COLUMN.fullmatch(n)}
    cells = table.load(wanted, [n for n in wanted if n.endswith(_CSV_TEXTS)])
    if video := next((name for name in ("video_path", "video_idx") if name in cells), None):
        cells = cells[cells[video] == source.choose(cells[video], "videos")]
    cells = _row_for_each_instance(cells)
    keypoints = [name.removesuffix(".x") for name in cells if name.endswith(".x")]
    x, y = (cells[[f"{point}.{axis}" for point in keypoints]].to_numpy(float) for axis in "xy")
    score = cells.reindex(columns=[f"{point}.score" for point in keypoints]).to_numpy(float)
    data, seen = np.stack([x, y, np.nan_to_num(score, nan=1)], axis=1), np.isfinite(x).any(axis=1)
    if not seen.any():
        raise InputError("holds no instances")
    labels = cells.get("track", pd.Series("", cells.index))[seen]
    track, tracks = codes_and_names(labels.mask(labels == ""))
    frame = cells["frame_idx"].to_numpy()[seen]
    records = Records("SLEAP", frame, individuals=tracks, keypoints=keypoints)
    return _from_instances(source, records, track, data[seen], np.isnan(score[seen]).all(axis=1))


def _row_for_each_instance(cells: pd.DataFrame) -> pd.DataFrame:
    if "node" in cells:
        keys = [name for name in ("frame_idx", "track") if name in cells]
        rows = cells.assign(number=cells.groupby([*keys, "node"]).cumcount())
        wide = rows.set_index([*keys, "number", "node"]).unstack(sort=False)
        return wide.set_axis([f"{node}.{part}" for part, node in wide], axis=1).reset_index()
    slots = dict.fromkeys(match[0] for name in cells if (match := re.match(r"inst\d+\.", name)))
    blocks = [
        cells.filter(regex=f"^(frame_idx|{re.escape(slot)})").rename(
            columns=lambda name: name.partition(".")[2] or name
        )
        for slot in slots
    ]
    return pd.concat(blocks, ignore_index=True) if blocks else cells


def _from_instances(
    source: Source, records: Records, track: NDArray[Any], data: NDArray[Any], by_hand: NDArray[Any]
) -> xr.Dataset:
    """Add (instance, x y score, keypoint) data to the records; a `track` of -1 is none."""
    frame = records.frame
    if tracked := bool((track >= 0).any()):
        kept = track >= 0
        if not kept.all():
            notice(source.path, f"instances without a track are left out: {(~kept).sum()}")
    else:
        kept = by_hand | ~np.isin(frame, frame[by_hand])
    # An empty first row starts the clip at frame 0.
    records.frame, records.individual = np.r_[0, frame[kept]], np.r_[0, track[kept]]
    data = np.concatenate([np.full_like(data[:1], np.nan), data[kept]])
    records.points, records.confidence = data[:, :2], data[:, 2]
    records.stride, records.rank = 1, np.r_[-1, by_hand[kept]]
    if not tracked:
        records.follow_faces(data[:, :2])
    return to_tracks(records, source)


def read_analysis(source: Source) -> xr.Dataset:
    """Every track of an analysis file as an individual."""
    with h5py.File(source.path) as file:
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
    records = Records.from_arrays("SLEAP", np.arange(frames), points, scores, fps=video.get("fps"))
    records.keypoints, records.individuals = nodes, names or [str(n + 1) for n in range(tracks)]
    return to_tracks(records, source)


def _table(dataset: Any) -> Fields:
    rows = hdf5.array(dataset)
    if rows.dtype.names:
        return {name: rows[name] for name in rows.dtype.names}
    # The browser version writes plain matrices.
    names = json.loads(hdf5.text(dataset.attrs["field_names"]))
    return dict(zip(names, rows.reshape(-1, len(names)).T, strict=True))


def _one_video(
    source: Source, videos: list[dict[str, Any]], frames: Fields, instances: Fields
) -> tuple[dict[str, Any], NDArray[Any], Fields]:
    """The chosen video, and its instances with their frame numbers."""
    counts = frames["instance_id_end"].astype(int) - frames["instance_id_start"].astype(int)
    if (counts < 0).any() or counts.sum() != len(instances["track"]):
        raise InputError("its frames do not match its instances; the file is damaged")
    order = np.argsort(frames["instance_id_start"], kind="stable")
    owner = np.repeat(frames["video"][order].astype(int), counts[order])
    names = {int(i): str(videos[i].get("filename")) for i in np.unique(owner)}
    if len(set(names.values())) < len(names):
        names = {i: str(i) for i in names}
    chosen = source.choose(names.values(), "labelled videos")
    number = next(i for i, name in names.items() if name == chosen)
    mine = owner == number
    frame = np.repeat(frames["frame_idx"][order], counts[order])[mine].astype(float)
    return videos[number], frame, {name: column[mine] for name, column in instances.items()}


def _keypoints(metadata: dict[str, Any], used: NDArray[Any]) -> list[str]:
    if len(np.unique(used)) > 1:
        raise InputError("its instances have several skeletons; mien reads one")
    skeleton = metadata["skeletons"][int(used[0])]
    nodes = skeleton.get("nx_graph", skeleton)["nodes"]
    return [str(metadata["nodes"][node["id"]]["name"]) for node in nodes]


def _points(points: Fields, starts: NDArray[Any], count: int) -> NDArray[np.floating]:
    """(instance, x y score, keypoint)."""
    check_size((len(starts), count, 3))
    rows = starts.astype(int)[:, None] + np.arange(count)
    x = np.where(points["visible"][rows], points["x"][rows], np.nan)
    score = points["score"][rows] if "score" in points else np.ones(rows.shape)
    return np.stack([x, points["y"][rows], score], axis=1)
