import numpy as np
import pytest
import xarray as xr

import mien
from mien.io.formats import netcdf
from mien.simulate.portraits import example_tracks


@pytest.fixture
def tracks():
    tracks = example_tracks().assign_attrs(notes=["één", "two"], sizes=[3, 4], one=[5], empty="")
    tracks["kennel"] = xr.DataArray(np.arange(6.0).reshape(2, 3), dims=("row", "column"))
    return tracks.assign(breed=("individual", ["Großpudel"]), weight=7.5, owner="NA")


def test_mien_reads_its_own_file_as_xarray_does(tracks, tmp_path, monkeypatch):
    monkeypatch.setattr(netcdf, "CHUNK_BYTES", 1000)
    mien.write(tracks, path := tmp_path / "rex.nc")
    ours, theirs = mien.read(path), xr.load_dataset(path, engine="h5netcdf", decode_times=False)
    xr.testing.assert_identical(ours, theirs)
    xr.testing.assert_equal(ours, tracks)
    assert list(ours.variables) == list(theirs.variables)


def test_a_file_that_xarray_packed_is_unpacked(tracks, tmp_path):
    packing = {"position": {"dtype": "int32", "scale_factor": 0.01, "_FillValue": -(2**31)}}
    tracks.to_netcdf(path := tmp_path / "rex.nc", engine="h5netcdf", encoding=packing)
    xr.testing.assert_allclose(mien.read(path)["position"], tracks["position"], atol=0.01)


@pytest.mark.parametrize("share", [0.001, 0.5, 0.999])
def test_a_full_disk_is_reported_and_leaves_the_old_file(tracks, tmp_path, share):
    resource = pytest.importorskip("resource")
    mien.write(tracks, path := tmp_path / "rex.nc")
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * len(before)), limits[1]))
    try:
        with pytest.raises(mien.MienError, match="cannot be written"):
            mien.write(tracks, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]
