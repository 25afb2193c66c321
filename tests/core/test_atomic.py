import errno
from pathlib import Path

import pytest

import mien
from mien.core.files import atomic_path, write_text


@pytest.mark.parametrize(
    ("failure", "raised"),
    [
        (OSError(errno.ENOSPC, "No space left"), mien.MienError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_an_interrupted_write_leaves_the_old_file_and_no_other(tmp_path, failure, raised):
    write_text(tmp_path / "a.csv", "old")
    with pytest.raises(raised), atomic_path(tmp_path / "a.csv") as partial:
        partial.write_text("ne")
        raise failure
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_file_that_excel_holds_open_is_named(tmp_path, monkeypatch):
    def locked(self, target):
        raise PermissionError(errno.EACCES, "Access is denied")

    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(mien.MienError, match=r"clips\.csv.*Excel"):
        write_text(tmp_path / "clips.csv", "new")
