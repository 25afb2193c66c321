import ast
import re
import runpy
from pathlib import Path

import cv2
import matplotlib.pyplot as plt
import numpy as np
import pytest

import mien
from mien.media.images import read_image
from mien.media.video import write_video
from mien.simulate.portraits import Motion, Portrait, render_frames

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example():
    plt.switch_backend("agg")
    yield lambda name, *arguments: runpy.run_path(EXAMPLES / f"{name}.py")["main"](*arguments)
    plt.close("all")


def is_exported(dotted):
    """Whether each step from one of mien's packages is to a name that it exports."""
    found = mien
    for part in dotted.split(".")[1:]:
        if not isinstance(found, type(mien)):
            break
        if part not in getattr(found, "__all__", ()):
            return False
        found = getattr(found, part)
    return True


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_examples_use_only_exported_names(path):
    text = path.read_text(encoding="utf-8")
    used = re.findall(r"\bmien(?:\.\w+)+", text) + [
        f"{node.module}.{alias.name}"
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "mien"
        for alias in node.names
    ]
    assert used and [name for name in used if not is_exported(name)] == []
    assert not is_exported("mien.study.pipeline.run_study")


def test_compare_conditions_finds_the_planted_effect_and_no_other(example):
    assert (example("compare_conditions")["p_holm"] < 0.01).tolist() == [False, True]


def test_ear_twitch_finds_the_rendered_frequency(example, tmp_path):
    assert example("ear_twitch", tmp_path) == 3
    assert (tmp_path / "synthetic_ear_twitch.png").exists()


def test_dog_and_owner_tracks_both_faces_of_one_clip(example, shared, tmp_path, monkeypatch):
    monkeypatch.setenv("MIEN_MODELS", str(shared / "models"))
    times = np.arange(55) / 25
    dogs = render_frames(Portrait.averaged(), Motion(left_ear=0.1), times, (256, 256))
    photo = read_image(shared / "data/human/media/single_face.jpg")
    owner = cv2.resize(photo[: min(photo.shape[:2]), : min(photo.shape[:2])], (256, 256))
    frames = (np.hstack([dog, np.roll(owner, n % 5, axis=1)]) for n, dog in enumerate(dogs))
    write_video(tmp_path / "both.mp4", zip(times, frames, strict=True), fps=25)
    result = example("dog_and_owner", tmp_path / "both.mp4", tmp_path / "both.png")
    assert result.lags.loc[result.lags["lag"] == 0, "frames"].item() > 40
    assert (tmp_path / "both.png").exists()
