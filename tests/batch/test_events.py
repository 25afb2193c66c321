import io
import json

import pandas as pd
import pytest

import mien
from mien.cli import main
from mien.simulate.acting import acted_tracks

SAME = ["observation", "subject", "behavior", "modifiers", "start", "end"]


def ordered(events):
    return sorted(events[SAME].values.tolist())


@pytest.fixture
def study(tmp_path):
    for name, at in (("pre/Réx.mp4", 1), ("post/Réx.mp4", 3)):
        tracks = acted_tracks(8, 30, mouth_open=[(at, at + 1)], away=[(5, 6)], covered=[(6, 7)])
        mien.write(tracks, tmp_path / f"tracks/{name}.nc")
        (video := tmp_path / "videos" / name).parent.mkdir(parents=True)
        video.write_bytes(b"a video")
    return tmp_path


def test_a_project_and_a_table_read_back_equal(study):
    project, table = study / "out/rex.boris", study / "out/events.csv"
    events = mien.events_all(study / "tracks", project, media=study / "videos")
    mien.events_all(study / "tracks", study / "out")
    assert set(events["behavior"]) == {"mouth_open", "observed", "unseen"}
    assert ordered(mien.read_events(project)) == ordered(events) == ordered(mien.read_events(table))
    compared = mien.agreement(project, table).set_index("behavior").loc["mouth_open"]
    assert compared[["clips", "seconds", "f1", "kappa"]].tolist() == [2, 12, 1, 1]

    stored = json.loads(project.read_bytes().decode("ascii"))
    for name, observation in stored["observations"].items():
        (file,) = observation["file"]["1"]
        assert file == f"../videos/{name}"
        assert observation["media_info"]["length"] == {file: 8}
        assert observation["media_info"]["fps"] == {file: 30}
    keys = [entry["key"] for entry in stored["behaviors_conf"].values()]
    assert len(set(keys)) == len(keys) > 5


def test_a_coders_project_is_not_overwritten(study, capsys, monkeypatch):
    monkeypatch.chdir(study)
    assert main(["events", "tracks", "--to", "boris"]) == 0
    (study / "events.boris").write_text("corrected")
    assert main(["events", "tracks", "--to", "boris"]) == 2
    assert "already exists" in capsys.readouterr().err
    assert main(["events", "tracks", "--to", "boris", "--out", "events.csv"]) == 2
    assert (study / "events.boris").read_text() == "corrected"
    assert main(["events", "tracks", "--to", "boris", "--overwrite"]) == 0
    assert len(mien.read_events("events.boris"))


def test_slow_motion_is_written_on_the_players_clock(tmp_path):
    tracks = acted_tracks(3, mouth_open=[(1, 2)]).assign_attrs(slowed=4.0)
    mien.write(tracks, tmp_path / "rex.mp4.nc")
    assert mien.events_all(tmp_path, behaviours="mouth_open")["end"].tolist() == [12, 8]
    assert mien.find_events(tracks)[["end", "coded_end"]].values.tolist() == [[2, 8]]


def test_a_video_is_tracked_and_a_bad_input_does_not_stop_it(dog_clip, capsys):
    assert main(["events", str(dog_clip[0]), "gone.mp4", "--behaviors", "head_turn"]) == 1
    printed = capsys.readouterr()
    table = pd.read_csv(io.StringIO(printed.out))
    assert table[["file", "behavior", "end"]].values.tolist() == [["rex.mp4", "observed", 1]]
    assert "gone.mp4" in printed.err


def test_a_behaviour_added_in_boris_is_absent_from_the_other_videos(study):
    project = study / "events.boris"
    mien.events_all(study / "tracks", project, media=study / "videos")
    stored = json.loads(project.read_text())
    stored["behaviors_conf"]["99"] = {"code": "Paw lift", "type": "Point event"}
    stored["observations"]["pre/Réx.mp4"]["events"].append([2.0, "1", "Paw lift", "", ""])
    project.write_text(json.dumps(stored))
    compared = mien.agreement(project, project).set_index("behavior")
    assert compared.loc["paw_lift", ["clips", "seconds", "first"]].tolist() == [2, 16, 1]

    stored["behaviors_conf"]["100"] = {"code": "paw lift", "type": "Point event"}
    stored["observations"]["pre/Réx.mp4"]["events"].append([3.0, "1", "paw lift", "", ""])
    project.write_text(json.dumps(stored))
    with pytest.raises(mien.InputError, match="both be counted as paw_lift"):
        mien.agreement(project, project)
