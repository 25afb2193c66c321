"""Small files from which wrong values were once read, or that were once refused."""

import io

import numpy as np
import pandas as pd
import pytest

import mien
from mien.cli import main
from mien.io.labels import read_labels
from mien.io.tables import read_table


@pytest.fixture
def enter(shared, monkeypatch):
    return lambda case: monkeypatch.chdir(shared / "data/cases" / case)


@pytest.mark.parametrize(
    ("case", "name", "expected"),
    [
        ("boris-gz", "coding.boris.gz", [["rex.mp4", "rest", 0.2, 1.8]]),
        (
            "boris-export-creation-date",
            "same_coding.boris",
            [["cam/a.mp4", "rest", 5, 15], ["cam/b.mp4", "play", 2, 8]],
        ),
        (
            "boris-export-creation-date",
            "aggregated.csv",
            [["cam/a.mp4", "rest", -1, -1], ["cam/b.mp4", "play", -1, -1]],
        ),
        (
            "events-unused-columns-clash",
            "scoring.csv",
            [["", "trial", 1.5, 4], ["", "trial", 6, 9.5]],
        ),
        ("solomon-coder", "coding.csv", [["", "rest", 1, 3], ["", "play", 3, 4]]),
    ],
)
def test_events(enter, case, name, expected):
    enter(case)
    events = mien.read_events(name)[["file", "behavior", "start", "end"]]
    assert events.fillna(-1).values.tolist() == expected


def test_events_name_a_video_and_the_input_is_its_track_file(enter, tmp_path):
    enter("boris-events-with-track-files")
    call = "run tracks --events coding.boris --design design.csv --fps 25 --scheme scheme.toml"
    assert main([*call.split(), "--jobs", "1", "--out", str(tmp_path)]) == 0
    clips = pd.read_csv(tmp_path / "clips.csv")[["file", "condition", "start", "end"]]
    assert clips.values.tolist() == [["rex.csv", "rest", 0.2, pytest.approx(1.8)]]


def test_an_event_on_another_folders_video_is_not_measured(enter, tmp_path, capsys):
    enter("boris-same-name-other-folder")
    call = "run videos/Rex --events coding.boris --design design.csv --jobs 1"
    if main([*call.split(), "--out", str(tmp_path)]) == 2:
        errors = capsys.readouterr().err
        assert "Bo/00000.mp4" in errors and "Rex/00000.mp4" not in errors
    else:
        assert pd.read_csv(tmp_path / "clips.csv")["condition"].tolist() == ["rest"]


@pytest.mark.parametrize(
    ("case", "faces"),
    [
        ("dlc-labels-column-order", 6),
        ("dlc-labels-point-added-later", 4),
        ("dlc-labels-two-h5-keys", 2),
        ("labels-table-at-project-root", 2),
    ],
)
def test_labels(enter, case, faces):
    enter(case)
    labelled = read_labels("project", mien.load_scheme("dog"))
    assert sum(len(entry.faces) for entry in labelled) == faces
    assert labelled[0].read().ndim == 3
    if case == "dlc-labels-column-order":
        np.testing.assert_allclose(labelled[-1].faces[0, 1], [141.1, 92.1], rtol=1e-6)


def test_imotions(enter):
    enter("imotions-both-engines")
    tracks = mien.read("export.txt").sel(emotion="happiness", unit="AU12").isel(time=0)
    names = ("emotion_score", "action_unit_score", "emotion_evidence")
    assert [tracks[name].item() for name in names] == [90, 80, 2.5]
    enter("imotions-clock-timestamps")
    tracks = mien.read("export.txt")
    np.testing.assert_allclose(tracks["time"], np.arange(12) * 0.04)
    assert (tracks["emotion_evidence"].sel(emotion="happiness") == 2.5).all()


def test_still_dogs_whose_columns_swap(enter, capsys):
    enter("superanimal-untracked")
    call = "dynamics two_still_dogs.csv same_dogs_in_order.csv --fps 25 --scheme scheme.toml"
    assert main([*call.split(), "--jobs", "1"]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    np.testing.assert_allclose(table["E_face"][:2], table["E_face"][2:])
    assert (table["E_face"] < 0.5).all()


def test_utf8_design(enter):
    enter("utf8-read-as-western")
    assert set(read_table("design.csv", required=["file"]).cells["group"]) == {"柴犬", "秋田"}
