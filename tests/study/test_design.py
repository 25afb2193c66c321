import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from mien.batch.inputs import Input
from mien.core.errors import InputError, UsageError
from mien.io.names import InputIndex
from mien.study.design import design_from_events, design_from_pattern, read_design
from mien.study.plan import AnalysisOptions, make_plan
from mien.study.times import parse_stretches

CLEAN = """file,subject,condition,start,end,age
Rex_play.MP4,007,play,0,90.5,1.5
Rex_play.MP4,007,rest,90.5,,1.5
day2/bo.mov,Bo,play,,,3
"""
MESSY = """Study of play;;;;;
;;;;;
 File Name ;SUBJECT;Condition;Start (s);End;Age
rex_play; 007 ;play;0:00;1:30,5;1,5

C:\\videos\\rex_play.mp4;007;rest;90,5;NA;1,5
DAY2\\bo;Bo;Play. ;;;\uff13,0
"""


def inputs(*names):
    return [Input(Path("videos", name), name) for name in names]


FILES = inputs("Rex_play.MP4", "day2/bo.mov")


def design(tmp_path, text, files=FILES):
    (tmp_path / "design.csv").write_text(text, encoding="utf-8")
    return read_design(tmp_path / "design.csv", files)


def test_a_messy_sheet_gives_the_clean_design(tmp_path):
    clean, messy = design(tmp_path, CLEAN), design(tmp_path, MESSY)
    assert clean.problems == messy.problems == []
    assert messy.rows.reset_index(drop=True).equals(clean.rows.reset_index(drop=True))
    assert list(clean.rows["subject"]) == ["007", "007", "Bo"]
    np.testing.assert_equal(clean.rows["end"].to_numpy(), [90.5, np.nan, np.nan])


def test_problems_are_listed_together(tmp_path):
    text = "file,subject,start,end,age\nrex_plai.mp4,a,,,1\nbo,,5,2,2\n"
    text += "Rex_play,b,soon,,x\nRex_play,c,,,3"
    with pytest.raises(UsageError) as caught:
        make_plan(AnalysisOptions(factors=["Age", "sex"]), design(tmp_path, text))
    for problem in (
        'design.csv, row 2: "rex_plai.mp4" is not among the inputs. Did you mean "Rex_play.MP4"?',
        "row 3: subject is empty",
        'row 3: end "2" is not after the start',
        'row 4: start is "soon"',
        'row 5: "Rex_play.MP4" is listed already',
        'row 4: age is "x"',
        'no column "sex"',
    ):
        assert problem in str(caught.value)


def test_a_name_never_matches_by_guess():
    found = inputs("a/rex.mp4", "b/rex.mp4", "b/bo.mp4.nc", "c/max.mp4", "c/max.csv")
    index = InputIndex({entry.name: entry.path for entry in found})
    assert [index.find(name) for name in ("B/Rex", "bo.mp4", "bo", "max.CSV")] == [
        "b/rex.mp4",
        "b/bo.mp4.nc",
        "b/bo.mp4.nc",
        "c/max.csv",
    ]
    for name in ("rex.mp4", "c/max", "a/bo.mp4", "max.mov"):
        with pytest.raises(InputError):
            index.find(name)


def test_minutes_that_a_spreadsheet_took_for_hours_are_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["file", "subject", "end"])
    book.active.append(["bo", "Bo", datetime.time(1, 30)])
    book.save(tmp_path / "design.xlsx")
    assert "in seconds" in read_design(tmp_path / "design.xlsx", FILES).problems[0]


def test_times_in_other_units_are_not_passed_over(tmp_path):
    assert "in seconds" in design(tmp_path, CLEAN.replace("end", "End (min)")).problems[0]


def test_a_pattern_stands_in_for_the_table():
    files = inputs("BT/play_B01_1.mp4", "BT/Play_b01_2_b.csv", "JRT/play_B01_3.mp4.nc", "x.mp4")
    found = design_from_pattern("{group}/{Condition}_{subject}_*", files)
    assert found.rows[["group", "condition", "subject"]].values.tolist() == [
        ["BT", "play", "B01"],
        ["BT", "play", "B01"],
        ["JRT", "play", "B01"],
    ]
    assert found.problems == ['"x.mp4" does not fit the pattern "{group}/{Condition}_{subject}_*"']


def test_only_named_columns_enter_the_model(tmp_path):
    found = design(tmp_path, CLEAN)
    assert str(make_plan(AnalysisOptions(), found).formula) == "~ condition"
    asked = make_plan(AnalysisOptions(["AGE"], reference={"Condition": "REST"}), found)
    assert (str(asked.formula), asked.levels) == (
        "~ condition + age",
        {"condition": ("rest", "play")},
    )
    crossed = make_plan(AnalysisOptions(["factor(age)"]), found)
    assert str(crossed.formula) == "~ condition + age + condition:age"


def test_subjects_that_a_spreadsheet_may_have_split_are_pointed_out(tmp_path):
    assert '"007" and "7"' in design(tmp_path, CLEAN.replace(",Bo,", ",7,")).notes[0]


def test_state_events_become_conditions(tmp_path):
    events = tmp_path / "events.csv"
    events.write_text(
        "file,subject,behavior,start,end\nbo.mov,,play,1,4\nbo.mov,,bark,2,2\nbo.mov,,rest,5,9\n"
    )
    found = design_from_events(events, FILES, design(tmp_path, "file,subject,group\nbo,Bo,BT\n"))
    assert found.rows[["subject", "group", "condition", "start", "end"]].values.tolist() == [
        ["Bo", "BT", "play", 1, 4],
        ["Bo", "BT", "rest", 5, 9],
    ]
    assert found.problems == []
    assert "1 point events" in found.notes[0]
    assert "subject is empty" in design_from_events(events, FILES, None).problems[0]


@pytest.mark.parametrize(
    "cell",
    ["2.5-5; 62-70", "2,5 \u2013 5 s, 1:02-1:10", "0:02.5 to 0:05\n62\u301c70;", "2.5-5,62-70"],
)
def test_stretches_to_exclude_as_people_type_them(cell):
    assert parse_stretches(cell) == [(2.5, 5), (62, 70)]


@pytest.mark.parametrize(
    ("cells", "problem"),
    [
        ("bo,x,,,yes,", 'exclude is "yes"'),
        ("bo,x,,,2027-02-05,", "makes a date"),
        ("bo,x,30,40,2-5,", "outside the row's start and end"),
        ("bo,x,,,,fast", 'fps is "fast"'),
        ("bo,x,0,1,,240\nbo,x,1,2,,120", "240 in another row"),
        ("photo,x,,,,30", "is a picture"),
    ],
)
def test_a_wrong_exclude_or_fps_is_named(tmp_path, cells, problem):
    text = f"file,subject,start,end,Exclude,FPS\n{cells}\n"
    (found,) = design(tmp_path, text, inputs("bo.mov", "photo.jpg")).problems
    assert problem in found


def test_one_row_gives_its_files_rate(tmp_path):
    rows = design(tmp_path, "file,subject,end,fps\nbo,x,1,\nbo,x,2,240\nrex_play,y,,\n").rows
    assert rows["fps"].fillna(0).tolist() == [240, 240, 0]


def test_events_that_name_no_video_say_so(tmp_path):
    (tmp_path / "coded.csv").write_text("behavior,start,end\nrest,1,2\n")
    with pytest.raises(UsageError, match="names no video"):
        design_from_events(tmp_path / "coded.csv", FILES, None)
