import pytest

import mien
from mien.batch.inputs import find_inputs
from mien.batch.results_folder import claimed


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("file,subject\n")


def names(*given, **options):
    return [entry.name for entry in find_inputs(given, **options)]


def test_a_folder_gives_its_clips_and_nothing_else(tmp_path):
    with claimed(tmp_path / "results/previews"), claimed(tmp_path / "results/tracks"):
        make(tmp_path, "results/previews/a.mp4.mp4", "results/tracks/a.mp4.nc")
    make(tmp_path, "B.MOV", "day 1/犬.mp4", "._B.MOV", "design.csv", "notes.txt", "B.MOV.nc")
    make(tmp_path, "B.MOV.overlay.mp4", ".trash/a.mp4")
    make(tmp_path, "xDLC.h5")
    (tmp_path / "xDLC.csv").write_text("scorer,a,a\nbodyparts,nose,nose\ncoords,x,y\n0,1,2\n")
    assert names(tmp_path) == ["B.MOV", "xDLC.h5", "day 1/犬.mp4"]


def test_equal_names_in_different_folders_stay_apart(tmp_path):
    make(tmp_path, "a/x/rex.mp4", "b/x/Rex.mp4", "b/x/fido.mp4")
    assert names(tmp_path / "a/x", tmp_path / "b/x") == ["a/x/rex.mp4", "b/x/Rex.mp4", "fido.mp4"]


def test_wildcards_are_expanded_and_a_file_counts_once(tmp_path):
    make(tmp_path, "a.mp4", "b.mp4", "c.mov", "take [1].mov")
    given = tmp_path / "*.mp4", tmp_path / "a.mp4", tmp_path / "take [1].mov"
    assert names(*given) == ["a.mp4", "b.mp4", "take [1].mov"]


def test_results_may_go_into_the_folder_of_the_inputs(tmp_path):
    make(tmp_path, "a.mp4", "previews/a.mp4.mp4", "previews/mine.mp4", "tracks/a.mp4.nc")
    assert names(tmp_path, out=tmp_path) == ["a.mp4", "previews/mine.mp4"]
    assert names(tmp_path / "**/*.mp4", out=tmp_path) == ["a.mp4", "mine.mp4"]
    assert names(tmp_path / "tracks", out=tmp_path) == ["a.mp4.nc"]


def test_the_users_videos_count_in_a_folder_that_once_held_results(tmp_path):
    with claimed(tmp_path / "day2"):
        make(tmp_path, "day1/a.mp4", "day2/b.mp4", "day2/a.mp4.nc", "day2/a.mp4.overlay.mp4")
    assert names(tmp_path) == names(tmp_path, out=tmp_path / "day2") == ["day1/a.mp4", "day2/b.mp4"]


def test_nothing_to_do_is_a_wrong_call(tmp_path):
    with pytest.raises(mien.UsageError, match="no videos"):
        find_inputs([tmp_path])


def test_frames_labelled_in_review_are_no_inputs(tmp_path):
    for name in ("rex.mp4", "labelled/own.jpg", "out/labelled/a.jpg", "out/labelled/.mien-output"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert [entry.name for entry in find_inputs(tmp_path)] == ["rex.mp4", "labelled/own.jpg"]
