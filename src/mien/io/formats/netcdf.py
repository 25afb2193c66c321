"""netCDF: mien's own track files, which have a `format_version`, and the movement package's.

Before 0.17, movement named its dimensions in the plural, and at first ordered them differently.
Its times are frame numbers when it knew no frame rate.
"""

import io
from pathlib import Path

import h5py
import numpy as np
import xarray as xr

from mien.core.errors import InputError
from mien.core.files import write_bytes
from mien.core.tracks import FORMAT_VERSION, frame_rate, validate_tracks
from mien.io.formats.recognition import HDF5_SIGNATURE
from mien.io.formats.records import Records, Request, check_size, frames_from_times, to_tracks

_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable."


def read(request: Request) -> xr.Dataset:
    """mien's tracks as they were written, or movement's poses."""
    with request.path.open("rb") as file:
        engine = "h5netcdf" if file.read(8) == HDF5_SIGNATURE else "scipy"
    with xr.open_dataset(
        request.path, engine=engine, decode_times=False, decode_timedelta=False
    ) as stored:
        for variable in stored.variables.values():
            check_size(variable.shape)
        tracks = stored.load().drop_encoding()
    if "format_version" not in tracks.attrs:
        return _from_movement(tracks, request)
    return as_stored(tracks, request)


def as_stored(tracks: xr.Dataset, request: Request) -> xr.Dataset:
    """Check tracks that mien stored whole, and retime them if the user gave a rate."""
    if tracks.attrs["format_version"] > FORMAT_VERSION:
        raise InputError("written by a newer mien; upgrade to read it")
    if request.fps:
        tracks = tracks.assign_coords(time=tracks["frame"].values / request.fps)
        rate = {"fps": frame_rate(tracks["time"].values)} if tracks.sizes["time"] > 1 else {}
        tracks = tracks.assign_attrs(time_unit="seconds", **rate)
    validate_tracks(tracks)
    return tracks


def _from_movement(poses: xr.Dataset, request: Request) -> xr.Dataset:
    poses = poses.rename({f"{d}s": d for d in ("keypoint", "individual") if f"{d}s" in poses.dims})
    if set(poses["position"].dims) != {"time", "space", "keypoint", "individual"}:
        raise InputError("its position is not by time, space, keypoint and individual")
    if poses.sizes["space"] != 2:
        raise InputError("holds 3-D points; mien needs one camera's pixels")
    position = poses["position"].sel(space=["x", "y"])
    position = position.transpose("time", "individual", "space", "keypoint")
    frames, animals, _, points = position.shape
    scores = poses.get("confidence", xr.DataArray(np.nan)).broadcast_like(position[:, :, 0])
    time, fps = poses["time"].values.astype(float), poses.attrs.get("fps")
    if in_seconds := poses.attrs.get("time_unit") == "seconds":
        frame = (time * fps).round() if fps else frames_from_times(time)
    records = Records(
        str(poses.attrs.get("source_software", "movement")),
        frame=np.repeat(frame if in_seconds else time, animals),
        individual=np.tile(np.arange(animals), frames),
        individuals=[str(name) for name in poses["individual"].values],
        points=position.values.reshape(-1, 2, points),
        keypoints=[str(name) for name in poses["keypoint"].values],
        # movement gives hand-placed points no confidence.
        confidence=scores.fillna(1).values.reshape(-1, points),
        time=np.repeat(time, animals) if in_seconds else None,
    )
    return to_tracks(records, request)


def write(tracks: xr.Dataset, path: Path) -> None:
    """Store the tracks whole, with checksums that expose later damage."""
    # Built in memory: HDF5 cannot be trusted to survive a full disk. netCDF-4 is HDF5 with a
    # scale for each dimension; going through h5netcdf takes several times as long.
    buffer = io.BytesIO()
    with h5py.File(buffer, "w", track_order=True) as file:
        stored = {name: _store(file, str(name), v) for name, v in tracks.variables.items()}
        for dim, size in tracks.sizes.items():
            if dim in stored:
                stored[dim].make_scale(str(dim))
            else:
                stored[dim] = file.create_dataset(dim, (size,), "f4", track_order=True)
                stored[dim].make_scale(f"{_BARE_DIMENSION}{size:10}")
        for name, variable in tracks.variables.items():
            for axis, dim in enumerate(variable.dims if name not in tracks.dims else ()):
                stored[name].dims[axis].attach_scale(stored[dim])
        extra = " ".join(str(name) for name in tracks.coords if name not in tracks.dims)
        file.attrs.update(tracks.attrs | ({"coordinates": extra} if extra else {}))
    write_bytes(path, buffer.getvalue())


def _store(file: h5py.File, name: str, variable: xr.Variable) -> h5py.Dataset:
    values = variable.values
    is_text = values.dtype.kind in "OUT"
    dataset = file.create_dataset(
        name,
        data=np.array(values, dtype=object) if is_text else values,
        dtype=h5py.string_dtype() if is_text else None,
        fletcher32=bool(not is_text and values.ndim and values.size),
        track_order=True,
    )
    dataset.attrs.update(variable.attrs)
    return dataset
