import shutil
from collections import Counter

import pytest

from mien.audit.data import Sampling, list_items, sample
from mien.audit.prompts import load_prompt, pdf_pages
from mien.core.errors import InputError, UsageError


def drawn(source, examples=0, **sampling):
    return sample("d", list_items(source), Sampling(**sampling), examples, source.parent / ".cache")


def test_samples_are_balanced_seeded_and_nested(world):
    data = world.pictures(8)
    (data / "sad/sad0.png").unlink()
    assert set(Counter(item.label for item in drawn(data).items).values()) == {7}
    small = drawn(data, per_class=3).items
    assert small == drawn(data, per_class=5).items[:9]
    assert small != drawn(data, per_class=3, seed=1).items


def test_a_broken_picture_is_reported_and_replaced(world):
    data = world.pictures(4)
    broken = drawn(data).items[0].path
    broken.write_text("not a picture")
    dataset = drawn(data, per_class=3)
    assert len(dataset.items) == 9
    assert [broken.name in problem for problem in dataset.problems] == [True]


def test_copies_of_a_picture_are_one_subject(world):
    data = world.pictures(2)
    shutil.copy(data / "sad/sad0.png", data / "sad/sad1.png")
    assert len({item.group for item in drawn(data).items}) == 5


def test_a_table_as_typed_equals_the_clean_one_and_examples_share_no_subject(world):
    rows = [
        (item.name, item.label, f"rex{item.name[-5]}") for item in list_items(world.pictures(4))
    ]
    clean, typed = world.folder / "clean.csv", world.folder / "typed.csv"
    clean.write_text("file,label,subject\n" + "".join(f"dogs/{f},{c},{s}\n" for f, c, s in rows))
    lines = [
        f"{f.upper().replace('/', chr(92))}; {c.title()}. ;{s.upper()}\n\n" for f, c, s in rows
    ]
    typed.write_text("My dogs\nFilename;Emotion;Dog\n" + "".join(lines[::-1]), encoding="utf-16")
    dataset = drawn(clean, examples=1)
    assert dataset == drawn(typed, examples=1)
    assert len(dataset.items) == 9
    assert not {item.group for item in dataset.items} & {item.group for item in dataset.examples}


def test_all_of_a_tables_faults_are_listed(world):
    world.pictures(1)
    (table := world.folder / "t.csv").write_text(
        "file,label\nsad0.png,sad\nsad0.png,happy\ngone.png,sad\nangry0.png,\n"
    )
    with pytest.raises(InputError, match=r"(?s)row 3.*another label.*row 4.*not found.*row 5: no"):
        list_items(table)
    with pytest.raises(InputError, match="needs 2 to"):
        list_items(world.folder / "dogs/sad")


def test_a_misspelled_class_does_not_shrink_the_sample(world):
    data = world.pictures(10)
    (data / "hapy").mkdir()
    (data / "happy/happy0.png").rename(data / "hapy/happy0.png")
    with pytest.raises(InputError, match='"hapy" has only 1'):
        list_items(data)


def test_videos_give_face_crops_grouped_by_video(shared, tmp_path, monkeypatch):
    monkeypatch.setattr("mien.audit.dogs._SEARCH_RATE", 1)
    clip = shared / "data/dog_videos/sharpei_mix_closeup.mp4"
    for label in ("positive", "negative"):
        (tmp_path / "clips" / label).mkdir(parents=True)
        shutil.copy(clip, tmp_path / "clips" / label / "rex.mp4")
    items = drawn(tmp_path / "clips", frames=2).items
    assert Counter(item.group for item in items) == {"negative/rex.mp4": 2, "positive/rex.mp4": 2}
    assert all(item.path.suffix == ".png" and item.path.exists() for item in items)


def test_prompt_files(tmp_path):
    (exact := tmp_path / "exact.txt").write_bytes(b"Which?\r\nSay {classes}.\r\n")
    prompt = load_prompt(str(exact))
    assert (prompt.task, prompt.format, prompt.system) == ("Which?\nSay {classes}.", "", "")
    for text, cause in {
        'tsak = "x"': "unknown field",
        "task = 1": "text",
        "task =": "TOML",
    }.items():
        (wrong := tmp_path / "wrong.toml").write_text(text)
        with pytest.raises(InputError, match=cause):
            load_prompt(str(wrong))
    with pytest.raises(UsageError, match="no prompt"):
        load_prompt("panel+loud")
    with pytest.raises(InputError, match="PDF"):
        pdf_pages(exact)


def test_a_name_never_matches_a_file_in_another_folder(world):
    data = world.pictures(1)
    shutil.copy(data / "sad/sad0.png", world.folder / "rex.png")
    (table := world.folder / "t.csv").write_text(
        "file,label\nafter/rex.png,sad\nhappy/sad0.png,happy\nANGRY0,angry\n"
    )
    with pytest.raises(InputError, match=r"(?s)row 2.*not found.*row 3.*not found") as error:
        list_items(table)
    assert "row 4" not in str(error.value)
