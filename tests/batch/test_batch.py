import os
import shutil
import sys
from functools import partial
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import mien
from mien.batch import cache as loading
from mien.batch.cache import load_tracks
from mien.batch.inputs import Input
from mien.batch.options import LoadOptions
from mien.batch.runner import Batch
from mien.core.tracks import build_tracks, signal
from mien.simulate.portraits import example_tracks


def inputs(*names):
    return [Input(Path(name), name) for name in names]


def test_one_failure_leaves_the_others_and_is_never_hidden():
    def job(entry):
        if entry.name == "b":
            raise mien.InputError("b: is empty")
        return 1 / (entry.name != "c")

    first, second, third = Batch(jobs=1).run(job, inputs("a", "b", "c"))
    assert (first.value, first.error, second.error) == (1, None, "b: is empty")
    assert "internal error (ZeroDivisionError" in third.error


def test_a_crashing_worker_costs_only_its_own_input(tmp_path, monkeypatch):
    (tmp_path / "crashing.py").write_text(
        "import os\ndef job(entry):\n    return os._exit(1) if entry.name == 'b' else entry.name\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    outcomes = Batch(jobs=2).run(__import__("crashing").job, inputs("a", "b", "c"))
    del sys.modules["crashing"]
    assert [outcome.value for outcome in outcomes] == ["a", None, "c"]
    assert "crashed" in outcomes[1].error


@pytest.mark.filterwarnings("ignore")
def test_a_cluster_runs_the_same_job():
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, processes=False, dashboard_address=None, host="127.0.0.1", protocol="tcp"
    ) as cluster:
        outcomes = Batch(scheduler=cluster.scheduler_address).run(
            attrgetter("name"), inputs("a", "b")
        )
    assert [outcome.value for outcome in outcomes] == ["a", "b"]


def test_a_rerun_skips_what_is_finished_and_redoes_what_changed(dog_clip, tmp_path, monkeypatch):
    entry = Input(Path(shutil.copy(dog_clip[0], tmp_path)), "day 1/rex.mp4")
    load = partial(load_tracks, entry, folder=tmp_path / "out")
    first, computed = load(LoadOptions()), []
    monkeypatch.setattr(loading, "_compute", lambda *call: computed.append(call) or first)
    xr.testing.assert_identical(load(LoadOptions()), first)
    assert not computed
    load(LoadOptions(rate=10))
    load(LoadOptions(model="accurate"))
    os.utime(entry.path, (0, 0))
    load(LoadOptions(model="accurate"))
    assert len(computed) == 3


@pytest.mark.parametrize("edited", [False, True])
def test_a_file_of_the_users_is_not_overwritten(dog_clip, tmp_path, edited):
    entry, target = Input(dog_clip[0], "rex.mp4"), tmp_path / "rex.mp4.nc"
    if edited:
        mien.write(load_tracks(entry, LoadOptions(), tmp_path).isel(time=slice(5)), target)
    else:
        target.write_text("my notes")
    before = target.read_bytes()
    with pytest.raises(mien.MienError, match="in the way"):
        load_tracks(entry, LoadOptions(rate=10), tmp_path)
    assert target.read_bytes() == before


def faces(*places, seconds=2.0, width=400):
    """Boxes that each move from one share of the width to another."""
    time = np.arange(0, seconds, 0.04)
    left = np.array([np.interp(time, [0, 2], path) for path in places]).T
    box = width * np.stack([left, 0 * left, left + 0.1, 0 * left + 0.1], axis=1)
    signals = {"box": signal(box, "edge", ["left", "top", "right", "bottom"], units="pixels")}
    return build_tracks(time=time, signals=signals, software="", source="", attrs={"width": width})


def test_faces_keep_their_numbers_when_a_video_is_tracked_again():
    def numbers(old, new):
        return loading.numbered_like(old, new)["individual"].values.tolist()

    rex, bo, new = (0.1, 0.1), (0.5, 0.5), (0.8, 0.8)
    assert numbers(faces(rex, bo), faces(bo, rex, width=200)) == ["2", "1"]
    assert numbers(faces(rex, bo), faces(bo, rex, seconds=1)) == ["2", "1"]
    without_rex = loading.numbered_like(faces(rex, bo), faces(new, bo))
    assert without_rex["individual"].values.tolist() == ["3", "2"]
    assert numbers(without_rex, faces(bo, (0.3, 0.3))) == ["2", "4"]
    # Two that change places cannot be told apart once it is unknown which end was cut.
    crossing = faces((0.1, 0.9), (0.9, 0.1))
    assert numbers(crossing, faces((0.9, 0.9), (0.1, 0.1), seconds=0.2)) == ["3", "4"]


def test_stored_tracks_name_no_folder_of_the_tool_that_made_them(tmp_path):
    made = example_tracks().assign_attrs(log='[{"video": "/home/ann/rex.mp4"}]')
    mien.write(made, tmp_path / "rex.nc")
    stored = mien.detect_all(tmp_path / "rex.nc", tmp_path / "out")["tracks"][0]
    assert b"/home/ann" not in stored.read_bytes()
    assert "rex.mp4" in mien.read(stored).attrs["log"]
