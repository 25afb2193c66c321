import pandas as pd
import pytest

import mien
from mien.cli import main
from mien.simulate.portraits import example_tracks

DLC = "scorer,DLC,DLC\nbodyparts,eye,eye\ncoords,x,y\n0,1,2\n1,3,4\n"
TIMED = "frame,timestamp,confidence,success,AU01_r\n1,0,1,1,2\n2,0.1,1,1,2\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in/day2").mkdir(parents=True)
    files = {"rex.csv": DLC, "day2/rex.csv": TIMED, "day2/rex.txt": TIMED, "design.csv": "a,b\n1,2"}
    for name, text in files.items():
        (tmp_path / "in" / name).write_text(text)
    return tmp_path / "in"


def test_convert_overwrites_nothing_unasked(tmp_path, capsys):
    source, target = tmp_path / "in.csv", tmp_path / "out.nc"
    source.write_text(DLC)

    def convert(output, *options):
        return main(["convert", str(source), str(output), *options])

    assert (convert(target), target.exists()) == (1, False)
    assert "--fps" in capsys.readouterr().err
    assert [convert(target, "--fps", "10"), convert(target, "--fps", "20")] == [0, 2]
    assert mien.read(target).attrs["fps"] == 10
    assert convert(target, "--fps", "20", "--overwrite") == 0
    assert convert(source, "--fps", "20", "--overwrite") == convert(tmp_path / "out.xyz") == 2
    assert source.read_text() == DLC


def test_a_folder_keeps_its_layout_and_its_files_own_times(folder):
    for _ in range(2):  # the second run must not take the first's outputs as inputs
        written = mien.convert(folder, folder / "out", to="netcdf", fps=50, overwrite=True)
        rates = {p.relative_to(folder / "out").as_posix(): mien.read(p).fps for p in written}
        assert rates == {"rex.nc": 50, "day2/rex.csv.nc": 10, "day2/rex.txt.nc": 10}


def test_a_rate_overrides_the_times_of_one_file(folder):
    (written,) = mien.convert(folder / "day2/rex.csv", folder / "a.nc", fps=50)
    assert mien.read(written).fps == 50


def test_one_bad_file_does_not_stop_the_others(folder, tmp_path, capsys):
    assert main(["convert", str(folder), str(tmp_path / "out"), "--to", "wide"]) == 1
    assert "rex.csv: holds no frame rate" in capsys.readouterr().err
    assert len(list((tmp_path / "out").rglob("*.csv"))) == 2


@pytest.mark.parametrize(
    ("source", "target", "to", "cause"),
    [
        ("", "", "wide", "is an input"),
        ("", "out", None, "--to"),
        ("", "all.csv", "wide", "output folder"),
        ("rex.csv", "rex.h5", "deeplabcut", "end the name in .csv"),
        ("rex.csv", "rex.nc", "dynamics", "end the name in .csv"),
    ],
)
def test_wrong_calls_write_nothing(folder, source, target, to, cause):
    before = sorted(folder.rglob("*"))
    with pytest.raises(mien.UsageError, match=cause):
        mien.convert(folder / source, folder / target, to=to, fps=25, overwrite=True)
    assert sorted(folder.rglob("*")) == before


def test_each_frames_dynamics_are_exported(tmp_path):
    mien.write(tracks := example_tracks(), tmp_path / "rex.nc")
    call = ["convert", str(tmp_path / "rex.nc"), str(tmp_path / "rex.csv"), "--to", "dynamics"]
    assert main(call) == 0
    table, columns = pd.read_csv(tmp_path / "rex.csv"), ["time", "D", "E", "usable"]
    assert table["E"].max() > 0
    expected = mien.frame_dynamics(tracks)[columns]
    pd.testing.assert_frame_equal(table[columns], expected, check_dtype=False)
