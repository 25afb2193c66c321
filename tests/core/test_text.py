import pytest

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
