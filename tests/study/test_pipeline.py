import base64
import os
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import mien
from mien.batch.runner import Batch
from mien.cli import main
from mien.core.errors import UsageError
from mien.core.tracks import build_tracks, signal
from mien.media.video import read_frames, write_video
from mien.study.clips import THRESHOLD, _Recording
from mien.study.footage import Stretch
from mien.study.pipeline import run_study
from mien.study.plan import AnalysisOptions

DOG = mien.load_scheme("dog")


def moving(size, *, frames=40, fps=25, faces=1, software="test", **more):
    """Dogs whose left ear and jaw circle by `size` percent of IOD a frame, which may vary."""
    angle = np.cumsum(np.broadcast_to(size, frames)) / 10
    points = np.tile(DOG.shape[:, :2] * 100 + 150, (frames, 1, 1))
    points[:, DOG.regions["left_ear"] + DOG.jaw] += (
        10 * np.c_[np.cos(angle), np.sin(angle)][:, None]
    )
    position = points.transpose(0, 2, 1)[..., None] + 250 * np.arange(faces)
    time = np.arange(frames) / fps
    return build_tracks(
        time=time, position=position, scheme=DOG, software=software, source="", **more
    )


def scored(value, *, software="A", frames=1, name="action_units"):
    """A file with action units and no landmarks."""
    units = signal(
        np.tile([[value], [1 - value]], (frames, 1, 1)), "unit", ["AU06", "AU12"], units="p"
    )
    return build_tracks(
        time=np.arange(frames) / 25, signals={name: units}, software=software, source=""
    )


def film(path, frames):
    """A video in which frame n has the grey 20 + 2n."""
    pictures = [(n / 25, np.full((60, 64, 3), 20 + 2 * n, np.uint8)) for n in range(frames)]
    write_video(path, pictures, fps=25, quality=0)


def frames_in(path):
    """Which frames of a `film` a copy of it shows; -10 for a black one."""
    return [(frame.whole()[0].mean() - 20) / 2 for frame in read_frames(path)]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a study on tracks in memory, without figures unless asked: files are the slow part."""

    def run(tracks, design=None, *, figures=False, previews=True, **options):
        (tmp_path / "in").mkdir(exist_ok=True)
        for name in tracks:
            if name.endswith(".mp4"):
                film(tmp_path / "in" / name, tracks[name].sizes["time"])
            else:
                (tmp_path / "in" / name).write_text("stands for tracks")
        if design is not None:
            pd.DataFrame(design).to_csv(tmp_path / "design.csv", index=False)
        with monkeypatch.context() as patch:
            patch.setattr("mien.study.clips.load_tracks", lambda entry, *_: tracks[entry.name])
            if not figures:
                patch.setattr("mien.study.page.draw_figures", lambda results: {})
            return run_study(
                [tmp_path / "in" / name for name in tracks],
                tmp_path / "out",
                design=None if design is None else tmp_path / "design.csv",
                options=AnalysisOptions(**options),
                batch=Batch(jobs=1),
                previews=previews,
            )

    return run


def planted(make=moving, subjects=6, effect=0.3):
    """Two conditions a subject, with more of everything in play."""
    random, tracks, design = np.random.default_rng(0), {}, []
    for subject in range(subjects):
        own = random.uniform(0.2, 0.5)
        for condition in ("play", "rest"):
            name = f"s{subject}_{condition}.nc"
            tracks[name] = make(own + effect * (condition == "play") + random.normal(0, 0.02))
            design.append({"file": name, "subject": f"s{subject}", "condition": condition})
    return tracks, pd.DataFrame(design)


def p_of(study, outcome, term):
    return study.tables["tests"].set_index(["outcome", "term"]).loc[(outcome, term), "p"]


def test_a_planted_effect_is_found_where_it_is_and_holds(run):
    study = run(*planted())
    assert study.findings[0].startswith(
        "Facial movement (E) was higher in condition play than in rest."
    )
    contrast = study.tables["contrasts"].set_index("outcome").loc["E_left_ear"]
    assert contrast["lower"] < 0.3 < contrast["upper"]
    checks = study.tables["checks"].query("outcome == 'E_face'").set_index("check")
    assert set(
        checks["agrees"][["log scale", "each subject left out", "permutation of subjects"]]
    ) == {"yes"}
    assert checks["p"]["permutation of subjects"] == pytest.approx(2 / 64, abs=0.006)
    assert checks["note"]["confidence at least 0.7"] == "changes no clip"
    sides = study.tables["asymmetry"].set_index(["left", "subset"]).loc[("E_left_ear", "all")]
    assert sides["difference"] == pytest.approx(study.clips["E_left_ear"].mean(), rel=0.01)


def test_an_effect_that_rests_on_doubtful_frames_fails_that_check(run):
    def make(size):
        sure = np.arange(60) < 30
        confidence = np.where(sure, 0.95, 0.65)[:, None]
        steady = 0.3 + 0.02 * np.sin(1000 * size)
        return moving(np.where(sure, steady, size), frames=60, face_confidence=confidence)

    study = run(*planted(make))
    checks = study.tables["checks"].query("outcome == 'E_face'").set_index("check")["agrees"]
    assert checks["confidence at least 0.7"] == "no"
    assert "It fails" in study.findings[0]


def test_a_region_that_cannot_be_seen_has_its_reason_and_each_threshold_its_value(run):
    confidence = np.ones((40, len(DOG.points), 1))
    confidence[:, DOG.regions["left_ear"]] = 0.1
    confidence[20:, DOG.jaw] = 0.65
    tracks = moving(np.repeat([1, 3], 20), confidence=confidence)
    study = run({"a.nc": tracks})
    clip = study.clips.iloc[0]
    assert clip[["excluded", "reason_left_ear", "coverage_left_ear"]].tolist() == [
        "",
        "doubtful points",
        0,
    ]
    assert "no E for left_ear: doubtful points" in study.report.read_text("utf-8")
    rows, _ = _Recording(tracks, ()).clip(0, Stretch(slice(0, 40), np.zeros(40, bool)))
    by_threshold = {row[THRESHOLD]: row["E_nose_mouth"] for row in rows}
    assert by_threshold[0.5] == by_threshold[0.6] > 1.5 * by_threshold[0.7]


def test_windows_and_trials(run):
    long = moving(np.repeat([1.0, 3.0], 50), frames=100)
    tracks = {"front.nc": long, "side.nc": moving(2.0, frames=21)}
    design = {
        "file": ["front", "front", "side"],
        "subject": "rex",
        "condition": ["rest", "play", "play"],
        "start": ["0", "0:02", ""],
        "end": ["1.6", "3.6", ""],
        "trial": "1",
    }
    study = run(tracks, design)
    assert study.clips["E_left_ear"].tolist() == pytest.approx([1, 3, 2], rel=0.01)
    pooled = study.tables["descriptives"].query("outcome == 'E_left_ear'").set_index("condition")
    assert pooled["n"].tolist() == [1, 1]
    assert pooled["mean"]["play"] == pytest.approx((40 * 3 + 20 * 2) / 60, rel=0.01)
    rest, front, side = study.clips["E_face"]
    assert study.tables["subjects"]["E_face"][0] == pytest.approx(
        (rest + (2 * front + side) / 3) / 2
    )


def test_several_faces_wait_for_individual(run):
    passing = np.c_[np.ones(40), np.where(np.arange(40) < 3, 1, np.nan)]
    tracks = {"two.nc": moving(1, faces=2), "one.nc": moving(1, faces=2, face_confidence=passing)}
    design = pd.DataFrame({"file": list(tracks), "subject": ["a", "b"]})
    study = run(tracks, design)
    assert study.clips["excluded"].str[:13].tolist() == ["", "several faces", "several faces"]
    assert study.report.read_text("utf-8").count("<figcaption>individual") == 2
    picked = run(tracks, design.assign(individual=["2", ""])).clips
    assert picked[["individual", "excluded"]].values.tolist() == [["1", ""], ["2", ""]]
    passed, wrong = run(tracks, design.assign(individual=["3", ""])).warnings[:2]
    assert passed.startswith("In one.nc, face 1 was measured; face 2")
    assert 'no individual "3", only 1, 2' in wrong


def test_one_face_listed_twice_is_not_counted_twice(run):
    design = {"file": "a", "subject": ["x", "y"], "individual": ["1", ""]}
    assert run({"a.nc": moving(1)}, design).clips["excluded"].str.contains("more than once").all()


@pytest.mark.parametrize(
    ("subjects", "change", "why"),
    [
        (3, lambda t: t.assign(group=t["subject"]), "has only one subject"),
        (4, lambda t: t.assign(group=t["condition"]), "condition is confounded with group"),
    ],
)
def test_an_untestable_design_gets_no_p_value_and_no_stale_one(
    run, tmp_path, subjects, change, why
):
    tracks, design = planted(subjects=subjects)
    run(tracks, design)
    assert (tmp_path / "out/stats/tests.csv").exists()
    study = run(tracks, change(design))
    assert "cannot be tested" in study.findings[0]
    assert why in study.findings[0]
    assert {path.stem for path in (tmp_path / "out/stats").iterdir()} <= {
        "descriptives",
        "subjects",
        "quality",
    }
    assert not re.search(r"\bp (=|&lt;)", study.report.read_text("utf-8"))


def test_slow_clips_are_not_pooled_and_unequal_filming_is_flagged(run):
    tracks, design = planted(subjects=4)
    for name in design["file"][design["condition"] == "play"]:
        gaps = np.where(np.arange(60) < 40, 1, np.nan)[:, None]
        tracks[name] = moving(
            len(tracks) / 9, frames=60, fps=30, software="other", face_confidence=gaps
        )
    tracks["s0_rest.nc"] = moving(1, fps=12.5)
    study = run(tracks, design)
    assert "under 20 Hz" in study.clips.set_index("file")["excluded"]["s0_rest.nc"]
    for what in ("coverage", "frame rate", "tracker"):
        assert any(f"Levels of condition differ in {what}" in flag for flag in study.warnings)


def test_photos_are_analysed_by_their_signals_and_tools_stay_apart(run):
    tracks, design = planted(scored)
    tracks["s0_rest.nc"] = scored(0.9, software="B")
    study = run(tracks, design, figures=True)
    clips = study.clips.set_index("file")
    assert np.isnan(clips["AU06"]["s0_rest.nc"])
    assert clips["AU06 (B, p)"]["s0_rest.nc"] == pytest.approx(0.9)
    assert "another tool" in clips["excluded"]["s0_rest.nc"]
    tests = study.tables["tests"]
    assert (list(tests["outcome"]), list(tests["n"])) == (["AU06", "AU12"], [11, 11])
    assert tests["p_holm"].min() == pytest.approx(2 * tests["p"].min())


def test_scales_stay_apart_beside_movement_too(run):
    tracks = {
        name: moving(1, signals={family: scored(0.4, frames=40)["action_units"]})
        for name, family in (("a.nc", "action_units"), ("b.nc", "action_unit_intensity"))
    }
    study = run(tracks)
    assert study.tables["descriptives"].set_index("outcome")["n"][["E_face", "AU06"]].tolist() == [
        2,
        1,
    ]
    assert any("another tool or scale" in warning for warning in study.warnings)


def test_outcomes_are_chosen_by_name(run):
    tracks, design = planted(
        lambda v: scored(v, frames=20, name="action_unit_intensity"), subjects=3
    )
    assert (
        run(tracks, design, outcomes=["au12"])
        .findings[0]
        .startswith("action_unit_intensity_AU12 was higher in condition rest")
    )
    with pytest.raises(UsageError, match="AU06"):
        run(tracks, design, outcomes=["AU99"])


def test_blink_rate_counts_blinks_a_minute(run):
    tracks = moving(1, frames=150)
    (upper, lower), position = np.transpose(DOG.lids), tracks["position"].values
    for frame in (20, 21, 70, 71, 120):
        position[frame, :, upper] = position[frame, :, lower]
    study = run({"a.nc": tracks}, outcomes=["blink_rate", "head_pose"], figures=True)
    assert study.clips["blink_rate"][0] == pytest.approx(3 / 6 * 60)


def test_a_covariate_and_a_written_formula(run):
    tracks, design = planted()
    design["age"] = design["subject"].str[1].astype(int) + 1
    study = run(tracks, design, formula="log(E_left_ear) ~ Condition * age")
    expected = mien.stats.mixed_model(study.clips, "log(E_left_ear) ~ condition * age", centre=True)
    assert study.tables["tests"]["p"].tolist() == pytest.approx(expected.anova["p"].tolist())
    assert "Slope" in study.findings[1]


def test_reruns_are_equal_and_keep_what_the_user_changed(run, tmp_path):
    tracks, out = {"a.nc": moving(1), "b.nc": moving(2, faces=2)}, tmp_path / "out"

    def contents():
        return {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}

    run(tracks, figures=True)
    first = contents()
    sheet = pd.read_csv(out / "design.csv", dtype=str, keep_default_na=False)
    assert sheet[["file", "individual"]].values.tolist() == [
        ["a.nc", ""],
        ["b.nc", "1"],
        ["b.nc", "2"],
    ]
    run(tracks, figures=True)
    assert contents() == first
    (out / "design.csv").write_text("filled in")
    (out / "clips.csv").write_text("annotated")
    assert "clips.kept-1.csv" in run(tracks).warnings[-1]
    assert (out / "design.csv").read_text() == "filled in"
    assert (out / "clips.kept-1.csv").read_text() == "annotated"


def test_the_papers_files_from_the_command_line(paper_clips, shared, tmp_path, capsys):
    expected = pd.read_csv(shared / "data/study/expected_dynamics.csv")[::12]
    (tmp_path / "broken.csv").write_text("frame_count,time_sec,id,conf,landmarks\n")
    design = pd.concat([expected.iloc[:, :4], pd.DataFrame({"file": ["broken"], "subject": "x"})])
    design.to_csv(tmp_path / "design.csv", index=False)
    files = [str(paper_clips / name) for name in expected["file"]]
    options = [
        "--design",
        str(tmp_path / "design.csv"),
        "--out",
        str(tmp_path / "out"),
        "--jobs",
        "1",
    ]
    assert main(["run", *files, *options]) == 2
    assert not (tmp_path / "out").exists()
    assert main(["run", *files, str(tmp_path / "broken.csv"), *options]) == 1
    assert "broken.csv" in capsys.readouterr().err
    clips = pd.read_csv(tmp_path / "out/clips.csv").set_index("file")
    assert clips["excluded"]["broken.csv"].startswith("failed")
    found = (
        clips.reset_index().set_index("file", drop=False).loc[expected["file"], expected.columns]
    )
    pd.testing.assert_frame_equal(
        found.set_axis(expected.index), expected, check_dtype=False, rtol=1e-5
    )
    assert len(list((tmp_path / "out/tracks").glob("*.nc"))) == len(expected)


def test_a_run_in_which_every_input_fails_still_reports(tmp_path):
    (tmp_path / "a.csv").write_text("not tracks")
    (tmp_path / "design.tsv").write_text("file\tsubject\tgroup\na\tx\ty\n")
    for design in (None, tmp_path / "design.tsv"):
        study = run_study([tmp_path / "a.csv"], tmp_path / "out", design=design)
        assert "failed: " in study.report.read_text("utf-8")


def test_only_the_clip_table_holds_a_design_column_that_the_analysis_does_not_use(run, tmp_path):
    tracks, design = planted(subjects=3)
    design = design.assign(phone="tel 0" + design["subject"], age=[1, 1, 2, 2, 4, 4])
    study = run(tracks, design, factors=["age"])
    assert study.unused == ["phone"]
    written = {p.name: p.read_bytes() for p in (tmp_path / "out").rglob("*.*")}
    assert [
        name for name, content in written.items() if b"tel 0" in content or b"phone" in content
    ] == ["clips.csv"]
    assert study.tables["subjects"]["age"].tolist() == [1, 2, 4]


def test_previews_hold_the_analysed_stretches_and_go_with_their_clip(run, tmp_path):
    tracks = {"a.mp4": moving(1, frames=100), "b.mp4": moving(1, frames=20)}
    previews = tmp_path / "out/previews"
    run(tracks)
    assert frames_in(previews / "a.mp4.mp4") == pytest.approx(range(100), abs=2)
    times = {"start": [1, 3], "end": [1.6, 3.2], "exclude": ["1.2-1.4", ""]}
    run(tracks, {"file": "a", "subject": "rex", **times})
    expected = [*range(25, 30), *[-10] * 6, *range(36, 41), *range(75, 81)]
    assert frames_in(previews / "a.mp4.mp4") == pytest.approx(expected, abs=2)
    assert [path.name for path in previews.glob("*.mp4")] == ["a.mp4.mp4"]
    run(tracks, previews=False)
    assert not list(previews.glob("*.mp4"))


def test_errors_are_read_first_and_name_no_folder(tmp_path):
    mien.write(moving(1), tmp_path / "rex.nc")
    (tmp_path / "out/tracks").mkdir(parents=True)
    (tmp_path / "out/tracks/rex.nc.nc").write_text("my notes")
    study = run_study([tmp_path / "rex.nc", tmp_path / "gone.nc"], tmp_path / "out")
    assert study.warnings == ["Could not be read, and left out: gone.nc, rex.nc."]
    assert "in the way" in study.report.read_text("utf-8")
    files = (tmp_path / "out").rglob("*.*")
    assert not [path for path in files if tmp_path.name.encode() in path.read_bytes()]


@pytest.mark.parametrize("fps", [25, 30, 60])
def test_exclude_takes_out_exactly_its_stretches(run, fps):
    time = np.arange(4 * fps + 1) / fps
    wild = (time > 1) & (time <= 2)
    tracks = {"a.nc": moving(np.where(wild, 9, 25 / fps), frames=len(time), fps=fps)}
    clip = run(tracks, {"file": ["a"], "subject": "rex", "exclude": "1,01-1,99"}).clips.iloc[0]
    calm = run({"a.nc": moving(25 / fps, frames=len(time), fps=fps)}).clips.iloc[0]
    assert clip[["steps", "coverage"]].tolist() == pytest.approx([75, 1])
    assert clip["duration"] == pytest.approx(3)
    both = ["E_left_ear", "D_face"]
    assert clip[both].tolist() == pytest.approx(calm[both].tolist(), rel=0.03)


def test_events_coded_in_slow_motion_are_found_in_real_time(tmp_path):
    mien.write(moving(1, frames=100, attrs={"slowed": 4}), tmp_path / "rex.mp4.nc")
    (tmp_path / "coded.csv").write_text("file,subject,behavior,start,end\nrex.mp4,Rex,rest,4,12\n")
    clips = run_study(tmp_path, tmp_path / "out", events=tmp_path / "coded.csv").clips
    assert clips[["start", "end"]].values.tolist() == [[1, 3]]


def test_exclude_holds_for_signals_too(run):
    tracks = scored(0.2, frames=50)
    tracks["action_units"][10:21] = 1
    design = {"file": ["a", "b"], "subject": ["x", "y"], "exclude": ["0.4-0.8", "0-end"]}
    clips = run({"a.nc": tracks, "b.nc": tracks}, design).clips
    assert clips[["AU06", "frames"]].values[0].tolist() == pytest.approx([0.2, 39])
    assert clips["excluded"].tolist() == ["", "the design excludes every frame"]


def test_rows_of_one_clip_are_never_counted_twice_in_silence(run):
    def study_of(**columns):
        return run({"a.nc": moving(1, frames=100)}, {"file": "a", "subject": "rex", **columns})

    overlapping = study_of(start=[0, 1], end=[2, 3])
    assert overlapping.clips["observation"].tolist() == [1, 1]
    assert "count as one observation: a.nc" in overlapping.warnings[0]
    apart = study_of(start=[0, 2], end=[1, 3])
    assert apart.clips["observation"].tolist() == [1, 2]
    assert "count as separate observations: a.nc" in apart.warnings[0]
    assert not study_of(start=[0, 2], end=[1, 3], trial=[1, 2]).warnings
    both = study_of(start=[0, 0.1], end=[3, 3], condition=["rest", "play"])
    assert both.clips["excluded"].str.contains("another subject or condition").all()


def test_stored_measures_never_outlive_an_edit_of_the_points(run):
    tracks = moving(1)
    tracks = tracks.assign(measures=mien.face_measures(tracks), head_pose=mien.head_pose(tracks))
    before = run({"a.nc": tracks}).clips["eye_opening"][0]
    tracks["position"].values[:, 1, [lower for _, lower in DOG.lids]] += 5
    assert run({"a.nc": tracks}).clips["eye_opening"][0] == pytest.approx(before + 5, abs=0.5)


def test_terms_are_explained_once_and_long_levels_stay_apart(run, tmp_path):
    tracks, design = planted(subjects=4)
    design["group"] = np.repeat(["a", "b"], 4)
    design["condition"] = (
        "thirty minutes after the owner has left the room, then " + design["condition"]
    )
    html = run(tracks, design, figures=True).report.read_text("utf-8")
    for term in ("coverage", "steps", "abs_yaw", "group:condition"):
        assert html.count(f"<strong>{term}</strong>: ") == 1
    regions = (tmp_path / "out/figures/regions.svg").read_text("utf-8")
    assert re.findall(r"condition \u2026(\w+)", regions) == ["play", "rest"]


@pytest.fixture
def page():
    browser_path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser_path:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=browser_path, args=flags)
        page = browser.new_page()
        page.set_default_timeout(120_000)
        yield page
        browser.close()


def test_the_report_in_a_browser(run, tmp_path, page):
    tracks, design = planted(subjects=3)
    lost = np.where(np.arange(100) == 60, np.nan, 1)[:, None]
    size = {"width": 320, "height": 300}
    tracks["s0_play #1.mp4"] = moving(2.0, frames=100, face_confidence=lost, attrs=size)
    design = design.assign(start=["1", *[""] * 5], exclude=["3-3.2", *[""] * 5])
    del tracks["s0_play.nc"]
    design = design.replace(
        {"s0_play.nc": "s0_play #1", "s0": "<script>", "s1": "=1+1", "rest": "</script>$x^$ 犬"}
    )
    study = run(tracks, design, figures=True)
    assert ",'=1+1," in (tmp_path / "out/clips.csv").read_text("utf-8")
    for svg in re.findall(r"image/svg\+xml;base64,([^\"]+)", study.report.read_text("utf-8")):
        assert not list(ElementTree.fromstring(base64.b64decode(svg)).iterfind(".//{*}script"))

    faults, requests = [], []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(study.report.as_uri())
    assert "subject <script>" in page.inner_text("#player-facts")
    assert "=1+1" in page.text_content("#sample")

    def drawn():
        return page.evaluate("[...document.querySelectorAll('canvas')].map(c => c.toDataURL())")

    for clip, has_video, later in (("0", True, r"1\.[3-9]|[2-9]"), ("1", False, r"0\.[3-9]|[1-9]")):
        page.select_option("#player-list", clip)
        before = drawn()
        page.click("#player-play")
        page.locator("#player-time", has_text=re.compile(f"^({later})")).wait_for()
        assert all(now != then for now, then in zip(drawn(), before, strict=True))
        assert page.is_visible("#player-video") == has_video
        if has_video:
            page.evaluate(
                "b => b.textContent == 'Pause' && b.click()", page.query_selector("#player-play")
            )
            drawn_at = float(page.inner_text("#player-time").split()[0])
            assert page.evaluate("document.querySelector('video').currentTime") == pytest.approx(
                drawn_at - 1, abs=0.01
            )

    page.click("#clip-table a >> nth=0")
    for time, reason in (("2", "Measured"), ("2.4", "no face"), ("3.1", "excluded in the design")):
        page.fill("#player-seek", time)
        assert reason in page.inner_text("#player-reason")
    page.click(".spotted a[title^='s2_play'] >> nth=0")
    assert page.inner_text("#player-title") == "s2_play.nc"
    page.fill("#player-filter", "s1_rest")
    assert page.inner_text("#player-title") == "s1_rest.nc"
    page.fill("#player-filter", "")
    for _ in range(2):
        page.click("#clip-table th >> text=E_face")
    by_size = study.clips.sort_values("E_face", ascending=False)["file"].tolist()
    assert page.locator("#clip-table a").all_inner_texts() == by_size

    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1000})  # A4, within its margins
    edges = page.evaluate("[...document.querySelectorAll('table')].map(t => t.offsetWidth)")
    assert min(edges) > 0
    assert max(edges) <= 688
    assert faults == []
    assert all(url.startswith(((tmp_path / "out").as_uri(), "data:")) for url in requests)

    page.emulate_media(media="screen")
    page.goto(shutil.copy(study.report, tmp_path / "alone.html").as_uri())
    page.locator("#player-missing", has_text="The video is missing").wait_for()
    assert page.locator("a:not([href^='#'])").count() == 0


def test_movement_too_small_to_tell_from_noise_is_not_tested(run):
    study = run(*planted(lambda size: moving(size / 4)))
    assert study.clips["E_face"].max() < 0.05
    assert "E_face" not in set(study.tables["tests"]["outcome"])
    assert p_of(study, "E_left_ear", "condition") < 0.001
