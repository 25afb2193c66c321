from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mien
from mien.batch.inputs import Input
from mien.batch.options import LoadOptions, prepare
from mien.cli import main
from mien.media.video import write_video
from mien.simulate.portraits import example_tracks

SERIAL = mien.Batch(jobs=1)


def film(path, fps):
    write_video(path, [(i / fps, np.zeros((32, 32, 3), np.uint8)) for i in range(6)], fps=fps)
    return Input(path, path.name)


def timed(path, fps):
    tracks = example_tracks().isel(time=slice(21))
    mien.write(tracks.assign_coords(time=np.arange(21) / fps), path)
    return Input(path, path.name)


def timeless(path):
    mien.write(example_tracks().isel(time=slice(21)), path, to="deeplabcut")
    return Input(path, path.name)


def ends(inputs, **options):
    table = mien.dynamics_all([e.path for e in inputs], load=LoadOptions(**options), batch=SERIAL)
    return table["end"].tolist()


def test_a_rate_for_a_file_without_times_retimes_no_other(tmp_path):
    own, bare = timed(tmp_path / "a.nc", 50), timeless(tmp_path / "b.csv")
    assert ends([own, bare], fps=20) == pytest.approx([0.4, 1.0])
    video = film(tmp_path / "c.mp4", 30)
    assert [entry.fps for entry in prepare(LoadOptions(fps=20), [video, bare])] == [None, None]
    # Nor when the design leaves that file out.
    assert prepare(LoadOptions(fps=20), [own], [bare])[0].fps is None


def test_a_rate_retimes_files_that_are_all_alike(tmp_path):
    both = [timed(tmp_path / name, 50) for name in ("a.nc", "b.nc")]
    assert ends(both, fps=20) == pytest.approx([1.0, 1.0])
    videos = [film(tmp_path / name, 30) for name in ("a.mp4", "b.mp4")]
    assert [entry.fps for entry in prepare(LoadOptions(fps=240), videos)] == [240, 240]


def test_a_rate_that_could_be_for_some_files_only_is_refused(tmp_path):
    slow, fast = film(tmp_path / "a.mp4", 30), film(tmp_path / "b.mp4", 60)
    for inputs in ([slow, fast], [slow, timed(tmp_path / "c.nc", 30)]):
        with pytest.raises(mien.UsageError, match="fps column"):
            prepare(LoadOptions(fps=240), inputs)


def test_the_designs_rate_is_that_files_alone_and_the_cache_notices(tmp_path):
    timed(tmp_path / "a.nc", 25), timed(tmp_path / "b.nc", 25)
    for rate in (20, 10):
        design = {"file": ["a", "b"], "subject": ["x", "y"], "fps": [f"{rate} fps", ""]}
        pd.DataFrame(design).to_csv(tmp_path / "design.csv", index=False)
        study = mien.study.run_study(tmp_path, tmp_path / "out", design=tmp_path / "design.csv")
        assert study.clips["end"].tolist() == pytest.approx([20 / rate, 0.8])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", ["--scheme", "cat"]),
        ("a.jpg", ["--fps", "30"]),
        ("a.jpg", ["--rate", "10"]),
        ("a.nc", ["--model", "accurate"]),
        ("a.nc", ["--rate", "10"]),
        ("a.nc", ["--neutral", "median"]),
        ("a.nc", ["--overlay"]),
        ("a.mp4", ["--jobs", "2", "--scheduler", "unused"]),
    ],
)
def test_an_option_that_cannot_apply_is_refused(tmp_path, capsys, name, options):
    assert main(["detect", name, "--out", str(tmp_path / "out"), *options]) == 2
    assert options[0] in capsys.readouterr().err
    assert not Path(tmp_path / "out").exists()


def test_a_rate_retimes_a_video_and_the_cache_notices(tmp_path):
    video = film(tmp_path / "a.mp4", 25)
    for rate, end in ((None, 0.2), (10, 0.5)):
        done = mien.detect_all(video.path, tmp_path / "out", load=LoadOptions(fps=rate))
        assert mien.read(done["tracks"][0])["time"].values[-1] == pytest.approx(end)
