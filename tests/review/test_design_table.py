import zipfile

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.styles import PatternFill

import mien
from mien.batch.runner import Batch
from mien.core.errors import InputError
from mien.io.workbook import Sheet
from mien.review.design_table import design_grid, save_design
from mien.review.server import Api
from mien.review.session import Session
from mien.simulate.portraits import example_tracks
from mien.study import run_study

ROWS = [["Pilot"], [], ["Video", "Dog", "End", "Kg"], ["a", "007", 2, 8.5], [], ["b", "Bo", 1, 9]]


def workbook():
    book = openpyxl.Workbook()
    book.active.append(["signed", "=COUNTA(Dogs!B:B)"])
    sheet = book.create_sheet("Dogs")
    for row in ROWS:
        sheet.append(row)
    return book, sheet


def parts_of(path):
    with zipfile.ZipFile(path) as book:
        return {name: book.read(name) for name in book.namelist()}


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workbook")
    for name in "ab":
        mien.write(example_tracks(), folder / f"in/{name}.nc")
    workbook()[0].save(design := folder / "design.xlsx")
    run_study(folder / "in", folder / "out", design=design, batch=Batch(jobs=1))
    return Session(folder / "out")


def type_into(session, cells, more_rows=()):
    grid = design_grid(session)
    rows = [[*row, ""] for row in (grid["header"], *grid["rows"])] + list(more_rows)
    for (row, column), text in cells.items():
        rows[row][column] = text
    save_design(session, grid["version"], rows)


def test_typing_into_a_workbook_changes_those_cells_and_nothing_else(session):
    (book, sheet), path = workbook(), session.call.design
    sheet["B4"].fill, sheet["B4"].comment = PatternFill("solid", "FFFF00"), Comment("shy", "Ann")
    sheet["C6"].number_format = "mm:ss"
    (chart := BarChart()).add_data(Reference(sheet, 4, 4, 4, 6))
    sheet.add_chart(chart)
    book.save(path)
    path.with_name("design.xlsx.before-review").unlink(missing_ok=True)
    before = parts_of(path)
    with pytest.raises(InputError, match="would not hold that"):
        type_into(session, {(1, 1): "a\x0bb"})

    added = ["b", "Zo\u00eb <&>", "", "0171", "0-1"]
    type_into(session, {(0, 4): "Exclude", (1, 1): "=1+1", (1, 3): "8.75"}, [added])
    type_into(session, {(3, 2): "1.5"})
    sheet = openpyxl.load_workbook(path)["Dogs"]
    assert list(sheet.values)[2:] == [
        ("Video", "Dog", "End", "Kg", "Exclude"),
        ("a", "=1+1", 2, 8.75, None),
        (None,) * 5,
        ("b", "Bo", "1.5", 9, None),
        tuple(cell or None for cell in added),
    ]
    assert (sheet["B4"].data_type, sheet["B4"].fill.fgColor.rgb) == ("s", "00FFFF00")
    changed = [name for name, part in parts_of(path).items() if part != before.pop(name)]
    assert (changed, before) == (["xl/worksheets/sheet2.xml", "xl/workbook.xml"], {})
    assert b"007" in b"".join(parts_of(path.with_name("design.xlsx.before-review")).values())
    type_into(session, {(3, 2): "soon"})
    (problem,) = (own for own in design_grid(session)["problems"] if "soon" in own["text"])
    assert (problem["row"], problem["column"]) == (6, 2)


def test_a_cell_that_a_formula_reads_is_left_to_the_spreadsheet(session):
    (book, sheet), path = workbook(), session.call.design
    sheet["C4"] = "=D4/4"
    book.save(path)
    before = path.read_bytes()
    with pytest.raises(InputError, match="only in your spreadsheet"):
        type_into(session, {(1, 3): "10"})
    assert path.read_bytes() == before
    type_into(session, {(0, 4): "individual", (1, 4): "1"})
    assert list(openpyxl.load_workbook(path)["Dogs"].values)[3] == ("a", "007", "=D4/4", 8.5, 1)


@pytest.mark.parametrize(
    ("cell", "fixed"),
    [
        (None, ""),
        ("=LOG10($D4)", "BDE"),  # B is read by the other sheet, which this formula might read
        ('=IF(SUM(C4:D4), "A1", 0)', "BCDE"),
        ('=INDIRECT("A4")', "ABCDEF"),
        ("=Table1[[#This Row],[Kg]]", "ABCDEF"),
        ("merged", "E"),
    ],
)
def test_which_columns_are_fixed(tmp_path, cell, fixed):
    book, sheet = workbook()
    sheet["E4"] = cell
    sheet.merge_cells("E4:E6" if cell == "merged" else "A1:D1")
    book.save(tmp_path / "design.xlsx")
    columns = Sheet(tmp_path / "design.xlsx", "Dogs").fixed_columns(2)
    assert "".join(name for n, name in enumerate("ABCDEF") if n in columns) == fixed


def test_opening_the_report_ends_blind_review(session, monkeypatch):
    monkeypatch.setattr("mien.review.server.open_in_browser", (opened := []).append)
    assert Api(Session(session.out)).open_report({})["revealed"]
    assert opened == [(session.out / "report.html").as_uri()]
