"""What an audit's folder holds, keeps and never shows."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from mien.audit import Audit, Design, FunctionModel, Sampling, Settings
from mien.audit.data import list_items
from mien.core.errors import UsageError


def written(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and ".cache" not in path.parts]
    return "".join(path.read_text(encoding="utf-8") for path in files)


def test_answers_stored_by_the_last_release_are_reused(world):
    stored = json.loads(Path(__file__).with_name("stored_by_0.2.0.json").read_bytes())
    for name, text in stored.items():
        (world.out / name).parent.mkdir(parents=True, exist_ok=True)
        (world.out / name).write_bytes(text.encode())
    data, before = world.pictures(1), pd.read_csv(world.out / "answers.csv")
    # Ollama was then sent no temperature, which it takes as 1.
    for model, settings in (
        (world.reads_dog, None),
        ("openai:toy", None),
        ("ollama:toy", Settings(temperature=1)),
    ):
        audit = world.audit(data, [model], settings, only=["repeat", "bars", "background_only"])
        assert audit.requests().loc[0, ["questions", "requests"]].tolist() == [12, 0]
        answers = audit.run(ask=False).answers
        theirs = before[before["model"] == answers["model"][0]]
        assert answers[["file", "text"]].values.tolist() == theirs[["file", "text"]].values.tolist()
    assert world.audit(data, ["ollama:toy"]).requests()["requests"].item() == 3


def test_results_hold_no_absolute_path_and_no_unused_column(world):
    data, tables = world.pictures(3), [world.folder / side / "t.csv" for side in ("a", "b")]
    (data / "sad/sad0.png").write_text("not a picture")
    (data / "sad/clip.mp4").write_text("not a video")
    rows = "".join(f"{item.path},{item.label},555-0199\n" for item in list_items(data))
    for table in tables:
        table.parent.mkdir()
        table.write_text("file,label,owner phone\n" + rows)
    models = [world.reads_dog, f"hf:{world.folder / 'gone' / 'my_model'}"]
    results = world.audit([data, *tables], models).run(ask=False)
    assert set(results.answers["dataset"]) == {"dogs", "a/t.csv", "b/t.csv"}
    assert set(results.answers["model"]) == {"dog", "my_model"}
    text = written(world.out)
    assert "sad0.png" in text and "clip.mp4" in text
    assert world.folder.name not in text and "555-0199" not in text


def test_an_edited_table_is_kept_and_the_audits_own_stale_ones_go(world):
    data = world.pictures(2)
    world.audit(data, [world.reads_dog], only=["bars"]).run()
    (world.out / "answers.csv").write_text("my notes")
    (world.out / "drops.csv").write_text("mine too")
    assert not world.audit(data, [world.reads_dog]).run().problems
    assert "my notes" in written(world.out) and "mine too" in written(world.out)
    assert len(pd.read_csv(world.out / "answers.csv")) == 6
    assert not (world.out / "flips.csv").exists()


def test_a_second_run_into_a_busy_folder_is_refused(world):
    data, refusals = world.pictures(1), []
    waiting = world.audit(data, [world.reads_dog])

    def interrupting(picture):
        for start in (waiting.run, lambda: world.audit(data, [world.reads_dog])):
            with pytest.raises(UsageError, match="another mien run") as refusal:
                start()
            refusals.append(refusal)
        return "sad"

    world.audit(data, [FunctionModel("first", interrupting)]).run()
    assert len(refusals) == 6
    assert waiting.run().scores["accuracy"].item() == 1


@pytest.mark.parametrize(
    ("model", "design", "settings", "option"),
    [
        (None, {"prompts": ["dog"], "baselines": ["landmarks"], "only": None}, {}, "prompt"),
        (None, {"baselines": ["landmarks"]}, {}, "only"),
        ("function", {"examples": 1}, {}, "examples"),
        ("function", {}, {"temperature": 0.5}, "temperature"),
        ("function", {}, {"device": "cuda"}, "device"),
        ("function", {"sampling": Sampling(frames=2)}, {}, "frames"),
        ("function", {"scenes": "photos"}, {}, "scenes"),
        ("hf:some/model", {}, {"concurrency": 2}, "concurrency"),
        ("toy@http://127.0.0.1/v1", {}, {"split_images": True}, "split-images"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(
    world, monkeypatch, model, design, settings, option
):
    data = world.pictures(1)
    shutil.copytree(data / "sad", world.folder / "photos")
    monkeypatch.chdir(world.folder)
    models = [world.reads_dog if model == "function" else model] if model else []
    design = Design(**{"baselines": [], "only": ["bars"], **design})
    with pytest.raises(UsageError, match=f"--{option} would do nothing"):
        Audit(data, models, world.out, design, Settings(**settings))
    assert not world.out.exists()
