"""The statistics of a whole run: its models, filming checks, prediction, R script and power."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import mien
from mien.batch.runner import Batch
from mien.cli import main
from mien.core.errors import UsageError
from mien.core.tracks import build_tracks
from mien.plot.trend import trend_figure
from mien.study import AnalysisOptions, run_study
from mien.study.clip_signals import BLINK_RATE, SEEN, SignalKey
from mien.study.clips import NOTES, OTHER_CONFIDENCES, THRESHOLD
from mien.study.page import figures

BLINKS = SignalKey(BLINK_RATE, "rates", "events a minute", "dog")
WATCHED = SignalKey(f"blink_{SEEN}", SEEN, "seconds", "dog")
SMILE = SignalKey("AU12", "action_units", "probability", "test")
USUAL = {
    "individual": "1",
    "start": 0.0,
    "rate": 25.0,
    "reason": "",
    "excluded": "",
    NOTES: [],
    "coverage": 1.0,
    "coverage_face": 1.0,
    "reason_face": "",
    "face_share": 1.0,
    "noise_floor": 0.02,
    "head_speed": 1.0,
    "face_size": 100.0,
    "confidence": 0.9,
    "abs_yaw": 5.0,
    "resolution": 720,
    "codec": "h264",
    "bit_rate": 2e6,
    "flicker": 0.1,
    "tracker": "test",
    "scheme": "dog",
    "alignment": "3-D",
}


def clips(subjects=8, repeats=1, effect=0.6):
    """What each clip measures; E is higher in play by that log ratio."""
    random, (subject, play) = np.random.default_rng(0), np.indices((subjects, 2, repeats))[:2]
    linear = random.normal(0, 0.3, (subjects, 1, 1)) + effect * play
    e = np.exp(linear + random.normal(0, 0.15, play.shape)).ravel()
    table = pd.DataFrame({"subject": [f"s{n}" for n in subject.ravel()], "E_face": e, "D_face": e})
    return table.assign(condition=np.where(play.ravel(), "play", "rest"), duration=10.0)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a study whose clips have the given values, without reading or drawing anything."""

    def run(table, columns=("subject", "condition"), draw=None, **options):
        table = table.assign(file=[f"{n}.nc" for n in range(len(table))]).set_index("file")
        for name in table.index:
            (tmp_path / name).write_text("stands for tracks")
        table[list(columns)].to_csv(tmp_path / "design.csv")
        measured = table.drop(columns=list(columns))

        def job(_, entry):
            own = measured.loc[entry.name].to_dict()
            times = dict.fromkeys(("end", "seconds", WATCHED), own["duration"])
            times |= dict.fromkeys(("steps", "frames"), round(25 * own["duration"]))
            row = entry.rows[0] | USUAL | times | own
            return [row | {THRESHOLD: at} for at in (0.6, *OTHER_CONFIDENCES)]

        monkeypatch.setattr("mien.study.clips.ClipJob.__call__", job)
        monkeypatch.setattr(
            "mien.study.page.draw_figures", lambda results: {"trend": draw(results)} if draw else {}
        )
        inputs, design = [tmp_path / name for name in table.index], tmp_path / "design.csv"
        options = AnalysisOptions(**options)
        return run_study(inputs, tmp_path / "out", design=design, options=options, batch=Batch(1))

    return run


def primary(study):
    return study.tables["tests"].query("family == 'primary'").set_index("term")


def test_movement_is_compared_by_ratio_and_a_written_model_stays_linear(run):
    table = clips()
    study, means = run(table), table.pivot_table("E_face", "subject", "condition")
    assert study.findings[0].startswith("Facial movement (E) was higher in condition play than in")
    assert "says little" not in study.findings[0]
    assert "but" not in study.findings[0] and "; ratio " in study.findings[0]
    ratio = np.exp(np.log(means["play"] / means["rest"]).mean())
    assert study.tables["contrasts"]["ratio"][0] == pytest.approx(ratio, rel=0.02)
    written = run(table, formula="condition + (1|subject)")
    paired = mien.stats.ttest(table, "E_face", by="condition")
    assert primary(written)["p"].item() == pytest.approx(paired["p"].item(), rel=1e-5)


@pytest.mark.parametrize(
    ("column", "value", "label"),
    [("flicker", 3.0, "flicker"), ("bit_rate", 4e5, "bit rate"), ("codec", "hevc", "codec")],
)
def test_a_finding_that_the_camera_explains_says_so_in_its_own_sentence(run, column, value, label):
    table = clips()
    study = run(
        table.assign(**{column: table["condition"].map({"play": value, "rest": USUAL[column]})})
    )
    assert f"but the clips also differ in {label}, which may explain it." in study.findings[0]
    assert any(f"Levels of condition differ in {label}: " in line for line in study.warnings)


def test_behaviour_qualifies_a_finding_only_if_it_explains_it(run):
    table, random = clips(repeats=2), np.random.default_rng(1)
    play, wobble = table["condition"] == "play", random.lognormal(0, 0.5, len(table))
    beside = run(table.assign(head_speed=(1 + play) * wobble))
    assert any("differ in head speed" in line for line in beside.warnings)
    assert beside.findings[0].startswith(
        "Facial movement (E) was higher in condition play than in rest."
    )
    table = clips(repeats=2, effect=0).assign(head_speed=(1 + 2 * play) * wobble)
    behind = run(table.assign(E_face=table["E_face"] * table["head_speed"]))
    assert "differ in head speed, which may explain it." in behind.findings[0]


def test_a_trend_gets_slopes_and_is_qualified_by_a_change_of_camera(run):
    table = clips(subjects=6, repeats=3).drop(columns="condition").assign(day=[*range(6)] * 6)
    table["resolution"] = np.where(table["day"] < 3, 480, 1080)
    study = run(table, ("subject", "day"), factors=["day"])
    assert "day|subject)" in primary(study)["model"].item().replace("(day)", "day")
    assert study.findings[0].startswith("Facial movement (E) rose with day, ")
    assert "also differ in resolution" in study.findings[0]


def test_clips_without_e_still_count_for_d(run):
    table = clips().assign(reason_face="")
    table.loc[:1, ["E_face", "reason_face"]] = np.nan, "face hidden"
    study = run(table)
    assert study.tables["tests"]["n"].tolist() == [14, 16]
    assert any("2 of the clips used have no E_face" in w and "hidden" in w for w in study.warnings)
    assert run(table.assign(E_face=np.nan)).findings[0].startswith("The published measure (D) was")


def blinking(table):
    table["duration"] = np.where(table["condition"] == "play", 3.0, 60.0)
    table["blinks"] = np.random.default_rng(0).poisson(table["duration"] * table["E_face"] / 4)
    return table.join((60 * table["blinks"] / table["duration"]).rename(BLINKS))


def test_blinks_are_counts_over_the_time_that_the_eyes_were_seen(run):
    table = blinking(clips(repeats=2))
    counts = mien.stats.mixed_model(
        table, "blinks ~ condition", family="count", exposure="duration"
    )
    found = primary(run(table, outcomes=["blink_rate"]))
    assert found["p"].item() == pytest.approx(counts.anova["p"].item(), rel=1e-3)


def never_at_rest(rest_seconds=60.0):
    table = blinking(clips(repeats=2))
    rest = table["condition"] == "rest"
    table.loc[rest, [BLINKS, "duration"]] = 0, rest_seconds
    return table, ("subject", "condition"), {"outcomes": ["blink_rate"]}


def test_no_events_in_a_level_are_a_finding_only_if_it_was_watched_long_enough(run):
    table, columns, options = never_at_rest()
    study = run(table, columns, **options)
    assert study.findings[0].startswith("blink_rate was higher in condition play than in rest")
    assert primary(study)["scale"].item() == "log"
    assert any("always 0 in condition rest. So that" in line for line in study.warnings)
    assert "One event was counted" in study.report.read_text(encoding="utf-8")
    brief = run(never_at_rest(0.05)[0], columns, **options)
    assert "tests" not in brief.tables and "observed too briefly" in brief.findings[0]


def test_e_that_is_withheld_in_one_condition_is_said_first_and_d_is_qualified(run):
    table = clips().assign(reason_face="", coverage_face=1.0)
    play = table["condition"] == "play"
    table.loc[play, ["E_face", "coverage_face", "reason_face"]] = np.nan, 0, "too noisy"
    first, second = run(table).findings[:2]
    assert first == (
        "Facial movement (E) could not be tested: it could be measured only in condition rest."
    )
    assert (
        "(D) was higher in condition play than in rest, though the clips also differ in coverage"
        in second
    )


def test_a_ratio_to_less_than_a_frozen_face_is_not_taken_at_its_word(run):
    table = clips()
    table.loc[table["condition"] == "rest", "E_face"] *= 0.002
    assert "so a ratio to rest says little." in run(table).findings[0]


def test_an_outcome_that_lacks_one_cell_loses_only_its_own_interaction(run):
    table = clips(subjects=12).assign(group=["a"] * 12 + ["b"] * 12)
    table.loc[(table["group"] == "b") & (table["condition"] == "play"), "E_face"] = np.nan
    study = run(table, ("subject", "group", "condition"))
    terms = study.tables["tests"].groupby("outcome")["term"].count()
    assert (terms["E_face"], terms["D_face"]) == (2, 3)
    assert any(line.startswith("The model of E_face has no interaction") for line in study.warnings)


def test_no_p_value_rests_on_one_degree_of_freedom(run):
    table = clips(subjects=6).assign(group=["a"] * 6 + ["b"] * 6).drop([4, 9, 10])
    study = run(table, ("subject", "group", "condition"))
    assert primary(study).index.tolist() == ["group", "condition"]
    assert any("no interaction, because there are too few" in line for line in study.warnings)
    assert "tests" not in run(clips(subjects=2)).tables


def test_a_file_and_its_copy_count_once(run):
    table = clips()
    doubled = run(pd.concat([table, table[:3]]))
    assert any("Copies of other files" in line and "16.nc" in line for line in doubled.warnings)
    pd.testing.assert_frame_equal(primary(doubled), primary(run(table)), rtol=1e-5)


def test_a_slow_trend_keeps_its_digits_and_gets_a_figure(run, monkeypatch):
    table = clips(subjects=12, effect=0).assign(age=np.arange(12).repeat(2) * 300.0)
    table["E_face"] *= np.exp(0.001 * table["age"])
    drawn = []
    monkeypatch.setattr(
        figures, "trend_figure", lambda *given: drawn.append(given) or trend_figure(*given)
    )
    study = run(table, ("subject", "condition", "age"), draw=figures._trend, factors=["age"])
    assert re.search(r"Ratio for each unit of age: 1\.00(09|10)\d* \(", study.findings[1])
    line = drawn[0][0][0].means.query("hue == 'play'")
    assert np.polyfit(line["x"], np.log(line["estimate"]), 1)[0] == pytest.approx(1e-3, rel=0.15)
    assert "The thick line" in study.report.read_text(encoding="utf-8")


def test_littermates_cannot_give_each_other_away_to_the_classifier(run, monkeypatch):
    monkeypatch.setitem(mien.stats.predict.__kwdefaults__, "permutations", 39)
    litter = np.arange(48) // 12
    table = clips(subjects=24, effect=0).assign(litter=litter, group=litter % 2)
    table["E_face"] *= 10.0 ** table["group"]
    study = run(table, ("subject", "group", "litter"), formula="group + (1|litter)", predict=True)
    # Four litters can be split in two in only three ways.
    assert study.tables["prediction"][["folds", "subjects"]].values.tolist() == [[4, 24]]
    assert study.tables["prediction"]["p"].item() > 0.1


def test_in_a_large_study_the_subject_who_carries_the_result_is_among_those_left_out(run):
    table = clips(subjects=24, effect=0)
    table.loc[2 * 17 + 1, "E_face"] *= 30
    checks = run(table, formula="condition + (1|subject)").tables["checks"].set_index("check")
    note = checks.query("outcome == 'E_face'")["note"]["each subject left out"]
    assert "of the 6 most influential" in note
    table["E_face"] += (table["condition"] == "play") * 0.3
    checks = run(table, formula="condition + (1|subject)").tables["checks"].set_index("check")
    assert checks.query("outcome == 'E_face'")["note"]["each subject left out"].endswith("s17")


def test_a_factor_may_be_called_outcome(run):
    table = clips().rename(columns={"condition": "outcome"})
    study = run(table, ("subject", "outcome"), factors=["outcome"])
    assert primary(study)["p"]["design_outcome"] < 0.001


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"predict": "breed"}, "needs a factor of the model"),
        ({"reference": {"sex": "f"}}, "not in the model"),
        ({"formula": "condition + (1|subject:condition)"}, r"need \(1\|subject\)"),
    ],
)
def test_options_that_do_not_fit_the_model_are_refused(run, options, why):
    with pytest.raises(UsageError, match=why):
        run(clips().assign(sex="f"), ("subject", "condition", "sex"), **options)


@pytest.mark.parametrize("name", ["rex.mp4", "rex.nc"])
def test_a_mistyped_outcome_is_refused_before_any_work(tmp_path, capsys, name):
    dog, path = mien.load_scheme("dog"), tmp_path / name
    position = np.tile(100 * dog.shape[:, :2].T[..., None], (3, 1, 1, 1))
    tracks = build_tracks(
        time=np.arange(3) / 25, position=position, scheme=dog, software="", source=""
    )
    mien.write(tracks, path) if name.endswith(".nc") else path.write_text("never opened")
    assert main(["run", str(path), "--out", str(tmp_path / "out"), "--outcomes", "blink_rat"]) == 2
    assert "blink_rate" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_condition_is_told_from_the_face(run, monkeypatch):
    monkeypatch.setitem(mien.stats.predict.__kwdefaults__, "permutations", 39)
    study = run(clips(subjects=14, effect=1.5), predict=True)
    assert "had not seen, condition could be told from the face. Balanced" in study.findings[-1]
    assert study.tables["confusion"]["clips"].sum() == 28
    assert study.tables["importance"]["feature"].tolist() == ["E_face"]


def test_power_is_planned_from_a_runs_folder(run, tmp_path, capsys):
    assert main(["power", str(tmp_path)]) == 2
    run(clips(), formula="condition + (1|subject)")
    assert main(["power", str(tmp_path / "out"), "--effect", "10%", "--studies", "30"]) == 0
    needed = pd.read_csv(tmp_path / "out/power/needed.csv").iloc[0]
    assert f"{needed['subjects']:.0f} subjects in all" in capsys.readouterr().out
    assert needed["subjects"] > 8 and needed["power"] >= 0.8
    assert b"subjects in all" in (tmp_path / "out/power/power.svg").read_bytes()


def pooled_trials():
    table = clips(repeats=3).assign(trial=[1, 1, 2] * 16, duration=[4.0, 30, 2] * 16)
    table["condition"] = table["condition"].map({"play": '=jeu "é"\\', "rest": "犬🐕"})
    return table, ("subject", "condition", "trial"), {}


def own_slopes():
    table = clips(repeats=2).assign(day=[*range(4)] * 8, group=np.arange(32) // 16)
    table = table.rename(columns={"day": "if"}).drop(columns="condition")
    return table, ("subject", "group", "if"), {"formula": "log(E_face) ~ group * `if`"}


def counted():
    return blinking(clips(repeats=2)), ("subject", "condition"), {"outcomes": ["blink_rate"]}


def rare():
    table = clips(subjects=14, repeats=2).assign(blinks=0.0)
    table.loc[[0, 1, 2, 6, 7, 11, 14], "blinks"] = 6
    return (
        table.rename(columns={"blinks": BLINKS}),
        ("subject", "condition"),
        {"outcomes": ["blink_rate"]},
    )


def one_clip_each():
    table = clips().assign(subject=range(16), group=list("aab" * 6)[:16], duration=[2.0, 40] * 8)
    table[SMILE] = table["E_face"] / 5
    return table, ("subject", "group", "condition"), {"outcomes": ["AU12"]}


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_the_r_script_gives_the_reports_numbers(run, tmp_path):
    expected = {}
    for case in (pooled_trials, own_slopes, counted, rare, never_at_rest, one_clip_each):
        table, columns, options = case()
        expected[case.__name__] = run(table, columns, **options)
        (tmp_path / "out").rename(tmp_path / case.__name__)
    # One R for all, as it takes seconds to start; emmeans would take more.
    code = """if (!requireNamespace("lmerTest")) quit(status = 3)
    requireNamespace <- function(...) FALSE
    for (folder in commandArgs(TRUE)) {
      source(file.path(folder, "analysis.R"), chdir = TRUE)
      write.csv(tests, paste0(folder, ".csv"))
      write.csv(coef(summary(fit)), paste0(folder, "-coefficients.csv"))
    }"""
    (tmp_path / "all.R").write_text(code)
    done = subprocess.run(["Rscript", "all.R", *expected], cwd=tmp_path, capture_output=True)
    if done.returncode == 3:
        pytest.skip("needs lmerTest")
    assert done.returncode == 0, done.stderr
    for name, study in expected.items():
        in_r = pd.read_csv(tmp_path / f"{name}.csv")[["F value", "Pr(>F)"]]
        np.testing.assert_allclose(in_r, primary(study)[["F", "p"]], rtol=5e-3)
        in_r = pd.read_csv(tmp_path / f"{name}-coefficients.csv")[["Estimate", "Std. Error"]]
        ours = study.tables["coefficients"][["estimate", "se"]][: len(in_r)]
        np.testing.assert_allclose(in_r, ours, rtol=5e-3, atol=1e-5)
