from pathlib import Path

import pytest

from mien import InputError
from mien.io.names import InputIndex, NotAmongInputs


def index(folder, *names):
    return InputIndex({name: Path(folder, name) for name in names})


@pytest.mark.parametrize(
    "name",
    [
        "rex.csv",
        "Rex.MP4.nc",
        "rexDLC_resnet50_faceMay1shuffle1_1000_filtered.h5",
        "rex_superanimal_quadruped_hrnet_w32.h5",
        "rex.mp4.240101_120000.predictions.slp",
        "labels.v001.000_rex.analysis.h5",
        "face_analysis_rex.csv",
    ],
)
@pytest.mark.parametrize(
    "typed", ["rex.mp4", "rex", "videos/rex.mp4", "D:\\study\\videos\\rex.mp4"]
)
def test_a_videos_name_finds_its_track_file(name, typed):
    assert index("/copy/study/tracks", name, "rex2.csv", "trex.csv").find(typed) == name


def test_the_video_itself_comes_before_its_tracks():
    assert index("in", "rex.csv", "rex.mp4").find("REX.mp4") == "rex.mp4"
    with pytest.raises(NotAmongInputs):
        index("in", "rex.mp4.nc").find("rex.mov")
    with pytest.raises(InputError, match="could be"):
        index("in", "rexDLC_a.h5", "rexDLC_b.h5").find("rex.mp4")


@pytest.mark.parametrize(
    ("folder", "name", "typed"),
    [
        ("before", "rex.mp4", "after/rex.mp4"),
        ("before", "rex.csv", "after/rex.mp4"),
        ("tracks", "before/rex.csv", "videos/after/rex.mp4"),
        ("day1/videos", "rex.mp4", "day2/videos/rex.mp4"),
        ("study", "day1/rex/0.mp4", "D:/study/day2/rex/0.mp4"),
        ("videos/Rex", "0.mp4", "D:/study/Bo/0.mp4"),
        ("study/Rex/videos", "0.mp4", "D:/study/Bo/videos/0.mp4"),
    ],
)
def test_a_name_never_crosses_folders(folder, name, typed):
    with pytest.raises(NotAmongInputs, match="another folder"):
        index(folder, name).find(typed)


def test_a_path_that_exists_here_is_not_from_another_computer(tmp_path):
    (other := tmp_path / "old/set/videos/rex.mp4").parent.mkdir(parents=True)
    other.touch()
    with pytest.raises(NotAmongInputs):
        index(tmp_path / "videos", "rex.mp4").find(str(other))


@pytest.mark.parametrize(
    ("folder", "name", "typed"),
    [
        ("before", "rex.mp4", "Before/rex.mp4"),
        ("videos/Rex", "0.mp4", "D:/study/Rex/0.mp4"),
        ("videos", "Rex/0.mp4", "/Volumes/disk/Rex/0.mp4"),
        ("/Users/bo/study", "rex.mp4", "C:\\Users\\ann\\study\\rex.mp4"),
        ("videos", "rex.mp4", "D:/Dog study/rex.mp4"),
    ],
)
def test_a_moved_study_keeps_its_names(folder, name, typed):
    assert index(folder, name).find_all([typed]) == {typed: name}


def test_two_folders_cannot_both_be_one_input():
    names = ["D:/a/day1/Rex/0.mp4", "D:/a/day2/Rex/0.mp4"]
    assert all(
        isinstance(r, NotAmongInputs) for r in index("Rex", "0.mp4").find_all(names).values()
    )
    found = index("b/day1/Rex", "0.mp4").find_all(names)
    assert found[names[0]] == "0.mp4" and isinstance(found[names[1]], NotAmongInputs)
