import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mien
from mien.batch.runner import Batch
from mien.core.edits import Action, Edit
from mien.core.errors import UsageError
from mien.core.tracks import build_tracks
from mien.io.edits import change_edits
from mien.study.checks import MAIN, UNEDITED
from mien.study.pipeline import run_study
from mien.study.plan import AnalysisOptions
from mien.study.record import RECORD, read_record

DOG = mien.load_scheme("dog")


def chewing(*speeds):
    """A dog for each series of speeds, 300 px apart, whose jaw and left ear circle."""
    angle = np.cumsum([np.broadcast_to(speed, 60) for speed in speeds], axis=1).T / 10
    position = np.tile(100 * DOG.shape[:, :2].T[..., None] + 150, (60, 1, 1, len(speeds)))
    position[:, 0] += 300 * np.arange(len(speeds))
    circle = 10 * np.stack([np.cos(angle), np.sin(angle)], axis=1)
    position[:, :, DOG.jaw + DOG.regions["left_ear"]] += circle[:, :, None]
    time = np.arange(60) / 25
    return build_tracks(time=time, position=position, scheme=DOG, software="test", source="")


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(tracks, design, *edits):
        (tmp_path / "study/in").mkdir(parents=True, exist_ok=True)
        for name in tracks:
            (tmp_path / "study/in" / name).write_text("stands for tracks")
        pd.DataFrame(design).to_csv(tmp_path / "study/design.csv", index=False)
        change_edits(tmp_path / "study/out/edits.csv", add=edits)
        monkeypatch.setattr("mien.study.clips.load_tracks", lambda entry, *_: tracks[entry.name])
        monkeypatch.setattr("mien.study.page.draw_figures", lambda results: {})
        inputs = [tmp_path / "study/in" / name for name in tracks]
        table = tmp_path / "study/design.csv"
        return run_study(inputs, tmp_path / "study/out", design=table, batch=Batch(jobs=1))

    return run


def test_edits_are_replayed_disclosed_and_checked(run, tmp_path):
    names = [f"{subject}_{condition}.nc" for subject in "abcd" for condition in "xy"]
    speeds = [0.3, 0.6, 0.35, 0.7, 0.25, 0.62, 0.4, 0.66]
    tracks = {name: chewing(speed) for name, speed in zip(names, speeds, strict=True)}
    design = {"file": names, "subject": [n[0] for n in names], "condition": [n[2] for n in names]}
    clean = run(tracks, design).clips.set_index("file")
    tracks["a_x.nc"] = chewing(np.where(np.arange(60) < 20, 4, 0.3))
    tracks["b_x.nc"] = chewing(3, 0.35)
    before = run(tracks, design).tables["checks"].set_index("check").loc[MAIN]

    face = {"time": 1.0, "x": 150.0, "y": 170.0}
    study = run(
        tracks,
        design,
        Edit("a_x.nc", Action.STRETCH, start=0.0, end=0.96, blind="yes"),
        Edit("b_x.nc", Action.PICK, **face | {"x": 450.0}),
        Edit("c_x.nc", Action.REGION, "left_ear", **face),
        Edit("d_y.nc", Action.CLIP, reason="barked at"),
        Edit("gone.nc", Action.CLIP),
    )
    clips = study.clips.set_index("file")
    for name in ("a_x.nc", "b_x.nc", "c_x.nc"):
        assert clips["E_face"][name] == pytest.approx(clean["E_face"][name], rel=0.1)
    assert clips.loc["c_x.nc", ["E_left_ear", "D_left_ear", "D_face"]].isna().all()
    assert clips["excluded"].tolist() == [""] * 7 + ["left out in review: barked at"]
    without = study.tables["checks"].query("outcome == 'E_face'").set_index("check").loc[UNEDITED]
    assert without["p"] == pytest.approx(before["p"].iloc[0], rel=1e-3)
    page = study.report.read_text("utf-8")
    assert "by hand in 4 files (subjects picked: 1; clips left out: 1;" in page
    assert "1 of 4 were made with groups, conditions and file names hidden" in page
    assert any("not among the inputs, and are unused: 6" in line for line in study.warnings)

    assert tmp_path.name not in (tmp_path / "study/out" / RECORD).read_text()
    moved = Path(shutil.move(tmp_path / "study", tmp_path / "elsewhere"))
    assert read_record(moved / "out").call.inputs[0] == moved / "in/a_x.nc"


def test_a_clip_that_waits_for_a_pick_counts_once(run):
    tracks = {"a.nc": chewing(1, 1, 1), "b.nc": chewing(1)}
    study = run(tracks, {"file": list(tracks), "subject": ["Rex", "Bo"]})
    page = study.report.read_text("utf-8")
    assert len(study.clips) == 4
    for text in ("<b>1 of 2</b>clips used", "Of 2 clips, 1 ", "1 \u00d7 several faces"):
        assert text in page


def test_a_region_is_left_out_of_all_the_pieces_of_a_face(run):
    pieces = chewing(1, 1)
    first = (pieces["time"] < 1.2) == (pieces["individual"] == "1")
    pieces = pieces.assign({n: pieces[n].where(first) for n in ("position", "face_confidence")})
    design = {"file": ["a.nc"], "subject": ["Rex"], "individual": ["1+2"]}
    assert run({"a.nc": pieces}, design).clips["E_left_ear"].notna().all()
    ear = Edit("a.nc", Action.REGION, "left_ear", time=0.5, x=150.0, y=170.0)
    assert run({"a.nc": pieces}, design, ear).clips["E_left_ear"].isna().all()


def test_other_commands_give_the_reviewed_studys_numbers(tmp_path):
    stored, serial = tmp_path / "out/tracks", Batch(jobs=1)
    jolted = chewing(1, np.where(np.arange(60) < 20, 4, 0.3))
    for name in ("day 1/a.mp4", "b.mp4", "c.mp4"):
        mien.write(jolted if "a" in name else chewing(1), stored / f"{name}.nc")
    face, tip = {"time": 1.0, "x": 450.0, "y": 170.0}, "left_ear_tip"
    edits = [
        Edit("A", Action.PICK, **face),
        Edit("A", Action.STRETCH, start=0.0, end=0.8),
        Edit("A", Action.HIDE_POINT, tip, **face),
        Edit("A", Action.MOVE_POINT, tip, **face | {"time": 2.0}, to_x=500.0, to_y=90.0),
        Edit("A", Action.ADD_EVENT, "head_turn", 0.6, 1.4, **face),
        Edit("b.mp4.nc", Action.CLIP),
    ]
    change_edits(tmp_path / "out/edits.csv", add=edits)
    with pytest.raises(UsageError, match=r"Copy the edits\.csv"):
        run_study(stored, tmp_path / "another", batch=serial)
    options = AnalysisOptions(behaviours=["head_turn"])
    clips = run_study(stored, tmp_path / "out", options=options, batch=serial).clips
    clips = clips[clips["excluded"] == ""].reset_index(drop=True)

    table = mien.dynamics_all(stored, batch=serial)
    assert table["individual"].tolist() == ["1", "2"]
    pd.testing.assert_frame_equal(table, clips[table.columns], check_dtype=False)
    assert table["D_face"][1] < mien.dynamics(jolted)["D_face"][1] / 2
    events = mien.events_all(stored, behaviours="head_turn", batch=serial).query(
        "individual == '2'"
    )
    spans = events.set_index("behavior").loc[["unseen", "head_turn"], ["start", "end"]]
    assert spans.values.tolist() == [[0, 0.84], [0.84, 1.4]]

    written = mien.convert(stored, tmp_path / "frames", to="dynamics")
    assert [path.name for path in written] == ["c.mp4.csv", "a.mp4.csv"]
    frames = pd.read_csv(written[1]).query("region == 'left_ear'").set_index("time")
    assert frames["E"].mean() == pytest.approx(table["E_left_ear"][1])
    assert frames["D"][0.88:].mean() == pytest.approx(table["D_left_ear"][1])
    assert frames["D"][:0.8].isna().all()
    assert set(frames["reason"][:0.8]) == {"left out in review"}
    (exported,) = mien.convert(stored / "day 1/a.mp4.nc", tmp_path / "a.csv", to="deeplabcut")
    tips = mien.read(exported, fps=25)["position"].sel(keypoint=tip, individual="2")
    assert np.flatnonzero(tips[:, 0].isnull()).tolist() == [*range(21), 25]
    assert tips[50].values.tolist() == [500, 90]

    change_edits(tmp_path / "out/edits.csv", add=[Edit("c.mp4", Action.PICK, **face)])
    assert "no longer fits" in mien.dynamics_all(stored, batch=serial).attrs["errors"]["c.mp4.nc"]


def test_d_needs_ten_steps_outside_a_region_that_is_left_out(tmp_path):
    mien.write(chewing(1), tmp_path / "tracks/a.mp4.nc")
    ear = Edit("a.mp4", Action.REGION, "left_ear", 0.2, 2.4, time=1.0, x=150.0, y=170.0)
    change_edits(tmp_path / "edits.csv", add=[ear])
    (row,) = mien.dynamics_all(tmp_path / "tracks", batch=Batch(jobs=1)).itertuples()
    assert np.isnan(row.D_face)
    assert row.reason == "points that D needs were left out in review"


def test_a_stretch_left_out_for_one_subject_stays_in_for_the_other(tmp_path):
    mien.write(chewing(1, 1), tmp_path / "tracks/a.mp4.nc")
    own = Edit(
        "a.mp4", Action.STRETCH, start=0.0, end=0.8, subject="Bo", time=1.0, x=450.0, y=170.0
    )
    change_edits(tmp_path / "edits.csv", add=[own])
    assert mien.dynamics_all(tmp_path / "tracks", batch=Batch(jobs=1))["steps"].tolist() == [59, 38]


def test_inputs_in_the_home_folder_are_found_again_and_not_spelt_out(run, tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "study/in")
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    run({"a.nc": chewing(1)}, {"file": ["a.nc"], "subject": ["Rex"]})
    assert "in/" not in (tmp_path / "study/out" / RECORD).read_text()
    assert read_record(tmp_path / "study/out").call.inputs == [tmp_path / "study/in/a.nc"]


def test_a_pick_is_for_its_subject_and_never_moves_to_another_face(run):
    design = {"file": ["a.nc"] * 2, "subject": ["Rex", "Bo"], "individual": [1, 2]}
    design |= {"start": [0, 1.2], "end": [1.2, 2.4]}
    pick = Edit("a.nc", Action.PICK, subject="rex", time=0.5, x=450.0, y=170.0)
    study = run({"a.nc": chewing(1, 1)}, design, pick)
    assert study.clips["individual"].tolist() == ["2", "2"]
    assert "In a.nc, the design names face 1, but face 2 was picked in review." in study.warnings
    lost = run({"a.nc": chewing(1)}, design).clips
    assert "row 2, pick subject): no face is at its place" in lost["excluded"][0]
    renamed = run({"a.nc": chewing(1, 1)}, design | {"subject": ["Max", "Bo"]}).clips
    assert "no longer has its subject" in renamed["excluded"][0]
