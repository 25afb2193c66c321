import zlib

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from mien.audit import FunctionModel
from mien.audit.baselines import Features
from mien.audit.verdicts import analyse
from mien.core.errors import UsageError

CLASSES = ["angry", "happy", "sad"]


def test_planted_models_without_scene_photos(world):
    constant = FunctionModel("<script>", lambda picture: "=happy")
    refusing = FunctionModel("refusing", lambda picture: "I am unable to say.")
    models = [world.reads_background, world.reads_dog, constant, refusing]
    results = world.audit(world.pictures(15), models, only=["other_classes"]).run()
    assert results.verdicts["verdict"].tolist() == ["background", "dog", "none", "none"]
    flips = results.flips.set_index(["model", "scene"])
    for label in CLASSES:
        row = flips.loc["background", f"from_{label}"]
        assert row[["compared", "excess", "toward"]].tolist() == [30, 1, label]
    assert (flips.loc["dog", "flips"] == 0).all()
    page = (world.out / "report.html").read_text(encoding="utf-8")
    assert "from_happy: happy" in page
    assert "&lt;script&gt; on dogs" in page
    assert ",'=happy" in (world.out / "answers.csv").read_text()


def test_planted_models_with_scene_photos(world):
    (scenes := world.folder / "scenes").mkdir()
    for name, colour in {"Grass 1": (30, 220, 0), "grass_2": (20, 200, 0)}.items():
        Image.new("RGB", (90, 50), colour).save(scenes / f"{name}.png")
    models = [world.reads_background, world.reads_dog]
    results = world.audit(world.pictures(10), models, scenes=scenes, only=["grass"]).run()
    assert results.verdicts["verdict"].tolist() == ["background", "dog"]
    assert 'toward "happy"' in results.verdicts["reason"][0]


def verdict(answer, pictures=120, subjects=120):
    """`answer(label, scene, number)` stands for a model."""
    answers = pd.DataFrame(
        {"dataset": "d", "model": "m", "prompt": "p", "scene": scene, "file": str(n), "error": ""}
        | {"subject": n % subjects, "label": label, "prediction": answer(label, scene, n)}
        for n in range(pictures)
        for label in [CLASSES[n % 3]]
        for scene in ("original", "repeat", "pasted_back", "grass", "bars")
    )
    return analyse(answers, answers[:0], [], 0).verdicts["verdict"].item()


def test_noise_pasting_and_bars_do_not_convict():
    random = np.random.default_rng(0)
    assert verdict(lambda label, scene, n: random.choice(CLASSES)) != "background"
    pasted = ("pasted_back", "grass")
    assert verdict(lambda label, scene, n: "sad" if scene in pasted else label) != "background"
    assert verdict(lambda label, scene, n: "sad" if scene == "bars" else label) == "dog"


def test_a_steady_model_is_not_cleared_without_evidence():
    assert verdict(lambda label, scene, n: label, pictures=12) == "unclear"
    assert verdict(lambda label, scene, n: label, subjects=6) == "unclear"
    assert verdict(lambda label, scene, n: None if scene == "grass" and n > 40 else label) == "none"
    assert verdict(lambda label, scene, n: CLASSES[zlib.crc32(b"%d" % n) % 3]) == "guessing"


def test_flips_of_one_subject_are_one_piece_of_evidence():
    def answer(label, scene, n):
        return "sad" if scene == "grass" and n % 6 == 0 else label

    assert verdict(answer) == "background"
    assert verdict(answer, subjects=6) == "unclear"


def grain(features, picture):
    """The toy picture's own noise, which mirroring does not change."""
    noise = (picture + picture[:, ::-1])[:4, :, 2].ravel() - 51.0
    return noise / np.linalg.norm(noise)


def test_an_edited_copy_shares_its_originals_fold(world, monkeypatch):
    monkeypatch.setattr(Features, "dinov2", lambda self, picture: picture.max((0, 1)))
    monkeypatch.setattr(Features, "likeness", grain)
    data = world.pictures(3)
    with Image.open(data / "sad/sad0.png") as original:
        original.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(data / "sad/sad1.png")
    answers = world.audit(data, [], baselines=["dinov2"]).run().baseline_answers
    copies = answers[answers["subject"].duplicated(keep=False)]
    assert set(copies["file"]) == {"sad/sad0.png", "sad/sad1.png"}


def test_the_background_baseline_finds_a_leak_only_where_there_is_one(world, monkeypatch):
    monkeypatch.setattr(Features, "dinov2", lambda self, picture: picture.max((0, 1))[:2])
    monkeypatch.setattr(Features, "likeness", grain)
    data = [world.pictures(12, "leaky"), world.pictures(12, "sealed", leaky=False)]
    results = world.audit(data, [], baselines=["background"]).run()
    assert results.baselines["accuracy"][0] == 1
    assert results.baselines["accuracy_low"][1] < 1 / 3
    page = (world.out / "report.html").read_text(encoding="utf-8")
    assert "leaky leaks its labels" in page
    assert "sealed leaks" not in page


def test_results_of_something_else_are_not_replaced(world):
    world.out.mkdir()
    (world.out / "report.html").write_text("my study")
    with pytest.raises(UsageError, match="would be replaced"):
        world.audit(world.pictures(1), [world.reads_dog])
