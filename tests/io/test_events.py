import gzip
import json

import numpy as np
import pandas as pd
import pytest

from mien import InputError, UsageError, read_events
from mien.io.events import COLUMNS

SHORT, LONG = "video_test_25fps_180s.mp4", "video_test_25fps_360s.mp4"


@pytest.fixture
def boris(shared):
    return shared / "data/formats/boris"


def observation(boris, name, **options):
    events = read_events(boris / "test.boris", **options)
    return events[events["observation"] == name].reset_index(drop=True)


@pytest.mark.parametrize("layout", ["aggregated", "tabular"])
def test_both_exports_equal_the_project(boris, layout):
    events = read_events(boris / f"boris9_{layout}_modifiers.tsv")
    assert events[COLUMNS[:7]].iloc[-1].tolist() == [
        "modifiers",
        SHORT,
        "",
        "r",
        "None",
        30.425,
        40.825,
    ]
    assert events.loc[0, ["start", "end"]].tolist() == [8.475, 8.475]
    pd.testing.assert_frame_equal(events, observation(boris, "modifiers"))


def test_old_tabular_export_equals_the_project(boris):
    events = read_events(boris / "test_export_events_tabular.csv")
    assert events.loc[3, ["subject", "start", "end"]].tolist() == ["subject2", 38.425, 46.1]
    pd.testing.assert_frame_equal(events, observation(boris, "observation #1"))


def test_chained_videos_have_their_own_times(boris):
    event = observation(boris, "observation #2").iloc[6]
    assert event[["file", "start", "end", "coded_start"]].tolist() == [LONG, 47.805, 73.53, 227.765]


def test_old_export_of_chained_videos_gives_no_time_that_it_cannot_know(boris, caplog):
    path = boris / "test_export_aggregated_events_test_full_1.tsv"
    events = read_events(path)
    assert events.loc[0, ["file", "start", "end"]].tolist() == [SHORT, 1.8, 8.125]
    assert events["start"].isna().tolist() == (events["file"] == LONG).tolist()
    assert LONG in caplog.text
    placed = read_events(path, durations={SHORT: 179.96, LONG: 359.96})
    pd.testing.assert_frame_equal(placed, observation(boris, "observation #2"))


def test_second_camera_is_shifted_by_its_offset(boris):
    events = observation(boris, "offset positif", player=2)
    assert events.loc[0, ["file", "start"]].tolist() == [SHORT, 2.425]


def test_a_state_that_never_stops_has_no_end(boris, caplog):
    assert observation(boris, "live not paired")["end"].isna().sum() == 1
    assert "never stops" in caplog.text


def test_offset_is_removed_and_a_state_is_split_between_videos(tmp_path):
    entry = {
        "file": {"1": ["C:\\a.mp4", "C:\\b.mp4"]},
        "time offset": 100,
        "media_info": {"length": {"C:\\a.mp4": 10, "C:\\b.mp4": 10}},
        "events": [[108, "rex", "sit", "", ""], [113, "rex", "sit", "", ""]],
    }
    ethogram = {"0": {"code": "sit", "type": "State event"}}
    project, export = tmp_path / "p.boris", tmp_path / "e.csv"
    project.write_text(json.dumps({"behaviors_conf": ethogram, "observations": {"o": entry}}))
    export.write_text(
        "Observation id,Source,Time offset (s),Media duration (s),Subject,Behavior,Start (s),"
        "Stop (s)\no,player #1:C:\\a.mp4;C:\\b.mp4,100,10.000;10.000,rex,sit,108,113\n"
    )
    for path in (project, export):
        rows = read_events(path)[["file", "start", "end"]].to_numpy().tolist()
        assert rows == [["C:/a.mp4", 8, 10], ["C:/b.mp4", 0, 3]]


def test_a_typed_table_is_read(tmp_path):
    path = tmp_path / "events.csv"
    path.write_text("My events\n\nFile;Behaviour;Start;End\na.mp4;treat;1,5;4\nb.mp4;bark;2;\n")
    events = read_events(path)
    assert events["file"].tolist() == ["a.mp4", "b.mp4"]
    np.testing.assert_array_equal(events[["start", "end"]], [[1.5, 4], [2, 2]])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("e.csv", "Time,Behavior,Status\n1,sit,START\n", "never stops"),
        ("e.csv", "Time,Behavior,Status\n1,sit,STOP\n", "out of turn"),
        ("e.csv", "behavior,start,end\nsit,5,2\n", "row 2"),
        ("e.csv", "behavior,note\nsit,x\n", "no column"),
        ("e.csv", "Time,Behavior\n1,sit\n2.5,\n", "row 3: needs a time and a behavior"),
        ("e.csv", "behavior,start,Start\nsit,1,2\n", '2 columns are named "start"'),
        ("e.tsv", "behavior\tstart\nsit\t8,475\n", "decimal or thousands"),
        ("e.csv", "behavior,start,end\nsit,1,2\nSit,4,\n", 'row 3: "Sit" has no end'),
        ("e.csv", "behavior,start,End (ms)\nsit,1,2000\n", '"end_ms" must be end or duration'),
        ("e.csv", "behavior,start,coder\nsit,1,Ann\nsit,1.2,Bob\n", "row 3: a second coder"),
        ("e.boris.gz", "not zipped", "damaged"),
        ("e.boris", '{"observations": {', "damaged"),
    ],
)
def test_bad_events_name_the_file_and_the_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_events(tmp_path / name)


PROJECT = {
    "behaviors_conf": {"0": {"code": "sit", "type": "State event"}},
    "observations": {
        "o": {"file": {"1": ["a.mp4"]}, "events": [[1, "", "sit", ""], [3, "", "sit", ""]]}
    },
}
EXPORT = "Observation id\tSource\tMedia duration (s)\tBehavior\tBehavior type\tStart (s)\tStop (s)"


def spans(path, text=None):
    if text:
        path.write_text(text)
    return read_events(path)[["file", "behavior", "start", "end"]].fillna(-1).values.tolist()


def test_a_compressed_project(tmp_path):
    (tmp_path / "p.boris.gz").write_bytes(gzip.compress(json.dumps(PROJECT).encode()))
    assert spans(tmp_path / "p.boris.gz") == [["a.mp4", "sit", 1, 3]]


def test_boris_times_with_decimal_commas_are_no_thousands(tmp_path):
    text = f"{EXPORT}\no\tplayer #1:a.mp4;b.mp4\t5,000;9,000\tsit\tSTATE\t8,475\t10,000\n"
    assert spans(tmp_path / "e.tsv", text) == [["b.mp4", "sit", 3.475, 5]]


def test_one_sure_decimal_comma_settles_a_typed_table(tmp_path):
    text = "behavior\tstart\tend\nsit\t8,475\t9,5\n"
    assert spans(tmp_path / "e.tsv", text) == [["", "sit", 8.475, 9.5]]


@pytest.mark.parametrize(("files", "start"), [("a", 1750000005), ("a;b", 1750000005), ("a;b", 40)])
def test_events_on_a_clock_that_the_export_lacks_keep_their_file(tmp_path, caplog, files, start):
    row = f"o\tplayer #1:{files}\t30;30\tsit\tSTATE\t{start}\t{start + 5}\ta"
    assert spans(tmp_path / "e.tsv", f"{EXPORT}\tMedia file name\n{row}") == [["a", "sit", -1, -1]]
    assert ".boris project" in caplog.text


def test_bins_of_time_become_states_and_other_times_stay_points(tmp_path):
    bins = "".join(f"{n / 2},,{name}\n" for n, name in enumerate(["", "sit", "sit", "", "run"]))
    assert spans(tmp_path / "e.csv", f"Time,Place,Behaviour\n{bins}") == [
        ["", "sit", 0.5, 1.5],
        ["", "run", 2, 2.5],
    ]
    barks = spans(tmp_path / "e.csv", "Time,Behaviour\n1,bark\n2,bark\n3,bark\n")
    assert barks == [["", "bark", time, time] for time in (1, 2, 3)]


def test_columns_that_are_not_needed_may_clash(tmp_path):
    text = "Behavior,Start,Stop,Note,note\nsit,1,2,a,b\n"
    assert spans(tmp_path / "e.csv", text) == [["", "sit", 1, 2]]


@pytest.mark.parametrize("option", [{"player": 2}, {"durations": {"a.mp4": 9}}])
def test_options_that_cannot_apply_are_refused(tmp_path, option):
    for name, text in {"p.boris": json.dumps(PROJECT), "e.csv": "behavior,start\nsit,1\n"}.items():
        (tmp_path / name).write_text(text)
        with pytest.raises(UsageError, match=next(iter(option))):
            read_events(tmp_path / name, **option)


@pytest.mark.parametrize(
    "text",
    [
        "Filename,Dog,Behaviour,Onset,Offset\na.mp4,7,sit,61.5,64",
        "Clip,Animal,Event,Start time (s),End time (s)\na.mp4,7.0,sit,61.5 s,64 s",
        "file,subject,behavior,start,duration\na.mp4,7,sit,1:01.5,2.5",
        "file,subject,behavior,time,duration,status\na.mp4,7,sit,0:01:01.5,0:02.5,checked",
        "file,subject,behavior,time,status,start time\na.mp4,7,sit,61.5,START,9:30\n"
        "a.mp4,7,sit,64,STOP,9:30",
    ],
)
def test_a_state_is_the_same_however_its_table_was_typed(tmp_path, text):
    assert spans(tmp_path / "e.csv", text) == [["a.mp4", "sit", 61.5, 64]]
    assert read_events(tmp_path / "e.csv")["subject"].tolist() == ["7"]
