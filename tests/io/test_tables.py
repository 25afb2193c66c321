import datetime

import pandas as pd
import pytest

from mien.core.errors import InputError
from mien.io.tables import read_table, write_csv

CLEAN = "file,subject,age\na.mp4,007,1.5\nb.mp4,Zoë,2\n"


def table(tmp_path, text, encoding="utf-8", **options):
    path = tmp_path / "design.csv"
    path.write_bytes(text.encode(encoding))
    return read_table(path, **{"required": ["file", "subject"], **options})


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN.replace(",", "\t").replace("\n", "\r\n"), "utf-16"),
        (CLEAN.replace("\n", "\r"), "utf-8"),
        ("sep=;\nfile;subject;age\na.mp4;007;1,5\nb.mp4;Zoë;2\n", "utf-8"),
        (
            'My study, 2026\n,,\n File , SUBJECT,Age,\n\na.mp4 , "007",1.5,\n,,\nb.mp4,Zoë,2',
            "utf-8",
        ),
        (CLEAN.replace("b.mp4", "# a note\nfile,subject,age\nb.mp4"), "utf-8"),
        (',file,subject,age\n1,a.mp4,007,"1,5"\n2,b.mp4,Zoe\u0308\xa0,2\n', "utf-8"),
    ],
)
def test_variants_read_as_the_clean_table(tmp_path, text, encoding):
    found = table(tmp_path, text, encoding)
    assert found.cells[["file", "subject"]].values.tolist() == [["a.mp4", "007"], ["b.mp4", "Zoë"]]
    assert found.numbers("age").tolist() == [1.5, 2]


def test_workbook_cells_become_text_with_their_row_numbers(tmp_path):
    book = pytest.importorskip("openpyxl", reason="needs openpyxl, from the test extra").Workbook()
    book.active.append(["Notes come first"])
    sheet = book.create_sheet()
    for row in (["Title"], [], ["File", "Subject", "end"], [12, "007", 1.5]):
        sheet.append(row)
    sheet.append(["b", None, datetime.time(0, 1, 30)])
    sheet.merge_cells("B4:B5")
    book.save(tmp_path / "design.xlsx")
    cells = read_table(tmp_path / "design.xlsx", required=["file"]).cells
    assert cells.reset_index().values.tolist() == [
        [4, "12", "007", "1.5"],
        [5, "b", "007", "00:01:30"],
    ]
    book.create_sheet().append(["file"])
    book.save(tmp_path / "design.xlsx")
    with pytest.raises(InputError, match="keep one"):
        read_table(tmp_path / "design.xlsx", required=["file"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,dog\na,b\n", 'no column "subject"; row 1 has "file", "dog"'),
        ("file,subject,Subject\na,b,c\n", '2 columns are named "subject"'),
        ("file,subject,age\na,b,1,5\n", "row 2: more cells than the header"),
        ('file,subject,age\na,"b,1\nc,d,2\n', "never closed"),
        ("file,subject,age\n\na,b,two\n", 'row 3: age is "two"'),
        ('file,subject,age\na,b,"1,234"\n', "decimal or thousands"),
        ("file;subject;age\na;b;1.234\nc;d;2,5\n", "decimal or thousands"),
        (",,\n\n", "empty"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        table(tmp_path, text).numbers("age")


def test_a_guarded_formula_reads_back_as_it_was(tmp_path):
    write_csv(pd.DataFrame({"file": ["=1+1", "'tis"], "subject": "rex"}), tmp_path / "out.csv")
    assert list(read_table(tmp_path / "out.csv").cells["file"]) == ["=1+1", "'tis"]
