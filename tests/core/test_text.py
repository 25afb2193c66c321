import pytest

from mien.core.errors import InputError
from mien.core.files import read_text


@pytest.mark.parametrize(
    ("name", "legacy"),
    [("'=1+1", "ascii"), ("Hélène", "cp1252"), ("Señor ñu", "cp1252"), ("冰琅蝶扣", "utf-8")],
)
def test_short_tables_keep_their_letters(tmp_path, name, legacy):
    text = f"file;subject\na.mp4;{name}\n"
    for encoding in (legacy, "utf-8", "utf-8-sig", "utf-16"):
        (tmp_path / "a.csv").write_bytes(text.encode(encoding))
        assert read_text(tmp_path / "a.csv") == text


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_valid_utf8_is_never_taken_for_anything_else(tmp_path, mark):
    for name in ("柴犬", "秋田", "Шарик", "Ã", "é"):
        text = "file,group\n" + f"clip_0.mp4,{name},rest,0,30\n" * 12
        (tmp_path / "a.csv").write_bytes((mark + text).encode())
        assert read_text(tmp_path / "a.csv") == text


@pytest.mark.parametrize(
    ("name", "legacy"), [("Шарик", "cp1251"), ("柴犬 秋田", "cp932"), ("柴犬", "gbk")]
)
def test_other_older_encodings_are_refused_and_not_garbled(tmp_path, name, legacy):
    (tmp_path / "a.csv").write_bytes(f"file,subject\na.mp4,{name}\n".encode(legacy))
    with pytest.raises(InputError, match=r"a\.csv.*UTF-8"):
        read_text(tmp_path / "a.csv")
