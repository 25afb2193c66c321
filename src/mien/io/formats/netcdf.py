"""netCDF: mien's own track files, which have a `format_version`, and the movement package's.

Before 0.17, movement named its dimensions in the plural, and at first ordered them differently.
Its times are frame numbers when it knew no frame rate. Selecting one individual drops that
dimension.
"""

import io
from pathlib import Path

import h5py
import numpy as np
import xarray as xr

from mien.core.errors import InputError
from mien.core.files import write_bytes
from mien.core.tracks import FORMAT_VERSION, frame_rate, validate_tracks
from mien.io.formats.frames import check_size, frames_from_times
from mien.io.formats.records import Records, Source, to_tracks

OF_FRAMES = ("brightness",)  # variables that belong to no individual
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable."


def read(source: Source) -> xr.Dataset:
    """mien's tracks as they were written, or movement's poses."""
    engine = "h5netcdf" if h5py.is_hdf5(source.path) else "scipy"
    with xr.open_dataset(source.path, engine=engine, decode_times=False) as stored:
        for variable in stored.variables.values():
            check_size(variable.shape)
        tracks = stored.load().drop_encoding()
    tracks = _with_all_dimensions(tracks)
    if "format_version" not in tracks.attrs:
        return _from_movement(tracks, source)
    return as_stored(tracks, source)


def as_stored(tracks: xr.Dataset, source: Source) -> xr.Dataset:
    """Check tracks that mien stored whole, and retime them if the user gave a rate."""
    if tracks.attrs["format_version"] > FORMAT_VERSION:
        raise InputError("written by a newer mien; upgrade to read it")
    source.is_own = True
    if source.fps:
        tracks = tracks.assign_coords(time=tracks["frame"].values / source.fps)
        rate = {"fps": frame_rate(tracks["time"].values)} if tracks.sizes["time"] > 1 else {}
        tracks = tracks.assign_attrs(time_unit="seconds", **rate)
    validate_tracks(tracks)
    return tracks


def _with_all_dimensions(poses: xr.Dataset) -> xr.Dataset:
    """With today's names, and with an individual that was selected away."""
    known = {*poses.dims, *poses.coords}
    poses = poses.rename({f"{d}s": d for d in ("keypoint", "individual") if f"{d}s" in known})
    if "individual" in poses.dims:
        return poses
    name = str(poses["individual"].item()) if "individual" in poses.coords else "1"
    poses = poses.drop_vars("individual", errors="ignore")
    own = [key for key in poses.data_vars if key not in OF_FRAMES]
    return poses.assign(poses[own].expand_dims(individual=[name], axis=-1))


def _from_movement(poses: xr.Dataset, source: Source) -> xr.Dataset:
    if set(poses["position"].dims) != {"time", "space", "keypoint", "individual"}:
        raise InputError("its position is not by time, space, keypoint and individual")
    if poses.sizes["space"] != 2:
        raise InputError("holds 3-D points; mien needs one camera's pixels")
    position = poses["position"].sel(space=["x", "y"])
    position = position.transpose("time", "individual", "space", "keypoint")
    # movement gives hand-placed points no confidence.
    scores = poses.get("confidence", xr.DataArray(1.0)).broadcast_like(position[:, :, 0]).fillna(1)
    frame, time, fps = poses["time"].values.astype(float), None, poses.attrs.get("fps")
    if poses.attrs.get("time_unit") == "seconds":
        time, frame = frame, (frame * fps).round() if fps else frames_from_times(frame)
    software = str(poses.attrs.get("source_software", "movement"))
    records = Records.from_arrays(software, frame, position.values, scores.values, time=time)
    records.individuals = [str(name) for name in poses["individual"].values]
    records.keypoints = [str(name) for name in poses["keypoint"].values]
    return to_tracks(records, source)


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
