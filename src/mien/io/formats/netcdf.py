"""netCDF: mien's own track files, which have a `format_version`, and the movement package's.

Before 0.17, movement named its dimensions in the plural, and at first ordered them differently.
Its times are frame numbers when it knew no frame rate. Selecting one individual drops that
dimension.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from mien.core.errors import InputError
from mien.core.files import atomic_path
from mien.core.tracks import FORMAT_VERSION, frame_rate, validate_tracks
from mien.io.formats.frames import check_size, frames_from_times
from mien.io.formats.hdf5 import array, text, texts
from mien.io.formats.records import Records, Source, to_tracks

OF_FRAMES = ("brightness",)  # variables that belong to no individual
CHUNK_BYTES = 1 << 20
_SCALE_ATTRS = ("CLASS", "NAME", "REFERENCE_LIST", "DIMENSION_LIST")
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable."


def read(source: Source) -> xr.Dataset:
    """mien's tracks as they were written, or movement's poses."""
    tracks = _with_all_dimensions(_load(source.path))
    if "format_version" not in tracks.attrs:
        return _from_movement(tracks, source)
    return as_stored(tracks, source)


def _load(path: Path) -> xr.Dataset:
    if is_hdf5 := h5py.is_hdf5(path):
        with h5py.File(path) as file:
            # Every netCDF library signs what it writes, and may have packed the values.
            if "format_version" in file.attrs and "_NCProperties" not in file.attrs:
                return _read_as_written(file)
    engine = "h5netcdf" if is_hdf5 else "scipy"
    with xr.open_dataset(path, engine=engine, decode_times=False) as stored:
        for variable in stored.variables.values():
            check_size(variable.shape)
        return stored.load().drop_encoding()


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


def _read_as_written(file: h5py.File) -> xr.Dataset:
    """The inverse of `write`, in a third of the time that h5netcdf takes."""
    names = {dataset: name for name, dataset in file.items()}
    variables = {}
    for dataset, name in names.items():
        stored = dataset.attrs
        if text(stored.get("NAME", "")).startswith(_BARE_DIMENSION):
            continue
        attrs = {key: stored[key] for key in stored if key not in _SCALE_ATTRS}
        scales = stored.get("DIMENSION_LIST", ())
        dims = [name] if dataset.is_scale else [names[file[scale]] for (scale,) in scales]
        values = array(dataset)
        if h5py.check_string_dtype(dataset.dtype):
            values = np.array(texts(dataset), str).reshape(values.shape)
        variables[name] = xr.Variable(dims, values, _plain(attrs))
    attrs = _plain(dict(file.attrs))
    extra = attrs.pop("coordinates", "").split()
    coords = {name: one for name, one in variables.items() if name in (*extra, *one.dims)}
    return xr.Dataset({k: v for k, v in variables.items() if k not in coords}, coords, attrs)


def _plain(attrs: dict[str, Any]) -> dict[str, Any]:
    """As netCDF readers give them: lists of texts, and a single value without its array."""
    for key, value in attrs.items():
        if isinstance(value, np.ndarray):
            items = value.tolist() if value.dtype == object else value
            attrs[key] = items[0] if value.shape == (1,) else items
    return attrs


class _PatientFile(io.FileIO):
    """Keeps a failure to write until it is closed: HDF5 cannot be trusted to survive one."""

    failure: OSError | None = None

    def write(self, content: Any) -> int:
        rest = whole = memoryview(content).cast("B")
        with self._noting_failure():
            while rest:
                rest = rest[super().write(rest) :]
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        with self._noting_failure():
            super().truncate(size)
        return size or 0

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = error

    def __exit__(self, *details: Any) -> None:
        super().__exit__(*details)
        if self.failure:
            raise self.failure


def write(tracks: xr.Dataset, path: Path) -> None:
    """Store the tracks whole, with checksums that expose later damage."""
    # netCDF-4 is HDF5 with a scale for each dimension; h5netcdf takes several times as long.
    with (
        atomic_path(path) as partial,
        _PatientFile(partial, "w+") as target,
        h5py.File(target, "w", track_order=True) as file,
    ):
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


def _store(file: h5py.File, name: str, variable: xr.Variable) -> h5py.Dataset:
    values = variable.values
    if values.dtype.kind in "OUT":
        words = np.array(values, dtype=object)
        dataset = file.create_dataset(name, data=words, dtype=h5py.string_dtype(), track_order=True)
    elif not (values.ndim and values.size):
        dataset = file.create_dataset(name, data=values, track_order=True)
    else:
        # A chunk at a time, since HDF5 takes a copy of any array whose axes were exchanged.
        rows = -(-len(values) // min(len(values), values.nbytes // CHUNK_BYTES + 1))
        layout = {"chunks": (rows, *values.shape[1:]), "fletcher32": True, "track_order": True}
        dataset = file.create_dataset(name, values.shape, values.dtype, **layout)
        for start in range(0, len(values), rows):
            dataset[start : start + rows] = values[start : start + rows]
    dataset.attrs.update(variable.attrs)
    return dataset
