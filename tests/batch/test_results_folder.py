import subprocess
import sys
from pathlib import Path

import pytest

import mien
from mien.batch.inputs import Input
from mien.batch.results_folder import claimed, remove_drawn, without_folders, write_drawn

REX = Input(Path("rex.mp4"), "day 1/rex.mp4")


def test_a_busy_folder_is_refused_until_its_run_is_killed(tmp_path):
    code = (
        "import sys, filelock\n"
        "with filelock.FileLock(sys.argv[1]):\n    print(flush=True), sys.stdin.read()"
    )
    with claimed(tmp_path / "tracks"):
        (lock,) = (tmp_path / "tracks").glob("*lock")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, lock], **pipes) as other:
        other.stdout.readline()
        with pytest.raises(mien.UsageError, match="another mien run"):
            mien.detect_all("gone.nc", tmp_path / "tracks")
        with pytest.raises(mien.UsageError, match="another mien run"):
            mien.study.run_study("gone.nc", tmp_path)
        other.kill()
    assert len(mien.detect_all("gone.nc", tmp_path / "tracks")) == 1


def draw(folder, content, key="same"):
    return write_drawn(folder, REX, lambda path: path.write_bytes(content), key=key)


def test_a_drawing_is_made_again_only_for_a_new_key(tmp_path):
    assert draw(tmp_path, b"one") == draw(tmp_path, b"two") == tmp_path / "day 1/rex.mp4.mp4"
    assert draw(tmp_path, b"two").read_bytes().startswith(b"one")
    assert draw(tmp_path, b"two", key="new").read_bytes().startswith(b"two")
    assert remove_drawn(tmp_path, keep=()) == []
    assert not list(tmp_path.iterdir())


def test_what_the_user_edited_or_renamed_is_neither_replaced_nor_removed(tmp_path):
    first = draw(tmp_path, b"one")
    (tmp_path / "best.mp4").write_bytes(first.read_bytes())
    first.write_bytes(edited := b"cut" + first.read_bytes()[3:])
    assert draw(tmp_path, b"two").name == "rex.mp4.2.mp4"
    (message,) = remove_drawn(tmp_path, keep=())
    assert "best.mp4" in message
    assert sorted(path.name for path in tmp_path.rglob("*.mp4")) == ["best.mp4", "rex.mp4.mp4"]
    assert first.read_bytes() == edited


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("/Users/Ann Lee/out/rex.nc: in the way", "rex.nc: in the way"),
        ("[Errno 13] Denied: '/home/ann/a.mp4'", "[Errno 13] Denied: 'a.mp4'"),
        (r'{"file": "C:\\Users\\ann\\a.h5", "n": 1}', '{"file": "a.h5", "n": 1}'),
        (r"see \\server\lab\a.csv and D:/b/c.csv", "see a.csv and c.csv"),
        ("/tmp/a.mp4 or /tmp/b.mp4", "a.mp4 or b.mp4"),
        ("day 1/rex.mp4, left / right per 1/25 s, https://example.org/a", None),
    ],
)
def test_absolute_paths_lose_their_folders(text, left):
    assert without_folders(text) == (left or text)
