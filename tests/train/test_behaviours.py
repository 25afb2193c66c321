from pathlib import Path

import pandas as pd
import pytest
import xarray as xr

import mien
from mien.cli import main
from mien.core.errors import InputError, UsageError, collecting_notices
from mien.io.boris import Media, write_boris
from mien.simulate.acting import acted_tracks
from mien.train import train_behaviours

HEADER = "file,subject,behavior,start,end"


@pytest.fixture
def lab(tmp_path):
    """Each dog gapes once, which was coded as a point; "sniff" was coded at random."""
    lines = [HEADER]
    for at, dog in enumerate(("rex", "bo", "max", "ida"), 1):
        mien.write(acted_tracks(8, gape=[(at, at + 0.4)]), tmp_path / f"tracks/{dog}.mp4.nc")
        lines += [f"{dog}.mp4,{dog},bark,{at + 0.2},", f"{dog}.mp4,{dog},sniff,{8 - at},{8.5 - at}"]
    (tmp_path / "coding.csv").write_text("\n".join([*lines, "rex.mp4,rex,rare,6,7"]))
    return tmp_path


def learn(lab, **options):
    return train_behaviours(lab / "coding.csv", lab / "m", classifier="svm", folds=2, **options)


def test_points_are_learned_from_track_files_and_noise_is_not(lab):
    scores = learn(lab).scores.set_index("behavior")
    assert scores["f1"]["bark"] == 1 and not scores["kappa"]["sniff"] > 0.3
    assert scores["note"]["rare"].startswith("not learned")
    new = acted_tracks(8, gape=[(5, 5.4)], away=[(1, 2)])
    found = mien.find_events(new, lab / "m", unseen=True).set_index("behavior")
    assert found.loc["bark", "start"] == pytest.approx(5, abs=0.15)
    assert [1, 2] in found.loc[["unseen"], ["start", "end"]].values.tolist()
    assert "sniff" not in found.loc["observed", "modifiers"]
    asked = mien.find_events(new, [lab / "m", "sniff"], unseen=True).set_index("behavior")
    assert asked.loc["observed", "modifiers"] == "bark,sniff"
    with pytest.raises(InputError, match=r"bark cannot be told without states\."):
        mien.find_events(new.drop_vars("states"), lab / "m")
    with pytest.raises(UsageError, match="already exists"):
        learn(lab)
    (lab / "m/behaviours.npz").write_bytes(b"PK")
    with pytest.raises(UsageError, match="damaged"):
        mien.find_events(new, lab / "m")


def test_a_coding_without_subjects_is_scored_by_file_and_says_so(lab):
    pd.read_csv(lab / "coding.csv").drop(columns="subject").to_csv(lab / "coding.csv", index=False)
    with collecting_notices() as notes:
        learn(lab, behaviours=["Bark"])
    assert "each is held out alone" in notes[0]


def test_a_missing_video_or_behaviour_is_named_before_any_work(lab):
    with pytest.raises(UsageError, match='no behaviour "howl", only bark'):
        learn(lab, behaviours=["howl"])
    (lab / "tracks/bo.mp4.nc").unlink()
    with pytest.raises(InputError, match=r'"bo\.mp4" is not among'):
        learn(lab)
    assert not (lab / "m").exists()


def test_the_command_learns_from_a_boris_project(lab, capsys):
    events = mien.read_events(lab / "coding.csv").query("behavior == 'bark'")
    events = events.assign(start=events["start"] - 0.2, end=events["end"] + 0.2, confidence=None)
    media = {name: Media(Path(f"D:/videos/{name}"), 8, 25) for name in events["file"]}
    write_boris(events, lab / "lab.boris", media, {"bark": ""})
    call = ["train-units", str(lab / "lab.boris"), "--out", str(lab / "m"), "--classifier", "svm"]
    assert main([*call, "--present-from", "2"]) == 2
    assert main([*call, "--folds", "2"]) == 0
    (scores,) = pd.read_csv(lab / "m/scores.csv").to_dict("records")
    assert (scores["coded"], scores["f1"]) == (4, 1) and scores["kappa"] > 0.8
    assert main(["events", str(lab / "tracks/bo.mp4.nc"), "--behaviours", str(lab / "m")]) == 0
    assert ",bark,,2,2.4," in capsys.readouterr().out


@pytest.mark.parametrize(("more", "clips"), [("", 4), ("\ntwo.mp4,2,observed,0,8", 5)])
def test_one_of_two_faces_is_learned_from_once_it_is_named_as_mien_names_it(lab, more, clips):
    dogs = [acted_tracks(8), acted_tracks(8, gape=[(3, 3.4)]).assign_coords(individual=["2"])]
    dogs[0] = dogs[0].assign_coords(individual=["1"])
    mien.write(xr.concat(dogs, "individual", data_vars="minimal"), lab / "tracks/two.mp4.nc")
    with (lab / "coding.csv").open("a") as file:
        file.write(f"\ntwo.mp4,2,bark,3.2,{more}")
    (scores,) = learn(lab, behaviours=["bark"]).scores.to_dict("records")
    assert (scores["clips"], scores["f1"]) == (clips, 1)
