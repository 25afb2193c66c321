import pandas as pd
import pytest

import mien
from mien.cli import main
from mien.core.errors import UsageError
from mien.simulate.acting import acted_tracks
from mien.study import AnalysisOptions, run_study


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a study on tracks in memory, without figures."""
    monkeypatch.setattr("mien.study.page.draw_figures", lambda results: {})

    def run(tracks, design, coding=None, **options):
        for name in tracks:
            (tmp_path / name).write_text("stands for tracks")
        for module in ("clips", "outcomes"):
            monkeypatch.setattr(f"mien.study.{module}.load_tracks", lambda e, *_: tracks[e.name])
        (tmp_path / "design.csv").write_text(design)
        if coding:
            options["coding"] = tmp_path / "coding.csv"
            options["coding"].write_text(coding)
        return run_study(
            [tmp_path / name for name in tracks],
            tmp_path / "out",
            design=tmp_path / "design.csv",
            options=AnalysisOptions(**options),
        )

    return run


def test_totals_are_of_the_time_that_was_asked_for_and_seen(run):
    licks = [(1, 1.4), (4, 4.4), (8.2, 8.6), (11, 11.4)]
    tracks = {"rex.nc": acted_tracks(14, tongue_on_lips=licks, covered=[(6, 8)])}
    study = run(
        tracks, "file,subject,start,end,exclude\nrex,Rex,2,12,8-8.98", outcomes=["lick_count"]
    )
    totals = study.clips.filter(regex="^lick_").iloc[0].to_dict()
    assert totals == pytest.approx(
        {
            "lick_count": 2,
            "lick_seconds_seen": 7,
            "lick_rate": 2 / 7 * 60,
            "lick_duration": 0.8,
            "lick_share": 0.8 / 7,
            "lick_latency": 2,
        }
    )
    assert any("lick_count is tested as lick_rate" in warning for warning in study.warnings)
    events = mien.read_events(study.report.with_name("behaviours.csv"))
    assert events["start"][events["behavior"] == "lick"].tolist() == [4, 11]
    assert 'aria-label="ethogram"' in study.report.read_text(encoding="utf-8")


def test_a_dog_that_hides_its_mouth_does_not_seem_to_lick_less(run):
    tracks, design = {}, ["file,subject,condition"]
    for dog, period in enumerate((1, 1.2, 1.6, 2)):
        licks = [(0.4 + period * n, 0.6 + period * n) for n in range(int(12 / period))]
        for condition, covered in (("open", []), ("hidden", [(6, 12)])):
            tracks[f"{dog}{condition}.nc"] = acted_tracks(12, tongue_on_lips=licks, covered=covered)
            design.append(f"{dog}{condition},{dog},{condition}")
    study = run(tracks, "\n".join(design), outcomes=["lick_count"])
    counts = study.clips.groupby("condition")["lick_count"].sum()
    assert counts["open"] > 1.8 * counts["hidden"]
    (contrast,) = study.tables["contrasts"].to_dict("records")
    assert contrast["outcome"] == "lick_rate" and contrast["ratio"] == pytest.approx(1, abs=0.05)


def test_a_users_points_and_states_are_outcomes(run):
    tracks = {f"{name}.nc": acted_tracks(10) for name in ("rex", "bo", "max", "ida")}
    design = "file,subject,bark_count\nrex,Rex,9\nbo,Bo,9\nmax,Max,9\nida,Ida,9"
    coding = (
        "Video;Subject;Behaviour;Start;Stop\nrex.mp4;REX;Bark;2;\nrex.mp4;REX;bark;3,5;\n"
        "rex.mp4;Cat;Bark;1;\nrex.mp4;;Out of sight;5;10\nbo.mp4;;Paw lift;4;6\n"
        "max.mp4;;observed;0;10"
    )
    study = run(tracks, design, coding, outcomes=["bark_latency", "shares"])
    clips = study.clips.set_index("subject").fillna({"bark_rate": -1, "paw_lift_share": -1})
    assert clips["bark_rate"].to_dict() == {"Rex": 24, "Bo": 0, "Max": 0, "Ida": -1}
    assert clips["paw_lift_share"].to_dict() == {"Rex": 0, "Bo": 0.2, "Max": 0, "Ida": -1}
    assert clips.loc["Rex", ["bark_count", "counts_bark_count", "bark_latency"]].tolist() == [
        9,
        2,
        2,
    ]
    assert not {"bark_share", "blink_rate"} & set(clips)
    assert "never began" in clips["excluded"]["Bo"]
    assert "does not name 1 of the inputs, such as ida.nc" in " ".join(study.warnings)


def test_one_subjects_coding_is_not_given_to_another_in_the_same_video(run):
    design = "file,subject,start,end\nboth,Rex,0,5\nboth,Bo,5,10"
    study = run({"both.nc": acted_tracks()}, design, "file,subject,event,start\nboth,Rex,bark,1")
    assert study.clips["bark_count"].fillna(-1).tolist() == [1, -1]


def test_an_unproven_behaviour_is_said_to_be(run):
    tracks = {"rex.nc": acted_tracks(mouth_open=[(2, 4)], gape=[(2, 4)])}
    study = run(tracks, "file,subject\nrex,Rex", outcomes=["yawn_rate"])
    assert study.clips["yawn_rate"].tolist() == [6] and "ears_back_rate" not in study.clips
    assert any("detection of yawn is unproven" in warning for warning in study.warnings)


def test_a_mistyped_behaviour_is_refused_before_any_work(run, tmp_path):
    with pytest.raises(UsageError, match='no outcome "lik_rate"'):
        run({"rex.nc": acted_tracks(1)}, "file,subject\nrex,Rex", outcomes=["lik_rate"])
    assert not (tmp_path / "out").exists()


def test_a_corrected_boris_project_is_counted_by_the_command(tmp_path):
    mien.write(acted_tracks(4, mouth_open=[(1, 2)], away=[(3, 4)]), tmp_path / "in/rex.mp4.nc")
    project = tmp_path / "events.boris"
    mien.events_all(tmp_path / "in", project)
    project.write_text(project.read_text().replace('[2.0, "1"', '[2.5, "1"'))
    call = ["run", str(tmp_path / "in"), "--pattern", "{subject}", "--out", str(tmp_path / "out")]
    assert main([*call, "--coding", str(project)]) == 0
    clips = pd.read_csv(tmp_path / "out/clips.csv")
    assert clips[["mouth_open_share", "head_turn_count"]].values.tolist() == [[0.5, 0]]


def test_a_coding_in_frames_is_refused_and_not_counted_as_no_events(run):
    tracks = {"rex.nc": acted_tracks(10), "bo.nc": acted_tracks(10)}
    coding = "file,behavior,start\nrex,bark,125\nbo,bark,5"
    clips = run(tracks, "file,subject\nrex,Rex\nbo,Bo", coding).clips.set_index("subject")
    assert clips["bark_count"].fillna(-1).to_dict() == {"Rex": -1, "Bo": 1}
    assert "coded at 125 s, but the recording ends at 10 s" in clips["excluded"]["Rex"]
